import numpy as np
import pytest

import bmfast as bm
from bmfast import geometry
from complex_cases import normal


def unitary(rng, size):
    return np.linalg.qr(normal(rng, size, size))[0]


def denoising(size, psd):
    """The problem, and a factor for each term of its optimum, whose sizes are 4, 2 and 1."""
    rng = np.random.default_rng(size)
    P, Q = unitary(rng, size)[:, :3], unitary(rng, size)[:, :3]
    Q, sizes = P if psd else Q, np.array([4.0, 2.0, 1.0])
    f = bm.Objective(bm.operators.Identity((size, size)), P * (sizes + 0.5) @ Q.conj().T)
    return (bm.PSDProblem if psd else bm.NuclearProblem)(f, 0.5), (P if psd else np.vstack([P, Q])) * np.sqrt(
        sizes
    )


@pytest.mark.parametrize("size", [5, pytest.param(110, marks=pytest.mark.slow)])
@pytest.mark.parametrize("psd", [True, False])
def test_each_kind_of_point(size, psd):
    (problem, W), turn = denoising(size, psd), unitary(np.random.default_rng(0), 2)
    assert geometry.classify(problem, W).kind == "optimal"
    assert geometry.classify(problem, W.conj()).kind == "not_critical"
    narrow = geometry.classify(problem, W[:, :2] @ turn)
    assert narrow.kind == "local_minimum" and narrow.rank_too_small
    saddle = geometry.classify(problem, W[:, 1:] @ turn)
    assert saddle.kind == "strict_saddle"
    assert saddle.min_eigenvalue == pytest.approx((1 - 4) * (2 if psd else 1), rel=1e-3)
    assert problem.at(W[:, 1:] @ turn).hessian_form(saddle.direction) == pytest.approx(saddle.min_eigenvalue)


def test_an_unpenalised_pair_has_no_flat_direction_but_its_symmetries():
    problem, W = denoising(5, psd=False)
    free, mixing = bm.NuclearProblem(problem.f, 0.0, balance=0.0), normal(np.random.default_rng(0), 2, 2)
    U, V = np.split(W[:, :2] * np.sqrt([4.5 / 4, 2.5 / 2]), 2)
    assert geometry.classify(free, (U @ mixing, V @ np.linalg.inv(mixing).conj().T)).kind == "local_minimum"


@pytest.mark.parametrize("psd", [True, False])
def test_the_theorems_hold_with_a_unitary_rotation(psd):
    problem, W = denoising(5, psd)
    way = geometry.escape(problem, W * [0, 1, 1] @ unitary(np.random.default_rng(0), 3))
    assert way.guaranteed and way.curvature <= way.bound < 0
    assert np.linalg.norm(way.direction) == pytest.approx(np.linalg.norm(W[:, 0]), rel=1e-3)


def test_a_search_finds_the_extreme_curvatures_of_complex_sensing():
    stack = normal(np.random.default_rng(0), 30, 3, 2)
    squares = np.linalg.svd(stack.reshape(30, -1), compute_uv=False) ** 2
    found = geometry.conditioning(
        bm.NuclearProblem(bm.Objective(bm.operators.Sensing(stack), np.ones(30)), 1), 1
    )
    assert (found.alpha, found.beta) == pytest.approx((squares[-1], squares[0]), rel=1e-4)


def test_a_complex_pair_is_aligned_and_rebalanced():
    rng = np.random.default_rng(0)
    U, V, turn = 9 * normal(rng, 5, 2), normal(rng, 4, 2), unitary(rng, 2)
    L, R = geometry.rebalance(U, V)
    np.testing.assert_allclose(L @ R.conj().T, U @ V.conj().T, atol=1e-12)
    assert geometry.imbalance(L, R) < 1e-12 and geometry.imbalance(U, V) > 0.9
    np.testing.assert_allclose(geometry.procrustes((U @ turn, V @ turn), (U, V)).rotation, turn, atol=1e-12)


def test_plots():
    pytest.importorskip("matplotlib")
    problem, W = denoising(5, psd=True)
    assert geometry.plot_slice(problem, W[:, 2:]).axes[0].get_xlabel() == "first direction (curvature -6)"
    assert geometry.plot_spectrum(problem, W[:, 2:]).axes[0].get_title() == "4 of these 9 are negative"
    with pytest.raises(ValueError, match="two real entries"):
        geometry.plot_landscape(bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), np.eye(2) + 0j)))
