"""Data that can hardly mean what it says: wild cells, only ones, or unconnected blocks.

Each test looks at a sample first, so that it costs little beside a solve.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._checks import Array
from .._storage._schema import stored
from .._warnings import warn
from ._cells import Cells
from ._gap_codes import sample_of, warn_of_gap_code
from ._labels import Labels
from ._wild import wild_cells

_APART_SHARE = 0.05  # of the cells. Sparse ratings have many tiny islands, but under 1% of their cells


@stored("suspects")
@dataclass(frozen=True, eq=False)
class Suspects:
    """The wild cells that a fit sets aside: their positions, their values as typed, and those expected."""

    rows: Array
    cols: Array
    values: Array
    expected: Array

    def __len__(self) -> int:
        return len(self.values)

    def among(self, cells: Cells) -> Array:
        """A mask of the cells that are these."""
        near = np.flatnonzero(np.isin(cells.rows, self.rows))
        mask, width = np.zeros(len(cells), dtype=bool), np.int64(cells.shape[1])
        mask[near] = np.isin(cells.rows[near] * width + cells.cols[near], self.rows * width + self.cols)
        return mask

    def table(self, row_labels: Labels, col_labels: Labels) -> Any:
        """What users see as `fit.suspects`."""
        import pandas as pd

        places = {"row": row_labels.array[self.rows], "column": col_labels.array[self.cols]}
        return pd.DataFrame(places | {"value": self.values, "expected": self.expected})


NO_SUSPECTS = Suspects(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))


def find_wild(data: Cells | Array) -> Suspects:
    """The wild cells among these, or in a matrix with NaN for its gaps."""
    return Suspects(*wild_cells(data))


def warn_of_only_ones(cells: Cells) -> None:
    if len(cells) > 1 and not cells.unlisted_zero and cells.values[0] == 1 and (cells.values == 1).all():
        warn(
            "Every observed value is 1, so every prediction will be too. For clicks, purchases or other "
            "events, use bm.interactions (the command bmfast interactions), which also learns from the cells "
            "that are not listed."
        )


def warn_of_blocks(cells: Cells) -> None:
    """Warn if much of the data shares no row and no column with the rest."""
    if cells.unlisted_zero or len(cells) == cells.shape[0] * cells.shape[1]:
        return
    # Cells that a sample connects are connected, and three for each row and column nearly always suffice.
    sample = sample_of(cells, 3 * sum(cells.shape))
    blocks = _blocks(sample)
    if sample is not cells and _share_apart(blocks) >= _APART_SHARE:
        blocks = _blocks(sample := cells)
    if (share := _share_apart(blocks)) >= _APART_SHARE:
        sizes = np.bincount(blocks)
        inside = blocks == sizes.argmax()
        col, row = (
            cells.col_labels.show(sample.cols[inside.argmax()]),
            cells.row_labels.show(sample.rows[inside.argmin()]),
        )
        warn(
            f"The observed cells fall into {np.count_nonzero(sizes):,} blocks that share no row or column, "
            f"with {share:.0%} of them outside the largest. Nothing connects row {row} to column {col}, "
            "for one, so the fit between blocks is a guess. Check that the labels match, or fit each block "
            "by itself."
        )


def warn_of_matrix_blocks(seen: Array | None, labels: tuple[Labels, Labels] | None = None) -> None:
    """The same for the observed cells of a dense matrix, which are all of them if `seen` is None."""
    if seen is not None and not _is_plainly_connected(seen):
        rows, cols = np.nonzero(seen)
        labels = labels or (Labels("row", len(seen)), Labels("column", seen.shape[1]))
        warn_of_blocks(Cells(rows, cols, np.ones(len(rows)), *labels))


def warn_of_suspect_matrix(
    values: Array, seen: Array | None, labels: tuple[Labels, Labels] | None = None
) -> None:
    """Blocks and codes in a dense matrix, for the drop-ins."""
    warn_of_matrix_blocks(seen, labels)
    warn_of_gap_code(values if seen is None else np.where(seen, values, np.nan), labels)


def _is_plainly_connected(seen: Array) -> bool:
    """Whether the rows of the first observed column reach all the columns."""
    used = seen.any(axis=0)
    return np.array_equal(seen[seen[:, used.argmax()]].any(axis=0), used)


def _blocks(cells: Cells) -> Array:
    """The number of each cell's block."""
    rows, size = cells.shape[0], sum(cells.shape)
    starts, cols, _ = cells.by_rows()
    links = cols.astype(np.int64) + rows, np.pad(starts, (0, size - rows), "edge")
    graph = sparse.csr_matrix((np.ones(len(cells)), *links), shape=(size, size))  # it narrows the indices
    return connected_components(graph, directed=False)[1][cells.rows]


def _share_apart(blocks: Array) -> float:
    return 1 - np.bincount(blocks).max() / len(blocks) if len(blocks) else 0.0
