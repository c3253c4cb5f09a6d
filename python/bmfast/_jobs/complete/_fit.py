"""Fit checked observations: choose lam if need be, then solve and certify on all of them."""

import math
from dataclasses import dataclass

import numpy as np

from ..._engine import Session, Solution, run
from ...operators import Entries
from . import _hold_out, _path
from ._cells import Cells
from ._hold_out import HeldOut
from ._model import Model
from ._new_rows import RowRule
from ._program import Program, Recipe

_FEWEST_HELD_OUT = 5
# With too few cells to hold any out, lam is this share of one that gives rank 0.
_UNTESTED_SHARE = 0.04


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution
    model: Model
    row_rule: RowRule
    path: _path.Path | None
    held_out: HeldOut | None


def fit(
    cells: Cells,
    entries: Entries | None,
    recipe: Recipe,
    lam: float | None,
    start: Model | None,
    session: Session,
) -> Fit:
    """Fit cells whose values are in the fit's units. `entries` is their operator, if it is at hand.

    With no lam, one is searched for. The search never uses `start`, which may have seen the held-out cells.
    """
    path, held_out, found = _search(cells, recipe, session) if lam is None else (None, None, None)
    program = Program(entries or cells.entries(), cells.values, cells.weights, recipe)
    if lam is None:
        lam = float(path.lam[path.best]) if path else _UNTESTED_SHARE * _rank_zero(program, session)[0]
    problem = program.at(lam)

    starts = [program.factor(model, problem) for model in (start, found) if model]
    del start, found
    if len(starts) > 1:
        starts = [min(starts, key=lambda factor: problem._at(factor).objective)]
    if session.settings.init is not None:
        starts = [session.settings.init]
    solution = run(problem, session, init=starts.pop() if starts else None)
    return Fit(solution, program.model(solution), RowRule.of(program, solution), path, held_out)


def errors_at(lam: float, cells: Cells, recipe: Recipe, session: Session) -> HeldOut:
    """Hold cells out of a fit with this lam. It starts cold, because the full fit has seen them."""
    parts = _hold_out.split(cells, recipe, session.settings.seed)
    if parts is None:
        return HeldOut(cells.rows[:0], cells.cols[:0], np.empty(0), np.empty(0))
    program, held = parts
    return HeldOut.of(held, program.model(run(program.at(lam), session, rough=_path.ROUGH / 10)))


def _search(
    cells: Cells, recipe: Recipe, session: Session
) -> tuple[_path.Path, HeldOut, Model] | tuple[None, None, None]:
    """The path, with its best step's errors and model, unless there are too few cells to hold out."""
    parts = _hold_out.split(cells, recipe, session.settings.seed)
    if parts is None or len(parts[1]) < _FEWEST_HELD_OUT:
        return None, None, None
    program, held = parts

    def error_of(solution: Solution) -> float:
        return _hold_out.error(held, program.model(solution).at(held.rows, held.cols), recipe.loss)

    path, best = _path.follow(program.at, error_of, _rank_zero(program, session), len(held), session)
    model = program.model(best)
    return path, HeldOut.of(held, model), model


def _rank_zero(program: Program, session: Session) -> tuple[float, Solution]:
    return _path.rank_zero(program.at(program.pull / 100, program.ridge(math.inf)), session)
