"""Exact weighted least squares for every row at once."""

import numpy as np

from ..._checks import Array
from ..._problems._factors import triangular_root
from ..complete._chunks import chunks

# Of a row's mean curvature. It settles the directions that the row's cells leave free.
_DAMPING = 1e-11


def solve_rows(
    weights: Array, pulls: Array, design: Array, mass: Array, penalty: Array, start: Array | None = None
) -> tuple[Array, float]:
    """For each row i, the u that minimises u' (D' diag(weights[i]) D + diag(penalty)) u / 2 - pulls[i] @ u.

    `mass` is the typical weight of each row of the design D. Also returns the decrement: twice the total fall
    from `start`.
    """
    size = design.shape[1]
    found, decrement = np.zeros_like(pulls), 0.0
    if size == 0:
        return found, decrement
    # In this basis a typical row's Hessian is the identity, however many orders of magnitude `mass` spans.
    root = triangular_root(np.vstack([np.sqrt(mass)[:, None] * design, np.diag(np.sqrt(penalty))]))
    lengths = np.linalg.norm(root, axis=0)
    root += np.diag(np.copysign(np.where(lengths > 0, 1e-14 * lengths, 1), root.diagonal()))
    basis = np.linalg.inv(root)
    whitened, ridge = design @ basis, (basis.T * penalty) @ basis
    upper = np.triu_indices(size)
    places = np.empty((size, size), dtype=np.intp)
    places[upper] = places.T[upper] = np.arange(len(upper[0]))

    packed = np.zeros((len(weights), len(upper[0])))
    for part in chunks(len(design), len(upper[0])):
        packed += weights[:, part] @ (whitened[part, upper[0]] * whitened[part, upper[1]])
    for part in chunks(len(weights), size * size):
        hessians = packed[part].take(places, axis=1) + ridge
        begun = np.zeros_like(found[part]) if start is None else start[part] @ root.T
        descent = pulls[part] @ basis - np.einsum("ikl,il->ik", hessians, begun)
        diagonals = np.einsum("ikk->ik", hessians)
        damping = _DAMPING * diagonals.mean(axis=1, keepdims=True)
        diagonals += np.where(damping > 0, damping, 1)
        step = np.linalg.solve(hessians, descent[..., None])[..., 0]
        found[part], decrement = (begun + step) @ basis.T, decrement + float(np.vdot(step, descent))
    return found, decrement
