"""The features of a program's rows and columns: the user's own, the pattern, and an earlier fit's components.

A side is 0 for the matrix's rows and 1 for its columns, whichever way a process's part lies.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._features import FeatureTable
from ..._data._labels import UNKNOWN, Labels
from ..._fitting._lam_search import Strengths
from ..._fitting._model import Model
from ..._program._factors import balancing, triangular_root
from ..._storage._schema import stored
from ...operators import Entries
from ._part import Part

# The pattern's constants are the best of a coordinate search on MovieLens, where each is flat within a factor
# of about 1.5. They were checked on MovieTweetings, Last.fm and InstEval.
_DIRECTIONS, _SPARE_DIRECTIONS, _POWER_STEPS = 31, 9, 4
_OWN_POWER, _OTHER_POWER = -0.25, -0.35  # of the counts, by which the pattern is scaled on each side
_COUNT_SIZE = 0.6  # of the log count, beside all the directions together
_SIZE = 9.0  # of features at a strength of 1; see `_scale`
_MOST_COMPONENTS = 32
# The squared norm of a typical component: the best of 3, 7, 14 and 28 on skewed ratings. Behind a link, where
# a rare column is easily overfitted, it is half of that.
_COMPONENT_SIZE = 28.0
_RIDGES = np.geomspace(1e-6, 1e2, 17)  # of the features' largest squared singular value


@stored("pattern")
@dataclass(frozen=True, eq=False)
class Pattern:
    """Who rated what: for each row (or column), its number of cells, and the sum of `basis` over them."""

    side: int
    basis: Array
    count_scale: float = 1.0
    centre: Array | float = 0.0

    @classmethod
    def of(cls, entries: Entries, counts: tuple[Array, Array], part: Part, seed: int) -> "Pattern":
        """From the leading singular vectors, for the longer side: it has fewer cells for each label."""
        side = int(part.shape[0] < part.shape[1])
        own, other = (np.maximum(counts[k], 1.0)[:, None] for k in (side, 1 - side))
        ones, left, right = _Ones(entries, part), own**_OWN_POWER, other**_OTHER_POWER
        width = min(_DIRECTIONS, len(other) // 4)
        basis = np.random.default_rng(seed).standard_normal(
            (len(other), min(width + _SPARE_DIRECTIONS, len(other)))
        )
        squared = part.own_side(side, left**2)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(right * ones.times(1 - side, squared * ones.times(side, right * basis)))[0]
        scores = part.own_side(side, left) * ones.times(side, right * basis)
        values, vectors = np.linalg.eigh(part.team.sum(scores.T @ scores))
        values, vectors = values[-width:].clip(values[-1] * 1e-12), vectors[:, -width:]
        # Half whitened, and with a mean squared norm of 1.
        turn = vectors * values**-0.25 * math.sqrt(len(own) / np.sqrt(values).sum())
        pattern = cls(side, right * basis @ turn, _COUNT_SIZE / (float(np.log1p(own).std()) + 0.25))
        own_counts = part.own_side(side, counts[side])
        weights = own_counts > 0
        matrix = pattern.described(scores @ turn / part.own_side(side, left).clip(1e-300), own_counts)
        return replace(pattern, centre=part.team.sum(weights @ matrix) / part.team.sum(float(weights.sum())))

    def described(self, sums: Array, counts: Array) -> Array:
        """The features of rows with these sums over the basis and these counts. An empty row has zeros."""
        sizes = np.maximum(counts, 1.0)[:, None] ** _OWN_POWER
        matrix = np.column_stack([sizes * sums, self.count_scale * np.log1p(counts)]) - self.centre
        return matrix * (counts > 0)[:, None]

    def matrix(self, entries: Entries, counts: tuple[Array, Array], part: Part) -> Array:
        """The features of this process's part of the side."""
        sums = _Ones(entries, part).times(self.side, part.own_side(1 - self.side, self.basis))
        return self.described(sums, part.own_side(self.side, counts[self.side]))


class _Ones:
    """The matrix that is 1 at the cells, as this process holds it."""

    def __init__(self, entries: Entries, part: Part) -> None:
        self.matrix, self.part = entries.apply_adjoint(np.ones(entries.size)), part

    def times(self, side: int, block: Array) -> Array:
        """For each label of this side, the sum of the other side's block over its cells."""
        block = np.ascontiguousarray(block)
        if side == self.part.transposed:
            return self.matrix.times(block)
        return self.part.team.sum(self.matrix.transpose_times(block))


@stored("features")
@dataclass(frozen=True, eq=False)
class Features:
    """All that defines a program's features, whole on every process.

    After a fit, `row_loadings` turns a row's given and pattern features into its row of U and its offset,
    and `cold_loadings` does so from each side's given features alone.
    """

    labels: tuple[Labels, Labels]
    tables: tuple[FeatureTable | None, FeatureTable | None] = (None, None)
    strengths: Strengths = Strengths()  # noqa: RUF009
    pattern: Pattern | None = None
    components: Array | None = None
    row_loadings: Array | None = None
    cold_loadings: tuple[Any, ...] = (None, None)

    def __bool__(self) -> bool:
        return any(self.strengths) or self.components is not None

    @property
    def name(self) -> str:
        return self.strengths.name(self.components is not None)

    def relabelled(self, labels: tuple[Labels, Labels]) -> "Features":
        """The same features under other labels."""
        pattern, components = self.pattern, self.components
        if pattern:
            other = 1 - pattern.side
            pattern = replace(pattern, basis=by_label(pattern.basis, self.labels[other], labels[other]))
        if components is not None:
            components = by_label(components, self.labels[1], labels[1])
        return replace(self, labels=labels, pattern=pattern, components=components)

    def carried_to(self, new: "Features") -> "Features":
        """These features for other data, whose own tables replace theirs."""
        rows, cols = (self.strengths[k] if self.tables[k] else new.strengths[k] for k in (0, 1))
        tables = new.tables[0] or self.tables[0], new.tables[1] or self.tables[1]
        own, strengths = self.relabelled(new.labels), Strengths(rows, cols, self.strengths.pattern)
        return Features(new.labels, tables, strengths, own.pattern, own.components)

    def of_new_rows(self, cells: Cells, table: FeatureTable | None) -> Array | None:
        """What the program draws each new row towards. Without a table, they have the average features."""
        blocks = []
        if (own := self.tables[0]) and self.strengths.rows:
            blocks.append(table.of(cells.row_labels) if table else np.tile(own.average, (cells.shape[0], 1)))
        if self.pattern and self.pattern.side == 0:
            blocks.append(self.pattern.described(cells.pattern() @ self.pattern.basis, cells.counts()[0]))
        return np.hstack(blocks) @ self.row_loadings if blocks else None


class Matrices:
    """Makes the feature matrices of one set of cells, and keeps what is costly to make again."""

    def __init__(
        self, entries: Callable[[], Entries], own_counts: tuple[Array, Array], part: Part, offsets: bool
    ) -> None:
        self.entries, self.own_counts, self.part, self.offsets = entries, own_counts, part, offsets
        self._kept: dict[Any, tuple[Array, float]] = {}

    @cached_property
    def counts(self) -> tuple[Array, Array]:
        """Of the observations in each of the whole matrix's rows and columns."""
        return self.part.whole_sides(*self.own_counts)

    def of(self, features: Features, side: int) -> tuple[Array, Array] | None:
        """This process's rows of a side's matrix, and the scale of each column that is given or pattern."""
        sources: list[tuple[Any, float]] = [(features.tables[side], features.strengths[side])]
        if features.pattern and features.pattern.side == side:
            sources.append((features.pattern, features.strengths.pattern))
        blocks, scales = [], [np.empty(0)]
        for source, strength in sources:
            if source and strength:
                matrix, scale = self._block(source, features.labels[side], side)
                blocks.append(math.sqrt(strength) * scale * matrix)
                scales.append(np.full(matrix.shape[1], math.sqrt(strength) * scale))
        if side == 1 and features.components is not None:
            blocks.append(self.part.own_side(1, features.components))
        return (np.hstack(blocks), np.concatenate(scales)) if blocks else None

    def _block(self, source: Any, labels: Labels, side: int) -> tuple[Array, float]:
        if source not in self._kept:
            if isinstance(source, Pattern):
                matrix = source.matrix(self.entries(), self.counts, self.part)
            else:
                matrix = self.part.own_side(side, source.of(labels))
                matrix[:, -1] *= not self.offsets  # they do the constant's work
            self._kept[source] = matrix, self._scale(matrix, side)
        return self._kept[source]

    def _scale(self, matrix: Array, side: int) -> float:
        """Noise has a spectral norm of about sqrt(cells per row) + sqrt(cells per column), which a good lam
        just covers. Features amplify it by their norm over the cells, so that is measured in the same unit.
        """
        own = side ^ self.part.transposed
        total = float(self.own_counts[own] @ np.einsum("ij,ij->i", matrix, matrix))
        total = total if own else self.part.team.sum(total)
        edge = sum(math.sqrt(counts.mean()) for counts in self.counts)
        return edge * math.sqrt(_SIZE * math.sqrt(matrix.shape[1]) / total) if total else 0.0


def components_of(model: Model, penalties: list[Array], part: Part, has_units: bool) -> Array:
    """A fit's leading directions among the columns, each with a squared norm in proportion to its size.

    As features, they lift most of the penalty from the strong terms (Fazel, Hindi and Boyd, 2003).
    """
    U, V = (np.sqrt(each)[:, None] * side for each, side in zip(penalties, (model.U, model.V), strict=True))
    Tu, Tv, sizes = balancing(part.root(U), triangular_root(V))
    own = (model.U @ Tu if part.transposed else model.V @ Tv)[:, :_MOST_COMPONENTS]
    size = _COMPONENT_SIZE if has_units else _COMPONENT_SIZE / 2
    return part.whole_side(1, own) * math.sqrt(size / (sizes @ sizes / sizes.sum()))


def by_label(values: Array, earlier: Labels, now: Labels) -> Array:
    """The rows of `values` under other labels, with zeros for the labels that are new."""
    positions = np.arange(now.size) if earlier.index.equals(now.index) else earlier.match(now.index)
    known, carried = np.flatnonzero(positions != UNKNOWN), np.zeros((now.size, *values.shape[1:]))
    carried[known] = values[positions[known]]
    return carried


def cold_loadings(features: Array, vectors: Array, counts: Array, importance: Array) -> Array:
    """What the features, which end in a constant, multiply to predict a row's or a column's vector.

    It is a ridge regression in which each vector counts by its cells. The ridge has the least error when each
    is left out in turn, where `importance` is how much each of a vector's numbers moves its predictions.
    The program's own coefficients will not do: their strength was chosen for rows that have cells, where it
    may be 0, and they leave out what the pattern explains.
    """
    features, vectors, shares = (
        features[counts > 0, :-1],
        vectors[counts > 0],
        counts[counts > 0] / counts.sum(),
    )
    centre, level, roots = shares @ features, shares @ vectors, np.sqrt(shares)[:, None]
    left, values, right = np.linalg.svd(roots * (features - centre), full_matrices=False)
    targets = roots * (vectors - level)
    reached, squares = left.T @ targets, left**2

    def error(ridge: float) -> float:
        kept = values**2 / (values**2 + ridge)
        misses = (targets - left @ (kept[:, None] * reached)) ** 2 @ importance
        return float(np.sum(misses / np.maximum(1 - shares - squares @ kept, 1e-12) ** 2))

    ridge = min(_RIDGES * (values[0] ** 2 or 1.0), key=error)
    slopes = right.T @ ((values / (values**2 + ridge))[:, None] * reached)
    return np.vstack([slopes, level - centre @ slopes])


def digest(*arrays: np.ndarray) -> str:
    """A short name for an option that is made of numbers. Their last bits may differ between machines."""
    rounded = (np.round(array.astype(np.float32), 4) + np.float32(0) for array in arrays)
    return "data " + hashlib.sha256(b"".join(array.tobytes() for array in rounded)).hexdigest()[:8]
