"""Observations as integer cells, whatever form they came in, and the checks that every form shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from .._checks import LARGEST
from .._native._pieces import copied, extremes, magnitude, picked, sorted_cells, tally
from .._storage._schema import stored
from .._team import ALONE, Team
from ..operators import Entries
from ._errors import ObservationError
from ._labels import Labels

# Up to here a copy is cheap, and it shields the result from later changes to the user's arrays.
_COPIED_UP_TO = 1 << 24
_Totals = TypeVar("_Totals", int, np.ndarray)


@stored("confidence")
@dataclass(frozen=True)
class Confidence:
    """A pair whose amounts add up to a has the weight 1 + strength * log2(1 + a / typical_amount).

    `plain_amount` is what a later event counts for if it comes without an amount.
    """

    strength: float
    typical_amount: float
    plain_amount: float

    def weights(self, amounts: np.ndarray) -> np.ndarray:
        return 1 + self.strength * np.log2(1 + amounts / self.typical_amount)


class _Sorting(NamedTuple):
    """The operator on some cells. It holds for as long as they keep these very arrays."""

    rows: np.ndarray
    cols: np.ndarray
    entries: Entries


@stored("cells")
@dataclass(frozen=True, eq=False)
class Cells:
    """Observed cells. `origins` is the row of the input that each came from; None means 0, 1, 2...

    With `unlisted_zero`, every other cell is an observed zero of weight 1, and a gap is listed with weight 0.
    With `confidence` too, the cells are events: ones, which that rule has weighted by their amounts.

    Under MPI they are one process's share, and a team holds the others. Every process must then make the
    same calls to the methods that speak of all processes. `len` and the other methods concern only this one.
    """

    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    row_labels: Labels
    col_labels: Labels
    weights: np.ndarray | None = None
    origins: np.ndarray | None = None
    unlisted_zero: bool = False
    confidence: Confidence | None = None
    _team: Team = ALONE
    _sorting: _Sorting | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_labels.size, self.col_labels.size

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Cells":
        """The cells after one change to each per-cell array. They forget their origins and their sort."""
        rows, cols, values = change(self.rows), change(self.cols), change(self.values)
        weights = None if self.weights is None else change(self.weights)
        return replace(
            self, rows=rows, cols=cols, values=values, weights=weights, origins=None, _sorting=None
        )

    def summed(self, totals: _Totals) -> _Totals:
        """Totals over these cells, added up over all processes."""
        return self._team.sum(totals)

    def joined(self, items: np.ndarray) -> np.ndarray:
        """Items that belong to these cells, from all processes."""
        return self._team.joined(items)

    def total(self) -> int:
        """The number of cells on all processes."""
        return self.summed(len(self))

    def listed(self, side: int) -> np.ndarray:
        """The same for each row (side 0) or column (1)."""
        return self.summed(tally((self.rows, self.cols)[side], self.shape[side]))

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value on all processes."""
        low, high = extremes(self.values)
        if self.unlisted_zero:
            low, high = min(low, 0.0), max(high, 0.0)
        return -self._team.max(-low), self._team.max(high)

    def column_weights(self) -> np.ndarray | None:
        """If there are weights, each column's mean over the cells that the rows have, on all processes."""
        if self.weights is None:
            return None
        observed = self.observed_nonzero()
        totals = self.summed(1.0 * np.bincount(observed.cols, observed.weights, self.shape[1]))
        counts = observed.listed(1)
        return np.where(
            counts > 0, totals / np.maximum(counts, 1), totals.sum() / max(counts.sum(), 1) or 1.0
        )

    def whole(self) -> "Cells":
        """The cells of all processes, on each."""
        return replace(self, values=self.values.astype(np.float64, copy=False)).map(self.joined).alone()

    def shared_with(self, team: Team) -> "Cells":
        return replace(self, _team=team)

    def alone(self) -> "Cells":
        """This process's cells, as if there were no others."""
        return self.shared_with(ALONE)

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def flat_positions(self) -> np.ndarray:
        """Each cell's position in the matrix, read row by row."""
        return self.rows.astype(np.int64) * self.shape[1] + self.cols

    def entries(self) -> Entries:
        """The operator on these cells, which takes a sort unless they remember it."""
        return self._remembered() or Entries(self.rows, self.cols, self.shape)

    def remembering(self, entries: Entries | None) -> "Cells":
        """The same cells, which keep their operator, or with None give up its memory."""
        return replace(self, _sorting=_Sorting(self.rows, self.cols, entries) if entries else None)

    def _remembered(self) -> Entries | None:
        rows, cols, entries = self._sorting or (None, None, None)
        return (
            entries
            if entries and rows is self.rows and cols is self.cols and entries.shape == self.shape
            else None
        )

    @property
    def unlisted(self) -> int:
        """The number of observed zeros that are not listed."""
        return math.prod(self.shape) - len(self) if self.unlisted_zero else 0

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of observations in each row and in each column. Among events, zeros do not count."""
        n_rows, n_cols = self.shape
        if self.confidence or not self.unlisted_zero:
            return tally(self.rows, n_rows), tally(self.cols, n_cols)
        gaps = slice(0) if self.weights is None else self.weights == 0
        return n_cols - tally(self.rows[gaps], n_rows), n_rows - tally(self.cols[gaps], n_cols)

    def observed_nonzero(self) -> "Cells":
        """The observations, less any that are 0 where unlisted cells are zeros too."""
        return self.subset(self.values != 0) if self.unlisted_zero and not self.confidence else self

    def as_events(self, confidence: Confidence) -> "Cells":
        """From cells that hold amounts: ones among unlisted zeros, weighted by those amounts."""
        ones, weights = np.ones(len(self)), confidence.weights(self.values)
        return replace(self, values=ones, weights=weights, unlisted_zero=True, confidence=confidence)

    def with_column_weights(self, weights: np.ndarray) -> "Cells":
        """The same cells with their columns' weights. A zero among unlisted zeros keeps the weight 1."""
        return replace(
            self, weights=np.where(self.unlisted_zero & (self.values == 0), 1.0, weights[self.cols])
        )

    def with_gaps(self, rows: np.ndarray, cols: np.ndarray) -> "Cells":
        """Among unlisted zeros, the same cells with these unlisted ones listed as gaps."""
        nothing, weights = np.zeros(len(rows)), self.weights_or_ones()
        rows, cols = np.append(self.rows, rows), np.append(self.cols, cols)
        values, weights = np.append(self.values, nothing), np.append(weights, nothing)
        return replace(self, rows=rows, cols=cols, values=values, weights=weights, origins=None)

    def within_columns(self, used: np.ndarray) -> "Cells":
        """The same cells, with nothing observed outside the columns that a mask marks."""
        within = used[self.cols]
        cells = self if within.all() else self.subset(within)
        if self.confidence or not self.unlisted_zero:
            return cells
        rows, cols = np.meshgrid(np.arange(self.shape[0]), np.flatnonzero(~used))
        return cells.with_gaps(rows.ravel(), cols.ravel())

    def pattern(self) -> Any:
        """A sparse matrix that is true at the listed cells."""
        return sparse.csr_array((np.ones(len(self), dtype=bool), (self.rows, self.cols)), shape=self.shape)

    def by_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted by row and then by column: where each row starts, the columns, and the cells' positions."""
        return sorted_cells(self.rows, self.cols, (self.shape[0], max(self.shape[1], 1)))

    def owned(self) -> "Cells":
        """Cells for a result to keep: they share the user's arrays only if those are very large."""
        is_small = len(self) <= _COPIED_UP_TO
        return self.map(lambda array: copied(array) if is_small and not array.flags.writeable else array)

    def take(self, which: np.ndarray) -> "Cells":
        """The cells where `which` is true."""
        return self if which.all() else self.at(np.flatnonzero(which))

    def at(self, which: np.ndarray) -> "Cells":
        """The cells at these positions."""
        return replace(self.subset(which), origins=which if self.origins is None else self.origins[which])

    def subset(self, which: np.ndarray) -> "Cells":
        """The cells that a mask or positions pick, once no error can need to say where they came from."""
        return self.map(lambda array: picked(array, which))

    def sorted_subset(self, mask: np.ndarray) -> "Cells":
        """A subset to be fitted. It needs no sort of its own if these cells remember theirs."""
        entries = self._remembered()
        return self.subset(mask).remembering(entries and entries.subset(mask))

    def error(self, which: Sequence[Any], fault: str, advice: str) -> ObservationError:
        """An error that begins with the name of the first of these cells."""
        row, col = self.row_labels.show(self.rows[which[0]]), self.col_labels.show(self.cols[which[0]])
        positions = tuple(int(cell if self.origins is None else self.origins[cell]) for cell in which)
        return ObservationError(f"row {row}, column {col} {fault}", advice, positions)

    def refuse(self, wrong: np.ndarray, noun: str, advice: str, numbers: np.ndarray | None = None) -> None:
        """Raise for the first cell that is `wrong`, if any is, quoting its value or one of `numbers`."""
        if count := np.count_nonzero(wrong):
            first, numbers = np.argmax(wrong), self.values if numbers is None else numbers
            others = f" (the first of {count:,} such cells)" if count > 1 else ""
            error = self.error([first], f"has the {noun} {numbers[first]:g}{others}", advice)
            raise ObservationError(error.cause, advice, error.positions, in_weights=noun == "weight")

    def refuse_huge(self) -> None:
        """Raise for a value that is infinite, or too large to work with."""
        if magnitude(values := self.values) > LARGEST:
            self.refuse(np.isinf(values), "value", "Values must be finite. Use NaN for a gap.")
            advice = f"Its size must be at most {LARGEST:g}. Rescale the data."
            self.refuse(np.abs(values) > LARGEST, "value", advice)


def cleaned(cells: Cells, duplicates: str) -> Cells:
    """One finite observation a cell. The result remembers the sort that finds repeats, if it still holds."""
    cells = _without_gaps(cells)
    if not cells.unlisted_zero and _fill_a_table_in_order(cells):
        return cells
    entries = cells.entries()
    kept = cells
    if (repeat := entries.first_repeat()) is not None:
        if duplicates == "error":
            first, second = sorted(repeat)
            raise cells.error(
                [first, second],
                f"is given more than once ({cells.values[first]:g} and {cells.values[second]:g})",
                'Pass duplicates="mean", duplicates="first" or duplicates="last".',
            )
        kept = _merged(cells, duplicates)
    if cells.unlisted_zero:
        kept = _without_plain_zeros(kept)
    return kept.remembering(entries) if kept is cells else kept


def _fill_a_table_in_order(cells: Cells) -> bool:
    """Whether they are most of the matrix, row by row. None repeats then, and the fit may need no sort."""
    rows, cols = cells.rows, cells.cols
    if 2 * len(cells) < math.prod(cells.shape) or (rows[1:] < rows[:-1]).any():
        return False
    return not ((rows[1:] == rows[:-1]) & (cols[1:] <= cols[:-1])).any()


def _without_gaps(cells: Cells) -> Cells:
    """Drop the cells that hold NaN or have no weight, and refuse infinities and bad weights.

    Where unlisted cells are zeros, a gap has to stay listed: it gets the value 0 and the weight 0.
    """
    if cells.weights is None and magnitude(cells.values) <= LARGEST:
        return cells
    known = ~np.isnan(cells.values)
    if (weights := cells.weights) is not None:
        cells.refuse(
            known & ~(np.isfinite(weights) & (weights >= 0)),
            "weight",
            "Every observed cell needs a finite weight that is not negative; 0 makes it a gap.",
            weights,
        )
        known &= weights > 0
    if not cells.unlisted_zero:
        cells = cells.take(known)
    elif not known.all():
        weights = np.where(known, 1.0 if weights is None else weights, 0.0)
        cells = replace(cells, values=np.where(known, cells.values, 0.0), weights=weights)
    cells.refuse_huge()
    return cells


def _merged(cells: Cells, rule: str) -> Cells:
    keys = cells.flat_positions()
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts = np.diff(starts, append=len(keys))
    chosen = order[starts + counts - 1] if rule == "last" else order[starts]
    merged = cells.at(chosen)
    if rule != "mean":
        return merged
    each = cells.weights_or_ones()[order]
    total = np.add.reduceat(each, starts)
    weighted = np.add.reduceat(each * cells.values[order], starts)
    means = np.divide(weighted, total, out=merged.values.astype(np.float64), where=(counts > 1) & (total > 0))
    return replace(merged, values=means, weights=None if cells.weights is None else total / counts)


def _without_plain_zeros(cells: Cells) -> Cells:
    """Where unlisted cells are zeros, a zero of weight 1 need not be listed."""
    listed = cells.values != 0
    return cells.take(listed if cells.weights is None else listed | (cells.weights != 1))
