"""The calls with no options, on tables with gaps, wild cells, codes and identifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmfast as bm
from bmfast.sklearn import RobustPCA, WeightedPCA
from sklearn import datasets

JOBS = pytest.mark.parametrize(
    "job", [bm.robust_pca, lambda data, **options: bm.weighted_pca(data, rank=2, **options)], ids=["r", "w"]
)


def planted(shape, noise, rank=2):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return signal + noise * rng.normal(size=shape)


def with_gaps(table, share):
    return np.where(np.random.default_rng(1).random(table.shape) < share, np.nan, table)


def error_beside_means(fitted, table, data):
    """In the gaps, in each column's standard deviations."""
    errors = (((each - table) / table.std(axis=0))[np.isnan(data)] for each in (fitted, np.nanmean(data, 0)))
    return np.divide(*map(np.linalg.norm, errors))


@pytest.mark.parametrize(
    ("table", "share", "rank", "most"),
    [
        (planted((100, 10), 0.5), 0.2, 5, 0.75),
        (planted((200, 40), 1.0), 0.75, 6, 0.9),
        (planted((100, 10), 1.0, rank=0), 0.2, 3, 1.02),
        (datasets.load_wine().data, 0.2, 3, 0.95),
        (datasets.load_iris().data, 0.2, 4, 0.75),
    ],
    ids=["spare rank", "mostly gaps", "noise", "mixed units", "full rank"],
)
def test_gaps_are_no_worse_than_the_column_means(table, share, rank, most, tmp_path):
    data = with_gaps(table, share)
    data[:, 0] = np.where(np.isnan(data).all(axis=1), table[:, 0], data[:, 0])
    fit = bm.weighted_pca(data, rank=rank)
    assert error_beside_means(fit.low_rank(), table, data) < most
    assert fit.objective == pytest.approx(np.nansum((fit.low_rank() - data) ** 2) / 2, abs=1e-6)
    assert (fit.status, fit.lower_bound, fit.lam) == ("rank_limit", 0, 0)
    fit.save(tmp_path / "fit")
    again = bm.load(tmp_path / "fit").low_rank(data)
    assert_allclose(again / table.std(axis=0), fit.low_rank() / table.std(axis=0), atol=0.01)


def test_gaps_that_the_data_fixes_stay_free():
    data = with_gaps(planted((100, 30), 0.1), 0.2)
    assert bm.weighted_pca(data, rank=2).objective == pytest.approx(
        bm.weighted_pca(data, rank=2, lam=0).objective
    )


@pytest.mark.filterwarnings("error")
def test_gaps_do_not_explode_where_large_rows_are_noisier():
    rng = np.random.default_rng(4)
    table = np.exp(1.5 * rng.normal(size=(50, 1))) * np.linspace(1, 2, 12)
    table *= 1 + 0.03 * rng.normal(size=table.shape)
    data = np.where(np.random.default_rng(5).random(table.shape) < 0.2, np.nan, table)
    assert error_beside_means(bm.weighted_pca(data, rank=4).low_rank(), table, data) < 1


def test_a_column_with_few_cells_does_not_explode_in_a_large_table():
    table = planted((100, 600), 1.0)
    data = table.copy()
    data[5:, :8] = np.nan
    assert error_beside_means(bm.weighted_pca(data, rank=4).low_rank(), table, data) < 1


@pytest.mark.parametrize("model", [{"rank": 2}, {"lam": "auto"}])
def test_a_wild_cell_is_set_aside_and_listed(model, tmp_path):
    frame = pd.DataFrame(planted((100, 8), 0.1)).add_prefix("q")
    typed, gap = frame.copy(), frame.copy()
    typed.loc[7, "q3"], gap.loc[7, "q3"] = 1000, np.nan
    bm.weighted_pca(typed, **model).save(tmp_path / "fit")
    fit = bm.load(tmp_path / "fit")
    assert_allclose(fit.low_rank(), bm.weighted_pca(gap, **model).low_rank(), atol=1e-6)
    [suspect] = fit.suspects.itertuples(index=False)
    assert suspect == (7, "q3", 1000, pytest.approx(frame.loc[7, "q3"], abs=0.5))
    assert fit.summary()["suspects"] == 1


def test_lam_0_and_a_wide_error_bar_keep_a_wild_cell():
    data, sigma = planted((100, 8), 0.1), np.ones((100, 8))
    data[7, 3] = sigma[7, 3] = 1000
    plain = bm.weighted_pca(data, rank=1, lam=0)
    assert plain.singular_values[0] == pytest.approx(np.linalg.norm(data - data.mean(axis=0), 2))
    assert plain.suspects.empty and bm.weighted_pca(data, sigma=sigma, rank=2).suspects.empty


@JOBS
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_code_is_refused_until_it_is_named(job, form):
    data = with_gaps(20 + planted((100, 8), 0.1), 0.1)
    coded = form(np.nan_to_num(data, nan=-999))
    with pytest.raises(ValueError, match="pass missing=-999"):
        job(coded)
    fit, expected = job(coded, missing=-999), job(data)
    assert_allclose(fit.scores, expected.scores, atol=1e-6)
    assert_allclose(fit.transform(coded[:9]), expected.transform(data[:9]), atol=1e-6)
    assert job(coded, missing=()).observed == data.size


@JOBS
def test_identifiers_are_no_components_and_are_not_saved(job, tmp_path):
    frame = pd.DataFrame(planted((60, 6), 0.1)).add_prefix("q")
    people = frame.assign(
        patient_id=np.random.default_rng(0).permutation(10**5)[:60],
        email=[f"person{k}@example.org" for k in range(60)],
    )
    fit = job(people)
    assert_allclose(fit.components, job(frame).components)
    assert fit.summary()["passed_through"] == ["patient_id", "email"]
    pd.testing.assert_frame_equal(fit.low_rank().iloc[:, 6:], people.iloc[:, 6:])
    fit.save(tmp_path / "fit")
    saved, loaded = (tmp_path / "fit").read_bytes(), bm.load(tmp_path / "fit")
    assert not any("person7@".encode(code) in saved for code in ("utf-8", "utf-32-le"))
    assert people.patient_id.to_numpy().tobytes() not in saved
    pd.testing.assert_frame_equal(loaded.low_rank(), fit.low_rank().iloc[:, :6])
    pd.testing.assert_frame_equal(loaded.low_rank(people), fit.low_rank(people))


@pytest.mark.parametrize("estimator", [RobustPCA, WeightedPCA])
def test_an_estimator_refuses_identifiers_and_pickles_no_rows(estimator):
    data = with_gaps(planted((2000, 6), 0.5), 0.05)
    with pytest.raises(ValueError, match=r"'patient_id'\) of identifiers"):
        estimator().fit(pd.DataFrame(data).add_prefix("q").assign(patient_id=np.arange(2000) * 7))
    fitted = estimator().fit(data)
    pickled = pickle.dumps(fitted)
    assert len(pickled) < 4 * len(data)
    restored = pickle.loads(pickled)
    assert_allclose(restored.transform(data[:9]), fitted.transform(data[:9]))
    assert len(fitted.result_.scores) == len(data) and "rank" in repr(restored.result_)
    with pytest.raises(ValueError, match="no training rows"):
        restored.result_.low_rank()


@pytest.mark.parametrize("count", [1, 2, None])
def test_the_robust_estimator_spends_no_component_on_the_columns_levels(count):
    data = (planted((200, 12), 0.05) + 20) * np.logspace(0, 4, 12)
    estimator = RobustPCA(count)
    scores = estimator.fit_transform(data)
    assert scores.shape[1] == (count or estimator.result_.rank - 1)
    assert_allclose(estimator.inverse_transform(scores), estimator.result_.low_rank())
    assert_allclose(estimator.transform(data) / scores.std(), scores / scores.std(), atol=0.01)


def test_a_code_in_a_covariance_is_refused():
    matrix = np.cov(planted((100, 8), 0.1).T)
    matrix[:2, 6:] = matrix[6:, :2] = -999
    with pytest.raises(ValueError, match="pass missing=-999"):
        bm.weighted_pca(matrix, rank=2, psd=True)


def test_the_plot_of_a_standardized_fit_shows_the_correlations_components():
    data = planted((100, 6), 0.5) * np.logspace(0, 5, 6)
    variance, _, components = bm.weighted_pca(data, rank=2, standardize=True).plot().axes
    values, vectors = np.linalg.eigh(np.corrcoef(data.T))
    assert_allclose([bar.get_height() for bar in variance.patches], 100 * values[:-3:-1] / 6, rtol=1e-6)
    assert_allclose([abs(bar.get_height()) for bar in components.patches[:6]], abs(vectors[:, -1]), atol=1e-6)
