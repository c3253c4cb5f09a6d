"""The steps of the one loop: improve the factor, review it, and stop or change the rank."""

import math

import numpy as np

from .._certificate import Review
from .._checks import Array, whole_number
from .._problems import Point, Problem
from .._problems._problem import ROUNDING
from ..solvers import LBFGS, Alternating
from ..solvers._base import Goal, Outcome
from ..solvers._default import default_solver
from ._messages import explain
from ._rank import grow, prune
from ._session import Session
from ._solution import Round, Solution, Status

_FIRST_ACCURACY = 3e-2
_STALL_ACCURACY = 3e-3  # a problem that grows singly gets a new column only once the solver is this far
_FINEST_ACCURACY = 1e-15
_ROUND_ITERATIONS = 1000
_MOST_ROUNDS = 5000
_FIRST_BLOCK = 16  # directions sought at the origin


class Loop:
    """What lasts from round to round. `run` calls the steps in turn."""

    def __init__(self, problem: Problem, session: Session, rank: int | None, rough: float | None) -> None:
        settings = session.settings
        self.problem, self.session, self.rough = problem, session, rough
        self.tol = rough or settings.tol
        self.solver = settings.solver or default_solver(problem)
        self.rng = np.random.default_rng(settings.seed)
        self.rank = None if rank is None else whole_number(rank, "rank")
        self.max_rank = min(
            limit for limit in (problem._full_rank, rank, settings.max_rank) if limit is not None
        )
        self.accuracy = _STALL_ACCURACY if problem._grows_singly else _FIRST_ACCURACY
        self.aim = self.tol  # the gap that the solver should predict
        self.probes: Array | None = None
        self.lower_bound, self.proof = -math.inf, "none"
        self.iterations, self.stalls = 0, 0
        self.blocked = False  # the rank limit keeps out a direction of descent
        self.doubted = False  # the solver has once predicted a gap that a proof might not confirm
        self.hungry = True  # the last search found many directions
        self.roomy_at = 0  # the rank to which spare columns were last added
        self.history: list[Round] = []

    @property
    def _uses_spares(self) -> bool:
        problem = self.problem
        return self.solver._takes_spares and problem._settled and not problem._grows_singly

    @property
    def _may_change_solver(self) -> bool:
        """Sweeps can stall on an ill-conditioned problem that L-BFGS still finishes."""
        by_default = self.session.settings.solver is None and isinstance(self.solver, Alternating)
        return by_default and self.problem._bound_closes and not self.blocked and self.session.team.size == 1

    def improve(self, factor: Array) -> Outcome:
        problem = self.problem
        if not factor.size:
            return Outcome(factor, 0.0, 0, pruned=True)
        floor = problem._floor * problem.f.resolution
        goal = Goal(
            accuracy=problem._accuracy(self.accuracy),
            floor=floor,
            enough=problem.f.infimum + self.tol * floor / 2,
            iterations=min(_ROUND_ITERATIONS, self.solver.max_iterations - self.iterations),
            should_stop=self.session.should_pause,
            rng=self.rng,
            gap=self.aim if self._uses_spares else 0.0,
            spent=self.iterations,
        )
        outcome = self.solver._improve(problem, factor, goal)
        self.iterations += outcome.iterations
        return outcome

    def review(self, outcome: Outcome) -> Review:
        """Search the slack, and prove a bound if it promises to close the gap."""
        problem = self.problem
        point = (
            problem._at(problem._canonical(outcome.factor)) if problem._is_finite(outcome.factor) else None
        )
        if point is None or math.isnan(point.value) or point.value == math.inf:
            raise ValueError(
                "The objective is not finite. Rescale very large data, or start inside the loss's domain."
            )
        review = Review(point if outcome.pruned else prune(point), self.tol, self.rng)
        self._keep_bound(review)
        if self._certified(review.point) or self.session.limit():
            return review
        provable = problem._settled and not self.rough
        if outcome.closed and not self.doubted and self._promising(review):
            self.doubted = True  # if this proof fails, later ones wait for a search
            if provable:
                self._prove(review)
            if not provable or self._certified(review.point):
                return review
        review.search(self._block(review.point), self.probes)
        exhausted = self._at_rest(review, outcome) and not review.descents()
        if provable and (self._promising(review) or exhausted):
            self._prove(review)
            if review.hints is not None and not self._certified(review.point):
                review.search(self._block(review.point), self.probes)
        return review

    def _promising(self, review: Review) -> bool:
        return review.point._within(review.promised_gap, self.tol)

    def _prove(self, review: Review) -> None:
        if review.proven_lowest == -math.inf:
            review.prove(self.session.should_stop)
            self._keep_bound(review)

    def _block(self, point: Point) -> int:
        """How many directions to seek: few near the end, else enough to double or treble the rank."""
        rank = self.problem._rank(point.factor)
        if self.problem._grows_singly or not self.hungry:
            return max(8, rank // 32 * 8)
        return _FIRST_BLOCK if rank < 8 else max(2 * _FIRST_BLOCK, rank // 8 * 8)

    def truncate(self, review: Review) -> Review:
        """Without a penalty, an exact fit may have spare terms. Drop small ones while it can be regained."""
        problem = self.problem
        while problem._grows_singly and self.rank is None and self._certified(review.point):
            W = review.point.factor
            sizes = np.linalg.norm(W[:, : problem._rank(W)], axis=0) ** 2
            exact = review.point.objective - problem.f.infimum <= problem._floor
            if not (exact and len(sizes) > 1 and sizes[-1] < sizes[0] / 2):
                break
            start = problem._retract(np.delete(W, len(sizes) - 1, axis=1))
            if not problem._at(start).value < math.inf:
                break
            self.accuracy = _STALL_ACCURACY
            point = problem._at(problem._canonical(self.improve(start).factor))
            if not self._certified(point):
                break
            review = Review(point, self.tol, self.rng)
        return review

    def _keep_bound(self, review: Review) -> None:
        if review.lower_bound > self.lower_bound or not self.problem._settled:
            self.lower_bound, self.proof = review.lower_bound, review.proof

    def _certified(self, point: Point) -> bool:
        return self.problem._settled and point._within(point._gap(self.lower_bound), self.tol)

    def _at_rest(self, review: Review, outcome: Outcome) -> bool:
        """Whether more iterations at this rank are of no use."""
        if outcome.stalled or outcome.accuracy <= _FINEST_ACCURACY:
            return True
        hopeless = self.blocked or not self.problem._bound_closes
        return hopeless and outcome.accuracy <= self.tol / 100 and review.point._violation <= self.tol

    def grow(self, review: Review, outcome: Outcome) -> Array | None:
        """The factor with more columns, if the slack calls for them and the limit allows."""
        point, singly = review.point, self.problem._grows_singly
        if review.outside is None or self._certified(point):
            return None
        rank, block = self.problem._rank(point.factor), self._block(point)
        room, found = self.max_rank - rank, review.descents()
        self.blocked, self.hungry = room <= 0 and found > 0, 4 * found >= block
        count = min(found, 1 if singly else 2 * block)
        cramped = rank > self.roomy_at and not (
            outcome.roomy or self._at_rest(review, outcome) or self._promising(review)
        )
        if self._uses_spares and (found or cramped):
            # A short search misses shallow directions, but sweeps turn spare columns towards them. The
            # kernels work on eight columns at a time, and offsets take two.
            self.roomy_at = rank
            count = min(block, 2 * found + 6)
            count = max(count - 2, 1) + -(rank + max(count - 2, 1) + 2 * self.problem.extra_columns) % 8
        count = min(count, room, len(review.outside.values))
        self.probes = review.outside.vectors[:, count : count + block].copy()
        if count <= 0 or (singly and outcome.accuracy > _STALL_ACCURACY and not outcome.stalled):
            return None
        return grow(point, *review.directions(count))

    def stopping_reason(self, review: Review, outcome: Outcome, growing: bool) -> Status | None:
        point = review.point
        certified = self._certified(point)
        estimate = point._gap(self.lower_bound)
        if (review.outside is not None or outcome.closed) and not certified:
            estimate = min(estimate, max(review.promised_gap, self.tol if not self.rough else 0.0))
        rank = self.problem._rank(point.factor)
        figures = map(float, (point.objective, self.lower_bound, estimate))
        record = Round(self.session.seconds, int(self.iterations), self.problem.lam, rank, *figures)
        self.history.append(record)
        self.session.report(record)

        if point.value == -math.inf or self.problem._diverges(point):
            return Status.DIVERGED
        if certified:
            return Status.CERTIFIED
        if limit := self.session.limit():
            return limit
        roughly = 3 * outcome.accuracy if self.blocked else estimate
        if self.rough and self.problem._settled and roughly <= self.rough:
            return Status.STATIONARY
        if self.iterations >= self.solver.max_iterations or len(self.history) >= _MOST_ROUNDS:
            return Status.ITERATION_LIMIT
        # At the limit of precision, directions of descent turn up that lead nowhere.
        before = self.history[-2].objective if len(self.history) > 1 else math.inf
        idle = before - point.objective <= ROUNDING * point._magnitude
        self.stalls = self.stalls + 1 if (idle or not growing) and self._at_rest(review, outcome) else 0
        if self.stalls and outcome.stalled and self._may_change_solver:
            self.solver, self.stalls = LBFGS(), 0
        if self.stalls >= 2:
            return Status.RANK_LIMIT if self.blocked else Status.STATIONARY
        return None

    def advance(self, review: Review, outcome: Outcome, growing: bool) -> None:
        """Set the next round's problem, and an accuracy in proportion to the gap that is left."""
        gap = review.promised_gap if self.problem._bound_closes else review.distance
        reached = min(outcome.accuracy, self.accuracy) if outcome.accuracy > 0 else self.accuracy
        if self.problem._grows_singly and (growing or outcome.accuracy > _STALL_ACCURACY):
            self.accuracy = _STALL_ACCURACY
        elif growing:
            self.accuracy = min(self.accuracy, max(gap / (3 if self._uses_spares else 30), self.tol / 30))
        elif outcome.accuracy <= self.accuracy:
            self.accuracy = reached * min(0.5, max(0.03, 0.6 * self.tol / gap if gap > 0 else 1))
        if outcome.closed and not growing:
            self.aim *= 0.7
        following = self.problem._advance(review.point, review.distance, self.tol)
        if following is not self.problem:
            if not self.problem._settled:
                self.lower_bound, self.proof = -math.inf, "none"
            self.problem, self.stalls = following, 0
            self.accuracy = min(_FIRST_ACCURACY, max(self.accuracy, self.tol / 30))

    def finish(self, review: Review, status: Status) -> Solution:
        point = review.point
        if (
            status not in (Status.CERTIFIED, Status.DIVERGED)
            and not self.rough
            and self.problem._bound_closes
        ):
            review.prove(self.session.should_stop, measure=True)
            self._keep_bound(review)
            status = Status.CERTIFIED if self._certified(point) else status
        gap = point._gap(self.lower_bound)
        if not self.rough:
            self.history[-1] = self.history[-1]._replace(lower_bound=float(self.lower_bound), gap=float(gap))
        U, V, values = self.problem._low_rank(point.factor)
        return Solution(
            U=U,
            V=V,
            singular_values=values,
            lam=self.problem.lam,
            objective=float(point.objective),
            lower_bound=float(self.lower_bound),
            gap=float(gap),
            status=status,
            message=explain(status, point, gap, self.tol, self.proof),
            proof=self.proof,
            history=tuple(self.history),
            seconds=self.session.seconds,
            _problem=self.problem,
            _factor=point.factor,
        )
