"""Rows that the fit never saw: each minimises its own part of the program, with the columns held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._data._cells import Cells, cleaned
from ..._data._events import read_in_columns
from ..._data._gap_codes import refuse_new_gap_codes, with_gaps, with_table_gaps
from ..._data._inputs import Form, read_new
from ..._fitting._rows import Rows, RowsAmongZeros
from ..._native._tall import paired_rows
from ..._program._factors import inner
from ..._warnings import warn
from ...losses import Loss
from ...solvers._chains import ChainedRows
from ._order import Order, smooth_side
from ._predictor import Predictor, RowRule
from ._programs import Recipe, count_penalty

_ALONE = 0.25  # a new cell is wild only if at most this share of its row lies beyond the fit's values
_MOST_STEPS, _ACCURACY = 100, 1e-12  # of the Newton steps that fit new rows as a series


@dataclass(frozen=True, eq=False)
class NewRows:
    """Reads and fits new rows. A row's unknowns are its row of the program's U, and its offset."""

    fitted: Predictor
    rule: RowRule
    recipe: Recipe
    duplicates: str
    missing: Any

    def predictor(self, new: Any, weights: Any, row_features: Any) -> Predictor:
        own = self.fitted
        cells, form = self.read(new, weights)
        if self.missing is None and not cells.unlisted_zero and self.recipe.offsets:
            refuse_new_gap_codes(cells, lacks_zero=self._lacks_zero(cells.shape[1]))
        used = self._without_wild(own.units.applied(cells).within_columns(own.col_counts > 0))
        # Positions among new rows say nothing of the fit's own.
        by_position = cells.row_labels.by_position or own.cells.row_labels.by_position
        is_anonymous = row_features is None and by_position
        table = None if is_anonymous else own.feature_table(0, row_features, cells.row_labels)
        order = own.order
        if order and smooth_side(order) == 0:
            order, basis = order.of_new(cells.row_labels, form), self.rule.basis
            design = self._design[:, : basis.shape[1]]
            U = _fit_series(used, order, self.recipe.loss, design, self._levels, self.rule.lam) @ basis.T
            row_offsets = np.zeros(len(U))
        else:
            U, row_offsets = self.fit(used, own.features.of_new_rows(used, table) if own.features else None)
        model, counts = replace(own.model, U=U, row_offsets=row_offsets), used.counts()[0]
        predictor = replace(
            own, cells=cells, form=form, model=model, row_counts=counts, has_cells=True, order=order
        )
        predictor.warn_of_empty(cells.row_labels, ~predictor.is_empty(0), table)
        return predictor.with_cold(0, table, extend=False)

    def read(self, new: Any, weights: Any = None) -> tuple[Cells, Form]:
        """Their checked cells, in the fit's columns."""
        own = self.fitted
        if own.cells.confidence:
            if weights is not None:
                raise ValueError("Events take their weights from their amounts. Leave out weights=.")
            return read_in_columns(new, own.cells, own.form).as_events(own.cells.confidence), Form()
        new = with_table_gaps(new, self.missing, own.form.wide is not None)
        cells, form = read_new(new, own.cells.col_labels, own.form, weights)
        if not (cells.shape[0] or cells.row_labels.by_position or form.wide):
            raise ValueError("The table of new rows has no lines. Leave out new=, or pass some observations.")
        cells = replace(with_gaps(cells, self.missing), unlisted_zero=own.cells.unlisted_zero)
        if cells.weights is None and self.rule.typical_weights is not None:
            cells = cells.with_column_weights(self.rule.typical_weights)
        return cleaned(cells, self.duplicates) if len(cells) else cells, form

    def fit(self, cells: Cells, expected: Array | None = None) -> tuple[Array, Array]:
        """Their rows of U and their offsets, from cells in the fit's units.

        Each is drawn towards what its features predict: a row of `expected`, which ends in an offset.
        """
        basis, centres = self.rule.basis, None
        if expected is not None:
            centres = np.column_stack([expected[:, :-1] @ np.linalg.pinv(basis).T, expected[:, -1]])
            centres = centres[:, : self._design.shape[1]]
        scales = count_penalty(cells.counts()[0], self.rule.mean_count, self.recipe.count_weighting)
        found = self._solver.fit(cells, scales, centres)
        return found[:, : basis.shape[1]] @ basis.T, found[:, basis.shape[1] :].sum(axis=1)

    def _lacks_zero(self, count: int) -> Array | None:
        """In which columns 0 lies below all that the fit saw."""
        if self.rule.extremes is None or not self.recipe.loss.has_units:
            return None
        return self.fitted.units.scaled(np.zeros(count), np.arange(count)) < self.rule.extremes[0]

    def _without_wild(self, cells: Cells) -> Cells:
        if self.rule.extremes is None or (width := np.ptp(self.rule.extremes)) == 0:
            return cells
        beyond = np.abs(cells.values - self.rule.extremes.mean()) - width / 2
        if not (wild := beyond > self.rule.reach * width).any():
            return cells
        outside = np.bincount(cells.rows[beyond > 0], minlength=cells.shape[0])
        wild &= (outside <= _ALONE * cells.counts()[0])[cells.rows]
        if wild.any():
            rows = cells.row_labels.describe(np.unique(cells.rows[wild]))
            warn(f"A cell of {rows} lies far beyond all that the fit saw. It is kept, and moves no other.")
        return cells.subset(~wild)

    @cached_property
    def _design(self) -> Array:
        V = self.fitted.model.V
        return np.column_stack([V @ self.rule.basis, np.ones((len(V), int(self.recipe.offsets)))])

    @property
    def _levels(self) -> Array:
        return self.fitted.model.intercept + self.fitted.model.col_offsets

    @cached_property
    def _solver(self) -> Rows | RowsAmongZeros:
        rule, loss = self.rule, self.recipe.loss
        is_term = np.arange(self._design.shape[1]) < rule.basis.shape[1]
        program = rule.lam * is_term, rule.ridge * ~is_term, self._levels
        if self.fitted.cells.unlisted_zero and loss.quadratic:
            return RowsAmongZeros((self.fitted.col_counts > 0)[:, None] * self._design, *program)
        return Rows(self._design, *program, loss)


def _fit_series(cells: Cells, order: Order, loss: Loss, design: Array, levels: Array, lam: float) -> Array:
    """The rows X with the least loss of X design' + levels, plus their penalty, by damped Newton steps."""
    X, metric, weights = np.zeros((cells.shape[0], design.shape[1])), order.metric, cells.weights_or_ones()
    if not (X.size and len(cells)):
        return X
    places = sp.csr_array((np.arange(len(cells)), (cells.rows, cells.cols)), cells.shape)
    rows, linked = ChainedRows(places, metric), np.full(X.shape[1], lam)

    def at(X: Array) -> tuple[float, Array, Array]:
        x = paired_rows(X, design, np.zeros(len(X)), levels, cells.rows, cells.cols)
        values, slopes, curvatures = (weights * each for each in loss.terms(x, cells.values))
        G = sp.csr_array((slopes[places.data], places.indices, places.indptr), cells.shape)
        return values.sum() + lam * metric.cost(X) / 2, G @ design + lam * metric.apply(X), curvatures.clip(0)

    (value, gradient, curvatures), length = at(X), 1.0
    for _ in range(_MOST_STEPS):
        step = length * rows.solve(curvatures, design, np.outer(metric.weights, linked), linked, gradient)
        if not inner(gradient, step) > _ACCURACY * value:
            break
        if (trial := at(X - step))[0] < value:
            X, (value, gradient, curvatures), length = X - step, trial, min(2 * length, 1.0)
        else:
            length /= 2
    return X
