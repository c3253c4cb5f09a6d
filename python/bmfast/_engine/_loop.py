"""The one loop: improve the factor, review it, and stop or change the rank."""

import math
from functools import partial

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._program import Point, Program, as_problem
from .._program._bound import bound_closes
from .._program._divergence import divergence
from .._program._factors import ROUNDING
from .._program._problems import on_constraints
from .._program._starts import is_finite
from ..solvers import LBFGS, Alternating
from ..solvers._base import Goal, Outcome, Solver
from ._accuracy import STALL_ACCURACY, AccuracyPolicy
from ._columns import grow, prune
from ._judge import Judge
from ._messages import explain
from ._options import Settings
from ._rank import RankPolicy, grows_singly
from ._session import Session, SideSession
from ._side_solves import Feasibility, with_definite_slack
from ._solution import Round, Solution, Status

_FINEST_ACCURACY = 1e-15  # the limit of float64
_FAR_INSIDE_TOL = 100  # where no proof can come, a solver that is this far inside tol has done enough
_GAP_AN_ACCURACY = 3  # roughly, near an optimum
_ROUND_ITERATIONS, _MOST_ROUNDS = 1000, 5000
_IDLE_ROUNDS = 2  # one alone may have been cut short by a loose accuracy
_DROPPABLE = 1 / 2  # of the largest term


class Loop:
    """What lasts from round to round. With `rough`, it stops at that estimated gap and proves nothing."""

    def __init__(
        self, program: Program, session: Session, solver: Solver, max_rank: int, rough: float | None
    ) -> None:
        self.program, self.session, self.solver = program, session, solver
        tol, singly = rough or session.settings.tol, grows_singly(program)
        self.judge = Judge(session, tol, np.random.default_rng(session.settings.seed), proves=not rough)
        self.ranks = RankPolicy(max_rank, grows_singly=singly)
        self.accuracies = AccuracyPolicy(tol, grows_singly=singly)
        self.feasibility = Feasibility(tol)
        self.iterations, self.idle_rounds = 0, 0
        self.floor: float | None = None  # that of the last point's gap
        self.no_solution: str | None = None  # the reason, once the program is seen to have none
        self.history: list[Round] = []

    def solve(self, factor: Array, *, truncate: bool) -> Solution:
        while True:
            outcome = self._improve(factor, self._accuracy(factor))
            review = self._review(outcome)
            review = self._truncated(review) if truncate else review
            grown = self._grow(review, outcome)
            self._record(review, outcome, growing=grown is not None)
            status = self._stopping_reason(review.point, outcome)
            if not isinstance(self.session, SideSession):
                review, status = self._after_side_solves(review, status)
            self.session.offer(self.program, review.point.factor, last=status is not None)
            if status:
                return self._finish(review, status)
            factor = review.point.factor if grown is None else grown
            self._advance(review, outcome, growing=grown is not None)
            del review, outcome, grown  # each holds arrays as large as the data or the factor

    def _accuracy(self, factor: Array) -> float:
        starts_at_limit = not self.history and self.program.sides.rank(factor) >= self.ranks.limit
        if self.session.accuracy_at_limit and (starts_at_limit or self.ranks.blocked):
            return self.session.accuracy_at_limit
        return self.accuracies.accuracy

    def _improve(self, factor: Array, accuracy: float) -> Outcome:
        if not factor.size:
            return Outcome(factor, 0.0, 0, pruned=True)
        program, floor = self.program, (self.floor or self.program.floor) * self.program.schedule.resolution
        goal = Goal(
            accuracy=program.schedule.accuracy(accuracy),
            floor=floor,
            enough=program.f.least_value + self.judge.tol * floor / 2,
            iterations=min(_ROUND_ITERATIONS, self.solver.max_iterations - self.iterations),
            should_stop=self.session.should_pause,
            rng=self.judge.rng,
            gap=self.accuracies.aim if self._uses_spares else 0.0,
            spent=self.iterations,
            knows_rank=program.schedule.knows_rank,
        )
        outcome = self.solver.improve(program, factor, goal)
        self.iterations += outcome.iterations
        return outcome

    def _review(self, outcome: Outcome) -> Review:
        program = self.program
        point = program.at_canonical(outcome.factor) if is_finite(program, outcome.factor) else None
        if point is None or not point.value < math.inf:
            raise ValueError(
                "The objective is not finite. Rescale very large data, or start inside the loss's domain."
            )
        point = point if outcome.pruned else prune(point)
        self.floor, at_rest = point.standing.floor, self._at_rest(point, outcome)
        block = 0 if self._needs_no_search(point, outcome) else self.ranks.block(point.rank)
        return self.judge.review(point, block, closed=outcome.closed, at_rest=at_rest)

    def _truncated(self, review: Review) -> Review:
        """Without a penalty, an exact fit may have spare terms. Drop small ones while it can be regained."""
        program, sides = self.program, self.program.sides
        while self.ranks.grows_singly and self.judge.certified(review.point):
            terms = sides.terms(review.point.factor)
            sizes = np.linalg.norm(terms, axis=0) ** 2
            exact = review.point.objective - program.f.infimum <= program.floor
            if not (exact and len(sizes) > 1 and sizes[-1] < _DROPPABLE * sizes[0]):
                break
            start = sides.with_terms(review.point.factor, terms[:, :-1])
            if not program.at(start).value < math.inf:
                break
            point = program.at_canonical(self._improve(start, STALL_ACCURACY).factor)
            if not self.judge.certified(point):
                break
            review = Review(point, self.judge.tol, self.judge.rng)
        return review

    def _grow(self, review: Review, outcome: Outcome) -> Array | None:
        """The factor with more columns, if the slack calls for them and the limit allows."""
        point, block = review.point, self.ranks.block(review.point.rank)
        if review.outside is None or self.judge.certified(point):
            return None
        count = self.ranks.columns_to_add(
            point.rank,
            review.descents(),
            with_spares=partial(self.solver.with_spares, self.program) if self._uses_spares else None,
            cramped=not (outcome.roomy or self._at_rest(point, outcome) or review.promising),
        )
        count = min(count, len(review.outside.values))
        self.judge.probes = review.outside.vectors[:, count : count + block].copy()
        too_soon = self.ranks.grows_singly and outcome.accuracy > STALL_ACCURACY and not outcome.stalled
        return None if count <= 0 or too_soon else grow(point, *review.directions(count))

    def _record(self, review: Review, outcome: Outcome, *, growing: bool) -> None:
        point, judge = review.point, self.judge
        # At the limit of precision, directions of descent turn up that lead nowhere.
        before = self.history[-1].objective if self.history else math.inf
        idle = not growing or before - point.objective <= ROUNDING * point.magnitude
        self.idle_rounds = self.idle_rounds + 1 if idle and self._at_rest(point, outcome) else 0
        gap = judge.estimated_gap(review, closed=outcome.closed)
        figures = map(float, (point.objective, judge.lower_bound, gap))
        record = Round(self.session.seconds, int(self.iterations), self.program.lam, point.rank, *figures)
        self.history.append(record)
        self.session.report(record)

    def _stopping_reason(self, point: Point, outcome: Outcome) -> Status | None:
        if cause := divergence(point):
            self.no_solution = cause
            return Status.DIVERGED
        if self.judge.certified(point):
            return Status.CERTIFIED
        if limit := self.session.limit():
            return limit
        at_limit = self.ranks.blocked or self._needs_no_search(point, outcome)
        if at_limit and outcome.accuracy < self.session.accuracy_at_limit:
            return Status.RANK_LIMIT
        roughly = _GAP_AN_ACCURACY * outcome.accuracy if self.ranks.blocked else self.history[-1].gap
        if not self.judge.proves and self.program.schedule.settled and roughly <= self.judge.tol:
            return Status.STATIONARY
        if self.iterations >= self.solver.max_iterations or len(self.history) >= _MOST_ROUNDS:
            return Status.ITERATION_LIMIT
        if self.idle_rounds >= _IDLE_ROUNDS and not self._another_solver_may_finish(outcome):
            return Status.RANK_LIMIT if self.ranks.blocked else Status.STATIONARY
        return None

    def _after_side_solves(self, review: Review, status: Status | None) -> tuple[Review, Status | None]:
        """Unmet constraints may be infeasible, and a gap that stays open may close at other multipliers."""
        point, judge, stuck = review.point, self.judge, status == Status.STATIONARY
        if not (self.program.schedule.enforces and judge.proves and (status is None or stuck)):
            return review, status
        self.feasibility.watch(point)
        if cause := self.feasibility.refuted(point, self._side_solve, self.iterations, last=stuck):
            self.no_solution = cause
            return review, Status.DIVERGED
        if self.feasibility.hopeless:
            return review, Status.RANK_LIMIT if self.ranks.blocked else Status.STATIONARY
        hopeful = stuck and point.violation <= judge.tol
        if hopeful and (found := with_definite_slack(point, self._side_solve, judge.tol, self.iterations)):
            judge.prove_tightly(other := Review(found, judge.tol, judge.rng))
            if judge.certified(found):
                self.program = found.program
                self._record(other, Outcome(found.factor, 0.0, 0), growing=False)
                return other, Status.CERTIFIED
        return review, (self.session.limit() or status) if stuck else status

    def _side_solve(self, program: Program, factor: Array, tol: float, iterations: int) -> Solution:
        iterations = max(min(iterations, self.solver.max_iterations - self.iterations), 1)
        session = SideSession(Settings(tol=tol, seed=self.session.settings.seed), self.session)
        loop = Loop(program, session, LBFGS(max_iterations=iterations), self.ranks.limit, None)
        solution = loop.solve(factor, truncate=False)
        self.iterations += loop.iterations
        return solution

    def _advance(self, review: Review, outcome: Outcome, *, growing: bool) -> None:
        """Set the next round's solver, accuracy and stage of the schedule."""
        program = self.program
        if self.idle_rounds and self._another_solver_may_finish(outcome):
            self.solver, self.idle_rounds = LBFGS(), 0
        gap = review.promised_gap if bound_closes(program) else review.distance
        self.accuracies.after_round(outcome, gap, growing=growing, with_spares=self._uses_spares)
        # A stage on which the solver can do no more is over, whatever its distance seems to be.
        distance = 0.0 if self.idle_rounds and not program.schedule.settled else review.distance
        if stage := program.schedule.advance(review.point.standing, distance, self.judge.tol):
            if not program.schedule.settled:
                self.judge.forget_bound()
            self.program, self.idle_rounds = program.entering(stage), 0
            self.accuracies.after_new_stage()

    def _finish(self, review: Review, status: Status) -> Solution:
        point, judge = review.point, self.judge
        if status not in (Status.CERTIFIED, Status.DIVERGED):
            judge.measure(review)
            status = Status.CERTIFIED if judge.certified(point) else status
        lower_bound, gap = float(judge.lower_bound), float(judge.gap(point))
        if judge.proves:
            self.history[-1] = self.history[-1]._replace(lower_bound=lower_bound, gap=gap)
        U, V, values = self.program.sides.low_rank(point.factor)
        multipliers, infeasibility = on_constraints(point)
        message = explain(status, point, gap, judge.tol, judge.proof, self.iterations)
        return Solution(
            U=U,
            V=V,
            singular_values=values,
            lam=self.program.lam,
            objective=float(point.objective),
            lower_bound=lower_bound,
            gap=gap,
            status=status,
            message=f"Not certified: {self.no_solution}" if self.no_solution else message,
            proof=judge.proof,
            history=tuple(self.history),
            seconds=self.session.seconds,
            multipliers=multipliers if self.feasibility.direction is None else self.feasibility.direction,
            infeasibility=infeasibility,
            _problem=as_problem(self.program),
            _factor=point.factor,
        )

    @property
    def _uses_spares(self) -> bool:
        return self.solver.takes_spares and self.program.schedule.settled and not self.ranks.grows_singly

    def _needs_no_search(self, point: Point, outcome: Outcome) -> bool:
        """Whether a rough solve with no penalty is done at its rank limit, whatever its slack shows."""
        full = self.ranks.grows_singly and point.rank >= self.ranks.limit
        return full and not self.judge.proves and outcome.accuracy < self.session.accuracy_at_limit

    def _at_rest(self, point: Point, outcome: Outcome) -> bool:
        """Whether more iterations at this rank are of no use."""
        if outcome.stalled or outcome.accuracy <= _FINEST_ACCURACY:
            return True
        hopeless, tol = self.ranks.blocked or not bound_closes(self.program), self.judge.tol
        return hopeless and outcome.accuracy <= tol / _FAR_INSIDE_TOL and point.violation <= tol

    def _another_solver_may_finish(self, outcome: Outcome) -> bool:
        """Sweeps can stall on an ill-conditioned program that L-BFGS still finishes."""
        by_default = self.session.settings.solver is None and isinstance(self.solver, Alternating)
        hopeful = bound_closes(self.program) and not self.ranks.blocked
        return outcome.stalled and by_default and hopeful and self.session.team.size == 1
