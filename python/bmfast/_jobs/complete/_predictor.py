"""A fitted model together with the rows that it answers for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._data._cells import Cells
from ..._data._features import FeatureTable
from ..._data._inputs import Form
from ..._data._labels import UNKNOWN, Labels, describe, refuse_if_all_unknown
from ..._data._suspects import NO_SUSPECTS, Suspects
from ..._data._units import Units
from ..._fitting._model import Model
from ..._memory import require_memory
from ..._native._pieces import chunks
from ..._storage._schema import stored
from ..._warnings import warn
from ._features import Features, cold_loadings
from ._order import Order, smooth_side

_FAR = 3.0  # times the range of the fit's values: a new cell that lies so far beyond them is wild
_NEAREST = 0.5  # ranges; a cell that is nearer was wild only in its own column


@stored("row penalty")
@dataclass(frozen=True, eq=False)
class RowRule:
    """The penalty on a row. The program's own V is the model's V times `basis`.

    After a fit with weights, `typical_weights` has each column's mean weight, for cells that come with none.
    If the fit set wild cells aside, `extremes` is the `_rounded_range` of the rest, in its units. A new
    cell is wild if it lies beyond that by `reach` times its width.
    """

    basis: np.ndarray
    lam: float
    ridge: float
    mean_count: float
    typical_weights: np.ndarray | None = None
    extremes: np.ndarray | None = None
    reach: float = _FAR

    def fenced(self, low: float, high: float, wild: np.ndarray) -> "RowRule":
        """Given the range of the fitted cells. Any cell as far out as the `wild` ones is wild too."""
        beyond = np.maximum(low - wild, wild - high) / (high - low or 1.0)
        nearest = beyond.min(where=beyond > _NEAREST, initial=4 * _FAR)
        reach = min(2.0 ** (math.frexp(nearest)[1] - 2), _FAR)
        return replace(self, extremes=_rounded_range(low, high), reach=reach)


def _rounded_range(low: float, high: float) -> np.ndarray:
    """A slightly wider range, whose ends give away nobody's observation."""
    step = 2.0 ** (math.frexp(high - low)[1] - 5) if high > low else 0.0
    return step * np.array([low // step - 0.5, high // step + 1.5]) if step else np.zeros(2)


@stored("predictor")
@dataclass(frozen=True, eq=False)
class Predictor:
    """Answers for the rows of `cells`: those of the fit, or new ones."""

    cells: Cells
    form: Form
    model: Model
    units: Units
    row_counts: np.ndarray
    # Each column's observations, and the rows that have it: those of the fit, even when the rows are new.
    col_counts: np.ndarray
    popularity: np.ndarray
    keep_empty: bool
    # False if `cells` has only the labels, because processes shared the fit or the user removed the rest.
    has_cells: bool = True
    features: Features | None = None
    suspects: Suspects = NO_SUSPECTS  # among the fit's own cells
    order: Order | None = None

    def __post_init__(self) -> None:
        (n_rows, n_cols), model = self.cells.shape, self.model
        rows_agree = len(model.U) == len(model.row_offsets) == len(self.row_counts) == n_rows
        if not (rows_agree and len(model.V) == len(model.col_offsets) == len(self.col_counts) == n_cols):
            raise ValueError("the model's shape is not its data's")

    @cached_property
    def seen_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that the rows already have: where each row's part of them starts, and the columns."""
        return self.cells.observed_nonzero().by_rows()[:2]

    def fitted_cells(self) -> Cells:
        return self.cells.subset(~self.suspects.among(self.cells)) if len(self.suspects) else self.cells

    def is_empty(self, side: int) -> np.ndarray:
        """Marks the rows or columns that have neither observations nor neighbours in time."""
        empty = (self.row_counts, self.col_counts)[side] == 0
        if self.order and side == smooth_side(self.order) and not empty.all():
            empty[: len(self.order.times)] &= np.isnan(self.order.times)
        return empty

    def feature_table(self, side: int, more: Any = None, labels: Labels | None = None) -> FeatureTable | None:
        """The fit's table of a side's features, or another one coded like it."""
        table = None if self.features is None else self.features.tables[side]
        if more is None:
            return table
        if self.features is None or table is None:
            raise ValueError(
                f"The fit had no {('row', 'col')[side]}_features, so it cannot use any. Fit it with some."
            )
        return table.like(more, labels or self.features.labels[side], longer=labels is None)

    def with_cold(self, side: int, table: FeatureTable | None, *, extend: bool = True) -> "Predictor":
        """The table's labels that have no observation follow their features. With `extend`, new ones join."""
        if table is None or self.features is None:
            return self
        labels, empty = (self.cells.row_labels, self.cells.col_labels)[side], self.is_empty(side)
        labels = labels.extended(table.labels.index) if extend else labels
        extra, places = (0, labels.size - len(empty)), table.find(labels)
        cold = np.pad(empty, extra, constant_values=True) & (places != UNKNOWN)
        vectors = np.pad(self.model.vectors(side), (extra, (0, 0)))
        vectors[cold] = table.matrix[places[cold]] @ self.features.cold_loadings[side]
        return self._with_side(side, labels, vectors)

    def with_times(self, rows: Any, cols: Any) -> "Predictor":
        """Those of these labels that are new times of a smooth side join it, between their neighbours."""
        order = self.order
        if not (order and order.span and order.clock and order.clock.places[0] < 0):
            return self
        own, asked = (
            order.oriented(self.cells.row_labels, self.cells.col_labels)[0],
            order.oriented(rows, cols)[0],
        )
        if own.size > len(order.times) or own.index.nlevels > 1:
            return self
        if not len(new := own.unknown_among(asked)):
            return self
        times = order.clock.read([new], len(new))
        new, times, vectors = new[~np.isnan(times)], times[~np.isnan(times)], self.model.vectors(order.side)
        vectors = np.vstack([vectors, order.between(vectors, times)])
        longer = self._with_side(order.side, own.extended(new), vectors)
        return replace(longer, order=replace(order, times=np.append(order.times, times)))

    def _with_side(self, side: int, labels: Labels, vectors: np.ndarray) -> "Predictor":
        """The labels are the side's own, and then any with no observation."""
        cells, extra = self.cells, (0, labels.size - self.cells.shape[side])
        counts = np.pad((self.row_counts, self.col_counts)[side], extra)
        model = self.model.with_vectors(side, vectors)
        if side == 0:
            return replace(self, cells=replace(cells, row_labels=labels), model=model, row_counts=counts)
        cells = replace(cells, col_labels=labels)
        units = self.units.for_columns(np.pad(np.arange(self.cells.shape[1]), extra, constant_values=UNKNOWN))
        return replace(
            self,
            cells=cells,
            model=model,
            units=units,
            col_counts=counts,
            popularity=np.pad(self.popularity, extra),
        )

    def with_cold_loadings(self) -> "Predictor":
        """The fit's own predictor, once it has learned what the user's features say of a label."""
        if self.features is None:
            return self
        rows, cols = self.features.tables
        loadings = tuple(
            table and self._cold_loadings(side, table) for side, table in enumerate((rows, cols))
        )
        learned = replace(self, features=replace(self.features, cold_loadings=loadings))
        return learned.with_cold(0, rows, extend=False).with_cold(1, cols, extend=False)

    def _cold_loadings(self, side: int, table: FeatureTable) -> np.ndarray:
        assert self.features is not None
        counts = self.row_counts, self.col_counts
        importance = np.average(self.model.vectors(1 - side)[:, :-1] ** 2, 0, counts[1 - side])
        given = table.of(self.features.labels[side])
        return cold_loadings(given, self.model.vectors(side), counts[side], np.append(importance, 1.0))

    def warn_of_empty_sides(self) -> None:
        self.warn_of_empty(self.cells.row_labels, ~self.is_empty(0), self.feature_table(0))
        self.warn_of_empty(self.cells.col_labels, ~self.is_empty(1), self.feature_table(1))

    def warn_of_empty(self, labels: Labels, counts: np.ndarray, table: FeatureTable | None = None) -> None:
        counts = counts if table is None else counts + (table.find(labels) != UNKNOWN)
        if self.keep_empty or counts.all():
            return
        outcome = 'predictions there come from the offsets alone. A fit with empty="keep" leaves them empty'
        if self.cells.confidence:
            outcome = "recommendations there come from popularity"
        wild = ", apart from any wild cells" if len(self.suspects) else ""
        warn(f"Nothing is observed in {labels.describe(np.flatnonzero(counts == 0))}{wild}: {outcome}.")

    def warn_without_cells(self, outcome: str) -> None:
        if not self.has_cells:
            warn(f"This fit holds no observations, so {outcome}. Pass the rows' observations as new=.")

    def locate(self, rows: Any, cols: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """The positions of pairs of labels, flat, and the shape that their answers should have."""
        refuse_if_all_unknown((self.cells.row_labels, self.cells.col_labels), (rows, cols))
        i, j = find(self.cells.row_labels, rows), find(self.cells.col_labels, cols)
        try:
            i, j = np.broadcast_arrays(i, j)
        except ValueError:
            raise ValueError(
                f"rows and cols go in pairs, but their shapes are {i.shape} and {j.shape}. Pass as many of "
                "one as of the other, or a single one. For every cell, use filled()."
            ) from None
        require_memory(24 * i.size, f"Predicting {i.size:,} cells")
        return i.ravel(), j.ravel(), i.shape

    def predict(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        unscaled = self.units.unscaled(self.model.at(rows, cols), cols)
        return self.blanked(self.units.predictions(unscaled, cols), rows, cols)

    def blanked(self, values: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The values, with NaN in the empty rows and columns if the user wants those kept."""
        if self.keep_empty:
            empty_rows = (self.row_counts[rows] == 0) & (rows != UNKNOWN)
            values[empty_rows | ((self.col_counts[cols] == 0) & (cols != UNKNOWN))] = np.nan
        return values

    def filled(self) -> Any:
        cells = self.cells
        n_rows, n_cols = cells.shape
        require_memory(
            8 * n_rows * n_cols,
            f"The filled {n_rows:,} x {n_cols:,} table",
            advice="Ask predict or recommend for the cells that you need.",
        )
        self.warn_without_cells("observed cells too are filled with predictions")
        matrix = np.zeros(cells.shape)
        if not cells.unlisted_zero:
            cols = np.arange(n_cols)
            for part in chunks(n_rows, n_cols):
                rows = np.arange(part.start, part.stop)
                block = self.units.predictions(self.units.unscaled(self.model.block(rows), cols), cols)
                matrix[part] = self.blanked(self.units.in_coding(block), rows[:, None], cols)
        for part in chunks(len(cells)):
            matrix[cells.rows[part], cells.cols[part]] = cells.values[part]
        if cells.weights is not None and (gaps := cells.weights == 0).any():
            rows, cols = cells.rows[gaps], cells.cols[gaps]
            matrix[rows, cols] = self.units.in_coding(self.predict(rows, cols))
        return self.form.to_input_format(matrix, cells)


def find(side: Labels, labels: Any, outcome: str = "predictions there come from the offsets alone") -> Any:
    """Positions in the shape that the labels have, with a warning that names the unknown ones."""
    flat, shape = side.asked(labels)
    positions = side.find(flat)
    if (positions == UNKNOWN).any():
        names = list(dict.fromkeys(label for label, at in zip(flat, positions, strict=True) if at == UNKNOWN))
        warn(f"The fit never saw {describe(side.side, names)}: {outcome}.")
    return positions.reshape(shape)
