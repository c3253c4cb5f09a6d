"""A labelled input is read by label in every job, and its labels come back."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bmfast as bm

NAMES = list("abcde")
POINTS = np.array([[0, 0], [4, 0], [0, 3], [4, 3], [1, 1.5]])
DISTANCES = pd.DataFrame(np.linalg.norm(POINTS[:, None] - POINTS, axis=2), NAMES, NAMES)
ANCHORS = dict(zip("abc", POINTS, strict=False))
LINES = DISTANCES.where(np.tri(5, k=-1, dtype=bool)).stack().dropna().rename("d").reset_index()
COUNTS = {"X": {"0": 90, "1": 10}, "Y": {"0": 51, "1": 49}, "Z": {"1": 100}}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.frozensets(st.integers(0, 5), min_size=2, max_size=2), min_size=1), st.randoms())
def test_a_cross_tabulation_is_the_graph_of_its_pairs(edges, random):
    ends = np.array([random.sample(sorted(edge), 2) for edge in edges])
    try:
        fit = bm.maxcut(pd.crosstab(ends[:, 0], ends[:, 1]))
    except ValueError as error:
        assert "give both sides all the labels" in str(error)
        return
    side = dict(zip(fit.vertices, fit.cut, strict=True))
    assert (fit.edges, fit.cut_value) == (len(edges), sum(side[i] != side[j] for i, j in ends))
    assert fit.upper_bound >= max(sum((k >> i ^ k >> j) & 1 for i, j in ends) for k in range(32)) - 1e-9


@pytest.mark.parametrize(
    "form",
    [
        lambda table: table.iloc[:, ::-1],
        lambda table: table.reset_index(drop=True),
        lambda table: pa.Table.from_pandas(table.iloc[:, ::-1].reset_index()),
        lambda table: table.where(np.tri(5, k=-1, dtype=bool)).iloc[1:, :-1],
    ],
)
def test_square_tables_in_any_order(form, tmp_path):
    bm.maxcut(form(DISTANCES)).save(tmp_path / "cut")
    cut = bm.load(tmp_path / "cut")
    assert sorted(cut.vertices) == NAMES and cut.cut_value == pytest.approx(
        bm.maxcut(DISTANCES.to_numpy()).cut_value
    )
    fit = bm.localize(form(DISTANCES), dim=2, anchors=ANCHORS)
    np.testing.assert_allclose(fit.positions[np.argsort(fit.labels)], POINTS, atol=1e-4)


def test_numbers_that_a_file_turned_into_text_are_the_same_labels():
    table = pd.read_csv(io.StringIO(",30,20,10\n10,0,1,0\n20,2,0,1\n30,0,2,0\n"), index_col=0)
    fit = bm.maxcut(table)
    assert (fit.vertices.tolist(), fit.cut_value) == ([10, 20, 30], 3)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (DISTANCES.rename(columns={"c": "C"}), "a row 'c' but no such column, and a column 'C'"),
        (DISTANCES + np.tri(5), "from 'a' to 'b' weighs 4, but the edge back weighs 5"),
        (DISTANCES.set_axis(list("aacde")), "two rows for 'a'"),
        (LINES, "must be square"),
    ],
)
def test_tables_that_are_no_graph(table, message):
    with pytest.raises(ValueError, match=message):
        bm.maxcut(table)


def test_localize_matches_its_other_arguments_by_label():
    pairs, wrong = LINES.iloc[:, :2], LINES.d.mask(LINES.index == 9, 40.0)
    weights, anchors = (wrong < 40) * 1.0, pd.DataFrame(ANCHORS).T.reset_index()
    start = pd.DataFrame(POINTS, NAMES)[::-1]
    fit = bm.localize(
        pairs, wrong[::-1], weights=weights[::-1], dim=2, anchors=anchors, init=start, max_time=0
    )
    np.testing.assert_allclose(fit.positions, POINTS, atol=1e-4)
    table = DISTANCES.copy()
    table.loc["d", "e"] = 40.0
    fit = bm.localize(table, weights=(table < 40).iloc[::-1, [1, 2, 3, 4, 0]], dim=2, anchors=ANCHORS)
    np.testing.assert_allclose(fit.positions, POINTS, atol=1e-4)


def test_sdp_matches_its_matrices_by_label(tmp_path):
    cost, corner = DISTANCES.iloc[:, ::-1], pd.DataFrame([[1.0]], ["d"], ["d"])
    bm.sdp(cost, [np.eye(5), corner], [1, 0.5]).save(tmp_path / "fit")
    fit, plain = (
        bm.load(tmp_path / "fit"),
        bm.sdp(DISTANCES.to_numpy(), [np.eye(5), np.diag(np.eye(5)[3])], [1, 0.5]),
    )
    assert fit.labels.tolist() == NAMES and plain.labels is None
    np.testing.assert_allclose(fit.block(), plain.block(), atol=1e-6)
    with pytest.raises(ValueError, match=r"constraints\[0\] has 1 label \('z'\)"):
        bm.sdp(cost, [corner.rename({"d": "z"}).rename(columns={"d": "z"})], [1])


@pytest.mark.parametrize(
    "form",
    [
        lambda wide: wide,
        lambda wide: wide.T,
        lambda wide: wide.iloc[::-1, ::-1].rename(columns=int),
        lambda wide: pa.Table.from_pandas(wide.reset_index()),
        lambda wide: wide.stack(),
        lambda wide: wide.stack().rename("count").reset_index().assign(day=3).iloc[:, ::-1],
        lambda wide: {basis: row.dropna() for basis, row in wide.iterrows()},
    ],
)
def test_tomography_from_tables_of_counts(form):
    fit = bm.tomography(form(pd.DataFrame(COUNTS).T))
    np.testing.assert_allclose(fit.density_matrix(), bm.tomography(COUNTS).density_matrix(), atol=1e-12)


def test_tomography_matches_expectations_and_errors_by_string():
    table = pd.DataFrame({"expectation": [0.9, 0.1, -0.6], "sigma": [0.1, 0.2, 0.01]}, list("XYZ"))
    expected = bm.tomography(expectations=table.expectation.to_dict(), sigma=table.sigma.to_dict()).objective
    assert bm.tomography(expectations=table.expectation, sigma=table.sigma[::-1]).objective == expected
    assert bm.tomography(expectations=table, sigma=table.reset_index()).objective == expected


def test_outcomes_that_lost_their_zeros_are_refused():
    with pytest.raises(ValueError, match="an outcome as text"):
        bm.tomography(pd.DataFrame({"basis": ["XX", "XX"], "outcome": [1, 10], "count": [5, 6]}))


def test_options_that_cannot_act_say_so():
    with pytest.warns(UserWarning, match="trace_bound= has no effect"):
        bm.sdp([[0, 1], [1, 0]], [np.diag([1, 0]), np.diag([0, 1])], [1, 1], trace_bound=5)
    points = np.random.default_rng(0).random((40, 2))
    table = np.linalg.norm(points[:, None] - points, axis=2) ** 1.1
    with pytest.warns(UserWarning, match="tol= has had no effect"):
        bm.localize(np.where(table < 0.4, table, np.nan), dim=2, tol=1e-12)
