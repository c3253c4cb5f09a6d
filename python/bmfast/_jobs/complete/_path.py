"""Choose lam: follow rough, warm-started fits down from rank 0 until the held-out error stops falling."""

import math
from dataclasses import dataclass

import numpy as np

from ..._certificate import Review
from ..._checks import Array
from ..._engine import Session, Solution, run
from . import _hold_out
from ._cells import Cells
from ._hold_out import HeldOut
from ._model import Model
from ._program import Program, Recipe

_ROUGH = 3e-2  # the gap to which each fit is taken
_FEWEST_HELD_OUT = 5
_SHORTEST_STEP, _LONGEST_STEP = 0.7, 0.3
_LEAST_GAIN = 1e-3
_LOWEST = 1e-6  # of the first lam


@dataclass(frozen=True, eq=False)
class Path:
    """The search for lam: each step's lam, rank and held-out error, and the position of the chosen step."""

    lam: Array
    rank: Array
    error: Array
    best: int


@dataclass(frozen=True, eq=False)
class Search:
    """A path, with the chosen step's fit and its errors."""

    path: Path
    model: Model
    held_out: HeldOut

    @property
    def lam(self) -> float:
        return float(self.path.lam[self.path.best])


def search(cells: Cells, recipe: Recipe, session: Session) -> Search | None:
    """None if there are too few cells to hold any out."""
    parts = _hold_out.split(cells, recipe, session.settings.seed)
    if parts is None or len(parts[1]) < _FEWEST_HELD_OUT:
        return None
    program, held = parts
    lam, solution = rank_zero(program, session)
    lams, ranks, errors = [], [], []
    while True:
        model = program.model(solution)
        predicted = model.at(held.rows, held.cols)
        (
            lams.append(lam),
            ranks.append(solution.rank),
            errors.append(_hold_out.error(held, predicted, recipe.loss)),
        )
        if len(errors) == 1 or errors[-1] < min(errors[:-1]):
            best = len(errors) - 1, model, HeldOut(held.rows, held.cols, held.values, predicted)
        step = _next_step(lams, errors)
        if step is None or session.limit():
            return Search(Path(np.array(lams), np.array(ranks), np.array(errors), best[0]), *best[1:])
        lam *= step
        solution = run(program.at(lam), session, init=solution.factor, rough=_ROUGH)


def _next_step(lams, errors):
    if errors[-1] == 0 or lams[-1] < _LOWEST * lams[0]:
        return None
    if len(errors) < 2:
        return 0.6
    gain = 1 - errors[-1] / errors[-2]
    if gain < _LEAST_GAIN and len(errors) > 2:
        return None
    return 0.5 if gain > 0.1 else 0.7


def rank_zero(program: Program, session: Session) -> tuple[float, Solution]:
    """Roughly the least lam that gives rank 0, and the fit there."""
    # Any lam below the answer shows it, as lam less the slack's lowest eigenvalue.
    problem = program.at(program.pull / 100, program.ridge(math.inf))
    solution = run(problem, session, rank=0, init=problem._origin(), rough=_ROUGH)
    review = Review(problem._at(solution.factor), _ROUGH, np.random.default_rng(session.settings.seed))
    review.search(8, None)
    return problem.lam - review.lowest, solution


def errors_at(lam: float, cells: Cells, recipe: Recipe, session: Session) -> HeldOut:
    """The held-out cells of a fit with a given lam. It starts cold: the full fit has seen them."""
    parts = _hold_out.split(cells, recipe, session.settings.seed)
    if parts is None:
        return HeldOut(cells.rows[:0], cells.cols[:0], np.empty(0), np.empty(0))
    program, held = parts
    model = program.model(run(program.at(lam), session, rough=_ROUGH / 10))
    return HeldOut(held.rows, held.cols, held.values, model.at(held.rows, held.cols))
