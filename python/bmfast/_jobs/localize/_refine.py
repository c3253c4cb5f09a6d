"""Bring a layout down to `dim` dimensions, and lower its stress: its distances' weighted squared errors.

This step is not convex, and proves nothing.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ..._checks import Array
from ._graph import Graph, Whitening

# A fold can open through a spare dimension. Dropping those at once left folds in a protein and in a map of
# cities; pressing them flat in these stages did not.
SPARE_DIMENSIONS = 3
_PRESSURES = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
_STAGE_ITERATIONS = 40
_MOST_ITERATIONS = 2000
# SciPy's test of progress is relative only above 1, so the stress of a collapsed layout is scaled to this.
_COLLAPSED_STRESS = 1e10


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
    """Project onto the leading axes, pressing the next few flat by degrees, and refine."""
    width = min(max(positions.shape[1], dim), dim + SPARE_DIMENSIONS)
    positions = principal(whitening.graph, positions, width)
    for pressure in _PRESSURES if width > dim else ():
        positions = refine(whitening, positions, should_stop, dim=dim, pressure=pressure)
    return refine(whitening, positions[:, :dim], should_stop)


def refine(
    whitening: Whitening,
    start: Array,
    should_stop: Callable[[], bool],
    *,
    dim: int = 0,
    pressure: float = 0.0,
) -> Array:
    """Minimise the stress, plus `pressure` times the weighted squared lengths of the pairs beyond `dim`."""
    graph, shape = whitening.graph, (whitening.size, start.shape[1])
    if not whitening.size or should_stop():
        return start
    unit = math.sqrt(graph.weights @ graph.distances**2 / _COLLAPSED_STRESS)
    origin, distances = start / unit, graph.distances / unit
    pressures = np.where(np.arange(shape[1]) >= dim, pressure, 0.0)
    gather = graph.incidence.T.multiply(graph.weights).tocsr()
    # In these coordinates the pressed term is a plain sum of squares.
    offset = whitening.pull_back(gather @ (graph.incidence @ origin))

    def stress(flat: Array) -> tuple[float, Array]:
        step = flat.reshape(shape)
        differences = graph.incidence @ (origin + whitening.positions(step))
        lengths = np.sqrt(np.einsum("ij,ij->i", differences, differences))
        misses = lengths - distances
        differences *= np.divide(misses, lengths, out=np.zeros(len(lengths)), where=lengths > 0)[:, None]
        pressed = pressures * (offset + step)
        value = (graph.weights @ misses**2 + np.vdot(pressed, offset + step)) / 2
        return value, (whitening.pull_back(gather @ differences) + pressed).ravel()

    def check(_: Array) -> None:
        if should_stop():
            raise StopIteration

    options = {"ftol": 1e-11, "gtol": 0, "maxiter": _STAGE_ITERATIONS if pressure else _MOST_ITERATIONS}
    found = minimize(
        stress, np.zeros(math.prod(shape)), jac=True, method="L-BFGS-B", callback=check, options=options
    )
    return start + unit * whitening.positions(found.x.reshape(shape))
