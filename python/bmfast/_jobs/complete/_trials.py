"""The fits that the search for lam tries, and how the held-out cells judge them."""

import math
from dataclasses import replace

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution
from ..._fitting._lam_search import COARSE, Candidate, Strengths, Trials
from ..._fitting._model import Model
from ..._program import Program
from ._features import Features, Pattern, components_of
from ._hold_out import Score
from ._programs import Programs

# The pattern is tried where at most this share of the cells is observed, on a side of at least this length.
_SPARSE, _LEAST_SIDE = 0.5, 32
# A reweighted fit is tried at this share of its lam. The noise is 5% stronger in all the cells, and a rough
# fit overlooks the faint terms that another 10% lets in, so the final fit then has about the trial's rank.
_SHORTFALL = 0.85
# On this many cells, a round of reweighting ends after this many sweeps. One whose rank is cut short would
# take three times as many, and the next round goes on from it anyway.
_LARGE, _MOST_SWEEPS = 500_000, 16
_FEW = 200  # held-out cells, whose error is then uncertain by 5%
# Count weighting matters where the logarithm of a cell's row's or column's count varies by this much.
_UNEVEN_COUNTS = 0.5


class CompletionTrials(Trials):
    """`best` is the model of the best fit so far, and `features` and `weighting` are its program's."""

    best: Model
    latest: Model
    _losses: list[Array]
    _best_losses: list[Array] | None = None
    reweights = True

    def __init__(
        self, programs: Programs, score: Score, features: Features, session: Session, chooses_weighting: bool
    ) -> None:
        self.programs, self.score, self.features, self.session = programs, score, features, session
        self.weighting = self._first_weighting = programs.recipe.count_weighting
        if chooses_weighting and self.weighting and any(map(_counts_differ, programs.matrices.counts)):
            self.other_weighting = 0.0
        self.pattern, self.loss = features.pattern, programs.recipe.loss
        shape, self.count = programs.part.shape, score.count
        self.cells = int(programs.counts[1].sum())
        if self.cells >= _LARGE and self.loss.kernel_spec():
            self.most_sweeps = _MOST_SWEEPS
        if self.count < _FEW:
            self.pace = COARSE
        is_sparse = self.cells <= _SPARSE * math.prod(shape) and min(shape) >= _LEAST_SIDE
        given = [kind for kind, table in zip(("rows", "cols"), features.tables, strict=True) if table]
        self.kinds = ("pattern", *given) if is_sparse else tuple(given)

    def program(self, candidate: Candidate) -> Program:
        programs, matrices = self.programs, self.programs.matrices
        if candidate.strengths.pattern and not self.pattern:
            self.pattern = Pattern.of(
                matrices.entries(), matrices.counts, programs.part, self.session.settings.seed
            )
        features = replace(
            self.features,
            strengths=candidate.strengths,
            pattern=self.pattern if candidate.strengths.pattern else None,
            components=self._components() if candidate.rounds else None,
        )
        weighting = self._first_weighting if candidate.count_weighting is None else candidate.count_weighting
        self.programs = programs.with_weighting(weighting).with_features(features)
        return self.programs.at(candidate.lam * (_SHORTFALL if candidate.rounds else 1.0))

    def first_lam_under_other_weighting(self) -> float:
        plain = replace(self.features, strengths=Strengths(), components=None)
        return self.programs.with_weighting(0.0).with_features(plain).rank_zero(self.session)[0]

    def error(self, solution: Solution) -> float:
        self.latest = self.programs.model(solution)
        self._losses = self.score.losses(self.latest)
        return self.score.error(self._losses)

    def noise(self) -> float:
        self._best_losses = self._best_losses or self.score.losses(self.best)
        return self.score.noise(self._losses, self._best_losses)

    def chosen(self) -> Features:
        """The features for the final fit. If they are reweighted, that is one more round."""
        if self.features.components is None:
            return self.features
        return replace(self.features, components=self._components())

    def _components(self) -> Array:
        programs = self.programs.with_weighting(self.weighting)
        return components_of(self.best, programs.penalties, programs.part, self.loss.has_units)

    def accept(self) -> None:
        assert self.programs.features is not None
        self.best, self.features = self.latest, self.programs.features
        self.weighting, self._best_losses = self.programs.recipe.count_weighting, self._losses


def _counts_differ(counts: Array) -> bool:
    counts = counts[counts > 0]
    logs = np.log(counts) - np.average(np.log(counts), weights=counts)
    return bool(np.average(logs**2, weights=counts) > _UNEVEN_COUNTS**2)
