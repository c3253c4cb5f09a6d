"""Labelled inputs are read by label, and options that cannot act say so."""

import numpy as np
import pandas as pd
import pytest

import bmfast as bm
from bmfast.sklearn import WeightedPCA

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    RNG.normal(size=(30, 2)) @ RNG.normal(size=(2, 5)) + RNG.normal(size=(30, 5)) / 9, columns=list("abcde")
)
SIGMA = pd.DataFrame(RNG.uniform(0.1, 2, DATA.shape), columns=DATA.columns)


@pytest.mark.parametrize("labelled", [SIGMA, SIGMA.iloc[0], SIGMA["a"]], ids=["cells", "columns", "rows"])
def test_error_bars_in_another_order_change_nothing(labelled):
    plain = labelled.to_numpy().reshape(30 if 0 in labelled.index else 1, -1)
    shuffled = labelled.iloc[::-1, ::-1] if labelled.ndim == 2 else labelled.iloc[::-1]
    expected = bm.weighted_pca(DATA.to_numpy(), sigma=plain, lam=2, tol=1e-9)
    fit = bm.weighted_pca(DATA, sigma=shuffled, lam=2, tol=1e-9)
    estimator = WeightedPCA(None, lam=2, tol=1e-9).fit(DATA, sigma=shuffled)
    for scores in fit.scores, fit.transform(DATA, sigma=shuffled), estimator.transform(DATA, sigma=shuffled):
        np.testing.assert_allclose(scores, expected.scores, atol=1e-3)


def test_an_array_of_new_rows_takes_its_error_bars_by_the_fits_labels():
    fit = bm.weighted_pca(DATA, sigma=SIGMA, lam=2, tol=1e-9)
    np.testing.assert_allclose(
        fit.transform(DATA.to_numpy(), sigma=SIGMA.iloc[:, ::-1]), fit.scores, atol=1e-3
    )
    with pytest.raises(ValueError, match="lack the data's 1 column"):
        WeightedPCA().fit(DATA, sigma=SIGMA.iloc[:, 1:])


def test_a_covariance_is_mirrored_by_label_and_comes_back_as_it_came():
    values, vectors = np.linalg.eigh(DATA.cov())
    expected = pd.DataFrame(vectors[:, -2:] * values[-2:] @ vectors[:, -2:].T, DATA.columns, DATA.columns)
    order = list("caebd")
    fit = bm.weighted_pca(DATA.cov()[order], rank=2, psd=True)
    pd.testing.assert_frame_equal(fit.low_rank(), expected[order], atol=1e-6)


@pytest.mark.parametrize("options", [{"rank": 1, "standardize": True, "sigma": 2.0}, {"lam": 1, "starts": 4}])
def test_an_option_that_cannot_act_says_so(options):
    with pytest.warns(UserWarning, match="has no effect"):
        bm.weighted_pca(DATA, **options)


@pytest.mark.filterwarnings("ignore:Nothing is observed")
@pytest.mark.parametrize("job", [bm.robust_pca, lambda data: bm.weighted_pca(data, lam=1)])
def test_a_column_that_was_never_observed_moves_no_score(job):
    fit = job(DATA.assign(a=np.nan))
    np.testing.assert_allclose(
        fit.transform(DATA.assign(a=1e9)), fit.transform(DATA.assign(a=np.nan)), atol=1e-9
    )
