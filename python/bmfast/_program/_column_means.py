"""The variable for weighted least squares on a whole matrix, with an unpenalised mean for each column."""

import math

import numpy as np

from .._checks import Array
from ._function import Evaluation
from ._pair import Pair, Side


class ColumnMeans(Pair):
    """The columns' offsets are the means. The values are finite even where they have no weight.

    A row's or a column's mass is the sum of its weights, and `col_squares` sums weights * values^2.
    """

    fits_offsets = True

    def __init__(
        self, values: Array, weights: Array, row_mass: Array, col_mass: Array, col_squares: Array
    ) -> None:
        self.values, self.weights, self.sums = values, weights, np.einsum("ij,ij->j", weights, values)
        self.row_mass, self.col_mass, self.col_squares = row_mass, col_mass, col_squares
        self.row_counts, self.col_counts = (np.count_nonzero(weights, axis=axis) for axis in (1, 0))
        self.row_share = (self.row_mass > 0) / np.count_nonzero(self.row_mass)
        self._divisor = np.where(self.col_mass > 0, self.col_mass, 1.0)
        # A ridge only holds an empty column's mean at 0.
        super().__init__(Side(len(weights)), Side(len(self.sums), ridge=1.0 * (self.col_mass == 0)))

    def canonical(self, W: Array) -> Array:
        """Also centre the scores, and fit the means exactly, as the bound needs."""
        W = W.copy()
        U, V = self.halves(W)
        shift = self.row_share @ U[:, :-1]
        U[:, :-1] -= np.outer(self.row_share > 0, shift)
        W = super().canonical(W)
        U, V = self.halves(W)
        fitted = np.einsum("jk,jk->j", self.weights.T @ U[:, :-1], V[:, :-1])
        V[:, -1] = (self.sums - fitted) / self._divisor
        return W

    def offsets_minimum(self, evaluation: Evaluation, share: float, objective: float, lam: float) -> float:
        """An optimum's means are those of the data less X, and its X has |X|_* <= objective / lam."""
        if not lam:
            return -math.inf
        [(_, _, sums)] = self.offset_sums(evaluation)
        of_data = float(np.abs(sums) @ np.abs(self.sums / self._divisor))
        return -share * (of_data + float(np.linalg.norm(sums / lam)) * objective)
