"""Each column's role, the times of labels, and a column's way to numbers and back."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmfast._data._clock import Clock
from bmfast._data._columns import numbers_of, with_fills
from bmfast._data._long import guess_layout, log_columns, long_columns
from bmfast._data._roles import role_of, roles_of
from bmfast._data._times import time_values, times_of
from bmfast._objects import native, plain

N = 300
rng = np.random.default_rng(0)
X, WHOLE, FEW = rng.normal(size=N), rng.integers(1, 60, N), rng.integers(1, 5, N)
DAYS = pd.date_range("2021-01-01", periods=N)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", X, "amount"),
        ("x", X.astype(str), "amount"),
        ("x", [Decimal(f"{x:.2f}") for x in X], "amount"),
        ("x", np.where(FEW == 1, "n/a", X.astype(str)), "amount"),
        ("x", [*WHOLE[1:], 0.5], "amount"),
        ("x", np.where(FEW == 1, np.nan, WHOLE), "count"),
        ("x", WHOLE.astype(str), "count"),
        ("x", ["oops", *WHOLE[1:].astype(str)], "count"),
        ("x", X > 0, "count"),
        ("x", np.sort(WHOLE), "count"),
        ("x", np.full(N, np.nan), "unused"),
        ("x", [[1]] * N, "unused"),
        ("k", np.arange(N), "label"),
        ("k", np.arange(N) // 5 + 1, "identifier"),
        ("x", 2**60 + rng.permutation(N), "label"),
        ("x", [f"r{k}" for k in range(N)], "label"),
        ("x", [f"c{k // 2}" for k in range(N)], "identifier"),
        ("x", [f"c{k}" for k in WHOLE], "category"),
        ("x", [f"{k:03}" for k in WHOLE], "category"),
        ("x", np.where(FEW == 4, "4+", FEW.astype(str)), "category"),
        ("x", pd.Categorical(WHOLE), "category"),
        ("x", DAYS, "time"),
        ("x", DAYS.date, "time"),
        ("x", DAYS.to_period("M"), "time"),
        ("x", DAYS.strftime("%d/%m/%Y %H:%M"), "time"),
        (3, np.arange(N), "count"),
        ("patient_id", rng.permutation(10**5)[:N], "label"),
        ("schoolid", WHOLE, "identifier"),
        ("partyid", FEW, "category"),
        ("family", np.where(WHOLE == 7, "7A", WHOLE.astype(str)), "category"),
        ("day_1", np.sort(X), "amount"),
        ("hours", np.sort(X), "amount"),
        ("time_s", np.sort(X), "time"),
        ("lipid", WHOLE, "count"),
        ("target", FEW, "count"),
        ("zip", 10_000 + 7 * WHOLE, "category"),
        ("code", WHOLE * (FEW == 1), "count"),
        ("year", 1950 + WHOLE, "time"),
        ("years", WHOLE, "count"),
        ("week", np.arange(N) % 5, "time"),
        ("time", WHOLE, "count"),
        ("timestamp", 1_600_000_000 + 999 * WHOLE, "time"),
    ],
)
def test_a_column_has_its_role_alone_and_in_a_table(name, values, role):
    frame = pd.DataFrame({"first": X, name: values})
    assert roles_of(frame) == ["amount", role]
    assert role_of(frame[name]) == role


def test_among_states_id_is_idaho():
    states = ["AL", "AK", "AZ", "AR", "CA", "CO", "CT", "DE", "FL", "GA", "HI", "ID"]
    assert set(roles_of(pd.DataFrame(rng.integers(9, 999, (20, 12)), columns=states))) == {"count"}


MONTHS = pd.date_range("2019-01-01", periods=30, freq="MS")


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        MONTHS + pd.offsets.MonthEnd(),
        MONTHS.to_period("M"),
        *(MONTHS.strftime(form) for form in ("%Y-%m", "%d/%m/%Y", "%m/%d/%y", "%b %Y", "%YM%m", "%d.%m.%Y")),
        pd.period_range("2001Q1", periods=30, freq="Q").astype(str),
        *(MONTHS.strftime(form) for form in ("%A, %B %d, %Y", "%Y年%m月")),
        MONTHS.strftime("1 de %B de %Y").str.replace("January", "enero").str.replace("March", "März"),
        pd.date_range("2020-11-01", periods=30, freq="W").strftime("%G-W%V"),
        pd.Index([f"{year}/{(year + 1) % 100:02}" for year in range(1990, 2020)]),
        pd.date_range("2024-03-30", periods=30, freq="h", tz="Europe/Paris"),
        pd.date_range("2024-03-30", periods=30, freq="s"),
        pd.timedelta_range(0, periods=30, freq="10min"),
        pd.Index([datetime.time(8, k) for k in range(30)]),
        pd.Index(range(1990, 2020)),
        pd.Index([f"X{year}" for year in range(1990, 2020)]),
        pd.Index(np.round(1949 + np.arange(30) / 12, 3)),
        pd.Index(MONTHS.strftime("%Y%m%d").astype(int), name="date"),
        pd.CategoricalIndex([str(year) for year in range(1990, 2020)]),
    ],
)
def test_times_newest_first_and_with_some_left_out(labels):
    kept = np.delete(np.arange(30), [4, 5, 20])[::-1]
    np.testing.assert_allclose(times_of(labels[kept]), kept)


@pytest.mark.parametrize(
    "labels", [range(30), list("abc"), ["10-19", "20-29"], ["1.5", "2.5"], ["a1990", "b1991"], []]
)
def test_other_labels_are_not_times(labels):
    assert times_of(pd.Index(labels)) is None


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_one_mistyped_date_has_no_time_and_the_rest_keep_theirs(form):
    texts = pd.date_range("2021", periods=90).strftime(form).tolist()
    texts[58] = texts[58].replace("28", "30")
    np.testing.assert_array_equal(times_of(pd.Index(texts)), np.where(np.arange(90) == 58, np.nan, range(90)))


def test_year_and_month_are_joined():
    frame = pd.DataFrame({"x": X[:30], "year": MONTHS.year, "month": MONTHS.month})
    clock, times = Clock.of(frame, roles_of(frame))
    np.testing.assert_allclose(times, np.arange(30))
    assert clock.name == "'year' and 'month'"


def test_a_date_has_one_value_however_it_is_held():
    for held in (DAYS, DAYS.date, DAYS.astype(str), DAYS.to_period("D"), DAYS.astype("date32[pyarrow]")):
        np.testing.assert_array_equal(time_values(pd.Series(held)), 18628 + np.arange(N))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.none() | st.integers(-99, 99), min_size=1, max_size=8),
    st.sampled_from(
        ["float32", "Float64", "Int16", "int64[pyarrow]", "double[pyarrow]", "Sparse[float]", "string", "O"]
    ),
)
def test_fills_go_back_in_the_columns_own_type(items, dtype):
    whole = pd.Series([7, *items], dtype="Int64")
    column = (whole.astype(float) if "Sparse" in dtype else whole).astype(dtype)
    filled = with_fills(column, whole.isna().to_numpy(), np.full(items.count(None), 3.0))
    assert filled.dtype == column.dtype
    np.testing.assert_array_equal(numbers_of(filled), whole.fillna(3))
    np.testing.assert_array_equal(np.isnan(numbers_of(column)), whole.isna())


def test_decimals_and_dictionaries_keep_their_types():
    gaps = np.array([False, True])
    money = pd.Series([Decimal("1.50"), None], dtype=pd.ArrowDtype(pa.decimal128(5, 2)))
    for column in (money, money.astype(object)):
        assert with_fills(column, gaps, np.array([2.126])).tolist() == [Decimal("1.50"), Decimal("2.13")]
    levels = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["a", None]).dictionary_encode()))
    filled = with_fills(levels, gaps, np.array(["a"], dtype=object))
    assert filled.dtype == levels.dtype and plain(filled).tolist() == ["a", "a"]


def test_arrow_integers_with_a_null_stay_exact():
    frame = native(pa.table({"id": [2**60 + 1, None], "n": [1, 2], "ids": [[2**60 + 1, None], None]}))
    assert frame.id[0] == frame.ids[0][0] == 2**60 + 1 and frame.n.dtype == np.int64


def test_logs_and_long_tables_are_read_by_their_names():
    log = pd.DataFrame({"rating": FEW, "movieId": WHOLE, "timestamp": 1.6e9 + np.arange(N), "User_ID": FEW})
    assert guess_layout(log) == "long" and long_columns(log) == [3, 1, 0]
    assert log_columns(log[["movieId", "User_ID"]]) == [1, 0]
    with pytest.raises(ValueError, match="'timestamp' seems to hold times"):
        log_columns(log.iloc[:, 1:])
    with pytest.raises(ValueError, match="'shop_id' seems to hold labels"):
        log_columns(log[["User_ID", "movieId"]].assign(shop_id=WHOLE))
