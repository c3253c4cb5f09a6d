import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bmfast as bm


def sample(shape=(120, 100), rank=2, share=0.05, low=-50, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return truth, truth + (rng.random(shape) < share) * rng.uniform(low, 50, shape)


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(
    ("share", "low", "gaps"), [(0.1, -50, 0), (0.3, -50, 0), (0.3, 10, 0), (0.1, -1e6, 0), (0.1, -50, 0.3)]
)
def test_exact_data_is_recovered_at_its_rank(share, low, gaps):
    truth, data = sample((200, 200), 4, share, low)
    data[np.random.default_rng(1).random(data.shape) < gaps] = np.nan
    fit = bm.robust_pca(data)
    assert (fit.certified, fit.polished, fit.rank) == (True, True, 4)
    assert error(fit.low_rank(), truth) < 1e-6
    assert "not itself proven" in fit.message
    assert fit.outlier_share == pytest.approx(share, abs=0.01)
    if share < 0.2:
        assert fit.lam == pytest.approx(np.sqrt(200 * (1 - gaps)), rel=0.01)
    assert_allclose(fit.low_rank() + fit.outliers(), data, atol=1e-6)


@pytest.mark.parametrize("shape", [(120, 100), (40, 3000)])
def test_codes_for_bad_cells_do_not_hide_the_fit(shape):
    truth, data = sample(shape)
    fit = bm.robust_pca(np.where(data == truth, truth + 1000, 1e12))
    assert fit.certified
    assert error(fit.low_rank() - 1000, truth) < 0.02


def test_a_given_scale_gives_cvxpys_optimum():
    data, X = sample((8, 6), share=0.1)[1], cp.Variable((8, 6))
    t = (X - data) / 0.3
    loss = 0.3 * cp.sum(cp.logistic(2 * t) - t - np.log(2))
    best = cp.Problem(cp.Minimize(loss + 2 * cp.normNuc(X))).solve(solver="CLARABEL")
    fit = bm.robust_pca(data, lam=2, scale=0.3, tol=1e-6)
    assert (fit.certified, fit.scale) == (True, 0.3)
    assert fit.lower_bound <= best * (1 + 1e-7)
    assert fit.objective == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize("shape", [(120, 100), (4000, 30), (30, 4000)])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_certificate_is_for_the_reported_scale(shape, noise):
    data = sample(shape)[1] + noise * np.random.default_rng(1).normal(size=shape)
    fit = bm.robust_pca(data, standardize=False)
    f = bm.Objective(bm.operators.Identity(shape), data, loss=bm.losses.LogCosh(fit.scale))
    check = bm.certify(bm.NuclearProblem(f, fit.lam), fit.factor if fit.polished else (fit.U, fit.V))
    assert fit.polished == (noise == 0)
    assert fit.certified and check.certified
    assert fit.objective == pytest.approx(check.objective)


def test_the_scale_stays_above_the_noise():
    truth, data = sample((200, 200))
    fit = bm.robust_pca(data + 0.2 * np.random.default_rng(1).normal(size=data.shape))
    assert 0.2 < fit.scale < 0.7
    assert fit.rank <= 4
    assert error(fit.low_rank(), truth) < 0.1


@given(st.integers(0, 9), st.integers(-30, 30))
def test_units_do_not_matter(seed, power):
    truth, data = sample((60, 50), 1, seed=seed)
    fit = bm.robust_pca(10.0**power * data)
    assert fit.certified
    assert error(fit.low_rank() / 10.0**power, truth) < 0.03


def test_new_rows_shed_their_outliers_in_any_batch():
    truth, data = sample()
    data[::2, 5] = np.nan
    fit = bm.robust_pca(data[:100], tol=1e-6)
    assert error(fit.low_rank(data[100:]), truth[100:]) < 1e-6
    assert_allclose(fit.transform(data[:100]), fit.scores, atol=1e-5)
    assert_array_equal(fit.transform(data[104]), fit.transform(data[100:])[4])
    assert_allclose(fit.outliers(data[100:]), (data - truth)[100:], atol=0.1)


def test_stacks_and_frames_keep_their_form_and_save(tmp_path):
    truth, data = sample()
    frame = pd.DataFrame(data).add_prefix("c").assign(site="x")
    for given_as in (data.reshape(120, 10, 10), frame):
        fit = bm.robust_pca(given_as)
        assert fit.low_rank().shape == given_as.shape
        fit.save(tmp_path / "fit")
        for each in (fit, bm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
            assert each.low_rank().shape == each.outliers().shape
            assert each.outliers(given_as[:3]).shape == given_as[:3].shape
            assert error(each.inverse_transform(each.scores), truth) < 0.01
            assert "outlier share" in repr(each)
    stack = data.reshape(120, 10, 10)
    fit = bm.robust_pca(stack)
    assert fit.low_rank(stack[0]).shape == (10, 10)
    with pytest.raises(ValueError, match=r"shape \(5, 20\), but the fit's have \(10, 10\)"):
        fit.transform(data.reshape(120, 5, 20))


@pytest.mark.parametrize("level", [0.0, 7.0])
def test_a_constant_with_one_outlier(level):
    data = np.full((30, 20), level)
    data[3, 4] = 100
    fit = bm.robust_pca(data)
    assert fit.certified
    assert_allclose(fit.low_rank(), level, atol=0.01)


@pytest.mark.parametrize("option", [{"lam": 0}, {"scale": -1}, {"lam": "best"}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        bm.robust_pca(np.eye(3), **option)


@pytest.mark.parametrize("seed", range(4))
def test_a_single_column_whose_gradient_just_reaches_lam_is_certified(seed):
    fit = bm.robust_pca(100 + np.random.default_rng(seed).normal(size=(500, 1)))
    assert fit.certified and fit.gap <= 1e-4


@pytest.mark.parametrize(("width", "rank", "share"), [(8, 3, 0.0), (20, 6, 0.05), (6, 1, 0.05)])
def test_the_defaults_suit_a_narrow_table(width, rank, share):
    rng = np.random.default_rng(1)
    truth = rng.normal(size=(500, rank)) @ rng.normal(size=(rank, width))
    wild = (rng.random(truth.shape) < share) * rng.choice([-10, 10], truth.shape)
    fit = bm.robust_pca(truth + 0.1 * rng.normal(size=truth.shape) + wild)
    assert fit.certified
    assert np.std(fit.low_rank() - truth) < 0.3


@pytest.mark.parametrize(("gaps", "tol"), [(0, 1e-4), (0.3, 1e-4), (0, 1e-8)])
def test_the_start_from_a_sample_leads_to_the_optimum_of_the_whole(gaps, tol):
    rng, data = np.random.default_rng(1), sample((3200, 20))[1]
    data = np.where(rng.random(data.shape) < gaps, np.nan, data + 0.2 * rng.normal(size=data.shape))
    fit = bm.robust_pca(data, tol=tol)
    other = bm.robust_pca(data, scale=fit.scale, tol=tol, init=(np.ones((3200, 1)), np.ones((20, 1))))
    assert fit.certified and other.certified
    assert fit.objective == pytest.approx(other.objective, rel=tol)


def test_a_tiny_lam_is_certified_against_the_floor():
    data = sample((12, 10), share=0)[1]
    fit = bm.robust_pca(data, lam=1e-12, scale=1)
    assert fit.certified
    assert_allclose(fit.low_rank(), data, atol=1e-4)


def test_weak_terms_of_exact_data_are_found():
    rng = np.random.default_rng(2)
    truth = rng.normal(size=(150, 4)) * [1, 0.1, 0.01, 0.001] @ rng.normal(size=(4, 150))
    fit = bm.robust_pca(truth + (rng.random(truth.shape) < 0.2) * rng.uniform(-20, 20, truth.shape))
    assert fit.rank == 4 and error(fit.low_rank(), truth) < 1e-6


def test_a_given_scale_is_not_polished_or_standardized():
    fit = bm.robust_pca(sample((60, 20))[1] * np.logspace(0, 2, 20), scale=0.5)
    assert (fit.polished, fit.centers, fit.units, fit.threshold) == (False, None, None, 1.5)


def test_columns_that_are_mostly_constant_do_not_make_the_rest_outliers():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 20)) + 0.1 * rng.normal(size=(200, 20))
    fit = bm.robust_pca(np.hstack([np.ones((200, 30)), signal]))
    assert not fit.polished and np.std(fit.low_rank()[:, 30:] - signal) < 0.3


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("units", "levels"),
    [
        (1, np.linspace(1e4, 2e4, 20)),
        (1, np.arange(20) * 3),
        (np.logspace(-3, 4, 20), np.logspace(5, -2, 20)),
    ],
    ids=["far levels", "near levels", "units"],
)
def test_columns_may_differ_in_level_and_unit(units, levels, noise, tmp_path):
    rng, truth = np.random.default_rng(1), sample((450, 20))[0]
    wild = rng.random(truth.shape) < 0.05
    data = (truth + noise * rng.normal(size=truth.shape) + 10 * wild) * units + levels
    bm.robust_pca(data[:400]).save(tmp_path / "fit")
    fit = bm.load(tmp_path / "fit")
    assert (fit.certified, fit.standardized, fit.polished) == (True, np.ndim(units) == 1, noise == 0)
    found = np.vstack([fit.scores @ fit.components, fit.low_rank(data[400:])])
    assert np.sqrt(np.mean(((found - levels) / units - truth) ** 2)) < (0.1 if noise else 1e-5)
    assert np.mean((np.abs(fit.outliers()) > fit.threshold) != wild[:400]) < 0.01


def test_an_earlier_fit_of_a_standardized_table_is_a_start():
    rng = np.random.default_rng(1)
    data = (sample((200, 12))[1] + 0.1 * rng.normal(size=(200, 12)) + 7) * np.logspace(0, 4, 12)
    fit = bm.robust_pca(data)
    again = bm.robust_pca(data, standardize=True, scale=fit.scale, init=fit, max_time=0)
    assert again.objective == pytest.approx(fit.objective, rel=1e-4)
