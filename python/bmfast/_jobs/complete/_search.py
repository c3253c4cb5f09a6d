"""Choose what the caller left open, by the error on held-out cells."""

import math
from dataclasses import dataclass, replace

from ..._checks import Array
from ..._data._cells import Cells
from ..._engine import Plan, Session, Solution
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._lam_search import Candidate, Path, Search, Step, Strengths, Trials
from ..._fitting._model import Model
from ..._program import Program
from ._checkpoint import Keeper, Progress
from ._features import Features, Pattern, components_of
from ._hold_out import HeldOut, Split, held_out_error, noise_of_gain, split, split_by, split_few_zeros
from ._prepare import Data
from ._programs import Programs, skips_zeros

# The pattern is tried where at most this share of the cells is observed, on a side of at least this length.
_SPARSE, _LEAST_SIDE = 0.5, 32
# A reweighted fit is tried at this share of its lam. The noise is 5% stronger in all the cells, and a rough
# fit overlooks the faint terms that another 10% lets in, so the final fit then has about the trial's rank.
_SHORTFALL = 0.85
# On this many cells, a round of reweighting ends after this many sweeps. One whose rank is cut short would
# take three times as many, and the next round goes on from it anyway.
_LARGE, _MOST_SWEEPS = 500_000, 16


@dataclass(frozen=True, eq=False)
class Choice:
    """The program to solve on all the cells. `lam` is None if there were too few to choose it by.

    `start` is this process's part of a model near the optimum, for a plan that has no `init`. `path` and
    `held_out` record the search.
    """

    data: Data
    lam: float | None
    features: Features
    plan: Plan
    start: Model | None = None
    path: Path | None = None
    held_out: HeldOut | None = None


def search(data: Data, keeper: Keeper | None, session: Session) -> Choice:
    """It uses nothing of the caller's `init`, which may have seen the held-out cells."""
    data, saved = keeper.resume(data) if keeper else (data, None)
    plan = session.plan(init=None if saved else data.options.first_factors)
    if saved and saved.lam is not None:
        features = data.features if saved.features is None else saved.features
        return Choice(data, saved.lam, features, plan, saved.model, saved.path, saved.held_out)
    if data.options.lam is not None or (parts := _split(data)) is None:
        return Choice(data, data.options.lam, data.features, plan)
    return _search_lam(data, parts, saved, keeper, session)


def _split(data: Data) -> Split | None:
    if data.validation is not None:
        return split_by(data.units.applied(data.validation), data.own, data.part)
    rule = split_few_zeros if skips_zeros(data.own, data.recipe.loss, data.part) else split
    parts = rule(data.own, data.part, data.options.settings.seed)
    return parts if parts and data.part.team.sum(len(parts.held)) >= FEWEST_HELD_OUT else None


def _search_lam(
    data: Data, parts: Split, saved: Progress | None, keeper: Keeper | None, session: Session
) -> Choice:
    """Choose lam and the features, going on from the saved steps if there are any."""
    features = replace(data.features, strengths=Strengths())
    programs = Programs(parts.kept, data.recipe, data.part).with_features(features)
    if saved and saved.features is not None:
        features = saved.features
    trials = _Trials(programs, parts.held, features, session.settings.seed)
    if saved:
        steps, trials.best, trials.latest = list(saved.steps), saved.best or saved.model, saved.model
        program = programs.at(steps[0].lam)
        factors = programs.factor(trials.latest, program), programs.factor(trials.best, program)
    else:
        lam, first = programs.rank_zero(session)
        steps, factors = [Step(lam, 0, trials.error(first))], (first.factor, first.factor)
        trials.accept()

    def keep(*_: object) -> None:
        assert keeper
        keeper.save(data, Progress(trials.latest, tuple(steps), features=trials.features, best=trials.best))

    path = Search(trials, steps, factors, session, keep if keeper else None).run()
    held_out = HeldOut.of(parts.held, trials.best, data.part) if parts.gives_intervals else None
    plan = session.plan(init=None if keeper else data.options.first_factors)
    return Choice(data, float(path.lam[path.best]), trials.chosen(), plan, trials.best, path, held_out)


class _Trials(Trials):
    """`best` is the model of the best fit so far, and `features` are those of its program."""

    best: Model
    latest: Model
    reweights = True

    def __init__(self, programs: Programs, held: Cells, features: Features, seed: int) -> None:
        self.programs, self.held, self.features, self.seed = programs, held, features, seed
        self.pattern, self.loss = features.pattern, programs.recipe.loss
        shape, self.team = programs.part.shape, programs.part.team
        self.count = self.team.sum(len(held))
        self.cells = int(programs.counts[1].sum())
        if self.cells >= _LARGE and self.loss.kernel_spec():
            self.most_sweeps = _MOST_SWEEPS
        is_sparse = self.cells <= _SPARSE * math.prod(shape) and min(shape) >= _LEAST_SIDE
        given = [kind for kind, table in zip(("rows", "cols"), features.tables, strict=True) if table]
        self.kinds = ("pattern", *given) if is_sparse else tuple(given)

    def program(self, candidate: Candidate) -> Program:
        programs, matrices = self.programs, self.programs.matrices
        if candidate.strengths.pattern and not self.pattern:
            self.pattern = Pattern.of(matrices.entries, matrices.counts, programs.part, self.seed)
        features = replace(
            self.features,
            strengths=candidate.strengths,
            pattern=self.pattern if candidate.strengths.pattern else None,
            components=self._components() if candidate.rounds else None,
        )
        self.programs = programs.with_features(features)
        return self.programs.at(candidate.lam * (_SHORTFALL if candidate.rounds else 1.0))

    def error(self, solution: Solution) -> float:
        self.latest = self.programs.model(solution)
        return held_out_error(self.latest, self.held, self.loss, self.team)

    def noise(self) -> float:
        return noise_of_gain(self.latest, self.best, self.held, self.loss, self.team)

    def chosen(self) -> Features:
        """The features for the final fit. If they are reweighted, that is one more round."""
        if self.features.components is None:
            return self.features
        return replace(self.features, components=self._components())

    def _components(self) -> Array:
        programs = self.programs
        return components_of(self.best, programs.penalties, programs.part, self.loss.has_units)

    def accept(self) -> None:
        assert self.programs.features is not None
        self.best, self.features = self.latest, self.programs.features
