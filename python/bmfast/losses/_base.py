"""What every loss provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._checks import Array, place

Terms = tuple[Array, Array, Array]
# Raises for the first value that a mask marks, given what such a value is called and the advice.
Refusal = Callable[[Array, str, str], None]


@dataclass(frozen=True)
class Loss(ABC):
    """The cost of predicting x where y was observed, entry by entry.

    A subclass writes `terms`. The loss must be shifted so that its infimum over x is 0, and be +inf outside
    its domain. Only a loss that declares `convex = True` is ever certified.
    """

    name: ClassVar[str] = "custom"
    convex: ClassVar[bool] = False
    domain: ClassVar[str] = "any x and y"

    # The rest of the package asks a loss these, and never which loss it is.
    quadratic: ClassVar[bool] = False
    binary: ClassVar[bool] = False  # each observation is a yes or a no
    has_units: ClassVar[bool] = True  # the observations may be shifted and scaled
    error_name: ClassVar[str] = "mean loss"

    @abstractmethod
    def terms(self, x: Array, y: Array) -> Terms:
        """The value, and the first and second derivatives in x."""

    def value(self, x: Array, y: Array) -> Array:
        """The loss of each entry."""
        return self.terms(x, y)[0]

    def conjugate(self, z: Array, y: Array) -> Array | None:
        """The supremum over x of z x - loss(x, y), or None. It makes the lower bound tighter."""
        return None

    def mean(self, x: Array) -> Array:
        """The expected observation for a prediction: the inverse of the link."""
        return x

    def check(self, y: Array) -> None:  # noqa: B027
        """Raise ValueError if an observation is outside the domain."""

    def interior(self, y: Array) -> tuple[Array | float, Array | float] | None:
        """The ends of an interval of x well inside the domain, from which a solve finds a start."""
        return None

    def _refuse(self, y: Array, outside: Array) -> None:
        if outside.any():
            raise ValueError(
                f"Observation {place(outside)} is {y[outside][0]:g}, but the {self.name} loss needs"
                f" {self.domain}."
            )

    @property
    def floor_power(self) -> float:
        """The power of the residual by which the loss vanishes at an exact fit, if that is above 2."""
        return 2.0

    def rounded(self, width: float) -> "Loss | None":
        """If the loss has a kink, a smooth stand-in that differs only within `width` of it."""
        return None

    def typical_sizes(self, mean: float, deviation: float) -> tuple[float, float, float | None]:
        """The best constant prediction, the typical distance from it, and the loss's slope at that distance.

        Behind a link, predictions have no unit, are seldom much more than 1 apart, and have no typical slope.
        """
        if type(self).mean is not Loss.mean:
            return 0.0, 1.0, None
        spread = deviation or abs(mean) or 1.0
        slope = abs(float(self.terms(np.array([mean + spread]), np.array([mean]))[1][0]))
        return mean, spread, slope if 0 < slope < math.inf else spread

    def coded_values(self, values: Array, negative: float, refuse: Refusal) -> Array:
        """A user's values as the loss takes them. In binary data, `negative` stands for no."""
        return values

    def held_out_error(self, mean_loss: float) -> float:
        """The figure that `error_name` names."""
        return mean_loss

    def error_spread(self, means: Array) -> Array | float:
        """How the size of the noise varies with the expected observation."""
        return 1.0

    def possible_ends(self, ends: Array, observed: Array) -> Array:
        """The lower and upper ends of intervals, moved to values that data like `observed` can take."""
        return ends

    def falling_side(self, y: Array) -> Array | None:
        """For each observation, the sign of a unitless x in which the loss falls for ever, or 0."""
        return None

    def kernel_spec(self) -> tuple[str, float, float] | None:
        """The loss as the kernels take it, if it is compiled."""
        return None

    def dual_excess(self, x: Array, y: Array, share: float) -> Array:
        """At least loss(x) + conjugate(z) - z x, for z = share * loss'(x) and share in [0, 1]."""
        value, first, _ = self.terms(x, y)
        conjugate = self.conjugate(share * first, y)
        if conjugate is None:  # the conjugate is convex, and is 0 at 0
            return (1 - share) * value
        return np.clip(value + conjugate - share * first * x, 0, (1 - share) * value)


@dataclass(frozen=True)
class Outside(Loss):
    """Half the squared distance to another loss's interior."""

    convex = True
    loss: Loss

    def terms(self, x: Array, y: Array) -> Terms:
        interval = self.loss.interior(y)
        assert interval
        t = x - np.clip(x, *interval)
        return t * t / 2, t, 1.0 * (t != 0)


def as_loss(loss: str | Loss) -> Loss:
    """A loss, from itself or from the name of a built-in one."""
    if isinstance(loss, Loss):
        return loss
    from .. import losses

    classes = (getattr(losses, name) for name in losses.__all__)
    known = {each.name: each for each in classes if each is not Loss}
    if not isinstance(loss, str) or loss.lower() not in known:
        raise ValueError(f"loss must be a bmfast.losses.Loss or one of {', '.join(known)}, not {loss!r}.")
    return known[loss.lower()]()
