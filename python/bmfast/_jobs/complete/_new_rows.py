"""Rows that the fit never saw: each minimises its own part of the program, with the columns held fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._engine import Solution
from ..._fitting._among_zeros import RowsAmongZeros
from ..._fitting._model import Model
from ..._fitting._rows import Design
from ..._storage._schema import stored
from ._programs import Programs, Recipe, count_penalty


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

    def among_zeros(self, model: Model, recipe: Recipe, used: Array) -> RowsAmongZeros:
        """What `fit_among_zeros` needs. `used` marks the columns that were part of the program."""
        D, is_term = self._design(model, recipe)
        levels = model.intercept + model.col_offsets
        return RowsAmongZeros(used[:, None] * D, self.lam * is_term, self.ridge * ~is_term, levels)

    def fit_among_zeros(
        self, cells: Cells, solver: RowsAmongZeros, recipe: Recipe, prior: Any = 0.0
    ) -> tuple[Array, Array]:
        """`fit_rows` for unlisted zeros under the squared loss, without visiting them."""
        rank, centres = self.basis.shape[1], None
        if isinstance(prior, np.ndarray):
            prior = np.broadcast_to(prior, (cells.shape[0], len(self.basis) + 1))
            terms = prior[:, :-1] @ np.linalg.pinv(self.basis).T
            centres = np.column_stack([terms, prior[:, -1]]) if recipe.offsets else terms
        scales = count_penalty(cells.counts()[0], self.mean_count, recipe.count_weighting)
        found = solver.fit(cells, scales, centres)
        return found[:, :rank] @ self.basis.T, found[:, rank:].sum(axis=1)

    def _design(self, model: Model, recipe: Recipe) -> tuple[Array, Array]:
        """What a row multiplies, and which of its columns are not for the offset."""
        D = np.column_stack([model.V @ self.basis, np.ones((len(model.V), int(recipe.offsets)))])
        return D, np.arange(D.shape[1]) < self.basis.shape[1]

    def fit_rows(self, cells: Cells, model: Model, recipe: Recipe, prior: Any = 0.0) -> tuple[Array, Array]:
        """The rows of U and the offsets of the rows of `cells`, whose values are in the fit's units.

        `prior` is what their features predict: a row of U and then an offset, towards which each is drawn.
        """
        n_rows, rank, (D, is_term) = cells.shape[0], self.basis.shape[1], self._design(model, recipe)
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
