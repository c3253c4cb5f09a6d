"""How accurately the solver should work in each round: in proportion to the gap that is left."""

import math
from dataclasses import dataclass

from ..solvers._base import Outcome


@dataclass(frozen=True)
class AccuracyRules:
    """Tuned on MovieLens, synthetic ratings and sensing, for the fewest iterations in all."""

    first: float = 3e-2
    stall: float = 3e-3  # where the rank grows one column at a time, the next is considered at this accuracy
    # While the rank grows, a round ends this far inside the gap. Spare columns do part of the searching, so a
    # solver that keeps them may stop sooner.
    inside_gap: float = 30
    inside_gap_with_spares: float = 3
    inside_tol: float = 30  # no round that is followed by a change need go further inside tol than this
    # At a fixed rank the gap is proportional to the accuracy. A round aims at this share of tol, but tightens
    # the accuracy by a factor within these limits.
    aim: float = 0.6
    most_tightening: float = 0.03
    least_tightening: float = 0.5
    after_failed_proof: float = 0.7  # of the gap that the solver last aimed at


ACCURACY = AccuracyRules()


class AccuracyPolicy:
    """`accuracy` is for the next round. A solver that can predict the gap should take it down to `aim`."""

    def __init__(self, tol: float, *, grows_singly: bool, first: float = math.inf) -> None:
        self.tol, self.grows_singly, self.aim = tol, grows_singly, tol
        self.accuracy = min(first, ACCURACY.stall if grows_singly else ACCURACY.first)

    def after_round(self, outcome: Outcome, gap: float, *, growing: bool, with_spares: bool) -> None:
        if self.grows_singly and (growing or outcome.accuracy > ACCURACY.stall):
            self.accuracy = ACCURACY.stall
        elif growing:
            inside = gap / (ACCURACY.inside_gap_with_spares if with_spares else ACCURACY.inside_gap)
            self.accuracy = min(self.accuracy, max(inside, self.tol / ACCURACY.inside_tol))
        elif outcome.accuracy <= self.accuracy:
            reached = outcome.accuracy if outcome.accuracy > 0 else self.accuracy
            self.accuracy = reached * self._tightening(gap)
        if outcome.closed and not growing:
            self.aim *= ACCURACY.after_failed_proof

    def after_new_stage(self) -> None:
        """The point is no longer near an optimum, so a very fine accuracy would be wasted."""
        self.accuracy = min(ACCURACY.first, max(self.accuracy, self.tol / ACCURACY.inside_tol))

    def _tightening(self, gap: float) -> float:
        needed = ACCURACY.aim * self.tol / gap if gap > 0 else 1
        return min(ACCURACY.least_tightening, max(ACCURACY.most_tightening, needed))
