"""Say what kind of point a factor is."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import numpy as np

from .._certificate import Review
from .._checks import Array, positive, whole_number
from .._engine import Solution
from .._native import using_threads
from .._program import Point, Problem
from .._program._bound import bound_closes, gap_of
from .._program._factors import inner
from ._local import Local, checked_point, slack_error
from ._optimum import rank_verdict, reference


class Kind(StrEnum):
    """The kinds of point. Each member equals its lower-case name."""

    NOT_CRITICAL = auto()
    OPTIMAL = auto()  # it solves the convex program
    STRICT_SADDLE = auto()  # critical, with negative curvature; a maximum counts
    LOCAL_MINIMUM = auto()  # but not that optimum
    DEGENERATE = auto()  # critical and not optimal, and the lowest curvature is 0


@dataclass(frozen=True, eq=False)
class Classification:
    """What `classify` found.

    Attributes
    ----------
    kind : Kind
    gradient_norm : float
    min_eigenvalue : float
        The Hessian's lowest eigenvalue. At a critical point it leaves out the zeros that rotating the factor
        causes.
    direction : ndarray
        Its eigenvector, of the factor's shape and unit length, signed so that the objective does not rise.
    rank_too_small : bool or None
        True if the optimum needs more columns than the factor has. False if it does not, so that a local
        minimum is spurious. None if that is not known, or the point is not critical.
    message : str
        The verdict and its reasons, in words.
    """

    kind: Kind
    gradient_norm: float
    min_eigenvalue: float
    direction: Array = field(repr=False)
    rank_too_small: bool | None
    message: str

    def __str__(self) -> str:
        return self.message


def classify(
    problem: Problem | Solution,
    factor: Any = None,
    *,
    tol: float = 1e-4,
    seed: int = 0,
    threads: int | None = None,
) -> Classification:
    """Say whether a point is an optimum, a saddle, a local minimum or an unfinished run.

    No large matrix is formed. At a critical point that is not optimal, the convex program is solved to learn
    what rank it needs.

    Parameters
    ----------
    problem : PSDProblem, NuclearProblem or Solution
        A result brings its own problem and factor.
    factor : array, (U, V) or Solution
    tol : float
        The relative gap, slope and curvature that count as 0. None of them depends on the data's units.
    seed : int
        The seed of the random vectors from which a large problem's eigenvalues are computed.
    threads : int, optional

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]]))
    >>> found = classify(problem, [[2.0, 0.0], [0.0, 0.0]])
    >>> str(found.kind), round(found.min_eigenvalue, 6), found.rank_too_small
    ('strict_saddle', -2.0, False)
    >>> found = classify(problem, [2.0, 0.0])
    >>> str(found.kind), found.rank_too_small
    ('local_minimum', True)
    """
    tol, rng = positive(tol, "tol"), np.random.default_rng(whole_number(seed, "seed"))
    if isinstance(problem, Solution):
        factor = problem.factor if factor is None else factor
        problem = problem.problem
    if factor is None:
        raise TypeError("classify needs a factor or a result, besides the problem.")
    with using_threads(threads), np.errstate(all="ignore"):
        point = checked_point(problem, factor)
        local = Local(point, rng)
        kind, message = _first_order(point, local, tol)
        best = reference(local, tol) if kind is None else None
        # The optimum's bound is tighter than the point's own, as when only a negligible term is missing.
        if best is not None and (gap := gap_of(point, best.lower_bound)) <= tol:
            kind, message = _proven(gap)
        pairs, zero = local.eigenpairs(tol, symmetries=kind == Kind.NOT_CRITICAL, coarse=kind is not None)
        lowest = float(pairs.values.min(initial=math.inf))
        too_small = False if kind == Kind.OPTIMAL else None
        if kind is None:
            too_small, reason = rank_verdict(local, best, tol)
            kind, message = _second_order(lowest, pairs.error, zero, too_small)
            if best is not None:
                message += f" The objective is {point.objective - best.objective:.4g} above the optimum."
            message += f" {reason}"
        direction = pairs.vectors[0] if pairs.vectors else np.zeros_like(point.factor)
        if inner(direction, point.gradient) > 0:
            direction = -direction
    return Classification(kind, float(np.linalg.norm(point.gradient)), lowest, direction, too_small, message)


def _proven(gap: float) -> tuple[Kind, str]:
    return Kind.OPTIMAL, f"Optimal: the objective is proven within {max(gap, 0):.2g} of the convex optimum."


def _first_order(point: Point, local: Local, tol: float) -> tuple[Kind | None, str]:
    """The kind, if the gradient and the slack settle it."""
    program = point.program
    review = Review(program.at_canonical(point.factor), tol, local.rng)
    review.prove(measure=True)
    gap = gap_of(point, review.lower_bound)
    if gap <= tol:
        return _proven(gap)
    if local.slope > tol:
        return Kind.NOT_CRITICAL, (
            f"Not a critical point: the relative gradient is {local.slope:.2g}, above tol = {tol:g}. "
            "The optimiser stopped early."
        )
    if not program.facts.convex:
        return None, ""
    review.search(8, None)
    scale = float(local.scales[:, : local.rank].max(initial=local.gradient_size))
    level = (
        -review.lowest <= tol * scale
        and point.standing.relative(-review.proven_lowest * point.trace) <= 2 * tol
    )
    if level and not bound_closes(program):
        return Kind.OPTIMAL, (
            "Optimal: the gradient vanishes and the slack is positive semidefinite, both within tol. "
            "No bound on the objective closes without lam > 0 or a trace_bound."
        )
    blurred = -review.slack.from_slack(review.lowest) <= 10 * slack_error(review)
    if blurred and -review.lowest <= math.sqrt(tol) * scale:
        return Kind.NOT_CRITICAL, (
            f"Not quite a critical point: it seems near the optimum, but is too rough to prove so within "
            f"tol = {tol:g}. Iterate further."
        )
    return None, ""


def _second_order(lowest: float, error: float, zero: float, too_small: bool | None) -> tuple[Kind, str]:
    if lowest < -zero:
        return Kind.STRICT_SADDLE, (
            f"A strict saddle: the gradient vanishes, but the curvature along `direction` is {lowest:.4g}, "
            "so a step either way lowers the objective."
        )
    if lowest > max(zero, error):
        return Kind.LOCAL_MINIMUM, (
            f"A {'spurious ' if too_small is False else ''}local minimum: the gradient vanishes and the "
            f"curvature is at least {lowest:.4g}."
        )
    return Kind.DEGENERATE, (
        f"A degenerate critical point: the lowest curvature, {lowest:.2g}, is within {max(zero, error):.2g} "
        "of 0, so second derivatives cannot tell a minimum from a saddle."
    )
