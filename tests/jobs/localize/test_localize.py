import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import bmfast as bm

POINTS = np.random.default_rng(0).random((30, 2))


def near(points, radius, noise=0.0, seed=0):
    pairs = KDTree(points).query_pairs(radius, output_type="ndarray")
    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return pairs, distances * (1 + noise * np.random.default_rng(seed).normal(size=len(pairs)))


def rmsd(found, truth):
    found, truth = found - found.mean(axis=0), truth - truth.mean(axis=0)
    return np.linalg.norm(found @ orthogonal_procrustes(found, truth)[0] - truth) / len(truth) ** 0.5


def lifted(X, pairs, distances, weights):
    i, j = pairs.T
    return cp.sum_squares(cp.multiply(weights**0.5, X[i, i] + X[j, j] - 2 * X[i, j] - distances**2)) / 2


@pytest.mark.filterwarnings("ignore:The graph is disconnected", "ignore:Too few")
@pytest.mark.parametrize(("radius", "split"), [(2.0, False), (0.7, False), (0.9, True)])
def test_the_lift_and_its_bounds_against_cvxpy(radius, split):
    points = POINTS[:16] + 9 * split * (np.arange(16) % 2)[:, None]
    pairs, distances = near(points, radius, noise=0.1)
    weights = np.random.default_rng(1).uniform(0.1, 10, len(pairs))
    X = cp.Variable((16, 16), PSD=True)
    best = cp.Problem(cp.Minimize(lifted(X, pairs, distances, weights))).solve("SCS", eps=1e-9)
    stops = [{"certify": True}, {}, {"max_time": 0}, {"max_rank": 2}, {"max_rank": 0}]
    stops += [{"solver": bm.solvers.LBFGS(max_iterations=k)} for k in (1, 10, 30, 60)]
    fits = [bm.localize(pairs, distances, dim=2, weights=weights, **stop) for stop in stops]
    assert fits[0].certified
    assert fits[0].objective == pytest.approx(best, rel=1e-4)
    for fit in fits:
        assert fit.lower_bound - 1e-8 <= best <= fit.objective + 1e-8
        assert fit.objective == pytest.approx(lifted(fit.U @ fit.U.T, pairs, distances, weights).value)
        np.testing.assert_allclose(fit.U.sum(axis=0), 0, atol=1e-12)
    assert any(0 < fit.lower_bound < 0.999 * best for fit in fits)


def test_a_large_lifts_bound_is_no_better_than_the_least_constant_allows():
    pairs, distances = near(np.random.default_rng(0).random((200, 2)), 0.4, noise=0.1)
    fit = bm.localize(pairs, distances, dim=2)
    B = np.eye(200)[pairs[:, 0]] - np.eye(200)[pairs[:, 1]]
    residuals = ((B @ fit.U) ** 2).sum(axis=1) - distances**2
    Q = np.linalg.qr(B[:, 1:])[0]
    z = residuals - np.linalg.eigvalsh(Q.T @ (residuals[:, None] * Q))[0]
    exact = (z @ distances**2) ** 2 / (2 * z @ z)
    assert 0.9 * exact < fit.lower_bound <= exact < fit.objective


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(2, 14), st.sampled_from([1e-9, 1.0, 1e9]), st.integers(0, 99))
def test_a_full_table_gives_the_points_back_in_any_unit(dim, count, unit, seed):
    points = unit * np.random.default_rng(seed).normal(size=(count, dim))
    fit = bm.localize(cdist(points, points), dim=dim)
    assert rmsd(fit.positions, points) < 1e-4 * unit
    assert fit.certified


@pytest.mark.parametrize("noise", [0.0, 0.02])
def test_anchors_are_kept_exactly_and_fix_the_frame(recwarn, noise):
    truth = POINTS * [-1, 1] + 1000
    fit = bm.localize(*near(truth, 0.5, noise), dim=2, anchors={k: truth[k] for k in (3, 7, 11, 20)})
    np.testing.assert_array_equal(fit.positions[fit.anchored], truth[[3, 7, 11, 20]])
    np.testing.assert_allclose(fit.positions, truth, rtol=0, atol=noise + 1e-6)
    assert not recwarn


def test_groups_with_their_own_anchors_are_each_placed(recwarn):
    truth = np.vstack([POINTS[:10], 5 + POINTS[10:20]])
    fit = bm.localize(*near(truth, 2), dim=2, anchors=pd.DataFrame(truth).iloc[[0, 1, 2, 10, 11, 12]])
    np.testing.assert_allclose(fit.positions, truth, atol=1e-6)
    assert not recwarn


def test_weights_discount_a_bad_distance():
    pairs, distances = near(POINTS, 0.6)
    distances[0], weights = 3.0, np.ones(len(pairs))
    assert rmsd(bm.localize(pairs, distances, dim=2).positions, POINTS) > 0.01
    weights[0] = 1e-6
    fit = bm.localize(pairs, distances, dim=2, weights=weights)
    assert rmsd(fit.positions, POINTS) < 1e-4
    assert fit.residuals[0] == pytest.approx(np.linalg.norm(np.subtract(*POINTS[pairs[0]])) - 3, abs=1e-4)


def test_every_form_of_the_distances_gives_the_same_positions():
    points = POINTS[:12]
    table, names = cdist(points, points), np.array([str(k + 1) for k in range(12)])
    table[table > 0.9] = np.nan
    pairs, distances = near(points, 0.9)
    frame = pd.DataFrame(table, names, names)
    before = table.copy()
    expected = bm.localize(pairs, distances, dim=2).positions
    forms = [
        (table,),
        (np.tril(table),),
        (np.ma.masked_invalid(table),),
        (frame.iloc[:, ::-1],),
        (frame.reset_index(drop=True),),
    ]
    forms += [
        (names[pairs], distances),
        (pd.DataFrame(100 * pairs), distances),
        (pairs[:, ::-1] * 1.0, list(distances)),
    ]
    for form in forms:
        fit = bm.localize(*form, dim=2)
        np.testing.assert_allclose(fit.positions, expected, atol=1e-6)
        assert len(fit.distances) == len(pairs)
    assert list(bm.localize(names[pairs], distances, dim=2).labels) == list(names)
    np.testing.assert_array_equal(table, before)


def test_repeated_measurements_are_averaged():
    for form in [([(0, 1), (1, 0)], [1.0, 3.0]), ([[0, 1.0], [3.0, 0]],)]:
        assert np.ptp(bm.localize(*form, dim=1).positions) == pytest.approx(2)


def test_a_disconnected_graph_warns_and_each_group_keeps_its_shape():
    truth = np.vstack([POINTS[:10], 5 + POINTS[10:20]])
    with pytest.warns(UserWarning, match="disconnected.*2 groups, which contain 0, 10"):
        fit = bm.localize(*near(truth, 2), dim=2)
    assert max(rmsd(fit.positions[:10], truth[:10]), rmsd(fit.positions[10:], truth[10:])) < 1e-6
    with pytest.warns(UserWarning, match="disconnected.*joined to 10 may be rotated"):
        bm.localize(*near(truth, 2), dim=2, anchors=dict(enumerate(truth[:3])))


def test_loose_points_and_weak_anchors_warn():
    pairs, distances = near(POINTS[:8], 2)
    with pytest.warns(UserWarning, match="Too few distances are given to fix the position of 8, 9.*NaN"):
        fit = bm.localize([*pairs, (9, 0), (9, 1)], [*distances, 1, 1], dim=2)
    assert np.flatnonzero(fit.loose).tolist() == [8, 9]
    assert np.flatnonzero(np.isnan(fit.positions[:, 0])).tolist() == [8]
    for count in (1, 2):
        with pytest.warns(UserWarning, match=f"mirrored. They have {count} anchors"):
            fit = bm.localize(pairs, distances, dim=2, anchors=dict(enumerate(POINTS[:count])))
        assert rmsd(fit.positions, POINTS[:8]) < 1e-6
    with pytest.warns(UserWarning, match="1 pairs of points at distance 0"):
        bm.localize([[0, 0, 1], [0, 0, 1], [1, 1, 0]], dim=1)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (([("a", "b")], [-1]), {}, ValueError, "from 'a' to 'b' is -1"),
        (([(0, 1)], [np.inf]), {}, ValueError, "is inf"),
        (([(0, 1)], [0]), {}, ValueError, "No distance above 0"),
        (([(0, 1)], [1, 2]), {}, ValueError, r"1 pairs, but distances has shape \(2,\)"),
        (([(0, 1, 2)], [1]), {}, ValueError, "pairs must have shape"),
        (([(0, -1)], [1]), {}, ValueError, r"pairs\[0\] is \[0, -1\]"),
        (([("a", None)], [1]), {}, ValueError, "lacks a label"),
        (([(0, 10**15)], [1]), {}, MemoryError, "labels as text"),
        (([(0, 1)], [1]), {"dim": 10**12}, MemoryError, "dimensions"),
        (([(0, 1)], [1e150]), {}, ValueError, r"from 0 to 1 is 1e\+150, which is above"),
        (([(0, 1)], [1e-150]), {}, ValueError, "largest distance is 1e-150"),
        (([(0, 1)], [1]), {"dim": 0}, ValueError, "dim must be at least 1"),
        (([(0, 1)], [1]), {"weights": [-1]}, ValueError, "weight -1"),
        (([(0, 1), (1, 2)], [1, 1]), {"weights": [1, 1e-12]}, ValueError, "weights span"),
        (([(0, 1)], [1]), {"weights": [1, 1]}, ValueError, "weights has shape"),
        (([(0, 1)], [1]), {"anchors": {"0": [0]}}, ValueError, "anchor '0' is not among"),
        (([(0, 1)], [1]), {"anchors": {0: [0, 0]}}, ValueError, "2 coordinates, but dim is 1"),
        (([(0, 1)], [1]), {"anchors": {0: [np.nan]}}, ValueError, "must be finite"),
        (([(0, 1)], [1]), {"anchors": [[0]]}, TypeError, "anchors must be a dict"),
        ((np.ones((3, 2)),), {}, ValueError, "is square"),
        ((np.ones((3, 3)),), {}, ValueError, "at 0 from itself"),
        (
            (pd.DataFrame(1 - np.eye(2), ["a", "b"], ["a", "c"]),),
            {},
            ValueError,
            "row 'b' but no such column",
        ),
    ],
)
def test_bad_input_is_refused_by_name(arguments, options, error, message):
    with pytest.raises(error, match=message):
        bm.localize(*arguments, **{"dim": 1, **options})


def test_a_result_names_the_lift_and_saves_and_goes_on(recwarn, tmp_path):
    pairs, distances = near(POINTS, 0.5, noise=0.05)
    fit = bm.localize(pairs.astype(str), distances, dim=2)
    assert not (fit.certified or recwarn)
    assert "lifted program" in fit.message
    assert "lift certified" in repr(fit)
    fit.save(tmp_path / "map.bmfast")
    for copied in (bm.load(tmp_path / "map.bmfast"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(copied.positions, fit.positions)
        assert list(copied.labels) == list(fit.labels)
    assert bm.localize(pairs, distances, dim=2, init=copied).objective < fit.objective
    assert bm.localize(pairs, distances, dim=2, init=(fit.U, fit.V)).objective < fit.objective


@pytest.mark.parametrize(("noise", "most"), [(0.0, 0.01), (0.05, 0.35)])
def test_ubiquitin(data_dir, noise, most):
    lines = (data_dir / "coordinates" / "1ubq.pdb").read_text().splitlines()
    atoms = np.array([line[30:54].split() for line in lines if line.startswith("ATOM")], float)
    assert rmsd(bm.localize(*near(atoms, 6, noise), dim=3).positions, atoms) < most
