"""Minimise f(X) + lam tr X over positive semidefinite X = U U'."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import Array, real_matrix
from ._factors import orthogonal_columns, standard_signs
from ._function import Function
from ._problem import Point, Problem
from ._slack import Slack, SymmetricSlack


class PSDProblem(Problem):
    """Minimise f(X) + lam tr X over positive semidefinite X, as X = U U'.

    Parameters
    ----------
    f : Objective or CustomObjective
        A function of a square matrix.
    lam : float
    trace_bound : float, optional
        Your promise that some optimum has at most this trace. It is not enforced, and a certificate that
        needs it is only as true as it is. Give it when lam is 0 and the fit cannot be exact.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, -1.0]])
    >>> fit = bm.solve(bm.PSDProblem(f))
    >>> fit.rank, round(fit.objective, 3), fit.certified
    (1, 0.5, True)
    """

    def __init__(self, f: Function, lam: float = 0.0, *, trace_bound: float | None = None) -> None:
        super().__init__(f, lam, trace_bound)
        if f.shape[0] != f.shape[1]:
            raise ValueError(f"A PSD matrix is square, but f takes {f.shape}. Use NuclearProblem.")
        self.size = f.shape[0]

    def _at(self, W: Array) -> Point:
        return PSDPoint(self, W)

    def _as_factor(self, factor: Any) -> Array:
        if isinstance(factor, tuple) and len(factor) == 2 and np.ndim(factor[0]) > 0:
            if not np.array_equal(*factor):
                raise ValueError("A PSD problem has one factor, but U and V of the pair differ.")
            factor = factor[0]
        return real_matrix(factor, "The factor", self.size).copy()

    def _canonical(self, W: Array) -> Array:
        return orthogonal_columns(W)

    def _low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        U = W * standard_signs(W)
        return U, U, np.linalg.norm(U, axis=0) ** 2


class PSDPoint(Point):
    def __init__(self, problem: Problem, U: Array) -> None:
        self.problem, self.factor = problem, U
        self._evaluation = problem.f.at(U, U)
        self._trace = float(np.vdot(U, U))
        self.value = self._evaluation.value + problem.lam * self._trace

    def _gradient(self) -> Array:
        return np.add(*self._evaluation.gradients()) + 2 * self.problem.lam * self.factor

    def _hessian_vector(self, D: Array) -> Array:
        return np.add(*self._evaluation.hessian_vector(D, D)) + 2 * self.problem.lam * D

    def _hessian_form(self, D: Array) -> float:
        return self._evaluation.hessian_form(D, D) + 2 * self.problem.lam * float(np.vdot(D, D))

    def _curvature(self, columns: Array) -> float:
        return self._evaluation.curvature(columns, columns)

    def _diagonals(self) -> tuple[Array, Array | float]:
        return np.add(*self._evaluation.diagonal()), 2 * self.problem.lam

    def _slack(self) -> Slack:
        return SymmetricSlack(self._evaluation.gradient_matrix(), self.problem.lam, self.factor)
