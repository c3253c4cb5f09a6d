"""Every kind of value comes back from a file with its type."""

import datetime
import decimal
import enum
import uuid
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmfast._storage import _archive

MOMENTS = pd.date_range("2024-03-30", periods=3)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "value"

    def run(value):
        _archive.save(value, path)
        return _archive.load(path)

    return run


PLAIN = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(),
        st.complex_numbers(),
        st.text(st.characters()),
        st.binary(),
        st.dates(),
        st.datetimes(),
        st.times(),
        st.timedeltas(),
    ),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(PLAIN)
def test_plain_values(round_trip, value):
    assert repr(round_trip(value)) == repr(value).replace(", fold=1", "")


@pytest.mark.parametrize(
    "value",
    [
        10**30,
        {"array": 0, (1, 2): frozenset([3])},
        decimal.Decimal("1.10"),
        uuid.UUID(int=7),
        datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC),
        np.datetime64("2024-01-02"),
        np.timedelta64(3, "h"),
        pd.Timestamp("2024-01-02 03:04:05.000000006", tz="Asia/Tokyo"),
        pd.Timedelta(5),
        pd.Period("2024Q1"),
        pd.Interval(0, 1),
        pd.NA,
        pd.NaT,
    ],
    ids=repr,
)
def test_scalars(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


def test_users_own_types_become_the_plain_values_that_they_equal(round_trip):
    values = [enum.IntEnum("Size", "SMALL").SMALL, namedtuple("Key", "a b")(1, "x"), np.float32(0.5)]
    assert round_trip(values) == values


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(10, dtype=np.int32)[::3],
        np.array([1 + 2j]),
        np.empty((4, 0)),
        np.array(["a", "bc"]),
        np.array([[1, "a"], [None, 2.5]], dtype=object),
        np.fromiter([(1, 2), (3, 4)], dtype=object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays(round_trip, array):
    np.testing.assert_array_equal(round_trip(array), array, strict=True)


def test_an_array_used_twice_is_stored_once(round_trip):
    array = np.ones(3)
    first, second = round_trip([array, array])
    assert first is second


INDEXES = [
    pd.RangeIndex(1, 7, 2, name="n"),
    pd.Index([3, 1, 2**62], name=("a", 1)),
    pd.Index(["007", "NA", None]),
    pd.Index(["a", "b", "c"], dtype=object),
    pd.Index([1, "1", 2.5]),
    pd.Index([(1, "a"), (2, "b"), (3,)], tupleize_cols=False),
    pd.Index([1, None, 3], dtype="Int16"),
    pd.Index([True, None, False], dtype="boolean"),
    pd.Index(["a", None, "c"], dtype="string"),
    pd.Index([1, None, 3], dtype="int64[pyarrow]"),
    pd.Index([datetime.date(2024, 1, day) for day in (1, 2, 3)]),
    pd.DatetimeIndex(MOMENTS, freq=None),
    pd.DatetimeIndex(MOMENTS.tz_localize("Europe/Berlin"), freq=None),
    pd.DatetimeIndex(MOMENTS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))), freq=None),
    pd.to_timedelta([1, 2, 5], unit="h"),
    pd.period_range("2024-01", periods=3, freq="M"),
    pd.interval_range(0, 3),
    pd.CategoricalIndex(["b", None, "a"], categories=["c", "b", "a"], ordered=True),
    pd.MultiIndex.from_arrays([["a", "a", "b"], MOMENTS], names=["site", "day"]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_indexes(round_trip, index):
    pd.testing.assert_index_equal(round_trip(index), index, exact=True)


def test_tables(round_trip):
    frame = pd.DataFrame({at: pd.Series(index, dtype=index.dtype) for at, index in enumerate(INDEXES[:-1])})
    frame = frame.set_axis(["x", "x", "y"]).rename(columns={1: 0})
    pd.testing.assert_frame_equal(round_trip(frame), frame)
    pd.testing.assert_frame_equal(round_trip(frame.iloc[:, :0]), frame.iloc[:, :0])
    pd.testing.assert_series_equal(round_trip(frame[3]), frame[3])


def test_a_value_that_needs_code_is_refused_and_the_old_file_survives(tmp_path):
    _archive.save([1], tmp_path / "file")
    with pytest.raises(TypeError, match=r"of type object.*pickle the result"):
        _archive.save([object()], tmp_path / "file")
    assert _archive.load(tmp_path / "file") == [1]
