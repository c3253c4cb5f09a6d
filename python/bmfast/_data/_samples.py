"""A matrix whose rows are samples, as both kinds of PCA read it and give it back."""

import math
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import LARGEST, SMALLEST, Array, refuse_tiny
from .._memory import require_memory
from .._native._pieces import magnitude
from .._objects import native, native_beside
from .._storage._schema import stored
from .._warnings import warn
from ._arrays import as_numbers
from ._cells import Cells
from ._errors import ObservationError
from ._gap_codes import checked_missing, refuse_gap_codes, refuse_new_gap_codes, with_gaps
from ._inputs import Form, read, read_new, row_weights
from ._labels import Labels
from ._suspects import NO_SUSPECTS, Fences, Scales, Suspects, find_wild, warn_of_matrix_blocks
from ._weights import by_label, of_matrix

_BYTES_PER_CELL = 64  # the data and the weights, their copies in the kernels' order, and the residuals
_WIDE_ERROR_BAR = 5  # an error bar this many times the usual excuses a value that is within this many of them


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """The labels of a matrix, and the form that it came in. `frame` is the shape of one row of a stack."""

    rows: Labels
    cols: Labels
    form: Form
    frame: tuple[int, ...] | None = None
    missing: tuple[Any, ...] | None = None  # the values that stand for a gap, in new rows too

    def to_input_format(self, matrix: Array) -> Any:
        """A matrix of the data's shape, in the data's form."""
        if self.frame is not None:
            return matrix.reshape(self.frame if self.form.one_row else (len(matrix), *self.frame))
        return self.form.to_input_format(matrix, self.cells(matrix, np.zeros((0, 0), dtype=bool)))

    def cells(self, matrix: Array, chosen: Array) -> Cells:
        rows, cols = np.nonzero(chosen)
        return Cells(rows, cols, matrix[rows, cols], self.rows, self.cols, origins=rows)

    def refuse(self, matrix: Array, wrong: Array, noun: str, advice: str) -> None:
        """Raise for the first cell that is `wrong`, if any is."""
        if wrong.any():
            self.cells(matrix, wrong).refuse(wrong[wrong], noun, advice)


@dataclass(frozen=True, eq=False)
class Samples:
    """Values and weights, both 0 at the gaps; None means weights of 1. `values` may be the user's array."""

    values: Array
    weights: Array | None
    layout: Layout
    wild: Suspects = NO_SUSPECTS  # the cells that were made gaps
    fences: Fences | None = None  # for new rows

    @property
    def observed(self) -> int:
        return self.values.size if self.weights is None else int(np.count_nonzero(self.weights))

    def with_gaps(self, part: Any = ...) -> Array:
        """A copy of the values, or of this part of them, with NaN at the gaps."""
        values = self.values[part]
        return values.copy() if self.weights is None else np.where(self.weights[part] > 0, values, np.nan)

    def with_columns(self, order: Array) -> "Samples":
        """A DataFrame's samples, with its columns in this order until they are given back."""
        layout, form = self.layout, self.layout.form
        assert form.wide
        form = replace(form, wide=replace(form.wide, places=form.wide.places[order]))
        layout = replace(layout, cols=Labels.of_index("column", layout.cols.index[order]), form=form)
        return Samples(
            self.values[:, order], None if self.weights is None else self.weights[:, order], layout
        )

    def screened(self, *, set_aside: bool, only_usual: bool = False) -> "Samples":
        """Refuse a code for a gap, warn of unconnected blocks, and make wild cells gaps if `set_aside`."""
        table = self.values if self.weights is None else self.with_gaps()
        labels = self.layout.rows, self.layout.cols
        if self.weights is not None:
            warn_of_matrix_blocks(table, labels)
        if self.layout.missing is None:
            refuse_gap_codes(table, labels, only_usual=only_usual)
        if not set_aside:
            return self
        scales, kept = Scales.of(table), self
        if len(wild := find_wild(table, scales)):
            own = np.ones((1, len(wild))) if self.weights is None else self.weights[:, wild.cols]
            kept = self.without(wild, np.nanmedian(np.where(own > 0, own, np.nan), axis=0))
            table = kept.with_gaps()
        return replace(kept, fences=Fences.of(table, scales, kept.wild))

    def without(self, wild: Suspects, typical: Array) -> "Samples":
        """With gaps for these cells, given the typical weight of each one's column."""
        weights = np.ones(self.values.shape) if self.weights is None else self.weights.copy()
        # A cell whose error bar is as wild as its value does no harm.
        own = weights[wild.rows, wild.cols]
        is_wild = (own >= typical / _WIDE_ERROR_BAR**2) | (
            own * (wild.values - wild.expected) ** 2 > _WIDE_ERROR_BAR**2
        )
        wild = Suspects(*(part[is_wild] for part in astuple(wild)))
        weights[wild.rows, wild.cols] = 0
        return Samples(np.where(weights > 0, self.values, 0.0), weights, self.layout, wild)

    def warn_of_empty(self) -> None:
        if self.weights is None:
            return
        for axis, labels in ((1, self.layout.rows), (0, self.layout.cols)):
            if len(empty := np.flatnonzero(~self.weights.any(axis=axis))):
                warn(f"Nothing is observed in {labels.describe(empty)}, so the fit there rests on no data.")


def read_samples(
    data: Any,
    weights: Any = None,
    sigma: Any = None,
    *,
    missing: Any = None,
    fitted: Layout | None = None,
    fences: Fences | None = None,
) -> Samples:
    """Data to fit or, given the layout of a fit and any fences, new rows in its columns."""
    if weights is not None and sigma is not None:
        raise ValueError("Give weights= or sigma=, not both: a weight is 1 / sigma^2.")
    data = native(data)
    if sparse.issparse(data):
        raise TypeError(
            "A sparse matrix does not say whether its unlisted cells are zeros or gaps. Pass a dense array,"
            " with NaN for the gaps."
        )
    given = native_beside(weights if sigma is None else sigma, data.index if hasattr(data, "iloc") else None)
    missing = checked_missing(missing) if fitted is None else fitted.missing
    if hasattr(data, "columns"):
        data = with_gaps(data, missing)  # words too, before they decide which columns are numbers
    values, given, layout = (_from_table if hasattr(data, "keys") else _from_array)(data, given, fitted)
    values, layout = with_gaps(values, missing), replace(layout, missing=missing)

    observed = ~np.isnan(values)
    if given is not None:
        try:
            weights = _checked_weights(np.where(observed, given, np.nan), sigma is not None, layout)
        except ObservationError as error:
            raise ObservationError(error.cause, error.advice, error.positions, in_weights=True) from None
        observed = weights > 0
    if not observed.all():
        values, weights = (
            np.where(observed, values, 0.0),
            observed.astype(float) if given is None else weights,
        )
    if (largest := magnitude(values)) > LARGEST:
        layout.cells(values, np.abs(values) > LARGEST).refuse_huge()
    if fitted is None and not observed.any():
        raise ValueError(
            f"The data has no observations: all of its {len(values):,} x {values.shape[1]:,} cells are gaps."
        )
    samples = Samples(values, weights, layout)
    if fitted is None:
        refuse_tiny(largest)
    elif missing is None:
        table = values if weights is None else samples.with_gaps()
        refuse_new_gap_codes(table, (layout.rows, layout.cols), fences.lacks_zero if fences else None)
    return samples


def _checked_weights(given: Array, are_sigmas: bool, layout: Layout) -> Array:
    if not are_sigmas:
        advice = f"A weight must be from 0 to {LARGEST**2:g}; 0 or NaN makes the cell a gap."
        layout.refuse(given, (given < 0) | (given > LARGEST**2), "weight", advice)
        return np.fmax(given, 0.0, out=given)
    advice = "An error bar must be above 0; NaN or infinity makes the cell a gap."
    layout.refuse(given, given < SMALLEST, "error bar", advice)
    return np.fmax((1 / given) ** 2, 0.0)


def _from_array(data: Any, given: Any, fitted: Layout | None) -> tuple[Array, Array | None, Layout]:
    values = as_numbers(data, "the data" if fitted is None else "the new rows")
    _require_memory_for(values.size)
    shape = values.shape
    one_row = fitted is not None and shape in ((fitted.cols.size,), fitted.frame)
    one_row = one_row and shape[1:] != (fitted and fitted.cols.size,)
    rows, *frame = (1, *shape) if one_row else shape or (0,)
    width = math.prod(frame)
    if not frame or (fitted is None and not values.size):
        raise ValueError(
            f"The data has the shape {shape}, but needs one row per sample and one column per feature."
        )
    if fitted and (
        width != fitted.cols.size or (len(frame) > 1 and fitted.frame not in (None, tuple(frame)))
    ):
        raise ValueError(
            f"Each new row has the shape {tuple(frame)}, but the fit's have "
            f"{fitted.frame or (fitted.cols.size,)}. Give them the fit's columns, with NaN for the gaps."
        )
    if hasattr(given, "iloc") and given.ndim == len(shape) and fitted and not fitted.cols.by_position:
        table = given.to_frame().T if one_row else given
        given = by_label(table, Labels.of_index("row", table.index), fitted.cols)[0 if one_row else ...]
    if given is not None:
        given = as_numbers(given, "the weights")
        fits = given.ndim == len(shape) and all(a in (1, b) for a, b in zip(given.shape, shape, strict=True))
        if given.ndim and not fits:
            raise ValueError(
                f"The weights or error bars have the shape {given.shape}, but the data has the shape "
                f"{shape}. Give one per cell, one per row with the shape ({rows}, 1), or one per column "
                f"with the shape (1, {width})."
            )
        given = np.broadcast_to(given, shape).reshape(rows, width)
    cols = Labels("column", width) if fitted is None else fitted.cols
    layout = Layout(Labels("row", rows), cols, Form(one_row=one_row), tuple(frame))
    return values.reshape(rows, width), given, layout


def _from_table(data: Any, given: Any, fitted: Layout | None) -> tuple[Array, Array | None, Layout]:
    _require_memory_for(getattr(data, "size", 0))
    cells, form = read(data, layout="wide") if fitted is None else read_new(data, fitted.cols, fitted.form)
    layout = Layout(cells.row_labels, cells.col_labels, form)
    if given is not None:
        given, wide = row_weights(given, cells, form), form.wide
        if hasattr(given, "iloc"):
            # A column that new rows lack needs no weights.
            used = np.flatnonzero(np.bincount(cells.cols, minlength=layout.cols.size) + (fitted is None))
            matrix = np.full(cells.shape, np.nan)
            matrix[:, used] = by_label(given, layout.rows, Labels.of_index("column", layout.cols.index[used]))
            return _as_matrix(cells), matrix, layout
        given = _as_matrix(
            replace(
                cells, values=of_matrix(np.full((1, 1), given) if np.ndim(given) == 0 else given, cells, wide)
            )
        )
    return _as_matrix(cells), given, layout


def _as_matrix(cells: Cells) -> Array:
    matrix = np.full(cells.shape, np.nan)
    matrix[cells.rows, cells.cols] = cells.values
    return matrix


def _require_memory_for(cells: int) -> None:
    require_memory(_BYTES_PER_CELL * cells, f"A PCA of {cells:,} cells")
