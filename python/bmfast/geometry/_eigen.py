"""The lowest eigenpairs of a symmetric map on arrays, which is formed only if it is small."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .._certificate._search import orthonormal
from .._checks import Array
from ..operators._embedding import complex_view, real_view

Map = Callable[[Array], Array]

DENSE_SIZE = 400
_LEAST_STEPS = 10  # a random vector starts with a small residual if most eigenvalues are equal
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
    like: Array, apply: Map, project: Map, diagonal: Array, small: Array, rng: Generator, count: int = 1
) -> Eigenpairs:
    """At least the `count` lowest pairs within the range of an orthogonal projector, if it has as many.

    `diagonal` is positive and roughly the map's. Both it and `small` have the arrays' shape: a unit vector
    v has converged when its residual is below sum(small * v^2). The arrays have the type of `like`.
    """
    if np.iscomplexobj(like):  # a Hessian is linear only in the two real parts

        def on_parts(function: Map) -> Map:
            return lambda parts: real_view(function(complex_view(parts)))

        diagonal, small = (np.repeat(each, 2, axis=-1) for each in (diagonal, small))
        pairs = lowest_pairs(diagonal, on_parts(apply), on_parts(project), diagonal, small, rng, count)
        return Eigenpairs(pairs.values, [complex_view(vector) for vector in pairs.vectors], pairs.error)
    if diagonal.size > max(DENSE_SIZE, 6 * count):
        return _lobpcg(apply, project, diagonal, small, rng, count)
    kept, basis = np.linalg.eigh(matrix_of(project, diagonal.shape))
    basis = basis[:, kept > 0.5]
    values, vectors = np.linalg.eigh(basis.T @ matrix_of(apply, diagonal.shape) @ basis)
    return Eigenpairs(values, [vector.reshape(diagonal.shape) for vector in (basis @ vectors).T])


def _joined(left: Array, right: Array) -> Array:
    """Side by side, with each column contiguous: the columns are few and long."""
    return np.vstack([left.T, right.T]).T


def _lobpcg(
    apply: Map, project: Map, diagonal: Array, small: Array, rng: Generator, count: int
) -> Eigenpairs:
    """Knyazev's method from a random start. SciPy's gives up if its basis loses rank."""

    def each(function: Map, block: Array) -> Array:
        images = [
            function(column.reshape(diagonal.shape)).ravel() for column in np.ascontiguousarray(block.T)
        ]
        return np.array(images).reshape(-1, diagonal.size).T

    residuals = rng.standard_normal((diagonal.size, count))
    basis = images = residuals[:, :0]
    for step in range(_MOST_STEPS):
        new = orthonormal(each(lambda D: project(D / diagonal), residuals), basis)
        if not new.size:
            break
        basis, images = _joined(basis, new), _joined(images, each(lambda D: project(apply(D)), new))
        values, weights = np.linalg.eigh(basis.T @ images)
        # Keep the lowest vectors, and what it takes to span the previous ones too.
        kept = weights[:, :count]
        kept = np.hstack([kept, orthonormal(np.eye(len(kept), count), kept)])
        basis, images = (kept.T @ basis.T).T, (kept.T @ images.T).T
        vectors, values = basis[:, :count], values[:count]
        residuals = images[:, :count] - vectors * values
        errors = np.linalg.norm(residuals, axis=0)
        if step >= _LEAST_STEPS and (errors <= small.ravel() @ vectors**2).all():
            break
    return Eigenpairs(values, [np.reshape(vector.copy(), diagonal.shape) for vector in vectors.T], errors[0])
