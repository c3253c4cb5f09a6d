"""The lowest eigenpairs of a symmetric map on arrays, which is formed only if it is small."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import lobpcg

from .._checks import Array

Map = Callable[[Array], Array]

DENSE_SIZE = 400
_MOST_STEPS = 1000


@dataclass(frozen=True)
class Eigenpairs:
    """Rising values, and their unit vectors. The first value is within `error` of a true one."""

    values: Array
    vectors: list[Array]
    error: float = 0.0


def matrix_of(apply: Map, shape: tuple[int, ...]) -> Array:
    size = int(np.prod(shape))
    rows = np.array([apply(unit.reshape(shape)).ravel() for unit in np.eye(size)]).reshape(size, size)
    return (rows + rows.T) / 2


def lowest_pairs(
    apply: Map, project: Map, diagonal: Array, tol: float, rng: np.random.Generator, count: int = 1
) -> Eigenpairs:
    """At least the `count` lowest pairs within the range of an orthogonal projector, if it has as many.

    `diagonal` is positive and roughly the map's. It gives the arrays' shape, and the scale of `tol`.
    """
    shape = diagonal.shape
    if diagonal.size <= max(DENSE_SIZE, 6 * count):
        kept, basis = np.linalg.eigh(matrix_of(project, shape))
        basis = basis[:, kept > 0.5]
        values, vectors = np.linalg.eigh(basis.T @ matrix_of(apply, shape) @ basis)
        return Eigenpairs(values, [vector.reshape(shape) for vector in (basis @ vectors).T])

    unit = float(np.median(diagonal))
    inverse, above = unit / diagonal, 10 * diagonal.max() / unit

    def restricted(D: Array) -> Array:
        """Rounding errors leave the range, so what is outside it is given a high eigenvalue."""
        inside = project(D)
        return project(apply(inside) / unit - above * D) + above * D

    def on_block(function: Map) -> Map:
        return lambda block: np.stack([function(column.reshape(shape)).ravel() for column in block.T], axis=1)

    precondition = on_block(lambda D: project(inverse * D))
    start = precondition(rng.standard_normal((count, diagonal.size)).T)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the residual is reported instead
        values, vectors = lobpcg(
            on_block(restricted), start, M=precondition, tol=tol, maxiter=_MOST_STEPS, largest=False
        )
    order = np.argsort(values)
    found = [np.ascontiguousarray(vectors[:, k]).reshape(shape) for k in order]
    error = float(np.linalg.norm(restricted(found[0]) - values[order[0]] * found[0]))
    return Eigenpairs(unit * values[order], found, unit * error)
