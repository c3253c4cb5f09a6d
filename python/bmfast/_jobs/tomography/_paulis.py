"""Between a Hermitian matrix K and its table of tr(K P) for every Pauli string P.

A string is two masks (z, x), with one bit for each qubit: Z is (1, 0), X is (0, 1) and Y is (1, 1). Its
place in a table is [z, x].
"""

import numpy as np

from ..._checks import Array
from ..._native import kernels, thread_count
from ...operators._adjoint import Symmetric

# A table takes 8 * 4^n bytes, and a proof takes time like 8^n.
MOST_QUBITS = 12
LETTERS = "IXZY"  # at 2 z + x
MATRICES = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]], [[0, -1j], [1j, 0]]])


def numbers(bits: Array) -> Array:
    """Each row of bits as a number, the leftmost being the most significant."""
    total = np.zeros(len(bits), np.int32)
    for column in bits.T:
        total = 2 * total + column
    return total.astype(np.int32, copy=False)


def masks_of(letters: Array) -> Array:
    """The (z, x) of each row of positions in LETTERS."""
    return np.column_stack([numbers(letters >> 1), numbers(letters & 1)])


def table_of(L: Array, R: Array) -> Array:
    """The table of L R*, which must be Hermitian."""
    packed = _as_real((1 - 1j) * L) @ _as_real(R).T  # Re K + Im K
    kernels.pauli.transform(packed, False, thread_count())
    return packed


def mixed(table: Array, mixing: Array) -> Array:
    """The table after a 4 x 4 matrix has acted on each qubit's four letters."""
    for qubit, matrix in enumerate(mixing):
        before, after = 2**qubit, len(table) >> (qubit + 1)
        split = table.reshape(before, 2, after, before, 2, after)
        changed = np.tensordot(matrix.reshape(2, 2, 2, 2), split, ((2, 3), (1, 4)))
        table = np.moveaxis(changed, (0, 1), (1, 4)).reshape(table.shape)
    return np.ascontiguousarray(table)


class PauliSum(Symmetric):
    """The Hermitian matrix sum of table[z, x] P(z, x). It takes the table's memory."""

    def __init__(self, table: Array) -> None:
        super().__init__((len(table), len(table)))
        self.dtype = np.dtype(complex)
        self.spread = float(np.linalg.norm(table.ravel()[1:]))  # the standard deviation of its eigenvalues
        self.magnitude = abs(float(table[0, 0])) + self.spread
        kernels.pauli.transform(table, True, thread_count())
        self.packed = table  # N, of which the matrix is ((1 + i) N + (1 - i) N') / 2

    def times(self, X: Array) -> Array:
        real = _as_real((0.5 + 0.5j) * X)
        return (self.packed @ real).view(complex) - 1j * (self.packed.T @ real).view(complex)

    def dense_cost(self) -> float:
        return 4.0

    def toarray(self) -> Array:
        matrix = np.empty(self.shape, complex)
        np.add(self.packed, self.packed.T, out=matrix.real)
        np.subtract(self.packed, self.packed.T, out=matrix.imag)
        matrix /= 2
        return matrix


def _as_real(block: Array) -> Array:
    return np.ascontiguousarray(block, complex).view(float)
