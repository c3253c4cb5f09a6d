"""1-bit data and counts, from the user's side."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import bmfast as bm

pytestmark = pytest.mark.filterwarnings("error")


def linear(fit):
    return fit.intercept + fit.row_offsets[:, None] + fit.col_offsets + fit.U @ fit.V.T


@pytest.fixture
def bits(matrix):
    return np.where(np.isnan(matrix), np.nan, matrix > 3)


@pytest.fixture
def counts(truth):
    return np.random.default_rng(4).poisson(np.exp(0.5 * (truth - 4))).astype(float)


def test_every_coding_gives_the_same_probabilities(bits):
    gaps = np.isnan(bits)
    expected = special.expit(linear(bm.complete(bits, loss="logistic", lam=1.0)))
    booleans = np.ma.masked_array(bits == 1, gaps), pd.DataFrame(bits).astype("boolean")
    for data, observed in [(bits, bits), (2 * bits - 1, 2 * bits - 1), *((data, bits) for data in booleans)]:
        fit = bm.complete(data, loss="logistic", lam=1.0, tol=1e-8)
        np.testing.assert_allclose(fit.predict(*np.nonzero(gaps)), expected[gaps], atol=1e-2)
        no, yes = np.nanmin(observed), special.expit(linear(fit))
        np.testing.assert_allclose(fit.filled(), np.where(gaps, yes + (1 - yes) * no, observed))
        np.testing.assert_allclose(np.array(fit.filled(data), float), fit.filled(), atol=1e-3)
        assert fit.recommend()["score"].between(0, 1).all()


@pytest.mark.parametrize(("coding", "stray"), [((0, 1), 2), ((0, 1), -1), ((-1, 1), 0), ((0, 1), 0.5)])
def test_a_third_value_is_refused_by_name(bits, coding, stray):
    data = np.where(bits == 0, coding[0], bits)
    fit = bm.complete(data, loss="logistic", lam=1.0)
    data[4, 7] = stray
    with pytest.raises(ValueError, match=f"Row 4, column 7 has the value {stray}.*two values only"):
        bm.complete(data, loss="logistic")
    with pytest.raises(ValueError, match=f"Row 4, column 7 has the value {stray}"):
        fit.filled(data)


def test_settings_that_make_no_sense_are_refused(bits, counts):
    ones = sparse.csr_array(bits == 1)
    with pytest.raises(ValueError, match=r'Every observed value is 1.*unlisted="zero"'):
        bm.complete(ones, loss="logistic")
    assert bm.complete(ones, loss="logistic", unlisted="zero", lam=1.0).certified
    with pytest.raises(ValueError, match="mean of a yes and a no"):
        bm.complete(bits, loss="logistic", duplicates="mean")
    with pytest.raises(ValueError, match="standardize=True is for measurements"):
        bm.complete(counts, loss="poisson", standardize=True)
    counts[2, 3] = -1
    with pytest.raises(ValueError, match="Row 2, column 3 has the count -1"):
        bm.complete(counts, loss="poisson")


def test_counts_are_predicted_as_means(counts, matrix):
    gaps = np.isnan(matrix)
    fit = bm.complete(np.where(gaps, np.nan, counts), loss="poisson", lam=2.0, tol=1e-8)
    np.testing.assert_allclose(fit.filled(), np.where(gaps, np.exp(linear(fit)), counts))
    np.testing.assert_allclose(fit.filled(np.where(gaps, np.nan, counts)), fit.filled(), rtol=1e-3)


@pytest.mark.parametrize("lam", [3.0, "auto"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_unlisted_zeros_are_the_same_as_listed_ones(counts, loss, lam):
    options = {"loss": loss, "lam": lam, "tol": 1e-9}
    counts = np.minimum(counts, 1) if loss == "logistic" else counts
    counts[5] = 0
    counts[1, 1] = np.nan
    dense = bm.complete(counts, **options)
    fit = bm.complete(sparse.csr_array(counts), unlisted="zero", **options)
    assert fit.observed == dense.observed == counts.size - 1
    assert fit.objective == pytest.approx(dense.objective, rel=1e-6)
    np.testing.assert_allclose(linear(fit), linear(dense), atol=1e-3)
    np.testing.assert_allclose(fit.filled(), dense.filled(), atol=1e-3)

    cols = np.arange(12)
    np.testing.assert_allclose(
        fit.predict(0, cols, new=sparse.csr_array(counts[7:8])), fit.predict(7, cols), atol=1e-3
    )
    assert set(fit.recommend(7, n=12)["column"]) == set(cols[counts[7] == 0])
