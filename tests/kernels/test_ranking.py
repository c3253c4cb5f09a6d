import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse


def best(kernels, queries, items, barred, allowed, n, threads=1):
    rows = sparse.csr_array(barred)
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    found, scores = np.empty((len(queries), n), np.int32), np.empty((len(queries), n))
    catalogue = kernels.ranking.Catalogue(items)
    catalogue.best(queries, starts[:-1], starts[1:], columns, allowed, found, scores, threads)
    return found, scores


def check(kernels, queries, items, n, rng, threads=1):
    """The inputs are whole numbers, so every product is exact, and a tie is a tie on any CPU."""
    barred, allowed = rng.random((len(queries), len(items))) < 0.2, rng.random(len(items)) < 0.8
    for marks in (None, allowed):
        products = np.where(barred | (marks is not None and ~marks), -np.inf, queries @ items.T)
        products = np.pad(products, ((0, 0), (0, n)), constant_values=-np.inf)
        order = np.argsort(-products, axis=1, kind="stable")[:, :n]
        expected = np.take_along_axis(products, order, axis=1)
        found, scores = best(kernels, queries, items, barred, marks, n, threads)
        np.testing.assert_array_equal(scores, expected)
        np.testing.assert_array_equal(found, np.where(np.isfinite(expected), order, -1))


@given(
    st.integers(0, 70), st.integers(0, 130), st.integers(1, 20), st.integers(0, 40), st.sampled_from([1, 99])
)
def test_any_size_with_and_without_ties(kernels, queries, items, width, n, largest):
    rng = np.random.default_rng([queries, items, width])
    Q, V = (rng.integers(-largest, largest + 1, (size, width)).astype(float) for size in (queries, items))
    check(kernels, Q, V, n, rng)


def test_items_of_very_different_lengths(kernels, threads):
    rng = np.random.default_rng(0)
    items = np.round(rng.normal(size=(900, 33)) * rng.lognormal(4, 2, (900, 1)))
    check(kernels, np.round(100 * rng.normal(size=(170, 33))), items, 10, rng, threads)


@pytest.mark.parametrize("unit", [2.0**-300, 1.0, 2.0**300])
def test_differences_that_float32_cannot_see(kernels, unit):
    rng = np.random.default_rng(1)
    items = 2.0**34 + rng.integers(0, 3000, (200, 5))
    check(kernels, unit * rng.integers(1, 9, (6, 5)), unit * items, 7, rng)


def test_bad_arguments_are_refused(kernels):
    with pytest.raises(ValueError, match="items must be finite"):
        kernels.ranking.Catalogue(np.full((3, 2), np.nan))
    catalogue, one = kernels.ranking.Catalogue(np.ones((3, 2))), np.ones(1, np.int64)
    rest = np.zeros(1, np.int32), None, np.empty((1, 2), np.int32), np.empty((1, 2)), 1
    with pytest.raises(ValueError, match="queries must be finite"):
        catalogue.best(np.full((1, 2), np.inf), one, one, *rest)
    with pytest.raises(ValueError, match="must be ranges"):
        catalogue.best(np.ones((1, 2)), one, 2 * one, *rest)
