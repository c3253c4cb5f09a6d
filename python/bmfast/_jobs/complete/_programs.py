"""The convex programs of a set of observations: one for each lam."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._engine import Session, Solution
from ..._fitting._lam_search import rank_zero
from ..._fitting._model import Model
from ..._native._pieces import filled, in_pieces
from ..._program import Function, Objective, Pair, Program, Side
from ..._program._dense_squares import DenseSquares
from ..._program._pair import Parts
from ..._program._shared import Shared, SharedSide
from ..._program._squared_zeros import SquaredZeros
from ..._program._unlisted import UnlistedZeros
from ..._storage._schema import stored
from ...losses import Loss, Squared
from ...operators import Identity
from ._features import Features, Matrices
from ._order import Order, smooth_side
from ._part import Part

# The offsets' ridge is this share of lam / spread, so that it fades where the data has little noise,
_RIDGE_SHARE = 0.25
# up to the weight of this many typical observations, so that a huge lam leaves the offsets standing.
_RIDGE_OBSERVATIONS = 5.0
# With more than this share of the cells listed, visiting every cell is as quick, and loses no digits.
_SPARSE_SHARE = 0.25
# From this share of observed cells the dense layout is quicker. It takes about twice the memory, so it is
# used only for tables of up to this many cells, and is not worth making for the smallest.
_DENSE_SHARE, _LEAST_DENSE, _LARGEST_DENSE = 0.6, 2**13, 2**24


@stored("program")
@dataclass(frozen=True)
class Recipe:
    """What the program consists of, besides the data and lam."""

    loss: Loss
    offsets: bool
    count_weighting: float


class Programs:
    """Minimise the loss, plus lam times a count-weighted nuclear norm, plus a ridge on the offsets.

    Attributes
    ----------
    shift : float
        What was taken out of the observations, so that a large mean costs no digits.
    center : float
        The best constant prediction of what is left.
    spread, typical_gradient : float
        The typical size of a prediction about that constant, and of one cell's gradient there.
    """

    features: Features | None = None
    order: Order | None = None
    # For each of the part's sides: the features in the program, those of its empty rows, and their scales.
    _sides: tuple[tuple[Array, Array, Array] | None, ...] = (None, None)

    def __init__(self, cells: Cells, recipe: Recipe, part: Part) -> None:
        """The cells' values are in the fit's units."""
        self.recipe, self.part, loss = recipe, part, recipe.loss
        if fills_a_table(cells, loss, part):
            self.f: Function = _on_the_table(cells, loss)
        else:
            cells = cells.remembering(cells.entries())
            self.f = _function(cells, loss, part)
        row_counts, col_counts = cells.counts()
        padded = part.padding * cells.unlisted_zero  # rows that would pass for observed zeros
        row_counts[len(row_counts) - padded :], col_counts = 0, col_counts - padded
        self.counts = counts = row_counts, cells.summed(col_counts)
        self.matrices = Matrices(cells.entries, counts, part, recipe.offsets)
        observed = int(counts[1].sum())
        self.mean_row_count = observed / part.shape[0]
        self.penalties = self._count_penalties()

        # f's own copy is sorted, so that the order of the input changes no bit of the answer.
        own = self.f.on_cells
        values, weights = (own.observed, own.weights) if own else (cells.values, cells.weights)
        total, mean, deviation = _moments(cells, values, weights, cells.unlisted - padded * cells.shape[1])
        center, self.spread, slope = loss.typical_sizes(mean, deviation)
        self.typical_gradient = (slope or 1 / _RIDGE_OBSERVATIONS) * total / observed
        shifts = recipe.offsets and loss.has_units and not cells.unlisted_zero
        self.shift, self.center = (center, 0.0) if own and shifts else (0.0, center)
        if self.shift:
            # In place, since a second copy would set the peak of memory.
            filled(values, lambda piece: values[piece] - self.shift)
        if part.is_shared:
            self.f = Shared(self.f, part.team, by_rows=True)

    def _count_penalties(self) -> list[Array]:
        observed, sizes = int(self.counts[1].sum()), self.part.turn(*self.part.shape)
        return [
            count_penalty(side, observed / size, self.recipe.count_weighting)
            for side, size in zip(self.counts, sizes, strict=True)
        ]

    def with_weighting(self, count_weighting: float) -> "Programs":
        other = copy.copy(self)
        other.recipe = replace(self.recipe, count_weighting=count_weighting)
        other.penalties = other._count_penalties()  # noqa: SLF001
        return other

    def with_features(self, features: Features) -> "Programs":
        other, sides = copy.copy(self), []
        for side, counts in zip(self.part.turn(0, 1), self.counts, strict=True):
            if found := self.matrices.of(features, side):
                # An empty row would only slow the sweeps. `model` predicts it from its features.
                matrix, of_empty = found[0], found[0][counts == 0]
                matrix[counts == 0] = 0.0
            sides.append(found and (matrix, of_empty, found[1]))
        other.features, other._sides = features, tuple(sides)  # noqa: SLF001
        return other

    def with_order(self, order: Order | None) -> "Programs":
        other = copy.copy(self)
        other.order = order
        return other

    def ridge(self, lam: float) -> float:
        return min(_RIDGE_SHARE * lam, _RIDGE_OBSERVATIONS * self.typical_gradient) / self.spread

    def at(self, lam: float, ridge: float | None = None) -> Program:
        ridge = (self.ridge(lam) if ridge is None else ridge) if self.recipe.offsets else None
        features = [side and side[0] for side in self._sides]
        rows = Side(self.f.shape[0], self.penalties[0], features[0], ridge)
        if self.part.is_shared:
            rows = SharedSide.of(rows, self.part.team)
        cols = Side(self.f.shape[1], self.penalties[1], features[1], ridge)
        if (order := self.order) and order.span:
            # Offsets of its own would take up the common level, and lose it in a blackout.
            smooth = Side(len(order.times), metric=order.metric)
            rows, cols = (rows, smooth) if order.side else (smooth, cols)
        center = self.center if self.recipe.offsets else 0.0
        return Program(self.f, Pair(rows, cols, intercept_ridge=ridge or math.inf, center=center), lam)

    def rank_zero(self, session: Session) -> tuple[float, Solution]:
        """A lam just large enough for rank 0, and the fit there."""
        return rank_zero(self.at(self.typical_gradient / 100, self.ridge(math.inf)), session)

    def model_at(self, program: Program, factor: Array) -> Model:
        """What a point of one of these programs predicts."""
        assert isinstance(program.variable, Pair)
        parts = program.variable.parts(factor)
        return Model(*parts._replace(intercept=self.shift + parts.intercept))

    def model(self, solution: Solution) -> Model:
        """The same, with the solution's own U and V."""
        model = replace(self.model_at(solution.problem.program, solution.factor), U=solution.U, V=solution.V)
        # Only the penalty acts on an empty row, so what its features predict, or else 0, is exact.
        for k, (factor, offsets) in enumerate([(model.U, model.row_offsets), (model.V, model.col_offsets)]):
            empty, side = (self.counts[k] == 0) & (k != smooth_side(self.order)), self._sides[k]
            vectors = side[1] @ _coefficients(solution, k) if side else np.zeros((1, solution.rank + 1))
            factor[empty], offsets[empty] = vectors[:, :-1], vectors[:, -1]
        return model

    def fitted_features(self, solution: Solution) -> Features | None:
        """The features with their loadings, if there are any features."""
        if self.features is None or not (self.features or any(self.features.tables)):
            return None
        k = int(self.part.transposed)
        if (side := self._sides[k]) is None:
            return self.features
        return replace(
            self.features, row_loadings=side[2][:, None] * _coefficients(solution, k)[: len(side[2])]
        )

    def factor(self, model: Model, program: Program) -> Array:
        """The inverse of `model_at`, for a model of any data of this shape."""
        assert isinstance(program.variable, Pair)
        parts = Parts(model.U, model.V, model.intercept - self.shift, model.row_offsets, model.col_offsets)
        return program.variable.canonical(program.variable.factor_of(parts))


def skips_zeros(cells: Cells, loss: Loss, part: Part) -> bool:
    """Whether the cells lie among unlisted zeros that a fit need not visit."""
    is_sparse = part.is_shared or len(cells) <= _SPARSE_SHARE * math.prod(cells.shape)
    return cells.unlisted_zero and loss.quadratic and is_sparse


def fills_a_table(cells: Cells, loss: Loss, part: Part) -> bool:
    """Whether a fit takes the dense layout."""
    size = math.prod(cells.shape)
    is_plain = loss.kernel_spec() == Squared().kernel_spec() and not (cells.unlisted_zero or part.is_shared)
    return is_plain and _LEAST_DENSE <= size <= _LARGEST_DENSE and len(cells) >= _DENSE_SHARE * size


def _on_the_table(cells: Cells, loss: Loss) -> Function:
    """f on every cell. A gap has the weight 0, and one of the data's values so as to be no larger."""
    table = Identity(cells.shape)
    long, short = table.orient(cells.rows, cells.cols)
    values = np.full(table.size, cells.extremes()[0], np.float64)
    weights = np.zeros(table.size, bool if cells.weights is None else np.float64)

    def scatter(piece: slice) -> None:
        places = (long[piece] * min(cells.shape) + short[piece]).astype(np.intp)
        values[places] = cells.values[piece]
        weights[places] = True if cells.weights is None else cells.weights[piece]

    in_pieces(scatter, len(cells))
    return DenseSquares(table, loss, values, weights.astype(np.float64, copy=False))


def _function(cells: Cells, loss: Loss, part: Part) -> Function:
    entries = cells.entries()
    if not cells.unlisted_zero:
        return Objective(entries, cells.values, loss=loss, weights=cells.weights)
    if skips_zeros(cells, loss, part):
        return SquaredZeros(entries, cells.values, cells.weights, part.padding)
    return UnlistedZeros(entries, loss, cells.values, cells.weights)


def _coefficients(solution: Solution, side: int) -> Array:
    """What a side's features multiply to predict a row of the solution's U or V, and then its offset."""
    sides = solution.problem.program.variable
    assert isinstance(sides, Pair)
    return np.column_stack(
        sides.coefficients(sides.with_terms(solution.factor, np.vstack([solution.U, solution.V])), side)
    )


def count_penalty(counts: Array, mean_count: float, power: float) -> Array:
    """The weight on the penalty of rows, or columns, with these numbers of observations."""
    return ((counts + 1.0) / (mean_count + 1.0)) ** power


def _moments(cells: Cells, values: Array, weights: Array | None, zeros: int) -> tuple[float, float, float]:
    """The total weight, and the weighted mean and standard deviation, with `zeros` more zeros of weight 1."""
    # Sums about a value of the data lose no digits to a large mean.
    pivot = float(cells.joined(values[:1]).max(initial=-math.inf))

    def sums(part: slice) -> Array:
        deviations = np.subtract(values[part], pivot, dtype=np.float64)
        weighted = deviations if weights is None else weights[part] * deviations
        mass = len(deviations) if weights is None else weights[part].sum()
        return np.array([mass, weighted.sum(), weighted @ deviations])

    own = np.sum(in_pieces(sums, len(values)), axis=0) + zeros * np.array([1, -pivot, pivot * pivot])
    total, first, second = cells.summed(own).tolist()
    return total, pivot + first / total, math.sqrt(max(second / total - (first / total) ** 2, 0.0))
