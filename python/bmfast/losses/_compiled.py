"""The losses that have C++ kernels (cpp/kernels/losses.h)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy

from .._checks import Array, positive, real_array
from .._native import kernels, thread_count
from ._base import Loss


@dataclass(frozen=True)
class CompiledLoss(Loss):
    convex = True

    def __init_subclass__(cls) -> None:
        if "terms" in vars(cls) and "kernel_spec" not in vars(cls):
            raise TypeError(
                f"{cls.__name__} changes the terms of a compiled loss, which a solve would ignore. "
                "Subclass bmfast.losses.Loss instead."
            )

    def kernel_spec(self) -> tuple[str, float, float] | None:
        return self.name, 1.0, 1.0

    def terms(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        x, y = np.broadcast_arrays(real_array(x, "x", finite=False), real_array(y, "y", finite=False))
        out, spec = np.empty((3, x.size)), self.kernel_spec()
        assert spec
        kernels.losses.terms(spec, x.ravel(), y.ravel(), out, thread_count())
        value, first, second = out.reshape(3, *x.shape)
        return value, first, second


@dataclass(frozen=True)
class ScaledLoss(CompiledLoss):
    scale: float = 1.0

    def __post_init__(self) -> None:
        positive(self.scale, "scale")

    def kernel_spec(self) -> tuple[str, float, float] | None:
        return self.name, float(self.scale), 1.0


@dataclass(frozen=True)
class Squared(CompiledLoss):
    """Half the square, (x - y)^2 / 2: Gaussian noise.

    Examples
    --------
    >>> float(Squared().value(3.0, 1.0))
    2.0
    """

    name = "squared"

    def kernel_spec(self) -> tuple[str, float, float]:
        return self.name, 1.0, 1.0

    def conjugate(self, z: Array, y: Array) -> Array:
        return z * (y + z / 2)


@dataclass(frozen=True)
class LogCosh(ScaledLoss):
    """scale * log cosh((x - y) / scale): the absolute residual, rounded off within about `scale` of 0.

    Examples
    --------
    >>> round(float(LogCosh(0.01).value(3.0, 1.0)), 2)
    1.99
    """

    name = "logcosh"

    def conjugate(self, z: Array, y: Array) -> Array:
        return z * y + self.scale / 2 * (xlogy(1 + z, 1 + z) + xlogy(1 - z, 1 - z))


@dataclass(frozen=True)
class Huber(ScaledLoss):
    """Half the square for residuals up to `scale`, and linear beyond.

    Examples
    --------
    >>> Huber().value([1.0, 3.0], 0.0)
    array([0.5, 2.5])
    """

    name = "huber"

    def conjugate(self, z: Array, y: Array) -> Array:
        return z * (y + z / 2)


@dataclass(frozen=True)
class Logistic(CompiledLoss):
    """log(1 + exp x) - y x, less its infimum: y is 1 with probability 1 / (1 + exp(-x)).

    Examples
    --------
    >>> float(Logistic().mean(0.0))
    0.5
    """

    name = "logistic"
    domain = "y from 0 to 1"

    def conjugate(self, z: Array, y: Array) -> Array:
        p = np.clip(y + z, 0, 1)
        return xlogy(p, p) + xlogy(1 - p, 1 - p) - xlogy(y, y) - xlogy(1 - y, 1 - y)

    def mean(self, x: Array) -> Array:
        return expit(x)

    def check(self, y: Array) -> None:
        self._refuse(y, (y < 0) | (y > 1))

    def falling_side(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)


@dataclass(frozen=True)
class Poisson(CompiledLoss):
    """exp x - y x, less its infimum: y is a count with mean exp x.

    Examples
    --------
    >>> float(Poisson().value(0.0, 1.0))
    0.0
    """

    name = "poisson"
    domain = "y of at least 0"

    def conjugate(self, z: Array, y: Array) -> Array:
        mean = np.maximum(y + z, 0)
        return xlogy(mean, mean) - xlogy(y, y) - z

    def mean(self, x: Array) -> Array:
        return np.exp(x)

    def check(self, y: Array) -> None:
        self._refuse(y, y < 0)

    def falling_side(self, y: Array) -> Array:
        return -1.0 * (y == 0)
