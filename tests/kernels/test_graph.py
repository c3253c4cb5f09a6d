import numpy as np
import pytest
import scipy.sparse as sp


def random_graph(kernels, size, degree):
    rng = np.random.default_rng(size)
    ends = rng.integers(size, size=(2, size * degree // 2))
    upper = sp.triu(sp.coo_array((rng.normal(size=ends.shape[1]), ends), shape=(size, size)), 1)
    C = sp.csr_array(upper + upper.T)
    return C, kernels.maxcut.Graph(C.indptr.astype(np.int64), C.indices.astype(np.int32), C.data), rng


@pytest.mark.parametrize(("size", "cols"), [(1, 1), (30, 0), (30, 3), (30, 71), (30_000, 1), (9000, 18)])
def test_multiply(kernels, threads, size, cols):
    C, graph, rng = random_graph(kernels, size, 5)
    X, shift, out = rng.normal(size=(size, cols)), rng.normal(size=size), np.empty((size, cols))
    graph.multiply(shift, X, out, threads)
    np.testing.assert_allclose(out, C @ X + shift[:, None] * X, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "rank"), [(40, 8), (6000, 72)])
def test_update_rows(kernels, threads, dtype, size, rank):
    C, graph, rng = random_graph(kernels, size, 3)
    expected = rng.normal(size=(size, rank))
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    W, colours, moved = expected.astype(dtype), np.full(size, -1), 0
    for i, near in enumerate(np.split(C.indices, C.indptr[1:-1])):
        colours[i] = min(set(range(len(near) + 1)) - set(colours[near]))
    for colour in range(colours.max() + 1):
        rows = (colours == colour) & (np.diff(C.indptr) > 0)
        g = (C @ expected)[rows]
        lengths = np.linalg.norm(g, axis=1, keepdims=True)
        step = -g / lengths - expected[rows]
        moved += (lengths * step**2).sum()
        ahead = expected[rows] + 1.8 * step
        expected[rows] = ahead / np.linalg.norm(ahead, axis=1, keepdims=True)
    error = 1000 * float(np.finfo(dtype).eps)
    assert graph.update_rows(W, 0.8, threads) == pytest.approx(moved, rel=error)
    np.testing.assert_allclose(W, expected, atol=error)


@pytest.mark.parametrize("allowances", [[], [2.0, 1.0]])
def test_flips_end_at_a_local_minimum(kernels, allowances):
    C, graph, _ = random_graph(kernels, 200, 6)
    x = np.ones(200)
    graph.flip_signs(x, np.array(allowances))
    assert set(x) == {-1, 1} and (x * (C @ x) <= 1e-12).all()


@pytest.mark.parametrize(
    ("starts", "neighbours"), [([], []), ([0, 2], [0]), ([0, 2, 1], [0]), ([0, 1], [1]), ([0, 1], [-1])]
)
def test_a_malformed_graph_is_refused(kernels, starts, neighbours):
    with pytest.raises(ValueError, match=r"starts|neighbours"):
        kernels.maxcut.Graph(
            np.array(starts, np.int64), np.array(neighbours, np.int32), np.ones(len(neighbours))
        )
