"""A Hermitian program as a real one with the same constraints, multipliers, trace and optimum.

Each row of a complex block becomes two, so that X = P Z P' for a real Z, where P has (1, i) in that row. The
real factor W is then just the two parts of U = P W, and <A, X> is <Re(P' A P), Z>.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from ..._checks import Array
from ..._program import PSD
from ..._program._low_rank import LowRank, low_rank
from ...operators import Operator
from ...operators._embedding import RealForm, real_view
from ._data import dense_sizes
from ._inputs import Statement


class Lift:
    """Blocks whose data is real stay as they are, since their imaginary parts would play no part."""

    def __init__(self, stated: Statement) -> None:
        self._stated, sizes = stated, dense_sizes(stated.blocks)
        owners, is_complex = np.repeat(np.arange(len(sizes)), sizes), np.zeros(len(sizes), bool)
        for rows, values in (stated.cost.row, stated.cost.data), (stated.row, stated.value):
            is_complex[owners[rows[values.imag != 0]]] = True
        for matrix in filter(None, (stated.cost_terms, *stated.terms.values())):
            is_complex[owners[matrix.factor.imag.any(axis=1)]] = True
        self._copies = np.where(is_complex & (sizes > 1), 2, 1)[owners]
        self._first, self.size = np.cumsum(self._copies) - self._copies, int(self._copies.sum())
        self._rows = np.repeat(np.arange(len(owners)), self._copies)
        phases = np.where(np.arange(self.size) == self._first[self._rows], 1, 1j)
        self.P = sp.csr_array((phases, (self._rows, np.arange(self.size))))
        self._spread = sp.csr_array(sp.diags_array(self._copies[self._rows] ** -0.5) @ self.P.conj().T)

    def statement(self) -> Statement:
        """The real one."""
        stated, cost = self._stated, self._stated.cost
        _, *cells, values = self._entries(cost.row, cost.row, cost.col, cost.data)
        starts = np.cumsum(np.abs(stated.blocks)) - np.abs(stated.blocks)
        index, row, col, value = self._entries(stated.index, stated.row, stated.col, stated.value)
        return Statement(
            sp.coo_array((values, tuple(cells)), shape=(self.size, self.size)),
            stated.cost_terms and self._terms(stated.cost_terms),
            index,
            row,
            col,
            value,
            {k: self._terms(matrix) for k, matrix in stated.terms.items()},
            stated.rhs,
            stated.inequalities,
            tuple((stated.blocks * self._copies[starts]).tolist()),
        )

    def _entries(self, index: Array, row: Array, col: Array, value: Array) -> list[Array]:
        """a + i b becomes [[a, -b], [b, a]] in a complex block."""
        is_doubled, row, col = self._copies[row] == 2, self._first[row], self._first[col]
        parts = [(index, row, col, value.real)]
        for down, right, part in (1, 1, value.real), (1, 0, value.imag), (0, 1, -value.imag):
            parts.append(tuple(each[is_doubled] for each in (index, row + down, col + right, part)))
        entries = [np.concatenate(each) for each in zip(*parts, strict=True)]
        return [each[entries[-1] != 0] for each in entries]

    def _terms(self, matrix: LowRank) -> LowRank:
        factor = real_view(self.P.conj().T @ matrix.factor)
        used = factor.any(axis=0)
        return low_rank(factor[:, used], np.repeat(matrix.weights, 2)[used], sp.csr_array((self.size,) * 2))

    def wide(self, factor: Any) -> Array:
        """A real factor for a user's. It spans both real directions of each column, as a proof prefers."""
        return real_view(self._spread @ self._checked(factor))

    def narrow(self, factor: Any) -> Array:
        """Another, with no more columns in a complex block than the user's has."""
        image = self.P.conj().T @ self._checked(factor)
        W = np.hstack([image.real, image.imag * (self._copies[self._rows, None] == 1)])
        return W.compress(W.any(axis=0), axis=1)

    def _checked(self, factor: Any) -> Array:
        return PSD(self.P.shape[0], dtype=np.complex128).checked(factor)

    def lowered(self, W: Array) -> Array:
        """U, with each block's columns orthogonal and of falling size."""
        U, sizes = self.P @ W, dense_sizes(self._stated.blocks)
        packed, starts = np.zeros_like(U), np.cumsum(sizes) - sizes
        for size in np.unique(sizes) if U.size else ():
            rows = starts[sizes == size, None] + np.arange(size)
            left, values, _ = np.linalg.svd(U[rows], full_matrices=False)
            packed[rows, : values.shape[1]] = left * values[:, None, :]
        return packed.compress(packed.any(axis=0), axis=1)

    def on_hermitian(self, operator: Operator) -> Operator:
        """An operator on Z, as one on X."""
        return _OnHermitian(operator, self._spread)


class _OnHermitian(Operator):
    is_complex = True

    def __init__(self, operator: Operator, spread: sp.csr_array) -> None:
        super().__init__((spread.shape[1], spread.shape[1]), operator.size)
        self._form, self._spread = RealForm(operator), spread

    def apply(self, U: Array, V: Array) -> Array:
        return self._form.real_part(self._spread @ U, self._spread @ V)

    def apply_adjoint(self, z: Array) -> Any:
        spread = aslinearoperator(self._spread)
        return spread.H @ self._form.apply_adjoint(z) @ spread
