"""From unit vectors to a cut: Goemans and Williamson's random hyperplanes, then local search."""

from collections.abc import Callable

import numpy as np

from ..._checks import Array
from ..._program._graph_cost import Edges

_AT_ONCE = 16
_PASSES = 30
_FIRST_ALLOWANCE = 0.4


def best_cut(
    edges: Edges, U: Array, roundings: int, rng: np.random.Generator, stop: Callable[[], bool]
) -> Array:
    """The signs x of the least x' C x found."""
    best, least = np.ones(len(U)), np.inf
    for done in range(0, roundings, _AT_ONCE):
        signs = U @ rng.standard_normal((U.shape[1], min(_AT_ONCE, roundings - done)))
        np.copysign(1.0, signs, out=signs)
        values = np.einsum("ij,ij->j", signs, edges.times(signs))
        if values.min() < least:
            best, least = signs[:, values.argmin()].copy(), values.min()
        if stop():
            break
    # A vertex's field is about its weights' 2-norm, and the allowance falls from a share of that to 0.
    field = np.linalg.norm(edges.edges.data / edges.unit) / np.sqrt(len(U))
    allowances = np.linspace(_FIRST_ALLOWANCE * field, 0, _PASSES)
    candidates = np.array([best, best, np.ones(len(U))])  # the last is the empty cut
    edges.graph.flip_signs(candidates[0], allowances)
    edges.graph.flip_signs(candidates[1], allowances[:0])
    best = candidates[np.einsum("ji,ij->j", candidates, edges.times(candidates.T)).argmin()]
    return (best * best[0]).astype(int)
