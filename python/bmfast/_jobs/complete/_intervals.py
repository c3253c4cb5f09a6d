"""Prediction intervals from the errors made on cells that a fit did not see (split conformal prediction)."""

import itertools
import math
from dataclasses import replace

import numpy as np

from ..._data._labels import UNKNOWN
from ..._engine import Settings, open_session, run
from ..._fitting._hold_out import Hidden, hidden_cells, long_gaps
from ..._fitting._lam_search import ROUGH
from ...losses import Loss
from ._features import Features
from ._gap_spreads import gap_spreads, held_out_in_order, lacks_blackouts
from ._hold_out import HeldOut, split
from ._moved_gaps import under_moved_gaps
from ._order import smooth_side
from ._part import Occupied, Part
from ._predictor import Predictor
from ._programs import Programs, Recipe


def check_level(level: float, loss: Loss) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level is a probability between 0 and 1, such as 0.9, not {level!r}.")
    if loss.binary:
        raise ValueError(
            "1-bit data has no intervals: the probability that predict gives is its uncertainty."
        )


def errors_at(lam: float, fitted: Predictor, recipe: Recipe, settings: Settings) -> HeldOut:
    """Hold cells out of a fit with this lam. It starts cold, because the full fit has seen them."""
    if not fitted.has_cells:
        raise ValueError(
            "This fit holds no observations to take intervals from. One made on several processes keeps "
            'its errors if it has lam="auto" and no unlisted zeros.'
        )
    cells, order = fitted.fitted_cells(), fitted.order
    occupied = Occupied.of(cells, None, smooth_side(order))
    if order and order.span:
        hidden = Hidden(under_moved_gaps(occupied.narrowed(cells), order, settings.seed), None)
    else:
        hidden = hidden_cells(occupied.narrowed(cells), settings.seed)
    cells = occupied.narrowed(fitted.units.applied(cells))
    part, features = Part.whole(cells.shape), Features((cells.row_labels, cells.col_labels))
    if fitted.features is not None:
        # Its components have seen the cells that are about to be held out.
        features = replace(fitted.features, components=None).relabelled(features.labels)
    with open_session(settings) as session:
        if (parts := split(cells, hidden, part, settings.seed)) is None:
            return HeldOut(cells.rows[:0], cells.cols[:0], np.empty(0), np.empty(0))
        programs = Programs(parts.kept, recipe, part).with_features(features).with_order(order)
        solution = run(programs.at(lam), session, session.plan(rough=ROUGH / 10))
    if session.interrupted:
        raise KeyboardInterrupt
    if order and order.span:
        return held_out_in_order([parts], [programs.model(solution)], order).widened(occupied)
    return HeldOut.of(parts, programs.model(solution), part).widened(occupied)


def intervals(
    predictor: Predictor, held_out: HeldOut, rows: np.ndarray, cols: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper ends for each cell."""
    model, units = predictor.model, predictor.units
    centres = units.loss.mean(model.at(rows, cols))
    ends = np.empty((2, len(rows)))
    # Where a row or a column has no data, the error is that of the offsets, and is measured as such.
    empty = predictor.is_empty(0), predictor.is_empty(1)
    if lacks_blackouts(held_out):
        empty = predictor.row_counts == 0, predictor.col_counts == 0
    no_row, no_col = (rows == UNKNOWN) | empty[0][rows], (cols == UNKNOWN) | empty[1][cols]
    unknown = np.full(len(held_out.rows), UNKNOWN)
    in_long_gap = _in_long_gap(predictor, held_out, rows, cols) & ~(no_row | no_col)
    for hide_row, hide_col, long in itertools.product((False, True), repeat=3):
        group = (no_row == hide_row) & (no_col == hide_col) & (in_long_gap == long)
        if not group.any():
            continue
        x = held_out.predicted
        if hide_row or hide_col:
            x = model.at(unknown if hide_row else held_out.rows, unknown if hide_col else held_out.cols)
        means = units.loss.mean(x)
        errors = (held_out.observed - means) / units.loss.error_spread(means)
        if held_out.in_long_gap is not None and not (hide_row or hide_col):
            alike = errors[held_out.in_long_gap == long]
            errors = alike if _outside(len(alike), level) else errors
        spreads = units.loss.error_spread(centres[group])
        if (order := predictor.order) and order.span and len(errors) and not (hide_row or hide_col):
            asked = rows[group], cols[group]
            usual, own = gap_spreads(predictor.fitted_cells(), order, held_out, errors, asked, level)
            errors, spreads = errors / usual, spreads * own
        ends[:, group] = centres[group] + _quantiles(errors, level)[:, None] * spreads
    ends = units.loss.possible_ends(ends, held_out.observed)
    low, high = (
        predictor.blanked(units.clipped(units.unscaled(end, cols), cols), rows, cols) for end in ends
    )
    return low, high


def _in_long_gap(predictor: Predictor, held_out: HeldOut, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """A fit that does not know where its long gaps are takes every cell to be in one."""
    if held_out.in_long_gap is None:
        return np.zeros(len(rows), dtype=bool)
    cells = predictor.fitted_cells()
    used = [np.flatnonzero(counts) for counts in (predictor.row_counts, predictor.col_counts)]
    occupied = Occupied(cells.shape, tuple(used))
    if (found := long_gaps(occupied.narrowed(cells))) is None:
        return np.ones(len(rows), dtype=bool)
    return found[1][occupied.places(0)[rows], occupied.places(1)[cols]]


def _outside(count: int, level: float) -> int:
    """The rank, from either end, of the errors between which another falls with a chance of `level`."""
    # The factor keeps 1 - 0.9 = 0.0999... from costing a place.
    return math.floor((1 - level) / 2 * (1 + 1e-12) * (count + 1))


def _quantiles(errors: np.ndarray, level: float) -> np.ndarray:
    if not (outside := _outside(len(errors), level)):
        needed = math.ceil(2 / (1 - level) / (1 + 1e-12)) - 1
        raise ValueError(
            f"An interval at level={level:g} takes at least {needed:,} held-out cells, and this fit has "
            f"{len(errors):,}. Ask for a lower level, or fit more data."
        )
    return np.sort(errors)[[outside - 1, -outside]]
