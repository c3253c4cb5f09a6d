"""New rows are screened as the fitted rows were."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bmfast.sklearn import LowRankImputer, RobustPCA, TableImputer, WeightedPCA

pytestmark = pytest.mark.filterwarnings("ignore:A cell of")
rng = np.random.default_rng(0)
WHOLE = 50 + 3 * rng.normal(size=(100, 2)) @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(100, 8))
DATA = np.where(np.arange(800).reshape(100, 8) % 9 == 1, np.nan, WHOLE)
EVERY_ESTIMATOR = pytest.mark.parametrize("estimator", [WeightedPCA, RobustPCA, LowRankImputer, TableImputer])


@EVERY_ESTIMATOR
def test_a_code_is_a_gap_if_it_was_named_and_is_refused_if_not(estimator):
    coded, fitted = np.nan_to_num(DATA, nan=-999), estimator().fit(DATA)
    with pytest.raises(ValueError, match=r"new rows .* missing=-999"):
        fitted.transform(coded)
    named = pickle.loads(pickle.dumps(estimator(missing=-999).fit(coded)))
    assert_allclose(named.transform(coded), fitted.transform(DATA), atol=1e-6)


@pytest.mark.parametrize("estimator", [WeightedPCA, LowRankImputer, TableImputer])
def test_zeros_are_refused_only_if_the_fit_saw_none(estimator):
    new, spiked = DATA.copy(), DATA.copy()
    new[:10, 2] = spiked[:60, 2] = 0
    with pytest.raises(ValueError, match=r"new rows .* missing=0"):
        estimator().fit(DATA).transform(new)
    assert np.isfinite(estimator().fit(spiked).transform(new)).all()


@EVERY_ESTIMATOR
def test_a_wild_cell_of_the_fit_is_wild_in_a_new_row(estimator):
    typed, model = DATA.copy(), estimator()
    typed[0, 0], typed[1, 4] = -typed[0, 0], 100 * typed[1, 4]
    own = model.fit_transform(typed)
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(typed[:2]), own[:2], atol=0.1)


def test_a_new_wild_cell_is_a_gap_unless_its_row_or_its_error_bar_explains_it():
    pca = WeightedPCA().fit(WHOLE)
    typed, gap, sigma = WHOLE[:1].copy(), WHOLE[:1].copy(), np.ones((1, 8))
    typed[0, 3], gap[0, 3], sigma[0, 3] = 500, np.nan, 500
    with pytest.warns(UserWarning, match=r"1 row \(0\) lies far beyond"):
        assert_allclose(pca.transform(typed), pca.transform(gap))
    assert_allclose(pca.transform(typed, sigma=sigma), pca.transform(gap), atol=0.01)
    far = np.array([[400.0, 0.0]])
    assert_allclose(pca.transform(pca.inverse_transform(far)), far, atol=1e-6)


def test_a_heavy_tail_is_data_in_new_rows():
    fitted, new = rng.lognormal(0, 1.5, (2, 300, 6))
    pca = WeightedPCA().fit(fitted)
    assert_allclose(pca.transform(new), (new - pca.mean_) @ pca.components_.T, atol=1e-6)
