"""The fits that the search for a completion tries, and how the held-out cells judge them."""

import math
from dataclasses import replace

from ..._checks import Array
from ..._data._cells import Cells
from ..._engine import Solution
from ..._fitting._lam_search import Choice, Trials
from ..._fitting._model import Model
from ..._program import Program
from ._features import Features, Pattern, components_of
from ._hold_out import HoldOut
from ._programs import Programs

# The pattern is tried where at most this share of the cells is observed, on a side of at least this length.
_SPARSE, _LEAST_SIDE = 0.5, 32
# A reweighted fit is tried at this share of its lam. The noise is 5% stronger in all the cells, and a rough
# fit overlooks the faint terms that another 10% lets in, so the final fit then has about the trial's rank.
_SHORTFALL = 0.85
# On this many cells, a round of reweighting ends after this many sweeps. One whose rank is cut short would
# take three times as many, and the next round goes on from it anyway.
_LARGE, _MOST_SWEEPS = 500_000, 16


class CompletionTrials(Trials):
    """`best` is the model of the best fit so far, and `features` are those of its program."""

    best: Model
    latest: Model

    def __init__(
        self,
        programs: Programs,
        held: Cells,
        hold_out: HoldOut,
        features: Features,
        seed: int,
        *,
        learns: bool,
    ) -> None:
        """With `learns`, the pattern and reweighting are tried too."""
        self.programs, self.held, self.hold_out, self.features, self.seed = (
            programs,
            held,
            hold_out,
            features,
            seed,
        )
        self.pattern, self.reweights = features.pattern, learns
        shape, self.team = programs.part.shape, programs.part.team
        self.count = self.team.sum(len(held))
        self.cells = int(programs.counts[1].sum())
        if self.cells >= _LARGE and programs.recipe.loss.kernel_spec():
            self.most_sweeps = _MOST_SWEEPS
        is_sparse = self.cells <= _SPARSE * math.prod(shape) and min(shape) >= _LEAST_SIDE
        given = [kind for kind, table in zip(("rows", "cols"), features.tables, strict=True) if table]
        self.kinds = ("pattern", *given) if learns and is_sparse else tuple(given)

    def program(self, choice: Choice) -> Program:
        programs, matrices = self.programs, self.programs.matrices
        if choice.strengths.pattern and not self.pattern:
            self.pattern = Pattern.of(matrices.entries, matrices.counts, programs.part, self.seed)
        features = replace(
            self.features,
            strengths=choice.strengths,
            pattern=self.pattern if choice.strengths.pattern else None,
            components=self._components() if choice.rounds else None,
        )
        self.programs = programs.with_features(features)
        return self.programs.at(choice.lam * (_SHORTFALL if choice.rounds else 1.0))

    def error(self, solution: Solution) -> float:
        self.latest = self.programs.model(solution)
        return self.hold_out.error(self.latest, self.held, self.programs.recipe.loss, self.team)

    def noise(self) -> float:
        return self.hold_out.noise(self.latest, self.best, self.held, self.programs.recipe.loss, self.team)

    def chosen(self) -> Features:
        """The features for the final fit. If they are reweighted, that is one more round."""
        if self.features.components is None:
            return self.features
        return replace(self.features, components=self._components())

    def _components(self) -> Array:
        programs = self.programs
        return components_of(self.best, programs.penalties, programs.part, programs.recipe.loss.has_units)

    def accept(self) -> None:
        assert self.programs.features is not None
        self.best, self.features = self.latest, self.programs.features
