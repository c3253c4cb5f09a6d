"""How far X is from every matrix that meets the constraints.

Nearly dependent constraints can all hold to many digits at a point that is far from any such matrix, and
whose objective is far below the optimum.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import as_adjoint
from ._factors import as_reals, from_reals
from ._sparse_constraints import gram_solve

# Constraints that are dependent to twelve digits count as redundant.
_LSQR = {"atol": 1e-13, "conlim": 1e13, "iter_lim": 300}
_ROUNDING = 1e-14  # of a residual, beside its constraint's size
_ALL_IS_NEAR = 3  # times the violations' norm, which is the distance for orthogonal constraints
# With more columns than this, an operator is sketched from the right. The sketch has at least the second
# number of columns, and the third number of entries for each constraint.
_WIDEST_EXACT, _NARROWEST_SKETCH, _ENTRIES_PER_CONSTRAINT = 256, 64, 4


def as_rows(operator: Operator, *, symmetric: bool) -> LinearOperator:
    """A matrix whose rows have the inner products of the operator's matrices, or nearly so if it is wide."""
    if not symmetric and (stored := operator.stored_rows()) is not None:
        return aslinearoperator(stored)
    rows, cols = operator.shape
    width = max(_NARROWEST_SKETCH, _ENTRIES_PER_CONSTRAINT * operator.size // rows)
    if cols <= max(_WIDEST_EXACT, width):
        right = np.eye(cols)
    else:
        right = np.random.default_rng(0).standard_normal((cols, width)) / math.sqrt(width)

    block = np.empty((rows, right.shape[1]), complex if operator.is_complex else float)

    def measure(flat: Array) -> Array:
        left = from_reals(flat, block)
        image = operator.apply(left, right)
        return (image + operator.apply(right, left)) / 2 if symmetric else image

    def combine(z: Array) -> Array:
        G = as_adjoint(operator.apply_adjoint(np.ascontiguousarray(z)))
        return as_reals((G.symmetric_part() if symmetric else G).times(right).astype(block.dtype, copy=False))

    return LinearOperator((operator.size, as_reals(block).size), measure, combine, dtype=float)


def distance_floor(rows: Any, norms: Array, residual: Array, sizes: Array, inequalities: Array) -> float:
    """A lower bound on the Frobenius distance from an X with this residual to every feasible Y.

    For any w that is at least 0 on the inequalities, w' residual <= <sum of w[k] A[k], X - Y>. The w tried
    belongs to the shortest step that meets the constraints which are violated, or as good as. The result is
    0 where the violations themselves show the distance.
    """
    misfits = residual / norms
    worst = np.where(inequalities, misfits, np.abs(misfits)).max(initial=0)
    if not worst > 0:
        return 0.0
    near = misfits >= -worst
    scales, misfits, noise = near / norms, near * misfits, _ROUNDING * near * sizes / norms
    transpose, length, w = rows.T, float(np.linalg.norm(misfits)), np.zeros(len(near))
    unit = LinearOperator(
        rows.shape, lambda x: scales * (rows @ x), lambda z: transpose @ (scales * z), dtype=float
    )
    is_dense = isinstance(rows, np.ndarray)
    if is_dense and (exact := gram_solve(scales[near, None] * rows[near], misfits[near])) is not None:
        w[near] = exact
        step = unit.rmatvec(w)
    else:
        step = lsqr(unit, misfits, btol=float(np.linalg.norm(noise)) / length, **_LSQR)[0]
    if np.linalg.norm(step) <= _ALL_IS_NEAR * length:
        return 0.0
    w = w if w.any() else lsqr(unit.T, step, btol=_ROUNDING, **_LSQR)[0]
    w[inequalities & (w < 0)] = 0
    excess = w @ misfits - np.abs(w) @ noise
    return float(excess / np.linalg.norm(unit.rmatvec(w))) if excess > 0 else 0.0
