"""Seeded small CVXPY problems over the atoms that BMFAST takes, judged against Clarabel."""

import warnings

import cvxpy as cp
import numpy as np

from bmfast.compat.cvxpy import BMFAST
from soak.planted import pick

# Shares of the objective's terms: for the value, at the default tol, and for the bound that the duals give.
VALUE_ERROR, DUAL_ERROR = 4e-4, 2e-2
LEAST_SHARE = 0.1  # of the terms at the first point, for an optimum of 0
SIDES = 3, 7
KINDS = ["PSD", "PSD", "symmetric", "hermitian", "inequality", "rectangular"]


def matrix_variable(rng, kind, unit):
    """A matrix expression whose variable holds a feasible point, and its cone."""
    n = int(rng.integers(*SIDES))
    F = rng.standard_normal((n, n)) + (1j * rng.standard_normal((n, n)) if kind == "hermitian" else 0)
    inside = unit * (F @ F.conj().T / n + 0.1 * np.eye(n))
    if kind == "rectangular":
        return cp.Variable((n, n + 1), value=unit * rng.standard_normal((n, n + 1))), []
    if kind == "inequality":
        x, sides = cp.Variable(3, value=np.zeros(3)), rng.standard_normal((3, n, n))
        X = inside + sum(x[k] * (side + side.T) for k, side in enumerate(sides))
    else:
        X = cp.Variable((n, n), value=inside, **{kind: True})
    return X, [] if kind == "PSD" else [X >> 0]


def atoms(rng, X, kind, unit):
    """Convex functions of X by name, each of about the size of `unit`."""
    real = cp.real(X) + cp.imag(X) if kind == "hermitian" else X
    M, A = unit * rng.standard_normal(X.shape), rng.standard_normal((int(rng.integers(1, 25)), X.size))
    residual, y = A @ cp.vec(real - M, order="F"), rng.standard_normal(X.shape[0])
    found = {
        "linear": lambda: cp.sum(cp.multiply(M / unit, real)),
        "normNuc": lambda: cp.normNuc(real - M),
        "sigma_max": lambda: cp.sigma_max(real - M),
        "l1": lambda: cp.sum(cp.abs(X - M)),
        "l2": lambda: cp.norm(residual),
        "Frobenius": lambda: cp.norm(X - M, "fro"),
        "inf": lambda: cp.norm(residual, "inf"),
        "sum_squares": lambda: cp.sum_squares(real - M) / unit,
        "quad_form": lambda: cp.quad_form(real[:, 0], np.outer(y, y) + np.eye(len(y))) / unit,
        "pos": lambda: cp.sum(cp.pos(residual)),
        "huber": lambda: cp.sum(cp.huber(residual, unit)) / unit,
    }
    if kind not in ("rectangular", "hermitian"):
        found["lambda_max"] = lambda: cp.lambda_max(X)
        found["lambda_sum_largest"] = lambda: cp.lambda_sum_largest(X, 2)
        found["matrix_frac"] = lambda: cp.matrix_frac(unit * y, X)
    return found


def random_problem(seed):
    """The problem, a parameter of it, the size of its objective's terms, and its traits."""
    rng = np.random.default_rng([seed, 2])
    kind, spread = pick(rng, KINDS), pick(rng, [0, 0, 1, 3])
    unit, names = 10 ** rng.uniform(-spread, spread), []
    X, constraints = matrix_variable(rng, kind, unit)

    def term(name=None):
        choices = atoms(rng, X, kind, unit)
        names.append(name or pick(rng, [*choices, "linear", "linear"]))
        return 10 ** rng.uniform(-spread, spread) * choices[names[-1]]()

    weight = cp.Parameter(nonneg=True, value=1.0)
    terms = [weight * term(pick(rng, ["normNuc", "sigma_max"]) if kind == "rectangular" else None)]
    terms += [term() for _ in range(rng.integers(3))]
    names.append("with")
    for _ in range(rng.integers(4)):
        side = term()
        constraints.append(side == side.value if side.is_affine() else side <= 1.1 * side.value)
    if rng.random() < 0.1:
        names.append("a contradiction")
        side = term("linear")
        constraints += [cp.abs(side) <= abs(side.value), side >= 1.5 * abs(side.value)]
    objective = cp.Maximize(-sum(terms)) if rng.random() < 0.2 else cp.Minimize(sum(terms))
    traits = {"kind": kind, "spread": spread, "atoms": " ".join(names), "stop": "end"}
    return cp.Problem(objective, constraints), weight, terms, traits


def reference(problem):
    """Clarabel's status, or None if it is in doubt."""
    try:
        problem.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        return None
    return problem.status if problem.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED) else None


def lagrangian_bound(problem):
    """The least value near the present point, with each scalar constraint priced at its dual value."""
    priced = [each for each in problem.constraints if each.size == 1]
    kept = [each for each in problem.constraints if each.size > 1]
    kept += [cp.abs(v - v.value) <= np.abs(v.value).max() for v in problem.variables()]
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    prices = [
        each.expr * np.ravel(each.dual_value)[0]
        for each in priced
        if each.expr.is_affine() or each.dual_value > 0
    ]
    relaxed = cp.Problem(cp.Minimize(sign * problem.objective.expr + sum(prices)), kept)
    return sign * relaxed.value if priced and reference(relaxed) == cp.OPTIMAL else problem.value


def compared(problem, terms, least, is_feasible, **options):
    """Our status, a fault and a miss, of which the last two may be empty."""
    try:
        problem.solve(solver=BMFAST(), **options)
    except cp.SolverError as error:
        return "refused", "", f"refused: {error}"
    status, value, twin = problem.status, problem.value, cp.Problem(problem.objective, problem.constraints)
    message = problem.solver_stats.extra_stats["message"]
    bound = lagrangian_bound(problem) if status == cp.OPTIMAL else value
    truth = reference(twin) if is_feasible else cp.INFEASIBLE
    truth = None if is_feasible and truth == cp.INFEASIBLE else truth
    if truth and status != cp.USER_LIMIT and not status.startswith(truth):
        return status, f"{status}, where it is {truth}: {message}", ""
    if status == truth == cp.OPTIMAL:
        size = max(sum(abs(each.value) for each in terms), least, 1e-3)  # Clarabel's error is absolute
        if not abs(value - twin.value) <= VALUE_ERROR * size:
            return status, f"optimal at {value} against {twin.value}", ""
        if not abs(bound - value) <= DUAL_ERROR * size:
            return status, f"the duals give {bound} against {value}", ""
    return status, "", f"{status}, where it is {truth}: {message}" if truth and status != truth else ""


def cvxpy_verdicts(seed, **options):
    """The traits and those verdicts. One problem in four is solved again at another parameter."""
    problem, weight, terms, traits = random_problem(seed)
    least = LEAST_SHARE * sum(abs(each.value) for each in terms)
    is_feasible = "contradiction" not in traits["atoms"]
    with warnings.catch_warnings(action="ignore"):
        verdicts = compared(problem, terms, least, is_feasible, **options)
        if seed % 4 == 0 and not any(verdicts[1:]):
            weight.value = 3.0
            verdicts = compared(problem, terms, least, is_feasible, **options)
    return traits, *verdicts
