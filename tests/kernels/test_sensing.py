import numpy as np
import pytest
import scipy.sparse

HUBER = ("huber", 0.5, 1.0)


def huber_terms(x, y, w):
    slope = np.clip(x - y, -0.5, 0.5)
    return np.array([x, w * slope * (x - y - slope / 2), w * slope, w * (np.abs(x - y) <= 0.5)])


def check_passes(sense, forward, adjoint, x, rng):
    """`sense(x, middle, wanted)` returns the adjoint, if it is wanted."""
    image = forward(x)
    y, w = image + rng.standard_normal(len(image)), rng.random(len(image))
    terms = np.empty((4, len(y)))
    sense(x, (None, None, None, terms[:1]), False)
    np.testing.assert_allclose(terms[0], image, atol=1e-10)
    np.testing.assert_allclose(sense(None, (None, None, y, None), True), adjoint(y), atol=1e-8)
    np.testing.assert_allclose(sense(x, (None, None, w, terms[:1]), True), adjoint(w * image), atol=1e-8)
    g, expected = sense(x, (HUBER, y, w, terms), True), huber_terms(image, y, w)
    np.testing.assert_allclose(terms, expected, atol=1e-10)
    np.testing.assert_allclose(g, adjoint(expected[2]), atol=1e-8)


@pytest.mark.parametrize("stored", ["dense", "sparse"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (67, 9), (203, 3001)])
def test_stored_matrices(kernels, threads, shape, stored):
    rng = np.random.default_rng(0)
    A = rng.standard_normal(shape) * (rng.random(shape) < 0.6)
    rows = scipy.sparse.csr_array(A)
    sparse = kernels.sensing.Sparse(rows.indptr.astype(np.int64), rows.indices, rows.data, shape[1])

    def sense(x, middle, wanted):
        g = np.full(shape[1], np.nan) if wanted else None
        if stored == "dense":
            kernels.sensing.dense(A, x, middle, g, threads)
        else:
            sparse.sense(x, middle, g, threads)
        return g

    check_passes(sense, A.__matmul__, A.T.__matmul__, rng.standard_normal(shape[1]), rng)


def walsh(x):
    for level in range(len(x).bit_length() - 1):
        a, b = x.reshape(-1, 2, 1 << level).swapaxes(0, 1)
        x = np.stack([a + b, a - b], axis=1).ravel()
    return x


@pytest.mark.parametrize("cells", [1, 2, 3, 7, 16, 31, 50, 128, 1000, 100_000, 140_000])
def test_subsampled_transform(kernels, threads, cells):
    rng, length = np.random.default_rng(0), 1 << (cells - 1).bit_length()
    signs = rng.choice(np.array([-1, 1], np.int8), cells)
    chosen = rng.choice(length, min(length, 150), replace=False)

    def sense(x, middle, wanted):
        work = np.full(length, np.nan)
        kernels.sensing.subsampled(signs, chosen, x, middle, wanted, work, threads)
        return work[:cells]

    def forward(x):
        return walsh(np.pad(signs * x, (0, length - cells)))[chosen] / len(chosen) ** 0.5

    def adjoint(z):
        return signs * walsh(np.bincount(chosen, z, length))[:cells] / len(chosen) ** 0.5

    check_passes(sense, forward, adjoint, rng.standard_normal(cells), rng)


@pytest.mark.parametrize(
    ("k", "n", "m", "r"), [(1, 1, 1, 1), (9, 3, 2, 0), (70, 5, 11, 3), (1501, 61, 43, 5)]
)
def test_rank_one(kernels, threads, k, n, m, r):
    rng = np.random.default_rng(0)
    a, b, y, w = (
        rng.standard_normal((k, n)),
        rng.standard_normal((k, m)),
        rng.standard_normal(k),
        rng.random(k),
    )
    (U, A), (V, B) = rng.standard_normal((2, n, r)), rng.standard_normal((2, m, r))
    terms, out = np.empty((4, k)), np.full(r * (n + m), np.nan)

    kernels.sensing.rank_one(a, b, U.T.copy(), V.T.copy(), (HUBER, y, w, terms), None, out, threads)
    expected = huber_terms(np.sum(a @ U @ V.T * b, axis=1), y, w)
    G = a.T * expected[2] @ b
    np.testing.assert_allclose(terms, expected, atol=1e-10)
    np.testing.assert_allclose(out, np.concatenate([(G @ V).T.ravel(), (U.T @ G).ravel()]), atol=1e-8)

    Lt, Rt = np.hstack([A, U]).T.copy(), np.hstack([V, B]).T.copy()
    kernels.sensing.rank_one(a, b, Lt, Rt, (None, None, w, terms[:1]), expected[2].copy(), out, threads)
    H = a.T * (w * np.sum(a @ Lt.T @ Rt * b, axis=1)) @ b
    products = [(G @ B + H @ V).T.ravel(), (A.T @ G + U.T @ H).ravel()]
    np.testing.assert_allclose(out, np.concatenate(products), atol=1e-7)


def test_indices_out_of_range_are_refused(kernels):
    with pytest.raises(ValueError, match="columns has an entry out of range"):
        kernels.sensing.Sparse(np.array([0, 1]), np.array([3], np.int32), np.ones(1), 3)
    with pytest.raises(ValueError, match="starts must rise"):
        kernels.sensing.Sparse(np.array([0, 2, 1]), np.array([0], np.int32), np.ones(1), 3)
    with pytest.raises(ValueError, match="chosen has an entry out of range"):
        kernels.sensing.subsampled(np.ones(4, np.int8), np.array([4]), None, (None,) * 4, True, np.ones(4), 1)


def test_single_precision_agrees_with_double(kernels, threads):
    def passes(dtype):
        rng, sensing = np.random.default_rng(0), kernels.sensing
        A, x, y, w, factor = (
            rng.random(shape).astype(dtype) / 8 for shape in ((203, 3001), 3001, 203, 203, (3, 3001))
        )
        rows = scipy.sparse.csr_array(A)
        sparse = sensing.Sparse(rows.indptr.astype(np.int64), rows.indices, rows.data, 3001)
        signs, chosen = rng.choice(np.array([-1, 1], np.int8), 3001), rng.choice(2**17, 203, replace=False)
        for size, call in (
            (3001, lambda middle, out: sensing.dense(A, x, middle, out, threads)),
            (3001, lambda middle, out: sparse.sense(x, middle, out, threads)),
            (18006, lambda middle, out: sensing.rank_one(A, A, factor, factor, middle, None, out, threads)),
            (2**17, lambda middle, out: sensing.subsampled(signs, chosen, x, middle, True, out, threads)),
        ):
            terms, out = np.full((4, 203), np.nan, dtype), np.full(size, np.nan, dtype)
            call((("squared", 1.0, 1.0), y, w, terms), out)
            yield from (*terms, out)

    for single, double in zip(passes(np.float32), passes(np.float64), strict=True):
        np.testing.assert_allclose(single, double, atol=1e-4 * np.abs(double).max())
