"""A semidefinite program as the engine takes it."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._problems import PSDProblem
from ..._problems._constrained import ConstrainedPoint, ConstrainedProblem
from ..._problems._linear import LinearObjective
from ...operators import Entries, Operator
from ...operators._adjoint import Adjoint
from ._program import Program, dense_sizes, eigenvalue_floor

_COLUMNS_AT_ONCE = 8


class Constraints(Operator):
    """It reads only the upper triangle, since a PSD problem symmetrises every gradient."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.cost.shape, len(program.rhs))
        self.cells = Entries(program.rows, program.cols, self.shape)
        self.A, self.transpose = program.A, program.A.T.tocsr()

    def apply(self, U: Array, V: Array) -> Array:
        return self.A @ self.cells.apply(U, V)

    def apply_adjoint(self, z: Array) -> Adjoint:
        return self.cells.apply_adjoint(self.transpose @ z)


class SDPProblem(ConstrainedProblem):
    """The blocks share the factor's columns. What U U' has outside the blocks is never read."""

    _bounded_by = "a trace_bound"

    def __init__(self, program: Program, trace_bound: float | None) -> None:
        # A positive definite cost bounds the trace itself: it is a penalty on the trace, plus a PSD cost.
        lam = max(eigenvalue_floor(program.cost), 0.0)
        f = LinearObjective(program.cost - lam * sp.eye_array(program.size))
        f.infimum = 0.0 if lam else f.infimum
        free = PSDProblem(f, lam, trace_bound=trace_bound)
        super().__init__(free, Constraints(program), program.rhs, inequalities=program.inequalities)
        sizes = dense_sizes(program.blocks)
        starts = np.cumsum(sizes) - sizes
        self.blocks_by_size = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
        self.several_blocks = len(sizes) > 1
        self.cost_diagonal = program.cost.diagonal()
        self._stack_rows(program)

    def _stack_rows(self, program: Program) -> None:
        """Stack the rows that are not 0 of all the constraints' symmetric matrices."""
        A, n = program.A.tocoo(), program.size
        row, col = program.rows[A.col], program.cols[A.col]
        keys, place = np.unique(
            np.tile(A.row.astype(np.int64), 2) * n + np.append(row, col), return_inverse=True
        )
        self.stacked = sp.csr_array(
            (np.tile(A.data / 2, 2), (place, np.append(col, row))), shape=(len(keys), n)
        )
        self.constraint_of, row_of = np.divmod(keys, n)
        self.gather = sp.csr_array((np.ones(len(keys)), (row_of, np.arange(len(keys)))), shape=(n, len(keys)))
        self.diagonals = sp.csr_array((A.data * (row == col), (row, A.row)), shape=(n, A.shape[0]))
        self.diagonals.eliminate_zeros()

    def _at(self, W: Array) -> SDPPoint:
        return SDPPoint(self, W)

    def _canonical(self, W: Array) -> Array:
        """Each block is rotated on its own, so that the width is the largest rank of one, not their sum."""
        if self.several_blocks and W.size:
            packed = np.zeros_like(W)
            for rows in self.blocks_by_size:
                left, values, _ = np.linalg.svd(W[rows], full_matrices=False)
                packed[rows, : values.shape[1]] = left * values[:, None, :]
            W = packed[:, packed.any(axis=0)]
        return super()._canonical(W)


class SDPPoint(ConstrainedPoint):
    problem: SDPProblem

    def _diagonals(self) -> tuple[Array, Array | float]:
        """4 sum of penalty[k] (A[k] U)^2, and twice the slack's diagonal."""
        problem, U = self.problem, self.factor
        weights = 4 * self._evaluation.weights[problem.constraint_of, None]
        stiffness = np.empty_like(U)
        for first in range(0, U.shape[1], _COLUMNS_AT_ONCE):
            part = np.s_[:, first : first + _COLUMNS_AT_ONCE]
            stiffness[part] = problem.gather @ (weights * (problem.stacked @ U[part]) ** 2)
        slack = problem.cost_diagonal - problem.diagonals @ self.multipliers
        return stiffness, np.broadcast_to(2 * np.abs(slack)[:, None], U.shape)
