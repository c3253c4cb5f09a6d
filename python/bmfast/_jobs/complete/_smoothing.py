"""Choose how far the ordered side is smoothed, and lam with it, by the error on held-out cells.

The order-blind choice is judged on the same cells, and stands unless a smooth fit beats it. The smooth fits
lie on a lattice of spans and lams, which is walked along each axis in turn. Every decision depends only on
the steps so far, so a search that is given its earlier steps comes to the same place without fitting them.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._checks import Array
from ..._engine import Plan, Session, Solution, run
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._lam_search import ROUGH, Candidate, Path, Step, Stopped, Strengths, rank_limit
from ..._fitting._model import Model
from ..._program import Program
from ._checkpoint import Keeper, Progress
from ._features import Features
from ._gap_spreads import held_out_in_order
from ._hidden import Hidden
from ._hold_out import Score, Split, split, split_by
from ._moved_gaps import under_moved_gaps
from ._prepare import Data
from ._programs import Programs
from ._search import Choice
from ._solve import UNTESTED_SHARE
from ._trials import CompletionTrials

# Near their best, the error changes by about a percent over one step of either.
_FIRST_SPAN, _LONGER, _SHORTEST = 9.0, 3.0, 1.0
_LOWER = 3.0
_LONGEST = 30.0  # times the series' length, where a gap is as good as bridged by a straight line
# Of the lam that gives an order-blind fit rank 0: the highest to start from, and the lowest to try.
_HIGHEST_START, _LOWEST = 0.1, 1e-7
_LEAST_GAIN = 4e-3
_ENOUGH, _MOST_FOLDS = 400, 5  # held-out cells, and splits to reach them
_STRETCHES = 32  # of time, whose errors count as independent
_ROUGH = 0.2  # the gap of a smooth fit. Its steps are exact, so its fills settle long before its bound.
_MOST_SWEEPS = 200  # of the order-blind fit, which starts cold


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
    if not (splits := _splits(data, blind.plan.seed)):
        has_blackouts = not data.cells.counts()[order.side].all()
        return _smoothed(blind, _FIRST_SPAN if has_blackouts or order.clock is None else 0.0)
    search = _Search(blind, [_Fold(parts, data, session) for parts in splits], keeper)
    with suppress(Stopped):
        search.run()
    return search.choice()


def _smoothed(blind: Choice, span: float) -> Choice:
    if not span:
        return blind
    return replace(blind, data=blind.data.smoothed(span), features=_beside_order(blind))


def _beside_order(choice: Choice) -> Features:
    """Only the user's features of the other side."""
    assert choice.data.order
    rows, cols, _ = choice.features.strengths
    strengths = Strengths(rows, 0.0) if choice.data.order.side else Strengths(0.0, cols)
    return replace(choice.features, strengths=strengths, pattern=None, components=None)


def _splits(data: Data, seed: int) -> list[Split]:
    """A small table is split several times. There is none if too few cells can be held out."""
    assert data.order
    if data.validation is not None:
        return [split_by(data.units.applied(data.validation), data.own, data.part)]
    splits, count = [], 0
    for fold in range(_MOST_FOLDS):
        hidden = Hidden(under_moved_gaps(data.own, data.order, seed, fold), None)
        if (parts := split(data.own, hidden, data.part, seed)) and len(parts.held):
            splits.append(parts)
            if (count := count + len(parts.held)) >= _ENOUGH:
                break
    return splits if count >= FEWEST_HELD_OUT else []


class _Fold:
    """One split of the cells, and its fits."""

    def __init__(self, parts: Split, data: Data, session: Session) -> None:
        assert data.order
        self.parts, self.order, self.session = parts, data.order, session
        self.programs = Programs(parts.kept, data.recipe, data.part)
        self.score = Score(parts, data.recipe.loss, data.part.team)
        places = np.argsort(self.order.sequence)[self.order.oriented(parts.held.rows, parts.held.cols)[0]]
        self.stretches = places * _STRETCHES // len(self.order.times)

    def smooth(self, span: float, lam: float, features: Features, start: Model) -> Model:
        programs = self.programs.with_features(features).with_order(self.order.with_span(span))
        program, limit = programs.at(lam), rank_limit(start.U.shape[1], Candidate(lam))
        plan = self.session.plan(rank=limit, init=programs.factor(start, program), rough=_ROUGH)
        return programs.model(self._solved(program, plan))

    def blind(self, lam: float, features: Features) -> Model:
        """It starts cold and learns its own features, since the earlier fits have seen these cells."""
        trials = CompletionTrials(self.programs, self.score, features, self.session, chooses_weighting=False)
        trials.pattern, plan = None, self.session.plan(rough=ROUGH, iterations=_MOST_SWEEPS)
        for rounds in range(1 + (features.components is not None)):
            solution = self._solved(trials.program(Candidate(lam, features.strengths, rounds)), plan)
            trials.error(solution)
            trials.accept()
            if not solution.rank:
                break
            plan = replace(plan, init=solution.factor)
        return trials.best

    def judged(self, model: Model) -> tuple[float, Array]:
        """The error, and the loss in each stretch of time."""
        losses = self.score.losses(model)
        return self.score.error(losses), np.bincount(self.stretches, losses[0], _STRETCHES)

    def _solved(self, program: Program, plan: Plan) -> Solution:
        solution = run(program, self.session, plan)
        if self.session.limit():
            raise Stopped
        return solution


class _Search:
    """The first of the `steps` is the order-blind fit. `models` are the folds' best smooth fits, or its."""

    def __init__(self, blind: Choice, folds: list[_Fold], keeper: Keeper | None) -> None:
        self.blind, self.folds, self.features = blind, folds, _beside_order(blind)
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
        times = self.folds[0].order.times
        longest = _LONGEST * float(np.nanmax(times) - np.nanmin(times))
        self._improves(_FIRST_SPAN, min(self.lam, _HIGHEST_START * self.first or self.lam))

        def other_lam(best: Step, way: int) -> bool:
            lam = best.lam / _LOWER**way
            return _LOWEST * self.first < lam < self.first and self._improves(best.span, lam)

        def other_span(best: Step, way: int) -> bool:
            span = best.span * _LONGER**way
            return _SHORTEST <= span <= longest and self._improves(span, best.lam)

        self._walk(other_lam)
        while self._walk(other_span) and self._walk(other_lam):
            pass

    def choice(self) -> Choice:
        blind, best = self.blind, self.best
        if best is None or best.error >= self.steps[0].error:
            return blind
        data = blind.data.smoothed(best.span)
        assert data.order
        path = Path.of([step for step in self.steps if step.span == best.span], best) if self.first else None
        held_out = held_out_in_order([fold.parts for fold in self.folds], self.models, data.order)
        return Choice(data, best.lam, self.features, blind.plan, self.models[0], path, held_out)

    def _walk(self, improves: Callable[[Step, int], bool]) -> bool:
        """Go one way for as long as that helps, or else the other. Returns whether either did."""
        start = self.best
        for way in (1, -1):
            while self.best and improves(self.best, way):
                pass
            if self.best is not start:
                return True
        return False

    def _improves(self, span: float, lam: float) -> bool:
        known = (step for step in self.steps if step.span == span and math.isclose(step.lam, lam))
        if (step := next(known, None)) is None:
            pairs = zip(self.folds, self.models, strict=True)
            models = [fold.smooth(span, lam, self.features, start) for fold, start in pairs]
            step = self._step(models, span, lam)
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
        doubt = step.noise if step.span > best.span or step.lam < best.lam else -step.noise
        return step.error < (1 - _LEAST_GAIN + doubt) * best.error

    def _step(self, models: list[Model], span: float, lam: float) -> Step:
        (errors, losses), (_, before) = (
            zip(*map(_Fold.judged, self.folds, each), strict=True) for each in (models, self.models)
        )
        noise = self.folds[0].score.noise([np.sum(losses, axis=0)], [np.sum(before, axis=0)])
        error, rank = float(np.mean(errors)), models[0].U.shape[1]
        return Step(lam, rank, error, self.features.strengths, noise=noise, span=span)

    def _record(self, step: Step) -> None:
        self.steps.append(step)
        if self.keeper:
            blind, steps, best = self.blind, tuple(self.steps), self.models[0]
            start = blind.start or best
            progress = Progress(start, steps, self.lam, blind.path, blind.held_out, blind.features, best)
            self.keeper.save(blind.data, progress)
