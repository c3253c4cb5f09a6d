import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from bmfast.sklearn import LowRankImputer, RobustPCA, TableImputer, WeightedPCA

ALL = [LowRankImputer, WeightedPCA, RobustPCA]


@pytest.fixture(scope="module")
def table():
    """The full table, the same with gaps, and a target that is linear in its hidden factors."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(120, 2))
    full = hidden @ rng.normal(size=(2, 20)) + 0.02 * rng.normal(size=(120, 20))
    frame = pd.DataFrame(full, index=[f"r{i}" for i in range(120)], columns=[f"c{j}" for j in range(20)])
    return frame, frame.mask(rng.random(full.shape) < 0.15), hidden @ [1.0, -2.0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", [*ALL, TableImputer])
def test_check_estimator(cls):
    results = check_estimator(cls(), on_fail=None)
    assert len(results) > 40
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("step", "grid"),
    [
        (LowRankImputer(), {"lowrankimputer__lam": [1e4, 0.5]}),
        (WeightedPCA(), {"weightedpca__n_components": [1, 2]}),
        (RobustPCA(), {"robustpca__n_components": [1, 2]}),
    ],
)
def test_a_parallel_grid_search_finds_the_better_setting(table, step, grid):
    _, gappy, y = table
    search = GridSearchCV(make_pipeline(step, Ridge()), grid, cv=2, n_jobs=2, error_score="raise").fit(
        gappy, y
    )
    assert search.best_index_ == 1
    assert search.best_score_ > 0.99


@pytest.mark.parametrize("cls", ALL)
def test_pandas_output_and_pickling(table, cls):
    _, gappy, _ = table
    step = cls().set_output(transform="pandas")
    out = step.fit_transform(gappy)
    assert out.index.equals(gappy.index)
    assert list(out.columns) == list(step.get_feature_names_out())
    assert out.columns[0] == ("c0" if cls is LowRankImputer else f"{cls.__name__.lower()}0")
    assert_allclose(pickle.loads(pickle.dumps(step)).transform(gappy), out, atol=0.01)


def test_the_imputer_keeps_observed_values_and_leaves_its_input_alone(table):
    full, gappy, _ = table
    new = gappy.to_numpy()[100:].copy()
    filled = LowRankImputer().fit(gappy.to_numpy()[:100]).transform(new)
    assert_array_equal(new, gappy[100:])
    assert_array_equal(filled[~np.isnan(new)], new[~np.isnan(new)])
    assert_allclose(filled, full[100:], atol=0.15)


def test_weighted_pca_equals_scikit_learns(table):
    ours, theirs = WeightedPCA(3).fit(table[0]), PCA(3).fit(table[0])
    for name in (
        "components_",
        "mean_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    scores = theirs.transform(table[0])
    assert_allclose(ours.transform(table[0]), scores, atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)


def test_weights_pass_through_a_pipeline_and_align_by_label(table):
    full, gappy, y = table
    weights = gappy.notna().astype(float).iloc[::-1, ::-1]
    pipeline = make_pipeline(WeightedPCA(), Ridge()).fit(gappy.fillna(99), y, weightedpca__weights=weights)
    assert pipeline.score(full, y) > 0.99


def test_the_output_keeps_its_width_when_the_rank_is_lower(table):
    pca = WeightedPCA(5, lam=5.0).fit(table[0])
    scores = pca.transform(table[0])
    assert (pca.result_.rank, scores.shape[1], scores[:, 2:].any()) == (2, 5, False)
    assert_allclose(pca.inverse_transform(scores), pca.result_.low_rank(), atol=1e-3)
