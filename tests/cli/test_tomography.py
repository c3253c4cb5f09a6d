import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmfast as bm
from pauli_reference import measure, random_state

RHO = random_state(3, 1)
COUNTS = measure(RHO, 500)
LINES = [(basis, bits, n) for basis, row in COUNTS.items() for bits, n in row.items()]


def write(header, pattern):
    Path("counts.csv").write_text(header + "".join(pattern.format(*line) for line in LINES))


def test_every_output(run):
    write("basis,outcome,count\n", "{},{},{}\n")
    np.save("target.npy", RHO)
    facts = json.loads(
        run("tomography counts.csv --target target.npy --json -o rho.csv --model m --plot p.png").stdout
    )
    fit = bm.load("m")
    assert facts["certified"]
    assert facts["fidelity"] == fit.fidelity(RHO) > 0.98
    assert (facts["qubits"], facts["shots"], facts["bases"]) == (3, 13_500, 27)
    table = pd.read_csv("rho.csv", dtype={"row": str, "column": str}).set_index(["row", "column"])
    assert complex(*table.loc["001", "110"]) == pytest.approx(fit.density_matrix()[1, 6])
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("header", "pattern", "flags"),
    [
        ("", "{},{},{}\n", ""),
        ("", "{} {} {}\r\n", ""),
        ("Run 7\n\nCounts;Setting;Bitstring;note\n", "{2};{0};{1};ok\n", ""),
        ("a\tb\tc\n", "{1}\t{2}\t{0}\n", "--columns c,a,b"),
    ],
)
def test_other_forms_give_the_same_state(run, header, pattern, flags):
    write(header, pattern)
    run(f"tomography counts.csv -o rho.npy {flags}")
    np.testing.assert_array_equal(np.load("rho.npy"), bm.tomography(COUNTS).density_matrix())


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("XI,1\nIZ,-1\n", ""),
        ("pauli,expectation,sigma\nXI,1,0.1\nIZ,-1,0.2\n", ""),
        ("XI,1,0.1\nIZ,-1,0.2\n", "--expectations"),
    ],
)
def test_expectations(run, text, flags):
    run(f"tomography - -o rho.npy {flags}", stdin=text)
    np.testing.assert_allclose(
        np.load("rho.npy"), np.kron([[0.5, 0.5], [0.5, 0.5]], [[0, 0], [0, 1]]), atol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "basis,outcome,count\nXX,00,5\nXX,01,-5\n",
            "line 3: the count of outcome '01' of basis 'XX' is negative",
        ),
        (
            "basis,outcome,count\nXX,00,5\nXX,11,5\nXW,01,5\n",
            "line 4: the basis 'XW' has the unknown character 'W'",
        ),
        ("basis,outcome,count\nXX,10,5\nXX,1,5\n", "leading zeros"),
        ("basis,outcome,count\nXX,10,5\nXX,11,\n", "line 3"),
        ("basis,outcome\nXX,01\nXY,00\n", "needs the columns"),
        ("basis,count\nXX,1\nXY,0\n", "needs the columns"),
        ("XX,00,5,1\nXX,01,5,1\n", "--columns"),
        (f"basis,outcome,count\n{'Z' * 30},{'0' * 30},5\n", "30 qubits"),
    ],
)
def test_bad_files_are_refused_by_name(run, text, message):
    assert message in run("tomography -", code=1, stdin=text).stderr


def test_a_wrong_target_is_refused(run):
    write("", "{},{},{}\n")
    np.save("target.npy", [1, 0])
    assert (
        "target.npy: A state of 3 qubits" in run("tomography counts.csv --target target.npy", code=1).stderr
    )
