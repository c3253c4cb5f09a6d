"""The rarer noise models, in NumPy. Each is a negative log-likelihood, less its infimum."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from .._checks import Array, positive
from ._base import Loss, Terms


@dataclass(frozen=True)
class Bernoulli(Loss):
    """-y log x - (1 - y) log(1 - x), less its infimum: y is 1 with probability x.

    Parameters
    ----------
    margin : float
        Observations are moved this far inside 0 and 1. That keeps the optimum off the edge of the domain,
        where it could be neither reached nor certified.

    Examples
    --------
    >>> Bernoulli().value([0.25, 1.5], 0.25)
    array([ 0., inf])
    """

    name = "bernoulli"
    convex = True
    domain = "y from 0 to 1, and x strictly between 0 and 1"
    margin: float = 0.01

    def __post_init__(self) -> None:
        if positive(self.margin, "margin") >= 0.5:
            raise ValueError(f"margin must be below 0.5, not {self.margin}.")

    def terms(self, x: Array, y: Array) -> Terms:
        inside = np.greater(x, 0) & np.less(x, 1)
        x, y = np.where(inside, x, 0.5), np.clip(y, self.margin, 1 - self.margin)
        value = np.maximum(rel_entr(y, x) + rel_entr(1 - y, 1 - x), 0)
        return np.where(inside, value, np.inf), (x - y) / (x * (1 - x)), y / x / x + (1 - y) / (1 - x) ** 2

    def interior(self, y: Array) -> tuple[float, float]:
        return 0.3, 0.7

    def check(self, y: Array) -> None:
        self._refuse(y, (y < 0) | (y > 1))


@dataclass(frozen=True)
class Cauchy(Loss):
    """log(1 + ((x - y) / scale)^2): Cauchy noise. It is not convex, so it is never certified.

    Examples
    --------
    >>> Cauchy.convex
    False
    """

    name = "cauchy"
    scale: float = 1.0

    def __post_init__(self) -> None:
        positive(self.scale, "scale")

    def terms(self, x: Array, y: Array) -> Terms:
        t = np.subtract(x, y) / self.scale
        length = np.hypot(1, t)
        sine, cosine = t / length, 1 / length
        value = np.where(np.abs(t) < 1, np.log1p(np.clip(t, -1, 1) ** 2), 2 * np.log(length))
        return value, 2 * sine * cosine / self.scale, 2 * (cosine / self.scale) ** 2 * (cosine**2 - sine**2)


@dataclass(frozen=True)
class Subbotin(Loss):
    """|(x - y) / scale|^power / power, for a power above 1. Above 2, the tails are lighter than Gaussian.

    Examples
    --------
    >>> float(Subbotin(power=4).value(2.0, 0.0))
    4.0
    """

    name = "subbotin"
    convex = True
    power: float = 4.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        positive(self.scale, "scale")
        if positive(self.power, "power") <= 1:
            raise ValueError(f"power must be above 1, not {self.power}. For a power of 1, use Laplace.")

    @property
    def floor_power(self) -> float:
        return max(self.power, 2.0)

    def terms(self, x: Array, y: Array) -> Terms:
        t, p = np.subtract(x, y) / self.scale, self.power
        size = np.abs(t)
        # Below a power of 2 the curvature at 0 is infinite, and a large one stands in for it.
        second = (p - 1) * np.maximum(size, 1e-12 if p < 2 else 0) ** (p - 2)
        return size**p / p, np.sign(t) * size ** (p - 1) / self.scale, second / self.scale**2

    def conjugate(self, z: Array, y: Array) -> Array:
        dual = self.power / (self.power - 1)
        return z * y + np.abs(self.scale * z) ** dual / dual


@dataclass(frozen=True)
class Weibull(Loss):
    """t^shape - (shape - 1) log t, less its infimum, for t = (y - x) / scale: positive noise, added to x.

    Examples
    --------
    >>> float(Weibull().value(2.0, 1.0))
    inf
    """

    name = "weibull"
    convex = True
    domain = "any y, and x below y"
    shape: float = 2.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        positive(self.scale, "scale")
        if positive(self.shape, "shape") <= 1:
            raise ValueError(f"shape must be above 1, or the loss has no minimum; it is {self.shape}.")

    @property
    def _mode(self) -> float:
        return self.scale * (1 - 1 / self.shape) ** (1 / self.shape)

    def terms(self, x: Array, y: Array) -> Terms:
        k, noise = self.shape, np.subtract(y, x)
        inside = noise > 0
        noise = np.where(inside, noise, self._mode)
        u = k * np.log(noise / self._mode)  # the loss is (1 - 1 / k) (exp u - 1 - u)
        rise = np.expm1(u)
        value = np.where(inside & (u < np.inf), (1 - 1 / k) * (rise - np.minimum(u, 1e3)), np.inf)
        return value, (1 - k) * rise / noise, (k - 1) * (k + (k - 1) * rise) / noise / noise

    def interior(self, y: Array) -> tuple[Array, Array]:
        # The lower end admits a constant matrix, and keeps the search from running far off.
        return y - np.ptp(y) - 4 * self.scale, y - self._mode / 20

    def mean(self, x: Array) -> Array:
        return x + self.scale * math.gamma(1 + 1 / self.shape)
