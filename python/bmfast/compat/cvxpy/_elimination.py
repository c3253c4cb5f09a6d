"""Sparse Gaussian elimination of a program's free variables, with many pivots in each round."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._checks import Array

_PIVOT_SHARE = 0.1  # of the row's largest candidate: the usual threshold of sparse LU
_CANCELLED = 1e-11  # an entry this far below the terms that made it is taken for rounding error
_SURELY_CANCELLED = 1e-13
_MOST_FILL = 2.0**32


class _Round(NamedTuple):
    rows: Array
    cols: Array
    solved: sp.csr_array  # the pivots' rows, each divided by its pivot
    coupling: sp.csr_array  # the pivots' columns
    pivots: Array


class Elimination:
    """Each row of `matrix` is an affine form, and the first `len(reluctance)` rows must be 0.

    Those equations are solved for as many of the first `unknowns` columns as they hold, which are then
    substituted into every other row. An unknown goes to the least reluctant equation that holds it.

    Attributes
    ----------
    matrix : sparse matrix
        What is left, in the same shape. The equations that were used are empty.
    used : array of bool
        Which equations were used.
    doubtful : array of bool
        The rows that lost an entry which may have been more than rounding error.
    left : array of int
        The unknowns that were not solved for.
    """

    def __init__(self, matrix: sp.csr_array, unknowns: int, reluctance: Array) -> None:
        self._rounds: list[_Round] = []
        self.used, solved_for = np.zeros(len(reluctance), bool), np.zeros(unknowns, bool)
        self.doubtful = np.zeros(matrix.shape[0], bool)
        terms, rng = abs(matrix), np.random.default_rng(0)
        while (candidates := matrix[: len(reluctance), :unknowns].tocoo()).nnz:
            rows, cols, pivots = _independent_pivots(candidates, reluctance, rng)
            solved, coupling = matrix[rows], matrix[:, cols]
            solved.data /= np.repeat(pivots, np.diff(solved.indptr))
            self._rounds.append(_Round(rows, cols, solved, coupling, pivots))
            self.used[rows] = solved_for[cols] = True
            terms = terms + abs(coupling) @ abs(solved)
            matrix = matrix - coupling @ solved
            kept, perhaps = (abs(matrix) > share * terms for share in (_CANCELLED, _SURELY_CANCELLED))
            self.doubtful |= np.diff(perhaps.indptr) > np.diff(kept.indptr)
            matrix = matrix.multiply(kept)
        self.matrix, self.left = matrix, np.flatnonzero(~solved_for)

    def with_unknowns(self, values: Array) -> Array:
        """A value for every column, given one that has 0 for the unknowns that were solved for."""
        values = values.copy()
        for each in reversed(self._rounds):
            values[each.cols] = -(each.solved @ values)
        return values

    def with_multipliers(self, weights: Array) -> Array:
        """Weights for the used rows too, under which the sum of all rows holds no solved unknown."""
        weights = weights.copy()
        for each in reversed(self._rounds):
            weights[each.rows] = -(weights @ each.coupling) / each.pivots
        return weights


def first_alike(matrix: sp.csr_array, *more: Array) -> Array:
    """For each row, the first that equals it, in the matrix and in each of the further columns."""
    rows = sp.hstack([matrix, sp.csr_array(np.column_stack(more))], format="csr") if more else matrix
    rows = rows.sorted_indices()
    probes = rows @ np.random.default_rng(0).standard_normal(rows.shape[1])
    _, first, group = np.unique(probes, return_index=True, return_inverse=True)
    differs = np.diff((rows - rows[first[group]]).indptr) > 0
    return np.where(differs, np.arange(len(probes)), first[group])


def _independent_pivots(
    entries: sp.coo_array, reluctance: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Pivots of little fill (Markowitz's count), none of whose rows holds another's column."""
    (height, width), row, col, size = entries.shape, entries.row, entries.col, np.abs(entries.data)
    fill = (np.bincount(row)[row] - 1.0) * (np.bincount(col)[col] - 1.0)
    price = reluctance[row] * _MOST_FILL + np.minimum(fill, _MOST_FILL - 1)
    stable = np.flatnonzero(size >= -_PIVOT_SHARE * _least(-size, row, height)[row])
    # Within a column, ties go to the first row. Between columns they are broken at random, since a chain of
    # equations in order would otherwise yield one pivot in each round.
    best = stable[price[stable] == _least(price[stable], col[stable], width)[col[stable]]]
    best = best[row[best] == _least(row[best].astype(float), col[best], width)[col[best]]]
    key = np.empty(len(best), float)
    key[np.argsort(price[best] + rng.random(len(best)))] = np.arange(len(best))
    of_row, of_col = _least(key, row[best], height)[row], _least(key, col[best], width)[col]
    clash = (of_row != of_col) & np.isfinite(of_row + of_col)
    beaten = np.zeros(len(best), bool)
    beaten[np.maximum(of_row, of_col)[clash].astype(int)] = True
    best = best[~beaten[key.astype(int)]]
    return row[best], col[best], entries.data[best]


def _least(values: Array, groups: Array, count: int) -> Array:
    least = np.full(count, np.inf)
    np.minimum.at(least, groups, values)
    return least
