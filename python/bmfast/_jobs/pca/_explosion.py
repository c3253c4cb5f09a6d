"""With no penalty, a fit may lower its objective for ever by sending its gaps to infinity. Stop it early."""

from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._program import Program
from ..._program._column_means import ColumnMeans
from ...solvers._base import Goal, Outcome
from ._solver import RowSolves

# On planted matrices, fits that recovered them stayed within 2 ranges of the data, and others passed 1,000.
_RANGES = 100
_FIRST_LOOK = 50  # sweeps; each later look comes after as many again as have been made
_STILL_FALLING = 0.5  # a value that falls to this share between looks may be on its way to an exact fit


@dataclass(frozen=True, kw_only=True)
class WatchedRowSolves(RowSolves):
    """It reports an exploded fit as stalled, so the loop spends no more sweeps on it."""

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        if not _may_explode(program):
            return super().improve(program, factor, goal)
        sweeps = min(goal.iterations, max(_FIRST_LOOK, goal.spent))
        outcome = super().improve(program, factor, replace(goal, iterations=sweeps))
        if outcome.iterations < sweeps or not explodes(program, outcome.factor):
            return outcome
        if program.at(outcome.factor).objective < _STILL_FALLING * program.at(factor).objective:
            return outcome
        return replace(outcome, accuracy=0.0, stalled=True)


def explodes(program: Program, factor: Array) -> bool:
    """Whether, with no penalty, some gap's fit is vastly larger than any value's distance from its mean."""
    sides = program.variable
    if not _may_explode(program) or not isinstance(sides, ColumnMeans):
        return False
    U, columns = sides.halves(factor)
    fitted = sides.terms(U) @ columns[:, :-1].T + columns[:, -1]
    largest = np.abs(fitted).max(where=(sides.weights == 0) & (sides.col_mass > 0), initial=0)
    return bool(largest > _RANGES * np.ptp(sides.values))


def _may_explode(program: Program) -> bool:
    sides = program.variable
    return not program.lam and isinstance(sides, ColumnMeans) and sides.row_counts.sum() < sides.weights.size
