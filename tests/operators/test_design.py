import numpy as np
import pytest
import scipy.sparse as sp

import bmfast as bm
from bmfast.operators import Design, Identity, Sensing


def regression(samples, features, tasks=6, seed=0):
    """Correlated features whose scales are 1e4 apart, and responses of rank 2 with noise."""
    rng = np.random.default_rng(seed)
    D = rng.normal(size=(samples, features)) + 3 * rng.normal(size=(samples, 1))
    Y = D @ rng.normal(size=(features, 2)) @ rng.normal(size=(2, tasks)) / features
    return D * np.geomspace(1, 1e4, features), Y + 0.1 * rng.normal(size=Y.shape)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.coo_matrix])
@pytest.mark.parametrize("two_sided", [False, True])
def test_it_measures_the_product(form, two_sided):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(7, 4)), rng.normal(size=(5, 3)) if two_sided else np.eye(3)
    U, V, Z = rng.normal(size=(4, 2)), rng.normal(size=(3, 2)), rng.normal(size=(7, len(right)))
    design = Design(form(left), form(right) if two_sided else None)
    np.testing.assert_allclose(design.forward(U, V), (left @ U @ V.T @ right.T).ravel())
    np.testing.assert_allclose(design.adjoint(Z) @ np.eye(3), left.T @ Z @ right)
    assert bm.check_derivatives(bm.Objective(design, Z, loss="logcosh")).hessian > 2.6


@pytest.mark.parametrize("shapes", [[(9, 4), (7, 6)], [(3, 8), (7, 6)]])
@pytest.mark.parametrize("width", [1, 5])
def test_the_gradient_is_the_same_whether_or_not_it_is_formed(shapes, width):
    rng = np.random.default_rng(0)
    left, right, Z = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in [*shapes, (shapes[0][0], 7)])
    G, expected = Design(left, right).adjoint(Z), left.conj().T @ Z @ right
    U, V = (rng.normal(size=(side, width)) for side in G.shape)
    np.testing.assert_allclose(G @ V, expected @ V)
    np.testing.assert_allclose(G.H @ U, expected.conj().T @ U)


def test_the_breast_cancer_regression_reaches_its_optimum():
    table = pytest.importorskip("sklearn.datasets").load_breast_cancer().data
    table = table - table.mean(axis=0)
    D, Y = table[:, :20], table[:, 20:] / table[:, 20:].std(axis=0)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(Design(D), Y), 1e-6 * np.linalg.norm(D.T @ Y, 2)))
    assert fit.certified and fit.objective == pytest.approx(464.4392, rel=1e-4)
    assert fit.history[-1].iterations < 1000


@pytest.mark.parametrize("shape", [(80, 12), (10, 25)])
@pytest.mark.parametrize("kind", ["squared", "sparse", "weighted", "huber", "logistic"])
def test_raw_features_take_few_iterations(kind, shape):
    D, Y = regression(*shape)
    weights = np.random.default_rng(1).uniform(0.5, 2, Y.shape) if kind == "weighted" else None
    loss, Y = kind if kind in ("huber", "logistic") else "squared", Y > 0 if kind == "logistic" else Y
    lam = 1e-5 * np.linalg.norm(D.T @ Y, 2)
    design = Design(sp.csr_array(D) if kind == "sparse" else D)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(design, Y, loss=loss, weights=weights), lam))
    assert fit.certified and fit.history[-1].iterations < 2000
    plain = bm.Objective(
        Sensing(np.kron(D, np.eye(6)), (shape[1], 6)),
        Y.ravel(),
        loss=loss,
        weights=None if weights is None else weights.ravel(),
    )
    judged = bm.certify(bm.NuclearProblem(plain, lam), (fit.U, fit.V), tol=1e-2)
    assert judged.certified and judged.objective == pytest.approx(fit.objective)


def correlated(is_complex=False):
    """Features that are sums of sums of one another, and coefficients of rank 2."""
    rng = np.random.default_rng(0)
    parts = [1, 1j if is_complex else 0]
    D, U, V = (rng.normal(size=(*shape, 2)) @ parts for shape in [(90, 15), (15, 2), (2, 6)])
    return D.cumsum(axis=1).cumsum(axis=1) + 10, U @ V


@pytest.mark.parametrize("kind", ["weights", "complex", "logcosh"])
def test_without_a_penalty_any_loss_recovers_the_coefficients_quickly(kind):
    D, X = correlated(kind == "complex")
    seen, loss = np.random.default_rng(1).random((90, 6)) < 0.8, kind if kind == "logcosh" else "squared"
    fit = bm.solve(bm.NuclearProblem(bm.Objective(Design(D), D @ X, loss=loss, weights=seen), 0.0))
    assert fit.certified and fit.history[-1].iterations < 500
    assert np.linalg.norm(fit.U @ fit.V.conj().T - X) < 1e-2 * np.linalg.norm(X)


@pytest.mark.parametrize("kind", ["ridge", "halves", "multiple"])
def test_a_sum_or_a_multiple_takes_few_iterations_to_the_optimum_of_the_stacked_features(kind):
    D, X = correlated()
    Y = D @ X + np.random.default_rng(1).normal(size=(90, 6))
    if kind == "ridge":
        f = bm.Objective(Design(D), Y) + 0.01 * bm.Objective(Identity(X.shape), 0 * X)
        D, Y = np.vstack([D, 0.1 * np.eye(15)]), np.vstack([Y, 0 * X])
    elif kind == "halves":
        f = bm.Objective(Design(D[:45]), Y[:45]) + bm.Objective(Design(D[45:]), Y[45:])
    else:
        f = 4 * bm.Objective(Design(D / 2), Y / 2)
    lam = 1e-7 * np.linalg.norm(D.T @ Y, 2)
    fit, stacked = (bm.solve(bm.NuclearProblem(each, lam)) for each in (f, bm.Objective(Design(D), Y)))
    assert fit.certified and fit.objective == pytest.approx(stacked.objective, rel=2e-4)
    assert fit.history[-1].iterations < (100 if kind == "multiple" else 700)


def test_the_laplace_loss_allows_for_correlated_features():
    D, X = correlated()
    Y = D @ X + 1000 * (np.random.default_rng(1).random((90, 6)) < 0.02)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(Design(D), Y, loss="laplace"), 1.0))
    assert fit.certified and fit.history[-1].iterations < 3000
    assert np.median(np.abs(D @ (fit.U @ fit.V.T - X))) < 0.1


def test_without_a_penalty_it_is_least_squares_or_reduced_rank_regression():
    D, Y = regression(60, 8)
    problem, best = bm.NuclearProblem(bm.Objective(Design(D), Y), 0.0), D @ np.linalg.lstsq(D, Y)[0]
    misfit, full, reduced = np.sum((best - Y) ** 2) / 2, bm.solve(problem), bm.solve(problem, rank=2)
    assert (
        full.certified
        and full.lower_bound <= misfit * (1 + 1e-12)
        and full.objective == pytest.approx(misfit, rel=1e-4)
    )
    lost = np.sum(np.linalg.svd(best, compute_uv=False)[2:] ** 2) / 2
    assert reduced.objective == pytest.approx(misfit + lost, rel=1e-6)


def test_repeated_and_empty_features_and_a_second_side():
    D, Y = regression(40, 5)
    D, right = np.column_stack([D, D[:, 0], np.zeros(40)]), np.random.default_rng(2).normal(size=(6, 3))
    fit = bm.solve(bm.NuclearProblem(bm.Objective(Design(D, right), Y), 0.1), tol=1e-7)
    X = fit.U @ fit.V.T
    assert fit.certified and np.allclose(X[0], X[5], atol=1e-3 * abs(X).max()) and abs(X[6]).max() < 1e-9


@pytest.mark.parametrize(
    ("left", "observed", "complaint"),
    [
        (np.ones(3), np.ones(3), "left must be a matrix"),
        ([[1.0, np.nan]], [[1.0]], r"left\[0, 1\]"),
        (sp.csr_array([[np.inf]]), [[1.0]], "left"),
        (np.ones((3, 2)), np.ones((2, 3)), "left has 3 rows"),
    ],
)
def test_bad_input_is_named(left, observed, complaint):
    with pytest.raises(ValueError, match=complaint):
        bm.Objective(Design(left), observed)
