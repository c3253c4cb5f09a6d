"""The interior-point method, and the choice between it and the factored solver."""

import os
import signal

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag

import bmfast as bm
from bmfast import _memory
from bmfast._jobs.sdp import _method
from bmfast._jobs.sdp._dense import _schur

SWAP = np.array([[0.0, 1], [1, 0]])
# Maximise 2 Y12 with tr Y = 3.
FILE = "1\n1\n2\n3\n0 1 1 2 1\n1 1 1 1 1\n1 1 2 2 1\n"


def symmetric(rng, n, density=1.0):
    A = rng.normal(size=(n, n)) * (rng.random((n, n)) < density)
    return A + A.T


@pytest.mark.parametrize(
    "prices",
    [
        {"_CALLS": 1.0},
        {"_CALLS": 1.0, "_SCATTER": 0.0},
        {"_CALLS": 0.0, "_TERM_PAIR": 0.0, "_CHUNK": 64},
        {"_CALLS": -1.0, "_TERM_PAIR": 2e-9},
    ],
    ids=["batched", "batched apart", "sparse", "mostly in full"],
)
@pytest.mark.parametrize(("count", "side"), [(9, 1), (5, 2), (2, 12)])
def test_every_way_gives_the_schur_complement(monkeypatch, prices, count, side):
    for name, value in prices.items():
        monkeypatch.setattr(_schur, name, value)
    rng = np.random.default_rng(side)
    A = np.array(
        [[symmetric(rng, side, rng.choice([0, 0.02, 0.2, 1])) for _ in range(count)] for _ in range(14)]
    )
    root_x, root_w = rng.normal(size=(2, count, side, side))
    X, W, M = root_x @ root_x.swapaxes(1, 2), root_w.swapaxes(1, 2) @ root_w, np.zeros((14, 14))
    for part in _schur.GroupPlan(sp.csr_array(A.reshape(14, -1)), count, side).parts():
        part.add_to(M, _schur.Factors(X, W, root_x, root_w))
    np.testing.assert_allclose(M + M.T, np.einsum("kpij,lpji->kl", A @ X, A @ W), atol=1e-8)


def with_free_variables(seed, ratio=1.0, repeat=False):
    """A block of 5, and free variables as differences. Also Clarabel's optimum."""
    rng, at_most = np.random.default_rng(seed), np.arange(8) >= 6
    A, F, y = np.array([symmetric(rng, 5) for _ in range(8)]), rng.normal(size=(8, 3)), -rng.random(8)
    F = np.hstack([F, F[:, :1] + F[:, 1:2]]) if repeat else F
    C, c, rhs = np.eye(5) + np.tensordot(y, A, 1), y @ F, np.einsum("kii->k", A) + F.sum(axis=1)
    X, u = cp.Variable((5, 5), PSD=True), cp.Variable(len(c))
    residual = A.reshape(8, -1) @ cp.vec(X, order="C") + F @ u - rhs
    problem = cp.Problem(cp.Minimize(cp.trace(C @ X) + c @ u), [residual[:6] == 0, residual[6:] <= 0])
    cost, *matrices = (
        block_diag(B, np.diag(np.append(f, -ratio * f))) for B, f in zip([C, *A], [c, *F], strict=True)
    )
    return (
        (cost, matrices, rhs),
        {"inequalities": at_most, "blocks": [5, -2 * len(c)]},
        problem.solve("CLARABEL"),
    )


@pytest.mark.parametrize(("seed", "ratio", "repeat"), [(0, 1, False), (1, 4, False), (2, 1, True)])
def test_free_variables_are_solved_and_certified(seed, ratio, repeat):
    program, options, optimum = with_free_variables(seed, ratio, repeat)
    fit = bm.sdp(*program, **options)
    assert fit.certified and fit.method == "interior" and fit.trace_bound is None
    assert fit.objective == pytest.approx(optimum, rel=1e-4) and fit.lower_bound <= optimum + 1e-7
    assert bm.certify(fit.problem, fit.U).certified
    rng = np.random.default_rng(0)
    for noise in 1e-9, 1e-5, 1e-2, 1:
        y = fit.multipliers + noise * rng.normal(size=8)
        assert bm.certify(fit.problem, fit.U, multipliers=y).lower_bound <= optimum + 1e-7


@pytest.mark.parametrize("price", [2, 1 + 1e-8])
def test_a_free_variable_that_lowers_the_cost_for_nothing_makes_it_unbounded(price):
    with pytest.warns(bm.ConvergenceWarning, match="is unbounded"):
        bm.sdp(np.diag([1, -1, price, -price, 2]), [np.diag([1, -1, 1, -1, 1])], [1], blocks=[-5])


@pytest.mark.parametrize("n", [3, 10])
def test_an_unstable_system_is_proven_to_have_no_lyapunov_matrix(n):
    """With P = I + X1, the constraints are A'P + PA + X2 = -I."""
    A = np.random.default_rng(n).normal(size=(n, n))
    A -= (np.linalg.eigvals(A).real.max() - 0.05) * np.eye(n)
    cells = [
        np.outer(*np.eye(n)[[i, j]]) + np.outer(*np.eye(n)[[j, i]])
        for i, j in np.transpose(np.triu_indices(n))
    ]
    matrices = np.array([block_diag(A @ E + E @ A.T, E) for E in cells])
    rhs = np.array([-np.vdot(E, np.eye(n) + A + A.T) for E in cells])
    with pytest.warns(bm.ConvergenceWarning, match="are infeasible"):
        fit = bm.sdp(np.zeros((2 * n, 2 * n)), matrices, rhs, blocks=[n, n])
    assert rhs @ fit.multipliers > 1e9 * max(
        np.linalg.eigvalsh(np.tensordot(fit.multipliers, matrices, 1))[-1], 0
    )


def test_equalities_that_contradict_one_another_beside_a_free_variable():
    matrices = [np.diag([1, -1, 1]), np.diag([2, -2, 2]), np.diag([0, 0, 1])]
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        bm.sdp(np.diag([0, 0, 1]), matrices, [1, 3, 1], blocks=[-3])


def test_a_ray_without_a_feasible_point_is_not_called_unbounded():
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        bm.sdp(
            np.diag([-1, 0, 0]), [block_diag(0, np.eye(2)), block_diag(0, SWAP)], [1, 1.01], method="interior"
        )


def test_a_feasible_program_with_a_huge_answer_is_solved():
    fit = bm.sdp(np.eye(2), [np.diag([1, 0]), SWAP], [1e-7, 2])
    assert fit.certified and fit.objective == pytest.approx(1e7, rel=2e-4)


def theta_of_a_cycle(n):
    edges = [sp.coo_array(([1.0], ([i], [(i + 1) % n])), shape=(n, n)) for i in range(n)]
    return -np.ones((n, n)), [np.eye(n), *edges], np.eye(n + 1)[0]


def test_the_answer_has_the_rank_of_the_optimum():
    fit, cosine = bm.sdp(*theta_of_a_cycle(7), method="interior", tol=1e-8), np.cos(np.pi / 7)
    assert (
        fit.certified
        and fit.rank == 3
        and -fit.objective == pytest.approx(7 * cosine / (1 + cosine), rel=2e-8)
    )
    assert bm.sdp(*theta_of_a_cycle(7), method="factored", init=fit).certified


def test_the_other_method_takes_over_from_one_that_has_used_its_share(monkeypatch):
    monkeypatch.setattr(_method.Chooser, "_budget", lambda _: 3)
    monkeypatch.setattr(_method, "_FEWEST_ITERATIONS", 1)
    fit = bm.sdp(*theta_of_a_cycle(7))
    steps = [each.iterations for each in fit.history]
    assert fit.certified and fit.method == "interior" and steps == sorted(steps) and steps[0] <= 3 < steps[-1]


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
def test_an_interrupt_in_the_second_method_keeps_the_better_point(monkeypatch):
    monkeypatch.setattr(_method.Chooser, "_budget", lambda _: 40)
    monkeypatch.setattr(_method, "_FEWEST_ITERATIONS", 1)
    fit = bm.sdp(*theta_of_a_cycle(31), tol=1e-9, callback=lambda each: each.rank == 31)
    assert fit.status == "interrupted" and fit.method == "factored" and "interrupted" in fit.message


def test_the_memory_limit_refuses_the_interior_method_and_steers_auto_away(monkeypatch):
    for module in _memory, _method:
        monkeypatch.setattr(module, "memory_limit", lambda: 15_000)
    with pytest.raises(MemoryError, match='method="factored"'):
        bm.sdp(*theta_of_a_cycle(7), method="interior")
    assert bm.sdp(*theta_of_a_cycle(7)).method == "factored"


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_time": 0}, "time_limit"),
        ({"callback": lambda each: each.iterations == 4}, "interrupted"),
        (
            {"callback": lambda each: each.iterations == 4 and os.kill(os.getpid(), signal.SIGINT)},
            "interrupted",
        ),
    ],
)
def test_an_early_stop_returns_a_point_and_a_true_bound(options, status):
    fit = bm.sdp(*theta_of_a_cycle(5), method="interior", progress=True, **options)
    assert fit.status == status and len(fit.history) <= 4 and -np.inf < fit.lower_bound <= -(5**0.5)


@pytest.mark.parametrize("method", ["factored", "interior"])
def test_a_file_keeps_its_own_signs(tmp_path, method):
    (path := tmp_path / "p.dat-s").write_text(FILE)
    rounds = []
    fit = bm.sdp(path, method=method, callback=rounds.append)
    assert fit.lower_bound == -np.inf and 3 <= fit.upper_bound == fit.summary()["upper_bound"] <= 3.001
    figures = fit.objective, fit.history[-1].objective, rounds[-1].objective, 3 * fit.multipliers[0]
    assert figures == pytest.approx([3] * 4, rel=1e-3)
    for y in None, fit.multipliers:
        judged = bm.certify(fit.problem, fit.U, multipliers=y)
        assert (
            judged.certified and judged.objective == pytest.approx(fit.objective) and judged.upper_bound >= 3
        )
    fit.save(tmp_path / "fit")
    assert repr(bm.load(tmp_path / "fit")) == repr(fit)
    assert bm.sdp(path, init=fit).objective == pytest.approx(3, rel=2e-4)


@pytest.mark.parametrize("method", ["factored", "interior"])
@pytest.mark.parametrize("fixed_diagonal", [False, True])
def test_the_problem_of_a_rescaled_solve_is_in_the_users_units(method, fixed_diagonal):
    C, sizes = symmetric(np.random.default_rng(0), 6), np.repeat([1, 1e5], 3)
    parts = np.eye(6) if fixed_diagonal else np.repeat(np.eye(2), 3, axis=1)
    fit = bm.sdp(C, [np.diag(part) for part in parts], parts @ sizes, method=method)
    for factor in fit.U, fit.factor:
        judged = bm.certify(fit.problem, factor)
        assert judged.certified and judged.objective == pytest.approx(fit.objective)
        assert fit.problem.at(factor).objective == pytest.approx(fit.objective)
    assert not bm.certify(fit.problem, fit.U[::-1]).certified
