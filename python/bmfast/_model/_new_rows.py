"""Rows that the fit never saw: each minimises its own part of the program, with the columns held fixed."""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._data._cells import Cells
from .._data._chunks import tally
from .._engine import Solution
from ..losses import Laplace, Loss, Squared
from ..losses._laplace import RoundedLaplace
from ._model import Model
from ._program import Program, Recipe, count_penalty

_NEWTON_STEPS, _HALVINGS = 100, 60
_CONVERGED = 1e-14  # the fall in value that a step promises, over the value
_DAMPING = 1e-12  # of the Hessian's diagonal, which at lam = 0 may be singular


@dataclass(frozen=True, eq=False)
class RowRule:
    """The penalty on a row. The program's own V is the model's V times `basis`."""

    basis: Array
    lam: float
    ridge: float
    mean_count: float

    @classmethod
    def of(cls, program: Program, solution: Solution) -> "RowRule":
        own = solution.factor[len(solution.U) :, : solution.problem._rank(solution.factor)]
        basis = solution.V.T @ own / solution.singular_values[:, None]
        if program.part.transposed:  # U V' is the same in either basis
            basis = np.linalg.pinv(basis).T
        return cls(basis, solution.lam, program.ridge(solution.lam), program.mean_row_count)

    def fit_rows(self, cells: Cells, model: Model, recipe: Recipe) -> tuple[Array, Array]:
        """The rows of U and the offsets of the rows of `cells`, whose values are in the fit's units."""
        (n_rows, n_cols), rank = cells.shape, self.basis.shape[1]
        design = np.column_stack([model.V @ self.basis, np.ones((n_cols, int(recipe.offsets)))])
        levels = model.intercept + model.col_offsets
        ends = np.cumsum(tally(cells.rows, n_rows))
        order = np.lexsort((cells.cols, cells.rows))
        penalty, found = np.full(design.shape[1], self.ridge), np.zeros((n_rows, design.shape[1]))
        U = np.empty((n_rows, len(self.basis)))
        for row, own in zip(range(n_rows), np.split(order, ends[:-1]), strict=False):
            cols, y = cells.cols[own], cells.values[own].astype(np.float64)
            weights = np.ones(len(own)) if cells.weights is None else cells.weights[own]
            if recipe.unlisted_zero:
                whole = np.repeat([[0.0], [1.0]], n_cols, axis=1)
                whole[:, cols] = y, weights
                cols = np.flatnonzero(whole[1])
                y, weights = whole[:, cols]
            penalty[:rank] = self.lam * count_penalty(
                np.array(len(cols)), self.mean_count, recipe.count_weighting
            )
            with np.errstate(all="ignore"):  # a trial step may overflow; its value says so
                for loss in _stages(recipe.loss, y - levels[cols]):
                    found[row] = newton(design[cols], levels[cols], y, weights, penalty, loss, found[row])
            U[row] = self.basis @ found[row, :rank]
        return U, found[:, rank:].sum(axis=1)


def _stages(loss: Loss, residuals: Array) -> list[Loss]:
    """The loss, or if it has a kink, ever less rounded forms of it."""
    if not isinstance(loss, Laplace):
        return [loss]
    size = float(np.abs(residuals).max(initial=0)) or 1.0
    return [RoundedLaplace(loss.scale, size * 0.1**power) for power in range(8)]


def newton(
    A: Array, levels: Array, y: Array, weights: Array, penalty: Array, loss: Loss, start: Array | None = None
) -> Array:
    """The u that minimises sum(weights * loss(levels + A u, y)) + sum(penalty * u^2) / 2."""

    def terms(u: Array) -> tuple[float, Array, Array]:
        values, first, second = loss.terms(levels + A @ u, y)
        return float(weights @ values + penalty @ u**2 / 2), weights * first, weights * second

    u = np.zeros(A.shape[1]) if start is None else start
    if not A.size:
        return u
    value, first, second = terms(u)
    if not np.isfinite(value):
        raise ValueError(
            f"A new row cannot be fitted: at the columns' offsets, its {loss.name} loss is not finite."
        )
    for _ in range(_NEWTON_STEPS):
        gradient, hessian = first @ A + penalty * u, (A.T * np.maximum(second, 0)) @ A
        diagonal = hessian.diagonal() * (1 + _DAMPING) + penalty
        np.fill_diagonal(hessian, np.where(diagonal > 0, diagonal, 1))
        step = np.linalg.solve(hessian, gradient)
        promised = float(gradient @ step)
        if type(loss) is Squared or promised <= _CONVERGED * value:
            return u - step
        for length in 0.5 ** np.arange(_HALVINGS):
            trial = terms(u - length * step)
            if trial[0] <= value - length * promised / 4:
                break
        else:
            break
        u, (value, first, second) = u - length * step, trial
    return u
