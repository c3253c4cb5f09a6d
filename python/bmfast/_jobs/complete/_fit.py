"""Fit checked observations: choose lam if need be, then solve and certify on all of them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._data._cells import Cells
from ..._engine import Session, Solution, run
from ..._engine._solution import without_problem
from ..._fitting import _lam_search
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._model import Model
from ..._program._factors import standard_signs
from ._checkpoint import Keeper, Progress
from ._features import Features
from ._hold_out import HeldOut, HoldOut
from ._new_rows import RowRule
from ._part import Part
from ._programs import Programs, Recipe
from ._trials import CompletionTrials

# With too few cells to hold any out, lam is this share of one that gives rank 0.
_UNTESTED_SHARE = 0.04


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution
    model: Model
    row_rule: RowRule
    path: _lam_search.Path | None
    held_out: HeldOut | None
    counts: tuple[np.ndarray, np.ndarray]  # of the observations in each row and column
    features: Features | None


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits the cells of this process's part, whose values are in the fit's units."""

    cells: Cells
    part: Part
    recipe: Recipe
    session: Session
    features: Features
    keeper: Keeper | None = None
    hold_out: HoldOut = field(default_factory=HoldOut)
    learns_features: bool = True

    def fit(self, lam: float | None, start: Model | None, init: Any) -> Fit:
        """With no lam, one is searched for.

        The search uses neither `start` nor `init`, a user's own factors: they may have seen held-out cells.
        """
        cells, session, keeper = self.cells, self.session, self.keeper
        progress = keeper.resume() if keeper else None
        if lam is None and (progress is None or progress.lam is None):
            progress = self._search(progress)
        lam, path, held_out = (
            (progress.lam, progress.path, progress.held_out) if progress else (lam, None, None)
        )
        features = self.features if progress is None or progress.features is None else progress.features
        programs = Programs(cells, self.recipe, self.part).with_features(features)
        session.keep = None
        if lam is None:
            lam = _UNTESTED_SHARE * self._rank_zero(programs)[0]
        program = programs.at(lam)

        models = start and self.part.own_model(start), progress and progress.model
        starts = [programs.factor(model, program) for model in models if model]
        if init is not None and not (keeper and progress):
            starts = [init]
        elif len(starts) > 1:
            starts = [min(starts, key=lambda factor: program.at(factor).objective)]
        del models, progress
        # A search that was cut short has not chosen lam, so its own checkpoint stays.
        if keeper and not (path and session.limit()):
            session.keep = lambda *point: keeper.save(
                Progress(programs.model_at(*point), (), lam, path, held_out, features)
            )
        solution = run(program, session, init=starts.pop() if starts else None)
        rule, fitted = RowRule.of(programs, solution), programs.fitted_features(solution)
        model = programs.model(solution)
        return self._whole(Fit(solution, model, rule, path, held_out, programs.matrices.counts, fitted))

    def errors_at(self, lam: float) -> HeldOut:
        """Hold cells out of a fit with this lam. It starts cold, because the full fit has seen them."""
        parts = self._split()
        if parts is None:
            return HeldOut(self.cells.rows[:0], self.cells.cols[:0], np.empty(0), np.empty(0))
        programs, held = parts
        programs = programs.with_features(self.features)
        solution = run(programs.at(lam), self.session, rough=_lam_search.ROUGH / 10)
        return HeldOut.of(held, programs.model(solution), self.part)

    def _search(self, earlier: Progress | None) -> Progress | None:
        """The chosen lam with its fit and its errors, unless there are too few cells to hold out."""
        session, keeper, team = self.session, self.keeper, self.part.team
        parts = self._split()
        if parts is None or team.sum(len(parts[1])) < FEWEST_HELD_OUT:
            return None
        programs, held = parts
        features = replace(self.features, strengths=_lam_search.Strengths())
        programs = programs.with_features(features)
        features = features if earlier is None or earlier.features is None else earlier.features
        trials = CompletionTrials(
            programs, held, self.hold_out, features, session.settings.seed, learns=self.learns_features
        )
        if earlier:
            steps, trials.best, trials.latest = (
                list(earlier.steps),
                earlier.best or earlier.model,
                earlier.model,
            )
            latest, best = (
                programs.factor(model, programs.at(steps[0].lam)) for model in (trials.latest, trials.best)
            )
        else:
            lam, first = self._rank_zero(programs)
            steps, latest, best = (
                [_lam_search.Step(lam, 0, trials.error(first))],
                first.factor,
                first.factor,
            )
            trials.accept()
        search = _lam_search.Search(trials, steps, (latest, best), session)
        if keeper:
            session.keep = lambda *_: keeper.save(
                Progress(trials.latest, tuple(steps), features=trials.features, best=trials.best)
            )
        path = search.run()
        errors = HeldOut.of(held, trials.best, self.part) if self.hold_out.is_uniform else None
        return Progress(trials.best, (), float(path.lam[path.best]), path, errors, trials.chosen())

    def _split(self) -> tuple[Programs, Cells] | None:
        parts = self.hold_out.split(self.cells, self.part, self.session.settings.seed)
        return parts and (Programs(parts[0], self.recipe, self.part), parts[1])

    def _rank_zero(self, programs: Programs) -> tuple[float, Solution]:
        return _lam_search.rank_zero(programs.at(programs.pull / 100, programs.ridge(math.inf)), self.session)

    def _whole(self, fit: Fit) -> Fit:
        """Every process's rows together. The problem is left out, since no one process has it."""
        if not self.part.is_shared:
            return fit
        model = self.part.whole_model(fit.model)
        signs = standard_signs(model.V)
        loadings = None if fit.features is None else fit.features.row_loadings
        for factor in (
            model.U,
            model.V,
            fit.row_rule.basis.T,
            *([] if loadings is None else [loadings[:, :-1]]),
        ):
            factor *= signs
        solution = without_problem(fit.solution, U=model.U, V=model.V)
        return replace(fit, solution=solution, model=model)
