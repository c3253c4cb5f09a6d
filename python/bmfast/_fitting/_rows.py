"""Fit many rows at once to a fixed V: exactly under least squares, and by Newton's method otherwise."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import eigh

from .._checks import Array
from .._data._cells import Cells
from .._native import kernels, thread_count
from .._native._pieces import chunks
from .._program._factors import triangular_root
from ..losses._base import Loss, Outside

# Of a row's mean curvature. It holds still the directions that the row's cells leave free.
DAMPING = 1e-11
_NEWTON_STEPS, _HALVINGS = 100, 60
_CONVERGED = 1e-14  # the fall in value that a step promises, over the value
_NARROWEST = 1e-7  # a kink is rounded off within this share of the row's largest residual
_triangle = functools.cache(np.tril_indices)


class Design:
    """Row i predicts D u for its cells, at the cost of sum(penalty * u^2) / 2.

    `mass` is the typical weight of each row of D. In each method, `cols` says which rows of D each row's
    cells meet, if not all of them in order, and `penalties` replaces the typical `penalty` row by row.
    """

    def __init__(self, D: Array, penalty: Array, mass: Array | float = 1.0) -> None:
        self.D, self.penalty, self.size = D, penalty, D.shape[1]
        # In this basis a typical row's Hessian is the identity, however wide the range of `mass`.
        root = triangular_root(np.vstack([np.sqrt(mass).reshape(-1, 1) * D, np.diag(np.sqrt(penalty))]))
        lengths = np.linalg.norm(root, axis=0)
        self._root = root + np.diag(np.copysign(np.where(lengths > 0, 1e-14 * lengths, 1), root.diagonal()))
        self._basis = np.linalg.inv(self._root).T
        self._whitened = self._basis @ D.T

    def least_squares(
        self,
        weights: Array,
        right_sides: Array,
        start: Array | None = None,
        cols: Array | None = None,
        penalties: Array | None = None,
    ) -> tuple[Array, float]:
        """Each row's u, minimising the penalty + sum(weights[i] * (D u)^2) / 2 - right_sides[i] @ u.

        Also returns the decrement: twice the total fall from `start`.
        """
        found, decrement = np.empty_like(right_sides), 0.0
        basis, (left, right) = self._basis, _triangle(self.size)
        shared = ((basis * self.penalty) @ basis.T)[left, right] * (penalties is None)
        for rows in chunks(len(weights) if self.size else 0, len(left)):
            packed = self._grams(weights[rows], None if cols is None else cols[rows])
            if penalties is not None:
                packed += ((basis * penalties[rows, None]) @ basis.T)[:, left, right].T
            x = np.zeros((self.size, packed.shape[1])) if start is None else self._root @ start[rows].T
            decrement += kernels.cholesky.newton_steps(
                packed, shared, basis @ right_sides[rows].T, DAMPING, x, thread_count()
            )
            found[rows] = x.T @ basis
        return found, decrement

    def fit(
        self,
        loss: Loss,
        values: Array,
        weights: Array,
        cols: Array | None = None,
        penalties: Array | None = None,
        levels: Array | float = 0.0,
    ) -> Array:
        """Each row's u that minimises sum(weights * loss(levels + D u, values)) and the penalty."""
        found = np.zeros((len(values), self.size))
        penalties = np.broadcast_to(self.penalty if penalties is None else penalties, found.shape)
        arrays = values, weights, np.broadcast_to(levels, values.shape), penalties
        for rows in chunks(
            len(values) if self.size else 0, values.shape[1] * (1 if cols is None else self.size)
        ):
            batch = _Batch(self, None if cols is None else cols[rows], *(array[rows] for array in arrays))
            with np.errstate(all="ignore"):  # a trial step may overflow; its value says so
                found[rows] = batch.solved(loss)
        return found

    def _grams(self, weights: Array, cols: Array | None) -> Array:
        """The lower triangles of D' diag(weights[i]) D in the whitened basis, one per column."""
        whitened, (left, right) = self._whitened, _triangle(self.size)
        if cols is None and len(weights) > self.size:  # the rows share the products of D's columns
            products = (
                (whitened[left, part] * whitened[right, part]) @ weights[:, part].T
                for part in chunks(len(self.D), len(left))
            )
            return functools.reduce(np.add, products)
        packed = np.empty((len(left), len(weights)))
        for rows in chunks(len(weights), weights.shape[1] * self.size):
            own = whitened.T if cols is None else whitened.T[cols[rows]]
            packed[:, rows] = ((own * weights[rows, :, None]).swapaxes(1, 2) @ own)[:, left, right].T
        return packed


class _Batch:
    """Rows that take their Newton steps together. Each has its own step length, and stops by itself."""

    def __init__(
        self, design: Design, cols: Array | None, y: Array, weights: Array, levels: Array, penalties: Array
    ) -> None:
        self.design, self.cols, self.y = design, cols, y.astype(np.float64, copy=False)
        self.weights, self.levels, self.penalties = weights, levels, penalties

    def solved(self, loss: Loss) -> Array:
        u, every = np.zeros(self.penalties.shape), np.arange(len(self.y))
        if loss.interior(self.y) is not None:
            outside = every[~np.isfinite(self.terms(loss, u, every)[0])]
            free = _Batch(self.design, self.cols, self.y, 1.0 * (self.weights > 0), self.levels, u.copy())
            if len(outside):
                free.descend(Outside(loss), u, outside)
        for stage in self.stages(loss):
            self.descend(stage, u, every)
        return u

    def stages(self, loss: Loss) -> list[Loss]:
        """The loss, or if it has a kink, ever less rounded forms of it."""
        if loss.rounded(1.0) is None:
            return [loss]
        sizes = np.abs(self.y - self.levels).max(axis=1, where=self.weights > 0, initial=0)
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        count = 1 + math.ceil(math.log10(sizes.max() / sizes.min() / _NARROWEST))
        return [loss.rounded(sizes.max() * 0.1**power) or loss for power in range(count)]

    def terms(self, loss: Loss, u: Array, rows: Array) -> tuple[Array, Array, Array]:
        """These rows' values and gradients at u, and their cells' curvatures."""
        D, weights, penalty_gradients = self.design.D, self.weights[rows], self.penalties[rows] * u
        own = None if self.cols is None else D[self.cols[rows]]
        x = self.levels[rows] + (u @ D.T if own is None else np.einsum("ikr,ir->ik", own, u))
        values, first, second = (
            np.where(weights > 0, weights * each, 0) for each in loss.terms(x, self.y[rows])
        )
        gradients = penalty_gradients + (first @ D if own is None else np.einsum("ikr,ik->ir", own, first))
        return values.sum(axis=1) + (penalty_gradients * u).sum(axis=1) / 2, gradients, np.maximum(second, 0)

    def descend(self, loss: Loss, u: Array, rows: Array) -> None:
        """Move these rows of u to their minima."""
        values, gradients, curvatures = self.terms(loss, u[rows], rows)
        if not np.isfinite(values).all():
            raise ValueError(f"A new row cannot be fitted: no scores give it a finite {loss.name} loss.")
        for _ in range(_NEWTON_STEPS):
            if not len(rows):
                return
            cols = None if self.cols is None else self.cols[rows]
            steps, _ = self.design.least_squares(curvatures, gradients, None, cols, self.penalties[rows])
            promised = (gradients * steps).sum(axis=1)
            done = loss.quadratic | (promised <= _CONVERGED * values)
            u[rows[done]] -= steps[done]
            trying, moved = np.flatnonzero(~done), np.zeros(len(rows), dtype=bool)
            for length in 0.5 ** np.arange(_HALVINGS):
                if not len(trying):
                    break
                trial = u[rows[trying]] - length * steps[trying]
                terms = self.terms(loss, trial, rows[trying])
                good = terms[0] <= values[trying] - length * promised[trying] / 4
                taken, trying = trying[good], trying[~good]
                u[rows[taken]], moved[taken] = trial[good], True
                values[taken], gradients[taken], curvatures[taken] = (each[good] for each in terms)
            rows, values, gradients, curvatures = (
                each[moved] for each in (rows, values, gradients, curvatures)
            )


class Rows:
    """Row i predicts levels + D u, at the cost of sum((scales[i] * scaled + fixed) * u^2) / 2."""

    def __init__(self, D: Array, scaled: Array, fixed: Array, levels: Array, loss: Loss) -> None:
        self._design, self._loss = Design(D, scaled + fixed), loss
        self._scaled, self._fixed, self._levels = scaled, fixed, levels

    def fit(self, cells: Cells, scales: Array, centres: Array | None = None) -> Array:
        """Each row's u. With `centres`, the penalty is on u - centres[i]."""
        D = self._design.D
        found = np.zeros((cells.shape[0], D.shape[1])) if centres is None else centres.copy()
        for rows, cols, values, weights in _blocks(cells):
            levels = self._levels if cols is None else self._levels[cols]
            if centres is not None and cols is None:
                levels = levels + centres[rows] @ D.T
            elif centres is not None:
                levels += sum(centres[rows, k, None] * D[cols, k] for k in range(D.shape[1]))
            penalties = scales[rows, None] * self._scaled + self._fixed
            found[rows] += self._design.fit(self._loss, values, weights, cols, penalties, levels)
        return found


def _blocks(cells: Cells) -> Iterator[tuple[Array, Array | None, Array, Array]]:
    """Rows of about one length, and their columns, values and weights, padded with weights of 0.

    Among unlisted zeros they span every column, and the columns are None.
    """
    (starts, _, order), weights = cells.by_rows(), cells.weights_or_ones()
    if cells.unlisted_zero:
        for part in chunks(*cells.shape):
            own = order[starts[part.start] : starts[part.stop]]
            dense = np.zeros((2, part.stop - part.start, cells.shape[1]))
            dense[1] = 1.0
            dense[:, cells.rows[own] - part.start, cells.cols[own]] = cells.values[own], weights[own]
            yield np.arange(part.start, part.stop), None, dense[0], dense[1]
        return
    lengths = np.diff(starts)
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)
        places, length = np.arange(lengths[rows].max()), lengths[rows, None]
        own = order[starts[rows, None] + np.minimum(places, length - 1)]
        yield rows, cells.cols[own], cells.values[own], weights[own] * (places < length)


class RowsAmongZeros:
    """`Rows` under least squares, where the cells that are not listed are zeros of weight 1.

    The zeros are never visited, as they enter only through D'D. In a basis where that and the penalty are
    both diagonal, a row's Hessian is the identity plus a term for each listed cell, so a short row needs only
    a system of its own length.
    """

    def __init__(
        self, D: Array, scaled: Array, fixed: Array | float = 0.0, levels: Array | None = None
    ) -> None:
        typical = D.T @ D + np.diag(scaled + fixed)
        typical += np.diag(np.where(typical.diagonal() > 0, DAMPING * typical.diagonal(), 1))
        self._shares: Array
        self._shares, self._basis = eigh(np.diag(scaled), typical) if D.size else (scaled, typical)
        self._design = D @ self._basis
        self._scaled, self._fixed = scaled, fixed
        self._levels = levels if levels is not None and levels.any() else None
        self._right_side = 0.0 if levels is None else -levels @ self._design

    def fit(self, cells: Cells, scales: Array, centres: Array | None = None) -> Array:
        weights = cells.weights_or_ones()
        curvatures, right_sides = weights - 1, weights * cells.values
        if self._levels is not None:
            right_sides -= curvatures * self._levels[cells.cols]
        roots = 1 / np.sqrt(1 + DAMPING + (scales[:, None] - 1) * self._shares)
        found = roots * self._right_side
        if centres is not None:
            found += roots * (((scales[:, None] * self._scaled + self._fixed) * centres) @ self._basis)
        for rows, own in _of_equal_length(cells, len(self._basis)):
            A = self._design.take(cells.cols[own], axis=0)
            A *= roots[rows, None]
            found[rows] = _solved(A, curvatures[own], found[rows] + (right_sides[own][:, None] @ A)[:, 0])
        return (roots * found) @ self._basis.T


def _of_equal_length(cells: Cells, width: int) -> Iterator[tuple[Any, Any]]:
    """Groups of rows, each with a matrix of its cells' positions."""
    if cells.shape[0] == 1:  # one row: skip the sort
        yield np.s_[:], np.s_[None, :]
        return
    starts, _, order = cells.by_rows()
    lengths = np.diff(starts)
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        for part in chunks(len(alike), length * width):
            yield alike[part], order[starts[alike[part], None] + np.arange(length)]


def _solved(A: Array, curvatures: Array, right_sides: Array) -> Array:
    """For each row, the x with (I + A' diag(curvatures) A) x = right_sides."""
    _, length, size = A.shape
    At, curvatures, right_sides = A.swapaxes(1, 2), curvatures[:, :, None], right_sides[:, :, None]
    if length >= size:
        return np.linalg.solve(np.eye(size) + At @ (curvatures * A), right_sides)[:, :, 0]
    return (
        right_sides
        - At @ np.linalg.solve(np.eye(length) + curvatures * (A @ At), curvatures * (A @ right_sides))
    )[:, :, 0]
