import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from scipy.spatial.distance import cdist

import bmfast as bm

NAMES = ["007", "7", "NA", "$x$", "e", "f"]
POINTS = np.random.default_rng(0).random((6, 2))
TABLE = pd.DataFrame(cdist(POINTS, POINTS), NAMES, NAMES)


def test_pairs_and_anchors_to_every_output(run):
    lines = [f"{a},{b},{TABLE.loc[a, b]},2\n" for a, b in itertools.combinations(NAMES, 2)]
    Path("d.csv").write_text("from,to,distance,w\n" + "".join(lines) + "e,f,9,0\n")
    pd.DataFrame(POINTS[:3], NAMES[:3], ["x", "y"]).to_csv("known.csv", sep=";", index_label="point")
    line = "localize d.csv --dim 2 --anchors known.csv --weights w -o out.csv --plot p.png --model m --json"
    facts = json.loads(run(line).stdout)
    found = pd.read_csv("out.csv", dtype={"point": str}, keep_default_na=False, index_col="point")
    np.testing.assert_allclose(found.loc[NAMES], POINTS, atol=1e-6)
    np.testing.assert_allclose(bm.load("m").positions, found)
    assert (facts["points"], facts["anchors"], facts["distances"]) == (6, 3, 15)
    assert "lifted program" in facts["message"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("size", [3, 4, 6])
@pytest.mark.parametrize(
    "form", ["labelled", "closed", "bare", "header", "numbered", "lower", "npy", "mtx", "long"]
)
def test_every_form_gives_the_distances_back(run, form, size):
    table = pd.DataFrame(TABLE.to_numpy()[:size, :size], list("abcdef")[:size], list("abcdef")[:size])
    path = f"d.{form if form in ('npy', 'mtx') else 'csv'}"
    upper = np.triu(np.ones((size, size), bool), 1)
    {
        "labelled": lambda: table.to_csv(path),
        "closed": lambda: table.to_csv(path, lineterminator=",\n"),
        "bare": lambda: table.to_csv(path, header=False, index=False, sep=" "),
        "header": lambda: table.to_csv(path, index=False, sep=";", decimal=","),
        "numbered": lambda: pd.DataFrame(table.to_numpy()).to_csv(path),
        "lower": lambda: table.where(upper.T).to_csv(path),
        "npy": lambda: np.save(path, table),
        "mtx": lambda: scipy.io.mmwrite(path, scipy.sparse.coo_array(table.to_numpy())),
        "long": lambda: (
            pd.DataFrame(table.to_numpy()).where(upper).stack().dropna().to_csv(path, header=False)
        ),
    }[form]()
    run(f"localize {path} --dim 2 -o out.npy")
    np.testing.assert_allclose(cdist(np.load("out.npy"), np.load("out.npy")), table, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("from,to,distance\na,b,1\nb,c,-2\n", "", "line 3: the distance from 'b' to 'c' is -2"),
        ("from,to,distance\na,b,1\nb,c,2\n", "--anchors known.csv", "has 2 columns, but needs a point and 2"),
        ("0,1,2,3,4,5\n1,0,2,3,4,5\n1,0,2,3,4,5\n", "--layout wide", "is not square"),
        ("x,a,b,c,d,e\na,0,1,2,3,4\nb,1,0,2,3,4\nc,2,2,0,3,4\n", "", "is not square"),
    ],
)
def test_bad_files_are_refused_by_name(run, text, flags, message):
    Path("known.csv").write_text("a,0\nb,1\n")
    assert message in run(f"localize - --dim 2 {flags}", code=1, stdin=text).stderr
