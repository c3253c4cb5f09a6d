import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from bench.cases.rotations import OPTIMA, identity_blocks, laplacian, read_pose_graph, reference

import bmfast as bm
from bmfast._program import _sparse_cholesky


def rotations(count, side, noise, seed=0, extra=1.0):
    """The Laplacian of noisy measurements along a path and some random pairs."""
    rng = np.random.default_rng(seed)
    pairs = np.vstack([np.c_[: count - 1, 1:count], rng.integers(count, size=(int(extra * count), 2))])
    pairs, truth = pairs[pairs[:, 0] != pairs[:, 1]], np.linalg.qr(rng.normal(size=(count, side, side)))[0]
    measured = truth[pairs[:, 0]] @ truth[pairs[:, 1]].mT + noise * rng.normal(size=(len(pairs), side, side))
    left, _, right = np.linalg.svd(measured)
    return laplacian(pairs, left @ right, rng.uniform(0.5, 2, len(pairs)))


@pytest.mark.parametrize("factorised", [True, False])
@pytest.mark.parametrize(("side", "noise"), [(2, 0.1), (2, 9), (3, 9), (4, 0.5)])
def test_the_optimum_and_multipliers_are_clarabels(monkeypatch, side, noise, factorised):
    """With much noise, the optimum's rank is above the blocks' side."""
    monkeypatch.setattr(_sparse_cholesky, "_MOST_BLOCKS", np.inf if factorised else 0)
    cost = rotations(7, side, noise, extra=3).toarray()
    A, rhs = identity_blocks(len(cost), side)
    X = cp.Variable(cost.shape, PSD=True)
    fixed = A @ cp.vec(X, order="C") == rhs
    optimum = cp.Problem(cp.Minimize(cp.trace(cost @ X)), [fixed]).solve("CLARABEL")
    fit = bm.sdp(cost, A, rhs, tol=1e-7)
    assert fit.certified and fit.infeasibility < 1e-13 and (fit.rank > side) >= (noise > 1)
    assert fit.lower_bound <= optimum * (1 + 1e-7) and fit.objective == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(fit.multipliers, -fixed.dual_value, atol=0.01)
    for limit in (
        {"max_rank": side},
        {"max_time": 0},
        {"init": np.ones(len(cost)), "callback": lambda _: True},
    ):
        early = bm.sdp(cost, A, rhs, **limit)
        assert early.lower_bound - 1e-6 <= optimum <= early.objective + 1e-6 and early.infeasibility < 1e-13


def test_blocks_are_recognised_in_any_order_scale_and_repetition():
    rng, cost = np.random.default_rng(0), rotations(6, 2, 0.3).toarray()
    plain, lengths = bm.sdp(cost, *identity_blocks(12, 2), tol=1e-8), rng.uniform(0.1, 10, 12)
    cells = rng.permutation(np.argwhere(np.kron(np.eye(6), np.ones((2, 2)))))  # both triangles
    units = rng.normal(size=len(cells))
    A = np.array([unit * np.outer(*np.eye(12)[each]) for each, unit in zip(cells, units, strict=True)])
    rhs, scaled = np.tensordot(A, np.diag(lengths**2)), cost / np.outer(lengths, lengths)
    fit = bm.sdp(scaled, A, rhs, tol=1e-8)
    assert fit.infeasibility < 1e-13 and fit.objective == pytest.approx(plain.objective)
    np.testing.assert_allclose(np.tensordot(A, fit.block()), rhs, atol=1e-10)
    slack = scaled - np.tensordot(fit.multipliers, A + A.mT, 1) / 2
    assert np.linalg.eigvalsh(slack)[0] > -1e-5 and rhs @ fit.multipliers == pytest.approx(fit.objective)
    problem = pickle.loads(pickle.dumps(fit.problem))
    assert bm.certify(problem, fit.factor, multipliers=fit.multipliers).certified
    assert bm.sdp(scaled, A, rhs, init=fit).history[-1].iterations == 0


def test_blocks_that_are_not_diagonal_or_not_all_fixed_are_ordinary_constraints():
    cost, (A, rhs) = rotations(3, 2, 0.3).toarray(), identity_blocks(6, 2)
    leaning = bm.sdp(cost, A, np.where(rhs, 1, 0.5))
    assert leaning.certified and leaning.block()[0, 1] == pytest.approx(0.5, abs=1e-3)
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        bm.sdp(cost, sp.vstack([A, A[[0]]]), np.append(rhs, 2))
    with pytest.raises(ValueError, match="max_rank must be at least 2"):
        bm.sdp(cost, A, rhs, max_rank=1)


def test_exact_measurements_on_a_graph_in_pieces():
    cost = sp.block_diag([rotations(60, 3, 0), sp.csr_array((3, 3)), rotations(9, 3, 0, seed=1)], "csr")
    fit = bm.sdp(cost, *identity_blocks(cost.shape[0], 3))
    assert fit.certified and abs(fit.objective) < 1e-9 and "the floor decides" in fit.message


def test_a_twisted_ring_is_left_for_the_optimum():
    """Headings that turn once around a ring of agreeing measurements are a local minimum at rank 2."""
    count = 100
    turn = np.array([[np.cos(0.002), -np.sin(0.002)], [np.sin(0.002), np.cos(0.002)]])
    cost = laplacian(np.c_[:count, np.roll(range(count), -1)], np.tile(turn, (count, 1, 1)), np.ones(count))
    angles = 2 * np.pi * np.arange(count) / count
    twisted = np.stack([np.cos(angles), -np.sin(angles), np.sin(angles), np.cos(angles)], 1).reshape(-1, 2)
    fit, optimum = bm.sdp(cost, *identity_blocks(2 * count, 2), init=twisted), 4 * count * (1 - np.cos(0.002))
    assert fit.certified and fit.lower_bound <= optimum == pytest.approx(fit.objective, rel=1e-4)
    certificate = bm.certify(fit.problem, twisted)
    assert not certificate.certified and certificate.lower_bound <= optimum


def test_derivatives_along_the_manifold():
    rng, cost = np.random.default_rng(0), rotations(4, 3, 0.5)
    problem = bm.sdp(cost, *identity_blocks(12, 3)).problem

    def nearest(W):
        left, _, right = np.linalg.svd(W.reshape(4, 3, 5), full_matrices=False)
        return (left @ right).reshape(12, 5)

    W = nearest(rng.normal(size=(12, 5)))
    D = (nearest(W + 1e-6 * rng.normal(size=W.shape)) - W) / 1e-6
    behind, here, ahead = (problem.at(nearest(W + step * D)) for step in (-1e-4, 0, 1e-4))
    assert (ahead.value - behind.value) / 2e-4 == pytest.approx(np.vdot(here.gradient, D), rel=1e-4)
    assert (ahead.value + behind.value - 2 * here.value) / 1e-8 == pytest.approx(
        here.hessian_form(D), rel=1e-3
    )


@pytest.mark.parametrize("name", OPTIMA)
def test_pose_graphs_and_another_solvers_answers_to_them(data_dir, name):
    cost, side = read_pose_graph(data_dir / f"pose-graphs/{name}.g2o.gz")
    A, rhs = identity_blocks(cost.shape[0], side)
    fit = bm.sdp(cost, A, rhs)
    assert fit.certified and fit.proof == "sparse Cholesky factorisation" and "floor" not in fit.message
    assert fit.lower_bound <= OPTIMA[name] == pytest.approx(fit.objective, rel=1e-4)
    cells = bm.operators.Entries(*np.divmod(A.indices, cost.shape[0]), cost.shape)
    problem = bm.ConstrainedProblem(bm.PSDProblem(bm.LinearObjective(cost)), cells, rhs)
    assert bm.certify(problem, reference(cost, side)[0]).certified
