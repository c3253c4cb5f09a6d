"""Choose what the caller left open, by the error on held-out cells: lam, the features, and the units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from ..._data._units import Units
from ..._engine import Plan, Session, run
from ..._fitting._hold_out import FEWEST_HELD_OUT, Hidden, hidden_cells
from ..._fitting._lam_search import ROUGH, Path, Search, Step, Strengths
from ..._fitting._model import Model
from ._checkpoint import Keeper, Progress
from ._features import Features
from ._hold_out import HeldOut, Score, Split, split, split_by, split_few_zeros
from ._prepare import Data
from ._programs import Programs, skips_zeros
from ._trials import CompletionTrials
from ._units import ColumnErrors, gain_of_standardizing

_LARGE_GAIN = 0.2  # as `gain_of_standardizing` measures it
_NEAR, _NEAR_IN_A_SAMPLE = 1.1, 2.0  # a given lam within this factor of the search's may come from it
_MOST_SWEEPS = 200  # of a trial at a given lam, which may be far too small for the data's units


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
    plan, lam = session.plan(init=None if saved else data.options.first_factors), data.options.lam
    if saved and saved.lam is not None:
        features = data.features if saved.features is None else saved.features
        return Choice(data, saved.lam, features, plan, saved.model, saved.path, saved.held_out)
    if data.chooses_units and lam is not None:
        _refuse_mixed_units(data, lam, plan, session)
        data = data.standardized(False)
    elif data.chooses_units and (sample := data.sample()) is not data:
        chosen = _Chooser(sample, plan, session).choose(sample)
        data = replace(
            data.standardized((chosen.data if chosen else sample).is_standardized), chooses_units=False
        )
    choice = _Chooser(data, plan, session).choose(data, keeper, saved) if lam is None else None
    return choice or Choice(data, lam, data.features, plan)


def _refuse_mixed_units(data: Data, lam: float, plan: Plan, session: Session) -> None:
    """Refuse a lam for data that the search would standardise. It would be meaningless in the wrong units."""
    sample = data.sample()
    # A good lam is in proportion to the spectral norm of noise.
    lam *= sum(map(math.sqrt, sample.cells.shape)) / sum(map(math.sqrt, data.cells.shape))
    if _Chooser(sample, plan, session.aside()).needs_units(
        sample, lam, _NEAR if sample is data else _NEAR_IN_A_SAMPLE
    ):
        raise ValueError(
            "The columns seem to have different units, so lam could belong to the table as it is or to the "
            "standardised one. Pass standardize=True, as you should if lam comes from a fit that chose to "
            "standardise, or standardize=False if they do share a unit. Or leave lam out."
        )


def _column_errors(data: Data, held_out: HeldOut | None) -> ColumnErrors:
    assert held_out
    return ColumnErrors.of(held_out, data.units, data.spreads)


def _other_units_promise(data: Data, held_out: HeldOut) -> bool:
    # A column with a long gap may have quite another mean and spread than its observed part.
    if data.is_standardized and held_out.in_long_gap is not None:
        return True
    return _column_errors(data, held_out).promise_a_gain(standardized=data.is_standardized)


class _Chooser:
    """Judges every way to fit the data on the same cells. A method returns None if those are too few."""

    def __init__(self, data: Data, plan: Plan, session: Session) -> None:
        self.cells, self.plan, self.session = data.cells, plan, session

    def choose(
        self, data: Data, keeper: Keeper | None = None, saved: Progress | None = None
    ) -> Choice | None:
        """Search for lam, and again in the other units if those promise to predict better."""
        choice = self._search_lam(data, keeper, saved)
        return choice and self._in_better_units(choice)[0]

    def needs_units(self, data: Data, lam: float, near: float) -> bool:
        """Whether the search would standardise, and that matters.

        It does if the columns look different, if it gains much, or if the search's lam is within the factor
        `near` of this one, which may then come from it.
        """
        # A rough fit at this lam spares most tables in one unit the search.
        if not data.is_standardized:
            held_out = self._errors_at(data, lam)
            if held_out is None or not _other_units_promise(data, held_out):
                return False
        if (choice := self._search_lam(data)) is None:
            return data.is_standardized
        choice, gain = self._in_better_units(choice)
        assert choice.lam
        is_near = lam / near < choice.lam < lam * near
        return gain > (0 if data.is_standardized or is_near else _LARGE_GAIN)

    def _in_better_units(self, choice: Choice) -> tuple[Choice, float]:
        """And what standardising gains. That is infinite if it is beyond doubt."""
        data, untested = choice.data, (choice, math.inf if choice.data.is_standardized else 0.0)
        if not (data.chooses_units and choice.held_out) or self.session.limit():
            return untested
        if not _other_units_promise(data, choice.held_out):
            return untested
        rival = self._search_lam(data.standardized(not data.is_standardized))
        if rival is None or self.session.limit():
            return untested
        own, standard = (rival, choice) if data.is_standardized else (choice, rival)
        errors = (_column_errors(each.data, each.held_out) for each in (own, standard))
        gain = gain_of_standardizing(*errors, presumed=data.is_standardized)
        return standard if gain > 0 else own, gain

    def _search_lam(
        self, data: Data, keeper: Keeper | None = None, saved: Progress | None = None
    ) -> Choice | None:
        """Choose lam, the features and the count weighting, going on from any saved steps."""
        if (parts := self._split(data)) is None:
            return None
        features = replace(data.features, strengths=Strengths())
        programs = Programs(parts.kept, data.recipe, data.part).with_features(features)
        if saved and saved.features is not None:
            features = saved.features
        score = Score(parts, data.recipe.loss)
        trials = CompletionTrials(programs, score, features, self.session, data.options.chooses_weighting)
        if saved:
            steps, trials.best, trials.latest = list(saved.steps), saved.best or saved.model, saved.model
            program = programs.at(steps[0].lam)
            factors = programs.factor(trials.latest, program), programs.factor(trials.best, program)
        else:
            lam, first = programs.rank_zero(self.session)
            steps, factors = [Step(lam, 0, trials.error(first))], (first.factor, first.factor)
            trials.accept()

        def keep(*_: object) -> None:
            assert keeper
            keeper.save(
                data, Progress(trials.latest, tuple(steps), features=trials.features, best=trials.best)
            )

        found = Search(trials, steps, factors, self.session, keep if keeper else None)
        path = found.run()
        held_out = self._held_out(data, parts, trials.best) if parts.gives_intervals else None
        chosen = data if found.best.count_weighting is None else data.weighted(found.best.count_weighting)
        return Choice(chosen, found.best.lam, trials.chosen(), self.plan, trials.best, path, held_out)

    def _errors_at(self, data: Data, lam: float) -> HeldOut | None:
        if (parts := self._split(data)) is None:
            return None
        programs = Programs(parts.kept, data.recipe, data.part).with_features(data.features)
        plan = self.session.plan(rough=ROUGH, iterations=_MOST_SWEEPS)
        return self._held_out(data, parts, programs.model(run(programs.at(lam), self.session, plan)))

    def _split(self, data: Data) -> Split | None:
        if data.validation is not None:
            return split_by(data.units.applied(data.validation), data.own, data.part)
        if skips_zeros(data.own, data.recipe.loss, data.part):
            parts = split_few_zeros(data.own, data.part, self.plan.seed)
        else:
            units = self._trial_units(data)
            own = data.own if units is data.units else data.part.own_cells(units.applied(self.cells))
            parts = split(own, self._hidden, data.part, self.plan.seed)
        return parts if parts and parts.held.total() >= FEWEST_HELD_OUT else None

    def _trial_units(self, data: Data) -> Units:
        """A column's mean and spread would give away much of a long run of its cells."""
        if not data.is_standardized or data.validation is not None or self._hidden.in_long_gap is None:
            return data.units
        rest = self.cells.subset(~self._hidden.in_long_gap)
        return Units.standard(rest, data.recipe.loss, data.recipe.offsets).or_else(data.units)

    def _held_out(self, data: Data, parts: Split, model: Model) -> HeldOut:
        found, units = HeldOut.of(parts, model, data.part), self._trial_units(data)
        if units is data.units:
            return found
        observed, predicted = (
            data.units.scaled(units.unscaled(x, found.cols), found.cols)
            for x in (found.observed, found.predicted)
        )
        return replace(found, observed=observed, predicted=predicted)

    @cached_property
    def _hidden(self) -> Hidden:
        return hidden_cells(self.cells, self.plan.seed)
