"""The commands pca and rpca."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bmfast as bm


@pytest.fixture
def measured(tmp_path):
    """The tables in con.csv and unc.csv. The second file has another order and another dialect."""
    rng = np.random.default_rng(0)
    labels = {"index": pd.Index([f"day {k}" for k in range(30)], name="date"), "columns": list("abcdef")}
    sigma = pd.DataFrame(0.1 * rng.lognormal(size=(30, 6)), **labels)
    data = 4 + rng.normal(size=(30, 2)) @ rng.normal(size=(2, 6)) + sigma * rng.normal(size=(30, 6))
    data.iloc[3, 1] = np.nan
    data.to_csv(tmp_path / "con.csv")
    sigma.iloc[::-1, ::-1].to_csv(tmp_path / "unc.csv", sep=";", decimal=",")
    return data, sigma


def test_pca_writes_what_the_call_gives(run, measured):
    files = "-o fit.csv --scores s.csv --components c.csv --model m --plot p.png"
    facts = json.loads(run(f"pca con.csv --sigma unc.csv --rank 2 --json {files}").stdout)
    fit = bm.weighted_pca(measured[0], sigma=measured[1], rank=2)
    assert (facts["rank"], facts["certified"], facts["observed"]) == (2, False, 179)
    assert facts["chi_squared"] == pytest.approx(fit.chi_squared)
    pd.testing.assert_frame_equal(pd.read_csv("fit.csv", index_col=0), fit.low_rank(), atol=1e-4)
    assert_allclose(pd.read_csv("s.csv", index_col="date").loc[fit.row_labels], fit.scores, atol=1e-4)
    expected = np.column_stack([fit.components.T, fit.mean])
    assert_allclose(pd.read_csv("c.csv", index_col="feature")[["PC1", "PC2", "mean"]], expected, atol=1e-4)
    assert_allclose(bm.load("m").scores, fit.scores, atol=1e-4)


def test_columns_are_picked_in_both_files(run, measured):
    data, sigma = (frame[list("bcd")] for frame in measured)
    facts = json.loads(run("pca con.csv --sigma unc.csv --columns '[b-d]' --lam 3 --json").stdout)
    assert facts["objective"] == pytest.approx(bm.weighted_pca(data, sigma=sigma, lam=3).objective)
    np.save("x.npy", data)
    assert "no effect on x.npy" in run("pca x.npy --rank 1 --labels a").stderr


def test_pca_says_what_is_proven(run, measured):
    assert "Not proven" in run("pca con.csv --sigma unc.csv --rank 2").stdout
    assert json.loads(run("pca con.csv --sigma unc.csv --lam auto --json --plot p.svg").stdout)["certified"]


def test_weights_without_labels_go_by_position(run, measured):
    data, sigma = measured
    np.savez("both.npz", flux=data, ivar=sigma**-2)
    (sigma**-2).to_csv("bare.csv", header=False, index=False)
    expected = bm.weighted_pca(data, sigma=sigma, lam=3).objective
    for files in ("both.npz:flux --weights both.npz:ivar", "con.csv --weights bare.csv"):
        assert json.loads(run(f"pca {files} --lam 3 --json").stdout)["objective"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("pca con.csv", 2, "Give a --rank"),
        ("pca con.csv --rank 7", 1, "--rank 7 is more than a 30 x 6 matrix"),
        ("pca con.csv --rank 1 --sigma unc.csv --weights unc.csv", 2, "not both"),
        (
            "pca con.csv --rank 1 --sigma short.csv",
            1,
            "short.csv holds 29 x 6 numbers, but con.csv holds 30 x 6",
        ),
        ("pca con.csv --rank 1 --sigma bad.csv", 1, "bad.csv: row 'day 4', column 'c' has the error bar -1"),
        ("pca con.csv --rank 1 --sigma unc.csv --scores unc.csv", 1, "also an input"),
        ("pca con.csv --rank 1 --psd", 1, "--psd needs a square matrix"),
        ("rpca con.csv -o a.csv --outliers a.csv", 1, "another output"),
        ("rpca stack.npy --outliers a.csv", 1, "End it with .npy or .npz"),
    ],
)
def test_refusals(run, measured, line, code, message):
    sigma = measured[1]
    sigma[1:].to_csv("short.csv")
    sigma.mask(sigma == sigma.iloc[4, 2], -1).to_csv("bad.csv")
    np.save("stack.npy", np.ones((3, 4, 5)))
    assert message in run(line, code).stderr


def test_rpca_takes_a_stack_of_frames(run):
    background = np.random.default_rng(0).integers(50, 150, (12, 16), dtype=np.uint8)
    frames = np.repeat(background[None], 40, axis=0)
    frames[np.arange(40), np.arange(40) % 12, np.arange(40) % 16] = 255
    np.savez("clip.npz", frames=frames)
    facts = json.loads(run("rpca clip.npz -o back.npy --outliers front.npy --plot p.png --json").stdout)
    assert (facts["certified"], facts["outlier_share"]) == (True, pytest.approx(1 / 192))
    assert_allclose(np.load("back.npy"), np.broadcast_to(background, frames.shape), atol=0.5)
    assert_allclose(np.load("back.npy") + np.load("front.npy"), frames)


def test_rpca_keeps_a_tables_labels_and_gaps(run, measured):
    run("rpca con.csv -o low.csv --outliers out.csv --scores s.csv --plot p.png")
    low, out = (pd.read_csv(name, index_col=0) for name in ("low.csv", "out.csv"))
    assert low.notna().all(axis=None)
    pd.testing.assert_frame_equal(low + out, measured[0])


@pytest.mark.parametrize("command", ["pca --rank 1", "rpca"])
def test_a_long_table_is_not_taken_for_one_feature(run, tables, command):
    assert "only one column of data" in run(f"{command} long.csv", code=1).stderr
