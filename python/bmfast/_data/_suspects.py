"""Warnings for data that can hardly mean what it says: a code for a gap, only ones, or unconnected blocks.

Each looks at a sample first, so that it costs little beside a solve.
"""

import re

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._checks import Array
from .._warnings import warn
from ._cells import Cells
from ._labels import Labels

_SAMPLE = 20_000  # cells; a value that fills one cell in 2,000 is then seen some ten times
_FEWEST_REPEATS = 4
_COLUMNS_JUDGED = 20  # of those that hold a code most often
# Runs of nines, eights or sevens; round negative numbers; and the limits of the usual integer types.
_CODE = re.compile(r"-?(9+|9+[678]|9+\.9+|88+|77+|3276[78]|214748364[78])|-[1-9]0*|65535")
_HUGE = 1e20  # from here on, any value is a code, such as NetCDF's 9.97e36
_MOST_STARS = 10  # distinct ratings, as with half stars
_NEIGHBOURS = 10  # a continuous amount lies further from 0 than from its tenth neighbour one time in 2^10
_APART_SHARE = 0.05  # of the cells. Sparse ratings have many tiny islands, but under 1% of their cells


def warn_of_gap_code(cells: Cells, *, zero_is_a_count: bool = False) -> None:
    """Warn of a repeated value that stands apart from the rest."""
    cells = _sample(cells, _SAMPLE)
    distinct, counts = np.unique(cells.values, return_counts=True)
    repeated = distinct[counts >= _FEWEST_REPEATS]
    is_round = (np.abs(repeated) >= _HUGE) | (repeated % 1 == 0) | (np.abs(repeated) % 10 > 9.8)
    codes = [
        code for code in repeated[is_round].tolist() if abs(code) >= _HUGE or _CODE.fullmatch(f"{code:.10g}")
    ]
    is_diagonal = (cells.rows == cells.cols)[cells.values == 0].all()
    if 0 in repeated and not (zero_is_a_count or cells.unlisted_zero or is_diagonal):
        codes.append(0.0)
    for code in sorted(codes, key=abs, reverse=True):
        if _warn_if_apart(cells, code):
            return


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
    sample = _sample(cells, 3 * sum(cells.shape))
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


def warn_of_suspect_matrix(
    values: Array, seen: Array | None, labels: tuple[Labels, Labels] | None = None
) -> None:
    """Blocks and codes in a dense matrix, all of whose cells are observed if `seen` is None."""
    labels = labels or (Labels("row", len(values)), Labels("column", values.shape[1]))
    if seen is not None and not _is_plainly_connected(seen):
        rows, cols = np.nonzero(seen)
        warn_of_blocks(Cells(rows, cols, values[rows, cols], *labels))
    few = values.size <= _SAMPLE
    picked = np.arange(values.size) if few else np.random.default_rng(0).integers(values.size, size=_SAMPLE)
    rows, cols = np.divmod(picked, values.shape[1])
    cells = Cells(rows, cols, values[rows, cols], *labels)
    warn_of_gap_code(cells if seen is None else cells.subset(seen[rows, cols]))


def _is_plainly_connected(seen: Array) -> bool:
    """Whether the rows of the first observed column reach all the columns."""
    used = seen.any(axis=0)
    return np.array_equal(seen[seen[:, used.argmax()]].any(axis=0), used)


def _sample(cells: Cells, size: int) -> Cells:
    if len(cells) <= size:
        return cells
    return cells.subset(np.random.default_rng(0).integers(len(cells), size=size))


def _blocks(cells: Cells) -> Array:
    """The number of each cell's block."""
    rows, size = cells.shape[0], sum(cells.shape)
    starts, cols, _ = cells.by_rows()
    links = cols.astype(np.int64) + rows, np.pad(starts, (0, size - rows), "edge")
    graph = sparse.csr_matrix((np.ones(len(cells)), *links), shape=(size, size))  # it narrows the indices
    return connected_components(graph, directed=False)[1][cells.rows]


def _share_apart(blocks: Array) -> float:
    return 1 - np.bincount(blocks).max() / len(blocks) if len(blocks) else 0.0


def _warn_if_apart(cells: Cells, code: float) -> bool:
    """Judge all the cells together, and then single columns, whose units may differ."""
    is_code = cells.values == code
    # Surveys use neighbouring codes, such as 98 and 99, for different reasons.
    is_other = np.abs(cells.values - code) > min(3, abs(code) / 4)
    others, place, advice = (
        cells.values[is_other],
        "the cells",
        f"make it NaN, or in a command pass --missing {code:.10g}",
    )
    if not _stands_apart(code, others, int(is_code.sum())):
        if 0 < abs(code) < 99:  # in one column of many, such a value stands apart by chance
            return False
        counts = np.bincount(cells.cols[is_code])
        often = np.argsort(-counts, kind="stable")[:_COLUMNS_JUDGED]
        for col in often[counts[often] >= _FEWEST_REPEATS]:
            others = cells.values[is_other & (cells.cols == col)]
            if _stands_apart(code, others, counts[col], alone=True):
                break
        else:
            return False
        is_code, place = is_code[cells.cols == col], f"column {cells.col_labels.show(col)}"
        advice = (
            "make it a gap in each column where it is one"
            if code == 0
            else f"{advice} if it is so in all columns"
        )
    warn(
        f"The value {code:.10g} fills {100 * is_code.mean():.2g}% of {place} and stands apart from the "
        f"others, which run from {others.min():.4g} to {others.max():.4g}. It is fitted as data, but looks "
        f"like a code for a gap. If it is one, {advice}."
    )
    return True


def _stands_apart(code: float, others: Array, repeats: int, *, alone: bool = False) -> bool:
    """Whether the code lies well outside the other values. `alone` is for one column, which has fewer."""
    if not len(others):
        return False
    low, high = float(others.min()), float(others.max())
    gap = max(low - code, code - high)
    if gap <= 0 or low == high:
        return False
    if code:
        # -1 beside 0 and 1 is the next step of a scale. -99 among amounts is a code, however large they are.
        return gap > max((high - low) / 2, 1) or (code <= -9 and low >= 0)
    distinct = np.unique(others)
    if low < 0 or len(distinct) < 4:
        return False
    if len(distinct) <= _MOST_STARS:
        # Ratings lean to the top of their scale and counts to the bottom, and a real 0 is as rare as a 1.
        are_ratings = np.median(others) > high / 2 and high <= _MOST_STARS
        return bool(are_ratings and not alone and repeats > 2 * np.count_nonzero(others == low))
    # Intensities lie well above 0 either as logarithms or, though they span decades, as large raw numbers.
    return low > distinct[_NEIGHBOURS] - low and (low > (high - low) / 5 or (low > 1 and not alone))
