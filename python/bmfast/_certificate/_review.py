"""Judge a point: how far it may be from the optimum, what is proven, and where the rank should grow."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array, positive, whole_number
from .._native import using_threads
from .._program import Point, Problem
from .._program._bound import Bound, bound_closes, certifies, gap_of
from .._program._problems import program_of
from .._program._slack import Slack
from .._program._starts import as_factor
from . import _proof, _search

# Up to this size the slack is formed and fully decomposed.
EIGENDECOMPOSITION_SIZE = 160
# Up to this size it may be formed for a Cholesky factorisation, where that costs less than a Lanczos run.
CHOLESKY_SIZE = 2500
_USUAL_LANCZOS_STEPS = 200
_LEAST_ROOM = 0.1  # of tol, which the slack's negative part may always use
_SAFETY = 0.9  # of the allowance, so that rounding does not put the gap just over tol
_NOISE = 1e-13  # of the slack's size: an eigenvalue below this may be rounding error


class Review:
    """The slack of one point, examined only as far as the caller asks."""

    def __init__(self, point: Point, tol: float, rng: np.random.Generator) -> None:
        self.point, self.bound, self.tol, self.rng = point, Bound(point), tol, rng
        self.outside: _search.Ritz | None = None
        self.hints: Array | None = None  # low vectors that a failed proof came across, for the next search
        self.lower_bound = self.bound.given(-math.inf)  # what holds whatever the slack is
        self.proof = "the objective's infimum" if self.lower_bound > -math.inf else "none"
        self.proven_lowest = -math.inf

    @cached_property
    def slack(self) -> Slack:
        return self.point.slack()

    @cached_property
    def _matrix(self) -> Array | None:
        return self.slack.matrix() if len(self.slack.basis) <= EIGENDECOMPOSITION_SIZE else None

    @cached_property
    def _exact_floor(self) -> _proof.Floor | None:
        return None if self._matrix is None else _proof.by_eigenvalues(self._matrix, self.slack.magnitude)

    @cached_property
    def _inside(self) -> tuple[_search.Ritz, Array]:
        return _search.along_factor(self.slack, self._matrix)

    @property
    def lowest_inside(self) -> float:
        """The slack's lowest Rayleigh quotient along the factor, or 0: what more iterations remove."""
        return min(0.0, self.slack.to_slack(float(self._inside[0].values.min(initial=0))))

    @property
    def lowest(self) -> float:
        """An estimate, from above, of min(0, the slack's lowest eigenvalue)."""
        values = [float(self.outside.values.min(initial=0))] if self.outside else [0.0]
        if self._exact_floor:
            values.append(self._exact_floor.value)
        return min(self.lowest_inside, self.slack.to_slack(min(values)))

    def _gap_given(self, lowest: float) -> float:
        return gap_of(self.point, self.bound.given(lowest))

    @cached_property
    def _best_gap(self) -> float:
        """The gap if the slack turned out positive semidefinite."""
        return self._gap_given(0.0)

    @property
    def promised_gap(self) -> float:
        """The gap that a proof would give, unless it finds a lower eigenvalue."""
        return self._gap_given(self.lowest)

    @property
    def promising(self) -> bool:
        """Whether a proof would certify the point, unless it finds a lower eigenvalue."""
        return certifies(self.point, self.promised_gap, self.tol)

    @property
    def distance(self) -> float:
        """A first-order relative error, which falls to 0 at an optimum even where no bound closes."""
        point = self.point
        if self.lowest < 0 and point.trace == 0:
            return math.inf
        return point.standing.relative(abs(self.bound.complementarity) - self.lowest * point.trace)

    @cached_property
    def allowance(self) -> float:
        """How far below 0 the slack's eigenvalues may go with the gap still within tol."""
        point, lam = self.point, self.point.program.lam
        room = (
            max(self.tol - max(self._best_gap, 0), _LEAST_ROOM * self.tol)
            if self._best_gap < self.tol
            else self.tol
        )
        unit = point.standing.scale
        trial = min(room * unit / point.trace if point.trace > 0 else math.inf, lam or math.inf)
        if not 0 < trial < math.inf:
            trial = room * unit / point.program.trace_bound if point.program.trace_bound else 0.0
        if not bound_closes(point.program):
            return trial
        for _ in range(20):
            loss = self._gap_given(-trial) - self._best_gap
            if not loss > room:
                break
            # Far out, the loss may be quadratic, as at a small X.
            trial *= math.sqrt(room / loss) if loss > 100 * room else 0.98 * room / loss
        return _SAFETY * trial

    def search(self, count: int, warm: Array | None) -> None:
        """Look for about `count` directions of descent outside the factor's span."""
        inside = self._inside[0].vectors
        if self.hints is not None:
            warm, self.hints = self.hints if warm is None else np.hstack([self.hints, warm]), None
        if self._matrix is not None:
            self.outside = _search.beyond_factor_exactly(self._matrix, inside)
        else:
            self.outside = _search.beyond_factor(self.slack, inside, count, warm, self.rng)

    def descents(self) -> int:
        """How many of the directions found are too negative to be left out."""
        assert self.outside
        # While the point is rough, so is the slack, and a shallow direction may be an artefact.
        threshold = self.slack.from_slack(min(-self.allowance / 2, self.lowest_inside / 2))
        rounding = _NOISE * max(self.slack.magnitude, np.abs(self.outside.values).max(initial=0))
        return int(np.count_nonzero(self.outside.values < min(threshold, -rounding)))

    def directions(self, count: int) -> tuple[Array, Array]:
        """The slopes and the columns of the lowest directions found."""
        assert self.outside
        slopes = np.array([self.slack.to_slack(value) for value in self.outside.values[:count]])
        columns = self.slack.lift(self.outside.vectors[:, :count])
        usable = np.isfinite(columns).all(axis=0)  # a spare may lie in the gradient's null space
        return slopes[usable], np.ascontiguousarray(columns if usable.all() else columns[:, usable])

    def prove(self, give_up: Callable[[], bool] = lambda: False, *, measure: bool = False) -> None:
        """Turn the slack into a lower bound. With `measure`, make it tight even if the gap cannot close."""
        floor = self._exact_floor or self._factorise()
        if floor is None:
            target = self.slack.from_slack(-self.allowance)
            floor = _proof.by_lanczos(
                self.slack, *self._inside, target, self._fresh_rng(), give_up, measure=measure
            )
            if floor.found is not None and floor.found.values.size:
                self.hints = floor.found.vectors
        self.proven_lowest = self.slack.to_slack(floor.value)
        bound = self.bound.given(self.proven_lowest)
        if bound > self.lower_bound:
            self.lower_bound, self.proof = bound, floor.method

    def _factorise(self) -> _proof.Floor | None:
        if -self.lowest >= self.allowance and self.promised_gap > self.tol:
            return None
        target = self.slack.from_slack(min(-self.allowance, 1.02 * self.lowest))
        if (bands := self.slack.banded()) is not None:
            return _proof.by_banded_cholesky(bands, self.slack.magnitude, target)
        if len(self.slack.basis) > CHOLESKY_SIZE or self.slack.matrix_cost() > _USUAL_LANCZOS_STEPS:
            return None
        return _proof.by_cholesky(self.slack.matrix(), self.slack.magnitude, target)

    def _fresh_rng(self) -> np.random.Generator:
        """Draws that the point cannot depend on, even if it came from a run with the same seed."""
        digest = hashlib.sha256(np.float64(self.point.value).tobytes() + self.rng.bytes(16)).digest()
        return np.random.default_rng(list(digest))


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
    """

    objective: float
    lower_bound: float
    gap: float
    certified: bool
    proof: str


def certify(
    problem: Problem, factor: Any, *, tol: float = 1e-4, seed: int = 0, threads: int | None = None
) -> Certificate:
    """Bound how far anyone's factor is from the optimum of the convex program.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    factor : array or (U, V)
        Of any width, balanced or not.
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
    program = program_of(problem)
    with using_threads(threads), np.errstate(all="ignore"):
        point = program.at(as_factor(program, factor))
        if math.isfinite(point.value):
            point = program.at_canonical(point.factor)
        if not math.isfinite(point.value):
            return Certificate(math.inf, -math.inf, math.inf, False, "none")
        review = Review(point, tol, rng)
        review.prove(measure=True)
    gap = float(gap_of(point, review.lower_bound))
    certified = certifies(point, gap, tol)
    return Certificate(float(point.objective), float(review.lower_bound), gap, certified, review.proof)
