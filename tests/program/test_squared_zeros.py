"""The squared loss among unlisted zeros, against the same matrix written out in full and against cvxpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bmfast as bm
from bmfast._program._squared_zeros import SquaredZeros


def planted(shape, seed=0, share=0.2, choices=(0, 0.5, 1, 9)):
    """The listed cells, and the whole matrices of values and weights."""
    rng = np.random.default_rng(seed)
    listed = rng.random(shape) < share
    weights = np.where(listed, rng.choice(choices, shape), 1.0)
    return tuple(rng.permutation(np.argwhere(listed)).T), listed * rng.integers(1, 4, shape), weights


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 5), st.integers(0, 2))
def test_it_is_the_dense_function(n, m, rank, padding):
    cells, y, weights = planted((n, m), seed=rank)
    shape, rng = (n + padding, m), np.random.default_rng(0)
    f = SquaredZeros(bm.operators.Entries(*cells, shape), y[cells], weights[cells], padding)
    y, weights = (np.pad(each, ((0, padding), (0, 0))) for each in (y, weights))
    U, V, A, B = (rng.normal(size=(side, rank)) for side in shape * 2)
    X, K, ours = U @ V.T, A @ V.T + U @ B.T, f.at(U, V)
    G = weights * (X - y)

    def same(found, expected):
        np.testing.assert_allclose(np.vstack(found), np.vstack(expected), atol=1e-9)

    same([ours.value, ours.curvature(A, B)], [np.sum(G * (X - y)) / 2, np.sum(weights * (A @ B.T) ** 2)])
    same([ours.hessian_form(A, B)], [2 * np.sum(G * (A @ B.T)) + np.sum(weights * K**2)])
    same(ours.gradients(), [G @ V, G.T @ U])
    same(ours.hessian_vector(A, B), [G @ B + weights * K @ V, G.T @ A + (weights * K).T @ U])
    same(ours.diagonal(), [weights @ V**2, weights.T @ U**2])
    same([ours.gradient_matrix().toarray()], [G])
    same([ours.gradient_matrix() @ np.ones(m)], [G.sum(axis=1)])


def as_sparse(cells, *matrices):
    return [sparse.coo_array((each[cells], cells), shape=each.shape) for each in matrices]


@pytest.mark.parametrize("shape", [(14, 9), (8, 15)])
def test_the_optimum_is_cvxpy_s(shape):
    cp = pytest.importorskip("cvxpy")
    cells, y, weights = planted(shape)
    data, trust = as_sparse(cells, y, weights)
    fit = bm.complete(
        data, weights=trust, unlisted="zero", lam=1.5, offsets=False, count_weighting=0, tol=1e-7
    )
    X = cp.Variable(shape)
    objective = cp.sum_squares(cp.multiply(np.sqrt(weights), X - y)) / 2 + 1.5 * cp.normNuc(X)
    optimum = cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")
    assert isinstance(fit.problem.program.f, SquaredZeros)
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=1e-6)
    assert fit.lower_bound <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("choices", [(1,), (0, 0.5, 1, 9), (300,)])
@pytest.mark.parametrize("shape", [(230, 170), (30, 70)])
def test_with_offsets_it_is_the_fit_of_every_cell(shape, choices):
    cells, y, weights = planted(shape, share=0.1, choices=choices)
    data, trust = as_sparse(cells, y, weights)
    lam = 0.6 * np.linalg.svd(weights * (y - np.average(y, weights=weights)), compute_uv=False)[2]
    fit = bm.complete(data, weights=trust, unlisted="zero", lam=lam, tol=1e-6)
    dense = bm.complete(y, weights=weights, lam=lam, standardize=False, tol=1e-6)
    assert fit.certified and fit.rank > 0
    assert fit.objective == pytest.approx(dense.objective, rel=2e-6)
    assert fit.lower_bound <= dense.objective


@pytest.mark.parametrize("lam", [0.0, 1e-4])
def test_a_fit_that_is_nearly_exact(lam):
    blocks = sparse.block_diag([np.full((8, 5), size) for size in range(1, 7)])
    fit = bm.complete(blocks, unlisted="zero", lam=lam, offsets=False)
    assert fit.certified and fit.rank == 6
    assert fit.objective == pytest.approx(lam * 21 * 40**0.5, rel=2e-4, abs=1e-8)


def test_a_matrix_far_too_large_to_visit():
    """It has ten billion cells, among which are three blocks of ones."""
    blocks = sparse.block_diag([np.ones((40, 30)), np.ones((30, 20)), np.ones((20, 20))], format="coo")
    blocks.resize(200_000, 50_000)
    fit = bm.complete(blocks, unlisted="zero", lam=5.0, offsets=False)
    assert fit.certified
    np.testing.assert_allclose(fit.singular_values, np.sqrt([1200, 600, 400]) - 5, rtol=1e-2)


def test_the_search_holds_out_few_zeros_and_estimates_the_whole_error():
    rng = np.random.default_rng(0)
    chances = 0.6 * (np.arange(600)[:, None] % 20 == np.arange(400) % 20)
    ones = rng.random(chances.shape) < chances
    fit = bm.complete(sparse.csr_array(ones), unlisted="zero", offsets=False)
    least = np.sqrt(np.mean(chances * (1 - chances)))
    assert fit.certified
    assert 0.95 * least < fit.held_out_error < 1.15 * least
    assert np.sqrt(np.mean((fit.U @ fit.V.T - chances) ** 2)) < 0.5 * least
    low, high = fit.interval(0, 1)
    assert -0.1 < low <= high < 0.1
