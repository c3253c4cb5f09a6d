"""Where each weight is its row's times its column's, the rescaled data's SVD is the best fit at any rank."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ..._checks import Array
from ._table import Table, reciprocals

_EPS = np.finfo(float).eps
# Spectra have an evenness near 0.9, and their SVD led to the same minimum as growing the rank. Tables of
# pollutants, below 0.55, and tables with a tenth missing often led to another.
_LEAST_EVENNESS, _MOST_GAPS = 0.8, 0.02
# The SVD takes a gap for its column's mean. Above this share of the tail, that error gets terms of its own.
_MOST_FILL_ERROR = 1 / 3


@dataclass(frozen=True, eq=False)
class Truncation:
    """The best factor under separable weights, and a floor under its chi squared with those weights."""

    factor: Array
    tail: float


def nearest_separable(table: Table) -> tuple[Array, Array]:
    """Row and column weights whose products have the weights' own row and column sums."""
    if table.psd:
        return (table.col_mass / np.sqrt(table.col_mass.sum()),) * 2
    return table.row_mass / table.row_mass.sum(), table.col_mass


def is_good_start(table: Table, truncation: Truncation) -> bool:
    """Whether gaps matter little, and the weights are nearly separable.

    Their evenness is the squared mean of their ratios to the separable ones, over the mean square.
    """
    rows, cols = map(reciprocals, nearest_separable(table))
    cells = np.count_nonzero(rows) * np.count_nonzero(cols)
    gaps = 1 - table.col_counts.sum() / cells
    if gaps > _MOST_GAPS or gaps * table.col_squares.sum() > _MOST_FILL_ERROR * truncation.tail:
        return False
    ratios = table.weights * cols
    squares = np.einsum("ij,ij->i", ratios, ratios) @ rows**2
    return bool((rows @ ratios).sum() ** 2 > _LEAST_EVENNESS * cells * squares)


def truncate(table: Table, rank: int, rows: Array, cols: Array, tol: float) -> Truncation:
    """Solve with the weights rows[i] * cols[j], which must be 0 only where a row or a column is empty."""
    left, right = np.sqrt(rows)[:, None], np.sqrt(cols)[:, None]
    scaled = table.values - (0.0 if table.psd else rows @ table.values / rows.sum())
    scaled *= left
    scaled *= right.T
    U, V, tail = _eigen_terms(scaled, rank) if table.psd else _singular_terms(scaled, rank, tol)
    return Truncation(table.factor(U * reciprocals(left), V * reciprocals(right)), tail)


def least_multiple(table: Table) -> float:
    """The weights are at least this multiple of the nearest separable ones, and so is the objective."""
    if table.has_gaps:
        return 0.0
    rows, cols = nearest_separable(table)
    ratios = table.weights * reciprocals(rows)[:, None] * reciprocals(cols)
    return float(ratios.min(where=table.weights > 0, initial=np.inf))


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
