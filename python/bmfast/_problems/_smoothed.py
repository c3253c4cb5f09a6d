"""The Laplace loss, solved through smooth stand-ins.

For a residual t, |t| is the maximum of z t over |z| <= 1. Taking width (z - center)^2 / 2 off z t makes that
maximum a Huber loss of t + width * center. Between rounds the center moves to the last z and the width
shrinks. Each z is feasible for the dual of the unsmoothed problem, so every bound is a bound on that problem.
"""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np

from .._checks import Array
from ..losses._laplace import Laplace, RoundedLaplace
from ..operators._adjoint import Adjoint
from ._function import Evaluation, Function
from ._objective import Objective

_FIRST_WIDTH = 0.3  # of the observations' typical spread
# Tuned on sensing and robust PCA problems. Rougher rounds can leave the center chasing their own errors.
_SHRINK = 0.6
_INEXACTNESS = 0.01  # a round's accuracy, as a share of the gap that smoothing causes


class Smoothed(Function):
    """A smooth stand-in for an objective with the Laplace loss."""

    infimum = 0.0
    resolution = 1e-13  # near an exact fit the stand-in is quadratic, and the loss itself is not

    def __init__(self, exact: Objective, width: float, center: Array | float, useful_accuracy: float) -> None:
        assert isinstance(exact.loss, Laplace)
        self.exact, self.shape, self.width, self.center = exact, exact.shape, width, center
        self.weights = (1.0 if exact.weights is None else exact.weights) / exact.loss.scale
        rounded = RoundedLaplace(exact.loss.scale, width)
        self.smooth = Objective(
            exact.operator, exact.observed - width * center, loss=rounded, weights=exact.weights
        )
        self._cells, self.useful_accuracy = self.smooth._cells, useful_accuracy

    @classmethod
    def of(cls, exact: Objective) -> Smoothed:
        y = exact.observed if exact.weights is None else exact.observed[exact.weights > 0]
        sizes = np.abs(y[y != 0])
        spread = (np.median(np.abs(y - np.median(y))) or np.median(sizes)) if sizes.size else 1.0
        return cls(exact, _FIRST_WIDTH * float(spread), 0.0, 0.0)

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Evaluation(self, U, V)


class _Evaluation(Evaluation):
    function: Smoothed

    def __init__(self, function: Smoothed, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.smooth = function.smooth.at(U, V)
        self.value = self.smooth.value

    def gradient_matrix(self) -> Adjoint:
        return self.smooth.gradient_matrix()

    def gradients(self) -> tuple[Array, Array]:
        return self.smooth.gradients()

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return self.smooth.hessian_vector(A, B)

    def curvature(self, L: Array, R: Array) -> float:
        return self.smooth.curvature(L, R)

    def diagonal(self) -> tuple[Array, Array]:
        return self.smooth.diagonal()

    @cached_property
    def _dual(self) -> tuple[Array, float, float]:
        """z, and the weighted sums of |t| and of z t."""
        f = self.function
        t = f.exact.operator.apply(self.U, self.V) - f.exact.observed
        z = np.clip(t / f.width + f.center, -1, 1)
        return z, float(np.sum(f.weights * np.abs(t))), float(np.sum(f.weights * z * t))

    @property
    def shortfall(self) -> float:
        return self._dual[1] - self.value

    def excess(self, share: float) -> float:
        return self.value - share * self._dual[2]

    def sharpened(self, error: float, allowed: float) -> Function | None:
        f, (z, exact, paired) = self.function, self._dual
        smoothing = exact - paired  # the part of the gap that smoothing causes
        if smoothing > allowed / 4 and error <= smoothing:
            return Smoothed(f.exact, _SHRINK * f.width, z, _INEXACTNESS * smoothing / max(exact, self.value))
        if not f.useful_accuracy:
            return None
        same = copy.copy(f)  # the point's own error is what is left, so the loop decides the accuracy again
        same.useful_accuracy = 0.0
        return same
