"""The absolute residual, and the compiled stand-in that solvers work on."""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from ._compiled import ScaledLoss


@dataclass(frozen=True)
class Laplace(ScaledLoss):
    """|x - y| / scale: Laplace noise, or least absolute deviations.

    A solve minimises smoothed forms of it, with less smoothing each round. The objective and the gap are
    those of the loss itself.

    Examples
    --------
    >>> float(Laplace(2.0).value(5.0, 1.0))
    2.0
    """

    name = "laplace"

    def terms(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        t = np.subtract(x, y) / self.scale
        return np.abs(t), np.sign(t) / self.scale, np.zeros_like(t)

    def kernel_spec(self) -> None:
        return None

    def rounded(self, width: float) -> "RoundedLaplace":
        return RoundedLaplace(self.scale, width)


@dataclass(frozen=True)
class RoundedLaplace(ScaledLoss):
    """The Laplace loss, with a parabola for residuals within `width`."""

    name = "rounded laplace"
    width: float = 1.0

    def kernel_spec(self) -> tuple[str, float, float]:
        return "huber", self.width, 1 / self.width / self.scale
