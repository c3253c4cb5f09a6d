"""predict and recommend."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmfast as bm


@pytest.fixture
def fit(run, tables):
    run("complete long.csv --model m")
    return bm.load("m")


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"who": str, "row": str})


@pytest.mark.parametrize(
    "text", ["007,a\n012,c\n", "who,what\n007,a\n012,c\n", "what;x;who\na;;007\nc;=1;012\n"]
)
def test_predicts_listed_cells(run, fit, text):
    run("predict m - -o out.csv --interval 0.8", stdin=text)
    out = pd.read_csv("out.csv", sep=";" if ";" in text else ",", dtype=str)
    assert out.get("who", out.get("row")).tolist() == ["007", "012"]
    expected = [fit.predict(["007", "012"], ["a", "c"]), *fit.interval(["007", "012"], ["a", "c"], level=0.8)]
    np.testing.assert_allclose(out[["prediction", "low", "high"]].astype(float).T, expected)


def test_seven_is_not_007(run, fit):
    assert "'7'" in run("predict m -", stdin="7,a\n").stderr


def test_fills_new_wide_rows(run, fit, tables):
    new = tables[1].iloc[:4, ::-1].drop(columns="c")
    out = table(run("predict m -", stdin=new.to_csv())).set_index("who")
    assert out.columns.tolist() == new.columns.tolist()
    np.testing.assert_allclose(out, fit.filled(new)[new.columns])
    assert "none is among the fit's" in run("predict m -", code=1, stdin=new.to_csv().upper()).stderr


@pytest.mark.parametrize("when", [pd.date_range("2024", periods=40), range(1980, 2020)])
def test_new_rows_are_placed_by_a_column_of_times(run, when):
    walk = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)).cumsum(axis=0), columns=list("abc"))
    walk.iloc[5::10] = np.nan
    walk.assign(year=when).to_csv("walk.csv", index=False)
    run("complete walk.csv --lam 0.5 --model m -o out.csv")
    assert "never saw" not in run("predict m walk.csv -o again.csv").stderr
    out, again = (pd.read_csv(name)[list("abc")] for name in ("out.csv", "again.csv"))
    np.testing.assert_allclose(again, out, atol=0.1)
    assert np.abs(out - walk.interpolate()).max(axis=None) < 0.5


def test_recommends(run, fit):
    out = table(run("recommend m 007 012 -n 2"))
    pd.testing.assert_frame_equal(out, fit.recommend(["007", "012"], 2), check_dtype=False)
    assert table(run("recommend m -n 1")).row.nunique() == fit.recommend(None, 1).row.nunique()
    Path("allowed.txt").write_text("what\na\nb\nc\n")
    Path("new.csv").write_text("zoe,a,5\nzoe,d,1\n")
    out = table(run("recommend m --new new.csv --candidates allowed.txt"))
    assert (set(out.row), set(out.column)) == ({"zoe"}, {"b", "c"})


def test_the_first_candidate_is_no_header(run):
    Path("r.csv").write_text("user,film,rating\na,Up,4\na,300,2\na,1917,3\na,Big,5\nb,Big,1\n")
    run("complete r.csv --lam 1 --model m")
    best = run("recommend m b --candidates -", stdin="Up\n300\n1917\n").stdout
    assert {line.split(",")[1] for line in best.split()[1:]} == {"Up", "300", "1917"}


def test_predictions_keep_a_tables_types(run, fit):
    pairs = pd.DataFrame({"who": ["007"], "what": ["a"], "n": [3], "when": pd.to_datetime(["2024-01-01"])})
    pairs.to_parquet("pairs.parquet")
    run("predict m pairs.parquet -o out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), pairs.assign(prediction=fit.predict("007", "a"))
    )


def test_options_that_cannot_act(run, fit):
    said = run("recommend m 007 --layout wide --missing 9").stderr
    assert "--layout has no effect" in said and "reading files have no effect" in said
    assert "--labels is for a wide" in run("predict m long.csv --layout long --labels who", code=1).stderr


def test_models_with_numbers_for_labels(run, tables):
    fit = bm.complete(tables[1].to_numpy(), lam=1.0)
    fit.save("m")
    assert table(run("predict m -", stdin="0,3\n")).prediction[0] == pytest.approx(fit.predict(0, 3))
    assert table(run("recommend m 4 -n 1")).column[0] == fit.recommend(4, 1).column[0]
    assert "labels are like 0" in run("recommend m ann", code=1).stderr


def test_matrix_market_counts_from_one(run):
    Path("x.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n1 2 2\n2 1 3\n")
    run("complete x.mtx --lam 0.1 --model m")
    assert table(run("recommend m"))[["row", "column"]].to_numpy().tolist() == [["2", 2]]


def test_a_file_that_is_no_model(run, tables):
    assert "long.csv" in run("recommend long.csv", code=1).stderr


@pytest.mark.parametrize("kind", [int, str])
def test_an_identifier_may_be_written_as_a_float(run, tables, kind):
    fit = bm.complete(tables[1].rename(index=lambda label: kind(int(label))), lam=1.0)
    fit.save("m")
    out = run("predict m -", stdin="who,what\n20.0,a\n").stdout
    assert out.split()[1].startswith("20.0,a,")
    assert float(out.split(",")[-1]) == pytest.approx(fit.predict(kind(20), "a"))
    assert table(run("recommend m 20.0 -n 1")).score[0] == pytest.approx(fit.recommend(kind(20), 1).score[0])


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("recommend m 7 12", None),
        ("recommend m 007 --candidates -", "A\nB\n"),
        ("recommend m --new -", "zoe,A,5\nzoe,B,1\n"),
        ("predict m -", "7,A\n"),
    ],
)
def test_no_known_label_is_never_silent(run, fit, line, text):
    if line.startswith("recommend"):  # a new user gets the general list
        assert "never saw" in run(line, stdin=text).stderr
    else:
        assert "knows none" in run(line, code=1, stdin=text).stderr
