import numpy as np
import pytest
from bench.cases.noise_models import MODELS, error_ratio
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit

import bmfast as bm
from bmfast import losses
from bmfast._program._factors import ROUNDING
from sensing_cases import CONVEX

ALL = [*CONVEX, losses.Cauchy(0.5)]
# The observation, and the log-likelihood from SciPy.
LIKELIHOODS = [
    (losses.Squared(), 0.9, lambda x, y: stats.norm.logpdf(y, x)),
    (losses.LogCosh(), 0.9, lambda x, y: stats.hypsecant.logpdf(y, x)),
    (losses.Laplace(2.0), 0.9, lambda x, y: stats.laplace.logpdf(y, x, 2)),
    (losses.Logistic(), 1, lambda x, y: stats.bernoulli.logpmf(y, expit(x))),
    (losses.Poisson(), 3, lambda x, y: stats.poisson.logpmf(y, np.exp(x))),
    (losses.Bernoulli(1e-14), 0, lambda x, y: stats.bernoulli.logpmf(y, x)),
    (losses.Cauchy(0.5), 0.9, lambda x, y: stats.cauchy.logpdf(y, x, 0.5)),
    (losses.Subbotin(3.0, 2.0), 0.4, lambda x, y: stats.gennorm.logpdf(y, 3, x, 2 * 3 ** (1 / 3))),
    (losses.Weibull(3.0, 2.0), 1.5, lambda x, y: stats.weibull_min.logpdf(y, 3, x, 2)),
]


@pytest.mark.parametrize(("loss", "y", "log_likelihood"), LIKELIHOODS)
def test_each_is_a_negative_log_likelihood(loss, y, log_likelihood):
    x = np.linspace(0.05, 0.95, 11)
    assert np.ptp(loss.value(x, y) + log_likelihood(x, y)) < 1e-11


def test_chernoff_has_the_published_density_and_variance():
    t = np.linspace(-5, 5, 4001)
    density = np.exp(-losses.Chernoff().value(t, 0.0))
    density /= np.trapezoid(density, t)
    assert density.max() == pytest.approx(0.758345, abs=1e-6)
    assert np.trapezoid(t * t * density, t) == pytest.approx(0.263560, abs=1e-6)
    bm.check_derivatives(losses.Chernoff(), at=(np.linspace(-6, 6, 30), 0.0))


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_derivatives_conjugate_and_infimum(loss):
    slopes = bm.check_derivatives(loss)
    assert slopes.gradient > 1.8 and slopes.hessian > 2.7
    bounds = {"bernoulli": (0.01, 0.99), "weibull": (-5, 0.29)}.get(loss.name, (-5, 5))
    least = minimize_scalar(lambda x: loss.value(x, 0.3), bounds=bounds, options={"xatol": 1e-12})
    assert 0 <= least.fun < 1e-8


@pytest.mark.parametrize("loss", ALL, ids=repr)
@pytest.mark.parametrize("y", [0.0, 0.3, 1.0])
def test_extreme_arguments(loss, y):
    sizes = np.array([0, 1e-300, 1e-20, 1e-8, 0.5, 1, 40, 800, 1e8, 1e150, 1e300])
    x = np.concatenate([-sizes[::-1], sizes])
    with np.errstate(all="ignore"):
        value, first, second = loss.terms(x, np.full(len(x), y))
    inside = value < np.inf
    assert (value >= 0).all() and inside.any()
    assert not np.isnan(first[inside] + second[inside]).any()
    if loss.convex:
        assert (second[inside] >= 0).all() and (first[inside][1:] >= first[inside][:-1] - 1e-15).all()
    if loss.name in ("logcosh", "huber", "logistic", "laplace", "cauchy"):
        assert np.isfinite([value, first, second]).all()


def test_log_cosh_is_as_exact_as_the_bound_assumes():
    t = np.concatenate([np.geomspace(1e-100, 1, 500), np.linspace(1, 40, 4000)])
    t = np.concatenate([-t, t])
    value, first, _ = losses.LogCosh().terms(t, 0.0)
    np.testing.assert_allclose(value, np.log1p(2 * np.sinh(t / 2) ** 2), rtol=ROUNDING)
    np.testing.assert_allclose(first, np.tanh(t), rtol=ROUNDING)
    assert np.abs(first).max() <= 1


@pytest.mark.parametrize("loss", CONVEX, ids=repr)
@pytest.mark.parametrize("share", [0.0, 0.4, 0.999])
def test_the_excess_gives_a_line_below_the_loss(loss, share):
    x, y = np.linspace(0.05, 0.85, 9)[:, None], np.ones((9, 1))
    value, first, _ = loss.terms(x, y)
    everywhere = np.linspace(-9, 9, 721)
    line = value + share * first * (everywhere - x) - loss.dual_excess(x, y, share)
    assert (loss.value(everywhere, y) >= line - 1e-12).all()


@pytest.mark.parametrize(("name", "y"), [("logistic", 2.0), ("poisson", -1.0), ("Bernoulli", -0.5)])
def test_observations_outside_the_domain_are_refused_by_name(name, y):
    with pytest.raises(ValueError, match=rf"Observation \[1\] is {y:g}, but the {name.lower()} loss needs y"):
        bm.Objective(bm.operators.Identity((1, 2)), [[1.0, y]], loss=name)


@pytest.mark.parametrize(
    ("loss", "setting"),
    [
        (losses.Laplace, {"scale": 0}),
        (losses.Cauchy, {"scale": -1}),
        (losses.Chernoff, {"scale": np.inf}),
        (losses.Subbotin, {"power": 1}),
        (losses.Weibull, {"shape": 1}),
        (losses.Bernoulli, {"margin": 0.5}),
    ],
)
def test_bad_settings_are_refused(loss, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        loss(**setting)


@pytest.mark.parametrize("model", MODELS)
def test_each_loss_beats_the_squared_loss_on_its_own_noise(model):
    ratio = error_ratio(model, draws=2)
    # Chernoff's distribution is so nearly Gaussian that the two fits are alike.
    assert abs(ratio - 1) < 0.05 if model == "Chernoff" else ratio < 0.99


def test_a_compiled_loss_refuses_new_terms_that_its_kernel_would_ignore():
    with pytest.raises(TypeError, match="Subclass bmfast"):
        type("Mine", (losses.Huber,), {"terms": lambda self, x, y: (x**4, 4 * x**3, 12 * x**2)})
