"""A semidefinite program as the loop takes it."""

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._program import Program, Tied
from ..._program._linear import LinearObjective
from ..._program._multipliers import constrained
from ...operators import Entries, Operator
from ...operators._adjoint import Adjoint
from ._data import Data, dense_sizes, eigenvalue_floor

_COLUMNS_AT_ONCE = 8


def program_of_data(data: Data, trace_bound: float | None) -> Program:
    """The blocks share the factor's columns. What U U' has outside the blocks is never read."""
    # A positive definite cost bounds the trace itself: it is a penalty on the trace, plus a PSD cost.
    lam = max(eigenvalue_floor(data.cost), 0.0)
    f = LinearObjective(data.cost - lam * sp.eye_array(data.size))
    f.infimum = 0.0 if lam else f.infimum
    sizes = dense_sizes(data.blocks)
    starts = np.cumsum(sizes) - sizes
    blocks = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
    free = Program(f, Tied(data.size, blocks=blocks if len(sizes) > 1 else ()), lam, trace_bound=trace_bound)
    return constrained(free, _Constraints(data), data.rhs, data.inequalities, diagonals=_Diagonals(data))


class _Constraints(Operator):
    """It reads only the upper triangle, since a PSD program symmetrises every gradient."""

    def __init__(self, data: Data) -> None:
        super().__init__(data.cost.shape, len(data.rhs))
        self.cells = Entries(data.rows, data.cols, self.shape)
        self.A, self.transpose = data.A, data.A.T.tocsr()

    def apply(self, U: Array, V: Array) -> Array:
        return self.A @ self.cells.apply(U, V)

    def apply_adjoint(self, z: Array) -> Adjoint:
        return self.cells.apply_adjoint(self.transpose @ z)


class _Diagonals:
    """It stacks the rows that are not 0 of all the constraints' symmetric matrices."""

    def __init__(self, data: Data) -> None:
        A, n = data.A.tocoo(), data.size
        row, col = data.rows[A.col], data.cols[A.col]
        keys = np.tile(A.row.astype(np.int64), 2) * n + np.append(row, col)
        keys, place = np.unique(keys, return_inverse=True)
        halves = np.tile(A.data / 2, 2)
        self.stacked = sp.csr_array((halves, (place, np.append(col, row))), shape=(len(keys), n))
        self.constraint_of, row_of = np.divmod(keys, n)
        self.gather = sp.csr_array((np.ones(len(keys)), (row_of, np.arange(len(keys)))), shape=(n, len(keys)))
        self.diagonals = sp.csr_array((A.data * (row == col), (row, A.row)), shape=(n, A.shape[0]))
        self.diagonals.eliminate_zeros()
        self.cost_diagonal = data.cost.diagonal()

    def of_penalties(self, U: Array, weights: Array) -> Array:
        """Twice the sum of weights[k] (A[k] U)^2."""
        each, total = 2 * weights[self.constraint_of, None], np.empty_like(U)
        for first in range(0, U.shape[1], _COLUMNS_AT_ONCE):
            part = np.s_[:, first : first + _COLUMNS_AT_ONCE]
            total[part] = self.gather @ (each * (self.stacked @ U[part]) ** 2)
        return total

    def of_slack(self, multipliers: Array) -> Array:
        return np.abs(self.cost_diagonal - self.diagonals @ multipliers)[:, None]
