"""What changes in f between rounds. The usual case is a loss with a kink, solved through smooth stand-ins."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ._function import Evaluation, Function, weighted_sum

# Tuned on sensing and robust PCA problems. Rougher rounds can leave the center chasing their own errors.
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
        stand_ins = [(weight, part.stand_in()) for weight, part in f.parts]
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
            size = max(abs(evaluation.exact), abs(evaluation.value), smoothing / 2)
            return Stage(f, replace(self, useful_accuracy=_INEXACTNESS * smoothing / size))
        # The point's own error is what is left, so the loop decides the accuracy again.
        return (
            Stage(evaluation.function, replace(self, useful_accuracy=0.0)) if self.useful_accuracy else None
        )
