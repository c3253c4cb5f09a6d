import csv

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import bmfast as bm

SWAP = np.array([[0.0, 1], [1, 0]])
both = pytest.mark.parametrize("method", ["factored", "interior"])


def planted(blocks, count, seed):
    """A program built around an optimal X and y. Constraint 0 fixes the trace; the odd ones are <=."""
    rng, parts = np.random.default_rng(seed), []
    for size in [each for block in blocks for each in ([block] if block > 0 else [1] * -block)]:
        Q, used = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.random(size) < 0.5
        used[0] |= not parts
        parts.append([Q * used * rng.uniform(1, 2, size) @ Q.T, Q * ~used @ Q.T, np.ones((size, size))])
    X, S, mask = (scipy.linalg.block_diag(*each) for each in zip(*parts, strict=True))
    A = rng.normal(size=(count, *X.shape)) * mask
    A[0], at_most, y = np.eye(len(X)), np.arange(count) % 2 == 1, -rng.random(count)
    slack = np.arange(count) % 4 == 3
    cost = S + np.tensordot(y * ~slack, A, 1)
    return cost, A, np.tensordot(A, X) + slack, at_most, np.vdot(cost, X)


@both
@given(
    st.lists(st.sampled_from([-3, 1, 2, 6]), min_size=1, max_size=3), st.integers(1, 8), st.integers(0, 999)
)
def test_a_planted_optimum_is_found_and_proven(method, blocks, count, seed):
    cost, A, rhs, at_most, optimum = planted(blocks, count, seed)
    fit = bm.sdp(cost, A, rhs, inequalities=at_most, blocks=blocks, method=method)
    assert fit.certified and fit.lower_bound <= optimum
    assert fit.objective == pytest.approx(optimum, rel=1e-3)
    X = scipy.linalg.block_diag(
        *(np.diag(B) if B.ndim == 1 else B for B in map(fit.block, range(len(blocks))))
    )
    assert np.vdot(cost, X) == pytest.approx(fit.objective)
    S = cost - np.tensordot(fit.multipliers, A, 1)
    dual = rhs @ fit.multipliers + rhs[0] * min(0, np.linalg.eigvalsh(S + S.T)[0] / 2)
    assert (fit.multipliers[at_most] <= 0).all() and dual == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize(("cost_unit", "rhs_unit"), [(1e-12, 1), (1e12, 1e-9), (1, 1e9)])
@both
def test_units_do_not_matter(method, cost_unit, rhs_unit):
    cost, A, rhs, at_most, optimum = planted([8], 6, 0)
    rows = 10.0 ** np.arange(-9, 9, 3)
    flat = sp.csr_array(rows[:, None] * A.reshape(6, -1))
    fit = bm.sdp(cost_unit * cost, flat, rhs_unit * rows * rhs, inequalities=at_most, method=method)
    assert fit.certified and fit.objective / (cost_unit * rhs_unit) == pytest.approx(optimum, rel=2e-4)


def test_a_fixed_diagonal_is_kept_exactly():
    fit = bm.sdp(SWAP + np.eye(2), [np.diag([0, -2]), np.diag([3, 0])], [-18, 12], tol=1e-10)
    assert fit.certified and fit.infeasibility < 1e-14 and fit.trace_bound == 13
    np.testing.assert_allclose(fit.block(), [[4, -6], [-6, 9]])
    np.testing.assert_allclose(fit.multipliers, [-1 / 6, -1 / 6])


def test_a_certificate_needs_a_trace_bound():
    # The slack is 0 along (1, 0, -1) whatever the multiplier, so it is never definite, which needs no bound.
    program = np.array([[1, -1, 1], [-1, 0, -1], [1, -1, 1]]), [np.diag([0, 1, 0])], [1]
    with pytest.warns(bm.ConvergenceWarning, match="trace_bound"):
        open_ended = bm.sdp(*program, method="factored")
    assert open_ended.trace_bound is None and open_ended.objective == pytest.approx(-1, rel=1e-3)
    assert bm.sdp(*program, trace_bound=10, method="factored").certified


def test_a_definite_cost_needs_none():
    fit = bm.sdp(np.diag([1, 4]), [SWAP], [2])
    assert fit.certified and fit.lam == 0 and 4 * (1 - 2e-4) <= fit.lower_bound <= 4


@pytest.mark.parametrize(("sign", "bound"), [(1, 3), (-1, None)])
def test_only_an_upper_limit_bounds_the_trace(sign, bound):
    fit = bm.sdp(SWAP, [sign * np.diag([1, 2])], [sign * 3], inequalities=True, max_time=0)
    assert fit.trace_bound is None if bound is None else fit.trace_bound >= bound


@pytest.mark.parametrize(
    ("cost", "constraints", "rhs", "inequalities", "optimum"),
    [
        (0 * SWAP, [np.eye(2), SWAP], [2, 1], False, 0),
        (np.eye(2), [], [], False, 0),
        (np.diag([1, 0]), [np.diag([1, -1])], [-1], False, 0),
        (np.eye(2) + SWAP, [np.eye(2)], [1], False, 0),
        (SWAP, [np.eye(2), np.eye(2), 0 * SWAP], [2, 2, 0], False, -2),
        (SWAP, [np.eye(2), SWAP], [2, 1e9], True, -2),
    ],
)
@both
def test_degenerate_programs(method, cost, constraints, rhs, inequalities, optimum):
    fit = bm.sdp(cost, constraints, rhs, inequalities=inequalities, method=method)
    assert fit.certified and fit.objective == pytest.approx(optimum, rel=2e-4, abs=1e-9)


@pytest.mark.parametrize(
    ("cost", "constraints", "rhs", "message"),
    [
        (SWAP, [np.eye(2), SWAP], [1, 2], "infeasible"),
        (0 * SWAP, [np.eye(2)], [-1], "infeasible"),
        (SWAP, [np.eye(2), 0 * SWAP], [1, 1], "infeasible"),
        (-np.eye(2), [SWAP], [1], "unbounded"),
        (-np.eye(2), [], [], "unbounded"),
    ],
)
@both
def test_programs_with_no_solution(method, cost, constraints, rhs, message):
    with pytest.warns(bm.ConvergenceWarning, match=message):
        assert bm.sdp(cost, constraints, rhs, method=method).status == "diverged"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cost": np.ones((2, 3))}, "square"),
        ({"constraints": [np.eye(3)]}, r"constraints\[0\] has shape"),
        ({"constraints": sp.eye_array(2)}, "list of matrices"),
        ({"rhs": [1, 2]}, "rhs must have one value"),
        ({"rhs": [np.inf]}, "finite"),
        ({"blocks": [1, 2]}, "sum to 2"),
        ({"blocks": [-2]}, r"cost\[0, 1\].*outside the blocks"),
        ({"trace_bound": -1}, "trace_bound"),
        ({"method": "simplex"}, "method must be"),
        ({"method": "interior", "max_rank": 1}, "max_rank belongs to the factored"),
    ],
)
def test_bad_programs(changes, message):
    with pytest.raises(ValueError, match=message):
        bm.sdp(**{"cost": SWAP, "constraints": [np.eye(2)], "rhs": [1], **changes})


def test_a_result_saves(tmp_path):
    fit = bm.sdp(SWAP, [np.eye(2)], [1])
    fit.save(tmp_path / "fit")
    loaded = bm.load(tmp_path / "fit")
    assert repr(loaded) == repr(fit) and (loaded.block() == fit.block()).all()


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
@pytest.mark.parametrize(
    "name",
    [
        "maxG11",
        "theta2",
        "thetaG11",
        "gpp100",
        "qap5",
        "truss1",
        "truss7",
        "control1",
        "hinf1",
        "infp1",
        "infd1",
    ],
)
def test_sdplib(data_dir, name):
    rows = csv.DictReader((data_dir / "sdplib/optimal_values.csv").read_text().splitlines())
    optimum = next(row["optimal_value"] for row in rows if row["problem"] == name)
    fit = bm.sdp(data_dir / f"sdplib/{name}.dat-s")
    assert fit.status == ("certified" if optimum else "diverged")
    assert ("infeasible" in fit.message) == (name == "infd1")
    assert not optimum or fit.objective == pytest.approx(float(optimum), rel=2e-4)


@pytest.mark.parametrize("large", [1e5, 1e6])
@both
def test_a_small_constraint_does_not_hide_beside_a_large_one(method, large):
    cost, first = np.diag([1 / large, 1, 0]), np.diag([1.0, 0, 0])
    equal = bm.sdp(cost, [first, np.diag([0, 1.0, 1]), np.diag([0, 0, 1.0])], [large, 1, 0], method=method)
    second, at_most = np.diag([0, -1.0]), np.array([False, True])
    at_least = bm.sdp(cost[:2, :2], [first[:2, :2], second], [large, -1], inequalities=at_most, method=method)
    for fit in equal, at_least:
        assert fit.certified and fit.objective == pytest.approx(2, rel=3e-4)
