import json
from pathlib import Path

import numpy as np
import pytest

import bmfast as bm

# Maximise 2 Y12 with tr Y = 3.
PROGRAM = "1\n1\n2\n3\n0 1 1 2 1\n1 1 1 1 1\n1 1 2 2 1\n"


def test_maxcut(run):
    result = run(
        "maxcut - -o cut.csv --model fit --plot fit.png --json", stdin="source,target\nhub,a\nhub,b\n"
    )
    facts = json.loads(result.stdout)
    assert (facts["cut_value"], facts["edges"], facts["certified"]) == (2, 2, True)
    assert 2 <= facts["upper_bound"] <= 2.0002
    assert Path("cut.csv").read_text().split() == ["vertex,side", "a,1", "b,1", "hub,-1"]
    assert bm.load("fit").vertices.tolist() == ["a", "b", "hub"] and Path("fit.png").stat().st_size


def test_sdp_reports_in_the_files_signs(run):
    Path("p.dat-s").write_text(PROGRAM)
    facts = json.loads(run("sdp p.dat-s -o U.npy --model fit --plot fit.png --json").stdout)
    assert facts["certified"] and facts["infeasibility"] <= 1e-4 and 3 <= facts["upper_bound"] <= 3.001
    assert [facts["objective"], *facts["multipliers"]] == pytest.approx([3, 1], rel=1e-3)
    np.testing.assert_allclose(np.load("U.npy") @ np.load("U.npy").T, 1.5, rtol=1e-2)
    assert bm.load("fit").objective == facts["objective"] and facts["method"] == "interior"
    assert json.loads(run("sdp p.dat-s --method factored --json").stdout)["method"] == "factored"


def test_an_infeasible_program_is_not_certified(run):
    Path("p.dat-s").write_text(PROGRAM.replace("\n3\n", "\n-3\n"))
    result = run("sdp p.dat-s --plot fit.png -o U.csv")
    assert "no (diverged)" in result.stdout and "infeasible" in result.stderr


def test_a_fault_names_its_line(run):
    Path("p.dat-s").write_text(PROGRAM + "1 1 3 3 1\n")
    assert "p.dat-s, line 8" in run("sdp p.dat-s", code=1).stderr
