"""Choose how far the ordered side is smoothed, and lam with it, by the error on held-out cells.

The order-blind choice is judged on the same cells, and stands unless a smooth fit beats it. The smooth fits
lie on a lattice of spans and lams, which is walked along each axis in turn. Where reweighting has found a
low rank, fits that keep it come first. Every decision depends only on the steps so far, so a search that is
given its earlier steps comes to the same place without fitting them.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._engine import Session
from ..._fitting._lam_search import Path, Step, Stopped, Strengths
from ..._fitting._model import Model
from ._checkpoint import Keeper, Progress
from ._features import Features
from ._folds import Fold, folds_of
from ._gap_spreads import held_out_in_order
from ._search import UNTESTED_SHARE, Choice

# Near their best, the error changes by about a percent over one step of either.
_FIRST_SPAN, _LONGER, _SHORTEST = 9.0, 3.0, 1.0
_LOWER = 3.0
_LONGEST = 30.0  # times the series' length, where a gap is as good as bridged by a straight line
# Of the lam that gives an order-blind fit rank 0: the highest to start from, and the lowest to try.
_HIGHEST_START, _LOWEST = 0.1, 1e-7
_LEAST_GAIN = 4e-3
_DOUBT = 2.0  # standard errors, by which a step away from interpolation must win
_HOPELESS = 1.2  # times the order-blind error, at the first span and at the shortest
# An order-blind fit's reweighting is kept if it has at most this share of the full rank. Its lam is this
# much higher beside the noise, whose spectrum a smooth metric spreads out.
_LOW_RANK, _NOISE_MARGIN = 1 / 3, 1.5
_GAIN_OF_FULL_RANK = 0.02  # that a fit without it must have, since it costs far more


def choose_smoothing(blind: Choice, keeper: Keeper | None, session: Session) -> Choice:
    """The choice with its order's span set."""
    saved = keeper.resumed if keeper else None
    data, order, earlier = blind.data, blind.data.order, blind.data.options.earlier
    if order is None:
        return blind
    if saved and saved.span is not None:
        return replace(blind, data=data.smoothed(saved.span))
    if earlier and data.options.lam is not None and (before := earlier.predictor.order):
        return _smoothed(blind, before.span if before.side == order.side else 0.0)
    if session.limit():
        return blind
    if not (folds := folds_of(data, blind.plan.seed, session)):
        has_blackouts = not data.cells.counts()[order.side].all()
        return _smoothed(blind, _FIRST_SPAN if has_blackouts or order.clock is None else 0.0)
    search = _Search(blind, folds, keeper)
    with suppress(Stopped):
        search.run()
    return search.choice()


def _smoothed(blind: Choice, span: float) -> Choice:
    if not span:
        return blind
    return replace(blind, data=blind.data.smoothed(span), features=_beside_order(blind, reweighted=True))


def _beside_order(choice: Choice, *, reweighted: bool) -> Features:
    """Only the features of the other side: the user's, and if it is the columns, any components."""
    assert choice.data.order
    rows, cols, _ = choice.features.strengths
    strengths = Strengths(rows, 0.0) if choice.data.order.side else Strengths(0.0, cols)
    components = choice.features.components if reweighted and choice.data.order.side == 0 else None
    return replace(choice.features, strengths=strengths, pattern=None, components=components)


class _Search:
    """The first of the `steps` is the order-blind fit. `models` are the folds' best smooth fits, or its."""

    def __init__(self, blind: Choice, folds: list[Fold], keeper: Keeper | None) -> None:
        self.blind, self.folds = blind, folds
        # The lam that gives an order-blind fit rank 0, or 0 if the caller has given lam.
        self.first = float(blind.path.lam[0]) if blind.path else 0.0
        if blind.lam is None:
            self.first = folds[0].programs.rank_zero(folds[0].session)[0]
        self.lam = blind.lam or UNTESTED_SHARE * self.first
        self.keeper = keeper if len(folds) == 1 else None  # a small table's search is soon done again
        self.steps: list[Step] = []
        self.models: list[Model] = []
        self.best: Step | None = None
        self._visited: list[Step] = []
        if self.keeper and (saved := self.keeper.resumed) and saved.lam is not None and saved.best:
            self.steps, self.models = list(saved.steps), [saved.best]

    def run(self) -> None:
        if not self.steps:
            self.models = [fold.blind(self.lam, self.blind.features) for fold in self.folds]
            self._record(self._step(self.models, 0.0, self.lam))
        span, lam = _FIRST_SPAN, min(self.lam, _HIGHEST_START * self.first or self.lam)
        if self._has_low_rank():
            self._improves(span, self._above_noise(span), rounds=1)
            self._walk(self._other_span)
        if not self._improves(self.best.span if self.best else span, lam):
            return
        if self._is_far_behind():
            self._improves(_SHORTEST, lam)
        if not self._is_far_behind():
            self._walk(self._other_lam)
            # One step of the span hardly moves the best lam.
            while self._walk(self._other_span) > 1 and self._walk(self._other_lam):
                pass

    def choice(self) -> Choice:
        blind, best, first = self.blind, self.best, self.folds[0]
        # A long span is near interpolation, so the noise of the first one's error counts for it.
        doubt = self.steps[1].noise if best and best.span >= _FIRST_SPAN else 0.0
        if best is None or best.error >= (1 - _LEAST_GAIN + doubt) * self.steps[0].error:
            return blind
        alike = [step for step in self.steps if step.span and step.rounds == best.rounds]
        path = Path.of([step for step in alike if best.rounds or step.span == best.span], best)
        held_out = held_out_in_order(
            [fold.parts for fold in self.folds], self.models, first.order.with_span(best.span)
        )
        return Choice(
            blind.data.smoothed(best.span),
            best.lam,
            _beside_order(blind, reweighted=bool(best.rounds)),
            blind.plan,
            first.sample.widened_model(self.models[0]),
            path if self.first else None,
            held_out.widened(first.sample),
        )

    def _is_far_behind(self) -> bool:
        return self.best is not None and self.best.error > _HOPELESS * self.steps[0].error

    def _has_low_rank(self) -> bool:
        count = self.blind.data.cells.shape[1]
        is_reweighted = bool(self.first) and self.blind.features.components is not None
        return is_reweighted and self.folds[0].is_tall and self.steps[0].rank <= _LOW_RANK * count

    def _above_noise(self, span: float) -> float:
        """The lam of a reweighted fit. The metric magnifies noise by the root of its K's diagonal."""
        return _NOISE_MARGIN * self.lam / math.sqrt(-math.expm1(-2 / span))

    def _other_lam(self, best: Step, way: int) -> bool:
        lam = best.lam / _LOWER**way
        return _LOWEST * self.first < lam < self.first and self._improves(best.span, lam)

    def _other_span(self, best: Step, way: int) -> bool:
        span, times = best.span * _LONGER**way, self.folds[0].order.times
        if not _SHORTEST <= span <= _LONGEST * (np.nanmax(times) - np.nanmin(times)):
            return False
        return self._improves(span, self._above_noise(span) if best.rounds else best.lam, best.rounds)

    def _walk(self, improves: Callable[[Step, int], bool]) -> int:
        """Go one way for as long as that helps, or else the other. Returns the number of steps."""
        count = 0
        for way in (1, -1):
            while self.best and improves(self.best, way):
                count += 1
            if count:
                break
        return count

    def _improves(self, span: float, lam: float, rounds: int = 0) -> bool:
        alike = (step for step in self.steps if (step.span, step.rounds) == (span, rounds))
        known = (step for step in alike if math.isclose(step.lam, lam))
        if (step := next(known, None)) is None:
            features = _beside_order(self.blind, reweighted=bool(rounds))
            pairs = zip(self.folds, self.models, strict=True)
            models = [fold.smooth(span, lam, features, start) for fold, start in pairs]
            step = self._step(models, span, lam)._replace(strengths=features.strengths, rounds=rounds)
            self.models = models if self._beats_best(step) else self.models
            self._record(step)
        if improves := step not in self._visited and self._beats_best(step):
            self.best = step
        self._visited.append(step)
        return improves

    def _beats_best(self, step: Step) -> bool:
        """A longer span and a lower lam lead to interpolation, which is safe, so noise counts for them."""
        if (best := self.best) is None:
            return True
        if step.rounds != best.rounds:
            return step.error < (1 - _GAIN_OF_FULL_RANK) * best.error
        doubt = step.noise if step.span > best.span or step.lam < best.lam else -_DOUBT * step.noise
        return step.error < (1 - _LEAST_GAIN + doubt) * best.error

    def _step(self, models: list[Model], span: float, lam: float) -> Step:
        (errors, losses), (_, before) = (
            zip(*map(Fold.judged, self.folds, each), strict=True) for each in (models, self.models)
        )
        noise = self.folds[0].score.noise([np.sum(losses, axis=0)], [np.sum(before, axis=0)])
        error, rank = float(np.mean(errors)), models[0].U.shape[1]
        return Step(lam, rank, error, noise=noise, span=span)

    def _record(self, step: Step) -> None:
        self.steps.append(step)
        if self.keeper:
            blind, steps, best = self.blind, tuple(self.steps), self.models[0]
            start = blind.start or best
            progress = Progress(start, steps, self.lam, blind.path, blind.held_out, blind.features, best)
            self.keeper.save(blind.data, progress)
