"""From listed cells to a certified `Completion`. Every job that needs one comes through here."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import refuse_tiny
from .._data._cells import Cells, cleaned
from .._data._inputs import Form
from .._data._suspects import warn_of_blocks, warn_of_gap_code, warn_of_only_ones
from .._data._units import Units, choose_units
from .._engine import Session, extended
from .._native._pieces import magnitude, tally
from .._team import Team
from ._checkpoint import Keeper
from ._completion import Choices, Completion
from ._exchange import exchanged
from ._fit import Fit, Fitter
from ._held_zeros import FewZeros
from ._hold_out import HoldOut
from ._model import with_factors
from ._part import Part
from ._predictor import Predictor
from ._program import Recipe, skips_zeros
from ._warm_start import start_from


def fit_completion(
    cells: Cells,
    form: Form,
    recipe: Recipe,
    session: Session,
    *,
    lam: float | None = None,
    hold_out: HoldOut | None = None,
    duplicates: str = "error",
    keep_empty: bool = False,
    clip: Any = False,
    standardize: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Completion:
    """Check the cells, choose lam by `hold_out` if none is given, and solve.

    The other options are `complete`'s. The caller warns of a missing certificate, and of empty lines.
    """
    team, settings, part = session.team, session.settings, Part.whole(cells.shape)
    if team.size > 1:
        cells, part = exchanged(cells, team)
    weighted = cells.weights is not None
    if len(cells):
        cells = cleaned(cells, duplicates)
    _refuse_nothing(cells, weighted, team)
    if part.is_shared:
        cells = cells.remembering(None)  # the fit takes another operator, and needs the room
    has_code = warn_of_gap_code(cells, zero_is_a_count=not recipe.loss.has_units)
    # A code for a gap would pass for different units. Shared cells are judged by each process alone.
    scaling = False if standardize is None and team.max(int(has_code)) else standardize
    units = choose_units(cells, recipe.loss, team, standardize=scaling, offsets=recipe.offsets, clip=clip)
    own = part.own_cells(replace(cells, values=units.targets(cells), origins=None))
    if recipe.offsets:
        _refuse_one_outcome(own, units, team)
    if not part.is_shared:
        warn_of_only_ones(cells)
        warn_of_blocks(cells)
    cells, start, keeper = replace(cells, origins=None).remembering(None), None, None
    if isinstance(settings.init, Completion):
        start = start_from(settings.init.predictor, cells, units)
    if checkpoint is not None:
        program = vars(recipe) | {"unlisted_zero": cells.unlisted_zero, "standardize": bool(standardize)}
        search = {"lam": "auto" if lam is None else lam, "seed": settings.seed, "max_rank": settings.max_rank}
        keeper = Keeper(checkpoint, cells, part, **program, **search)
    having = team.sum(tally(cells.had().cols, cells.shape[1])) if cells.unlisted_zero else None
    typical_weights = cells.column_weights(team)
    if part.is_shared:
        cells, form = cells.at(np.arange(0)), replace(form, wide=None)

    init = None if isinstance(settings.init, Completion) else settings.init
    hold_out = hold_out or (FewZeros() if skips_zeros(own, recipe.loss, part) else HoldOut())
    fit = Fitter(own, part, recipe, session, keeper, hold_out).fit(lam, start, init)
    fit = replace(fit, row_rule=replace(fit.row_rule, typical_weights=typical_weights))
    popularity = fit.counts[1] if having is None else having
    predictor = Predictor(
        cells.owned(), form, fit.model, units, *fit.counts, popularity, keep_empty, not part.is_shared
    )
    return _result(fit, predictor, Choices(recipe, duplicates, settings.seed, settings.max_rank))


def _result(fit: Fit, predictor: Predictor, choices: Choices) -> Completion:
    solution, intercept, col_offsets = fit.solution, fit.model.intercept, fit.model.col_offsets
    col_scales = np.ones(len(col_offsets))
    if predictor.units.scales is not None:
        col_scales = predictor.units.scales[:-1]
        solution = with_factors(solution, solution.U, col_scales[:, None] * solution.V)
        intercept, col_offsets = 0.0, predictor.units.unscaled(intercept + col_offsets, slice(-1))
    return extended(
        Completion,
        solution,
        intercept=intercept,
        row_offsets=fit.model.row_offsets,
        col_offsets=col_offsets,
        col_scales=col_scales,
        path=fit.path,
        predictor=predictor,
        row_rule=fit.row_rule,
        held_out=fit.held_out,
        choices=choices,
    )


def _refuse_nothing(cells: Cells, weighted: bool, team: Team) -> None:
    if team.sum(len(cells)) == 0:
        found = ("zeros" if cells.unlisted_zero else "gaps") + (" and weights of 0" if weighted else "")
        raise ValueError(
            f"The data has no observations: in its {cells.shape[0]:,} x {cells.shape[1]:,} cells there is "
            f"nothing but {found}."
        )
    refuse_tiny(team.max(magnitude(cells.values)))


def _refuse_one_outcome(cells: Cells, units: Units, team: Team) -> None:
    """The intercept of such data runs off to infinity, so the program has no optimum."""
    low, high = cells.extremes(team)
    if low == high and np.any(units.loss.falling_side(np.array([low]))):
        advice = (
            ' If only the ones are listed, pass unlisted="zero", or use bm.interactions.' if low > 0 else ""
        )
        raise ValueError(
            f'Every observed value is {low or units.negative:g}, which leaves loss="{units.loss.name}" '
            f"nothing to tell apart.{advice}"
        )
