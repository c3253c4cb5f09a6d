"""The losses that have C++ kernels (cpp/kernels/losses.h)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, xlogy

from .._checks import Array, positive, real_array
from .._native import kernels, thread_count
from ._base import Loss, Refusal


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
    quadratic = True
    error_name = "RMSE"

    def kernel_spec(self) -> tuple[str, float, float]:
        return self.name, 1.0, 1.0

    def held_out_error(self, mean_loss: float) -> float:
        return math.sqrt(2 * mean_loss)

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
    binary, has_units = True, False
    error_name = "log loss"

    def conjugate(self, z: Array, y: Array) -> Array:
        p = np.clip(y + z, 0, 1)
        return xlogy(p, p) + xlogy(1 - p, 1 - p) - xlogy(y, y) - xlogy(1 - y, 1 - y)

    def mean(self, x: Array) -> Array:
        return expit(x)

    def check(self, y: Array) -> None:
        self._refuse(y, (y < 0) | (y > 1))

    def falling_side(self, y: Array) -> Array:
        return 1.0 * (y == 1) - (y == 0)

    def typical_sizes(self, mean: float, deviation: float) -> tuple[float, float, None]:
        return float(logit(mean)) if 0 < mean < 1 else 0.0, 1.0, None

    def coded_values(self, values: Array, negative: float, refuse: Refusal) -> Array:
        refuse(
            (values != 1) & (values != negative),
            "value",
            f'loss="logistic" takes two values only, here {negative:g} and 1 (0 and 1, -1 and 1, or '
            "booleans). Recode a third value as one of the two, or as NaN if it means no answer.",
        )
        return np.maximum(values, 0.0) if negative else values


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
    has_units = False
    error_name = "deviance"

    def conjugate(self, z: Array, y: Array) -> Array:
        mean = np.maximum(y + z, 0)
        return xlogy(mean, mean) - xlogy(y, y) - z

    def mean(self, x: Array) -> Array:
        return np.exp(x)

    def check(self, y: Array) -> None:
        self._refuse(y, y < 0)

    def falling_side(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def typical_sizes(self, mean: float, deviation: float) -> tuple[float, float, None]:
        return float(np.log(mean)) if mean > 0 else 0.0, 1.0, None

    def coded_values(self, values: Array, negative: float, refuse: Refusal) -> Array:
        refuse(values < 0, "count", "Counts cannot be negative. Use NaN for a gap.")
        return values

    def held_out_error(self, mean_loss: float) -> float:
        return 2 * mean_loss

    def error_spread(self, means: Array) -> Array:
        return np.sqrt(np.maximum(means, np.finfo(float).tiny))

    def possible_ends(self, ends: Array, observed: Array) -> Array:
        ends = np.maximum(ends, 0.0)
        # Rounding inwards keeps the same whole numbers. If there is none inside, the ends cross and so widen.
        return ends if (observed % 1).any() else np.sort([np.ceil(ends[0]), np.floor(ends[1])], axis=0)
