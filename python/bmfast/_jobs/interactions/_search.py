"""Choose the confidence, lam, the features' strengths and the rank, by NDCG on held-out events.

Ranking levels off long before the convex optimum's rank, so the settings are tuned one at a time at a low
rank, each from the best fit so far. The rank then doubles for as long as that pays.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells, Confidence
from ..._engine import Session, run
from ..._fitting._hold_out import FEWEST_HELD_OUT, cell_keys, hashed_split, share_of
from ..._fitting._lam_search import Path, Strengths
from ..._memory import require_memory
from ..complete._part import Part
from ..complete._prepare import Data
from ..complete._programs import Programs, count_penalty
from ..complete._search import Choice
from ._judge import Judge, Quality

# The starting values are near the best on Last.fm, on MovieLens read as clicks, and on a grocery log. On all
# three, a good lam is a share of sqrt(events per user) + sqrt(events per item), times a power of the weight.
FIRST_CONFIDENCE, _FIRST_RANK = 2.0, 32
_LAM_SHARE, _LAM_POWER = 0.55, 0.7
# NDCG is within 1% of its best over about these factors.
_LAM_STEP, _FINE_LAM_STEP, _CONFIDENCE_STEP, _STRENGTH_STEP = 1.6, 1.25, 2.5, 4.0
_MOST_STEPS = 5  # in one direction
_LEAST_GAIN = 0.002  # of NDCG; the rough fits alone differ by about this much
# Where the rank binds, it hides the harm of a low lam, so a coarse step must gain more than the noise.
_LEAST_LAM_GAIN = 0.01
# A doubling gains about half as much as the last and costs three times as much, so the gain that earns
# another grows with the rank. This is for the first.
_DOUBLING_GAIN = 0.015
_ACCURACY, _ROUGH = 2e-2, 5e-2  # of a trial at its rank limit, and its gap below that limit
# Of the final fit, where the rank limit binds. On Last.fm, 600 more sweeps lower the objective by 0.03%.
_FINAL_ACCURACY = 1e-2
_BYTES_PER_ENTRY = 64  # of the factors, with the copies that a solve makes
_NEW_COLUMN = 0.5  # the length of a random column; a term that explains one event has the length 1


class Given(NamedTuple):
    """The caller's choices. None leaves the confidence or lam open, and the rank without a limit."""

    confidence: float | None
    lam: float | None
    rank: int | Literal["auto"] | None

    @property
    def leaves_a_choice(self) -> bool:
        return self.confidence is None or self.lam is None or self.rank == "auto"


class Setting(NamedTuple):
    confidence: float
    lam: float
    rank: int
    strengths: Strengths


@dataclass(frozen=True, eq=False)
class Trial:
    setting: Setting
    quality: Quality
    U: Array
    V: Array


def search(
    data: Data, amounts: Cells, given: Given, session: Session
) -> tuple[Choice, dict[str, float] | None]:
    """The choice, and how well it ranks held-out events. `data` has them under the first confidence."""
    given_amounts, amounts = amounts, data.occupied.narrowed(amounts)
    rule, settings = data.cells.confidence, data.options.settings
    assert rule
    limit = min(each for each in (*amounts.shape, settings.max_rank, given.rank) if isinstance(each, int))
    lam = given.lam or _first_lam(amounts, rule, data.recipe.count_weighting)
    setting = Setting(rule.strength, lam, limit, data.features.strengths)
    start, path, ranking = [np.empty((size, 0)) for size in amounts.shape], None, None
    if parts := _split(amounts, data.validation, given, settings.seed):
        trials = _Search(*parts, rule, data, session)
        best = trials.run(setting, given)
        setting, start, ranking = best.setting, [best.U, best.V], trials.ranking()
        path = None if given.lam else trials.path()

    rule = replace(rule, strength=setting.confidence)
    data = replace(data, given=given_amounts.as_events(rule))
    cells = data.occupied.narrowed(data.given)
    plan = session.plan(init=data.options.first_factors, accuracy_at_limit=_FINAL_ACCURACY)
    if settings.init is None and (parts or isinstance(given.rank, int)):
        plan = replace(plan, init=_widened(start, setting.rank, cells, settings.seed))
    if given.rank is not None:
        plan = replace(plan, max_rank=setting.rank)
    features = replace(data.features, strengths=setting.strengths)
    return Choice(replace(data, cells=cells), setting.lam, features, plan, path=path), ranking


def _split(amounts: Cells, held: Cells | None, given: Given, seed: int) -> tuple[Cells, Cells] | None:
    """The events to fit and those to judge by, unless there are too few, or nothing is left to choose."""
    if held is not None:
        return amounts, held
    if not given.leaves_a_choice:
        return None
    kept, held = hashed_split(amounts, cell_keys(amounts.shape, seed), share_of(len(amounts)))
    return (kept, held) if len(kept) and len(held) >= FEWEST_HELD_OUT else None


def _first_lam(amounts: Cells, rule: Confidence, count_weighting: float) -> float:
    """Noise in the events has a spectral norm of about the sum of the roots, which a good lam just covers."""
    lam, roots = _LAM_SHARE * float(rule.weights(amounts.values).mean()) ** _LAM_POWER, 0.0
    for counts in amounts.counts():
        used = counts[counts > 0]
        roots += math.sqrt(used.mean())
        lam /= math.sqrt(count_penalty(used.mean(), counts.mean(), count_weighting))
    return lam * roots


def _widened(factors: list[Array], rank: int, cells: Cells, seed: int) -> tuple[Array, Array]:
    """The factors with short random columns up to this rank. Sweeps turn them more cheaply than a search."""
    rng, more = np.random.default_rng(seed), max(min(rank, *cells.shape) - factors[0].shape[1], 0)
    require_memory(_BYTES_PER_ENTRY * sum(cells.shape) * rank, f"Rank {rank:,}", "Lower the rank.")
    wider = []
    for factor, counts in zip(factors, cells.counts(), strict=True):
        columns, used = np.zeros((len(factor), more)), np.flatnonzero(counts)
        columns[used] = _NEW_COLUMN / math.sqrt(len(used)) * rng.standard_normal((len(used), more))
        wider.append(np.hstack([factor, columns]))
    return wider[0], wider[1]


class _Search:
    """It fits the events `amounts`, and judges by those that are `held`."""

    best: Trial

    def __init__(self, amounts: Cells, held: Cells, rule: Confidence, data: Data, session: Session) -> None:
        self.amounts, self.rule = amounts.remembering(amounts.entries()), rule
        self.judge = Judge(amounts, held, session.settings.seed)
        self.recipe, self.features, self.session = data.recipe, data.features, session
        self.tried: dict[Setting, tuple[int, float]] = {}  # the rank found, and the NDCG

    def run(self, first: Setting, given: Given) -> Trial:
        """The best trial. It starts from the first setting, whose rank is the limit."""
        nothing = [np.empty((size, 0)) for size in self.amounts.shape]
        self.best = self._fit(first._replace(rank=min(_FIRST_RANK, first.rank)), nothing)
        if given.lam is None:
            self._tune_lam(_LAM_STEP, _LEAST_LAM_GAIN)
        if given.confidence is None:
            self._tune_confidence(moves_lam=given.lam is None)
        for kind, strength in zip(("rows", "cols"), first.strengths, strict=False):
            if strength and given.leaves_a_choice:
                self._tune_features(kind)
        if not isinstance(given.rank, int):
            self._raise_rank(first.rank)
        elif first.rank > _FIRST_RANK:
            self.best = self._fit(self.best.setting._replace(rank=first.rank), [self.best.U, self.best.V])
        if given.lam is None:
            self._tune_lam(_FINE_LAM_STEP, _LEAST_GAIN)
        return self.best

    def ranking(self) -> dict[str, float]:
        own, popular = self.best.quality, self.judge.of_popularity()
        return own._asdict() | {f"popularity_{name}": value for name, value in popular._asdict().items()}

    def _tune_lam(self, step: float, least_gain: float) -> None:
        self._climb(lambda setting, factor: setting._replace(lam=setting.lam * factor), step, least_gain)

    def _tune_confidence(self, *, moves_lam: bool) -> None:
        def changed(setting: Setting, factor: float) -> Setting:
            before, after = (
                float(replace(self.rule, strength=strength).weights(self.amounts.values).mean())
                for strength in (setting.confidence, setting.confidence * factor)
            )
            lam = setting.lam * (after / before) ** (_LAM_POWER * moves_lam)
            return setting._replace(confidence=setting.confidence * factor, lam=lam)

        self._climb(changed, _CONFIDENCE_STEP)

    def _tune_features(self, kind: str) -> None:
        def changed(setting: Setting, factor: float) -> Setting:
            strength = factor * getattr(setting.strengths, kind)
            return setting._replace(strengths=setting.strengths._replace(**{kind: strength}))

        self._climb(changed, _STRENGTH_STEP)
        self._improves(changed(self.best.setting, 0.0))

    def _raise_rank(self, limit: int) -> None:
        """Double the rank for as long as it binds and that pays."""
        while (before := self.best).U.shape[1] == before.setting.rank < limit:
            setting = before.setting._replace(rank=min(2 * before.setting.rank, limit))
            needed = _DOUBLING_GAIN * before.setting.rank / _FIRST_RANK
            if not self._improves(setting) or self._gain(self.best, before) < needed:
                return

    def path(self) -> Path:
        """The trials that differ from the best only in lam. Their error is 1 - NDCG."""
        best = self.best.setting
        own = sorted((each for each in self.tried if each._replace(lam=best.lam) == best), reverse=True)
        ranks, ndcgs = map(np.array, zip(*map(self.tried.__getitem__, own), strict=True))
        names = (best.strengths.name(reweighted=False),) * len(own)
        return Path(np.array([each.lam for each in own]), ranks, 1 - ndcgs, own.index(best), names)

    def _climb(
        self, changed: Callable[[Setting, float], Setting], step: float, least_gain: float = _LEAST_GAIN
    ) -> None:
        for factor in (step, 1 / step):
            steps = 0
            while steps < _MOST_STEPS and self._improves(changed(self.best.setting, factor), least_gain):
                steps += 1
            if steps:
                return

    def _improves(self, setting: Setting, least_gain: float = _LEAST_GAIN) -> bool:
        if setting in self.tried or self.session.limit():
            return False
        trial = self._fit(setting, [self.best.U, self.best.V])
        if self._gain(trial, self.best) > least_gain and not self.session.limit():
            self.best = trial
        return self.best is trial

    @staticmethod
    def _gain(trial: Trial, other: Trial) -> float:
        return (trial.quality.ndcg - other.quality.ndcg) / (other.quality.ndcg or 1)

    def _fit(self, setting: Setting, factors: list[Array]) -> Trial:
        cells, session = self.amounts.as_events(replace(self.rule, strength=setting.confidence)), self.session
        programs = Programs(cells, self.recipe, Part.whole(cells.shape))
        programs = programs.with_features(replace(self.features, strengths=setting.strengths))
        program = programs.at(setting.lam)
        start = program.variable.canonical(
            np.vstack(_widened(factors, setting.rank, cells, session.settings.seed))
        )
        plan = session.plan(rank=setting.rank, init=start, rough=_ROUGH, accuracy_at_limit=_ACCURACY)
        solution = run(program, session, plan)
        model = programs.model(solution)
        trial = Trial(setting, self.judge.of_factors(model.U, model.V), model.U, model.V)
        self.tried[setting] = solution.rank, trial.quality.ndcg
        return trial
