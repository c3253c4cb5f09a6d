"""`complete` solves the program that it documents, whatever the data's units."""

import multiprocessing

import cvxpy as cp
import numpy as np
import pytest

import bmfast as bm

PLAIN = {"offsets": False, "count_weighting": 0}


@pytest.mark.parametrize("lam", [0.01, 2.0, 1e3])
def test_a_full_matrix_gives_the_soft_thresholded_svd(truth, lam):
    left, spectrum, right = np.linalg.svd(truth, full_matrices=False)
    shrunk = np.maximum(spectrum - lam, 0)
    fit = bm.complete(truth, lam=lam, tol=1e-9, **PLAIN)
    assert fit.certified
    assert fit.rank == np.count_nonzero(shrunk)
    np.testing.assert_allclose(fit.U @ fit.V.T, left * shrunk @ right, atol=1e-4)
    assert fit.objective == pytest.approx(((spectrum - shrunk) ** 2).sum() / 2 + lam * shrunk.sum(), rel=1e-8)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_the_objective_agrees_with_cvxpy(matrix, loss):
    matrix = matrix[:10, :7]
    seen = np.nonzero(~np.isnan(matrix))
    y = {"squared": matrix[seen], "logistic": 1.0 * (matrix[seen] > 3), "poisson": matrix[seen] ** 2 // 4}[
        loss
    ]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    X = cp.Variable(matrix.shape)
    x = X[seen]
    losses = {
        "squared": lambda: cp.square(x - y) / 2,
        "logistic": lambda: cp.logistic(x) - cp.multiply(y, x),
        "poisson": lambda: cp.exp(x) - cp.multiply(y, x) - y + y * np.log(np.maximum(y, 1)),
    }[loss]()
    optimum = cp.Problem(cp.Minimize(weights @ losses + 0.8 * cp.normNuc(X))).solve(cp.CLARABEL)
    fit = bm.complete((*seen, y), weights=weights, loss=loss, lam=0.8, tol=1e-7, **PLAIN)
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=1e-6)
    assert fit.lower_bound <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("shape", [(10, 7), (6, 9)])
@pytest.mark.parametrize("lam", [0.8, 200.0])
def test_offsets_and_count_weighting_are_the_documented_program(matrix, shape, lam):
    matrix = matrix[: shape[0], : shape[1]]
    seen = ~np.isnan(matrix)
    y, (i, j) = matrix[seen], np.nonzero(seen)
    roots = [((count + 1) / (count + 1).mean()) ** 0.25 for count in (seen.sum(axis=1), seen.sum(axis=0))]
    X, a, b, c = cp.Variable(shape), cp.Variable(shape[0]), cp.Variable(shape[1]), cp.Variable()
    ridge = min(lam / (4 * y.std()), 5)
    value = cp.sum_squares(X[i, j] + a[i] + b[j] + c - y) / 2 + lam * cp.normNuc(
        cp.multiply(np.outer(*roots), X)
    )
    value += ridge * (cp.sum_squares(a) + cp.sum_squares(b) + cp.square(c - y.mean())) / 2
    optimum = cp.Problem(cp.Minimize(value)).solve(cp.CLARABEL)
    fit = bm.complete(matrix, lam=lam, tol=1e-8)
    assert fit.certified
    assert fit.objective == pytest.approx(optimum, rel=1e-6)
    np.testing.assert_allclose(fit.row_offsets, a.value, atol=2e-3)
    np.testing.assert_allclose(fit.intercept + fit.U @ fit.V.T, c.value + X.value, atol=2e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
@pytest.mark.parametrize("lam", [1.0, "auto"])
def test_units_only_scale_and_shift_the_answer(matrix, scale, shift, lam):
    # A certificate fixes the entries only to about the square root of tol. Beyond that, rounding decides.
    expected = bm.complete(matrix, lam=lam, tol=1e-11)
    fit = bm.complete(matrix * scale + shift, lam=lam if lam == "auto" else lam * scale, tol=1e-11)
    assert fit.certified
    assert fit.rank == expected.rank
    assert fit.lam == pytest.approx(expected.lam * scale, rel=1e-6, abs=0)
    np.testing.assert_allclose((fit.filled() - shift) / scale, expected.filled(), atol=1e-4)


@pytest.mark.parametrize("lam", [1.0, "auto"])
@pytest.mark.parametrize(
    "data",
    [[[5.0]], [[1.0, 2.0, 4.0]], [[1.0], [2.0], [4.0]], [[2.0, 2.0], [2.0, None]], [[0.0, None], [0.0, 0.0]]],
    ids=["one cell", "one row", "one column", "constant", "zeros"],
)
def test_the_smallest_and_flattest_tables(data, lam):
    fit = bm.complete(data, lam=lam)
    assert fit.certified
    array = np.array(data, dtype=float)
    np.testing.assert_allclose(fit.filled(), np.nan_to_num(array, nan=array[0, 0]))


def _large():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 200)) + rng.normal(size=(300, 200))
    return np.where(rng.random(data.shape) < 0.5, np.nan, data)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_in_a_forked_child():
    data = _large()
    objective = bm.complete(data, lam=40.0, threads=2).objective

    def refit():
        assert bm.complete(data, lam=40.0, threads=2).objective == pytest.approx(objective, rel=2e-4)

    child = multiprocessing.get_context("fork").Process(target=refit)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("shape", [(300, 30), (30, 300)])
def test_the_dense_layout_solves_the_same_program(monkeypatch, shape):
    rng = np.random.default_rng(0)
    table = 1e6 + rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) + rng.normal(size=shape)
    table[rng.random(shape) < 0.15] = table[0, 0] = np.nan
    options = {"lam": 25.0, "weights": rng.uniform(0.5, 2, shape), "tol": 1e-7}
    dense = bm.complete(table, **options)
    monkeypatch.setattr("bmfast._jobs.complete._programs._LARGEST_DENSE", 0)
    listed = bm.complete(table, **options)
    assert [type(fit.problem.f.operator).__name__ for fit in (dense, listed)] == ["Identity", "Entries"]
    assert dense.certified
    assert dense.objective == pytest.approx(listed.objective, rel=2e-7)
    np.testing.assert_allclose(dense.filled(), listed.filled(), atol=1e-2, rtol=0)
