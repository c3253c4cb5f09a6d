"""Wide tables, logs and feature tables are read by what their columns are, and not by where they stand."""

import numpy as np
import pandas as pd
import pytest

import bmfast as bm
from bmfast._data._events import read_events
from bmfast._data._features import read_features
from bmfast._data._inputs import read
from bmfast._data._labels import UNKNOWN, Labels

N = 60
rng = np.random.default_rng(0)
X, ORDER = rng.normal(size=N), rng.permutation(N)
ITEMS = Labels.of_index("column", pd.Index(np.arange(N), name="item"))


def features(table, side=ITEMS, **options):
    return read_features(table, side, **options).of(side)


def test_identifiers_and_times_pass_through_a_wide_table_exactly():
    frame = pd.DataFrame(
        {
            "order_id": pd.array([2**60 + k for k in range(N)], dtype="Int64"),
            "year": 1990 + ORDER % 9,
            "x": np.where(ORDER < 5, np.nan, X),
            "text": np.where(ORDER < 5, "n/a", X.astype(str)),
        }
    )
    cells, form = read(frame)
    assert cells.col_labels.index.tolist() == ["x", "text"]
    np.testing.assert_array_equal(cells.values[::2], cells.values[1::2])
    pd.testing.assert_frame_equal(
        form.wide.around(np.zeros((N, 2)), frame.index).iloc[:, :2], frame.iloc[:, :2]
    )


def test_long_tables_and_logs_are_read_by_name():
    log = pd.DataFrame({"rating": 1 + ORDER % 5, "movieId": ORDER, "userId": ORDER % 7})
    assert read(log)[0].shape == read(log, layout="long")[0].shape == read_events(log)[0].shape == (7, N)


@pytest.mark.parametrize("key", ["item", "item_id", "id", "sku"])
@pytest.mark.parametrize("held", [int, float, str])
@pytest.mark.parametrize("renumber", [True, False])
def test_features_are_matched_by_the_column_that_holds_the_labels(key, held, renumber):
    table = pd.DataFrame({"x": X[ORDER], key: ORDER.astype(held)}).sort_values("x", ignore_index=renumber)
    np.testing.assert_allclose(features(table), features(X))


def test_a_column_that_may_or_may_not_hold_the_labels_is_refused():
    with pytest.raises(ValueError, match=r"set_index\('rank'\)"):
        features(pd.DataFrame({"x": X, "rank": ORDER}))
    assert features(pd.DataFrame({"x": X, "rank": ORDER}).rename_axis("item")).shape == (N, 3)


def test_identifiers_from_one_are_not_positions():
    with pytest.warns(UserWarning, match="'id'.*left unused"):
        found = features(pd.DataFrame({"id": 1 + np.arange(N), "x": X}), Labels("row", N))
    np.testing.assert_allclose(found, features(X))


def test_features_are_matched_through_a_wide_tables_column_of_labels():
    names, rows = (
        pd.DataFrame({"name": [f"r{k}" for k in range(N)]}),
        Labels.of_index("row", pd.RangeIndex(N)),
    )
    table = names.assign(x=X).iloc[ORDER].reset_index(drop=True)
    np.testing.assert_allclose(features(table, rows, beside=names), features(X))


TAGS = [[f"genre {k % 3}", f"mood {k % 5}", f"era {k % 4}"] for k in range(N)]
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * ORDER, "D")


@pytest.mark.parametrize(
    ("name", "values", "meaning"),
    [
        ("category_id", 100 + ORDER % 5, pd.Categorical(100 + ORDER % 5)),
        ("price", X.astype(str), X),
        (
            "floor",
            np.where(ORDER < 2, "top", ORDER % 15),
            pd.Categorical(np.where(ORDER < 2, "top", ORDER % 15)),
        ),
        ("released", DAYS.strftime("%d/%m/%Y"), DAYS),
        *(("tags", list(map(spell, TAGS)), TAGS) for spell in (", ".join, ";".join, "|".join, str)),
    ],
)
def test_a_feature_column_is_taken_for_what_it_means(name, values, meaning):
    found, expected = (features(pd.DataFrame({name: each})) for each in (values, meaning))
    np.testing.assert_allclose(found, expected)


def test_a_comma_within_a_level_parts_nothing():
    towns = np.array(["Paris, France", "Lima, Peru", "Oslo, Norway"])[ORDER % 3]
    assert features(pd.DataFrame({"town": towns})).shape == (N, 4)


def test_new_dates_are_read_in_the_fits_format():
    fitted = read_features(pd.DataFrame({"released": DAYS.strftime("%d/%m/%Y")}), ITEMS)
    new = fitted.like(pd.DataFrame({"released": ["08/01/2020"]}, index=[N]), ITEMS)
    np.testing.assert_allclose(new.matrix, fitted.matrix[ORDER == 1])


def test_an_identifier_written_as_a_float_matches():
    text, floats = (Labels.of_index("row", pd.Index(labels)) for labels in (["3", "20"], ["3.0", "20.0"]))
    assert text.find(["20.0", "3", "020", "20.5"]).tolist() == [1, 0, UNKNOWN, UNKNOWN]
    assert floats.find(["20"]).tolist() == [1]


@pytest.mark.parametrize(
    ("rows", "cols", "cause"),
    [(["Up"], ["ann"], "swapped"), (["Ann ", "BOB"], "up", "only in case"), ("x", "y", "other columns")],
)
def test_predict_refuses_pairs_with_no_known_label(rows, cols, cause):
    fit = bm.complete((["ann", "ann", "bob"], ["Heat", "Up", "Heat"], [4, 5, 2]), lam=0.5)
    with pytest.raises(ValueError, match=cause):
        fit.predict(rows, cols)
    with pytest.warns(UserWarning, match="never saw"):
        assert np.isfinite(fit.predict(["x", "ann"], ["y", "y"])).all()


def test_a_word_that_makes_levels_of_numbers_is_reported():
    frame = pd.DataFrame({"x": X, "rooms": np.where(ORDER < 9, "4+", 1 + ORDER % 3)})
    with pytest.warns(UserWarning, match=r"'rooms' passes through.*'4\+'"):
        assert read(frame, layout="wide")[0].shape == (N, 1)


def test_a_saved_result_holds_no_column_that_passes_through(tmp_path):
    frame = pd.DataFrame({"x": np.where(ORDER < 5, np.nan, X), "email": [f"p{k}@a.org" for k in ORDER]})
    frame = frame.assign(n=ORDER % 7, y=X)
    fit = bm.complete(frame, lam=1, row_features=frame[["email", "y"]][::-1].reset_index(drop=True))
    fit.save(tmp_path / "fit")
    assert b"@a.org" not in (tmp_path / "fit").read_bytes()
    pd.testing.assert_frame_equal(bm.load(tmp_path / "fit").filled(), fit.filled().drop(columns="email"))
