import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import bmfast as bm
from complex_cases import normal

METHODS = ["factored", "interior"]


def hermitian(rng, n):
    A = normal(rng, n, n)
    return A + A.conj().T


def diagonal(n):
    return sp.csr_array((np.ones(n), (np.arange(n), np.arange(n) * (n + 1))), shape=(n, n * n))


def by_cvxpy(cost, matrices, rhs, inequalities=()):
    cp = pytest.importorskip("cvxpy")
    X = cp.Variable(cost.shape, hermitian=True)
    cost, *sides = (cp.real(cp.trace(A.conj().T @ X)) for A in (cost, *matrices))
    met = [
        side <= b if k in inequalities else side == b
        for k, (side, b) in enumerate(zip(sides, rhs, strict=True))
    ]
    return cp.Problem(cp.Minimize(cost), [X >> 0, *met]).solve(cp.SCS, eps=1e-9)


def check(fit, cost, matrices, rhs, optimum):
    X = fit.U @ fit.U.conj().T
    assert fit.certified and fit.lower_bound <= optimum + 1e-7 * abs(optimum)
    assert np.vdot(cost, X).real == pytest.approx(fit.objective) == pytest.approx(optimum, rel=3e-4)
    slack = cost - np.tensordot(fit.multipliers, matrices, 1)
    assert np.linalg.eigvalsh(slack + slack.conj().T)[0] > -1e-2
    assert fit.multipliers @ rhs == pytest.approx(optimum, rel=1e-3)
    assert f"at rank {fit.rank}:" in fit.message and fit.problem.shape == cost.shape
    assert fit.problem.at(fit.factor).objective == pytest.approx(fit.objective)
    assert bm.certify(fit.problem, fit.U, multipliers=fit.multipliers, tol=1e-3).certified
    wrong = bm.certify(fit.problem, fit.U.conj())
    assert not wrong.certified and wrong.lower_bound <= optimum + 1e-7 * abs(optimum)


@pytest.mark.parametrize("method", METHODS)
def test_the_lowest_eigenvalue(method):
    C = normal(np.random.default_rng(0), 8, 8)
    values, vectors = np.linalg.eigh((C + C.conj().T) / 2)
    fit = bm.sdp(C, [np.eye(8)], [1], method=method)
    check(fit, C, [np.eye(8)], [1], values[0])
    assert fit.rank == 1 and fit.method == method and fit.blocks == (8,)
    np.testing.assert_allclose(fit.block(), np.outer(vectors[:, 0], vectors[:, 0].conj()), atol=1e-2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_fixed_diagonal(method, form, spread):
    rng = np.random.default_rng(1)
    C, rhs, cells = normal(rng, 12, 12), rng.lognormal(0, spread, 12), [np.diag(row) for row in np.eye(12)]
    fit = bm.sdp(form(C), diagonal(12), rhs, method=method)
    check(fit, C, cells, rhs, by_cvxpy(C, cells, rhs))
    assert fit.rank <= 3 and np.allclose(fit.block().diagonal(), rhs, rtol=1e-4)


def general(seed=2, n=6):
    rng = np.random.default_rng(seed)
    matrices, U = [np.eye(n), *normal(rng, 9, n, n)], normal(rng, n, 3)
    return hermitian(rng, n), matrices, [np.trace((A + A.conj().T) @ U @ U.conj().T) / 2 for A in matrices]


@pytest.mark.parametrize("method", METHODS)
def test_complex_constraints_and_inequalities(method, tmp_path):
    C, matrices, rhs = general()
    limits = np.isin(np.arange(10), [0, 3, 4])
    fit = bm.sdp(C, matrices, rhs, inequalities=limits, method=method)
    check(fit, C, matrices, np.real(rhs), by_cvxpy(C, matrices, np.real(rhs), (0, 3, 4)))
    assert fit.rank <= 3
    fit.save(tmp_path / "fit")
    np.testing.assert_array_equal((loaded := bm.load(tmp_path / "fit")).block(), fit.block())
    for init in fit, loaded, fit.U:
        assert bm.sdp(C, matrices, rhs, inequalities=limits, init=init).certified
    narrow = bm.sdp(C, matrices, rhs, inequalities=limits, max_rank=fit.rank)
    assert narrow.certified and narrow.rank <= fit.rank


@pytest.mark.parametrize("method", METHODS)
def test_real_and_diagonal_blocks_beside_a_complex_one(method):
    parts = [hermitian(np.random.default_rng(3), 3), np.array([[0, 1], [1, 0]]), np.diag([3, -2])]
    ones = [sp.diags_array(np.repeat(row, [3, 2, 2])) for row in np.eye(3)]
    fit = bm.sdp(sp.block_diag(parts), ones, [1, 1, 1], blocks=[3, 2, -2], method=method)
    assert fit.certified and fit.blocks == (3, 2, -2) and fit.rank == 1
    assert fit.objective == pytest.approx(np.linalg.eigvalsh(parts[0])[0] - 3, rel=2e-4)
    np.testing.assert_allclose(fit.block(1), [[0.5, -0.5], [-0.5, 0.5]], atol=1e-2)
    np.testing.assert_allclose(fit.block(2), [0, 1], atol=1e-3)
    assert bm.certify(fit.problem, 1j * fit.U, multipliers=fit.multipliers, tol=1e-3).certified


@pytest.mark.parametrize("method", METHODS)
def test_phase_retrieval_with_low_rank_constraints(method):
    rng = np.random.default_rng(4)
    vectors, signal = normal(rng, 40, 5), normal(rng, 5)
    fit = bm.sdp(
        np.eye(5), [bm.LowRank(a) for a in vectors], np.abs(vectors.conj() @ signal) ** 2, method=method
    )
    assert fit.certified and bm.geometry.procrustes(fit.U[:, 0], signal).distance < 1e-2
    cost = sp.diags_array(np.arange(5.0)) - bm.LowRank(signal)
    lowest = np.linalg.eigvalsh(np.diag(np.arange(5.0)) - np.outer(signal, signal.conj()))[0]
    assert bm.sdp(cost, [np.eye(5)], [1], method=method).objective == pytest.approx(lowest, rel=2e-4)
    assert bm.solve(
        bm.ConstrainedProblem(bm.PSDProblem(bm.LinearObjective(cost)), bm.operators.Sensing([np.eye(5)]), [1])
    ).objective == pytest.approx(lowest, rel=3e-4)


def test_synchronisation_is_proved_by_lanczos_steps_too(monkeypatch):
    monkeypatch.setattr("bmfast._program._hermitian_cost._LARGEST_FACTORISED", 0)
    rng = np.random.default_rng(5)
    z = np.exp(2j * np.pi * rng.random(200))
    C = np.outer(z, z.conj()) + hermitian(rng, 200)
    fit = bm.sdp(-C, diagonal(200), np.ones(200))
    assert fit.certified and fit.rank == 1 and "Lanczos" in fit.proof
    lowest = np.linalg.eigvalsh(-C - np.diag(fit.multipliers))[0]
    assert fit.lower_bound <= fit.multipliers.sum() + 200 * lowest + 1e-9 * abs(fit.objective)


@pytest.mark.parametrize("method", METHODS)
def test_an_imaginary_part_that_is_too_large_is_infeasible(method):
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        fit = bm.sdp(np.eye(2), [np.eye(2), [[0, 1j], [0, 0]]], [1, 0.6], method=method)
    assert fit.status == "diverged"


def test_tables_are_matched_by_label():
    C, matrices, rhs = general()
    frames = [pd.DataFrame(A, list("abcdef"), list("abcdef")) for A in (C, *matrices)]
    fit = bm.sdp(frames[0], [frame.iloc[::-1] for frame in frames[1:]], rhs)
    assert list(fit.labels) == list("abcdef")
    assert fit.objective == pytest.approx(bm.sdp(C, matrices, rhs).objective)


def test_bad_data_is_refused_in_the_users_own_terms():
    C = hermitian(np.random.default_rng(0), 2)
    with pytest.raises(ValueError, match=r"rhs\[0\] is .* must be real"):
        bm.sdp(C, [np.eye(2)], [1j])
    with pytest.raises(ValueError, match=r"cost\[0, 1\] is not 0, but lies outside"):
        bm.sdp(C, [np.eye(2)], [1], blocks=[1, 1])
    with pytest.raises(ValueError, match=r"cost\[1, 1\] is"):
        bm.sdp(C * [[1, 1], [1, np.nan]], diagonal(2), [1, 1])
    with pytest.raises(ValueError, match="cost must be square"):
        bm.sdp(C[:1], diagonal(2), [1, 1])
