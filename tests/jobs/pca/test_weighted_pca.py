import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bmfast as bm


def sample(seed=0, shape=(40, 12), rank=3, noise=0.1):
    rng = np.random.default_rng(seed)
    truth = 5 + rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    sigma = noise * rng.lognormal(size=shape)
    return truth, truth + sigma * rng.normal(size=shape), sigma


def truncated(matrix, rank):
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    return U[:, :rank] * s[:rank] @ Vt[:rank]


@given(st.integers(0, 99), st.integers(5, 30), st.integers(4, 30), st.integers(1, 3), st.integers(-30, 30))
def test_equal_weights_give_ordinary_pca_in_any_units(seed, n, m, rank, power):
    data = sample(seed, (n, m))[1]
    fit = bm.weighted_pca(10.0**power * data, rank=rank)
    centred = data - data.mean(axis=0)
    squares = np.linalg.svd(centred, compute_uv=False) ** 2
    assert fit.certified
    assert_allclose(fit.low_rank() / 10.0**power, data.mean(axis=0) + truncated(centred, rank), atol=1e-7)
    assert_allclose(fit.components @ fit.components.T, np.eye(rank), atol=1e-10)
    assert_allclose(fit.explained_variance / 100.0**power, squares[:rank] / (n - 1))
    assert_allclose(fit.explained_variance_ratio, squares[:rank] / squares.sum())


@pytest.mark.parametrize("noise", [1e-1, 1e-5])
def test_separable_weights_are_proven_by_the_svd(noise):
    data, rng = sample(noise=noise)[1], np.random.default_rng(1)
    rows, cols = 10 ** rng.uniform(-2, 2, (40, 1)), 10 ** rng.uniform(-3, 3, (1, 12))
    fit = bm.weighted_pca(data, weights=rows * cols, rank=3)
    whitened = np.sqrt(rows * cols) * (data - np.average(data, axis=0, weights=rows[:, 0]))
    best = np.sum(np.linalg.svd(whitened, compute_uv=False)[3:] ** 2) / 2
    assert fit.certified
    assert fit.lower_bound <= best
    assert fit.objective == pytest.approx(best, rel=1e-5)


def test_other_weights_at_a_fixed_rank_are_never_called_proven():
    _, data, _ = sample()
    weights = np.random.default_rng(0).uniform(1, 1.2, data.shape)
    fit = bm.weighted_pca(data, weights=weights, rank=2)
    assert (fit.certified, fit.status) == (False, "rank_limit")
    assert fit.message.startswith("Not proven")
    assert 0.8 * fit.objective < fit.lower_bound < fit.objective


@pytest.mark.parametrize("shape", [(14, 6), (6, 14)])
def test_a_penalised_fit_is_cvxpys_optimum(shape):
    _, data, sigma = sample(shape=shape, noise=0.5)
    weights = np.where(np.random.default_rng(1).random(shape) < 0.15, 0, sigma**-2)
    X, mean = cp.Variable(shape), cp.Variable((1, shape[1]))
    misfit = cp.sum(cp.multiply(weights, cp.square(X + np.ones((shape[0], 1)) @ mean - data))) / 2
    best = cp.Problem(cp.Minimize(misfit + 8 * cp.normNuc(X))).solve(solver="CLARABEL")
    fit = bm.weighted_pca(data, weights=weights, lam=8, tol=1e-7)
    assert fit.certified
    assert fit.lower_bound <= best * (1 + 1e-7)
    assert fit.objective == pytest.approx(best, rel=1e-6)
    assert fit.objective == pytest.approx(fit.chi_squared / 2 + 8 * fit.singular_values.sum())
    assert_allclose(fit.low_rank(), X.value + mean.value, atol=0.01)
    assert bm.certify(fit.problem, fit.factor).certified


def test_error_bars_beat_ordinary_pca():
    truth, data, sigma = sample(shape=(100, 30))
    errors = [
        np.linalg.norm(bm.weighted_pca(data, sigma=s, rank=3).low_rank() - truth) for s in (sigma, None)
    ]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("model", [{"rank": 3}, {"lam": 30.0}, {"lam": 30.0, "rank": 2}])
def test_the_fits_own_rows_transform_to_their_scores_in_any_batch(model):
    _, data, sigma = sample()
    data[::3, 2] = np.nan
    fit = bm.weighted_pca(data, sigma=sigma, tol=1e-6, **model)
    assert_allclose(fit.transform(data, sigma=sigma), fit.scores, atol=1e-4)
    assert_allclose(fit.transform(data[3], sigma=sigma[3]), fit.transform(data, sigma=sigma)[3], atol=1e-10)
    assert_allclose(fit.low_rank(data, sigma=sigma), fit.mean + fit.scores @ fit.components, atol=1e-4)
    assert_allclose(fit.scores.mean(axis=0), 0, atol=1e-10)
    assert (np.diff(fit.explained_variance) <= 0).all()


def test_every_spelling_of_a_gap_gives_the_same_fit():
    _, data, sigma = sample()
    gaps, weights = np.random.default_rng(2).random(data.shape) < 0.1, sigma**-2
    junk = np.where(gaps, np.inf, data)
    junk.flags.writeable = False
    fits = [
        bm.weighted_pca(np.where(gaps, np.nan, data), weights=weights, rank=3),
        bm.weighted_pca(np.ma.array(junk, mask=gaps), sigma=sigma, rank=3),
        *(bm.weighted_pca(junk, weights=np.where(gaps, gap, weights), rank=3) for gap in (0, np.nan)),
        *(bm.weighted_pca(junk, sigma=np.where(gaps, gap, sigma), rank=3) for gap in (np.inf, np.nan)),
    ]
    for fit in fits[1:]:
        assert_allclose(fit.low_rank(), fits[0].low_rank(), atol=1e-4)


@pytest.mark.parametrize("missing", [0.01, 0.3])
def test_exact_data_with_gaps_is_recovered_and_certified(missing):
    truth = sample(shape=(60, 30))[0]
    fit = bm.weighted_pca(
        np.where(np.random.default_rng(3).random(truth.shape) < missing, np.nan, truth), rank=6
    )
    assert (fit.certified, fit.rank) == (True, 3)
    assert_allclose(fit.low_rank(), truth, atol=1e-3)


def test_empty_rows_and_columns_are_named_and_change_nothing_else():
    data = sample()[1]
    with pytest.warns(UserWarning, match=r"Nothing is observed in 1 (row \(40\)|column \(12\))"):
        fit = bm.weighted_pca(np.pad(data, (0, 1), constant_values=np.nan), rank=2)
    plain = bm.weighted_pca(data, rank=2)
    assert fit.certified
    assert_allclose(fit.scores, np.pad(plain.scores, ((0, 1), (0, 0))), atol=1e-8)
    assert_allclose(fit.explained_variance_ratio, plain.explained_variance_ratio)


def test_auto_predicts_the_gaps():
    truth, data, sigma = sample(shape=(80, 30))
    gaps = np.random.default_rng(4).random(data.shape) < 0.3
    fit = bm.weighted_pca(np.where(gaps, np.nan, data), sigma=sigma, lam="auto")
    assert fit.certified
    assert fit.lam == fit.path.lam[fit.path.best]
    assert np.std((fit.low_rank() - truth)[gaps]) < np.std((data - truth)[gaps])  # closer than a measurement


def test_mixed_units_are_standardized_with_any_lam():
    _, data, sigma = sample()
    units = np.logspace(-3, 3, 12)
    fit = bm.weighted_pca(data * units, sigma=sigma * units, lam="auto")
    plain = bm.weighted_pca(data, sigma=sigma, lam=fit.lam, standardize=True)
    assert fit.standardized and fit.certified
    assert_allclose(fit.low_rank() / units, plain.low_rank(), atol=0.01)
    assert_allclose(fit.low_rank(data * units, sigma=sigma * units) / units, plain.low_rank(), atol=0.01)
    assert_allclose(fit.components @ fit.components.T, np.eye(fit.rank), atol=1e-6)
    assert 0.9 < fit.explained_variance_ratio.sum() <= 1
    again = bm.weighted_pca(data * units, sigma=sigma * units, lam=fit.lam)
    assert_allclose(again.low_rank() / units, plain.low_rank(), atol=0.01)


def test_an_earlier_fit_is_a_start_and_a_cut_search_is_reported():
    _, data, sigma = sample()
    fit = bm.weighted_pca(data, sigma=sigma, rank=3)
    again = bm.weighted_pca(data, sigma=sigma, rank=3, init=fit)
    assert again.objective == pytest.approx(fit.objective)
    assert again.history[-1].iterations <= 5
    with pytest.warns(UserWarning, match="cut short"):
        bm.weighted_pca(data, sigma=sigma, lam="auto", max_time=0)


def test_a_psd_matrix_keeps_its_positive_eigenvalues():
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    matrix = vectors * [4, 2, 1, 0, -3] @ vectors.T
    fit = bm.weighted_pca(matrix, rank=2, psd=True)
    assert fit.certified
    assert_allclose(fit.explained_variance, [4, 2])
    assert_allclose(fit.low_rank(), vectors[:, :2] * [4, 2] @ vectors[:, :2].T, atol=1e-8)
    triangle = np.where(np.tri(5), matrix, np.nan)
    fit = bm.weighted_pca(triangle, weights=2 - np.eye(5), lam=0.5, psd=True, tol=1e-8)
    assert_allclose(fit.explained_variance, [3.5, 1.5, 0.5], atol=1e-3)


def test_the_papers_spurious_minimum_is_escaped():
    weights, spurious = [[11.0, 1.0], [1.0, 11.0]], np.sqrt(10 / 12) * np.array([[1.0], [-1.0]])
    stuck = bm.weighted_pca(np.ones((2, 2)), weights=weights, rank=1, psd=True, init=spurious)
    assert (stuck.certified, stuck.objective > 3) == (False, True)
    assert bm.weighted_pca(np.ones((2, 2)), weights=weights, rank=1, psd=True).certified


def test_frames_align_by_label_and_results_save(tmp_path):
    _, data, sigma = sample()
    labels = {"index": [f"s{i}" for i in range(40)], "columns": list("abcdefghijkl")}
    frame, bars = (
        pd.DataFrame(data, **labels).assign(site="x"),
        pd.DataFrame(sigma, **labels).iloc[::-1, ::-1],
    )
    fit = bm.weighted_pca(frame, sigma=bars, lam="auto", rank=3)
    fit.save(tmp_path / "fit")
    expected = bm.weighted_pca(data, sigma=sigma, lam=fit.lam, rank=3)
    for each in (fit, bm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(each.low_rank(frame)["site"], frame["site"])
        assert_allclose(each.low_rank().iloc[:, :12], expected.low_rank(), atol=1e-3)
        assert_allclose(each.transform(frame.iloc[:5, ::-1], sigma=bars), expected.scores[:5], atol=1e-3)
        assert_allclose(each.transform(frame.iloc[2], sigma=bars.loc["s2"]), expected.scores[2], atol=1e-3)
        assert "chi squared" in repr(each)
    with pytest.raises(ValueError, match=r"lack the data's 1 row \('s39'\)"):
        bm.weighted_pca(frame, sigma=bars[1:], rank=1)


@pytest.mark.parametrize(
    "data", [[[3.0]], [[1.0, 2.0]], [[1.0], [2.0]], np.zeros((4, 3)), np.full((4, 3), 7)]
)
def test_degenerate_data_is_fitted_exactly(data):
    fit = bm.weighted_pca(data, rank=1)
    assert fit.certified
    assert_allclose(fit.low_rank(data), data, atol=1e-9)
    assert np.isfinite(fit.explained_variance_ratio).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rank": None}, "Give a rank"),
        ({"rank": 3}, "more than a 3 x 2 matrix"),
        ({"rank": 0}, "at least 1"),
        ({"lam": "best"}, 'a number or "auto"'),
        ({"lam": "auto"}, "too few cells"),
        ({"weights": 1, "sigma": 1}, "not both"),
        ({"weights": [1, 2]}, r"shape \(2,\), but the data has the shape \(3, 2\)"),
        ({"weights": [[1, -1]]}, "Row 0, column 1 has the weight -1"),
        ({"weights": np.inf}, "has the weight inf"),
        ({"weights": 0}, "no observations"),
        ({"sigma": [[1], [0], [1]]}, "Row 1, column 0 has the error bar 0"),
        ({"psd": True}, "square"),
        ({"psd": True, "data": [[1, 2], [3, 4]]}, "across the diagonal"),
        ({"data": [1.0, 2.0]}, "one row per sample"),
        ({"data": np.empty((0, 3))}, "one row per sample"),
        ({"data": [[1, 2], [np.inf, 4]]}, "Row 1, column 0 has the value inf"),
        ({"data": [[1, 2], [1e200, 4]]}, "Rescale"),
        ({"data": scipy.sparse.eye(3)}, "zeros or gaps"),
        ({"data": np.broadcast_to(1.0, (10**6, 10**6))}, "GB of memory"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        bm.weighted_pca(**{"data": [[1, 2], [3, 5], [4, 4]], "rank": 1, **change})


@pytest.mark.parametrize(("limit", "pinned"), [({"rank": 3}, 1e-7), ({"lam": 0.5}, 1e-5)])
def test_a_row_of_huge_weight_adds_nothing_to_the_objective(limit, pinned):
    data = sample()[1]
    sigma = np.where(np.arange(len(data)) == 0, pinned, 1.0)[:, None]
    fit = bm.weighted_pca(data, sigma=sigma, **limit)
    attained = np.sum(((fit.low_rank() - data) / sigma) ** 2) / 2 + fit.lam * fit.singular_values.sum()
    assert fit.certified and fit.lower_bound <= attained == pytest.approx(fit.objective, rel=1e-9)


def test_a_column_in_far_larger_units_does_not_hide_the_other_components():
    data = sample()[1] * np.r_[1e8, np.ones(11)]
    tail = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)[3:]
    fit = bm.weighted_pca(data, rank=3)
    assert fit.rank == 3 and fit.objective == pytest.approx(tail @ tail / 2, rel=1e-4)


def test_a_fit_that_explodes_stops_early():
    rng, rounds = np.random.default_rng(0), []
    data = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 40)) + rng.normal(size=(200, 40))
    data[rng.random(data.shape) > 0.25] = np.nan
    with pytest.warns(UserWarning, match='explodes in the gaps.*lam="auto"'):
        fit = bm.weighted_pca(data, rank=6, lam=0, callback=rounds.append)
    # Left alone, the sweeps go on for tens of thousands.
    assert fit.status == "rank_limit" and max(each.iterations for each in rounds) < 2000


@pytest.mark.parametrize("noise", [1e-1, 1e-4])
@pytest.mark.parametrize("unit", [1e-25, 1e-8, 1.0, 1e8, 1e25])
def test_a_fit_is_stationary_beyond_float32s_digits_and_range(noise, unit):
    _, data, sigma = sample(noise=noise)
    units = np.where(np.arange(12) < 6, unit, 1.0) if 1e-9 < unit < 1e9 else unit
    fit = bm.weighted_pca(data * units, sigma=sigma * units, rank=3, starts=1)
    residuals = (fit.low_rank() / units - data) / sigma
    for lines, bars, design in (
        (residuals, sigma, (fit.components / units).T),
        (residuals.T, sigma.T, np.column_stack([fit.scores, np.ones(40)])),
    ):
        for line, bar in zip(lines, bars, strict=True):
            assert np.linalg.norm(line @ np.linalg.qr(design / bar[:, None])[0]) < 1e-4


@pytest.mark.parametrize(
    ("spread", "missing", "noise", "first_rank"),
    [(0.1, 0, 1e-3, 3), (0.1, 0.01, 1, 3), (1.5, 0, 1, 0), (0.1, 0.1, 1, 0), (0.1, 0.01, 1e-3, 0)],
)
def test_only_nearly_separable_weights_start_at_the_full_rank(spread, missing, noise, first_rank):
    data, rng, rounds = sample(noise=noise)[1], np.random.default_rng(1), []
    weights = rng.lognormal(0, 1, (40, 1)) * rng.lognormal(0, 1, 12) * rng.lognormal(0, spread, data.shape)
    weights[rng.random(data.shape) < missing] = 0
    bm.weighted_pca(data, weights=weights, rank=3, lam=0, starts=1, callback=rounds.append)
    assert (rounds[0].rank, rounds[-1].rank) == (first_rank, 3)


def test_standardizing_with_a_rank_gives_the_pca_of_the_correlations():
    data = sample(shape=(60, 6))[1] * np.geomspace(1e-2, 1e4, 6)
    fit = bm.weighted_pca(data, rank=2, standardize=True)
    mean, spread = data.mean(axis=0), data.std(axis=0)
    expected = truncated((data - mean) / spread, 2)
    assert fit.standardized and fit.certified
    assert_allclose((fit.low_rank() - mean) / spread, expected, atol=1e-2)
    assert_allclose((fit.low_rank(data[:5]) - mean) / spread, expected[:5], atol=1e-2)


def test_without_error_bars_the_units_do_not_spoil_a_penalised_fit():
    truth, data, _ = sample(shape=(100, 8), rank=2)
    gaps, units = np.random.default_rng(1).random(data.shape) < 0.2, np.geomspace(0.1, 1e4, 8)
    data[gaps] = np.nan
    plain, mixed = (bm.weighted_pca(data * unit, lam="auto") for unit in (1, units))
    errors = [
        ((fit - truth) / truth.std(axis=0))[gaps].std()
        for fit in (plain.low_rank(), mixed.low_rank() / units)
    ]
    assert errors[1] < 1.3 * errors[0]
    again = bm.weighted_pca(data * units, lam=mixed.lam)
    assert_allclose(again.objective, mixed.objective, rtol=1e-3)
