"""The CVXPY solver, against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmfast.compat.cvxpy import BMFAST

N = 6
PROBLEMS = {}


def case(program):
    def register(function):
        PROBLEMS[function.__name__] = function, program

    return register


def symmetric(rng, n=N):
    A = rng.normal(size=(n, n))
    return A + A.T


def hermitian(rng, n=4):
    A = rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))
    return A + A.conj().T


def low_rank(rng):
    Y = rng.normal(size=(7, 2)) @ rng.normal(size=(2, 5))
    return Y, rng.random(Y.shape) < 0.7


@case("sdp")
def max_cut(rng):
    X, W = cp.Variable((N, N), symmetric=True), abs(symmetric(rng))
    return cp.Maximize(cp.sum(cp.multiply(W, 1 - X)) / 4), [X >> 0, cp.diag(X) == 1]


@case("sdp")
def theta(rng):
    X = cp.Variable((5, 5), PSD=True)
    return cp.Maximize(cp.sum(X)), [cp.trace(X) == 1, *(X[i, (i + 1) % 5] == 0 for i in range(5))]


@case("sdp")
def inequalities(rng):
    X = cp.Variable((N, N), PSD=True)
    limits = [cp.trace(X) <= 3, X[0, 0] >= 1, X[0, 1] <= -0.2, X[2, 2] <= 50]
    return cp.Minimize(cp.trace(symmetric(rng) @ X)), limits


@case("sdp")
def symmetry_as_a_constraint(rng):
    X = cp.Variable((N, N))
    return cp.Minimize(cp.trace(symmetric(rng) @ X)), [X >> 0, X == X.T, cp.trace(X) == 2]


@case("sdp")
def skew_part_left_free(rng):
    X = cp.Variable((N, N))
    return cp.Minimize(cp.trace(symmetric(rng) @ X)), [X >> 0, cp.trace(X) == 2]


@case("sdp")
def two_blocks_and_a_free_variable(rng):
    X, Y, t = cp.Variable((N, N), PSD=True), cp.Variable((3, 3), PSD=True), cp.Variable()
    cost = cp.trace(symmetric(rng) @ X) + cp.trace(symmetric(rng, 3) @ Y) + 2 * t
    return cp.Minimize(cost), [cp.trace(X) == 1, cp.trace(Y) == 2, X[0, 1] + t == Y[0, 0], t >= 0.5]


@case("sdp")
def between_zero_and_identity(rng):
    X = cp.Variable((N, N), symmetric=True)
    return cp.Minimize(cp.trace(symmetric(rng) @ X)), [X >> 0, X << np.eye(N), cp.trace(X) == 2]


@case("sdp")
def sum_of_squares_bound(rng):
    Q, bound = cp.Variable((3, 3), PSD=True), cp.Variable()
    return cp.Maximize(bound), [
        Q[0, 0] == -bound,
        Q[0, 1] == 0,
        2 * Q[0, 2] + Q[1, 1] == -3,
        Q[1, 2] == 0,
        Q[2, 2] == 1,
    ]


@case("sdp")
def largest_eigenvalue(rng):
    x = cp.Variable(N)
    return cp.Minimize(cp.lambda_max(symmetric(rng) + cp.diag(x))), [cp.sum(x) == 0]


@case("sdp")
def matrix_inequality(rng):
    y = cp.Variable(N)
    return cp.Minimize(cp.sum(y)), [cp.diag(y) - symmetric(rng) >> 0]


@case("sdp")
def spectral_norm(rng):
    x, (A, B, C) = cp.Variable(2), rng.normal(size=(3, 4, 3))
    return cp.Minimize(cp.sigma_max(A + x[0] * B + x[1] * C)), [x[0] >= 1]


@case("sdp")
def phases(rng):
    X = cp.Variable((4, 4), hermitian=True)
    return cp.Maximize(cp.real(cp.trace(hermitian(rng) @ X))), [X >> 0, cp.real(cp.diag(X)) == 1]


@case("sdp")
def hermitian_data_with_rounding(rng):
    X, A = cp.Variable((4, 4), hermitian=True), hermitian(rng) + 1e-16j * np.eye(4, k=1) + 1e-16j * np.eye(4)
    return cp.Minimize(cp.real(cp.trace(hermitian(rng) @ X))), [
        X >> 0,
        cp.trace(X) == 1,
        cp.trace(A @ X) == 0.3,
    ]


@case("sdp")
def absolute_values(rng):
    X = cp.Variable((4, 4), PSD=True)
    return cp.Minimize(cp.trace(symmetric(rng, 4) @ X) + 0.3 * cp.sum(cp.abs(X))), [cp.trace(X) == 1]


@case("sdp")
def repeated_limits(rng):
    X = cp.Variable((N, N), PSD=True)
    hinges = cp.sum(cp.multiply(1 + np.eye(N, k=1), cp.pos(X - 0.1)))
    return cp.Minimize(cp.trace(symmetric(rng) @ X) + hinges), [X >= -0.05, cp.trace(X) == 1]


@case("PSDProblem")
def one_norm(rng):
    X = cp.Variable((N, N), PSD=True)
    return cp.Maximize(-3 * cp.norm(X - symmetric(rng), "fro")), [cp.diag(X) == 1, X[0, 1] >= 0.5]


@case("sdp")
def norm_of_a_row(rng):
    X = cp.Variable((N, N), PSD=True)
    return cp.Minimize(cp.trace(symmetric(rng) @ X)), [cp.diag(X) == 1, cp.SOC(cp.Constant(0.8), X[0, 1:])]


@case("sdp")
def cones_of_every_length(rng):
    X = cp.Variable((N, N), PSD=True)
    norms = [cp.norm(cp.vec(X - symmetric(rng), order="F")[:k]) for k in (1, 2, 3, N * N)]
    return cp.Minimize(cp.sum(norms)), [cp.sum_squares(cp.diag(X)) <= 2]


@case("sdp")
def matrix_inequality_in_a_ball(rng):
    x = cp.Variable(N)
    return cp.Minimize(cp.lambda_max(symmetric(rng) + cp.diag(x))), [cp.norm(x) <= 1]


@case("PSDProblem")
def density_matrix(rng):
    X = cp.Variable((4, 4), hermitian=True)
    return cp.Minimize(cp.sum_squares(X - hermitian(rng) / 5)), [X >> 0, cp.real(cp.trace(X)) == 1]


@case("PSDProblem")
def nearest_correlation(rng):
    X = cp.Variable((N, N), symmetric=True)
    return cp.Minimize(cp.sum_squares(X - rng.normal(size=(N, N)))), [X >> 0, cp.diag(X) == 1]


@case("PSDProblem")
def phase_lift(rng):
    X, A, x = cp.Variable((N, N), PSD=True), rng.normal(size=(30, N)), rng.normal(size=N)
    return cp.Minimize(cp.sum_squares(cp.diag(A @ X @ A.T) - (A @ x) ** 2) + cp.trace(X)), []


@case("PSDProblem")
def squares_and_a_cost(rng):
    X, P = cp.Variable((N, N), PSD=True), np.eye(N) + 0.5
    return cp.Minimize(cp.quad_form(cp.diag(X), P) + cp.trace(symmetric(rng) @ X)), [cp.trace(X) <= 2]


@case("PSDProblem")
def noisy_least_squares(rng):
    X, A = cp.Variable((4, 4), PSD=True), rng.normal(size=(30, 4))
    return cp.Minimize(cp.sum_squares(cp.diag(A @ X @ A.T) - rng.random(30))), []


@case("PSDProblem")
def free_variables_with_a_cost(rng):
    X, t = cp.Variable((4, 4), PSD=True), cp.Variable(2)
    misfit = cp.sum_squares(X + t[0] * np.eye(4) + t[1] - symmetric(rng, 4))
    return cp.Minimize(misfit + t[0] - 2 * t[1]), [cp.trace(X) == 5]


@case("PSDProblem")
def nuclear_ball(rng):
    Y, seen = low_rank(rng)
    X = cp.Variable(Y.shape)
    return cp.Minimize(cp.sum_squares(cp.multiply(seen, X - Y))), [cp.normNuc(X) <= 4]


@case("NuclearProblem")
def noisy_completion(rng):
    Y, seen = low_rank(rng)
    X = cp.Variable(Y.shape)
    return cp.Minimize(cp.sum_squares(cp.multiply(seen, X - Y)) + 2 * cp.normNuc(X)), []


@case("NuclearProblem")
def completion_with_offsets(rng):
    Y, seen = low_rank(rng)
    X, a, b, (i, j) = cp.Variable(Y.shape), cp.Variable(7), cp.Variable(5), np.nonzero(seen)
    return cp.Minimize(cp.sum_squares(X[i, j] + a[i] + b[j] - Y[i, j]) + cp.normNuc(X)), []


@case("NuclearProblem")
def exact_completion(rng):
    Y, seen = low_rank(rng)
    X = cp.Variable(Y.shape)
    return cp.Minimize(cp.normNuc(X)), [cp.multiply(seen, X) == seen * Y]


@case("NuclearProblem")
def denoising_within_limits(rng):
    Y, _ = low_rank(rng)
    X = cp.Variable(Y.shape)
    return cp.Minimize(cp.sum_squares(X - Y) / 2 + cp.normNuc(X)), [X >= -0.5, cp.sum(X) == 1]


@case("NuclearProblem")
def complex_denoising(rng):
    X = cp.Variable((3, 2), complex=True)
    return cp.Minimize(cp.sum_squares(X - hermitian(rng)[:3, :2]) + 3 * cp.normNuc(X)), []


# Many duals are optimal for these.
SEVERAL_DUALS = {"between_zero_and_identity", "exact_completion", "hermitian_data_with_rounding"}


def both(name, seed=0, **options):
    ours, theirs = (cp.Problem(*PROBLEMS[name][0](np.random.default_rng(seed))) for _ in range(2))
    ours.solve(solver=BMFAST(), **options)
    theirs.solve(solver="CLARABEL")
    return ours, theirs


ROUTES = [(name, program) for name, (_, program) in PROBLEMS.items()]


@pytest.mark.parametrize(
    ("name", "program"), ROUTES + [(name, "sdp") for name, program in ROUTES if program == "PSDProblem"]
)
def test_values_and_duals_are_clarabels(name, program, monkeypatch):
    if program != "sdp":  # as for larger problems
        monkeypatch.setattr("bmfast.compat.cvxpy._route._LARGEST_SIDE", 0)
    ours, theirs = both(name, tol=1e-6)
    assert (ours.status, ours.solver_stats.extra_stats["program"]) == ("optimal", program)
    assert ours.value == pytest.approx(theirs.value, rel=1e-5)
    if name != "completion_with_offsets":  # a constant can move between its offsets
        for found, expected in zip(ours.variables(), theirs.variables(), strict=True):
            np.testing.assert_allclose(found.value, expected.value, atol=1e-2)
    if name not in SEVERAL_DUALS:
        for found, expected in zip(ours.constraints, theirs.constraints, strict=True):
            for dual, theirs in zip(found.dual_variables, expected.dual_variables, strict=True):
                np.testing.assert_allclose(dual.value, theirs.value, atol=1e-2)


@pytest.mark.parametrize("n", [6, 13, 20])
@pytest.mark.parametrize("in_constraint", [False, True])
def test_a_long_cone_with_repeated_and_constant_entries(n, in_constraint):
    """It becomes a tree of cones, or many of length 3. Y is not symmetric, and some cells are unread."""
    rng = np.random.default_rng(0)
    Y, seen, X = rng.normal(size=(n, n)), rng.random((n, n)) < 0.8, cp.Variable((n, n), PSD=True)
    t = 0.95 * np.linalg.norm(Y) if in_constraint else cp.Variable()
    cone = cp.SOC(t, cp.vec(cp.multiply(seen, X) - Y, order="F"))
    problem = cp.Problem(cp.Minimize(cp.trace(X) + (0 if in_constraint else n * t)), [cone])
    expected, duals = problem.solve(solver="CLARABEL"), np.concatenate(cone.dual_value, axis=None)
    assert problem.solve(solver=BMFAST()) == pytest.approx(expected, rel=2e-4)
    assert problem.status == "optimal"
    np.testing.assert_allclose(np.concatenate(cone.dual_value, axis=None), duals, atol=5e-3 * duals[0])


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_elimination_keeps_the_optimum_of_a_tangled_program(seed):
    """The matrix is a dense function of free variables, an equality is repeated, and a variable is idle."""
    rng = np.random.default_rng(seed)
    x, mix, rows = cp.Variable(8), rng.normal(size=(6, 8)), rng.normal(size=(2, 8))
    mix[:, 7], rows[:, 7] = mix[:, 6] / 3, rows[:, 6] / 3
    X = cp.vec_to_upper_tri(mix @ x)
    X, rows = X + X.T, np.vstack([rows[0], 0.7 * rows[0]])
    problem = cp.Problem(
        cp.Minimize(cp.trace(symmetric(rng, 3) @ X) + 20), [X >> 0, cp.trace(X) == 1, rows @ x == [1, 0.7]]
    )
    expected = problem.solve(solver="CLARABEL")
    assert problem.solve(solver=BMFAST()) == pytest.approx(expected, rel=1e-4)
    assert problem.status == "optimal"
    assert max(np.max(each.violation()) for each in problem.constraints) < 1e-3


def test_the_gap_is_a_share_of_the_value_after_its_constant():
    C, X = symmetric(np.random.default_rng(0), 20), cp.Variable((20, 20), PSD=True)
    lowest = np.linalg.eigvalsh(C)[0]
    problem = cp.Problem(cp.Minimize(cp.trace(C @ X) - 1.02 * lowest), [cp.trace(X) == 1])
    assert problem.solve(solver=BMFAST()) == pytest.approx(-0.02 * lowest, rel=1e-4)
    assert problem.status == "optimal"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["box", "lower limit", "upper limit", "dual", "constant"])
def test_a_loose_limit_does_not_loosen_tol(kind):
    C, identity, far = symmetric(np.random.default_rng(0), 3), np.eye(3), 1e4
    X, t = cp.Variable((3, 3), symmetric=True), cp.Variable()
    cost, state = cp.trace(C @ X), [X >> 0, cp.trace(X) == 1]
    objective, constraints = {
        "box": (cost, [X << far * identity, *state]),
        "lower limit": (t, [*state, t >= -far, t >= cost]),
        "upper limit": (t, [*state, t <= far, t >= cost]),
        "dual": (-t, [t * identity << C, t <= far, t >= -far]),
        "constant": (cost + far * cp.trace(X) - far, state),
    }[kind]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver=BMFAST())
    assert abs(problem.value) == pytest.approx(-np.linalg.eigvalsh(C)[0], rel=2e-4)


def test_an_exact_fit_in_absolute_values_is_optimal():
    X, Y = cp.Variable((2, 2), PSD=True), np.array([[2.0, 1.0], [1.0, 3.0]])
    problem = cp.Problem(cp.Minimize(cp.sum(cp.abs(X - Y))), [cp.trace(X) <= 10])
    assert problem.solve(solver=BMFAST()) == pytest.approx(0, abs=1e-7)
    assert problem.status == "optimal"


@pytest.mark.parametrize(
    ("P", "q", "least"),
    [
        ([[2e16, 1], [1, 2e-16]], [2e8, 2e-8], -2 / 3),
        ([[1, 1e-17], [1e-17, 1e-40]], [2, 0], -1),
    ],
    ids=["other units", "rounding error"],
)
def test_a_quadratic_form_with_tiny_entries(P, q, least):
    X, w = cp.Variable((2, 2), PSD=True), cp.Variable(2)
    objective = cp.quad_form(w, cp.psd_wrap(np.array(P))) + w @ np.array(q) + cp.trace(X)
    problem = cp.Problem(cp.Minimize(objective), [w[1] == 0] if q[1] == 0 else [])
    assert problem.solve(solver=BMFAST()) == pytest.approx(least, rel=1e-4)


def test_a_tiny_equality_is_kept_and_a_tiny_contradiction_is_not():
    X, t = cp.Variable((2, 2), PSD=True), cp.Variable()
    constraints = [X[0, 0] == 1, 1e-18 * X[0, 1] == 1e-18, t == 0, t == 0.1 + 0.2 - 0.3]
    problem = cp.Problem(cp.Minimize(cp.trace(X)), constraints)
    assert problem.solve(solver=BMFAST()) == pytest.approx(2, rel=2e-4)


def test_new_parameter_values_reuse_the_compiled_problem():
    Y = np.random.default_rng(0).normal(size=(5, 4))
    X, lam, values = cp.Variable(Y.shape), cp.Parameter(nonneg=True), np.linalg.svd(Y, compute_uv=False)
    problem, chains = cp.Problem(cp.Minimize(cp.sum_squares(X - Y) / 2 + lam * cp.normNuc(X))), set()
    for lam.value in (9.0, 1.5, 0.5, 0.0, 1.0):
        shrunk = np.minimum(values, lam.value)
        expected = shrunk @ shrunk / 2 + lam.value * (values - shrunk).sum()
        assert problem.solve(solver=BMFAST()) == pytest.approx(expected, rel=1e-4, abs=1e-8)
        assert problem.status == "optimal"
        chains.add(problem.get_problem_data(BMFAST())[1])
    assert len(chains) == 1


def test_a_limit_is_not_reported_as_optimal():
    with pytest.warns(UserWarning, match="inaccurate"):
        ours, _ = both("nearest_correlation", max_rank=1)
    assert ours.status == "user_limit"
    assert "Not certified" in ours.solver_stats.extra_stats["message"]


X, t = cp.Variable((3, 3), PSD=True), cp.Variable()
TRACE = cp.trace(X)


def test_an_infinite_limit_is_no_limit():
    problem = cp.Problem(cp.Minimize(X[0, 1]), [TRACE == 2, cp.diag(X) <= [np.inf, 0.25, np.inf]])
    assert problem.solve(solver=BMFAST()) == pytest.approx(-((1.75 * 0.25) ** 0.5), rel=1e-3)


@pytest.mark.parametrize(
    ("objective", "constraints", "value"),
    [(0, [TRACE == 1], 0), (TRACE, [], 0), (TRACE + cp.square(t - 1), [X[0, 0] >= 2], 2)],
    ids=["no objective", "no constraints", "a square of no matrix"],
)
def test_programs_that_lack_a_part(objective, constraints, value):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    assert problem.solve(solver=BMFAST()) == pytest.approx(value, abs=1e-3)
    assert problem.status == "optimal"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("objective", "constraints", "status"),
    [
        (TRACE, [t == 1, t >= 2], "infeasible"),
        (TRACE, [TRACE == -1], "infeasible"),
        (t, [t * np.diag([1, -1, 0]) >> np.eye(3)], "infeasible"),
        (TRACE + t, [], "unbounded"),
        (t, [TRACE == -1], "infeasible"),
        (-t, [t * np.eye(3) >> 0, t * np.diag([1, 0, 0]) >> np.eye(3)], "infeasible"),
        (-TRACE, [X[0, 0] == 1], "unbounded"),
        (-t, [t * np.eye(3) >> np.ones((3, 3))], "unbounded"),
    ],
)
def test_programs_with_no_optimum(objective, constraints, status):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    assert problem.solve(solver=BMFAST()) == (np.inf if "infeasible" in status else -np.inf)
    assert problem.status == status


@pytest.mark.parametrize(
    ("objective", "constraints", "words"),
    [
        (TRACE, [X[0, 0] + t == 1, X[0, 0] + (1 + 2e-12) * t == 1 + 1e-11], "dependent"),
        (-cp.log_det(X), [TRACE == 1], "exponential"),
        (t, [t >= 1], "no PSD constraint"),
        (TRACE, [np.inf == TRACE], "infinite"),
        (
            TRACE + cp.sum_squares(np.array([[1, 1], [1, 1 + 1e-7]]) @ cp.Variable(2) - [0, 1]),
            [],
            "collinear",
        ),
        (TRACE + cp.Variable(boolean=True), [], "mixed-integer"),
    ],
)
def test_refusals_give_the_reason(objective, constraints, words):
    with pytest.raises(cp.SolverError, match=words):
        cp.Problem(cp.Minimize(objective), constraints).solve(solver=BMFAST())
