"""Solves that more rounds will not end.

`divergence` tells that a program is unbounded, or has an infimum that no matrix attains. When a solve is
stuck, `Rescue` tries a side solve, which may prove its constraints infeasible or find it a bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._certificate import Review
from .._checks import Array
from .._program import Evaluation, Point, Program
from .._program._bound import bound_closes
from .._program._constraints import HOPELESS_GROWTH
from .._program._factors import inner
from .._program._linear import LinearObjective
from ._judge import Ending, Judge
from ._rank import RankPolicy
from ._solution import Solution, Status

# Solves a program from a factor, to a gap and within some iterations. Nobody sees its rounds or its bounds.
SideSolve = Callable[[Program, Array, float, int], Solution]

_DOUBLINGS = 200  # of X, to 1e60 times its size, along which the objective must keep falling
_NOISE = 1e-12  # of a slope, relative to the terms that add up to it
_STEADY = 0.99  # a fall that shrinks no faster than this with each doubling adds up to infinity
_UNDERFLOW = 1e-100  # a slope that shrinks by this and then is 0 has underflowed, not reached a flat minimum
# A prediction this far out on a loss's falling tail is beyond any optimum that float64 can tell from
# infinity.
_RUNAWAY = 100.0
_PLUNGE = 1e28  # floors: a fall beside which the objective at X = 0 is lost in rounding
_FAR_PAST_BOUND = 250  # times the trace that was assumed
_UNBOUNDED = "the objective falls without limit, so the problem is unbounded. Raise lam, or constrain X."
_WAY_OUT = "Give a lam above 0, or add constraints."


@dataclass(frozen=True)
class RescueRules:
    # Feasibility is in doubt once the infeasibility has not halved in this many rounds, and again each time
    # that their number doubles.
    patience: int = 8
    most_patience: int = 200  # after this many, in which a penalty could grow 1e60 times, it is hopeless
    remote_patience: int = 5  # rounds in a row at points whose distance nearly dependent constraints hide
    least_iterations: int = 500  # that a side solve may take, or else as many as the main one has
    # Without a limit on the trace, a direction must rule out every X up to this many times the size of the
    # nearest found. At 1e8, rounding hides most contradictions of a few percent.
    farkas_reach: float = 1e6
    # Shares of tol: what the margin costs, and the gap to which its program is solved. With a trace bound of
    # four times the trace, that gap keeps the slack's error under the margin, and the sum of both under tol,
    # even if the trace doubles.
    margin_cost: float = 0.3
    margin_gap: float = 0.25
    assumed_traces: float = 4
    margin_attempts: int = 3  # each starts from the trace at which the last one ended
    most_swelling: float = 1e3


RESCUE = RescueRules()


class Rescue:
    """It follows the rounds of a solve, and may change how they end."""

    def __init__(self, judge: Judge, ranks: RankPolicy) -> None:
        self.judge, self.ranks, self.feasibility = judge, ranks, _Feasibility(judge.tol)

    @classmethod
    def of(cls, program: Program, judge: Judge, ranks: RankPolicy) -> Rescue | None:
        """For enforced constraints, and where no bound closes but the slack can be made definite."""
        is_open = (program.variable.symmetric or program.lam > 0) and not bound_closes(program)
        return cls(judge, ranks) if judge.proves and (program.enforced or is_open) else None

    def reconsider(
        self, review: Review, ending: Ending | None, solve: SideSolve, iterations: int
    ) -> Ending | None:
        """Unmet constraints may be infeasible, and a gap that stays open may close at other multipliers."""
        point, judge, feasibility = review.point, self.judge, self.feasibility
        if ending and ending.status != Status.STATIONARY:
            return ending
        if point.program.enforced:
            feasibility.watch(point)
            if refutation := feasibility.refuted(review, solve, iterations, last=ending is not None):
                return refutation
        if feasibility.hopeless:
            return Ending(Status.RANK_LIMIT if self.ranks.blocked else Status.STATIONARY, review)
        if ending is None:
            return None
        lacks_only_a_bound = point.violation <= judge.tol and not point.is_remote(judge.tol)
        if lacks_only_a_bound and (found := _with_definite_slack(point, solve, judge.tol, iterations)):
            judge.prove_tightly(other := Review(found, judge.tol, judge.rng))
            if judge.certified(found):
                return Ending(Status.CERTIFIED, other)
        return Ending(judge.session.limit() or ending.status, review)


class _Feasibility:
    """Watches the infeasibility, and looks for a Farkas direction when it stops falling.

    A Farkas direction is a y, at most 0 on the inequalities, with b'y > 0 and -B*(y) nearly positive
    semidefinite. If mu <= 0 is under that matrix's eigenvalues, then every feasible X has

        b'y <= y'B(X) = <B*(y), X> <= -mu tr X,

    so none has a trace up to T if b'y + T mu > 0. The violations at their least weighted sum of squares are
    such a y, and the usual lower bound on that sum, for a trace bound T, is at most b'y + T mu. So a bound
    above 0 is the proof. For the nuclear program, read the nuclear norm for the trace.
    """

    def __init__(self, tol: float) -> None:
        self.tol = tol
        self.least, self.waited, self.patience = math.inf, 0, RESCUE.patience
        self.can_be_met, self.remote_rounds = False, 0

    def watch(self, point: Point) -> None:
        assert point.violations
        off = point.violations.infeasibility
        self.can_be_met |= off <= self.tol
        self.remote_rounds = self.remote_rounds + 1 if point.violations.stay_remote(self.tol) else 0
        progress = off < self.least / 2 or off <= self.tol
        self.least, self.waited = (off, 0) if progress else (self.least, self.waited + 1)

    @property
    def hopeless(self) -> bool:
        return self.waited > RESCUE.most_patience or self.remote_rounds > RESCUE.remote_patience

    def refuted(self, review: Review, solve: SideSolve, iterations: int, *, last: bool) -> Ending | None:
        """An ending, if the constraints are shown to be infeasible. With `last`, no round will follow."""
        if self.can_be_met or not (last or self.waited >= self.patience):
            return None
        self.patience *= 2
        return self._search(review, solve, max(iterations, RESCUE.least_iterations))

    def _search(self, review: Review, solve: SideSolve, iterations: int) -> Ending | None:
        point, constraints = review.point, review.point.program.constraints
        assert constraints and point.violations
        reach = RESCUE.farkas_reach * max(point.trace, constraints.scales.trace)
        penalised = replace(
            constraints,
            y=0 * constraints.y,
            penalties=point.violations.sizes**-2.0,
            enforced=False,
            accuracy=None,
            loosest_bound=math.inf,
        )
        squares = Program(
            LinearObjective(sp.csr_array(point.program.f.shape)),
            point.program.variable,
            constraints=penalised,
            trace_bound=reach,
            floor=self.tol**2 / 4,
            origin=point.program.origin,
        )
        nearest = solve(squares, point.factor, 1 / 2, iterations)
        self.can_be_met = nearest.objective <= squares.floor
        if not nearest.lower_bound > 0:
            return None
        if constraints.trace_limit is not None and constraints.trace_limit <= reach:
            cause = "the constraints are infeasible. A Farkas direction, which is in multipliers, proves it."
        else:
            cause = (
                "the constraints appear to be infeasible. A Farkas direction, which is in multipliers, "
                f"proves that any X that meets them is over {RESCUE.farkas_reach:g} times as large as "
                "this one."
            )
        return Ending(Status.DIVERGED, review, cause, nearest.multipliers)


def _with_definite_slack(point: Point, solve: SideSolve, tol: float, iterations: int) -> Point | None:
    """A point near this nearly optimal one, at multipliers that are likely to make its slack definite.

    For any multipliers y, every feasible X has an objective of at least the dual value at y plus <S, X>. If
    the slack S is positive semidefinite that last term is at least 0, so the dual value is a bound whatever
    the trace. But an optimal S is singular, and a computed one is slightly indefinite. So the program is
    solved again with lam lower by a margin e. Its slack is then nearly semidefinite, and the true one is e I
    more, at a cost of about e tr X in the bound. Without constraints, the loss's derivatives play y's part.

    That solve assumes a trace bound, only to know when to stop. Its own bounds are dropped, and the caller
    must prove the slack of the point that is returned. If no y makes the slack definite, X grows without
    limit.
    """
    program = point.program
    first_trace = trace = point.trace or (program.constraints.scales.trace if program.constraints else 0.0)
    if not (trace and program.facts.convex):
        return None
    for _ in range(RESCUE.margin_attempts):
        constraints = point.program.constraints
        lam = program.lam - RESCUE.margin_cost * tol * point.standing.scale / trace
        if not program.variable.symmetric:  # a pair's slack is definite only for a lam above 0
            if bound_closes(program) or not program.lam:
                return None
            lam = max(lam, program.lam / 2)
        lowered = point.program.changed(
            lam=lam,
            promise=RESCUE.assumed_traces * trace,
            constraints=constraints and replace(constraints, loosest_bound=math.inf),
        )
        found = solve(
            lowered, point.factor, RESCUE.margin_gap * tol, max(iterations, 4 * RESCUE.least_iterations)
        )
        point = found.problem.program.changed(lam=program.lam, promise=program.promise).at(found.factor)
        if found.status != Status.CERTIFIED or point.trace > RESCUE.most_swelling * first_trace:
            return None
        if point.trace <= 2 * trace:
            break
        trace = point.trace
    return point


def divergence(point: Point) -> str | None:
    """A sentence, if the point shows that the program has no solution."""
    program, facts = point.program, point.program.facts
    if point.value == -math.inf:
        return _UNBOUNDED
    if program.constraints:
        grown = point.trace / max(program.constraints.scales.largest_trace, program.trace_bound or 0)
        runs_away = grown > HOPELESS_GROWTH and facts.infimum == -math.inf
        return "X grows without limit, so the problem appears to be unbounded." if runs_away else None
    if program.lam < 0:  # a search for a definite slack, where only f can hold the trace
        return _UNBOUNDED if point.trace > _FAR_PAST_BOUND * (program.trace_bound or 0) else None
    promised = program.trace_bound is not None and point.trace <= 2 * program.trace_bound
    # Where f has a lower bound, a penalty stops every fall, and a quadratic has a minimum along every ray.
    if (
        promised
        or facts.strong_convexity > 0
        or (facts.infimum > -math.inf and (program.lam > 0 or facts.quadratic))
    ):
        return None
    reach = program.f.tail_reach(point.evaluation.U, point.evaluation.V)
    if reach > _RUNAWAY or (reach > 0 and point.objective <= program.floor):
        return (
            f"the loss keeps falling as predictions grow, and they have reached {reach:.3g} in size, so"
            f" the problem appears to have no minimiser. {_WAY_OUT}"
        )
    if facts.infimum == -math.inf and point.objective < -_PLUNGE * program.floor < 0:
        return _UNBOUNDED
    rank = point.rank
    for terms in sorted({min(rank, 1), rank} - {0}):
        if (unbounded := _follow(point, terms)) is None:
            continue
        if unbounded and facts.infimum == -math.inf:
            return _UNBOUNDED
        return f"the objective falls for ever as X grows, so the problem has no minimiser. {_WAY_OUT}"
    return None


def _follow(point: Point, terms: int) -> bool | None:
    """Keep doubling X's leading terms. If the objective never stops falling: whether it is unbounded.

    The slope is that of f and the penalty alone. A point's gradient includes the regulariser that balances
    U and V, whose rounding errors grow with X and would pass for a slope where f is flat.
    """
    program, variable, W = point.program, point.program.variable, point.factor
    falls: list[float] = []  # for each doubling
    for _ in range(_DOUBLINGS):
        W = np.hstack([math.sqrt(2) * W[:, :terms], W[:, terms:]])
        evaluation = program.f.at(*variable.factors(W))
        if not math.isfinite(evaluation.value):
            return True if evaluation.value == -math.inf else None
        gradient = variable.add_penalty_gradient(variable.gather(*evaluation.gradients()), W, program.lam)
        fall = -inner(gradient[:, :terms], W[:, :terms])
        if fall == 0 and falls and falls[-1] < _UNDERFLOW * falls[0]:
            return False
        if not (fall > 0 and (falls or fall > _NOISE * _slope_terms(evaluation, terms))):
            return None
        falls.append(fall)
    return falls[-1] >= _STEADY * falls[-2]


def _slope_terms(evaluation: Evaluation, terms: int) -> float:
    """Roughly the slope along the leading terms if nothing in it cancelled."""
    U, V = np.abs(evaluation.U[:, :terms]), evaluation.V[:, :terms]
    scrambled = V * np.random.default_rng(0).standard_normal(V.shape)
    return inner(U, np.abs(evaluation.gradient_matrix().times(scrambled)))
