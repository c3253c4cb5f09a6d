"""Where each weight is its row's times its column's, the rescaled data's SVD is the best fit at any rank."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ..._checks import Array
from ._table import Table

_EPS = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Truncation:
    """The best factor under separable weights, and a floor under the true objective at that rank."""

    factor: Array
    lower_bound: float


def nearest_separable(table: Table) -> tuple[Array, Array]:
    """Row and column weights whose products have the weights' own row and column sums."""
    if table.psd:
        return (table.col_mass / np.sqrt(table.col_mass.sum()),) * 2
    return table.row_mass / table.row_mass.sum(), table.col_mass


def truncate(table: Table, rank: int, rows: Array, cols: Array, tol: float) -> Truncation:
    """Solve with the weights rows[i] * cols[j], which must be 0 only where a row or a column is empty."""
    left, right = np.sqrt(rows)[:, None], np.sqrt(cols)[:, None]
    scaled = table.values if table.psd else table.values - rows @ table.values / rows.sum()
    scaled = left * scaled * right.T
    U, V, tail = _eigen_terms(scaled, rank) if table.psd else _singular_terms(scaled, rank, tol)
    U, V = (np.divide(F, by, out=np.zeros_like(F), where=by > 0) for F, by in ((U, left), (V, right)))
    # The true weights are at least this multiple of the separable ones, and so is the true objective.
    used = np.ix_(table.row_mass > 0, table.col_mass > 0)
    multiple = np.nan_to_num((table.weights / rows[:, None] / cols)[used].min(), posinf=0)
    return Truncation(table.factor(U, V), float(multiple) * tail / 2)


def _singular_terms(matrix: Array, rank: int, tol: float) -> tuple[Array, Array, float]:
    """Factors of the leading terms, and at most the sum of the other singular values' squares."""
    if len(matrix) < matrix.shape[1]:
        V, U, tail = _singular_terms(matrix.T, rank, tol)
        return U, V, tail
    gram, size = matrix.T @ matrix, matrix.shape[1]
    squares, V = scipy.linalg.eigh(gram, subset_by_index=(size - rank, size - 1))
    rounding = 4 * (len(matrix) + rank * (size + 8)) * _EPS * gram.trace()
    tail = gram.trace() - squares.sum() - rounding
    if rounding > tol / 10 * tail:  # the Gram matrix is several times quicker, but has half the digits
        _, values, Vt = np.linalg.svd(matrix, full_matrices=False)
        V, tail = Vt[:rank].T, _least_squares_sum(values[rank:], len(matrix), values[0])
    return matrix @ V, V, float(tail)


def _eigen_terms(matrix: Array, rank: int) -> tuple[Array, Array, float]:
    """Likewise for the nearest PSD matrix, which keeps only positive eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    kept = (values > 0) & (np.arange(len(values)) >= len(values) - rank)
    U = vectors[:, kept] * np.sqrt(values[kept])
    return U, U, _least_squares_sum(values[~kept], len(values), np.abs(values).max())


def _least_squares_sum(values: Array, size: int, largest: float) -> float:
    """The least that their squares can sum to, given the rounding errors of a decomposition."""
    return float(np.sum(np.maximum(np.abs(values) - 4 * (size + 8) * _EPS * largest, 0) ** 2))
