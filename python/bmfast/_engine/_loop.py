"""The one loop: improve the factor, review it, and stop or change the rank."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._program import Point, Program, as_problem
from .._program._bound import bound_closes, certifies, gap_of
from .._program._factors import ROUNDING
from ..solvers._alternating import default_solver
from ..solvers._base import Goal, Outcome, Solver
from ._judge import Ending, Judge, explain
from ._rank import RankPolicy, grow, grows_singly, prune
from ._refinement import Refinement
from ._rescue import Rescue, divergence
from ._session import Plan, Session
from ._solution import Round, Solution, Status

_FINEST_ACCURACY = 1e-15  # the limit of float64
_FAR_INSIDE_TOL = 100  # where no proof can come, a solver that is this far inside tol has done enough
_GAP_PER_ACCURACY = 3  # roughly, near an optimum
_ROUND_ITERATIONS, _MOST_ROUNDS = 1000, 5000
_ITERATIONS_PER_ROUND = 8  # that cost about as much as its review
_IDLE_ROUNDS = 2  # one alone may have been cut short by a loose accuracy


@dataclass(frozen=True)
class AccuracyRules:
    """Tuned on MovieLens, synthetic ratings and sensing, for the fewest iterations in all."""

    first: float = 3e-2
    stall: float = 3e-3  # where the rank grows one column at a time, the next is considered at this accuracy
    # While the rank grows, a round ends this far inside the gap. Spare columns do part of the searching, so a
    # solver that keeps them may stop sooner.
    inside_gap: float = 30
    inside_gap_with_spares: float = 3
    inside_tol: float = 30  # no round that is followed by a change need go further inside tol than this
    # At a fixed rank the gap is proportional to the accuracy. A round aims at this share of tol, but tightens
    # the accuracy by a factor within these limits.
    aim: float = 0.6
    most_tightening: float = 0.03
    least_tightening: float = 0.5
    after_failed_proof: float = 0.7  # of the gap that the solver last aimed at


ACCURACY = AccuracyRules()


class AccuracyPolicy:
    """How accurately the solver should work: in proportion to the gap that is left.

    `accuracy` is for the next round. A solver that can predict the gap should take it down to `aim`.
    """

    def __init__(self, tol: float, *, grows_singly: bool, first: float = math.inf) -> None:
        self.tol, self.grows_singly, self.aim = tol, grows_singly, tol
        self.accuracy = min(first, ACCURACY.stall if grows_singly else ACCURACY.first)

    def after_round(self, outcome: Outcome, gap: float, *, growing: bool, with_spares: bool) -> None:
        if self.grows_singly and (growing or outcome.accuracy > ACCURACY.stall):
            self.accuracy = ACCURACY.stall
        elif growing:
            inside = gap / (ACCURACY.inside_gap_with_spares if with_spares else ACCURACY.inside_gap)
            self.accuracy = min(self.accuracy, max(inside, self.tol / ACCURACY.inside_tol))
        elif outcome.accuracy <= self.accuracy:
            reached = outcome.accuracy if outcome.accuracy > 0 else self.accuracy
            self.accuracy = reached * self._tightening(gap)
        if outcome.closed and not growing:
            self.aim *= ACCURACY.after_failed_proof

    def after_new_stage(self) -> None:
        """The point is no longer near an optimum, so a very fine accuracy would be wasted."""
        self.accuracy = min(ACCURACY.first, max(self.accuracy, self.tol / ACCURACY.inside_tol))

    def _tightening(self, gap: float) -> float:
        needed = ACCURACY.aim * self.tol / gap if gap > 0 else 1
        return min(ACCURACY.least_tightening, max(ACCURACY.most_tightening, needed))


def rank_limit(program: Program, plan: Plan) -> int:
    return min(limit for limit in (*program.f.shape, plan.max_rank, plan.rank) if limit is not None)


class Course:
    """Runs of the loop that lead to one result. They share its history, its iterations and its draws."""

    def __init__(self, program: Program, session: Session, plan: Plan) -> None:
        self.session, self.plan, self.rng = session, plan, np.random.default_rng(plan.seed)
        self.refinement = Refinement(program)
        self.history: list[Round] = []
        self.iterations = 0

    def begin(self, program: Program, factor: Array, **changes: Any) -> Loop:
        """The loop after its first round, with these changes to the plan."""
        loop = Loop(self, program, replace(self.plan, **changes))
        loop.take_round(factor)
        return loop

    def solve(self, program: Program, factor: Array, **changes: Any) -> Solution:
        return self.begin(program, factor, **changes).solve()

    def solve_aside(self, program: Program, factor: Array, **plan: Any) -> Solution:
        """A solve whose iterations count, but whose rounds nobody sees."""
        aside = copy.copy(self)
        aside.session, aside.history, aside.iterations = self.session.aside(), [], 0
        aside.plan = Plan(seed=self.plan.seed, rescues=False)
        aside.rng = np.random.default_rng(self.plan.seed)
        solution = aside.solve(program, factor, **plan)
        self.iterations += aside.iterations
        return solution


class Loop:
    """What lasts from round to round."""

    outcome: Outcome  # of the last round
    review: Review

    def __init__(self, course: Course, program: Program, plan: Plan) -> None:
        self.course, self.session, self.program, self.plan = course, course.session, program, plan
        self.solver = plan.solver or default_solver(program)
        if plan.iterations and not plan.solver:
            self.solver = replace(self.solver, max_iterations=course.iterations + plan.iterations)
        tol, singly = plan.rough or plan.tol, grows_singly(program) and not plan.grows_in_blocks
        self.judge = Judge(self.session, tol, course.rng, proves=not plan.rough)
        self.ranks = RankPolicy(rank_limit(program, plan), grows_singly=singly)
        self.accuracies = AccuracyPolicy(tol, grows_singly=singly, first=plan.first_accuracy)
        self.rescue = Rescue.of(program, self.judge, self.ranks) if plan.rescues else None
        self.rounds, self.idle_rounds = 0, 0
        self.floor: float | None = None  # the least denominator of the last point's gap

    def take_round(self, factor: Array) -> None:
        self.outcome = self._improve(factor, self._accuracy(factor))
        self.review = self._review(self.outcome)

    def replanned(self, **changes: Any) -> Loop:
        """A loop with these changes to the plan, which takes this one's round as its first."""
        loop = Loop(self.course, self.program, replace(self.plan, **changes))
        loop.outcome = replace(self.outcome, point=self.review.point)
        loop.review = loop._review(loop.outcome)
        return loop

    def solve(self) -> Solution:
        """Go on from the round that has been taken."""
        while True:
            grown = self._grow(self.review, self.outcome)
            self._record(self.review, self.outcome, growing=grown is not None)
            ending, factor = self._ending(self.review, self.outcome), self.review.point.factor
            if self.rescue:
                ending = self.rescue.reconsider(self.review, ending, self._side_solve, self.course.iterations)
            if self.plan.keep:
                self.session.checkpoint(partial(self.plan.keep, self.program, factor), last=bool(ending))
            if ending:
                return self._finish(ending, self.review)
            self._advance(self.review, self.outcome, growing=grown is not None)
            factor = factor if grown is None else grown
            del self.review, self.outcome, grown  # each holds arrays as large as the data or the factor
            self.take_round(factor)

    def _accuracy(self, factor: Array) -> float:
        starts_at_limit = not self.rounds and self.program.variable.rank(factor) >= self.ranks.limit
        if self.plan.accuracy_at_limit and (starts_at_limit or self.ranks.blocked):
            return self.plan.accuracy_at_limit
        return self.accuracies.accuracy

    def _improve(self, factor: Array, accuracy: float) -> Outcome:
        if not factor.size:
            return Outcome(factor, 0.0, 0, pruned=True)
        if self._iterations_left <= 0:
            return Outcome(factor, math.inf, 0)
        program, floor = self.program, (self.floor or self.program.floor) * self.program.stages.resolution
        if program.balance and program.given_balance is None and not self.course.plan.solver:
            # Each review balances the factor, and no preconditioner allows for the regulariser's curvature.
            program = program.changed(balance=0.0)
        goal = Goal(
            accuracy=program.accuracy(accuracy),
            # A fit that is about to become exact must not pass for one that lacks a column.
            floor=floor * min(self.judge.tol, 1) if self.ranks.grows_singly else floor,
            enough=program.least_value + self.judge.tol * floor / 2,
            iterations=min(_ROUND_ITERATIONS, self._iterations_left),
            should_stop=self.session.should_pause if self.plan.keep else self.session.should_stop,
            rng=self.judge.rng,
            gap=self.accuracies.aim if self._uses_spares else 0.0,
            spent=self.course.iterations,
            knows_rank=program.stages.knows_rank,
            report=self._report_iteration if self.plan.reports_iterations else None,
        )
        outcome = self.course.refinement.improve(self.solver, program, factor, goal)
        self.course.iterations += outcome.iterations
        return outcome

    def _review(self, outcome: Outcome) -> Review:
        point = outcome.point
        if point is None and self.program.variable.is_finite(outcome.factor):
            point = self.program.at_canonical(outcome.factor)
        if point is None or not point.value < math.inf:
            raise ValueError(
                "The objective is not finite. Rescale very large data, or start inside the loss's domain."
            )
        point = point if outcome.pruned else prune(point)
        self.course.refinement.centre_on(point)
        self.floor, at_rest = point.standing.floor, self._at_rest(point, outcome)
        block = 0 if self._needs_no_search(point, outcome) else self.ranks.block(point.rank)
        return self.judge.review(point, block, closed=outcome.closed, at_rest=at_rest)

    def _grow(self, review: Review, outcome: Outcome) -> Array | None:
        """The factor with more columns, if the slack calls for them and the limit allows."""
        point, block = review.point, self.ranks.block(review.point.rank)
        if review.outside is None or self.judge.certified(point):
            return None
        count = self.ranks.columns_to_add(
            point.rank,
            review.descents(),
            with_spares=partial(self.solver.with_spares, self.program) if self._uses_spares else None,
            needs_more_rank=not (outcome.rank_suffices or self._at_rest(point, outcome) or review.promising),
        )
        count = min(count, len(review.outside.values))
        self.judge.keep_probes(review, count, block)
        too_soon = self.ranks.grows_singly and outcome.accuracy > ACCURACY.stall and not outcome.stalled
        if count <= 0 or too_soon:
            return None
        return grow(self.course.refinement.modelled(point), *review.directions(count))

    def _record(self, review: Review, outcome: Outcome, *, growing: bool) -> None:
        point, judge = review.point, self.judge
        # At the limit of precision, directions of descent turn up that lead nowhere.
        before = self.course.history[-1].objective if self.rounds else math.inf
        idle = not growing or before - point.objective <= ROUNDING * point.magnitude
        self.idle_rounds = self.idle_rounds + 1 if idle and self._at_rest(point, outcome) else 0
        gap = judge.estimated_gap(review, closed=outcome.closed)
        figures = map(float, (point.objective, judge.lower_bound, gap))
        record = Round(
            self.session.seconds, int(self.course.iterations), self.program.lam, point.rank, *figures
        )
        self.course.history.append(record)
        self.rounds += 1
        self.session.report(record, point.factor)

    def _report_iteration(self, iteration: int, factor: Array) -> None:
        """Its bound and its gap are those of the last round."""
        point, gap = self.program.at(factor), self.course.history[-1].gap if self.rounds else math.inf
        figures = float(point.objective), float(self.judge.lower_bound), gap
        count = self.course.iterations + iteration
        self.session.tell(Round(self.session.seconds, count, self.program.lam, point.rank, *figures), factor)

    def _ending(self, review: Review, outcome: Outcome) -> Ending | None:
        if cause := divergence(review.point):
            return Ending(Status.DIVERGED, review, cause)
        status = self._stopping_reason(review.point, outcome)
        return None if status is None else Ending(status, review)

    def _stopping_reason(self, point: Point, outcome: Outcome) -> Status | None:
        if self.judge.certified(point):
            return Status.CERTIFIED
        if self._is_exact_without_proof(point):
            return Status.STATIONARY
        if limit := self.session.limit():
            return limit
        at_limit = self.ranks.blocked or self._needs_no_search(point, outcome)
        if at_limit and outcome.accuracy < self.plan.accuracy_at_limit:
            return Status.RANK_LIMIT
        roughly = _GAP_PER_ACCURACY * outcome.accuracy if self.ranks.blocked else self.course.history[-1].gap
        if not self.judge.proves and self.program.stages.settled and roughly <= self.judge.tol:
            return Status.STATIONARY
        if self._iterations_left <= 0 or self.rounds >= self._most_rounds:
            return Status.ITERATION_LIMIT
        if self.idle_rounds >= _IDLE_ROUNDS and not self._fallback(outcome):
            return Status.RANK_LIMIT if self.ranks.blocked else Status.STATIONARY
        return None

    def _side_solve(self, program: Program, factor: Array, tol: float, iterations: int) -> Solution:
        iterations = max(min(iterations, self._iterations_left), 1)
        return self.course.solve_aside(
            program, factor, tol=tol, max_rank=self.ranks.limit, iterations=iterations
        )

    def _advance(self, review: Review, outcome: Outcome, *, growing: bool) -> None:
        """Set the next round's solver, accuracy and program."""
        if self.idle_rounds and (fallback := self._fallback(outcome)):
            self.solver, self.idle_rounds = fallback, 0
        gap = review.promised_gap if bound_closes(self.program) else review.distance
        self.accuracies.after_round(outcome, gap, growing=growing, with_spares=self._uses_spares)
        # A stage on which the solver can do no more is over, whatever its distance seems to be.
        settled = self.program.stages.settled
        distance = 0.0 if self.idle_rounds and not settled else review.distance
        if following := review.point.next_program(distance, self.judge.tol):
            if not settled:
                self.judge.forget_bound()
            self.program, self.idle_rounds = following, 0
            self.accuracies.after_new_stage()

    def _finish(self, ending: Ending, last: Review) -> Solution:
        """The ending's point is that of the last round, unless a rescue found another."""
        status, point, judge = ending.status, ending.review.point, self.judge
        if ending.review is not last:
            self.program = point.program
            self._record(ending.review, Outcome(point.factor, 0.0, 0), growing=False)
        if status not in (Status.CERTIFIED, Status.DIVERGED):
            judge.measure(ending.review)
            status = Status.CERTIFIED if judge.certified(point) else status
        lower_bound, gap = float(judge.lower_bound), float(judge.gap(point))
        if judge.proves:
            self.course.history[-1] = self.course.history[-1]._replace(lower_bound=lower_bound, gap=gap)
        U, V, values = self.program.variable.low_rank(point.factor)
        multipliers, infeasibility = point.on_constraints()
        message = explain(status, point, gap, judge.tol, judge.proof, self.course.iterations)
        return Solution(
            U=U,
            V=V,
            singular_values=values,
            lam=self.program.lam,
            objective=float(point.objective),
            lower_bound=lower_bound,
            gap=gap,
            status=status,
            message=f"Not certified: {ending.cause}" if ending.cause else message,
            proof=judge.proof,
            history=tuple(self.course.history),
            seconds=self.session.seconds,
            multipliers=multipliers if ending.farkas is None else ending.farkas,
            infeasibility=infeasibility,
            _problem=as_problem(self.program),
            _factor=point.factor,
        )

    @property
    def _iterations_left(self) -> int:
        return self.solver.max_iterations - self.course.iterations

    @property
    def _most_rounds(self) -> int:
        """With constraints, many rounds may take no iteration, so a budget limits the rounds too."""
        if self.plan.iterations and self.program.constraints:
            return min(self.plan.iterations // _ITERATIONS_PER_ROUND + 1, _MOST_ROUNDS)
        return _MOST_ROUNDS

    @property
    def _uses_spares(self) -> bool:
        return self.solver.takes_spares and self.program.stages.settled and not self.ranks.grows_singly

    def _needs_no_search(self, point: Point, outcome: Outcome) -> bool:
        """Whether a rough solve with no penalty is done at its rank limit, whatever its slack shows."""
        full = self.ranks.grows_singly and point.rank >= self.ranks.limit
        return full and not self.judge.proves and outcome.accuracy < self.plan.accuracy_at_limit

    def _is_exact_without_proof(self, point: Point) -> bool:
        """Solvers stop at f's infimum, but an f that is not convex gets no certificate even there."""
        facts = self.program.facts
        return not facts.convex and certifies(point, gap_of(point, facts.infimum), self.judge.tol)

    def _at_rest(self, point: Point, outcome: Outcome) -> bool:
        """Whether more iterations at this rank are of no use."""
        if outcome.stalled or outcome.accuracy <= _FINEST_ACCURACY:
            return True
        unprovable, tol = self.ranks.blocked or not bound_closes(self.program), self.judge.tol
        return unprovable and outcome.accuracy <= tol / _FAR_INSIDE_TOL and point.violation <= tol

    def _fallback(self, outcome: Outcome) -> Solver | None:
        """Another solver, if this one has stalled where a certificate is still possible."""
        may_certify = bound_closes(self.program) and not self.ranks.blocked
        return self.solver.fallback(self.program) if outcome.stalled and may_certify else None
