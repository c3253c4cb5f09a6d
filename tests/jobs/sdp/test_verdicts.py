"""Whatever the sizes of a program's parts, a verdict is right or withheld."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag

import bmfast as bm

SWAP = np.array([[0.0, 1], [1, 0]])


def cell(i, j, n=3):
    return np.outer(np.eye(n)[i], np.eye(n)[j])


def through_sdp(cost, A, rhs, **options):
    return bm.sdp(cost, A, rhs, method="factored", **options)


def through_interior(cost, A, rhs, **options):
    return bm.sdp(cost, A, rhs, method="interior", **options)


def through_solve(cost, A, rhs, inequalities=False, trace_bound=None, **options):
    free = bm.PSDProblem(bm.LinearObjective(cost), trace_bound=trace_bound)
    operator = bm.operators.Sensing(np.array(A, float))
    return bm.solve(bm.ConstrainedProblem(free, operator, rhs, inequalities=inequalities), **options)


either = pytest.mark.parametrize("solve", [through_sdp, through_interior, through_solve])
both = pytest.mark.parametrize("solve", [through_sdp, through_interior])


@either
@pytest.mark.parametrize("room", [1e3, 1e20])
def test_an_inequality_with_room_to_spare_changes_nothing(solve, room):
    C = np.random.default_rng(0).normal(size=(8, 8))
    fit = solve(C + C.T, [np.eye(8), cell(0, 0, 8)], [1, room], inequalities=True)
    assert fit.certified and fit.objective == pytest.approx(np.linalg.eigvalsh(C + C.T)[0], rel=2e-4)
    assert fit.multipliers[1] == 0 and "floor" not in fit.message


@pytest.mark.parametrize("large", [1e6, 1e20])
@pytest.mark.parametrize("inequalities", [False, True])
@both
def test_a_large_block_that_costs_nothing_hides_no_error(solve, large, inequalities):
    A = [np.diag([1, 1, 0, 0]), np.diag([0, 0, 1, 1])]
    fit = solve(block_diag(SWAP, 0 * SWAP), A, [1, large], inequalities=inequalities, blocks=[2, 2])
    assert fit.certified and fit.objective == pytest.approx(-1, rel=2e-4)
    np.testing.assert_allclose(fit.block(0), (np.eye(2) - SWAP) / 2, atol=0.01)
    assert bm.certify(fit.problem, fit.factor, multipliers=fit.multipliers).certified


def test_a_huge_limit_beside_a_right_hand_side_of_zero_hides_no_violation():
    nearest = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), np.ones((2, 2))))
    cells = bm.operators.Entries([0, 0], [1, 0], (2, 2))
    fit = bm.solve(bm.ConstrainedProblem(nearest, cells, [0, 1e20], inequalities=np.array([False, True])))
    assert fit.certified and fit.objective == pytest.approx(1, rel=3e-4)


@both
def test_the_slack_variable_of_a_huge_limit_hides_no_error(solve):
    fit = solve(block_diag(SWAP, 0), [np.diag([1, 1, 0]), np.diag([1, 0, 1])], [1, 1e20], blocks=[2, -1])
    assert fit.certified and fit.objective == pytest.approx(-1, rel=2e-4)


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
@pytest.mark.parametrize("large", [1e4, 1e10, 1e14])
def test_a_large_cost_that_comes_to_nothing_hides_no_error(large):
    heavy, few = large * (np.eye(2) - SWAP), bm.solvers.LBFGS(max_iterations=300)
    program = block_diag(SWAP, heavy), [np.diag([1, 1, 0, 0]), np.diag([0, 0, 1, 1])], [1, 1]
    cut = bm.maxcut(
        block_diag(1 - np.eye(3), -large * SWAP),
        max_time=np.inf,
        callback=lambda each: each.iterations > 2000,
    )
    for fit, optimum in (bm.sdp(*program, solver=few), -1), (cut, -2.25):
        assert fit.lower_bound <= optimum
        assert not fit.certified or fit.objective == pytest.approx(optimum, rel=2e-4)


@both
def test_a_large_constraint_in_the_same_sum_hides_no_small_one(solve):
    """x = z / 1e6 has a right-hand side of 0, and z alone would set its scale."""
    fit = solve(np.diag([1, 0]), [np.diag([1, -1e-6]), np.diag([0, 1])], [0, 1e6], blocks=[-2])
    assert fit.certified and fit.objective == pytest.approx(1, rel=3e-4)


@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
def test_each_constraint_may_be_in_its_own_units(program):
    rng = np.random.default_rng(0)
    U, A, units = rng.normal(size=(5, 1)), rng.normal(size=(6, 25)), 10.0 ** np.arange(-9, 9, 3)
    free, rhs = program(bm.LinearObjective(np.zeros((5, 5))), 1.0), A @ (U @ U.T).ravel()
    rows = (A, units[:, None] * A, sp.linalg.aslinearoperator(units[:, None] * A))
    plain, *scaled = (
        bm.solve(bm.ConstrainedProblem(free, bm.operators.Sensing(each, (5, 5)), size * rhs))
        for each, size in zip(rows, (1, units, units), strict=True)
    )
    for fit in scaled:
        assert fit.certified and fit.objective == pytest.approx(plain.objective, rel=3e-4)
        np.testing.assert_allclose(A @ (fit.U @ fit.V.T).ravel(), rhs, atol=0.01)


@either
@pytest.mark.parametrize(("excess", "large"), [(0.01, 1e3), (0.003, 1), (0.5, 1e3)])
def test_a_slightly_infeasible_program_is_refuted_by_a_farkas_direction(solve, excess, large):
    A, rhs = np.array([cell(0, 0), cell(1, 1), cell(0, 1), cell(2, 2)]), np.array([1, 1, 1 + excess, large])
    with pytest.warns(bm.ConvergenceWarning, match="are infeasible. A Farkas direction"):
        fit = solve(np.eye(3), A, rhs)
    combined = np.tensordot(fit.multipliers, A + A.transpose(0, 2, 1), 1) / 2
    lengths = np.sqrt([1, 1, large])  # of the rows of any feasible factor
    assert fit.status == "diverged" and fit.infeasibility > excess / 10
    assert rhs @ fit.multipliers > 3 * max(np.linalg.eigvalsh(lengths[:, None] * combined * lengths)[-1], 0)


def test_without_a_limit_on_the_trace_infeasibility_is_stated_with_its_reach():
    with pytest.warns(bm.ConvergenceWarning, match=r"appear to be infeasible.*1e\+06 times as large"):
        through_sdp(np.eye(3), [cell(0, 0), cell(1, 1), cell(0, 1)], [1, 1, 2])


@pytest.mark.filterwarnings("ignore::bmfast.ConvergenceWarning")
def test_a_feasible_program_is_not_called_infeasible_for_want_of_rank_or_size():
    narrow = bm.sdp(SWAP, [np.eye(2), SWAP, np.diag([1, -1])], [2, 0, 0], max_rank=1)
    assert narrow.status == "rank_limit" and "the constraints are off by" in narrow.message
    far = bm.sdp(np.eye(2), [cell(0, 0, 2), SWAP], [1e-5, 2], solver=bm.solvers.LBFGS(max_iterations=1500))
    assert far.status != "diverged" and far.lower_bound <= 1e5 + 1e-5


@either
def test_a_trace_bound_below_the_answers_own_trace_is_doubted(solve):
    program = [[0, -1], [-1, 1]], [np.diag([1, 0])], [4]
    with pytest.warns(UserWarning, match="trace_bound is 0.001, but the answer's own trace is (8|7.9)"):
        fit = solve(*program, trace_bound=1e-3)
    assert fit.objective == pytest.approx(-4, rel=2e-4)
    assert solve(*program, trace_bound=8).certified  # and no warning


def test_the_message_says_when_the_floor_decides():
    zero = bm.sdp(np.eye(2) + SWAP, [np.eye(2)], [1])
    assert zero.certified and "the floor decides" in zero.message and "zero residual" not in zero.message
    assert "floor" not in bm.sdp(SWAP, [np.eye(2)], [1]).message


@pytest.mark.parametrize("inequalities", [False, True])
@pytest.mark.parametrize("apart", [1e-4, 1e-5])
def test_nearly_dependent_constraints_do_not_certify_a_point_far_from_them(apart, inequalities):
    """The optimum is 3, at X = I. Both constraints nearly hold at diag(2, 0), whose objective is 2."""
    data = np.diag([1.0, 2.0]), [np.eye(2), -np.diag([1, 1 + apart])], [2, -2 - apart]
    with pytest.warns(bm.ConvergenceWarning, match="nearly dependent"):
        fit = (through_sdp if apart < 1e-4 else through_solve)(*data, inequalities=inequalities)
    assert not fit.certified and fit.lower_bound <= 3
    assert not bm.certify(fit.problem, [2**0.5, 0.0]).certified
    fit = bm.sdp(*data, inequalities=inequalities)
    assert fit.certified and fit.objective == pytest.approx(3, rel=2e-4)


@both
def test_constraints_that_are_redundant_up_to_rounding_are_certified(solve):
    fit = solve(np.diag([1.0, 2.0]), [np.eye(2), np.diag([0.333333333333333, 1 / 3])], [3, 1])
    assert fit.certified and fit.objective == pytest.approx(3, rel=1e-4)
