"""A first layout: classical scaling of shortest paths from landmarks (de Silva and Tenenbaum, 2004)."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from ..._checks import Array
from ._graph import Graph

_LANDMARKS = 24


def sketch(graph: Graph, width: int, rng: np.random.Generator) -> Array:
    """Rough positions in `width` dimensions, of falling importance and none quite flat."""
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
