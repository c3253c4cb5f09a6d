"""Chernoff's distribution, that of the point where a two-sided Brownian motion less t^2 is largest.

Its density is h(t) h(-t) / 2, where h has the Fourier transform 2^(1/3) / Ai(i 2^(-1/3) s).
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import airy

from .._checks import Array, positive
from ._base import Loss, Terms

_REACH = 3.0  # the density there is 1e-12, and beyond it the transform's sum is lost in rounding
_TAIL = 4.0  # the loss tends to 2 |t|^3 / 3, so this is its third derivative far out


@dataclass(frozen=True)
class Chernoff(Loss):
    """The negative log-density of Chernoff's distribution at (x - y) / scale, less its value at 0.

    It is tabulated out to three scales, which is 5.8 standard deviations, and goes on as a cubic.

    Examples
    --------
    >>> round(float(Chernoff().terms(0.0, 0.0)[2]), 4)
    3.4052
    """

    name = "chernoff"
    convex = True
    scale: float = 1.0

    def __post_init__(self) -> None:
        positive(self.scale, "scale")

    def terms(self, x: Array, y: Array) -> Terms:
        t = np.subtract(x, y) / self.scale
        near = np.minimum(np.abs(t), _REACH)
        far, (value, first, second) = np.abs(t) - near, (curve(near) for curve in _curves())
        value = value + far * (first + far * (second / 2 + far * _TAIL / 6))
        first = first + far * (second + far * _TAIL / 2)
        return value, np.sign(t) * first / self.scale, (second + far * _TAIL) / self.scale**2


@functools.cache
def _curves() -> tuple[Any, Any, Any]:
    """The loss and its derivatives on [0, 3]. Integrating a spline of the second keeps them consistent."""
    from scipy.interpolate import CubicSpline

    t, s = np.linspace(-_REACH, _REACH, 301), np.linspace(-30, 30, 1201)
    waves = np.exp(-1j * np.outer(t, s)) / airy(1j * 2 ** (-1 / 3) * s)[0]
    h, h1, h2 = ((waves @ (-1j * s) ** order).real for order in range(3))
    curvature = (h1 / h) ** 2 - h2 / h
    second = CubicSpline(t[150:], (curvature + curvature[::-1])[150:], bc_type=("clamped", "not-a-knot"))
    return second.antiderivative(2), second.antiderivative(), second
