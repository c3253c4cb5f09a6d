import numpy as np
import pytest
from hypothesis import given

import bmfast as bm
from bmfast.geometry import conditioning
from geometry.cases import cells, claim_1, norm, seeds


def nuclear(f):
    return bm.NuclearProblem(f, 0.1)


@pytest.mark.parametrize(("a", "holds"), [(0, True), (0.5, True), (0.51, False)])
def test_weights(a, holds):
    found = conditioning(claim_1(a, weight=0.1), 1)
    assert (found.alpha, found.beta, found.ratio) == pytest.approx((0.1, 0.1 + a / 10, 1 + a))
    assert found.exact and found.holds is holds


def test_unobserved_and_repeated_cells():
    def on(rows, cols):
        f = bm.Objective(bm.operators.Entries(rows, cols, (2, 3)), np.ones(len(rows)))
        return conditioning(nuclear(f), 1)

    assert on([0, 0, 0, 1, 1, 1, 0], [0, 1, 2, 0, 1, 2, 1]) == bm.geometry.Conditioning(1, 2, True)
    missing = on([0, 0, 0, 1, 1, 0], [0, 1, 2, 0, 1, 1])
    assert (missing.alpha, missing.ratio, missing.holds) == (0, np.inf, False)


@pytest.mark.parametrize(("box", "holds"), [(0.5, True), (1.3169, True), (1.317, False), (None, False)])
def test_lemma_1_the_one_bit_box(box, holds):
    found = conditioning(nuclear(cells(np.eye(3), loss="logistic")), 1, box=box)
    assert (found.beta, found.ratio) == pytest.approx((0.25, np.cosh((box or np.inf) / 2) ** 2))
    assert found.exact and found.holds is holds


@pytest.mark.parametrize(
    ("loss", "box", "ratio"),
    [
        (bm.losses.LogCosh(2.0), 2 * 0.658478, 1.5),
        (bm.losses.LogCosh(2.0), 6.0, 101.358),  # correction 8
        (bm.losses.LogCosh(2.0), None, np.inf),
        ("poisson", np.log(1.5) / 2, 1.5),
        ("poisson", None, np.inf),
        ("huber", 0.9, 1),
        ("huber", 1.1, np.inf),
    ],
)
def test_ranges_of_the_other_losses(loss, box, ratio):
    found = conditioning(nuclear(cells(np.zeros((2, 2)), loss=loss)), 1, box=box)
    assert found.exact and found.ratio == pytest.approx(ratio, rel=1e-5)


@pytest.mark.parametrize(("size", "holds"), [(30, False), (4000, None)])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_the_search_finds_the_spectrum_when_every_direction_is_allowed(size, holds, unit):
    A = unit * np.random.default_rng(0).standard_normal((size, 12))
    found = conditioning(nuclear(bm.Objective(bm.operators.Sensing(A, (4, 3)), np.zeros(size))), 1)
    assert (found.alpha, found.beta) == pytest.approx(np.linalg.eigvalsh(A.T @ A)[[0, -1]], rel=1e-3, abs=0)
    assert not found.exact and found.holds is holds and "search" in found.message


def test_the_search_keeps_to_low_rank():
    """Only the trace is stretched, and a direction of rank k has trace^2 <= k |D|^2."""
    f = bm.CustomObjective(
        (12, 12), lambda X: (np.sum(X * X) + np.trace(X) ** 2) / 2, lambda X: X + np.trace(X) * np.eye(12)
    )
    found = conditioning(nuclear(f), 1)
    assert (found.alpha, found.beta) == pytest.approx((1, 5), rel=1e-3)


def test_a_psd_search_ignores_directions_that_are_not_symmetric():
    A = np.random.default_rng(0).standard_normal((3000, 3, 3))
    f = bm.Objective(bm.operators.Sensing(A + A.transpose(0, 2, 1)), np.zeros(3000))
    assert conditioning(bm.PSDProblem(f), 1).holds is None and conditioning(nuclear(f), 1).holds is False


def test_a_search_within_a_box_agrees_with_the_closed_form():
    f = bm.CustomObjective((3, 3), lambda X: np.logaddexp(0, X).sum(), lambda X: 1 / (1 + np.exp(-X)))
    assert conditioning(nuclear(f), 1, box=2.0).ratio == pytest.approx(np.cosh(1) ** 2, rel=1e-4)


@given(seeds)
def test_proposition_1_the_hessian_nearly_keeps_inner_products(seed):
    rng = np.random.default_rng(seed)
    weights, (A, B) = (
        rng.uniform(1, 1.5, (4, 4)),
        rng.standard_normal((2, 4, 2)) @ rng.standard_normal((2, 2, 4)),
    )
    found = conditioning(nuclear(cells(np.eye(4), weights=weights)), 1)
    for other in (A, B):
        error = 2 * np.sum(weights * A * other) / (found.alpha + found.beta) - np.sum(A * other)
        assert abs(error) <= found.delta * norm(A) * norm(other) and found.delta <= 0.2


def test_correction_8_no_other_noise_model_meets_the_condition_everywhere():
    def curvature(loss, residuals):
        return loss.terms(np.zeros(len(residuals)), np.array(residuals, float))[2]

    losses = bm.losses
    for loss, edge in ((losses.Cauchy(), 0.370754), (losses.Chernoff(), 1.0676)):
        ends = curvature(loss, [0, edge])
        assert ends.max() / ends.min() == pytest.approx(1.5, rel=1e-3)
    assert curvature(losses.Cauchy(), [2]) == pytest.approx(-0.24)
    assert curvature(losses.Subbotin(power=3), [0, 1]) == pytest.approx([0, 2])
    assert curvature(losses.Weibull(shape=2), [1e-3]) == pytest.approx(2 + 1e6)
    found = conditioning(nuclear(cells(np.full((2, 2), 2.0), loss=losses.Cauchy())), 1)
    assert found.alpha < 0 and found.holds is False and not found.exact
