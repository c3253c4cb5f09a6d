"""Every form of input gives the same answer, and bad input a clear error."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bmfast as bm
from bmfast._data._errors import ObservationError
from bmfast._data._inputs import read

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ("user", "film", "stars")


def triples(matrix):
    rows, cols = np.nonzero(~np.isnan(matrix))
    return rows, cols, matrix[rows, cols]


def stored(matrix):
    rows, cols, values = triples(matrix)
    return sparse.coo_array((values, (rows, cols)), shape=matrix.shape)


@pytest.mark.parametrize("lam", [1.0, "auto"])
def test_all_forms_give_the_same_answer(matrix, frame, long, lam):
    forms = [
        (np.asfortranarray(matrix), {}),
        (np.where(np.isnan(matrix), None, matrix).tolist(), {}),
        (np.ma.masked_array(np.nan_to_num(matrix, nan=np.inf), np.isnan(matrix)), {}),
        (frame, {}),
        (frame.astype("Float64"), {}),
        (frame.astype("Float64").astype(object), {}),
        (pa.Table.from_pandas(frame, preserve_index=False), {}),
        (stored(matrix), {}),
        (sparse.csc_matrix(stored(matrix)), {}),
        (stored(matrix).tocsr(), {}),
        (triples(matrix), {}),
        (tuple(long[name].tolist() for name in NAMES), {}),
        (long[["stars", "film", "user"]], {"columns": NAMES}),
        (long.astype({"user": "category"}), {"layout": "long"}),
        (np.column_stack(triples(matrix)), {"layout": "long"}),
    ]
    expected = bm.complete(matrix, lam=lam)
    for data, options in forms:
        fit = bm.complete(data, lam=lam, **options)
        assert fit.certified
        assert (fit.shape, fit.observed) == (matrix.shape, np.isfinite(matrix).sum())
        assert fit.lam == pytest.approx(expected.lam, rel=1e-9)
        np.testing.assert_allclose(fit.filled(), expected.filled(), atol=1e-7)


@pytest.mark.parametrize(
    "label",
    [
        lambda i: 7 * i - 100,
        lambda i: i * 10**15,
        lambda i: np.uint64(2**64 - 100 + i),
        lambda i: i + 0.5,
        lambda i: f"{i:03}",
        lambda i: datetime.date(2024, 1, 1) + datetime.timedelta(i),
        lambda i: pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(hours=i),
        lambda i: ("site", i),
        lambda i: i // 2 if i % 2 else str(i // 2),
    ],
    ids=["int", "far apart", "uint64", "float", "text", "date", "timestamp", "tuple", "mixed"],
)
def test_labels_of_any_type_come_back(matrix, label, tmp_path):
    rows, cols, values = triples(matrix)
    labels = [label(int(row)) for row in rows]
    fit = bm.complete((labels, cols, values), lam=1.0, tol=1e-9)
    fit.save(tmp_path / "model")
    expected = bm.complete(matrix, lam=1.0, tol=1e-9).predict(rows, cols)
    for result in (fit, bm.load(tmp_path / "model")):
        assert set(result.row_labels) == set(labels)
        np.testing.assert_allclose(result.predict(labels, cols), expected, atol=1e-4)
        assert result.predict(labels[0], cols[0]) == pytest.approx(expected[0], abs=1e-4)
        assert set(result.recommend(labels[0])["row"]) == {labels[0]}


@given(st.data(), st.sampled_from(["i1", "u1", "i4", ">i4", "i8", "u8"]), st.booleans())
def test_integer_labels_are_numbered_in_sorted_order(data, dtype, near_the_top):
    limits = np.iinfo(dtype)
    low = max(limits.min, limits.max - 300) if near_the_top else limits.min
    labels = np.array(data.draw(st.lists(st.integers(low, limits.max), min_size=1)), dtype=dtype)
    cells, _ = read((labels, labels, np.ones(len(labels))))
    distinct, positions = np.unique(labels, return_inverse=True)
    assert cells.row_labels.index.tolist() == distinct.tolist()
    np.testing.assert_array_equal(cells.rows, positions)


def test_a_categorical_declares_its_labels():
    rows = pd.Categorical(["b", "a", "b"], categories=["b", "z", "a"])
    with pytest.warns(UserWarning, match=r"1 row \('z'\)"):
        fit = bm.complete((rows, [0, 0, 1], [1.0, 2.0, 3.0]), lam=1.0)
    assert list(fit.row_labels) == ["b", "z", "a"]


def test_a_wide_table_comes_back_in_its_own_layout(frame):
    table = frame.set_axis(["same"] * 60)
    table.insert(0, "code", [f"{i:03}" for i in range(60)])
    table.insert(5, "day", pd.date_range("2024-01-01", periods=60))
    table["kind"] = pd.Categorical([1, 2, None] * 20)
    table["whole"] = np.arange(60) % 5
    table["nullable"] = pd.array([1, 2, 3, None] * 15, dtype="Int64")
    before = table.copy(deep=True)
    fit = bm.complete(table, lam=1.0)
    filled = fit.filled()

    pd.testing.assert_frame_equal(table, before)
    assert list(fit.col_labels) == [*frame.columns, "whole", "nullable"]
    assert filled.columns.equals(table.columns)
    untouched = ["code", "day", "kind", "whole"]
    pd.testing.assert_frame_equal(filled[untouched], table[untouched])
    numbers = table[fit.col_labels].astype(float)
    assert filled[fit.col_labels].notna().all().all()
    pd.testing.assert_frame_equal(filled[fit.col_labels].astype(float).where(numbers.notna()), numbers)
    with pytest.raises(ValueError, match="Several rows have the label 'same'"):
        fit.predict("same", "c00")


def test_multi_level_labels(frame):
    frame.index = pd.MultiIndex.from_product([list("abc"), range(20)], names=["site", "day"])
    fit = bm.complete(frame, lam=1.0)
    assert fit.filled().index.equals(frame.index)
    assert fit.predict([("a", 1), ("b", 0)], "c01")[1] == fit.predict(("b", 0), "c01")
    assert fit.predict(frame.index, "c01")[20] == pytest.approx(fit.predict(("b", 0), "c01"))


def test_a_stray_word_does_not_silently_drop_a_column(frame):
    frame["c03"] = frame["c03"].astype(object)
    frame.loc["r07", "c03"] = "oops"
    with pytest.raises(ObservationError, match="'c03' mixes numbers with 'oops'") as caught:
        bm.complete(frame)
    assert caught.value.positions == (7,)
    with pytest.raises(ObservationError, match="'c03' mixes numbers with 'oops'"):
        bm.complete(frame.astype({"c03": "string"}), lam=1.0)


def test_a_long_table_is_not_read_as_a_wide_one(long, truth):
    with pytest.raises(ValueError, match=r'no gaps.*columns=.*layout="wide"'):
        bm.complete(long)
    long.iloc[3, 2] = np.nan
    with pytest.raises(ValueError, match="looks like a long one"):
        bm.complete(long)
    assert bm.complete(long, lam=1.0, columns=NAMES).observed == len(long) - 1
    assert bm.complete(pd.DataFrame(truth), lam=1.0, layout="wide").certified


def test_the_result_does_not_follow_later_changes_to_the_input(matrix):
    rows, cols, values = triples(matrix)
    fit = bm.complete((rows, cols, values), lam=1.0)
    values += 1
    assert fit.filled().iloc[0, 0] == 0


def test_weights_in_every_form(matrix, frame, long):
    weights = pd.DataFrame(np.random.default_rng(3).uniform(0.2, 3, matrix.shape), frame.index, frame.columns)
    array = weights.to_numpy()
    long["trust"] = [weights.at[user, film] for user, film in zip(long.user, long.film, strict=True)]
    expected = bm.complete(matrix, weights=array, lam=1.0).filled()
    assert np.abs(expected - bm.complete(matrix, lam=1.0).filled()).max() > 0.01
    for data, options in [
        (frame.assign(note="x"), {"weights": weights.iloc[::-1, ::-1].assign(note="x")}),
        (frame, {"weights": np.where(np.isnan(matrix), np.nan, array)}),
        (stored(matrix), {"weights": sparse.csc_array(array)}),
        (triples(matrix), {"weights": array[~np.isnan(matrix)]}),
        (long, {"columns": NAMES, "weights": "trust"}),
        (long, {"columns": NAMES, "weights": long["trust"].sort_index()}),
        (long, {"columns": NAMES, "weights": weights}),
    ]:
        filled = pd.DataFrame(bm.complete(data, lam=1.0, **options).filled()).iloc[:, :12]
        np.testing.assert_allclose(filled, expected, atol=1e-7)


def test_a_weight_of_zero_makes_a_gap(matrix):
    whole = np.round(matrix)
    table, weights = pd.DataFrame(np.nan_to_num(whole, nan=99).astype(int)), ~np.isnan(matrix)
    fit = bm.complete(table, weights=weights, layout="wide", lam=1.0)
    # Weighted sums round differently, even with weights of 1.
    np.testing.assert_allclose(fit.filled(), bm.complete(whole, lam=1.0).filled(), atol=1e-4)


REPEATED = (["a", "b", "b", "a", "b", "b"], [1, 1, 2, 2, 2, 2], [1.0, np.nan, 4.0, 2.0, 5.0, 9.0])


def test_repeats_are_refused_by_name():
    with pytest.raises(ValueError, match=r"Row 'b', column 2 is given more than once \(4 and 5\)") as caught:
        bm.complete(REPEATED)
    assert pickle.loads(pickle.dumps(caught.value)).positions == (2, 4)
    for matrix in (
        sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1]))),
        sparse.csr_array(([1.0, 2.0], [1, 1], [0, 2])),
    ):
        with pytest.raises(ValueError, match="Row 0, column 1 is given more than once"):
            bm.complete(matrix)


@pytest.mark.parametrize(
    ("rule", "weights", "value"),
    [("mean", None, 6), ("first", None, 4), ("last", None, 9), ("mean", [1, 1, 3, 1, 1, 1], 5.2)],
)
def test_repeats_follow_the_chosen_rule(rule, weights, value):
    fit = bm.complete(REPEATED, duplicates=rule, weights=weights, lam=1.0)
    assert fit.observed == 3
    assert fit.filled().loc["b", 2] == pytest.approx(value)


GOOD = np.array([[1.0, 2.0], [np.nan, 3.0]])
TABLE = pd.DataFrame({"user": [1, 2], "film": [1, 1], "stars": [3, 4]})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, 2], [-np.inf, 3]], {}, "Row 1, column 0 has the value -inf"),
        (np.full((2, 2), np.nan), {}, "no observations"),
        (np.empty((0, 3)), {}, "no observations"),
        (pd.DataFrame(), {}, "no observations"),
        (pd.DataFrame({"a": ["x", None]}), {}, "no numeric column"),
        (sparse.csr_array((3, 3)), {}, "no observations"),
        (([], [], []), {}, "no observations"),
        (GOOD, {"weights": np.zeros((2, 2))}, "no observations.*weights of 0"),
        (np.ones(4), {}, r"two dimensions.*\(4,\)"),
        (np.ones((2, 2, 2)), {}, "two dimensions"),
        ([[1, 2], [3]], {}, "differ in length"),
        ([[1, 2], [3, "x"]], {}, "'x' in the data, at position 1, 1, is not a number"),
        (GOOD * 1j, {}, "real numbers"),
        (pd.DataFrame(GOOD * 1j), {}, "real numbers"),
        ("ratings.csv", {}, "real numbers in the data, not str"),
        (([0, 1], [0], [1.0, 2.0]), {}, "have 2, 1 and 2 items"),
        ((0, [0], [1.0]), {}, "rows must be a flat sequence"),
        (({0, 1}, [0, 1], [1, 2]), {}, "rows must be a flat sequence"),
        (([0, 1], [0, 1], [[1], [2]]), {}, "a single number"),
        ([np.arange(4), np.arange(4), np.ones(4)], {}, "list of three arrays is ambiguous"),
        ((["a", None], [0, 1], [1.0, 2.0]), {}, "position 1 has no row label"),
        (([0, 1], np.array([np.nan, 1]), [1.0, 2.0]), {}, "position 0 has no column label"),
        (sparse.coo_array(([1.0], ([0], [0])), shape=(2**31, 2)), {}, "side longer than"),
        (GOOD, {"weights": [[1, -2], [1, 1]]}, "Row 0, column 1 has the weight -2"),
        (GOOD, {"weights": [[np.nan, 1], [1, 1]]}, "Row 0, column 0 has the weight nan"),
        (GOOD, {"weights": [1, 2]}, r"shape \(2,\), but the data has the shape \(2, 2\)"),
        (pd.DataFrame(GOOD), {"weights": pd.DataFrame([[1, 1]])}, "Row 1, column 1 has the weight nan"),
        (([0, 1], [0, 1], [1, 2]), {"weights": [1]}, "there are 2 observations"),
        (TABLE, {"columns": ("user", "item", "stars")}, "no column 'item'. It has 3 columns"),
        (TABLE, {"columns": ("user", "film")}, "three different columns"),
        (TABLE, {"columns": NAMES, "layout": "wide"}, "cannot be combined with"),
        (GOOD, {"layout": "tall"}, 'layout must be "long", "wide" or None'),
        (GOOD, {"duplicates": "sum"}, "duplicates must be"),
        (GOOD, {"clip": (5, 1)}, "low <= high"),
        (GOOD, {"clip": 5}, "clip must be"),
        (GOOD, {"lam": -1}, "lam"),
        (GOOD, {"lam": "best"}, "lam"),
        (GOOD, {"lam": np.nan}, "lam"),
        (GOOD, {"count_weighting": np.nan}, "count_weighting"),
        (GOOD, {"loss": "hinge"}, "hinge"),
        (GOOD, {"lambda_": 1}, "lambda_"),
    ],
)
def test_bad_input_is_refused_with_its_cause(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bm.complete(data, **options)


def test_a_sparse_matrix_with_an_index_out_of_range_is_refused():
    matrix = sparse.csr_array(([1.0, 2.0], [0, 7], [0, 1, 2]), shape=(2, 2))
    with pytest.raises((ValueError, IndexError), match="7"):
        bm.complete(matrix)


def test_reading_takes_little_memory_beyond_the_cells():
    count = 4_000_000
    labels, values = np.random.default_rng(0).integers(100_000, size=(2, count)), np.ones(count)
    tracemalloc.start()
    read((*labels, values))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * count


SMALL_TABLE = np.array([[1, 2, np.nan], [2, 4, 5], [3, 5, -8]])


@pytest.mark.parametrize(
    ("unit", "message"),
    [(1e150, r"Row 0, column 0 has the value 1e\+150"), (1e-150, "largest value is 8e-150")],
)
def test_data_beyond_the_range_is_refused_by_name(unit, message):
    with pytest.raises(ValueError, match=f"{message}.*Rescale"):
        bm.complete(SMALL_TABLE * unit)


@pytest.mark.parametrize("unit", [1e59, 1e-60])
def test_data_at_the_ends_of_the_range_only_scales_the_answer(unit):
    fit = bm.complete(SMALL_TABLE * unit, lam=unit)
    assert fit.certified
    assert fit.objective / unit**2 == pytest.approx(bm.complete(SMALL_TABLE, lam=1).objective, rel=1e-4)
