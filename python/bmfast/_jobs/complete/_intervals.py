"""Prediction intervals from the errors made on cells that a fit did not see (split conformal prediction)."""

import math
from dataclasses import replace

import numpy as np

from ..._data._labels import UNKNOWN
from ..._engine import Settings, open_session, run
from ..._fitting._lam_search import ROUGH
from ...losses import Loss
from ._features import Features
from ._hold_out import HeldOut, split
from ._part import Part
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
    cells, part = fitted.units.applied(fitted.cells), Part.whole(fitted.cells.shape)
    features = Features((cells.row_labels, cells.col_labels))
    if fitted.features is not None:
        features = replace(fitted.features, components=None)  # which have seen the held-out cells
    with open_session(settings) as session:
        if (parts := split(cells, part, settings.seed)) is None:
            return HeldOut(cells.rows[:0], cells.cols[:0], np.empty(0), np.empty(0))
        programs = Programs(parts.kept, recipe, part).with_features(features)
        solution = run(programs.at(lam), session, session.plan(rough=ROUGH / 10))
    if session.interrupted:
        raise KeyboardInterrupt
    return HeldOut.of(parts.held, programs.model(solution), part)


def intervals(
    predictor: Predictor, held_out: HeldOut, rows: np.ndarray, cols: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper ends for each cell."""
    model, units = predictor.model, predictor.units
    centres = units.loss.mean(model.at(rows, cols))
    ends = np.empty((2, len(rows)))
    # Where a row or a column has no data, the error is that of the offsets, and is measured as such.
    no_row = (rows == UNKNOWN) | (predictor.row_counts[rows] == 0)
    no_col = (cols == UNKNOWN) | (predictor.col_counts[cols] == 0)
    unknown = np.full(len(held_out.rows), UNKNOWN)
    for hide_row, hide_col in ((False, False), (False, True), (True, False), (True, True)):
        group = (no_row == hide_row) & (no_col == hide_col)
        if not group.any():
            continue
        x = held_out.predicted
        if hide_row or hide_col:
            x = model.at(unknown if hide_row else held_out.rows, unknown if hide_col else held_out.cols)
        means = units.loss.mean(x)
        errors = (held_out.observed - means) / units.loss.error_spread(means)
        spreads = units.loss.error_spread(centres[group])
        ends[:, group] = centres[group] + _quantiles(errors, level)[:, None] * spreads
    ends = units.loss.possible_ends(ends, held_out.observed)
    low, high = (
        predictor.blanked(units.clipped(units.unscaled(end, cols), cols), rows, cols) for end in ends
    )
    return low, high


def _quantiles(errors: np.ndarray, level: float) -> np.ndarray:
    """The order statistics that a further error falls between with probability at least `level`."""
    # The nudge keeps 1 - 0.9 = 0.0999... from costing a place.
    tail = (1 - level) / 2 * (1 + 1e-12)
    outside = math.floor(tail * (len(errors) + 1))
    if outside == 0:
        raise ValueError(
            f"An interval at level={level:g} takes at least {math.ceil(1 / tail) - 1:,} held-out cells, and "
            f"this fit has {len(errors):,}. Ask for a lower level, or fit more data."
        )
    return np.sort(errors)[[outside - 1, -outside]]
