"""The linear objective of a semidefinite program."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array, holds_complex, matrix_shape, real_array
from ..operators._adjoint import Adjoint, Stored
from ._factors import inner
from ._function import Evaluation, Facts, Function
from ._low_rank import LowRank, checked_terms, low_rank


def sparse_matrix(matrix: Any, name: str, *, may_be_complex: bool = True) -> sp.coo_array:
    """A user's dense or sparse matrix, as finite entries in double precision. It may share their memory."""
    dtype = complex if may_be_complex and holds_complex(matrix) else float
    if not sp.issparse(matrix):
        matrix = real_array(matrix, name, dtype=dtype)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not of shape {matrix.shape}.")
    entries = sp.coo_array(matrix)
    values = real_array(entries.data, name, finite=False, dtype=dtype)
    for k in np.flatnonzero(~np.isfinite(values))[:1]:
        raise ValueError(f"{name}[{entries.row[k]}, {entries.col[k]}] is {values[k]}, but it must be finite.")
    entries.data = values
    return entries


class LinearObjective(Function):
    """f(X) = <cost, X>, which for complex matrices is Re tr(cost' X).

    Parameters
    ----------
    cost : array, sparse matrix or LowRank
        With a cost of zeros, only the trace or the nuclear norm is minimised.

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.LinearObjective([[1.0, 2.0], [2.0, 1.0]]))
    >>> problem.at([1.0, -1.0]).value
    -2.0
    """

    def __init__(self, cost: Any) -> None:
        terms = checked_terms(cost, "cost") if isinstance(cost, LowRank) else None
        entries = sparse_matrix(terms.rest if terms else cost, "cost")
        self.shape = matrix_shape(entries.shape)
        dense = 8 * entries.nnz > self.shape[0] * self.shape[1]
        self.cost = entries.toarray() if dense else entries.tocsr()
        if terms:
            self.cost = low_rank(terms.factor, terms.weights, entries.tocsr())
        self.matrix, self.has_explicit_cost = Stored(self.cost), terms is None
        self.is_symmetric = (
            self.shape[0] == self.shape[1] and not (entries - entries.conj().T).count_nonzero()
        )
        self.facts = Facts(
            convex=True,
            quadratic=True,
            is_complex=holds_complex(self.cost),
            infimum=-math.inf if terms or entries.data.any() else 0.0,
        )

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Paired(self, U, V)

    def scaled(self, weight: float) -> Function:
        return LinearObjective(weight * self.cost).with_facts(is_complex=self.facts.is_complex)

    def as_complex(self) -> Function:
        return self.with_facts(is_complex=True)


class _Paired(Evaluation):
    function: LinearObjective

    def __init__(self, function: LinearObjective, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self._left = function.matrix.times(V)
        self.value = inner(U, self._left)

    def gradient_matrix(self) -> Adjoint:
        return self.function.matrix

    def gradients(self) -> tuple[Array, Array]:
        same = self.function.is_symmetric and self.U is self.V
        return self._left, self._left if same else self.function.matrix.transpose_times(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        matrix, same = self.function.matrix, self.function.is_symmetric and A is B
        left = matrix.times(B)
        return left, left if same else matrix.transpose_times(A)

    def curvature(self, L: Array, R: Array) -> float:
        return 0.0
