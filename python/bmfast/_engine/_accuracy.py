"""How accurately the solver should work in each round: in proportion to the gap that is left."""

from ..solvers._base import Outcome

# Tuned on MovieLens, synthetic ratings and sensing, for the fewest iterations in all.
_FIRST = 3e-2
# Where the rank grows one column at a time, the solver goes only this far before the next is considered.
STALL_ACCURACY = 3e-3
# While the rank grows, a round ends this far inside the gap. Spare columns do part of the searching, so a
# solver that keeps them may stop sooner.
_INSIDE_GAP, _INSIDE_GAP_WITH_SPARES = 30, 3
_INSIDE_TOL = 30  # no round that is followed by a change need go further inside tol than this
# At a fixed rank the gap is proportional to the accuracy. A round aims at this share of tol, but tightens the
# accuracy by a factor within these limits.
_AIM = 0.6
_MOST_TIGHTENING, _LEAST_TIGHTENING = 0.03, 0.5
_AFTER_FAILED_PROOF = 0.7  # of the gap that the solver last aimed at


class AccuracyPolicy:
    """`accuracy` is for the next round. A solver that can predict the gap should take it down to `aim`."""

    def __init__(self, tol: float, *, grows_singly: bool, first: float = _FIRST) -> None:
        self.tol, self.grows_singly, self.aim = tol, grows_singly, tol
        self.accuracy = min(first, STALL_ACCURACY if grows_singly else _FIRST)

    def after_round(self, outcome: Outcome, gap: float, *, growing: bool, with_spares: bool) -> None:
        if self.grows_singly and (growing or outcome.accuracy > STALL_ACCURACY):
            self.accuracy = STALL_ACCURACY
        elif growing:
            inside = gap / (_INSIDE_GAP_WITH_SPARES if with_spares else _INSIDE_GAP)
            self.accuracy = min(self.accuracy, max(inside, self.tol / _INSIDE_TOL))
        elif outcome.accuracy <= self.accuracy:
            reached = outcome.accuracy if outcome.accuracy > 0 else self.accuracy
            self.accuracy = reached * self._tightening(gap)
        if outcome.closed and not growing:
            self.aim *= _AFTER_FAILED_PROOF

    def after_new_stage(self) -> None:
        """The point is no longer near an optimum, so a very fine accuracy would be wasted."""
        self.accuracy = min(_FIRST, max(self.accuracy, self.tol / _INSIDE_TOL))

    def _tightening(self, gap: float) -> float:
        needed = _AIM * self.tol / gap if gap > 0 else 1
        return min(_LEAST_TIGHTENING, max(_MOST_TIGHTENING, needed))
