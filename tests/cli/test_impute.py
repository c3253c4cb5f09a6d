import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bmfast as bm


@pytest.fixture
def survey(tmp_path):
    """The cells of survey.csv as text. Its first six rows each have one gap."""
    rng = np.random.default_rng(0)
    trait = np.r_[np.full(6, 1.5), rng.normal(size=194)]
    a, b, c = trait + 0.1 * rng.normal(size=(3, 200))
    table = pd.DataFrame(
        {
            "id": [f"{k:04}" for k in range(200)],
            "score": [f"{value:.2f}" for value in a],
            "age": [f"{40 + 10 * value:.0f}" for value in b],
            "member": np.where(c > 0, "TRUE", "FALSE"),
            "exercise": np.where(b > 0, "None", "Some"),
            "zone": np.array(["9", "1", "5"])[np.digitize(a, [-0.5, 0.5])],
            "area": np.where(c > 0.2, "NA", "EU"),
            "day": [f"2024-01-{1 + k % 9:02}" for k in range(200)],
        }
    )
    for row, gap in enumerate(["", "NA", "", "NA", "", ""]):
        table.iloc[row, row + 1] = gap
    table.to_csv(tmp_path / "survey.csv", index=False)
    return table


def cells(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_gaps_are_spelt_like_their_columns_and_the_rest_stays_as_typed(run, survey):
    output = run("impute survey.csv -o out.csv --categorical zone --plot out.png").output
    filled = cells("out.csv")
    score, age, *levels = (filled.iloc[row, row + 1] for row in range(6))
    assert (float(score), int(age)) == pytest.approx((1.5, 55), rel=0.2)
    assert levels == ["TRUE", "None", "5", "NA"]
    assert (filled != survey).sum(axis=None).sum() == 6
    assert "id (identifier)" in output
    assert "certified" not in output
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_draws_and_intervals_go_beside_the_output(run, survey):
    facts = json.loads(run("impute survey.csv -o out.csv.gz --draws 2 --interval 0.9 --json").stdout)
    score = {mark: pd.read_csv(f"out{mark}.csv.gz").score[0] for mark in ("", "-1", "-2", "-low", "-high")}
    assert len(set(score.values())) == 5
    assert score["-low"] < score[""] < score["-high"]
    assert (facts["gaps_filled"], facts["gaps_left"]) == (6, {})
    assert [row["column"] for row in facts["errors"]] == survey.columns[1:-1].tolist()
    assert "Pass -o FILE" in run("impute survey.csv --draws 2", code=2).output


def test_another_dialect_gives_the_same_fills(run, survey):
    survey.assign(score=survey.score.str.replace(".", ",")).to_csv("german.csv", sep=";", index=False)
    run("impute survey.csv -o out.csv")
    run("impute german.csv -o aus.csv")
    assert_frame_equal(cells("aus.csv", sep=";").replace(",", ".", regex=True), cells("out.csv"))


def test_a_table_of_words_alone(run, survey):
    survey[["member", "exercise", "area"]].to_csv("words.csv")
    assert "\n2,TRUE,None,NA\n3,TRUE,None,NA\n" in run("impute words.csv -o -").stdout


def test_na_among_codes_is_a_gap_only_if_the_file_or_the_user_says_so(run):
    rows = "".join(f"{k % 3 + k / 100},{('EU', 'NA', 'AS')[k % 3]}\n" for k in range(30))
    Path("a.csv").write_text(f"x,area\n{rows}")
    Path("b.csv").write_text(f"x,area\n{rows}NA,EU\n")
    kept = run("impute a.csv -o -")
    assert (kept.stdout.count("NA"), "NA is read as a code" in kept.stderr) == (10, True)
    assert "NA" not in run("impute a.csv --missing NA -o -").stdout + run("impute b.csv -o -").stdout


def test_a_saved_model_fills_new_rows(run, survey):
    run("impute survey.csv -o out.csv --categorical zone --model fit.bmfast")
    survey.iloc[:6, ::-1].to_csv("new.csv", index=False)
    run("predict fit.bmfast new.csv -o filled.csv")
    assert_frame_equal(
        cells("filled.csv").astype({"score": float}), cells("out.csv").astype({"score": float}).iloc[:6, ::-1]
    )


def test_a_model_from_python_reads_a_file_in_its_own_types(run):
    x = np.linspace(-3, 3, 100)
    bm.impute(pd.DataFrame({"x": x, "y": x / 2, "up": x > 0})).save("fit.bmfast")
    Path("new.csv").write_text("x,y,up\n1,,True\n-2,-1,\n,,False\n")
    run("predict fit.bmfast new.csv -o out.csv")
    filled = pd.read_csv("out.csv")
    assert filled.y[0] == pytest.approx(0.5, abs=0.1)
    assert filled.up.tolist() == [True, False, False]
    assert filled.x[2] < -1


def test_parquet_keeps_its_types(run, survey):
    table = pd.read_csv("survey.csv", parse_dates=["day"]).astype(
        {"score": "float32", "age": "Int16", "member": "boolean", "area": "category"}
    )
    table = table.assign(
        zone=pd.Categorical(table.zone, [9, 1, 5]).rename_categories(list("SML")).as_ordered()
    )
    table.drop(columns="exercise").to_parquet("in.parquet")
    run("impute in.parquet -o out.parquet")
    assert_frame_equal(pd.read_parquet("out.parquet"), bm.impute(pd.read_parquet("in.parquet")).filled())


def test_a_sheet_with_an_error_cell(run, survey):
    table = pd.read_csv("survey.csv", dtype={"id": str})[["id", "score", "age", "member"]]
    table.astype({"score": object}).fillna({"score": "#N/A"}).to_excel("in.xlsx", index=False)
    run("impute in.xlsx -o out.xlsx")
    filled = pd.read_excel("out.xlsx", dtype={"id": str})
    assert [dtype.kind for dtype in filled.dtypes[1:]] == ["f", "i", "b"]
    assert_frame_equal(filled[3:], table[3:], check_dtype=False)


def test_an_array(run):
    X = np.random.default_rng(0).normal(size=(50, 1)) * [1, 2, 3]
    X[0, 0] = np.nan
    np.save("in.npy", X)
    run("impute in.npy -o out.npy")
    np.testing.assert_allclose(np.load("out.npy"), bm.impute(X).filled())


def test_a_stray_word_is_traced_to_its_line_and_a_code_can_be_a_gap(run, survey):
    survey.loc[9, "age"] = "refused"
    survey.to_csv("survey.csv", index=False)
    assert "survey.csv, line 11, column age: 'refused'" in run("impute survey.csv", code=1).output
    run("impute survey.csv --missing refused --exclude score -o out.csv")
    assert cells("out.csv").age[9].isdecimal()
    assert cells("out.csv").score.equals(survey.score)


def test_only_a_slip_in_a_level_is_warned_of(run):
    lines = [f"{k},{k % 7 or ''},{'Yes' if k == 5 else ('no', 'yes')[k % 2]}," for k in range(20)]
    (warning,) = run("impute -", stdin="\n".join(["a,b,smoker,", *lines])).stderr.splitlines()
    assert "lines 3 and 7: 'yes' and 'Yes'" in warning


def test_words_above_words_are_names_and_a_scale_may_end_in_a_sign(run):
    words = "".join(f"{'abcdef'[k]},{'xy'[k % 2] if k else ''}\n" for k in range(6))
    assert json.loads(run("impute - --json", stdin="genus,kind\n" + words).stdout)["shape"] == [6, 2]
    rows = "".join(f"{k % 3 + k / 100},{('0', '1', '2+')[k % 3]}\n" for k in range(60))
    assert run("impute - -o -", stdin=f"x,children\n{rows}2.3,\n").stdout.endswith("2.3,2+\n")


@pytest.mark.parametrize("label", ["when", None])
def test_a_file_s_dates_order_its_rows_unless_told_not_to(run, tmp_path, label):
    walk = np.random.default_rng(0).normal(size=(150, 2)).cumsum(axis=0).round(2)
    table = pd.DataFrame(walk, pd.date_range("2024", periods=150, name=label), ["a", "b"])
    table.iloc[5::10] = np.nan
    table.to_csv(tmp_path / "days.csv")
    facts = json.loads(run("impute days.csv -o out.csv --json --model m.bmfast").stdout)
    assert facts["order"].startswith("rows, by")
    assert np.abs(pd.read_csv("out.csv", index_col=0) - walk).max(axis=None) < 2.5
    run("predict m.bmfast days.csv -o again.csv")
    assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("out.csv"))
    assert json.loads(run("impute days.csv --json --ordered no").stdout)["order"] == "none"
