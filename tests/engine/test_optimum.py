import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmfast as bm
from small_programs import KINDS, completion, ratings

SOLVERS = [bm.solvers.Alternating(), bm.solvers.LBFGS()]


def full(Y, lam):
    return bm.NuclearProblem(bm.Objective(bm.operators.Identity(Y.shape), Y), lam)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("solver", [None, bm.solvers.LBFGS()])
def test_the_objective_is_cvxpys(kind, solver):
    for seed in range(3):
        problem, optimum = completion(seed, **kind)
        fit = bm.solve(problem, solver=solver, tol=1e-7)
        assert fit.certified
        assert fit.objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@given(n=st.integers(1, 40), m=st.integers(1, 40), share=st.floats(0.001, 1.2), seed=st.integers(0, 99))
def test_a_full_matrix_is_soft_thresholded_at_every_rank(solver, n, m, share, seed):
    Y = np.random.default_rng(seed).standard_normal((n, m))
    U, values, Vt = np.linalg.svd(Y, full_matrices=False)
    lam = share * values[0]
    kept = np.maximum(values - lam, 0)
    fit = bm.solve(full(Y, lam), solver=solver, tol=1e-8)
    assert fit.certified
    assert fit.objective == pytest.approx(np.sum((values - kept) ** 2) / 2 + lam * kept.sum(), rel=1e-8)
    np.testing.assert_allclose(fit.U @ fit.V.T, U * kept @ Vt, atol=1e-3 * values[0])
    assert np.count_nonzero(kept > 1e-3 * values[0]) <= fit.rank <= np.count_nonzero(values > 0.999 * lam)


@given(n=st.integers(1, 25), lam=st.sampled_from([0.0, 0.5]), seed=st.integers(0, 99))
def test_the_psd_program_clips_the_eigenvalues(n, lam, seed):
    Y = np.random.default_rng(seed).standard_normal((n, n))
    values, Q = np.linalg.eigh((Y + Y.T) / 2)
    fit = bm.solve(bm.PSDProblem(bm.Objective(bm.operators.Identity((n, n)), Y), lam), tol=1e-8)
    assert fit.certified
    np.testing.assert_allclose(fit.U @ fit.U.T, Q * np.maximum(values - lam, 0) @ Q.T, atol=1e-2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("column", [[0, 0, 0], [0, 2**0.5, 0], [0, 0, 1]], ids=["origin", "second", "third"])
def test_it_leaves_exact_saddles(solver, column):
    start = np.array(column, float)[:, None]
    fit = bm.solve(full(np.diag([5.0, 3.0, 2.0]), 1.0), solver=solver, init=(start, start), tol=1e-8)
    np.testing.assert_allclose(fit.singular_values, [4, 2, 1], rtol=1e-3)


def test_a_start_with_too_many_columns_loses_them():
    start = np.random.default_rng(0).standard_normal((12, 9))
    for solver in SOLVERS:
        assert bm.solve(full(np.diag([5.0, 3, 0.5, 0.2, 0, 0]), 1.0), solver=solver, init=start).rank == 2


def test_factors_are_balanced_ordered_and_signed_alike_for_any_seed():
    first, second = (bm.solve(ratings(lam=14), seed=seed, tol=1e-8) for seed in (0, 1))
    for factor in (first.U, first.V):
        np.testing.assert_allclose(factor.T @ factor, np.diag(first.singular_values), atol=1e-8)
    assert (np.diff(first.singular_values) < 0).all()
    np.testing.assert_allclose(first.V, second.V, atol=1e-3)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_seed_and_threads_give_the_same_bits(threads):
    first, second = (bm.solve(ratings(), threads=threads) for _ in range(2))
    assert (first.objective, first.lower_bound) == (second.objective, second.lower_bound)
    np.testing.assert_array_equal(first.factor, second.factor)


@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1e8, 1e30])
def test_units_only_scale_the_answer(scale):
    plain, scaled = bm.solve(ratings(lam=9), tol=1e-6), bm.solve(ratings(lam=9, scale=scale), tol=1e-6)
    assert scaled.certified
    assert scaled.objective / scale**2 == pytest.approx(plain.objective, rel=1e-6)
    np.testing.assert_allclose(scaled.singular_values[:4] / scale, plain.singular_values[:4], rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber", "logcosh"])
def test_a_crowded_spectrum_takes_few_rounds_and_sweeps(loss):
    f = ratings().f
    fit = bm.solve(bm.NuclearProblem(bm.Objective(f.operator, f.observed, loss=loss), 5.0))
    assert fit.certified
    assert fit.rank > 20
    assert len(fit.history) <= 7
    assert fit.history[-1].iterations < 250


def test_data_of_zeros_is_certified_at_rank_zero():
    fit = bm.solve(full(np.zeros((4, 3)), 1.0))
    assert (fit.certified, fit.rank, fit.objective, fit.U.shape) == (True, 0, 0.0, (4, 0))
