"""Choose what the caller left open, by the error on held-out cells: lam, the features, and the units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ..._data._scales import ColumnErrors, Gain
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

# With too few cells to hold any out, lam is this share of one that gives rank 0.
UNTESTED_SHARE = 0.04
_NEAR, _NEAR_IN_A_SAMPLE = 0.05, 0.5  # a given lam within this share of the search's comes from it
_HARM = math.log(1 / 2)  # the rise in the error from a fit to the offsets alone, if that fit is useless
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
    if lam is not None:
        given = Choice(data, lam, data.features, plan)
        return _in_units_of_lam(given, lam, session.aside()) if data.chooses_units else given
    if data.chooses_units and (sample := data.sample()) is not data:
        chosen = _Chooser(sample, plan, session).choose(sample)
        is_standardized = (chosen.data if chosen else sample).is_standardized
        data = replace(data.standardized(is_standardized), chooses_units=False)
    choice = _Chooser(data, plan, session).choose(data, keeper, saved)
    return choice or Choice(data, None, data.features, plan)


def _in_units_of_lam(given: Choice, lam: float, session: Session) -> Choice:
    """A given lam is for the data's own units, unless the search would standardise.

    Then the search's own lam gets the search's choice. Any other is refused if the data's own units do harm,
    and is otherwise taken for the standardised table if it suits only that.
    """
    data, sample = given.data, given.data.sample()
    chooser, own = _Chooser(sample, given.plan, session), replace(given, data=data.standardized(False))
    # A good lam is in proportion to the spectral norm of noise.
    lam *= sum(map(math.sqrt, sample.cells.shape)) / sum(map(math.sqrt, data.cells.shape))
    trial = cache(lambda standardized: chooser.trial(sample.standardized(standardized), lam))
    if not (data.is_standardized or _could_gain(trial)):
        return own
    if (found := chooser.choose(sample)) is None:
        untested = untested_lam(Programs(sample.own, data.recipe, sample.part), session)
        return given if math.isclose(untested, lam, rel_tol=_NEAR) else own
    if not found.data.is_standardized:
        return own
    if sample is data and math.isclose(found.lam or 0, lam, rel_tol=_NEAR):
        return replace(found, lam=given.lam, path=None)
    if sample is not data and math.isclose(found.lam or 0, lam, rel_tol=_NEAR_IN_A_SAMPLE):
        return replace(given, data=data.standardized(True))
    if chooser.own_units_do_harm(trial(False), found):
        raise ValueError(
            "The columns have different units, so lam could belong to the table as it is or to the "
            "standardised one. Pass standardize=True, as you should if lam comes from a fit that chose to "
            "standardise, or standardize=False to fit the table as it is. Or leave lam out."
        )
    return replace(given, data=data.standardized(_gain(trial(False), trial(True)).is_beyond_doubt))


def _could_gain(trial: Callable[[bool], Choice | None]) -> bool:
    """A rough fit in the data's own units, and at times one standardised, spare most tables the search."""
    if (own := trial(False)) is None or not _other_units_promise(own):
        return False
    gain = _gain(own, trial(True))
    return max(gain.share, -gain.rise) > gain.noise


def untested_lam(programs: Programs, session: Session) -> float:
    return UNTESTED_SHARE * programs.rank_zero(session)[0]


def _column_errors(choice: Choice | None) -> ColumnErrors:
    assert choice and choice.held_out
    data, held = choice.data, choice.held_out
    errors = (held.observed - held.predicted) * (data.spreads[held.cols] if data.is_standardized else 1.0)
    return ColumnErrors.of(held.cols, errors, data.spreads)


def _gain(own: Choice | None, standard: Choice | None) -> Gain:
    return Gain.of(_column_errors(own), _column_errors(standard))


def _other_units_promise(choice: Choice) -> bool:
    standardized = choice.data.is_standardized
    # A column with a long gap may have quite another mean and spread than its observed part.
    if standardized and choice.held_out and choice.held_out.in_long_gap is not None:
        return True
    return _column_errors(choice).promise_a_gain(standardized=standardized)


class _Chooser:
    """Judges every way to fit the data on the same cells. A method returns None if those are too few."""

    def __init__(self, data: Data, plan: Plan, session: Session) -> None:
        self.cells, self.plan, self.session = data.cells, plan, session
        self._presumes_standard = data.is_standardized

    def choose(
        self, data: Data, keeper: Keeper | None = None, saved: Progress | None = None
    ) -> Choice | None:
        """Search for lam, and again in the other units if those promise to predict better."""
        choice = self._search_lam(data, keeper, saved)
        if not (choice and data.chooses_units) or self.session.limit() or not _other_units_promise(choice):
            return choice
        rival = self._search_lam(data.standardized(not data.is_standardized))
        if self.session.limit():
            return choice
        own, standard = (rival, choice) if data.is_standardized else (choice, rival)
        return standard if _gain(own, standard).pays(presumed=data.is_standardized) else own

    def own_units_do_harm(self, trial: Choice | None, standard: Choice) -> bool:
        """Whether a trial in them predicts worse than the offsets alone, or their best than `standard`."""
        assert standard.path
        gain = _gain(trial, self.trial(standard.data, standard.path.lam[0]))
        if gain.is_beyond_doubt and gain.rise < _HARM:
            return True
        return _gain(self._search_lam(standard.data.standardized(False)), standard).is_beyond_doubt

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

    def trial(self, data: Data, lam: float) -> Choice | None:
        """One rough fit."""
        if (parts := self._split(data)) is None:
            return None
        programs = Programs(parts.kept, data.recipe, data.part).with_features(data.features)
        plan = self.session.plan(rough=ROUGH, iterations=_MOST_SWEEPS)
        held_out = self._held_out(data, parts, programs.model(run(programs.at(lam), self.session, plan)))
        return Choice(data, lam, data.features, self.plan, held_out=held_out)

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
        """A column's mean and spread would give away much of a long run of its cells.

        They also give away one large cell, so where standardising is in doubt they use no hidden cell.
        """
        if not data.is_standardized or data.validation is not None:
            return data.units
        unseen = self._hidden.in_long_gap if self._presumes_standard else self._hidden.cells
        if unseen is None:
            return data.units
        rest = self.cells.subset(~unseen)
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
