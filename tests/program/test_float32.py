"""Evaluation in single precision, and proofs that stay in double."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import bmfast as bm
from bmfast.operators import Entries, Identity, RankOne, Sensing
from sensing_cases import CONVEX, KINDS, make_operator, observe

SINGLE = np.float32


def assert_single(found, expected):
    assert found.dtype == SINGLE
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(5, 5), (4, 7), (9, 3)])
def test_operators_match_their_matrices(kind, shape):
    rng = np.random.default_rng(0)
    operator, A = make_operator(kind, shape, 20, rng)
    U, V = (rng.standard_normal((side, 3)) for side in shape)
    z = rng.standard_normal(operator.size)
    assert_single(operator.forward(U, V, dtype=SINGLE), A @ (U @ V.T).ravel())
    assert_single(operator.adjoint(z, dtype=SINGLE) @ V.astype(SINGLE), (z @ A).reshape(shape) @ V)
    assert operator.forward(U.astype(SINGLE), V.astype(SINGLE)).dtype == np.float64


@pytest.mark.parametrize("kind", KINDS)
@given(
    loss=st.sampled_from([each for each in CONVEX if each.name not in ("bernoulli", "weibull")]),
    psd=st.booleans(),
    lam=st.sampled_from([0.0, 0.3]),
    seed=st.integers(0, 3),
)
def test_points_match_double_precision_and_numpy(kind, loss, psd, lam, seed):
    rng, shape = np.random.default_rng(seed), (5, 5) if psd else (4, 6)
    operator, A = make_operator(kind, shape, 20, rng)
    W, D = rng.standard_normal((2, 5 if psd else 10, 2)) / 2
    x = A @ (W[: shape[0]] @ W[-shape[1] :].T).ravel()
    y, weights = observe(loss, x, rng), rng.integers(3, size=len(x)) / 2
    single, double = (
        (bm.PSDProblem if psd else bm.NuclearProblem)(
            bm.Objective(operator, y, loss=loss, weights=weights, dtype=dtype), lam
        ).at(W)
        for dtype in (SINGLE, np.float64)
    )
    assert single.value == pytest.approx(double.value, rel=1e-4)
    assert_single(single.gradient, double.gradient)
    assert_single(single.hessian_vector(D), double.hessian_vector(D))
    size = np.abs(D * double.hessian_vector(D)).sum()
    assert single.hessian_form(D) == pytest.approx(double.hessian_form(D), abs=1e-3 * size)
    G = (weights * loss.terms(x, y)[1] @ A).reshape(shape)
    np.testing.assert_allclose(double.residuals, (x - y) * (weights > 0), atol=1e-12)
    np.testing.assert_allclose(double.gradient_matrix @ np.eye(shape[1]), G, atol=1e-10)
    assert_single(single.residuals, double.residuals)
    assert_single(single.gradient_matrix.T @ np.eye(shape[0], dtype=SINGLE), G.T)


@pytest.mark.parametrize("operator", [Identity((2, 2)), Sensing(np.eye(4), (2, 2))], ids=["cells", "sensing"])
def test_a_proof_is_about_the_users_own_numbers(operator):
    """Rounded to float32, this matrix has rank one, and the factor below fits it exactly."""
    y = np.array([1, 1, 1, 1 + 2e-8])
    single, double = (bm.PSDProblem(bm.Objective(operator, y, dtype=dtype)) for dtype in (SINGLE, np.float64))
    assert single.at([1.0, 1.0]).value == 0
    assert bm.certify(single, [1.0, 1.0]).objective == pytest.approx(2e-16, rel=1e-6, abs=0)
    assert bm.solve(single).lower_bound == bm.solve(double).lower_bound


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "linear"])
def test_a_solve_is_certified_below_single_precision(kind):
    rng = np.random.default_rng(0)
    operator, _ = make_operator(kind, (5, 4), 16, rng)
    y = rng.standard_normal(operator.size).astype(SINGLE)
    problem = pickle.loads(pickle.dumps(bm.NuclearProblem(bm.Objective(operator, y, dtype=SINGLE), 0.2)))
    fit = bm.solve(problem, tol=1e-7)
    residual = operator.forward(fit.U, fit.V) - y
    assert fit.certified
    assert fit.objective == pytest.approx(
        residual @ residual / 2 + 0.2 * fit.singular_values.sum(), rel=1e-12
    )


@pytest.mark.parametrize("kind", ["identity", "entries", "dense", "rank one"])
def test_float32_data_is_never_widened(kind):
    rng = np.random.default_rng(0)
    data, U = rng.standard_normal((2500, 400), SINGLE), rng.standard_normal((400, 2), SINGLE)
    cells = Entries(*np.divmod(np.arange(data.size), 400), data.shape) if kind == "entries" else None
    tracemalloc.start()
    operator = {
        "identity": lambda: Identity(data.shape),
        "entries": lambda: cells,
        "dense": lambda: Sensing(data, (20, 20)),
        "rank one": lambda: RankOne(data),
    }[kind]()
    f = bm.Objective(operator, data.ravel()[: operator.size], dtype=SINGLE)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    W = np.resize(U, (sum(operator.shape), 2))
    point = bm.NuclearProblem(f, 0.0).at(W)
    point.hessian_vector(W), point.hessian_form(W), point.gradient
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < 4 * operator.size + 1e5
    assert peak - held < data.nbytes / 8


def test_scipy_gets_float64():
    problem = bm.PSDProblem(bm.Objective(Identity((2, 2)), [[4.0, 2.0], [2.0, 1.0]], dtype=SINGLE))
    found = scipy.optimize.minimize(**problem.for_scipy([[1.0], [1.0]], "L-BFGS-B"))
    np.testing.assert_allclose(found.x, [2, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("observed", "dtype", "words"),
    [
        (1e60, SINGLE, "float32's range"),
        (1e-60, SINGLE, "float32's range"),
        (1, int, "dtype"),
        (1, "x", "dtype"),
    ],
)
def test_refusals(observed, dtype, words):
    with pytest.raises(ValueError, match=words):
        bm.Objective(Identity((1, 1)), [observed], dtype=dtype)


def test_residuals_of_a_smoothed_fit_and_of_no_objective():
    Y = np.array([[3.0, 1.0], [1.0, 2.0]])
    fit = bm.solve(bm.PSDProblem(bm.Objective(Identity((2, 2)), Y, loss="laplace"), 1.5))
    np.testing.assert_allclose(
        fit.problem.at(fit.factor).residuals, (fit.U @ fit.V.T - Y).ravel(), atol=1e-12
    )
    with pytest.raises(AttributeError, match="one Objective"):
        _ = bm.PSDProblem(bm.LinearObjective(Y)).at([1.0, 0.0]).residuals
