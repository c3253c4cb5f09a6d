import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import bmfast as bm


@pytest.mark.parametrize("name", ["wide.csv", "long.csv"])
def test_fills_a_table_with_no_option(run, tables, name):
    _, seen = tables
    result = run(f"complete {name} -o out.csv --plot fit.png")
    for label in ("shape", "lam", "rank", "held-out error", "gap", "time", f"{name[:4]} table"):
        assert label in result.stdout
    assert ["certified", "yes"] in [line.split() for line in result.stdout.splitlines()]
    filled = pd.read_csv("out.csv", dtype={"who": str}).set_index("who")
    np.testing.assert_array_equal(filled.where(seen.notna()), seen)
    np.testing.assert_allclose(filled, bm.complete(seen).filled(), atol=1e-6)
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_a_file_with_times_fills_its_blackouts_from_their_neighbours(run):
    truth = np.cumsum(np.random.default_rng(0).normal(size=(400, 5)), axis=0)
    table = pd.DataFrame(truth.copy(), pd.date_range("2024", periods=400, name="day"), list("abcde"))
    table.iloc[5:-5:10] = np.nan
    table[::-1].to_csv("days.csv")
    facts = json.loads(run("complete days.csv -o out.csv --json").stdout)
    assert facts["certified"] and facts["span"] > 0 and facts["order"].startswith("rows")
    filled = pd.read_csv("out.csv", index_col="day")[::-1].to_numpy()
    assert np.std(filled - truth) < 1.1 * np.std(table.interpolate().to_numpy() - truth)
    assert "order" not in json.loads(run("complete days.csv --ordered no --json").stdout)


def test_every_form_has_the_optimum_of_the_python_call(run, tables):
    _, seen = tables
    values = seen.to_numpy()
    cells = np.nonzero(~np.isnan(values))
    np.save("x.npy", values)
    scipy.io.mmwrite("x.mtx", scipy.sparse.coo_array((values[cells], cells)))
    fit = bm.complete(values, lam=2.0, offsets=False, count_weighting=0, tol=1e-7)
    for name in ("wide.csv", "long.csv", "x.npy", "x.mtx", "-"):
        line = f"complete {name} --lam 2 --no-offsets --count-weighting 0 --tol 1e-7 --json -o out.npy"
        facts = json.loads(run(line, stdin=Path("long.csv").read_bytes()).stdout)
        assert (facts["shape"], facts["observed"]) == ([30, 12], len(cells[0]))
        assert (facts["lam"], facts["rank"], facts["certified"]) == (2, fit.rank, True)
        assert facts["objective"] == pytest.approx(fit.objective, rel=1e-6)
        assert facts["lower_bound"] <= fit.objective and facts["gap"] <= 1e-7
        np.testing.assert_allclose(np.load("out.npy"), fit.filled(), atol=1e-4)


def test_the_table_can_take_standard_output(run, tables):
    result = run("complete wide.csv --lam 1 --clip 2,4 -o -")
    assert result.stdout.startswith("who,a,b,c") and len(result.stdout.splitlines()) == 31
    assert "certified" in result.stderr


def test_faults_in_observations_name_lines_and_flags(run):
    Path("r.csv").write_text("user,film,rating\n17,260,4\n\n17,1,-3\n5,1,2\n17,260,5\n")
    message = run("complete r.csv", code=1).stderr
    assert message.startswith("Error: r.csv, lines 2 and 6: ") and message.count("\n") == 1
    assert "--duplicates mean" in message
    assert "r.csv, line 4" in run("complete r.csv --duplicates last --loss poisson", code=1).stderr
    assert json.loads(run("complete r.csv --duplicates mean --lam 1 --json").stdout)["observed"] == 3


def test_a_rule_for_duplicates_cannot_act_on_a_wide_table(run, tables):
    assert "--duplicates has no effect" in run("complete wide.csv --lam 1 --duplicates mean --model m").stderr
    assert "m is a saved model" in run("complete m", code=1).stderr


def test_warnings_are_plain_lines(run, tables):
    tables[1].assign(z=np.nan).to_csv("wide.csv")
    (line,) = run("complete wide.csv --lam 1").stderr.splitlines()
    assert line.startswith("Warning: ") and "'z'" in line and "--empty keep" in line


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("-o absent/out.csv", 1, "cannot write absent/out.csv: its folder does not exist"),
        ("--model .", 1, "folder"),
        ("--plot fit.doc", 1, "picture format"),
        ("-o ./wide.csv", 1, "also an input"),
        ("-o x.csv --model x.csv", 1, "another output"),
        ("-o - --json", 2, "Standard output"),
        ("--lam -1", 2, "--lam"),
        ("--tol nan", 2, "--tol"),
        ("--clip 5", 2, "LOW,HIGH"),
        ("--encoding klingon", 2, "encoding"),
        ("--layout long --labels who", 1, "--labels is for a wide table"),
        ("--columns a,b,c,d", 1, "add --layout wide"),
        ("--weights a", 1, "a file of its shape, not a column"),
        ("--weights w.csv -o w.csv", 1, "also an input"),
    ],
)
def test_bad_options_are_reported_before_the_solve(run, tables, monkeypatch, options, code, message):
    monkeypatch.setattr(bm, "complete", lambda *args, **kwargs: pytest.fail("the solve began"))
    assert message in run(f"complete wide.csv {options}", code=code).stderr


def test_an_output_too_large_is_refused_before_the_solve(run):
    Path("x.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1000000 1000000 1\n1 1 1\n")
    assert "Pass --model instead of -o" in run("complete x.mtx -o out.csv", code=1).stderr


def test_the_size_of_a_dense_output_is_said_first(run, monkeypatch):
    Path("x.mtx").write_text("%%MatrixMarket matrix coordinate real general\n3000 2000 1\n1 1 1\n")
    monkeypatch.setattr(bm, "complete", lambda *args, **kwargs: signal.raise_signal(signal.SIGINT))
    assert "all 3,000 x 2,000 cells, about 48 MB" in run("complete x.mtx -o out.npy", code=130).stderr


@pytest.mark.parametrize("choice", ["b:e", "'[b-e]'", "b,c,d,e --layout wide", "a:e --labels who,a"])
def test_only_the_chosen_columns_are_filled(run, tables, choice):
    run(f"complete wide.csv --lam 1 --columns {choice} -o out.csv")
    expected = tables[1].copy()
    expected[list("bcde")] = bm.complete(expected[list("bcde")], lam=1).filled()
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0), expected, atol=1e-6)


def test_weights_in_every_form(run, tables):
    seen = tables[1]
    weights = seen * 0 + np.random.default_rng(1).uniform(0.2, 5, seen.shape)
    long = pd.DataFrame({"stars": seen.stack(), "weight": weights.stack()}).dropna()
    for name, part in (("long.csv", long), ("a.csv", long[::2]), ("b.csv", long[1::2])):
        part.to_csv(name)
    weights.iloc[::-1, ::-1].to_csv("w.csv")
    for name, frame in (("x.mtx", seen), ("w.mtx", weights)):
        scipy.io.mmwrite(name, scipy.sparse.coo_array(frame.fillna(0).to_numpy()))
    expected = bm.complete(seen, weights=weights, lam=2).objective
    for files in ("long.csv", "a.csv b.csv", "wide.csv", "x.mtx"):
        source = {"wide.csv": "w.csv", "x.mtx": "w.mtx"}.get(files, "weight")
        facts = json.loads(run(f"complete {files} --weights {source} --lam 2 --json").stdout)
        assert facts["objective"] == pytest.approx(expected, rel=2e-4)
    (-weights).to_csv("w.csv")
    assert run("complete wide.csv --weights w.csv", code=1).stderr.startswith("Error: w.csv: ")


def test_a_full_disk_leaves_the_earlier_file(run, tables, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    result = run("complete wide.csv --lam 1 -o out.csv", code=1)
    assert result.stderr == "Error: cannot write out.csv: No space left on device\n"
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["long.csv", "out.csv", "wide.csv"]


def test_ctrl_c_writes_new_files_only(run, tables, monkeypatch):
    def press(*_):
        signal.raise_signal(signal.SIGINT)

    complete = bm.complete
    monkeypatch.setattr(bm, "complete", lambda *args, **kwargs: complete(*args, **kwargs, callback=press))
    Path("out.csv").write_text("earlier")
    facts = json.loads(run("complete wide.csv --lam 1 -o out.csv --model m --json", code=130).stdout)
    assert (facts["status"], facts["certified"]) == ("interrupted", False)
    assert Path("out.csv").read_text() == "earlier"
    assert bm.load("m").status == "interrupted"
    monkeypatch.setattr(bm, "complete", lambda *args, **kwargs: press())
    assert run("complete wide.csv", code=130).stderr == "Interrupted.\n"


def test_as_a_program(tmp_path):
    line = [sys.executable, "-m", "bmfast", "complete", "absent.csv"]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "Error: cannot read absent.csv: No such file or directory\n"


def test_a_workbook_that_cannot_be_finished_gives_one_message(tables, tmp_path):
    line = f"ulimit -f 2; '{sys.executable}' -B -m bmfast complete wide.csv --lam 1 -o out.xlsx"
    result = subprocess.run(["bash", "-c", line], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "Error: cannot write out.xlsx: File too large\n")
    assert sorted(os.listdir(tmp_path)) == ["long.csv", "wide.csv"]


def test_several_files_are_one_long_table_and_share_its_checkpoint(run, tables):
    header, *lines = Path("long.csv").read_text().splitlines(keepends=True)
    for name, part in (("a.csv", lines[1::2]), ("b.csv", []), ("c.csv", lines[::2])):
        Path(name).write_text("".join([header, *part]))
    whole = json.loads(run("complete long.csv --lam 1 --json --checkpoint k").stdout)
    parts = json.loads(run("complete a.csv b.csv c.csv --lam 1 --json --checkpoint k").stdout)
    assert parts["objective"] == pytest.approx(whole["objective"], rel=1e-4)
    assert "other data" in run("complete a.csv --lam 1 --checkpoint k", code=1).stderr
    assert "also an input" in run("complete a.csv --checkpoint a.csv", code=1).stderr
    assert "named twice" in run("complete a.csv ./a.csv", code=1).stderr
    assert "looks wide" in run("complete a.csv wide.csv", code=1).stderr
    assert "--model" in run("complete a.csv c.csv -o out.csv", code=2).stderr
    Path("b.csv").write_text("what,who,stars\na,100,1\n")
    assert "The parts differ" in run("complete a.csv b.csv", code=1).stderr


def test_columns_mean_what_they_do_in_python(run, tables):
    frame = tables[1].reset_index().assign(year=2000 + np.arange(30) % 5, plot_id=np.arange(30) % 7 + 100)
    frame.to_csv("more.csv", index=False)
    run("complete more.csv --lam 1 -o out.csv")
    expected = bm.complete(frame, lam=1).filled()
    pd.testing.assert_frame_equal(
        pd.read_csv("out.csv", dtype={"who": str}), expected, atol=1e-6, check_names=False, check_dtype=False
    )
    assert json.loads(run("complete more.csv --lam 1 --standardize --columns a: --json").stdout)["shape"] == [
        30,
        14,
    ]


def test_a_code_is_refused_until_named_and_a_wild_cell_is_listed(run, tables):
    seen = tables[1].fillna(-999)
    seen.loc["004", "c"] = 3000
    seen.to_csv("coded.csv")
    for options in ("", "--missing skipped"):
        assert "--missing -999" in run(f"complete coded.csv {options}", code=1).output
    assert (
        "1 set aside: 3000 (row 004, column c)" in run("complete coded.csv --missing -999 -o out.csv").output
    )
    filled = pd.read_csv("out.csv", index_col=0)
    assert filled.to_numpy().min() > -20
    assert filled.loc[4, "c"] == 3000
