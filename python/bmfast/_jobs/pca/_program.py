"""Weighted least squares with a mean for each column, and a nuclear norm on the rest."""

import math
from functools import cached_property

import numpy as np

from ..._checks import Array
from ..._engine import Solution
from ..._model._model import Model
from ..._problems import NuclearProblem, Objective, Offsets, Problem, PSDProblem
from ..._problems._nuclear import NuclearPoint
from ..._problems._problem import FLOOR_SHARE
from ...operators import Identity

_LEAST_SHARE = 1e-12  # of the total: rounding in the largest column must stay below the floor


class CentredProblem(NuclearProblem):
    """The factor's last column holds what the columns' means add to `program.center`."""

    def __init__(self, program: "Program", lam: float) -> None:
        super().__init__(program.f, lam)
        self.program, self._mass = program, np.where(program.col_mass > 0, program.col_mass, 1.0)
        # A ridge only holds an empty column's mean at 0.
        self._with_terms(offsets=Offsets.of(self.shape, None, 1.0 * (program.col_mass == 0)))

    def _at(self, W: Array) -> "CentredPoint":
        return CentredPoint(self, W)

    @cached_property
    def _floor(self) -> float:
        """From a typical column, or fitting one of far larger units would pass for an exact fit of all."""
        each = np.einsum("ij,ij->j", self.program.weighted, self.program.values) / 2
        if not each.any():
            return 0.0
        typical = len(each) * np.quantile(each[each > 0], 0.25, method="lower")
        return FLOOR_SHARE * float(np.clip(typical, _LEAST_SHARE * each.sum(), each.sum()))

    def _canonical(self, W: Array) -> Array:
        """Also centre the scores, and fit the mean exactly, as the bound needs."""
        W = W.copy()
        U, V = self._halves(W)
        shift = self.program.row_share @ U[:, :-1]
        U[:, :-1] -= np.outer(self.program.row_share > 0, shift)
        V[:, -1] += V[:, :-1] @ shift
        W = super()._canonical(W)
        U, V = self._halves(W)
        fitted = np.einsum("jk,jk->j", self.program.weights.T @ U[:, :-1], V[:, :-1])
        V[:, -1] = (self.program.col_sums - fitted) / self._mass
        return W

    def _best_offsets(self, W: Array) -> Array:
        """Here they have a closed form."""
        return self._canonical(W)


class CentredPoint(NuclearPoint):
    problem: CentredProblem

    def _free_minimum(self, share: float) -> float:
        """An optimum's means are those of the data less X, and its X has |X|_* <= objective / lam."""
        problem = self.problem
        if not problem.lam:
            return -math.inf
        sums = np.abs(self._sums[problem.shape[0] :])
        of_data = float(sums @ np.abs(problem.program.col_sums / problem._mass))
        return -share * (of_data + float(np.linalg.norm(sums / problem.lam)) * self.objective)


class Program:
    """The data less `center`, which is the columns' weighted means, or 0 for a PSD matrix."""

    def __init__(self, values: Array, weights: Array, *, psd: bool) -> None:
        self.weights, self.psd, self.col_mass = weights, psd, weights.sum(axis=0)
        self.center = np.zeros(values.shape[1])
        if not psd:
            sums = np.einsum("ij,ij->j", weights, values)
            np.divide(sums, self.col_mass, out=self.center, where=self.col_mass > 0)
        self.values = np.where(weights > 0, values - self.center, 0.0)
        self.weighted = weights * self.values
        self.col_sums = self.weighted.sum(axis=0)
        self.row_mass = weights.sum(axis=1)
        self.row_counts, self.col_counts = (np.count_nonzero(weights, axis=axis) for axis in (1, 0))
        self.row_share = (self.row_mass > 0) / np.count_nonzero(self.row_mass)
        self.f = Objective(Identity(values.shape), self.values, weights=weights)

    def at(self, lam: float) -> Problem:
        return PSDProblem(self.f, lam) if self.psd else CentredProblem(self, lam)

    def model(self, solution: Solution) -> Model:
        """What a solution of this program predicts."""
        rows = len(self.values)
        mean = self.center if self.psd else self.center + solution.factor[rows:, -1]
        return Model(solution.U, solution.V, 0.0, np.zeros(rows), mean)

    def factor(self, U: Array, V: Array) -> Array:
        """The factor of a low-rank term. Its mean is left for the solver."""
        return U if self.psd else np.column_stack([np.vstack([U, V]), np.zeros(len(U) + len(V))])
