"""The public `certify`, which judges anyone's answer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._checks import Array, positive, real_array, whole_number
from .._native import using_threads
from .._program import Point, Problem, Program
from .._program._bound import certifies, doubt_promise, gap_of
from .._program._constrain import points_to_judge
from .._program._factors import principal_axes
from .._program._problems import as_factor, program_of
from ._review import Review

_SAME = 1e-10  # two objectives this close differ only by rounding


@dataclass(frozen=True)
class Certificate:
    """What `certify` proved about a point.

    Attributes
    ----------
    objective : float
        The convex program's objective at the point.
    lower_bound : float
        No feasible matrix has a lower objective.
    gap : float
        (objective - lower_bound) / max(|objective|, floor).
    certified : bool
        Whether the gap, and any infeasibility, is within `tol`.
    proof : str
        What the bound rests on.
    multipliers, infeasibility
        With constraints, as for a `Solution`. The multipliers are those that gave the bound.
    upper_bound : float
        It takes the place of `lower_bound` for the problem of an SDPA file, which maximises.
    """

    objective: float
    lower_bound: float
    gap: float
    certified: bool
    proof: str
    multipliers: Array | None = field(default=None, compare=False, repr=False)
    infeasibility: float | None = None
    upper_bound: float = math.inf


def certify(
    problem: Problem,
    factor: Any,
    *,
    multipliers: Any = None,
    tol: float = 1e-4,
    seed: int = 0,
    threads: int | None = None,
) -> Certificate:
    """Bound how far anyone's factor is from the optimum of the convex program.

    Parameters
    ----------
    problem : PSDProblem, NuclearProblem or ConstrainedProblem
    factor : array or (U, V)
        Of any width, balanced or not.
    multipliers : array, optional
        One for each constraint, with the signs of `Solution.multipliers`. By default they are estimated from
        the factor by least squares. Poor multipliers give a loose bound, and never a false one.
    tol : float
        The gap that counts as certified.
    seed : int
        Of the random vector that a large problem's proof starts from.
    threads : int, optional

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.NuclearProblem(bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0], [0, 2.0]]), 1.0)
    >>> saddle = bm.certify(problem, ([[2.0], [0.0]], [[1.0], [0.0]]))
    >>> round(saddle.objective, 6), saddle.lower_bound <= 4.0, saddle.certified
    (4.5, True, False)
    """
    tol, rng = positive(tol, "tol"), np.random.default_rng(whole_number(seed, "seed"))
    if not (restatement := getattr(problem, "restatement", None)):
        return _certified(program_of(problem), factor, multipliers, tol, rng, threads)
    program, scales, maximised, _, lifted = restatement
    factor = lifted(factor) if lifted else factor
    if maximised and multipliers is not None:
        multipliers = -real_array(multipliers, "multipliers")
    found = _certified(program, as_factor(program, factor) / scales[:, None], multipliers, tol, rng, threads)
    if not maximised:
        return found
    y = None if found.multipliers is None else -found.multipliers
    return replace(
        found,
        objective=-found.objective,
        lower_bound=-math.inf,
        upper_bound=-found.lower_bound,
        multipliers=y,
    )


def _certified(
    program: Program, factor: Any, multipliers: Any, tol: float, rng: np.random.Generator, threads: int | None
) -> Certificate:
    with using_threads(threads), np.errstate(all="ignore"):
        point = program.at(as_factor(program, factor))
        if math.isfinite(point.value):
            point = _in_standard_form(point)
        if not math.isfinite(point.value):
            return Certificate(math.inf, -math.inf, math.inf, False, "none")
        found = []
        for each in points_to_judge(point, multipliers, tol):
            found.append(_judged(each, tol, rng))
            if found[-1].certified:
                doubt_promise(program.promise, point.trace, tol)
                break
    return max(found, key=lambda each: (each.certified, each.lower_bound))


def _in_standard_form(given: Point) -> Point:
    """That form drops tiny columns, but one of them may be all that a small row has."""
    program = given.program
    point = program.at_canonical(given.factor)
    if program.variable.symmetric and abs(point.objective - given.objective) > _SAME * given.standing.scale:
        return program.at(principal_axes(program.variable.retract(given.factor)))
    return point


def _judged(point: Point, tol: float, rng: np.random.Generator) -> Certificate:
    review = Review(point, tol, rng)
    review.prove(measure=True)
    bound, gap = float(review.lower_bound), float(gap_of(point, review.lower_bound))
    certified = certifies(point, gap, tol)
    return Certificate(float(point.objective), bound, gap, certified, review.proof, *point.on_constraints())
