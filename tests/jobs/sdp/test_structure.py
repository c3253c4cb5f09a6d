"""Constraints that are kept exactly, and matrices of low rank."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import bmfast as bm
from bmfast._jobs.sdp._inputs import checked_statement
from bmfast._jobs.sdp._structure import compacted, null_space

N = 12


def cell(i, j, n=N):
    return np.outer(np.eye(n)[i], np.eye(n)[j])


def symmetric(rng, n=N):
    A = rng.normal(size=(n, n))
    return A + A.T


def clarabel(cost, A, rhs, at_most, null=None):
    """With `null`, the optimum on its complement, where a strictly feasible X exists."""
    basis = np.eye(len(cost)) if null is None else np.linalg.svd(null)[0][:, null.shape[1] :]
    X = basis @ cp.Variable((basis.shape[1],) * 2, PSD=True) @ basis.T
    rows = [
        cp.trace(B @ X) <= b if less else cp.trace(B @ X) == b
        for B, b, less in zip(A, rhs, at_most, strict=True)
    ]
    return cp.Problem(cp.Minimize(cp.trace(cost @ X)), rows).solve("CLARABEL")


def diagonal_constraints(kind, rng):
    sizes = rng.uniform(1, 3, N)
    return {
        "none": ([], [], []),
        "diagonal": ([-2 * cell(i, i) for i in range(N)], -2 * sizes, [False] * N),
        "limits": ([cell(i, i) for i in range(N)], sizes, np.arange(N) % 3 > 0),
        "trace": ([np.eye(N)], [5.0], [False]),
        "weighted limit": ([np.diag(sizes)], [30.0], [True]),
        "pairs": (
            [cell(i, i) + 2 * cell(i + 1, i + 1) for i in range(0, N, 2)],
            sizes[::2],
            [False] * (N // 2),
        ),
    }[kind]


@pytest.mark.parametrize("nulls", [0, 1, 2])
@pytest.mark.parametrize("kind", ["none", "diagonal", "limits", "trace", "weighted limit", "pairs"])
def test_structure_is_kept_exactly_beside_other_constraints(kind, nulls):
    rng = np.random.default_rng(nulls)
    kept, limits, less = diagonal_constraints(kind, rng)
    cost, F = symmetric(rng) + 12 * np.eye(N) * (kind == "none"), rng.normal(size=(N, nulls))
    A, rhs, at_most = [*kept, cell(0, 1), -cell(2, 3)], [*limits, 0.3, -0.2], [*less, False, True]
    optimum = clarabel(cost, A, rhs, at_most, F if nulls else None)
    A, rhs, at_most = np.array([*A, -F @ F.T]), np.array([*rhs, 0]), np.array([*at_most, False])
    fit = bm.sdp(cost, A, rhs, inequalities=at_most, method="factored")
    assert (
        fit.certified
        and fit.lower_bound <= optimum + 1e-6
        and fit.objective == pytest.approx(optimum, rel=3e-4)
    )
    residual = np.tensordot(A, fit.block()) - rhs
    assert np.where(at_most, residual, np.abs(residual))[: len(kept)].max(initial=0) < 1e-10
    assert np.abs(F.T @ fit.U).max(initial=0) < 1e-10 and (fit.multipliers[at_most] <= 0).all()
    judged = bm.certify(fit.problem, fit.U, multipliers=fit.multipliers, tol=3e-4)
    assert judged.certified and judged.lower_bound <= optimum + 1e-6
    again = bm.sdp(cost, A, rhs, inequalities=at_most, method="factored", init=fit)
    assert again.certified and again.history[-1].iterations < fit.history[-1].iterations


@pytest.mark.parametrize("own_cost", [-1.0, 30.0])
@pytest.mark.parametrize("slack_rows", [False, True])
def test_a_limited_diagonal_is_reached_only_if_that_pays(own_cost, slack_rows):
    cost = symmetric(np.random.default_rng(0))
    np.fill_diagonal(cost, [own_cost] + [0] * (N - 1))
    A = [cell(i, i) for i in range(N)]
    optimum = clarabel(cost, A, [2] * N, [True] * N)
    if slack_rows:
        cost, A = np.pad(cost, (0, N)), [cell(i, i, 2 * N) + 3 * cell(N + i, N + i, 2 * N) for i in range(N)]
    fit = bm.sdp(cost, A, [2] * N, inequalities=not slack_rows, method="factored")
    assert fit.certified and fit.lower_bound <= optimum == pytest.approx(fit.objective, rel=2e-4)
    assert (fit.block()[0, 0] > 1.99) == (own_cost < 0)
    assert 2 * fit.multipliers.sum() == pytest.approx(optimum, rel=2e-4)


def test_a_bisection_whose_relaxation_is_tight():
    """At rank 1, the sum of the rows and their lengths are dependent constraints."""
    sides = np.repeat([1.0, -1.0], 20)
    edges = np.triu(
        np.random.default_rng(0).random((40, 40)) < np.where(np.outer(sides, sides) > 0, 0.8, 0.1), 1
    )
    laplacian = np.diag((edges + edges.T).sum(axis=1)) - 1.0 * (edges + edges.T)
    fit = bm.sdp(laplacian, [np.ones((40, 40)), *(cell(i, i, 40) for i in range(40))], [0] + [1] * 40)
    assert fit.certified and fit.lower_bound <= sides @ laplacian @ sides == pytest.approx(
        fit.objective, rel=2e-4
    )


def test_an_empty_manifold_is_found_infeasible():
    """Vectors of lengths 1, 1 and 3 cannot add up to 0."""
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        bm.sdp(
            cell(0, 1, 3),
            [np.ones((3, 3)), *(cell(i, i, 3) for i in range(3))],
            [0, 1, 1, 9],
            method="factored",
        )


@pytest.mark.parametrize("change", [1e-9, -1e-9])
def test_only_a_constraint_that_is_semidefinite_has_a_null_space(change):
    f = np.arange(1.0, N + 1)
    nearly = np.outer(f, f) + change * cell(0, 1)
    for matrix, less, count in (nearly, False, 0), (-np.outer(f, f), True, 0), (np.outer(f, f), True, 1):
        assert (
            null_space(checked_statement(np.eye(N), [matrix], [0], less, None).data()).basis.shape[1] == count
        )


def test_low_rank_arithmetic():
    rng = np.random.default_rng(0)
    F, g, S = rng.normal(size=(5, 2)), rng.normal(size=5), sp.random(5, 5, 0.3, random_state=0)
    L, G = bm.LowRank(F), bm.LowRank(g)
    total = S - np.float64(2) * L + (G / 4 - S.tocsr()) * 3 + np.eye(5) + sum([L, -G])
    expected = np.eye(5) - 2 * S.toarray() - F @ F.T - np.outer(g, g) / 4
    np.testing.assert_allclose(pickle.loads(pickle.dumps(total)).toarray(), expected, atol=1e-12)
    np.testing.assert_allclose(total @ g, expected @ g)
    assert bm.PSDProblem(bm.LinearObjective(total)).at(g).value == pytest.approx(g @ expected @ g)
    for wrong, error in (
        (lambda: L + 1, TypeError),
        (lambda: L * L, TypeError),
        (lambda: L + np.eye(4), ValueError),
    ):
        with pytest.raises(error):
            wrong()
    with pytest.raises(ValueError, match="factor"):
        bm.LowRank([1, np.nan])
    with pytest.raises(ValueError, match="more than one block"):
        bm.sdp(L, [np.eye(5)], [1], blocks=[2, 3])
    with pytest.raises(ValueError, match=r"constraints\[0\] has shape"):
        bm.sdp(np.eye(4), [L], [1])


@pytest.mark.parametrize("method", ["factored", "interior"])
@pytest.mark.parametrize("kind", ["limits", "trace", "pairs"])
def test_low_rank_costs_and_constraints_give_the_answer_of_the_formed_ones(method, kind):
    rng = np.random.default_rng(1)
    kept, limits, less = diagonal_constraints(kind, rng)
    cost = sp.csr_array(symmetric(rng)) - bm.LowRank(rng.normal(size=(N, 2)))
    terms = [bm.LowRank(np.ones(N)), sp.csr_array(cell(0, 1)) - bm.LowRank(rng.normal(size=N))]
    rhs, at_most = [*limits, 4, -2], np.array([*less, False, True])
    optimum = clarabel(cost.toarray(), [*kept, *(each.toarray() for each in terms)], rhs, at_most)
    fit = bm.sdp(cost, [*kept, *terms], rhs, inequalities=at_most, method=method)
    assert (
        fit.certified
        and fit.lower_bound <= optimum + 1e-6
        and fit.objective == pytest.approx(optimum, rel=3e-4)
    )


def test_dense_matrices_of_low_rank_are_recognised():
    rng, n = np.random.default_rng(0), 50
    F, ring = rng.integers(-3, 4, (n, 3)) + 0.5, np.roll(np.eye(n), 1, axis=0)
    matrices = np.array([np.ones((n, n)) - ring - ring.T, -F @ F.T, symmetric(rng, n)])
    data = compacted(checked_statement(0.1 - np.eye(n), matrices, [1, 1, 1], False, None).data())
    assert data.cost.nnz == n and data.constraints.is_sparse.tolist() == [False, False, True]
    U = rng.normal(size=(n, 2))
    np.testing.assert_allclose(data.constraints.apply(U, U), np.tensordot(matrices, U @ U.T))
    np.testing.assert_allclose((data.cost_terms + data.cost).toarray(), 0.1 - np.eye(n))


def test_theta_of_a_hypercube_takes_memory_linear_in_its_edges():
    n = 2**12
    i, bit = np.nonzero(np.arange(n)[:, None] & 1 << np.arange(12) == 0)
    rows, cells = (
        np.append(np.zeros(n, int), 1 + np.arange(len(i))),
        np.append(np.arange(n) * (n + 1), i * n + i + (1 << bit)),
    )
    constraints = sp.coo_array((np.ones(len(rows)), (rows, cells)), shape=(len(i) + 1, n * n))
    tracemalloc.start()
    fit = bm.sdp(-bm.LowRank(np.ones(n)), constraints, np.eye(1, len(i) + 1)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.certified and fit.objective == pytest.approx(-n / 2, rel=2e-4) and peak < 12_000 * n
