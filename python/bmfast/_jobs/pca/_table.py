"""Weighted least squares with a mean for each column, and a nuclear norm on the rest."""

from functools import cached_property

import numpy as np

from ..._checks import Array
from ..._engine import Solution
from ..._fitting._model import Model
from ..._native._pieces import filled
from ..._program import PSD, Objective, Pair, Program, Variable
from ..._program._column_means import ColumnMeans
from ..._program._factors import FLOOR_SHARE
from ...operators import Identity

_LEAST_SHARE = 1e-12  # of the total: rounding in the largest column must stay below the floor
_TYPICAL_COLUMN = 0.25  # its quantile, by size


def reciprocals(values: Array) -> Array:
    """With 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


class Table:
    """The data less `center`, which is the columns' weighted means, or 0 for a PSD matrix."""

    def __init__(self, values: Array, weights: Array, *, psd: bool) -> None:
        self.weights, self.psd, self.col_mass = np.ascontiguousarray(weights), psd, weights.sum(axis=0)
        self.center = np.zeros(values.shape[1])
        if not psd:
            sums = np.einsum("ij,ij->j", weights, values)
            np.divide(sums, self.col_mass, out=self.center, where=self.col_mass > 0)
        self.values = filled(
            np.empty(values.shape), lambda k: np.where(weights[k] > 0, values[k] - self.center, 0)
        )
        self.row_mass, self.col_counts = weights.sum(axis=1), np.count_nonzero(weights, axis=0)
        self.typical_weights = self.col_mass / np.maximum(self.col_counts, 1)
        self.col_squares = np.einsum("ij,ij,ij->j", self.weights, self.values, self.values)
        self.f = Objective(Identity(values.shape), self.values, weights=weights)
        self.variable: Variable = (
            PSD(len(values))
            if psd
            else ColumnMeans(self.values, self.weights, self.row_mass, self.col_mass, self.col_squares)
        )

    @property
    def has_gaps(self) -> bool:
        """Apart from empty rows and columns."""
        return bool(self.col_counts.sum() < np.count_nonzero(self.row_mass) * np.count_nonzero(self.col_mass))

    @cached_property
    def variances(self) -> Array:
        """Of each column, under its weights."""
        return self.col_squares / np.where(self.col_mass > 0, self.col_mass, 1)

    @property
    def nearest_separable(self) -> tuple[Array, Array]:
        """Row and column weights whose products have the weights' own row and column sums."""
        if self.psd:
            return (self.col_mass / np.sqrt(self.col_mass.sum()),) * 2
        return self.row_mass / self.row_mass.sum(), self.col_mass

    @cached_property
    def least_multiple(self) -> float:
        """The weights are at least this multiple of the nearest separable ones, and so is the objective."""
        if self.has_gaps:
            return 0.0
        rows, cols = self.nearest_separable
        ratios = self.weights * reciprocals(rows)[:, None] * reciprocals(cols)
        return float(ratios.min(where=self.weights > 0, initial=np.inf))

    def at(self, lam: float) -> Program:
        return Program(self.f, self.variable, lam, floor=None if self.psd else self.floor)

    def model(self, solution: Solution) -> Model:
        """What a solution of one of these programs predicts."""
        shift = self.variable.parts(solution.factor).col_offsets if isinstance(self.variable, Pair) else 0.0
        return Model(solution.U, solution.V, 0.0, np.zeros(len(self.values)), self.center + shift)

    def factor(self, U: Array, V: Array) -> Array:
        """The factor of a low-rank term. Its mean is left for the solver."""
        return U if self.psd else self.variable.checked((U, V))

    @cached_property
    def floor(self) -> float:
        """From a typical column, or fitting one of far larger units would pass for an exact fit of all."""
        each = self.col_squares / 2
        if not each.any():
            return 0.0
        typical = len(each) * np.quantile(each[each > 0], _TYPICAL_COLUMN, method="lower")
        return FLOOR_SHARE * float(np.clip(typical, _LEAST_SHARE * each.sum(), each.sum()))
