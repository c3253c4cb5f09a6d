"""What goes in and what comes out: kinds of column, dtypes, bounds, new rows, saving and bad input."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import bmfast as bm
from bmfast._engine import Session
from bmfast._jobs.impute import _mixture

pytestmark = pytest.mark.filterwarnings("error")


def correlated(rows=120, cols=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, cols))
    return X, rng.random(X.shape) < 0.15


def test_every_gap_is_filled_in_its_own_dtype_and_nothing_else_changes(people, fit):
    _, gappy = people
    for table in (fit.filled(), *fit.draws(2)):
        assert table.notna().all(axis=None)
        assert_frame_equal(table.mask(gappy.isna()), gappy, check_exact=True)
        assert set(table.flag) == {0, 1}
        assert table.percent.between(0, 100).all()
    numbers = gappy.select_dtypes("number").columns
    assert fit.filled()[numbers].agg(["min", "max"]).equals(gappy[numbers].agg(["min", "max"]))


def test_the_input_is_neither_changed_nor_shared(people):
    table = people[1].iloc[:60].copy()
    fit = bm.impute(table)
    first = fit.filled()
    assert_frame_equal(table, people[1].iloc[:60])
    table.iloc[:, 0] = 0.0
    second = fit.filled()
    second.iloc[:, 0] = 0.0
    assert_frame_equal(fit.filled(), first)


def test_a_table_without_gaps_comes_back_unchanged(people):
    table = people[0].iloc[:40].assign(big=2**62 + np.arange(40), yes=np.arange(40) % 3 == 0)
    for frame in (table, table.reset_index()[["who"]]):
        fit = bm.impute(frame)
        for result in (fit.filled(), *fit.interval(), *fit.draws(1)):
            assert_frame_equal(result, frame, check_exact=True)


def test_what_is_no_data_passes_through_and_is_named():
    X, gaps = correlated()
    others = {
        "line": (np.arange(120), "identifier"),
        "patient_id": (np.arange(120) * 7, "identifier"),
        "code": ([f"A{k}" for k in range(120)], "identifier"),
        "declared": (pd.Categorical([f"A{k}" for k in range(120)]), "identifier"),
        "note": ([None, *(f"seen on round {k}" for k in range(119))], "text"),
        "born": ([datetime.date(2000, 1, 1)] * 120, "date"),
        "tags": ([[1]] * 120, "other"),
        "nothing": (np.nan, "empty"),
        "secret": (np.where(gaps[:, 0], np.nan, 1.5), "excluded"),
    }
    table = pd.DataFrame(np.where(gaps, np.nan, X)).assign(**{name: each[0] for name, each in others.items()})
    with pytest.warns(UserWarning, match=r"Gaps are left .*: note \(text\), nothing \(empty\)\."):
        fit = bm.impute(table, exclude=["secret"])
    assert fit.summary()["passed_through"] == {name: kind for name, (_, kind) in others.items()}
    assert fit.summary()["gaps_left"] == {"note": 1, "nothing": 120, "secret": gaps[:, 0].sum()}
    assert_frame_equal(fit.filled()[list(others)], table[list(others)])
    assert "note (1)" in repr(fit)


@pytest.mark.parametrize("x", [pd.Series(np.arange(50), name="day"), pd.Series(np.arange(50.0), name="dose")])
def test_a_count_of_time_or_a_float_is_no_row_number(x):
    table = x.to_frame().assign(y=(x / 4).mask(x == 10))
    assert bm.impute(table).filled().y[10] == pytest.approx(2.5, abs=0.3)


def test_numeric_codes_can_be_declared_categories():
    X, gaps = correlated()
    codes = np.array([30.0, 10.0, 90.0])[np.digitize(X[:, 0], [-0.5, 0.5])]
    table = pd.DataFrame(X[:, 1:]).assign(code=np.where(gaps[:, 0], np.nan, codes))
    filled = bm.impute(table, categorical=["code"]).filled().code
    assert set(filled) == {10, 30, 90}
    assert np.mean((filled == codes)[gaps[:, 0]]) > 0.5


def test_a_thousand_categories_are_handled(monkeypatch):
    monkeypatch.setattr(_mixture, "_COMPONENTS", (2,))  # for speed
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(3000) < 0.3, 0, rng.integers(1, 1500, 3000))
    table = pd.DataFrame({"x": (codes == 0) + 0.1 * rng.normal(size=3000), "shop": pd.Categorical(codes)})
    table.loc[:199, "shop"] = np.nan
    fit = bm.impute(table)
    assert (fit.filled().shop[:200][codes[:200] == 0] == 0).all()
    assert fit.draws(1)[0].shop[:200].nunique() > 100  # the rare levels are drawn too


@pytest.mark.parametrize(
    "dtype", [object, "string", "Float32", "float16", "float64[pyarrow]", "int64[pyarrow]"]
)
def test_other_dtypes_are_kept(dtype):
    X, gaps = correlated(60)
    column = pd.Series(np.where(gaps[:, 0], np.nan, np.rint(X[:, 0]))).astype(dtype)
    filled = bm.impute(pd.DataFrame(X[:, 1:]).assign(own=column)).filled().own
    assert filled.dtype == column.dtype
    assert np.corrcoef(filled[gaps[:, 0]].astype(float), X[gaps[:, 0], 0])[0, 1] > 0.7


def test_arrays_come_back_as_arrays():
    X, gaps = correlated()
    expected = bm.impute(np.where(gaps, np.nan, X)).filled()
    assert_array_equal(bm.impute(np.ma.array(X, mask=gaps)).filled(), expected)
    assert_array_equal(bm.impute(np.where(gaps, None, X).tolist()).filled(), expected)
    assert bm.impute(np.where(gaps, np.nan, X).astype(np.float32)).filled().dtype == np.float32
    whole = bm.impute(np.ma.array(np.rint(10 * X).astype(np.int16), mask=gaps)).filled()
    assert whole.dtype == np.int16
    assert np.abs(whole - 10 * expected).mean() < 0.5
    rows = [["cat", 4.0], ["dog", 30.5]] * 20 + [[None, 30.5]]
    assert bm.impute(rows).filled()[-1].tolist() == ["dog", 30.5]


def test_repeated_labels_do_no_harm():
    X, gaps = correlated()
    X[gaps] = np.nan
    table = pd.DataFrame(X, index=[0] * len(X), columns=list("aabb"))
    assert_frame_equal(
        bm.impute(table).filled(), pd.DataFrame(bm.impute(X).filled(), table.index, table.columns)
    )


def test_bounds_can_be_lifted_or_set():
    x = np.linspace(0, 1, 100)
    table = pd.DataFrame({"x": x, "y": np.where(abs(x - 0.5) < 0.4, 100 * x, np.nan)})
    assert bm.impute(table).filled().y.max() == table.y.max()
    assert bm.impute(table, clip=False).filled().y.max() > 97
    assert bm.impute(table, clip={"y": (None, 95)}).filled().y.agg(["min", "max"]).tolist() == [
        pytest.approx(0, abs=3),
        95,
    ]


def test_a_skewed_column_stays_positive_without_bounds(people):
    fit = bm.impute(people[1][["income", "height"]], clip=False)
    assert fit.interval(0.999)[0].income.min() >= 0
    assert min(table.income.min() for table in fit.draws(3)) >= 0


def test_new_rows_are_filled_as_the_fit_s_own_whatever_their_company(people, fit):
    _, gappy = people
    new = gappy.iloc[40:5:-1, ::-1].assign(extra="kept")
    assert_frame_equal(fit.filled(new), fit.filled().iloc[40:5:-1, ::-1].assign(extra="kept"))
    assert_frame_equal(fit.interval(0.8, gappy[:3])[1], fit.interval(0.8)[1][:3])
    assert_frame_equal(fit.filled(gappy[:0]), gappy[:0])


def test_a_new_row_may_be_nearly_empty_or_have_an_unknown_level(people, fit):
    row = pd.DataFrame(
        [dict.fromkeys(people[1].columns, np.nan) | {"height": 195, "team": "mauve", "tall": None}]
    )
    with pytest.warns(UserWarning, match=r"never saw 1 level \('mauve'\) in column 'team'"):
        filled = fit.filled(row).iloc[0]
    assert (filled.team, filled.tall, filled["size"]) == ("mauve", True, "XL")
    assert filled.visits % 1 == 0


def test_a_saved_or_pickled_fit_answers_alike(people, fit, tmp_path):
    fit.save(tmp_path / "fit.bmfast")
    for other in (bm.load(tmp_path / "fit.bmfast"), pickle.loads(pickle.dumps(fit))):
        assert other.summary() == fit.summary()
        for ask in (
            lambda f: f.filled(),
            lambda f: f.interval()[0],
            lambda f: f.draws(1)[0],
            lambda f: f.errors,
        ):
            assert_frame_equal(ask(other), ask(fit))


def test_nothing_is_called_certified(fit):
    assert not hasattr(fit, "certified")
    assert "certified" not in repr(fit) + fit._repr_html_() + fit.plot().get_suptitle()


def test_a_fit_with_no_time_still_fills(people, capsys):
    fit = bm.impute(people[1], max_time=0, progress=True)
    assert fit.status == "time_limit"
    assert fit.filled().notna().all(axis=None)
    assert "round" in capsys.readouterr().err


def test_an_interrupted_fit_says_so(people, monkeypatch):
    monkeypatch.setattr(Session, "limit", lambda self: bm.Status.INTERRUPTED)
    with pytest.warns(bm.ConvergenceWarning, match="interrupted"):
        assert bm.impute(people[1]).status == "interrupted"


def test_a_code_for_a_gap_is_refused_until_it_is_named():
    X, gaps = correlated()
    coded, expected = np.where(gaps, -999, X), bm.impute(np.where(gaps, np.nan, X)).filled()
    with pytest.raises(ValueError, match=r"-999 .* pass missing=-999"):
        bm.impute(coded)
    fit = bm.impute(coded, missing=-999)
    assert_array_equal(fit.filled(), expected)
    assert_allclose(fit.filled(coded[:9]), expected[:9])
    assert_array_equal(bm.impute(coded, missing=()).filled(), coded)
    assert_array_equal(bm.impute(coded, missing=-999, exclude=[0]).filled()[:, 0], coded[:, 0])


def test_a_wild_cell_moves_no_fill_and_comes_back_as_typed():
    X, gaps = correlated()
    gaps[7] = False, False, True, False
    typed = pd.DataFrame(np.where(gaps, np.nan, X)).add_prefix("v").rename("r{}".format)
    without = typed.copy()
    typed.loc["r7", "v1"], without.loc["r7", "v1"] = 1e4, np.nan
    fit, expected = bm.impute(typed), bm.impute(without).filled()
    assert fit.suspects.to_numpy().tolist() == [["r7", "v1", 1e4, expected.v1["r7"]]]
    assert (fit.summary()["suspects"], fit.summary()["gaps_filled"]) == (1, gaps.sum())
    expected.loc["r7", "v1"] = 1e4
    assert_frame_equal(fit.filled(), expected)
    assert_frame_equal(fit.filled(typed[5:9]), expected[5:9])
    assert [table.v1["r7"] for table in (*fit.interval(), *fit.draws(1))] == [1e4] * 3


@pytest.mark.parametrize("drop_first", [False, True])
def test_indicator_columns_keep_their_single_one(drop_first):
    (X, _), rng = correlated(300), np.random.default_rng(1)
    marks = pd.get_dummies(rng.integers(10, size=300), prefix="zone", drop_first=drop_first, dtype=float)
    gappy = marks.mask((rng.random(marks.shape) < 0.1) | (rng.random((300, 1)) < 0.2))
    fit = bm.impute(pd.DataFrame(X).assign(rare=1.0 * (np.arange(300) == 5)).join(gappy))
    for table in (fit.filled(), *fit.draws(2)):
        assert set(table[marks.columns].sum(axis=1)) == ({0, 1} if drop_first else {1})
        assert_frame_equal(table[marks.columns].mask(gappy.isna()), gappy, check_column_type=False)


def test_a_saved_fit_holds_no_column_that_it_did_not_use(tmp_path):
    X, gaps = correlated()
    table = pd.DataFrame(np.where(gaps, np.nan, X), columns=list("abcd"))
    table.insert(1, "mail", [f"secret{k}@example.org" for k in range(120)])
    table.insert(3, "ward", pd.Categorical(["secret east", "secret west", None] * 40))
    fit = bm.impute(table, exclude=["ward"])
    fit.save(tmp_path / "fit")
    assert not any(
        "secret".encode(code) in (tmp_path / "fit").read_bytes() for code in ("utf-8", "utf-32-le")
    )
    loaded = bm.load(tmp_path / "fit")
    assert loaded.summary() == fit.summary()
    assert_frame_equal(loaded.filled(), fit.filled()[list("abcd")])
    assert_frame_equal(loaded.filled(table), fit.filled())


def test_units_do_not_matter():
    X, gaps = correlated()
    X[gaps], scales = np.nan, np.array([1e-40, 1, 1e40, -3])
    assert_allclose(bm.impute(X * scales).filled() / scales, bm.impute(X).filled(), atol=0.01)


@given(st.integers(1, 12), st.integers(1, 4), st.integers(0, 10**6))
def test_tiny_and_degenerate_tables(rows, cols, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.choice([0, 0, 1, 2.5, 1e9, np.nan], (rows, cols))).assign(
        same=7.0, word=rng.choice(np.array(["a", "b", "c", None]), rows)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gaps are left")
        fit = bm.impute(table)
    used = fit.errors.index
    filled, (low, high) = fit.filled(), fit.interval()
    assert filled[used].notna().all(axis=None)
    assert fit.draws(1)[0][used].notna().all(axis=None)
    numbers = used.drop("word", errors="ignore")
    assert ((low[numbers] <= filled[numbers]) & (filled[numbers] <= high[numbers])).all(axis=None)


@pytest.mark.parametrize(
    ("table", "options", "complaint"),
    [
        (pd.DataFrame({"a": [1, np.inf]}, ["x", "y"]), {}, "Row 'y', column 'a' has the value inf"),
        (pd.DataFrame({"a": [1e-70, np.nan]}), {}, "Column 'a' is all below"),
        (pd.DataFrame({"a": [1, 2.5, "oops"]}), {}, "Column 'a' mixes numbers with 'oops', in row 2"),
        (pd.DataFrame({"a": [np.nan] * 3}), {}, r"no column to learn from.*a \(empty\)"),
        (pd.DataFrame({"a": []}), {}, "empty"),
        ([1.0, 2.0], {}, r"shape \(2,\)"),
        (sparse.eye_array(3), {}, "bmfast.complete"),
        (np.eye(2, dtype=complex), {}, "complex"),
        (np.eye(3), {"exclude": [5]}, "exclude= names 5"),
        (np.eye(3), {"ordered": "rows"}, "ordered must be"),
        (np.eye(3), {"clip": (0, 1)}, "clip must be"),
        (pd.DataFrame({"a": [1.5, 3]}), {"clip": {"b": (0, 1)}}, "clip= names 'b'"),
        (pd.DataFrame({"a": [1.5, 3]}), {"clip": {"a": (2, 1)}}, "no value between 2 and 1"),
    ],
)
def test_bad_input_is_named(table, options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        bm.impute(table, **options)


def test_bad_questions_are_named(people, fit):
    with pytest.raises(ValueError, match=r"lack the fit's 1 column \('tall'\)"):
        fit.filled(people[1].drop(columns="tall"))
    with pytest.raises(ValueError, match="have 3 columns"):
        fit.filled(np.eye(3))
    with pytest.raises(ValueError, match="level is a probability"):
        fit.interval(90)
    with pytest.raises(ValueError, match="count must be at least 1"):
        fit.draws(0)
    with pytest.raises(MemoryError, match="draws"):
        fit.draws(10**12)


def test_a_pickled_fit_lacks_an_excluded_column():
    table = pd.DataFrame(
        {"x": [1.0, 2, np.nan, 4], "y": [2.0, 4, 6, 8], "email": [f"{k}@example.org" for k in range(4)]}
    )
    assert b"example.org" not in pickle.dumps(bm.impute(table, exclude=["email"]))
