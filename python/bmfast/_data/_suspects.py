"""Data that can hardly mean what it says: wild cells, only ones, or unconnected blocks.

A wild cell lies far beyond the rest of its column, and its row does not explain it. Sort a column's distances
from its median. In a tail that falls like x^(-1/g), the logarithm of the ratio of the two largest is
exponential with mean g (Hill, 1975). So a heavy tail is allowed long jumps, and a light one is not. The
innermost jump that is too long cuts off every cell beyond it, so none can mask another.

The data is `Cells`, or a matrix with NaN for its gaps. Either way, `cols` broadcasts against `values`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._checks import Array
from .._native._pieces import extremes, in_pieces, medians
from .._storage._schema import stored
from .._warnings import warn
from ._arrays import from_matrix
from ._cells import Cells
from ._gap_codes import sample_of
from ._labels import Labels

_SAMPLE = 50_000  # cells, or as many as give the average column _SAMPLE_PER_COLUMN
_SAMPLE_PER_COLUMN = 40
_TABLE_SAMPLE = 10_000  # of those cells, for what is true of the table as a whole
_FEWEST = 10  # cells of a column that differ from its median, for its tail to be judged
_FENCE = 5.0  # spreads; a wild cell is further out than this, which is 7.7 standard deviations of a Gaussian
_LEAST_JUMP = 3.0  # times the largest distance among the rest
_SURPRISE = 7.0  # minus the logarithm of the chance that a column's own tail makes such a jump
_GROSS = 10.0  # a jump this many times longer still is a change of unit, which no row explains
_TAIL = 20  # cells inside a jump, which show how heavy the tail is
_PRIOR_CELLS = 5  # the whole table's tail counts as so many more
_MOST_WILD = 0.06  # of a column, and two more; beyond that they are a group of their own
_ALIKE = 3.0  # columns share a unit if all their cells together spread at most so much more than one's
_PARTNERS = 5  # the columns most correlated with a cell's own, which may explain it
_LEAST_CORRELATION = 0.3
_PARTNER_SAMPLE = 500  # rows, and columns
_CLIP = 2.0  # spreads, so that wild cells hardly move a correlation
_ABOVE_ZERO = 2.0  # spreads. A column with many zeros has its centre at most one spread above them
_ALONE = 0.25  # a new row explains its far cells if more than this share of its others are far out too
_HEAVIEST = 10.0  # of any tail, which keeps its longest jump finite
_LARGEST_LOG = 700  # of a finite distance, nearly
_APART_SHARE = 0.05  # of the cells. Sparse ratings have many tiny islands, but under 1% of their cells
# Blocks that hold the shares s and 1 - s of the cells fill at most 1 / (sqrt(s) + sqrt(1 - s))^2 of a matrix.
_FULLEST_APART = (_APART_SHARE**0.5 + (1 - _APART_SHARE) ** 0.5) ** -2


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


@dataclass(frozen=True)
class Scales:
    """Each column's median, and its spread: the distance that one in eight of its other values exceeds.

    Columns that are too short to judge share the `group` after the last column. Their spread is infinite
    unless the table has one unit, in which case no column's is less than the whole table's.
    """

    centres: Array
    spreads: Array
    groups: Array
    heaviness: float
    common: tuple[float, float] | None  # the centre and spread of a table that has one unit

    @classmethod
    def of(cls, data: Cells | Array) -> "Scales":
        """From a sample."""
        size = data.shape[1]
        cols, values = _columns_and_values(data, max(_SAMPLE, _SAMPLE_PER_COLUMN * size))
        centres, spreads, counts = _centres_and_spreads(cols, values, size)
        few = _some(values.size, _TABLE_SAMPLE)
        few = few[np.isfinite(values.take(few))]
        cols, values = cols[few % len(cols)], values.take(few)
        (centre,), (spread,), (count,) = _centres_and_spreads(np.zeros(1, int), values[:, None], 1)
        is_long = counts >= _FEWEST
        typical = spreads[cols[is_long[cols]]]
        one_unit = count >= _FEWEST and (not len(typical) or spread <= _ALIKE * np.median(typical))
        centres = np.where(is_long | (not one_unit), centres, centre)
        sizes = np.abs(values - centres[cols]) / np.where(is_long, spreads, spread or 1.0)[cols]
        sizes = sizes[(sizes > 0) & (is_long[cols] | one_unit)]
        # From one in eight to one in sixteen, a tail of heaviness g grows by 2^g.
        heaviness = float(np.log2(max(1, np.quantile(sizes, 15 / 16, method="lower")))) if len(sizes) else 0.0
        spreads = np.where(is_long, spreads, 0.0 if one_unit else np.inf)
        groups = np.where(is_long, np.arange(size), size)
        common = (centre, spread) if one_unit else None
        return cls(centres, np.maximum(spreads, spread * one_unit), groups, heaviness, common)

    def scores(self, cols: Array | int, values: Array) -> Array:
        """Signed distances from the centres, in spreads."""
        return (values - self.centres[cols]) / self.spreads[cols]


@stored("fences")
@dataclass(frozen=True, eq=False)
class Fences:
    """A new row's cell is wild from `reaches` spreads off its column's centre, unless its row explains it."""

    centres: Array
    spreads: Array
    reaches: Array

    @classmethod
    def of(cls, kept: Array, scales: Scales, wild: Suspects) -> "Fences":
        """From a matrix with NaN for its gaps and its wild cells. Any as far out as those are wild too."""
        ends = scales.scores(np.arange(kept.shape[1]), np.array([np.fmin.reduce(kept), np.fmax.reduce(kept)]))
        largest = np.fmax(np.abs(ends).max(axis=0), _FENCE / _LEAST_JUMP)
        # In a tail of heaviness g, the largest of n distances is about (n / 8)^g spreads.
        heaviness = np.minimum(np.log(largest) / np.log(max(len(kept), 2 * _FEWEST) / 8), _HEAVIEST)
        reaches = largest * np.maximum(np.exp(_SURPRISE * heaviness), _LEAST_JUMP)
        reaches[np.isnan(ends[0])] = np.inf  # an empty column
        sizes = np.abs(scales.scores(wild.cols, wild.values))
        halfway = np.sqrt(sizes * largest[wild.cols])
        np.minimum.at(reaches, wild.cols, np.where(sizes > 2 * largest[wild.cols], halfway, np.inf))
        # They are rounded, so that they give away nobody's observation.
        return cls(scales.centres, scales.spreads, 2 ** (np.round(2 * np.log2(reaches)) / 2))

    @property
    def lacks_zero(self) -> Array:
        """Which columns lie so far above 0 that at most a few of their cells could be that."""
        return self.centres > _ABOVE_ZERO * self.spreads

    def wild_in(self, rows: Array) -> Suspects:
        """Each row of this matrix is judged alone."""
        sizes = np.abs(rows - self.centres) / self.spreads
        is_far = sizes > self.reaches
        # As in the fit, the others need only be as far out as the square root.
        least = np.sqrt(sizes.min(axis=1, where=is_far, initial=np.inf, keepdims=True))
        agreeing, others = (np.count_nonzero(sizes >= each, axis=1) - 1 for each in (least, 0))
        is_wild = (agreeing <= _ALONE * others) | (sizes > _GROSS * self.reaches).any(axis=1)
        wild, cols = np.nonzero(is_far & is_wild[:, None])
        return Suspects(wild, cols, rows[wild, cols], self.centres[cols])


def find_wild(data: Cells | Array, scales: Scales | None = None) -> Suspects:
    """The wild cells. Pass the data's `scales` if they are known."""
    if 0 in (len(data), data.shape[1]):
        return NO_SUSPECTS
    if data.shape[0] < min(data.shape[1], 2 * _FEWEST):  # the columns are too short, so judge the rows
        turned = find_wild(_transposed(data))
        return replace(turned, rows=turned.cols, cols=turned.rows)
    scales = scales or Scales.of(data)
    judged = _have_jumps(data, scales)
    if not judged.any():
        return NO_SUSPECTS
    far, is_gross = _beyond_the_rest(data, _cells_of(data, judged), scales)
    if not len(far):
        return NO_SUSPECTS
    cells = data if isinstance(data, Cells) else from_matrix(data, far.row_labels, far.col_labels)
    explained, expected = _by_their_rows(cells, scales, far)
    explained &= ~np.isin(far.rows, far.rows[is_gross])
    if cells.shape[0] == cells.shape[1]:  # among distances or covariances, the whole diagonal stands apart
        diagonal = cells.subset(cells.rows == cells.cols)
        is_apart = np.abs(scales.scores(diagonal.cols, diagonal.values)) > _CLIP
        if 2 * is_apart.sum() > max(len(diagonal), 2):
            explained |= far.rows == far.cols
    wild = far.subset(~explained)
    places = wild.rows.astype(np.intp), wild.cols.astype(np.intp)
    return Suspects(*places, wild.values.astype(np.float64), expected[~explained])


def _transposed(data: Cells | Array) -> Cells | Array:
    if isinstance(data, Cells):
        return Cells(data.cols, data.rows, data.values, data.col_labels, data.row_labels)
    return data.T


def _some(count: int, most: int) -> Array:
    """Every position, or one at random from each of so many equal stretches."""
    if count <= most:
        return np.arange(count)
    ends = np.arange(most + 1) * count // most
    return ends[:-1] + (np.random.default_rng(0).random(most) * np.diff(ends)).astype(np.intp)


def _columns_and_values(data: Cells | Array, most: int) -> tuple[Array, Array]:
    """Of up to so many cells."""
    if isinstance(data, Cells):
        picked = _some(len(data), most)
        return data.cols[picked], data.values[picked]
    return np.arange(data.shape[1]), data[_some(len(data), most // data.shape[1])]


def _cells_of(data: Cells | Array, is_chosen: Array) -> Cells:
    """The finite cells of these columns."""
    if isinstance(data, Cells):
        return data.subset(is_chosen[data.cols] & np.isfinite(data.values))
    chosen = np.flatnonzero(is_chosen)
    rows, places = np.nonzero(np.isfinite(data[:, chosen]))
    labels = Labels("row", len(data)), Labels("column", len(is_chosen))
    return Cells(rows, chosen[places], data[rows, chosen[places]], *labels)


def _centres_and_spreads(cols: Array, values: Array, size: int) -> tuple[Array, Array, Array]:
    """And the number of values that differ from the centre, since a spike says nothing about a spread."""
    centres, _ = medians_above(cols, values)(np.full(size, -np.inf))
    beyond = medians_above(cols, np.abs(values - centres[cols]))
    spreads, counts = beyond(np.zeros(size))
    for _ in range(2):
        further, among = beyond(spreads)
        # Among ties or few cells, the outer half may be nothing but the wild ones.
        spreads = np.where(among > 2 * _most_wild(counts) - 2, further, spreads)
    return centres, spreads, counts


def medians_above(cols: Array, values: Array) -> Callable[[Array], tuple[Array, Array]]:
    """Given floors, the lower median (or 0) and the number of each column's finite values above them."""
    is_finite = np.isfinite(values)
    ordered = np.sort(values, axis=0) if values.ndim == 2 and len(values) else None

    def above(floors: Array) -> tuple[Array, Array]:
        if ordered is None:
            kept = np.flatnonzero(is_finite & (values > floors[cols]))
            return medians(cols[kept], values.take(kept), len(floors))
        ends = (ordered < np.inf).sum(axis=0, dtype=np.int32)
        counts = ends - (ordered <= floors).sum(axis=0, dtype=np.int32)
        return np.where(counts > 0, ordered[ends - 1 - counts // 2, cols], 0.0), counts

    return above


def _most_wild(count: Array | int) -> Array | float:
    return 2 + _MOST_WILD * count


def _have_jumps(data: Cells | Array, scales: Scales) -> Array:
    """A mask of the columns whose tails have a jump at all. Only those are judged one by one."""
    values, has_jump = data.values if isinstance(data, Cells) else data, np.zeros(data.shape[1] + 1, bool)
    if (np.abs(scales.scores(np.arange(data.shape[1]), np.array(extremes(values))[:, None])) <= _FENCE).all():
        return has_jump[scales.groups]

    def tail(piece: slice) -> Array:
        """A key for each far cell, which sorts it by its column and then by its logarithm."""
        cols = data.cols[piece].astype(np.intp) if isinstance(data, Cells) else np.arange(data.shape[1])
        sizes = np.abs(scales.scores(cols, values[piece]))
        far = np.flatnonzero(sizes > _FENCE / _LEAST_JUMP)
        logs = np.minimum(np.log(sizes.take(far)), _LARGEST_LOG)
        return 2.0 * _LARGEST_LOG * scales.groups[cols[far % len(cols)]] + logs

    keys = np.sort(np.concatenate(in_pieces(tail, len(values), values[:1].size)))
    groups, logs = np.divmod(keys[np.diff(keys, prepend=-np.inf) > np.log(_LEAST_JUMP)], 2.0 * _LARGEST_LOG)
    has_jump[groups[logs > np.log(_FENCE)].astype(np.intp)] = True
    return has_jump[scales.groups]


def _beyond_the_rest(data: Cells | Array, own: Cells, scales: Scales) -> tuple[Cells, Array]:
    """The cells among `own` that a jump parts from the rest of their column, and which are grossly far."""
    groups, width = scales.groups[own.cols], data.shape[1]
    distances, order = np.abs(scales.scores(own.cols, own.values)), np.argsort(groups, kind="stable")
    # Among many columns, one makes a long jump by chance.
    surprise = _SURPRISE + np.log(max(1, width / _TAIL)) / 2
    is_flipped = own.values * scales.centres[own.cols] < 0
    cuts = np.empty((len(own), 2))
    for column in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        flipped = distances[column[is_flipped[column]]].min(initial=np.inf)
        cuts[column] = _cuts(distances[column], scales.heaviness, surprise, flipped)
    is_far, is_gross = distances >= cuts.T
    if scales.common:  # the table as a whole shows the end of a scale best
        centres, spreads, one_group = (np.full(width, each) for each in (*scales.common, 0))
        whole = replace(scales, centres=centres, spreads=spreads, groups=one_group)
        sizes = np.abs(whole.scores(own.cols, own.values))
        if (sizes[~is_far] > _FENCE).any() and _have_jumps(data, whole).any():
            every = whole.scores(0, (data.values if isinstance(data, Cells) else data).ravel())
            is_far |= sizes >= _cuts(np.abs(every[np.isfinite(every)]), scales.heaviness, _SURPRISE)[0]
    # A short column that is far out as a whole has a unit of its own.
    far_counts, counts = (np.bincount(cols, minlength=width) for cols in (own.cols[is_far], own.cols))
    is_far &= (far_counts <= np.maximum(1, counts / 2))[own.cols]
    return own.subset(is_far), is_gross[is_far]


def _cuts(
    distances: Array, table_heaviness: float, surprise: float, flipped: float = np.inf
) -> tuple[float, float]:
    """The least distance that is wild, or infinity, and the least that is gross.

    From the distance `flipped` on, values have another sign than the rest. Unless they repeat as a code does,
    they are mistyped, whatever the rest's tail.
    """
    ordered = np.sort(distances[distances > 0])[::-1]
    most = min(int(_most_wild(len(distances))), len(ordered) // 4)
    # The least distance is the step of a column of counts, in which 4 after 1 is no jump.
    rest = np.maximum(ordered[1 : most + 1] + ordered[-1:], 1.0)
    jumps = ordered[:most] / rest
    for count in np.flatnonzero((jumps > _LEAST_JUMP) & (ordered[:most] > _FENCE))[::-1] + 1:
        size = min(_TAIL, (len(ordered) - count) // 2)
        logs = np.log(ordered[count : count + size + 1])
        known = size + _PRIOR_CELLS
        heaviness = ((logs[:-1] - logs[-1]).sum() + _PRIOR_CELLS * table_heaviness) / known
        # The heaviness is itself estimated, so the threshold is a quantile of Fisher's F.
        longest = np.exp(min(heaviness, _HEAVIEST) * known * np.expm1(surprise / known))
        is_flipped = ordered[count - 1] == flipped and flipped not in ordered[: count - 1]
        if jumps[count - 1] > longest or is_flipped:
            return ordered[count - 1], _GROSS * max(longest, _LEAST_JUMP) * rest[count - 1]
    return np.inf, np.inf


def _by_their_rows(cells: Cells, scales: Scales, far: Cells) -> tuple[Array, Array]:
    """Whether each far cell's row is far out in its partner columns too, and the value that they suggest."""
    counts = np.bincount(cells.cols, minlength=cells.shape[1])
    fullest = np.argsort(-counts, kind="stable")[:_PARTNER_SAMPLE]
    own, which = np.unique(far.cols, return_inverse=True)
    rows = np.unique(cells.rows[_some(len(cells), _PARTNER_SAMPLE * 2)])
    others, targets = (
        np.nan_to_num(_scores_at(cells, scales, rows, each)).clip(-_CLIP, _CLIP) for each in (fullest, own)
    )
    others -= others.mean(axis=0)
    gram, crossed = others.T @ others, targets.T @ others
    sizes = np.outer(np.linalg.norm(targets - targets.mean(axis=0), axis=0), np.sqrt(gram.diagonal()))
    correlations = np.abs(crossed) / np.where(sizes > 0, sizes, np.inf) * (own[:, None] != fullest)
    partners = np.argsort(-correlations, axis=1, kind="stable")[:, :_PARTNERS][which]

    far_rows, at = np.unique(far.rows, return_inverse=True)
    beside = _scores_at(cells, scales, far_rows, fullest)[at[:, None], partners]
    tells = (correlations[which[:, None], partners] >= _LEAST_CORRELATION) & ~np.isnan(beside)
    # A partner need only be as far out as the square root, as a length is beside an area.
    size = np.abs(scales.scores(far.cols, far.values))
    agrees = tells & (np.abs(beside) >= np.sqrt(size)[:, None])
    explained = agrees.any(axis=1) & (2 * agrees.sum(axis=1) >= tells.sum(axis=1))

    used = tells & (np.abs(beside) <= _FENCE)
    systems = gram[partners[:, :, None], partners[:, None]] * (used[:, :, None] & used[:, None])
    sides = crossed[which[:, None], partners] * used
    slopes = np.linalg.solve(systems + np.eye(partners.shape[1]), sides[..., None])[..., 0]
    scores = (slopes * np.where(used, beside, 0.0)).sum(axis=1)
    return explained, scales.centres[far.cols] + scales.spreads[far.cols] * scores


def _scores_at(cells: Cells, scales: Scales, rows: Array, cols: Array) -> Array:
    """The scores in these rows and columns as a dense matrix, with NaN for the gaps."""
    row_places, col_places = np.full(cells.shape[0], -1), np.full(cells.shape[1], -1)
    row_places[rows], col_places[cols] = np.arange(len(rows)), np.arange(len(cols))
    own = np.flatnonzero((row_places >= 0)[cells.rows] & (col_places >= 0)[cells.cols])
    matrix = np.full((len(rows), len(cols)), np.nan)
    matrix[row_places[cells.rows[own]], col_places[cells.cols[own]]] = scales.scores(
        cells.cols[own], cells.values[own]
    )
    return matrix


def warn_of_only_ones(cells: Cells) -> None:
    if len(cells) > 1 and not cells.unlisted_zero and cells.values[0] == 1 and (cells.values == 1).all():
        warn(
            "Every observed value is 1, so every prediction will be too. For clicks, purchases or other "
            "events, use bm.interactions (the command bmfast interactions), which also learns from the cells "
            "that are not listed."
        )


def warn_of_blocks(cells: Cells) -> None:
    """Warn if much of the data shares no row and no column with the rest."""
    if cells.unlisted_zero or len(cells) >= _FULLEST_APART * cells.shape[0] * cells.shape[1]:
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


def warn_of_matrix_blocks(matrix: Array, labels: tuple[Labels, Labels] | None = None) -> None:
    """The same for a matrix with NaN for its gaps."""
    if np.count_nonzero(np.isnan(matrix)) > (1 - _FULLEST_APART) * matrix.size:
        labels = labels or (Labels("row", len(matrix)), Labels("column", matrix.shape[1]))
        warn_of_blocks(from_matrix(matrix, *labels))


def _blocks(cells: Cells) -> Array:
    """The number of each cell's block."""
    rows, size = cells.shape[0], sum(cells.shape)
    starts, cols, _ = cells.by_rows()
    links = cols.astype(np.int64) + rows, np.pad(starts, (0, size - rows), "edge")
    graph = sparse.csr_matrix((np.ones(len(cells)), *links), shape=(size, size))  # it narrows the indices
    return connected_components(graph, directed=False)[1][cells.rows]


def _share_apart(blocks: Array) -> float:
    return 1 - np.bincount(blocks).max() / len(blocks) if len(blocks) else 0.0
