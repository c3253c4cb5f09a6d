"""What a fit does afterwards: predict, fill, recommend, and start the next fit."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bmfast as bm

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ("user", "film", "stars")


def whole(fit):
    """The documented formula, for every cell."""
    return fit.intercept + np.outer(fit.row_offsets, fit.col_scales) + fit.col_offsets + fit.U @ fit.V.T


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("standardize", [False, True])
def test_predict_and_filled_follow_the_formula(matrix, standardize):
    fit = bm.complete(matrix, lam=1.0, standardize=standardize)
    np.testing.assert_allclose(fit.predict(np.arange(60)[:, None], np.arange(12)), whole(fit), atol=1e-12)
    np.testing.assert_allclose(fit.filled(), np.where(np.isnan(matrix), whole(fit), matrix), atol=1e-12)
    np.testing.assert_array_equal(fit.filled()[~np.isnan(matrix)], matrix[~np.isnan(matrix)])
    spectrum = np.linalg.svd(fit.U @ fit.V.T, compute_uv=False)[: fit.rank]
    np.testing.assert_allclose(fit.singular_values, spectrum)
    assert isinstance(fit.predict(3, 4), float)
    assert fit.predict([], []).shape == (0,)
    assert fit.predict([[1], [2]], [0, 1]).shape == (2, 2)


def test_unknown_labels_fall_back_on_the_offsets(frame):
    fit = bm.complete(frame, lam=1.0)
    with pytest.warns(UserWarning, match="never saw") as caught:
        predicted = fit.predict(["r01", "new", "new"], ["other", "c02", "other"])
    np.testing.assert_allclose(
        predicted - fit.intercept, [fit.row_offsets[1], fit.col_offsets[2], 0], atol=1e-12
    )
    assert "1 row ('new')" in str(caught[0].message)
    assert "1 column ('other')" in str(caught[1].message)
    assert caught[0].filename == __file__


def test_labels_and_positions_are_never_confused(matrix, frame):
    with pytest.raises(TypeError, match=r"row labels are text.*1 is of type int"):
        bm.complete(frame, lam=1.0).predict([1], ["c00"])
    reversed_ = bm.complete(pd.DataFrame(matrix, index=range(59, -1, -1)), lam=1.0)
    assert reversed_.predict(59, 1) == pytest.approx(whole(reversed_)[0, 1])
    with pytest.raises(TypeError, match=r"labels are numbers.*'59'"):
        reversed_.predict("59", 1)
    fit = bm.complete(matrix, lam=1.0)
    for row in (60, -1):
        with pytest.raises(IndexError, match=f"Row {row} is out of range"):
            fit.predict(row, 0)
    for row in ("r00", 1.5, True):
        with pytest.raises(TypeError, match="addressed by position"):
            fit.predict(row, 0)
    with pytest.raises(ValueError, match="go in pairs"):
        fit.predict([0, 1], [0, 1, 2])


def test_empty_rows_and_columns_get_the_offsets_or_stay_empty(frame):
    frame.loc["r05"] = frame["c07"] = np.nan
    with pytest.warns(
        UserWarning, match=r"Nothing is observed in 1 (row \('r05'\)|column \('c07'\))"
    ) as caught:
        fit = bm.complete(frame, lam=1.0)
    assert len(caught) == 2
    np.testing.assert_allclose(fit.filled().loc["r05"], fit.intercept + fit.col_offsets, atol=1e-9)

    kept = bm.complete(frame, lam=1.0, empty="keep")
    expected = fit.filled()
    expected.loc["r05"] = expected["c07"] = np.nan
    pd.testing.assert_frame_equal(kept.filled(), expected)
    assert np.isnan(kept.predict(["r05", "r06", "r06"], ["c00", "c07", "c00"])).tolist() == [
        True,
        True,
        False,
    ]
    assert not {"r05", "c07"} & set(kept.recommend()[["row", "column"]].to_numpy().ravel())


def test_bounds_apply_to_predictions_alone(matrix):
    free = bm.complete(matrix, lam=1.0)
    gaps = np.isnan(matrix)
    for clip, ends in [
        ((2, 4), (2, 4)),
        ((None, 3), (None, 3)),
        (True, (np.nanmin(matrix), np.nanmax(matrix))),
    ]:
        fit = bm.complete(matrix, lam=1.0, clip=clip)
        assert fit.objective == free.objective
        np.testing.assert_allclose(fit.filled(), np.where(gaps, np.clip(whole(free), *ends), matrix))
        np.testing.assert_allclose(fit.predict(*np.nonzero(gaps)), fit.filled()[gaps])
        assert fit.recommend()["column"].equals(free.recommend()["column"])


def test_mixed_units_are_standardized_and_refuse_a_bare_lam(matrix, truth):
    units, gaps = np.array([1e4, 1e-3] * 6), np.isnan(matrix)
    drowned = bm.complete(matrix * units, lam=1e3, standardize=False).filled() / units
    for table in (matrix * units, matrix + 5000 * (np.arange(12) == 3)):
        with pytest.raises(ValueError, match=r"different units.*standardize=True"):
            bm.complete(table, lam=1e3)
    fit = bm.complete(matrix * units)
    scaled = fit.filled() / units
    assert fit.summary()["standardized"]
    np.testing.assert_allclose(scaled, bm.complete(matrix, standardize=True).filled(), atol=1e-3)
    assert rms((scaled - truth)[gaps]) < min(0.5, rms((drowned - truth)[gaps]) / 2)


def test_a_constant_column_can_be_standardized(matrix):
    matrix[:, 0] = [0.1, np.nan] * 30
    fit = bm.complete(matrix, standardize=True, lam=1.0)
    assert (fit.filled()[:, 0] == 0.1).all()
    np.testing.assert_allclose(fit.filled(np.r_[7.0, matrix[2, 1:]])[1:], fit.filled(matrix[2])[1:])


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"offsets": False, "count_weighting": 0}])
def test_the_fits_own_rows_given_as_new_get_the_same_answer(matrix, options):
    fit = bm.complete(matrix, lam=1.0, tol=1e-10, **options)
    np.testing.assert_allclose(fit.filled(matrix), fit.filled(), atol=1e-4)


def test_new_rows_are_filled_well_and_apart_from_their_batch(matrix, truth):
    fit = bm.complete(matrix[:45])
    new = matrix[45:]
    filled = fit.filled(new)
    errors = [rms((guess - truth[45:])[np.isnan(new)]) for guess in (filled, np.nanmean(matrix, axis=0))]
    assert errors[0] < errors[1] / 3
    np.testing.assert_allclose([fit.filled(row) for row in new], filled, atol=1e-12)
    np.testing.assert_allclose(fit.filled(np.vstack([new[:1], 1e6 * new]))[0], filled[0], atol=1e-12)
    assert fit.filled(new[:0]).shape == (0, 12)
    with pytest.warns(UserWarning, match="Nothing is observed in 1 row"):
        np.testing.assert_allclose(fit.filled(np.full(12, np.nan)), fit.intercept + fit.col_offsets)
    with pytest.raises(ValueError, match="have 11 columns, but the fit has 12"):
        fit.filled(new[:, 1:])
    with pytest.raises(ValueError, match="inf"):
        fit.filled(np.full(12, np.inf))


def test_new_rows_in_every_form_are_matched_by_column_label(frame, long):
    is_new = long["user"] >= "r45"
    fit, new = bm.complete(long[~is_new], columns=NAMES, lam=1.0), frame.iloc[45:]
    expected = fit.filled(new.to_numpy())
    lines = long[is_new]
    for data in (new, new.iloc[:, ::-1], lines, (lines.user, lines.film, lines.stars)):
        np.testing.assert_allclose(fit.filled(data).loc[new.index, new.columns], expected)
    row = new.iloc[0].dropna()
    for data in (row, row.to_dict()):
        np.testing.assert_allclose(fit.filled(data)[new.columns], expected[0])
    with pytest.warns(UserWarning, match=r"never saw 1 column \('extra'\)"):
        np.testing.assert_allclose(fit.filled(new.assign(extra=50.0))[new.columns], expected)
    with pytest.raises(ValueError, match="none is among the fit's"):
        fit.filled(new.add_prefix("x"))
    gap = new.iloc[0].isna().argmax()
    assert fit.predict("r45", new.columns[gap], new=lines) == pytest.approx(expected[0, gap])


def test_text_columns_of_new_rows_pass_through_even_when_blank(frame):
    fit = bm.complete(frame.assign(note="x"), lam=1.0)
    filled = fit.filled(frame.iloc[:2].assign(note=np.nan))
    assert filled["note"].isna().all()
    assert filled[frame.columns].notna().all().all()


def test_recommend_agrees_with_sorting_the_whole_matrix(frame):
    fit = bm.complete(frame, lam=1.0)
    scores = pd.DataFrame(whole(fit), frame.index, frame.columns).where(frame.isna())
    popular = frame.columns[frame.count() >= 42]
    assert 0 < len(popular) < 12
    for options, allowed in [
        ({}, frame.columns),
        ({"candidates": {"c01", "c04", "c09"}}, ["c01", "c04", "c09"]),
        ({"min_count": 42}, popular),
    ]:
        asked = ["r09", "r02", "r30"]
        best = [
            (row, *pair) for row in asked for pair in scores.loc[row, allowed].dropna().nlargest(2).items()
        ]
        expected = pd.DataFrame(best, columns=["row", "column", "score"])
        pd.testing.assert_frame_equal(fit.recommend(asked, n=2, **options), expected)
    assert len(fit.recommend(n=100)) == frame.isna().sum().sum()
    assert fit.recommend("r02", candidates=[]).empty
    assert fit.recommend([]).empty
    with pytest.raises(ValueError, match="n must be a whole number"):
        fit.recommend("r02", n=-1)


def test_recommend_for_new_and_unknown_rows(frame):
    fit, new = bm.complete(frame.iloc[:45], lam=1.0), frame.iloc[45:]
    best = fit.filled(new).where(new.isna()).dropna(how="all").idxmax(axis=1)
    assert fit.recommend(new=new, n=1)["column"].tolist() == best.tolist()
    assert fit.recommend(new).equals(fit.recommend(new=new))
    assert fit.recommend(best.index[2], n=1, new=new)["column"].item() == best.iloc[2]
    with pytest.warns(UserWarning, match="never saw 1 row"):
        ranked = fit.recommend("stranger", n=12)
    assert ranked["column"].tolist() == fit.col_labels[np.argsort(-fit.col_offsets)].tolist()


def test_a_huge_sparse_matrix_is_never_densified():
    rng = np.random.default_rng(0)
    rows, cols = np.arange(0, 1_000_000, 500), rng.integers(100_000, size=2000)
    data = sparse.coo_array((rng.normal(size=2000), (rows, cols)), shape=(1_000_000, 100_000))
    with pytest.warns(UserWarning, match="blocks"), pytest.warns(UserWarning, match="Nothing is observed in"):
        fit = bm.complete(data, lam=1e4)
    with pytest.raises(MemoryError, match=r"1,000,000 x 100,000 table needs 800\.0 GB.*predict"):
        fit.filled()
    tracemalloc.start()
    listed = fit.recommend(rows[:300], n=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(listed) == 900
    assert peak < 300 * 100_000 * 8 / 4


def test_a_refit_starts_from_an_earlier_fit_by_label(frame):
    earlier = bm.complete(frame.iloc[:57, :11], lam=1.0)
    later = frame.iloc[::-1, ::-1]
    cold, warm = bm.complete(later, lam=1.0), bm.complete(later, lam=1.0, init=earlier)
    assert warm.certified
    assert warm.objective == pytest.approx(cold.objective, rel=2e-4)
    again = bm.complete(frame, lam=1.0, init=cold)
    assert len(again.history) < len(cold.history)
    assert again.history[0].objective == pytest.approx(cold.objective, rel=2e-4)
    assert bm.complete(later, init=earlier).certified
    with pytest.warns(UserWarning, match="shares no column label"):
        bm.complete(frame.add_prefix("x"), lam=1.0, init=earlier)
    with pytest.raises(ValueError, match="other units"):
        bm.complete(frame, init=earlier, standardize=True)


def test_a_result_pickles_and_prints_a_short_summary(frame):
    fit = bm.complete(frame)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).filled(frame), fit.filled(frame))
    assert fit.held_out_error == fit.path.error[fit.path.best]
    for text in (repr(fit), fit._repr_html_()):
        assert "(60, 12)" in text
        assert "held out error" in text
    assert len(repr(fit).splitlines()) < 15
