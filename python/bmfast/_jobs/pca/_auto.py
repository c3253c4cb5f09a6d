"""Choose lam by the weighted error on held-out cells."""

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution
from ..._model._hold_out import FEWEST_HELD_OUT, drawn_among_all, share_of
from ..._model._path import Path, Step, follow, rank_zero
from ..._warnings import warn
from ._table import Table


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
        raise ValueError('There are too few cells for lam="auto" to hold any out. Give a rank=, or a number.')
    table = Table(values, np.where(hidden, 0.0, weights), psd=psd)
    held_values, error_bars = values[hidden], weights[hidden] ** -0.5

    def error(solution: Solution) -> float:
        """The mean distance in error bars. Squares would let a few spikes choose lam."""
        predicted = table.model(solution).at(rows, cols)
        return float(np.mean(np.abs(predicted - held_values) / error_bars))

    lam, first = rank_zero(table.at(np.abs(table.weights * table.values).max() / 100 or 1.0), session)
    path, best = follow(table.at, error, [Step(lam, 0, error(first))], first.factor, len(rows), session)
    if session.limit():
        warn("The search for lam was cut short, so lam may be too large. Any certificate is for that lam.")
    return path, best.factor
