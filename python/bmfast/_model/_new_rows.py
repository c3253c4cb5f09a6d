"""Rows that the fit never saw: each minimises its own part of the program, with the columns held fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array
from .._data._cells import Cells
from .._engine import Solution
from .._storage._schema import stored
from ._model import Model
from ._program import Programs, Recipe, count_penalty
from ._rows import Design


@stored("row penalty")
@dataclass(frozen=True, eq=False)
class RowRule:
    """The penalty on a row. The program's own V is the model's V times `basis`.

    After a fit with weights, `typical_weights` has each column's mean weight, for cells that come with none.
    """

    basis: Array
    lam: float
    ridge: float
    mean_count: float
    typical_weights: Array | None = None

    @classmethod
    def of(cls, programs: Programs, solution: Solution) -> "RowRule":
        own = solution.problem.program.sides.terms(solution.factor[len(solution.U) :])
        basis = solution.V.T @ own / solution.singular_values[:, None]
        if programs.part.transposed:  # U V' is the same in either basis
            basis = np.linalg.pinv(basis).T
        return cls(basis, solution.lam, programs.ridge(solution.lam), programs.mean_row_count)

    def fit_rows(self, cells: Cells, model: Model, recipe: Recipe, prior: Any = 0.0) -> tuple[Array, Array]:
        """The rows of U and the offsets of the rows of `cells`, whose values are in the fit's units.

        `prior` is what their features predict: a row of U and then an offset, towards which each is drawn.
        """
        (n_rows, n_cols), rank = cells.shape, self.basis.shape[1]
        D = np.column_stack([model.V @ self.basis, np.ones((n_cols, int(recipe.offsets)))])
        is_term = np.arange(D.shape[1]) < rank
        design, found = Design(D, np.where(is_term, self.lam, self.ridge)), np.zeros((n_rows, D.shape[1]))
        scales = count_penalty(cells.counts()[0], self.mean_count, recipe.count_weighting)
        levels = model.intercept + model.col_offsets
        prior = np.broadcast_to(prior, (n_rows, len(self.basis) + 1))
        for rows, cols, values, weights in cells.blocks():
            penalties = np.where(is_term, self.lam * scales[rows, None], self.ridge)
            own = levels if cols is None else levels[cols]
            if prior.any():
                expected = Model(prior[:, :-1], model.V, model.intercept, prior[:, -1], model.col_offsets)
                own = (
                    expected.block(rows)
                    if cols is None
                    else expected.at(rows.repeat(cols.shape[1]), cols.ravel()).reshape(cols.shape)
                )
            found[rows] = design.fit(recipe.loss, values, weights, cols, penalties, own)
        return found[:, :rank] @ self.basis.T + prior[:, :-1], found[:, rank:].sum(axis=1) + prior[:, -1]
