"""Exact weighted least squares for every row at once."""

import functools

import numpy as np

from ..._checks import Array
from ..._data._chunks import chunks
from ..._native import kernels, thread_count
from ..._problems._factors import triangular_root

# Of a row's mean curvature. It holds still the directions that the row's cells leave free.
_DAMPING = 1e-11
_triangle = functools.cache(np.tril_indices)


def solve_rows(
    weights: Array, pulls: Array, design: Array, mass: Array, penalty: Array, start: Array | None = None
) -> tuple[Array, float]:
    """For each row i, the u that minimises u' (D' diag(weights[i]) D + diag(penalty)) u / 2 - pulls[i] @ u.

    `mass` is the typical weight of each row of the design D. Also returns the decrement: twice the total fall
    from `start`.
    """
    size = design.shape[1]
    found, decrement = np.empty_like(pulls), 0.0
    if size == 0:
        return found, decrement
    # In this basis a typical row's Hessian is the identity, however many orders of magnitude `mass` spans.
    root = triangular_root(np.vstack([np.sqrt(mass)[:, None] * design, np.diag(np.sqrt(penalty))]))
    lengths = np.linalg.norm(root, axis=0)
    root += np.diag(np.copysign(np.where(lengths > 0, 1e-14 * lengths, 1), root.diagonal()))
    basis, (left, right) = np.linalg.inv(root).T, _triangle(size)
    whitened, ridge = basis @ design.T, ((basis * penalty) @ basis.T)[left, right]

    for rows in chunks(len(weights), len(left)):
        products = (
            (whitened[left, cols] * whitened[right, cols]) @ weights[rows, cols].T
            for cols in chunks(len(design), len(left))
        )
        x = np.zeros((size, rows.stop - rows.start)) if start is None else root @ start[rows].T
        decrement += kernels.cholesky.newton_steps(
            functools.reduce(np.add, products), ridge, basis @ pulls[rows].T, _DAMPING, x, thread_count()
        )
        found[rows] = x.T @ basis
    return found, decrement
