"""Choose lam by the weighted error on held-out cells."""

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution
from ..._fitting._hold_out import FEWEST_HELD_OUT, drawn_among_all, share_of
from ..._fitting._lam_search import Candidate, Path, Search, Step, Trials, rank_zero
from ..._program import Program
from ._table import Table


class TooFewCells(ValueError):
    """No cells can be held out."""


class _Trials(Trials):
    def __init__(self, table: Table, rows: Array, cols: Array, values: Array, error_bars: Array) -> None:
        self.table, self.held, self.values, self.error_bars = table, (rows, cols), values, error_bars
        self.count = len(values)

    def program(self, candidate: Candidate) -> Program:
        return self.table.at(candidate.lam)

    def error(self, solution: Solution) -> float:
        """The mean distance in error bars. Squares would let a few spikes choose lam."""
        predicted = self.table.model(solution).at(*self.held)
        return float(np.mean(np.abs(predicted - self.values) / self.error_bars))


def choose_lam(values: Array, weights: Array, psd: bool, session: Session) -> tuple[Path, Array]:
    """The search, and the factor of its best fit."""
    hidden, share = np.zeros(values.shape, dtype=bool), share_of(int(np.count_nonzero(weights)))
    hidden[drawn_among_all(values.shape, session.settings.seed, share)] = True
    if psd:  # or the mirror image would give the cell away
        hidden = np.triu(hidden, 1) | np.triu(hidden, 1).T
    hidden &= weights > 0
    hidden &= (~hidden & (weights > 0)).any(axis=0)  # a column keeps a cell, to have a mean
    rows, cols = np.nonzero(hidden)
    if len(rows) < FEWEST_HELD_OUT:
        raise TooFewCells(
            'There are too few cells for lam="auto" to hold any out. Give a rank=, or a number.'
        )
    table = Table(values, np.where(hidden, 0.0, weights), psd=psd)
    trials = _Trials(table, rows, cols, values[hidden], weights[hidden] ** -0.5)
    lam, first = rank_zero(table.at(np.abs(table.weights * table.values).max() / 100 or 1.0), session)
    search = Search(trials, [Step(lam, 0, trials.error(first))], (first.factor, first.factor), session)
    return search.run(), search.best_factor
