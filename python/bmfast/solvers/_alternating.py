"""Alternating row updates with momentum, for the nuclear program on cells of the matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._checks import Array
from .._program import Pair, Program
from .._program._factors import FLOOR_SHARE
from ._base import Goal, Outcome, Solver, Stall, momentum
from ._chains import ChainSweeps, has_chain
from ._lbfgs import LBFGS
from ._regressions import Regressions, regresses
from ._sweeps import Sweeps

# The counts of sweeps and spares were tuned on MovieLens and on synthetic ratings.
_MARGINS_AFTER = 8  # sweeps; a problem that needs fewer is better solved exactly
_PROJECT_AFTER = 40  # sweeps; before that, idle motion is small beside the error
_FIRST_SPARES, _LEAST_SPARES = 4, 3
_COLUMNS_AT_ONCE = 8  # in the widest kernels, so that filling up to a multiple costs nothing
_SINGLE_ACCURACY = 5e-7  # a few rounding errors of float32
_TERMS_PER_SPARE = 16
_GAP_MARGIN = 0.85  # of the aim, since a proof also pays for eigenvalues that the terms do not see
_NEARLY = 6  # times the aim: margins close such a gap within a sweep or two
_FAR_INSIDE = 1e-3  # of the aim: if the gap is still open at this accuracy, a direction is missing
_VALUE_NOISE = 1e-6  # of a value that was summed in float32
_MOST_CANCELLATION = 100  # a constant in the value, over the value, beyond which float32 cannot resolve it
_DIAGONAL_SWEEPS = 250  # in one solve; then Newton steps, at eight times the cost, take over if they help
_PATIENCE = 60  # sweeps without a lower value or a smaller step that count as a stall


def alternates(program: Program) -> bool:
    """Whether the program separates into rows or a chain of them, each with a compiled loss."""
    return program.on_cells is not None if program.variable.separates else has_chain(program)


@dataclass(frozen=True, kw_only=True)
class Alternating(Solver):
    """Update the rows of U, then those of V, each by one preconditioned step, with momentum between sweeps.

    It takes a `NuclearProblem` with the `Entries` or `Identity` operator and a compiled loss, and is the
    fastest solver for those. It works in float32 while that is accurate enough; certificates never do.

    Parameters
    ----------
    max_iterations : int
        The largest number of sweeps in the whole solve.
    """

    takes_spares = True

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        if not alternates(program):
            raise ValueError(
                "The alternating solver needs a real NuclearProblem on Entries or Identity, with a compiled"
                " loss and no constraints. Leave solver unset, or pass bmfast.solvers.LBFGS()."
            )
        if not program.variable.separates:
            return _run(ChainSweeps(program, factor), goal, 0)
        if not _may_need_newton_steps(program, factor):
            return _run_diagonal(program, factor, goal)
        done = 0
        if (left := _DIAGONAL_SWEEPS - goal.spent) > 0:
            outcome = _run_diagonal(program, factor, replace(goal, iterations=min(left, goal.iterations)))
            if outcome.iterations < left or goal.iterations <= left or outcome.closed:
                return outcome
            done, factor = outcome.iterations, outcome.factor
        return _run(ChainSweeps(program, factor), goal, done)

    def with_spares(self, program: Program, rank: int, found: int, block: int) -> int:
        """A short search misses shallow directions, but sweeps turn spare columns towards them."""
        count = max(min(block - 2, 2 * found + _FIRST_SPARES), 1)
        return count + -(rank + count + 2 * program.variable.extra_columns) % _COLUMNS_AT_ONCE


class _AlternatingFirst(Alternating):
    """Sweeps can stall on an ill-conditioned program that L-BFGS still finishes."""

    def fallback(self, program: Program) -> Solver | None:
        return LBFGS(max_iterations=self.max_iterations) if program.variable.is_whole else None


def default_solver(program: Program) -> Solver:
    """The solver that measures fastest for this kind of program."""
    if alternates(program):
        return _AlternatingFirst()
    return Regressions() if regresses(program) else LBFGS()


def _may_need_newton_steps(program: Program, factor: Array) -> bool:
    """Whether steps scaled by a diagonal may take ten times as many sweeps as each row's Newton step."""
    variable = program.variable
    assert isinstance(variable, Pair)
    V, ridge = variable.halves(variable.terms(factor))[1], program.lam * variable.metrics[0].weights.mean()
    return has_chain(program) and program.on_cells.needs_row_hessians(V, ridge)


def _run_diagonal(program: Program, factor: Array, goal: Goal) -> Outcome:
    done = 0
    if _single_precision_suffices(program, goal):
        outcome = _run(Sweeps(program, factor, np.float32), goal, 0)
        if not outcome.stalled:
            return outcome
        done = outcome.iterations
        factor = outcome.factor if program.variable.is_finite(outcome.factor) else factor
    return _run(Sweeps(program, factor, np.float64), goal, done)


def _single_precision_suffices(program: Program, goal: Goal) -> bool:
    return program.lam > 0 and goal.accuracy > _SINGLE_ACCURACY and program.on_cells.fits_float32


def _run(sweeps: Sweeps, goal: Goal, done: int) -> Outcome:
    noise = 8 * float(np.finfo(sweeps.dtype).eps)
    patience = _PATIENCE if sweeps.dtype is np.float64 else _PATIENCE // 3
    streak, stall, previous = 0, Stall(patience), math.inf
    iteration, next_tidy, monitor = done, done + 2, _TermMonitor(sweeps, goal)
    while True:
        value, decrement, overshot = sweeps.sweep(momentum(streak))
        iteration += 1
        accuracy = goal.measure(decrement, value)
        if not math.isfinite(value + decrement):
            if streak == 0:
                return Outcome(sweeps.factor(), math.inf, iteration, stalled=True, pruned=True)
            sweeps.undo()
            streak = 0
            continue
        if goal.report:
            goal.report(iteration, sweeps.factor())
        rounding = noise * (value + sweeps.constant)
        streak = 0 if overshot or value > previous + rounding else streak + 1
        previous = value
        stall.record(value, accuracy, rounding)
        # The gradient's rounding errors go with the size of the data, however small the value has become.
        size = max(value * goal.knows_rank, goal.floor / FLOOR_SHARE)
        too_fine = sweeps.constant > _MOST_CANCELLATION * value or decrement < _SINGLE_ACCURACY**2 * size
        stalled = bool(stall) or (sweeps.dtype is np.float32 and too_fine)
        spent = stalled or goal.ends(math.inf, value, iteration)
        accurate = accuracy <= goal.accuracy
        if (
            spent
            or iteration >= next_tidy
            or (accurate and not monitor.rank_suffices)
            or monitor.nearly_closed(accuracy)
        ):
            monitor.examine(value, accuracy, iteration)
            if spent or (accurate and monitor.may_stop):
                if goal.knows_rank and monitor.closed:
                    sweeps.V = sweeps.V_seen  # where the gap was predicted
                sweeps.resize(np.where(monitor.resizing.faded, 0.0, 1.0), monitor.resizing.margins)
                factor = sweeps.factor()
                return Outcome(
                    factor,
                    accuracy,
                    iteration,
                    stalled=stalled,
                    pruned=True,
                    rank_suffices=monitor.rank_suffices,
                    closed=monitor.closed,
                )
            monitor.tidy(may_drop=iteration - done > sweeps.tidy_every + 1)
            previous, next_tidy = math.inf, iteration + sweeps.tidy_every
            if not monitor.resizing.settled:
                stall.best_accuracy = math.inf


class _TermMonitor:
    """Looks after the terms between sweeps, and says whether the round has done all that it usefully can."""

    def __init__(self, sweeps: Sweeps, goal: Goal) -> None:
        self.sweeps, self.goal = sweeps, goal
        self.step_scale, self.last_value = 1.0, math.inf
        self.rank_suffices, self.successes = goal.knows_rank and goal.gap > 0, 0
        self.gap_per_accuracy = math.inf

    def nearly_closed(self, accuracy: float) -> bool:
        """Whether a round that knows its rank should look at the gap before it is next due to."""
        return self.goal.knows_rank and self.gap_per_accuracy * accuracy <= _NEARLY * self.goal.gap

    def examine(self, value: float, accuracy: float, iteration: int) -> None:
        sweeps, goal = self.sweeps, self.goal
        # Resizing many terms at once can overshoot.
        if value > self.last_value * (1 + goal.gap + _VALUE_NOISE):
            self.step_scale /= 2
        self.last_value, scale = value, max(value, goal.floor)
        self.terms = terms = sweeps.balance(project=goal.spent + iteration >= _PROJECT_AFTER)
        margins = np.zeros(sweeps.rank)
        if goal.gap and sweeps.rank and (goal.knows_rank or goal.spent + iteration >= _MARGINS_AFTER):
            margins = terms.margins(goal.gap / 2, scale)
        self.resizing = terms.resizing(margins, self.step_scale)
        # Spare terms show that the rank is enough, so the round may as well go on until a proof can succeed.
        enough = goal.knows_rank or self.resizing.spare.any() or sweeps.rank == min(sweeps.variable.shape)
        rank_suffices = goal.gap > 0 and enough
        gap = terms.gap(scale, with_outliers=goal.knows_rank) if rank_suffices else math.inf
        self.gap_per_accuracy = gap / accuracy if accuracy else math.inf
        self.successes = self.successes + 1 if gap <= _GAP_MARGIN * goal.gap else 0
        self.closed = self.successes >= (1 if self.resizing.settled else 2)
        self.may_stop = self.closed or not rank_suffices or accuracy < _FAR_INSIDE * goal.gap
        self.rank_suffices = bool(rank_suffices)

    def tidy(self, *, may_drop: bool) -> None:
        sweeps, resizing = self.sweeps, self.resizing
        if may_drop:
            # The least promising spares, and only whole vectors of them, since the rest cost nothing.
            spares = max(_LEAST_SPARES, sweeps.rank // _TERMS_PER_SPARE)
            kept = sweeps.used - np.count_nonzero(resizing.spare) + spares
            if (count := sweeps.used - math.ceil(kept / sweeps.lanes) * sweeps.lanes) > 0:
                promise = np.where(resizing.spare, -self.terms.slack.diagonal(), np.inf)
                resizing.scales[np.argsort(promise)[:count]] = 0
        sweeps.resize(resizing.scales, resizing.margins)
