"""Observations as integer cells, whatever form they came in, and the checks that every form shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import LARGEST, magnitude
from ..operators import Entries
from ._labels import Labels

# Up to here a copy is cheap, and it shields the result from later changes to the user's arrays.
_COPIED_UP_TO = 1 << 24


class ObservationError(ValueError):
    """A fault in particular observations.

    `positions` are the rows of the input that hold them, from 0, so that a caller can name lines of a file.
    """

    def __init__(self, cause: str, advice: str, positions: tuple[int, ...]) -> None:
        super().__init__(cause, advice, positions)
        self.cause, self.advice, self.positions = cause, advice, positions

    def __str__(self) -> str:
        return f"{self.cause[:1].upper()}{self.cause[1:]}. {self.advice}"


@dataclass(frozen=True, eq=False)
class Cells:
    """Observed cells. `origins` is the row of the input that each came from; None means 0, 1, 2..."""

    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    row_labels: Labels
    col_labels: Labels
    weights: np.ndarray | None = None
    origins: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_labels.size, self.col_labels.size

    def entries(self) -> Entries:
        return Entries(self.rows, self.cols, self.shape)

    def owned(self) -> "Cells":
        """Cells for a result to keep: they share the user's arrays only if those are very large."""
        if len(self) > _COPIED_UP_TO:
            return self
        arrays = {name: getattr(self, name) for name in ("rows", "cols", "values", "weights")}
        lent = {
            name: array for name, array in arrays.items() if array is not None and not array.flags.writeable
        }
        return replace(self, **{name: array.copy() for name, array in lent.items()})

    def take(self, which: np.ndarray) -> "Cells":
        """The cells where `which` is true."""
        return self if which.all() else self.at(np.flatnonzero(which))

    def at(self, which: np.ndarray) -> "Cells":
        """The cells at these positions."""
        return replace(
            self,
            rows=self.rows[which],
            cols=self.cols[which],
            values=self.values[which],
            weights=None if self.weights is None else self.weights[which],
            origins=which if self.origins is None else self.origins[which],
        )

    def error(self, which: Sequence[Any], fault: str, advice: str) -> ObservationError:
        """An error that begins with the name of the first of these cells."""
        row, col = self.row_labels.show(self.rows[which[0]]), self.col_labels.show(self.cols[which[0]])
        positions = tuple(int(cell if self.origins is None else self.origins[cell]) for cell in which)
        return ObservationError(f"row {row}, column {col} {fault}", advice, positions)

    def refuse(self, wrong: np.ndarray, noun: str, numbers: np.ndarray, advice: str) -> None:
        """Raise for the first cell that is `wrong`, if any is, quoting its entry of `numbers`."""
        if count := np.count_nonzero(wrong):
            first = np.argmax(wrong)
            others = f" (the first of {count:,} such cells)" if count > 1 else ""
            raise self.error([first], f"has the {noun} {numbers[first]:g}{others}", advice)

    def refuse_huge(self) -> None:
        """Raise for a value that is infinite, or too large to work with."""
        if magnitude(values := self.values) > LARGEST:
            self.refuse(np.isinf(values), "value", values, "Values must be finite. Use NaN for a gap.")
            advice = f"Its size must be at most {LARGEST:g}. Rescale the data."
            self.refuse(np.abs(values) > LARGEST, "value", values, advice)


def cleaned(cells: Cells, *, duplicates: str, unlisted_zero: bool) -> tuple[Cells, Entries]:
    """One finite observation a cell, and the operator on those cells."""
    cells = _without_gaps(cells, unlisted_zero)
    entries = cells.entries()
    kept = cells
    if (repeat := entries._first_repeat()) is not None:
        if duplicates == "error":
            first, second = sorted(repeat)
            raise cells.error(
                [first, second],
                f"is given more than once ({cells.values[first]:g} and {cells.values[second]:g})",
                'Pass duplicates="mean", duplicates="first" or duplicates="last".',
            )
        kept = _merged(cells, duplicates)
    if unlisted_zero:
        kept = _without_plain_zeros(kept)
    return kept, entries if kept is cells else kept.entries()


def _without_gaps(cells: Cells, unlisted_zero: bool) -> Cells:
    """Drop the cells that hold NaN or have no weight, and refuse infinities and bad weights.

    Where unlisted cells are zeros, a gap has to stay listed: it gets the value 0 and the weight 0.
    """
    known = ~np.isnan(cells.values)
    if (weights := cells.weights) is not None:
        cells.refuse(
            known & ~(np.isfinite(weights) & (weights >= 0)),
            "weight",
            weights,
            "Every observed cell needs a finite weight that is not negative; 0 makes it a gap.",
        )
        known &= weights > 0
    if not unlisted_zero:
        cells = cells.take(known)
    elif not known.all():
        weights = np.where(known, 1.0 if weights is None else weights, 0.0)
        cells = replace(cells, values=np.where(known, cells.values, 0.0), weights=weights)
    cells.refuse_huge()
    return cells


def _merged(cells: Cells, rule: str) -> Cells:
    keys = cells.rows.astype(np.int64) * cells.shape[1] + cells.cols
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts = np.diff(starts, append=len(keys))
    chosen = order[starts + counts - 1] if rule == "last" else order[starts]
    merged = cells.at(chosen)
    if rule != "mean":
        return merged
    each = np.ones(len(keys)) if cells.weights is None else cells.weights[order]
    total = np.add.reduceat(each, starts)
    weighted = np.add.reduceat(each * cells.values[order], starts)
    means = np.divide(weighted, total, out=merged.values.astype(np.float64), where=(counts > 1) & (total > 0))
    return replace(merged, values=means, weights=None if cells.weights is None else total / counts)


def _without_plain_zeros(cells: Cells) -> Cells:
    """Where unlisted cells are zeros, a zero of weight 1 need not be listed."""
    listed = cells.values != 0
    return cells.take(listed if cells.weights is None else listed | (cells.weights != 1))
