"""The quantities in the theorems of Li, Zhu and Tang: the way out of a saddle, and Lipschitz bounds."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .._checks import Array
from .._engine import Solution, Status
from .._memory import require_memory
from .._program import NuclearProblem, Point, Problem
from .._program._factors import inner
from ._conditioning import Conditioning, conditioning
from ._factors import padded, procrustes
from ._local import Local, checked_point
from ._optimum import solved

Case = Literal["zero", "exact_rank", "spare_rank"]

_C = 2 * (math.sqrt(2) - 1)  # the constant of Lemma 4
# Of alpha times the squared singular value: Theorem 3's, then Theorem 4's.
_RATES: dict[Case, tuple[float, float]] = {
    "zero": (0.24, 0.12),
    "exact_rank": (0.19, 0.099),
    "spare_rank": (0.24, 0.12),
}
_OPTIMUM_TOL = 1e-9
_CRITICAL_TOL = 1e-4
_NEGLIGIBLE = 1e-10  # of the largest term of X: a smaller term does not count towards a rank
_UNRESOLVED = 1e-5  # the same, in a solver's result


@dataclass(frozen=True, eq=False)
class Escape:
    """The direction from the nearest optimal factor to a point.

    Attributes
    ----------
    direction : ndarray
        D = W - W* R. The point minus D is optimal.
    curvature : float
        The second derivative along D, divided by |D|^2. It is 0 if D is.
    bound : float
        The most that `curvature` can be at a critical point that is not optimal, by Theorem 3 or 4.
    case : {"zero", "exact_rank", "spare_rank"}
        The theorem's case: the point is 0, or its width is the optimum's rank, or it is wider.
    guaranteed : bool
        Whether the theorem's hypotheses are known to hold: the condition, a critical point that is not
        optimal, and lam > 0 in the nuclear program.
    """

    direction: Array = field(repr=False)
    curvature: float
    bound: float
    case: Case
    guaranteed: bool


@dataclass(frozen=True)
class Lipschitz:
    """Bounds that hold wherever the objective is no higher than at a given start.

    Attributes
    ----------
    radius : float
        A bound on |X - X*|.
    bound : float
        A bound on the Hessian's spectral norm, from Proposition 4. It is infinite if X* is 0.
    sharp_bound : float
        The bound 2 |G*|_2 + 4 beta |X*|_2 + 6 beta radius on the same norm. It never exceeds `bound`.
    guaranteed : bool
        Whether alpha and beta are exact.
    """

    radius: float
    bound: float
    sharp_bound: float
    guaranteed: bool


def escape(
    problem: Problem, factor: Any, *, optimum: Any = None, condition: Conditioning | None = None
) -> Escape:
    """The direction W - W* R, the curvature along it, and the theorems' bound on that curvature.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    factor : array or (U, V)
        At least as wide as the optimum's rank.
    optimum : array, (U, V) or Solution, optional
        A factor of X*. By default the convex program is solved.
    condition : Conditioning, optional
        By default `conditioning(problem, width)`.

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]]))
    >>> way = escape(problem, [[2.0, 0.0], [0.0, 0.0]])
    >>> round(way.curvature, 4), round(way.bound, 4), way.case, way.guaranteed
    (-2.0, -0.19, 'exact_rank', True)
    """
    point, best, condition = _setting(problem, factor, optimum, condition)
    W, nuclear = point.factor, isinstance(problem, NuclearProblem)
    width, rank = W.shape[1], best.factor.shape[1]
    if rank > width:
        raise ValueError(
            f"The optimum has rank {rank}, but the factor has only {width} columns. Add columns of zeros to "
            "it."
        )
    target = padded(best.factor, width)
    D = W - target @ procrustes(W, target).rotation
    size = inner(D, D)

    # A balanced pair's squared singular values are twice those of X.
    own, optimal = (np.linalg.svd(F, compute_uv=False) ** 2 / (1 + nuclear) for F in (W, best.factor))
    own = own[own > _NEGLIGIBLE * max(own.max(initial=0), optimal.max(initial=0))]
    case: Case = "zero" if not own.size else "exact_rank" if width == rank else "spare_rank"
    terms = np.concatenate([own, optimal]) if case == "spare_rank" else optimal
    rate = _RATES[case][nuclear] * max(condition.alpha, 0) * (float(terms.min()) if terms.size else 0.0)
    guaranteed = (
        bool(condition.holds)
        and (problem.lam > 0 or not nuclear)
        and point.standing.relative(point.objective - best.objective) > _CRITICAL_TOL
        and Local(point, np.random.default_rng(0)).slope <= _CRITICAL_TOL
    )
    return Escape(D, point.hessian_form(D) / size if size else 0.0, -rate, case, guaranteed)


def lipschitz(
    problem: Problem, factor: Any, *, optimum: Any = None, condition: Conditioning | None = None
) -> Lipschitz:
    """Bound the gradient's Lipschitz constant below a start's objective, as in Proposition 4.

    Parameters
    ----------
    problem : PSDProblem
    factor : array
        The start.
    optimum, condition
        As for `escape`. Only alpha > 0 is needed, not the ratio of 1.5.

    Examples
    --------
    >>> import bmfast as bm
    >>> found = lipschitz(bm.PSDProblem(bm.Objective(bm.operators.Identity((1, 1)), [[1.0]])), [2**0.5])
    >>> round(found.radius, 4), round(found.bound, 4), round(found.sharp_bound, 4)
    (1.0, 21.4853, 10.0)
    """
    if isinstance(problem, NuclearProblem):
        raise TypeError("Proposition 4 is about the PSD program, so lipschitz takes a PSDProblem.")
    point, best, condition = _setting(problem, factor, optimum, condition)
    alpha, beta, U = condition.alpha, condition.beta, best.factor
    if not (alpha > 0 and math.isfinite(beta)):
        return Lipschitz(math.inf, math.inf, math.inf, condition.exact)
    require_memory(32 * problem.size**2, f"The gradient of a {problem.size:,} x {problem.size:,} matrix")
    radius = math.sqrt(2 * max(point.objective - best.objective, 0) / alpha)
    slack, values = np.linalg.eigvalsh(best.slack().matrix()), np.linalg.svd(U, compute_uv=False)
    sharp = 2 * np.abs(slack).max() + 4 * beta * values.max(initial=0) ** 2 + 6 * beta * radius
    reach = np.linalg.norm(U) + radius / (_C * values.min()) if values.size else math.inf
    bound = 2 * beta * radius + 2 * np.linalg.norm(slack) + 4 * beta * reach**2
    return Lipschitz(radius, float(bound), float(sharp), condition.exact)


def _setting(
    problem: Problem, factor: Any, optimum: Any, condition: Conditioning | None
) -> tuple[Point, Point, Conditioning]:
    """The point, the optimum with no spare column, and the constants."""
    point = checked_point(problem, factor)
    program, variable = point.program, point.program.variable
    if variable.extra_columns or not variable.is_plain:
        raise ValueError(
            "The theorems cover the two plain programs, without offsets or weighted penalties. "
            "For a completion, fit with offsets=False, count_weighting=0 and a number for lam."
        )
    negligible = _UNRESOLVED if optimum is None or isinstance(optimum, Solution) else _NEGLIGIBLE
    if optimum is None:
        optimum = solved(program, point.factor, _OPTIMUM_TOL)
        if optimum.status not in (Status.CERTIFIED, Status.STATIONARY):
            raise ValueError(f"The convex program's optimum was not found. {optimum.message}")
    W = checked_point(problem, optimum).factor
    W = program.variable.canonical(W)
    squares = np.linalg.norm(W, axis=0) ** 2
    best = program.at(np.ascontiguousarray(W[:, squares > negligible * squares.max(initial=0)]))
    return point, best, condition or conditioning(problem, max(point.factor.shape[1], 1))
