"""What changes in f between rounds. The usual case is a loss with a kink, solved through smooth stand-ins."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._checks import Array
from ..operators._adjoint import Adjoint
from ._function import Evaluation, Facts, Function, weighted_sum
from ._objective import Objective

_FIRST_WIDTH = 0.3  # of the observations' typical spread
# Tuned on sensing and robust PCA problems. Rougher rounds can leave the center chasing their own errors.
_SHRINK = 0.6
_INEXACTNESS = 0.01  # a round's accuracy, as a share of the gap that smoothing causes
_ALLOWED_SHARE = 1 / 4  # of tol, which smoothing may take up in the end
_RESOLUTION = 1e-13  # near an exact fit the stand-in is quadratic, and the loss itself is not


@dataclass(frozen=True)
class Standing:
    """What stages and constraints see of a point."""

    evaluation: Evaluation  # of f alone, without any constraints' terms
    value: float
    trace: float
    scale: float  # the denominator of its gap
    floor: float  # the least such denominator

    def relative(self, amount: float) -> float:
        """An amount of the objective, as a gap."""
        if not math.isfinite(self.scale + amount):
            return math.inf
        return amount / self.scale if self.scale > 0 else (0.0 if amount == 0 else math.inf)


class Stage(NamedTuple):
    """The f to work on next, and the stages from there on."""

    f: Function
    stages: Stages


class Stages:
    """Nothing changes. A subclass is never modified either: each stage returns its successor."""

    # False while the convex program itself is still going to change, so that its bounds would not carry over.
    settled = True
    # Whether the start should have the optimum's rank, so that a round may go on until a proof can succeed.
    knows_rank = False
    # For a smooth stand-in: its value as a share of the true f's, once that is negligible.
    resolution = 1.0

    def start(self, f: Function) -> Stage | None:
        """The first stage, if the solver cannot work on f as it is."""
        return None

    def accuracy(self, proposed: float) -> float:
        """The accuracy for the solver's next round, given the loop's proposal."""
        return proposed

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        """The next stage, if any. `gap` estimates how far the point is from the present stage's optimum."""
        return None


@dataclass(frozen=True)
class Smoothing(Stages):
    """It does nothing to an f without kinks. Solving a stand-in past `useful_accuracy` gains nothing."""

    useful_accuracy: float = 0.0
    resolution: float = 1.0

    def start(self, f: Function) -> Stage | None:
        stand_ins = [(weight, _first_stand_in(part)) for weight, part in f.parts]
        if stand_ins == list(f.parts):
            return None
        return Stage(weighted_sum(stand_ins), Smoothing(resolution=_RESOLUTION))

    def accuracy(self, proposed: float) -> float:
        return max(proposed, self.useful_accuracy)

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        evaluation = at.evaluation
        smoothed = [(weight, part) for weight, part in evaluation.parts if part.is_smoothed]
        # The part of the gap that smoothing causes.
        smoothing = sum(weight * (part.exact - part.support(1.0)) for weight, part in smoothed)
        if smoothing > _ALLOWED_SHARE * tol * at.scale and gap * at.scale <= smoothing:
            f = weighted_sum((weight, part.sharper()) for weight, part in evaluation.parts)
            useful = (
                _INEXACTNESS * smoothing / max(abs(evaluation.exact), abs(evaluation.value), smoothing / 2)
            )
            return Stage(f, replace(self, useful_accuracy=useful))
        # The point's own error is what is left, so the loop decides the accuracy again.
        return (
            Stage(evaluation.function, replace(self, useful_accuracy=0.0)) if self.useful_accuracy else None
        )


def _first_stand_in(f: Function) -> Function:
    if not (isinstance(f, Objective) and f.loss.rounded(1.0)):
        return f
    y = f.observed if f.weights is None else f.observed[f.weights > 0]
    sizes = np.abs(y[y != 0])
    spread = (np.median(np.abs(y - np.median(y))) or np.median(sizes)) if sizes.size else 1.0
    return Smoothed(f, _FIRST_WIDTH * float(spread), 0.0)


class Smoothed(Function):
    """A smooth stand-in for an objective whose loss is a multiple of the absolute residual.

    For a residual t, |t| is the maximum of z t over |z| <= 1. Taking width (z - center)^2 / 2 off z t makes
    that maximum a Huber loss of t + width * center. Between rounds the center moves to the last z and the
    width shrinks. Each z is feasible for the dual of the unsmoothed problem, so every bound is one on that.
    """

    facts = Facts(infimum=0.0)

    def __init__(self, kinked: Objective, width: float, center: Array | float) -> None:
        self.kinked, self.shape, self.width, self.center = kinked, kinked.shape, width, center
        slope = float(kinked.loss.value(np.ones(1), np.zeros(1))[0])
        self.weights = slope * (1.0 if kinked.weights is None else kinked.weights)
        rounded, shifted = kinked.loss.rounded(width), kinked.observed - width * center
        assert rounded
        self.smooth = Objective(kinked.operator, shifted, loss=rounded, weights=kinked.weights)
        self.on_cells = self.smooth.on_cells

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Evaluation(self, U, V)


class _Evaluation(Evaluation):
    function: Smoothed
    is_smoothed = True

    def __init__(self, function: Smoothed, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.smooth = function.smooth.at(U, V)
        self.value = self.smooth.value

    def gradient_matrix(self) -> Adjoint:
        return self.smooth.gradient_matrix()

    def residuals(self) -> Array:
        return self.function.kinked.at(self.U, self.V).residuals()

    def gradients(self) -> tuple[Array, Array]:
        return self.smooth.gradients()

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return self.smooth.hessian_vector(A, B)

    def curvature(self, L: Array, R: Array) -> float:
        return self.smooth.curvature(L, R)

    def diagonal(self) -> tuple[Array, Array]:
        return self.smooth.diagonal()

    @cached_property
    def dual(self) -> tuple[Array, float, float]:
        """z, and the weighted sums of |t| and of z t."""
        f = self.function
        t = f.kinked.operator.apply(self.U, self.V) - f.kinked.observed
        z = np.clip(t / f.width + f.center, -1, 1)
        return z, float(np.sum(f.weights * np.abs(t))), float(np.sum(f.weights * z * t))

    @property
    def exact(self) -> float:
        return self.dual[1]

    def support(self, share: float) -> float:
        return share * self.dual[2]

    def sharper(self) -> Smoothed:
        return Smoothed(self.function.kinked, _SHRINK * self.function.width, self.dual[0])
