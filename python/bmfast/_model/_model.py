"""The fitted numbers, and their value at cells and on whole rows."""

from dataclasses import dataclass, replace

import numpy as np

from .._data._labels import UNKNOWN
from .._engine import Solution
from .._native._pieces import filled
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

        def values(part: slice) -> np.ndarray:
            i, j = rows[part], cols[part]
            row_known, col_known = i != UNKNOWN, j != UNKNOWN
            terms = np.einsum("kr,kr->k", self.U.take(i, axis=0), self.V.take(j, axis=0)) * (
                row_known & col_known
            )
            terms += self.row_offsets[i] * row_known + self.col_offsets[j] * col_known
            return self.intercept + terms

        return filled(np.empty(len(rows)), values, 1 + self.U.shape[1] // 2)

    def lines(self, side: int) -> np.ndarray:
        """U (side 0) or V (1), with the offsets as a last column."""
        return np.column_stack([self.V, self.col_offsets] if side else [self.U, self.row_offsets])

    def with_lines(self, side: int, lines: np.ndarray) -> "Model":
        factor, offsets = lines[:, :-1].copy(), lines[:, -1].copy()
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
    return replace(solution, U=U @ (Tu * signs), V=V @ (Tv * signs), singular_values=values)
