"""Sketch a layout, bring it down to `dim` dimensions, and lower its stress: the weighted squared errors.

None of this is convex, and it proves nothing.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.csgraph import dijkstra

from ..._checks import Array
from ._graph import Graph, Whitening

_LANDMARKS = 24
# A fold can open through a spare dimension, so those are flattened by degrees, under these penalties.
SPARE_DIMENSIONS = 3
_PENALTIES = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
_STAGE_ITERATIONS = 40
_MOST_ITERATIONS = 2000
# SciPy's test of progress is relative only above 1, so the stress of a collapsed layout is scaled to this.
_COLLAPSED_STRESS = 1e10


def sketch(graph: Graph, width: int, rng: np.random.Generator) -> Array:
    """Rough positions in `width` dimensions, of falling importance and none quite flat.

    They come from classical scaling of shortest paths from landmarks (de Silva and Tenenbaum, 2004).
    """
    nearest, landmarks, squares = np.full(graph.size, np.inf), [], []
    for _ in range(min(max(_LANDMARKS, 2 * width), max(map(len, graph.members)))):
        # One landmark in each component, as far as can be from its earlier ones.
        landmarks.append([points[np.argmax(nearest[points])] for points in graph.members])
        paths = dijkstra(graph.lengths, indices=landmarks[-1], min_only=True)
        nearest = np.minimum(nearest, paths)
        squares.append(paths**2)
    table = np.column_stack(squares)
    positions = 0.05 * graph.distances.mean() * rng.standard_normal((graph.size, width))
    for points, chosen in zip(graph.members, np.transpose(landmarks), strict=True):
        if len(points) == 1:
            continue
        products = (table[chosen].mean(axis=0) - table[points]) / 2
        products -= products.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(products[np.searchsorted(points, chosen)])
        kept = np.flatnonzero(values > max(1e-9 * values[-1], 0))[::-1][:width]
        positions[points, : len(kept)] += products @ (vectors[:, kept] / np.sqrt(values[kept]))
    return positions


def errors(graph: Graph, positions: Array) -> Array:
    return np.linalg.norm(graph.incidence @ positions, axis=1) - graph.distances


def principal(graph: Graph, positions: Array, width: int) -> Array:
    """Each component, centred, along its `width` longest axes."""
    centred, turned = graph.centred(positions), np.zeros((graph.size, width))
    for points in graph.members:
        if len(points) > 1 and positions.size:
            axes = np.linalg.svd(centred[points], full_matrices=False)[2][:width]
            along = centred[points] @ axes.T
            farthest = along[np.abs(along).argmax(axis=0), np.arange(len(axes))]
            turned[points, : len(axes)] = np.where(farthest < 0, -along, along)
    return turned


def flatten(whitening: Whitening, positions: Array, dim: int, should_stop: Callable[[], bool]) -> Array:
    """Project onto the leading axes, flattening the next few by degrees, and refine."""
    width = min(max(positions.shape[1], dim), dim + SPARE_DIMENSIONS)
    positions = principal(whitening.graph, positions, width)
    for penalty in _PENALTIES if width > dim else ():
        positions = refine(whitening, positions, should_stop, dim=dim, penalty=penalty)
    return refine(whitening, positions[:, :dim], should_stop)


def refine(
    whitening: Whitening,
    start: Array,
    should_stop: Callable[[], bool],
    *,
    dim: int = 0,
    penalty: float = 0.0,
) -> Array:
    """Minimise the stress, plus `penalty` times the weighted squared lengths of the pairs beyond `dim`."""
    graph, shape = whitening.graph, (whitening.size, start.shape[1])
    if not whitening.size or should_stop():
        return start
    unit = math.sqrt(graph.weights @ graph.distances**2 / _COLLAPSED_STRESS)
    origin, distances = start / unit, graph.distances / unit
    penalties = np.where(np.arange(shape[1]) >= dim, penalty, 0.0)
    gather = graph.incidence.T.multiply(graph.weights).tocsr()
    # In these coordinates the penalised term is a plain sum of squares.
    offset = whitening.transpose_times(gather @ (graph.incidence @ origin))

    def stress(flat: Array) -> tuple[float, Array]:
        step = flat.reshape(shape)
        differences = graph.incidence @ (origin + whitening.positions(step))
        lengths = np.sqrt(np.einsum("ij,ij->i", differences, differences))
        misses = lengths - distances
        differences *= np.divide(misses, lengths, out=np.zeros(len(lengths)), where=lengths > 0)[:, None]
        shrinkage = penalties * (offset + step)
        value = (graph.weights @ misses**2 + np.vdot(shrinkage, offset + step)) / 2
        return value, (whitening.transpose_times(gather @ differences) + shrinkage).ravel()

    def check(_: Array) -> None:
        if should_stop():
            raise StopIteration

    options = {"ftol": 1e-11, "gtol": 0, "maxiter": _STAGE_ITERATIONS if penalty else _MOST_ITERATIONS}
    found = minimize(
        stress, np.zeros(math.prod(shape)), jac=True, method="L-BFGS-B", callback=check, options=options
    )
    return start + unit * whitening.positions(found.x.reshape(shape))
