import numpy as np
import pytest
from numpy.testing import assert_allclose


def case(rows, width, lags):
    """The kernel's first arguments, and the whole table's precision as a dense matrix."""
    rng, window = np.random.default_rng(0), (lags + 1) * width
    table = np.where(rng.random((rows, width)) < 0.4, np.nan, rng.normal(size=(rows, width)))
    table[3:6] = np.nan
    depths = np.minimum(np.arange(rows) % 11, lags).astype(np.int32)
    weights, roots = rng.uniform(0.5, 2, rows), rng.normal(size=(lags + 1, window, 2 * window))
    grams, precision = roots @ roots.mT / window, np.zeros((table.size, table.size))
    for t, depth in enumerate(depths):
        cells, size = slice((t - depth) * width, (t + 1) * width), (depth + 1) * width
        precision[cells, cells] += weights[t] * grams[depth, :size, :size]
    return (table, depths, weights, grams.reshape(lags + 1, -1)), precision


@pytest.mark.parametrize(("rows", "width", "lags"), [(1, 1, 0), (9, 5, 0), (25, 1, 4), (30, 7, 2)])
def test_gaps_are_conditioned_as_by_the_dense_precision(kernels, rows, width, lags):
    given, precision = case(rows, width, lags)
    table, window = given[0], (lags + 1) * width
    gaps, expected = np.isnan(table).ravel(), table.flatten()
    covariance = np.zeros(precision.shape)
    covariance[np.ix_(gaps, gaps)] = inverse = np.linalg.inv(precision[np.ix_(gaps, gaps)])
    expected[gaps] = -inverse @ precision[np.ix_(gaps, ~gaps)] @ expected[~gaps]
    means, variances, squares = np.zeros(table.shape), np.ones(table.shape), np.zeros((window, window))
    counts = np.linspace(1, 2, rows) * (given[1] == lags)
    kernels.gaussians.condition_series(*given, means, variances, counts, squares)
    assert_allclose(means.ravel(), expected, atol=1e-12)
    assert_allclose(variances.ravel(), covariance.diagonal(), atol=1e-12)
    windows = [(counts[t], slice((t - lags) * width, (t + 1) * width)) for t in np.flatnonzero(counts)]
    assert_allclose(squares, np.triu(sum(count * covariance[at, at] for count, at in windows)), atol=1e-12)

    moves = np.eye(table.size).reshape(-1, rows, width)  # a draw is linear in its noise
    for noise in moves:
        kernels.gaussians.condition_series(*given, noise, None, counts, None)
    moves = (moves - means).reshape(table.size, -1)
    assert_allclose(moves.T @ moves, covariance, atol=1e-12)


@pytest.mark.parametrize("depths", [[1, 1, 1], [0, 0, 2], [0, -1, 0], [0, 1, 2, 3]])
def test_a_row_may_not_look_back_too_far(kernels, depths):
    (table, _, weights, grams), _ = case(len(depths), 2, 2)
    with pytest.raises(ValueError, match="looks back too far"):
        kernels.gaussians.condition_series(
            table, np.int32(depths), weights, grams, table.copy(), None, weights, None
        )
