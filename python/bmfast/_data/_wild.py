"""Wild cells: those that lie far beyond the rest of their column, and that their row does not explain.

Sort a column's distances from its median. In a tail that falls like x^(-1/g), the logarithm of the ratio of
the two largest is exponential with mean g (Hill, 1975). So a heavy tail is allowed long jumps, and a light
one is not. The innermost jump that is too long cuts off every cell beyond it, so none can mask another.
"""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._native._pieces import extremes, in_pieces, medians
from ._arrays import from_matrix
from ._cells import Cells
from ._labels import Labels

_SAMPLE = 100_000  # cells, or as many as give the average column _SAMPLE_PER_COLUMN
_SAMPLE_PER_COLUMN = 40
_TABLE_SAMPLE = 20_000  # of those cells, for what is true of the table as a whole
_FEWEST = 10  # cells of a column that differ from its median, for its tail to be judged
_FENCE = 5.0  # spreads; a wild cell is further out than this, which is 7.7 standard deviations of a Gaussian
_LEAST_JUMP = 3.0  # times the largest distance among the rest
_SURPRISE = 7.0  # minus the logarithm of the chance that a column's own tail makes such a jump
_TAIL = 20  # cells inside a jump, which show how heavy the tail is
_PRIOR_CELLS = 5  # the whole table's tail counts as so many more
_MOST_WILD = 0.06  # of a column, and two more; beyond that they are a group of their own
_ALIKE = 3.0  # columns share a unit if all their cells together spread at most so much more than one's
_PARTNERS = 5  # the columns most correlated with a cell's own, which may explain it
_LEAST_CORRELATION = 0.3
_PARTNER_SAMPLE = 500  # rows, and columns
_CLIP = 2.0  # spreads, so that wild cells hardly move a correlation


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
    def of(cls, cols: Array, values: Array, size: int) -> "Scales":
        centres, spreads, counts = _centres_and_spreads(cols, values, size)
        few = _some(len(cols), _TABLE_SAMPLE)
        cols, values = cols[few], values[few]
        (centre,), (spread,), (count,) = _centres_and_spreads(np.zeros_like(cols), values, 1)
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

    def scores(self, cols: Array, values: Array) -> Array:
        """Signed distances from the centres, in spreads."""
        return (values - self.centres[cols]) / self.spreads[cols]

    def contain(self, low: Array | float, high: Array | float) -> bool:
        """Whether columns with these extremes can have no wild cell."""
        return not (np.fmax(high - self.centres, self.centres - low) > _FENCE * self.spreads).any()


def wild_cells(data: Cells | Array) -> tuple[Array, Array, Array, Array]:
    """The rows, columns and values of the wild cells, and the values that their rows and columns suggest.

    `data` is cells, or a matrix with NaN for its gaps.
    """
    if data.shape[0] < min(data.shape[1], 2 * _FEWEST):  # the columns are too short, so judge the rows
        cols, rows, values, expected = wild_cells(_transposed(data))
        return rows, cols, values, expected
    nothing = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0)
    width = data.shape[1]
    size = max(_SAMPLE, _SAMPLE_PER_COLUMN * width)
    if isinstance(data, Cells):
        picked = _some(len(data), size)
        cols, values, ends = (
            data.cols[picked],
            data.values[picked],
            np.nan_to_num(extremes(data.values), nan=np.inf),
        )
    elif data.size:
        sample = data[_some(len(data), size // width)]
        cols, values = np.tile(np.arange(width, dtype=np.int32), len(sample)), sample.ravel()
        ends = np.array([np.fmin.reduce(data), np.fmax.reduce(data)])
    else:
        return nothing
    known = np.isfinite(values)
    scales = Scales.of(cols[known], values[known].astype(np.float64), width)
    if not known.any() or scales.contain(*ends):
        return nothing
    cells = (
        data
        if isinstance(data, Cells)
        else from_matrix(data, Labels("row", len(data)), Labels("column", width))
    )
    far = _beyond_the_rest(cells, scales)
    if len(far) == 0:
        return nothing
    explained, expected = _by_their_rows(cells, scales, far)
    if cells.shape[0] == cells.shape[1]:  # among distances or covariances, the whole diagonal stands apart
        diagonal = np.flatnonzero(cells.rows == cells.cols)
        is_apart = np.abs(scales.scores(cells.cols[diagonal], cells.values[diagonal])) > _CLIP
        if 2 * is_apart.sum() > max(len(diagonal), 2):
            explained |= np.isin(far, diagonal)
    wild = cells.subset(far[~explained])
    return (
        wild.rows.astype(np.intp),
        wild.cols.astype(np.intp),
        wild.values.astype(np.float64),
        expected[~explained],
    )


def _transposed(data: Cells | Array) -> Cells | Array:
    if isinstance(data, Cells):
        return Cells(data.cols, data.rows, data.values, data.col_labels, data.row_labels)
    return data.T


def _some(count: int, most: int) -> Array:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


def _centres_and_spreads(cols: Array, values: Array, size: int) -> tuple[Array, Array, Array]:
    """And the number of values that differ from the centre, since a spike says nothing about a spread."""
    centres, _ = medians(cols, values, size)
    distances = np.abs(values - centres[cols])
    spreads, counts = np.zeros(size), np.bincount(cols[distances > 0], minlength=size)
    for _ in range(3):
        beyond = np.flatnonzero(distances > spreads[cols])
        cols, distances = cols[beyond], distances[beyond]
        further, among = medians(cols, distances, size)
        # Among ties or few cells, the outer half may be nothing but the wild ones.
        spreads = np.where((spreads == 0) | (among > 2 * _most_wild(counts) - 2), further, spreads)
    return centres, spreads, counts


def _most_wild(count: Array | int) -> Array | float:
    return 2 + _MOST_WILD * count


def _beyond_the_rest(cells: Cells, scales: Scales) -> Array:
    """The positions of the cells that a jump parts from the rest of their column."""
    cols, values, groups = cells.cols, cells.values, scales.groups

    def outside(piece: slice) -> Array:
        return piece.start + np.flatnonzero(
            np.abs(scales.scores(cols[piece], values[piece])) > _FENCE / _LEAST_JUMP
        )

    # Only the columns whose tails have a jump at all are judged one by one.
    tail = np.concatenate(in_pieces(outside, len(cells)))
    sizes, owners = np.abs(scales.scores(cols[tail], values[tail])), groups[cols[tail]]
    order = np.lexsort((sizes, owners))
    sizes, owners = sizes[order], owners[order]
    inner = np.where(np.diff(owners, prepend=-1) == 0, np.roll(sizes, 1), 0.0)
    has_jump = np.zeros(len(groups) + 1, dtype=bool)
    has_jump[owners[_are_jumps(sizes, inner)]] = True
    own = np.flatnonzero(has_jump[groups][cols] & np.isfinite(values))
    own = own[np.argsort(groups[cols[own]], kind="stable")]
    # Among many columns, one makes a long jump by chance.
    surprise = _SURPRISE + np.log(max(1, len(groups) / _TAIL)) / 2
    found = []
    for column in np.split(own, np.flatnonzero(np.diff(groups[cols[own]])) + 1):
        distances = np.abs(scales.scores(cols[column], values[column]))
        found.append(column[distances >= _cut(distances, scales.heaviness, surprise)])
    if scales.common and len(own):  # the table as a whole shows the end of a scale best
        centre, spread = scales.common
        distances = np.where(np.isfinite(values), np.abs(values - centre) / spread, 0.0)
        found.append(own[distances[own] >= _cut(distances, scales.heaviness, _SURPRISE)])
    far = np.unique(np.concatenate(found))
    # A short column that is far out as a whole has a unit of its own.
    is_apart = np.bincount(cols[far], minlength=len(groups)) > np.maximum(
        1, np.bincount(cols[own], minlength=len(groups)) / 2
    )
    return far[~is_apart[cols[far]]]


def _are_jumps(distances: Array, next_inner: Array) -> Array:
    return distances > np.maximum(_LEAST_JUMP * next_inner, _FENCE)


def _cut(distances: Array, table_heaviness: float, surprise: float) -> float:
    """The least distance that is wild, or infinity."""
    tail = np.sort(distances[distances > _FENCE / _LEAST_JUMP])
    if not _are_jumps(tail, np.append(0.0, tail)[:-1]).any():  # as a rule, so skip the sort of the rest
        return np.inf
    ordered = np.sort(distances[distances > 0])[::-1]
    most = min(int(_most_wild(len(distances))), len(ordered) // 4)
    if most == 0:
        return np.inf
    # The least distance is the step of a column of counts, in which 4 after 1 is no jump.
    rest = np.maximum(ordered[1 : most + 1] + ordered[-1], 1.0)
    jumps = ordered[:most] / rest
    for count in np.flatnonzero((jumps > _LEAST_JUMP) & (ordered[:most] > _FENCE))[::-1] + 1:
        size = min(_TAIL, (len(ordered) - count) // 2)
        logs = np.log(ordered[count : count + size + 1])
        known = size + _PRIOR_CELLS
        heaviness = ((logs[:-1] - logs[-1]).sum() + _PRIOR_CELLS * table_heaviness) / known
        # The heaviness is itself estimated, so the threshold is a quantile of Fisher's F.
        if np.log(jumps[count - 1]) > heaviness * known * np.expm1(surprise / known):
            return float(ordered[count - 1])
    return np.inf


def _by_their_rows(cells: Cells, scales: Scales, far: Array) -> tuple[Array, Array]:
    """Whether each far cell's row is far out in its partner columns too, and the value that they suggest."""
    counts = np.bincount(cells.cols, minlength=cells.shape[1])
    fullest = np.argsort(-counts, kind="stable")[:_PARTNER_SAMPLE]
    own, which = np.unique(cells.cols[far], return_inverse=True)
    rows = np.unique(cells.rows[_some(len(cells), _PARTNER_SAMPLE * 2)])[: 2 * _PARTNER_SAMPLE]
    others, targets = (
        np.nan_to_num(_scores_at(cells, scales, rows, each)).clip(-_CLIP, _CLIP) for each in (fullest, own)
    )
    others -= others.mean(axis=0)
    gram, crossed = others.T @ others, targets.T @ others
    sizes = np.outer(np.linalg.norm(targets - targets.mean(axis=0), axis=0), np.sqrt(gram.diagonal()))
    correlations = np.abs(crossed) / np.where(sizes > 0, sizes, np.inf) * (own[:, None] != fullest)
    partners = np.argsort(-correlations, axis=1, kind="stable")[:, :_PARTNERS][which]

    far_rows, at = np.unique(cells.rows[far], return_inverse=True)
    beside = _scores_at(cells, scales, far_rows, fullest)[at[:, None], partners]
    tells = (correlations[which[:, None], partners] >= _LEAST_CORRELATION) & ~np.isnan(beside)
    # A partner need only be as far out as the square root, as a length is beside an area.
    size = np.abs(scales.scores(cells.cols[far], cells.values[far]))
    agrees = tells & (np.abs(beside) >= np.sqrt(size)[:, None])
    explained = agrees.any(axis=1) & (2 * agrees.sum(axis=1) >= tells.sum(axis=1))

    used = tells & (np.abs(beside) <= _FENCE)
    systems = gram[partners[:, :, None], partners[:, None]] * (used[:, :, None] & used[:, None])
    sides = crossed[which[:, None], partners] * used
    slopes = np.linalg.solve(systems + np.eye(partners.shape[1]), sides[..., None])[..., 0]
    scores = (slopes * np.where(used, beside, 0.0)).sum(axis=1)
    return explained, scales.centres[cells.cols[far]] + scales.spreads[cells.cols[far]] * scores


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
