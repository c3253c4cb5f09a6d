"""Fit checked observations: choose lam if need be, then solve and certify on all of them."""

from dataclasses import dataclass

from ..._engine import Session, Solution, run
from ...operators import Entries
from . import _path
from ._cells import Cells
from ._hold_out import HeldOut
from ._model import Model
from ._new_rows import RowRule
from ._program import Program, Recipe

# With too few cells to hold any out, lam is this share of the least that gives rank 0.
_UNTESTED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution
    model: Model
    row_rule: RowRule
    path: _path.Path | None
    held_out: HeldOut | None


def fit(
    cells: Cells, entries: Entries, recipe: Recipe, lam: float | str, start: Model | None, session: Session
) -> Fit:
    """`entries` is the operator on `cells`, whose values are in the fit's units.

    The search for lam never uses `start`, which may have seen the cells that it holds out.
    """
    search = _path.search(cells, recipe, session) if isinstance(lam, str) else None
    program = Program(entries, cells.values, cells.weights, recipe)
    if isinstance(lam, str):
        lam = search.lam if search else _UNTESTED_SHARE * _path.rank_zero(program, session)[0]
    problem = program.at(lam)

    starts = [program.factor(model, problem) for model in (start, search and search.model) if model]
    if session.settings.init is not None:
        starts = [session.settings.init]
    elif len(starts) > 1:
        starts.sort(key=lambda factor: problem._at(factor).objective)
    path, held_out = (search.path, search.held_out) if search else (None, None)
    del search
    solution = run(problem, session, init=starts[0] if starts else None)
    return Fit(solution, program.model(solution), RowRule.of(program, solution), path, held_out)
