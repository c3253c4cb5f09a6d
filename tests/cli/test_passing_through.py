"""Columns that a command does not fill come back exactly, from and to every format."""

import datetime
import decimal
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bmfast as bm
from bmfast._io import ReadOptions, as_cases, read

N = 60
TRAIT = np.random.default_rng(0).normal(size=N)
GAP, THIRD = np.arange(N) % 10 == 3, np.digitize(TRAIT, [-0.43, 0.43])
IDS = [None if k == 5 else 2**60 + k for k in range(N)]
MEASURES = {"a": TRAIT, "b": np.where(np.arange(N) % 7 == 0, np.nan, 2 * TRAIT)}


def cells(path):
    """Each column of a file as text, by other libraries."""
    if path.endswith(".parquet"):
        columns = pq.read_table(path).to_pydict()
    elif path.endswith(".xlsx"):
        columns = {
            name: rest for name, *rest in zip(*openpyxl.load_workbook(path).active.values, strict=True)
        }
    else:
        columns = pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("list")
    return {name: ["" if cell is None else str(cell) for cell in column] for name, column in columns.items()}


@pytest.mark.parametrize("command", ["impute", "complete --lam 1 --standardize --layout wide"])
@pytest.mark.parametrize(("source", "target"), ["pc", "px", "pp", "cp", "cx", "xc", "xp"])
def test_identifiers_and_text(run, command, source, target):
    source, target = (
        name + {"p": ".parquet", "c": ".csv", "x": ".xlsx"}[kind]
        for name, kind in (("in", source), ("out", target))
    )
    kept = {
        "order_id": IDS,
        "zip": [f"{k:05}" for k in range(N)],
        "phone": [f"+4712345{k:03}" for k in range(N)],
        "note": ["n/a" if k == 4 else f"night {k} 00:00:00" for k in range(N)],
    }
    pq.write_table(pa.table(MEASURES | kept), "in.parquet")
    text = pd.DataFrame(MEASURES | {name: cells("in.parquet")[name] for name in kept})
    text.to_csv("in.csv", index=False)
    text.to_excel("in.xlsx", index=False)
    run(f"{command} {source} -o {target}")
    out = cells(target)
    assert [out[name] for name in kept] == [text[name].tolist() for name in kept]
    assert list(map(float, out["a"])) == list(map(float, cells(source)["a"])) and "" not in out["b"]


def test_arrows_types(run):
    prices = [None if gap else decimal.Decimal(f"{x:.2f}") for gap, x in zip(GAP, TRAIT, strict=True)]
    table = pa.table(
        MEASURES
        | {
            "tags": pa.array([[(f"k{k}", k)] for k in range(N)], pa.map_(pa.string(), pa.int64())),
            "born": [datetime.date(1850, 3, 1) + datetime.timedelta(k) for k in range(N)],
            "price": pa.array(prices, pa.decimal128(9, 2)),
            "code": pa.array(np.array(["10", "30", "20"])[THIRD], mask=GAP),
        }
    )
    pq.write_table(table, "in.parquet")
    run("impute in.parquet -o out.parquet --model m")
    out = pq.read_table("out.parquet")
    assert bm.load("m").filled().price.tolist() == out["price"].to_pylist()
    assert out.select(["tags", "born"]).equals(table.select(["tags", "born"]))
    assert out["price"].filter(~GAP).equals(table["price"].filter(~GAP)) and not out["price"].null_count
    assert set(out["code"].to_pylist()) == {"10", "20", "30"}
    assert len(pd.read_parquet("out.parquet")) == N
    run("impute in.parquet -o out.xlsx")
    assert cells("out.xlsx")["born"][0] == "1850-03-01"


@pytest.mark.parametrize(
    ("labels", "missing", "expected"),
    [
        ({1: "low", 2: "mid", 9: "refused"}, (), ["low", "mid", "refused"]),
        ({1: "low", 2: "mid", 9: "refused"}, ("9",), ["low", "mid"]),
        ({1: "low", 9: "refused"}, ("refused",), [1, 2]),
        ({1: "low", 2: "low", 9: "high"}, (), ["low (1)", "low (2)", "high"]),
    ],
)
def test_statas_labels(tmp_path, labels, missing, expected):
    pd.DataFrame({"q": [1, 2, 9] * 2}).to_stata(
        tmp_path / "a.dta", write_index=False, value_labels={"q": labels}
    )
    column = as_cases(read(tmp_path / "a.dta", ReadOptions(missing)))["q"]
    assert column.dropna().tolist() == expected * 2
    assert not getattr(column.dtype, "ordered", False)


@pytest.mark.parametrize(("option", "name"), [("--draws 2", "out-2.csv"), ("--interval 0.9", "out-low.csv")])
def test_a_file_that_was_not_named_is_spared(run, option, name):
    pd.DataFrame(MEASURES).to_csv("in.csv", index=False)
    Path(name).write_text("wave 2")
    assert "--replace" in run(f"impute in.csv -o out.csv {option}", code=1).stderr
    assert Path(name).read_text() == "wave 2" and not Path("out.csv").exists()
    run(f"impute in.csv -o out.csv {option} --replace")
    assert len(pd.read_csv(name)) == N


@pytest.mark.parametrize("name", ["PatientNo", "order_no", "account", "SEQN", "ID2"])
def test_the_summary_names_the_identifiers_that_pass_through(run, tables, name):
    numbers = np.random.default_rng(0).permutation(10**5)[:30]
    tables[0].assign(**{name: numbers}).to_csv("ids.csv")
    facts = json.loads(run("pca ids.csv --rank 2 --json").stdout)
    assert facts["passed_through"] == ["who", name] and facts["shape"] == [30, 12]


@pytest.mark.parametrize("files", ["both.csv", "first.csv second.csv"])
def test_an_identifier_written_as_a_float_is_the_same_label(run, tables, files):
    long = pd.read_csv("long.csv")
    first, second = long[::2], long[1::2].astype({"who": float})
    first.to_csv("first.csv", index=False)
    second.to_csv("second.csv", index=False)
    pd.concat([first.astype(str), second.astype(str)]).to_csv("both.csv", index=False)
    assert json.loads(run(f"complete {files} --lam 1 --json").stdout)["shape"] == [30, 12]


@pytest.mark.parametrize("spelling", ["{}%", "${}", "{},5"])
def test_python_says_that_formatted_numbers_are_left_out(tables, spelling):
    with pytest.warns(UserWarning, match="'share' passes through"):
        bm.weighted_pca(tables[0].assign(share=[spelling.format(k) for k in range(30)]), rank=1)


@pytest.mark.parametrize("target", ["out.csv", "out.xlsx"])
def test_long_lists_and_fine_times_keep_every_digit(run, target):
    vectors = np.random.default_rng(0).normal(size=(N, 3)).tolist()
    times = pd.date_range("2024-01-01 00:00:00.123456", periods=N, freq="s")
    pq.write_table(
        pa.table(MEASURES | {"vector": vectors, "when": times, "ok": pa.array(TRAIT > 0, mask=GAP)}),
        "in.parquet",
    )
    run(f"pca in.parquet --columns a,b --rank 1 -o {target}")
    assert list(map(json.loads, cells(target)["vector"])) == vectors
    assert pd.to_datetime(cells(target)["when"]).equals(times)
    if target == "out.xlsx":
        assert openpyxl.load_workbook(target).active["E2"].value is True


def test_a_model_with_arrows_dates_for_labels(run):
    days = [datetime.date(2024, 1, 1 + k // 3) for k in range(N)]
    fit = bm.complete(pa.table({"row": days, "column": list("abc") * (N // 3), "value": TRAIT}), lam=0.1)
    fit.save("m")
    out = run("predict m - --no-header", stdin="2024-01-02,a\n").stdout
    assert float(out.split(",")[-1]) == pytest.approx(fit.predict(days[3], "a"))
