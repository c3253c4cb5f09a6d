"""The splits on which a smoothness is judged: several of a small table, or stretches of a very long one."""

import math
from dataclasses import replace

import numpy as np

from ..._checks import Array
from ..._data._labels import Labels
from ..._engine import Plan, Session, Solution, run
from ..._fitting._hold_out import FEWEST_HELD_OUT, Hidden
from ..._fitting._lam_search import ROUGH, Candidate, Stopped, rank_limit
from ..._fitting._model import Model
from ..._program import Program
from ._features import Features
from ._hold_out import Score, Split, split, split_by
from ._moved_gaps import under_moved_gaps
from ._part import Occupied
from ._prepare import Data
from ._programs import Programs
from ._trials import CompletionTrials

_ENOUGH, _MOST_FOLDS = 400, 5  # held-out cells, and splits to reach them
_STRETCHES = 32  # of time, whose errors count as independent
_TALL = 10  # times for each series, from which the length of the series alone sets the size of the noise
_SAMPLE, _SAMPLED_STRETCHES = 250_000, 8  # cells of a table that has at least twice as many
_ROUGH = 0.5  # the gap of a smooth fit. Its steps are exact, so its fills settle long before its bound.
_MOST_SWEEPS = 200  # of the order-blind fit, which starts cold


class Fold:
    """One split of the cells, and its fits. They cover only the `sample`, but lams are the whole table's."""

    def __init__(self, parts: Split, data: Data, session: Session) -> None:
        assert data.order
        order, self.sample, self.session = data.order, _sample(parts, data), session
        self.kept_share, self.lam_scale = len(parts.kept) / len(data.own), 1.0
        if (times := self.sample.positions[order.side]) is not None:
            is_taken = self.sample.places(order.side) >= 0
            kept, held = (
                self.sample.narrowed(cells.subset(is_taken[order.oriented(cells.rows, cells.cols)[0]]))
                for cells in (parts.kept, parts.held)
            )
            self.lam_scale = math.sqrt(len(kept) / len(parts.kept))
            parts, order = Split(kept, held), replace(order, times=order.times[times])
        self.parts, self.order = parts, order
        # Whether the columns' components rest on so many times that no held-out cell matters to them.
        self.is_tall = order.side == 0 and len(order.times) >= _TALL * data.cells.shape[1]
        self.programs = Programs(parts.kept, data.recipe, self.sample.narrowed_part(data.part))
        self.score = Score(parts, data.recipe.loss)
        places = np.argsort(order.sequence)[order.oriented(parts.held.rows, parts.held.cols)[0]]
        self.stretches = places * _STRETCHES // len(order.times)

    def smooth(self, span: float, lam: float, features: Features, start: Model) -> Model:
        programs = self.programs.with_features(features).with_order(self.order.with_span(span))
        program, limit = (
            programs.at(self._own_lam(lam, features)),
            rank_limit(start.U.shape[1], Candidate(lam)),
        )
        plan = self.session.plan(rank=limit, init=programs.factor(start, program), rough=_ROUGH)
        return programs.model(self._solved(program, plan))

    def blind(self, lam: float, features: Features) -> Model:
        """It starts cold, since the earlier fits have seen these cells, and so may their features have."""
        if (times := self.sample.positions[side := self.order.side]) is not None:
            labels = features.labels[side]
            own = Labels.of_index(labels.side, labels.index[times])
            features = replace(features, labels=self.order.oriented(own, features.labels[1 - side]))
        plan = self.session.plan(rough=ROUGH, iterations=_MOST_SWEEPS)
        if self.is_tall and features.components is not None:
            programs = self.programs.with_features(features)
            return programs.model(self._solved(programs.at(self._own_lam(lam, features)), plan))
        trials = CompletionTrials(self.programs, self.score, features, self.session, chooses_weighting=False)
        trials.pattern = None
        for rounds in range(1 + (features.components is not None)):
            candidate = Candidate(lam * self.lam_scale, features.strengths, rounds)
            solution = self._solved(trials.program(candidate), plan)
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

    def _own_lam(self, lam: float, features: Features) -> float:
        """A reweighted fit is given the lam that keeps out as much noise as the final fit's will."""
        return lam * self.lam_scale * (1.0 if features.components is None else math.sqrt(self.kept_share))

    def _solved(self, program: Program, plan: Plan) -> Solution:
        solution = run(program, self.session, plan)
        if self.session.limit():
            raise Stopped
        return solution


def folds_of(data: Data, seed: int, session: Session) -> list[Fold]:
    """There is none if too few cells can be held out."""
    assert data.order
    if data.validation is not None:
        return [Fold(split_by(data.units.applied(data.validation), data.own, data.part), data, session)]
    folds, count = [], 0
    for fold in range(_MOST_FOLDS):
        hidden = Hidden(under_moved_gaps(data.own, data.order, seed, fold), None)
        if (parts := split(data.own, hidden, data.part, seed)) and len(parts.held):
            folds.append(Fold(parts, data, session))
            if (count := count + len(parts.held)) >= _ENOUGH:
                break
    return folds if count >= FEWEST_HELD_OUT else []


def _sample(parts: Split, data: Data) -> Occupied:
    """Evenly spread stretches of the times, or all of them."""
    assert data.order
    order, shape = data.order, data.cells.shape
    length, count = order.oriented(*shape)
    share = max(_SAMPLE / len(parts.kept), _TALL * count / length)
    if share > 1 / 2:
        return Occupied(shape)
    is_taken = np.argsort(order.sequence) * _SAMPLED_STRETCHES / length % 1 < share
    if np.count_nonzero(is_taken[order.oriented(parts.held.rows, parts.held.cols)[0]]) < _ENOUGH:
        return Occupied(shape)
    return Occupied(shape, order.oriented(np.flatnonzero(is_taken), None))
