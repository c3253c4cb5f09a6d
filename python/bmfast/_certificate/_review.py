"""Judge a point: how far it may be from the optimum, what is proven, and where the rank should grow."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._checks import Array
from .._program import Point
from .._program._bound import Bound, bound_closes, certifies, gap_of
from .._program._slack import Slack
from . import _proof, _search

# A sparse factorisation that misses its target tries lower ones, each this many times the last, and bisects.
_RETREAT, _RETREATS, _BISECTIONS = 16, 16, 7
_MARGIN_SHARE = 1 / 8  # of a definite slack's lowest eigenvalue along the factor, which a proof aims at
_LEAST_ROOM = 0.1  # of tol, which the slack's negative part may always use
_SAFETY = 0.9  # of the allowance, so that rounding does not put the gap just over tol
_NOISE = 1e-13  # of the slack's size: an eigenvalue below this may be rounding error


@dataclass(frozen=True)
class ProofLimits:
    """The sizes of slack up to which each method is used."""

    eigendecomposition: int = 160
    cholesky: int = 2500  # if forming the slack also costs less than a Lanczos run of the usual length
    usual_lanczos_steps: int = 200
    last_resort: int = 1000  # an eigendecomposition, of at most 0.1 s, for a last proof that runs out of time


class Review:
    """The slack of one point, examined only as far as the caller asks."""

    limits = ProofLimits()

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
        return self.slack.matrix() if len(self.slack.basis) <= self.limits.eigendecomposition else None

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
        room = self.tol
        if self._best_gap < self.tol:
            room = max(self.tol - max(self._best_gap, 0), _LEAST_ROOM * self.tol)
        unit = point.standing.scale
        trial = min(room * unit / point.trace if point.trace > 0 else math.inf, lam if lam > 0 else math.inf)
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
        if not self.bound.has_finite_gradient:
            raise ValueError(
                f"f's gradient is not finite at a matrix of rank {self.point.rank}. "
                "Pass an init that is strictly inside f's domain."
            )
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
        if not self.bound.has_finite_gradient:
            return
        self.point.check_gradient(self.tol)
        dual = self.bound.dual_point()
        if dual and (value := dual.proven_value()) > self.lower_bound:
            self.lower_bound, self.proof, self.proven_lowest = value, "Cholesky factorisation", 0.0
            return
        lowest = dual.eigenvalue_floor() if dual else None
        floor = None if lowest is None else _proof.Floor(lowest, "eigendecomposition")
        floor = floor or self._exact_floor or self._factorise(measure)
        if floor is None:
            target, size = self.slack.from_slack(self._target), len(self.slack.basis)
            floor = _proof.by_lanczos(
                self.slack, *self._inside, target, self._fresh_rng(), give_up, measure=measure
            )
            if floor.found is not None and floor.found.values.size:
                self.hints = floor.found.vectors
            is_small = size <= self.limits.last_resort
            if measure and is_small and self.slack.matrix_cost() <= size / 4 and give_up():
                floor = _proof.by_eigenvalues(self.slack.matrix(), self.slack.magnitude)
        self.proven_lowest = self.slack.to_slack(floor.value)
        bound = self.bound.given(self.proven_lowest)
        if bound > self.lower_bound:
            self.lower_bound, self.proof = bound, floor.method

    @property
    def _target(self) -> float:
        """The floor that would certify. Where no bound pays for a negative eigenvalue, it must be above 0."""
        values = self._inside[0].values
        if bound_closes(self.point.program) or not values.size or values[0] <= 0:
            return -self.allowance
        return _MARGIN_SHARE * self.slack.to_slack(float(values[0]))

    def _factorise(self, measure: bool) -> _proof.Floor | None:
        cannot_certify, slack = -self.lowest >= self.allowance and self.promised_gap > self.tol, self.slack
        target = slack.from_slack(min(self._target, 1.02 * self.lowest) if self.lowest else self._target)
        if (measure or not cannot_certify) and (sparse := slack.factorisable()):
            attempt = partial(_proof.by_sparse_cholesky, *sparse, slack.magnitude)
            return attempt(target) or (_retreated(attempt, -abs(target)) if measure else None)
        if cannot_certify:
            return None
        if (bands := slack.banded()) is not None:
            return _proof.by_banded_cholesky(bands, slack.magnitude, target)
        if len(slack.basis) > self.limits.cholesky or slack.matrix_cost() > self.limits.usual_lanczos_steps:
            return None
        return _proof.by_cholesky(slack.matrix(), slack.magnitude, target)

    def _fresh_rng(self) -> np.random.Generator:
        """Draws that the point cannot depend on, even if it came from a run with the same seed."""
        digest = hashlib.sha256(np.float64(self.point.value).tobytes() + self.rng.bytes(16)).digest()
        return np.random.default_rng(list(digest))


def _retreated(attempt: Callable[[float], _proof.Floor | None], missed: float) -> _proof.Floor | None:
    """Nearly the highest floor that a factorisation proves, below a negative one that it missed."""
    for _ in range(_RETREATS):
        if floor := attempt(reached := _RETREAT * missed):
            break
        missed = reached
    for _ in range(_BISECTIONS if floor else 0):
        middle = missed * math.sqrt(reached / missed) if missed else reached
        if higher := attempt(middle):
            floor, reached = higher, middle
        else:
            missed = middle
    return floor
