"""The sum of two objectives: CVXPY's squares, and its linear cost."""

import numpy as np

from ..._checks import Array
from ..._program import Evaluation, Function
from ...operators._adjoint import Adjoint, Stored


class Sum(Function):
    def __init__(self, *parts: Function) -> None:
        self.parts, self.shape = parts, parts[0].shape
        self.convex, self.quadratic = all(f.convex for f in parts), all(f.quadratic for f in parts)
        self.infimum = sum(f.infimum for f in parts)
        self.strong_convexity = sum(f.strong_convexity for f in parts)

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Summed(self, U, V)


class _Summed(Evaluation):
    def __init__(self, function: Sum, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.parts = [f.at(U, V) for f in function.parts]
        self.value = sum(part.value for part in self.parts)

    @property
    def cancelled(self) -> float:
        return sum(abs(part.value) for part in self.parts) - abs(self.value)

    def gradient_matrix(self) -> Adjoint:
        first, *others = (part.gradient_matrix() for part in self.parts)
        return Stored(sum(others, first))

    def gradients(self) -> tuple[Array, Array]:
        return _added([part.gradients() for part in self.parts])

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return _added([part.hessian_vector(A, B) for part in self.parts])

    def curvature(self, L: Array, R: Array) -> float:
        return sum(part.curvature(L, R) for part in self.parts)


def _added(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    left, right = zip(*pairs, strict=True)
    return np.sum(left, axis=0), np.sum(right, axis=0)
