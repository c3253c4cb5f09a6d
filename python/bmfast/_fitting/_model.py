"""The fitted numbers, and their value at cells and on whole rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._data._labels import UNKNOWN
from .._engine import Solution
from .._native._tall import paired_rows, times
from .._program._factors import balancing, standard_signs, triangular_root
from .._storage._schema import stored


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    """intercept + row_offsets[i] + col_offsets[j] + U[i] @ V[j], in the fit's units."""

    U: np.ndarray
    V: np.ndarray
    intercept: float
    row_offsets: np.ndarray
    col_offsets: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The value at each cell. An UNKNOWN row or column adds nothing."""
        return self.intercept + paired_rows(self.U, self.V, self.row_offsets, self.col_offsets, rows, cols)

    def vectors(self, side: int) -> np.ndarray:
        """U (side 0) or V (1), with the offsets as a last column."""
        return np.column_stack([self.V, self.col_offsets] if side else [self.U, self.row_offsets])

    def with_vectors(self, side: int, vectors: np.ndarray) -> "Model":
        factor, offsets = vectors[:, :-1].copy(), vectors[:, -1].copy()
        return (
            replace(self, V=factor, col_offsets=offsets)
            if side
            else replace(self, U=factor, row_offsets=offsets)
        )

    def block(self, rows: np.ndarray) -> np.ndarray:
        """Whole rows."""
        known = (rows != UNKNOWN)[:, None]
        values = (self.U[rows] * known) @ self.V.T
        values += self.row_offsets[rows, None] * known
        values += self.intercept + self.col_offsets
        return values


def with_factors(solution: Solution, U: np.ndarray, V: np.ndarray) -> Solution:
    """The solution with U V' as its low-rank term, in the standard form."""
    Tu, Tv, values = balancing(triangular_root(U), triangular_root(V))
    signs = standard_signs(V @ Tv)
    return replace(solution, U=times(U, Tu * signs), V=times(V, Tv * signs), singular_values=values)
