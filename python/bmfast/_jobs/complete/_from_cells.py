"""From listed cells to a certified `Completion`. Every job that needs one comes through here."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import refuse_tiny
from ..._data._cells import Cells, cleaned
from ..._data._features import read_features
from ..._data._inputs import Form, read_among
from ..._data._suspects import warn_of_blocks, warn_of_gap_code, warn_of_only_ones
from ..._data._units import Units, choose_units
from ..._engine import Session, extended
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._lam_search import Strengths
from ..._fitting._model import with_factors
from ..._native._pieces import magnitude, tally
from ..._team import Team
from ._checkpoint import Keeper, began_unscaled, digest
from ._completion import Choices, Completion
from ._exchange import exchanged
from ._features import Features
from ._fit import Fit, Fitter
from ._hold_out import FewZeros, HoldOut, Validation
from ._part import Part
from ._predictor import Predictor
from ._programs import Recipe, skips_zeros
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
    row_features: Any = None,
    col_features: Any = None,
    validation: Any = None,
    learn_features: bool = True,
    chosen_features: Features | None = None,
) -> Completion:
    """Check the cells, choose lam by `hold_out` if none is given, and solve.

    Without `learn_features`, the search tries neither the pattern nor reweighting. A job that has made its
    own search passes `chosen_features`. The other options are `complete`'s. The caller warns of a missing
    certificate, and of empty lines.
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
    warn_of_gap_code(cells, zero_is_a_count=not recipe.loss.has_units)
    earlier, init = (settings.init, None) if isinstance(settings.init, Completion) else (None, settings.init)
    chose_units = standardize is None
    if earlier and earlier.choices.chose_units:
        standardize = not cells.unlisted_zero if chose_units else standardize
        earlier = earlier if standardize else None  # its factors are in units that nobody asked for
    units = choose_units(
        cells,
        recipe.loss,
        team,
        standardize=standardize,
        offsets=recipe.offsets,
        clip=clip,
        may_choose=chose_units and lam is None and not earlier and not began_unscaled(checkpoint, team),
    )
    own = part.own_cells(replace(cells, values=units.targets(cells), origins=None))
    if recipe.offsets:
        _refuse_one_outcome(own, units, team)
    if not part.is_shared:
        warn_of_only_ones(cells)
    if not part.is_shared and row_features is None and col_features is None:
        warn_of_blocks(cells)
    cells, start, keeper = replace(cells, origins=None).remembering(None), None, None
    features = given_features(cells, row_features, col_features, team)
    if earlier:
        start = start_from(earlier.predictor, cells, units)
        if earlier.predictor.features is not None and lam is not None:
            features = earlier.predictor.features.carried_to(features)
    features = features if chosen_features is None else chosen_features
    if validation is not None:
        hold_out = Validation(_validation_cells(validation, cells, form, units, duplicates, team))
    if checkpoint is not None:
        program = vars(recipe) | {
            "unlisted_zero": cells.unlisted_zero,
            "standardize": units.scales is not None,
        }
        search: dict[str, Any] = {
            "lam": "auto" if lam is None else lam,
            "seed": settings.seed,
            "max_rank": settings.max_rank,
        }
        for name, table, labels in zip(
            ("row_features", "col_features"), features.tables, features.labels, strict=True
        ):
            search[name] = table and digest(table.of(labels))
        if isinstance(hold_out, Validation):
            search["validation"] = digest(hold_out.held.rows, hold_out.held.cols, hold_out.held.values)
        keeper = Keeper(checkpoint, cells, part, **program, **search)
    having = team.sum(tally(cells.had().cols, cells.shape[1])) if cells.unlisted_zero else None
    typical_weights = cells.column_weights(team)
    if part.is_shared:
        cells, form = cells.at(np.arange(0)), replace(form, wide=None)

    hold_out = hold_out or (FewZeros() if skips_zeros(own, recipe.loss, part) else HoldOut())
    fit = Fitter(own, part, recipe, session, features, keeper, hold_out, learn_features).fit(lam, start, init)
    fit = replace(fit, row_rule=replace(fit.row_rule, typical_weights=typical_weights))
    popularity = fit.counts[1] if having is None else having
    predictor = Predictor(
        cells.owned(),
        form,
        fit.model,
        units,
        *fit.counts,
        popularity,
        keep_empty,
        not part.is_shared,
        fit.features,
    ).learning_cold()
    return _result(
        fit,
        predictor,
        Choices(
            recipe, duplicates, settings.seed, settings.max_rank, chose_units and units.scales is not None
        ),
    )


def given_features(cells: Cells, row_features: Any, col_features: Any, team: Team) -> Features:
    labels = cells.row_labels, cells.col_labels
    rows, cols = (
        None if table is None else read_features(table, side)
        for table, side in zip((row_features, col_features), labels, strict=True)
    )
    if (
        team.size > 1
        and len({*team.gathered(tuple(table and digest(table.matrix) for table in (rows, cols)))}) > 1
    ):
        raise ValueError("The processes were given different features. Each needs the whole table.")
    return Features(labels, (rows, cols), Strengths(float(bool(rows)), float(bool(cols))))


def _validation_cells(
    validation: Any, cells: Cells, form: Form, units: Units, duplicates: str, team: Team
) -> Cells:
    """Every process's, in the fit's units and in one order."""
    held = read_among(validation, cells, form)
    if (typical := cells.column_weights(team)) is not None and held.weights is None:
        held = held.with_column_weights(typical)
    rows, cols, values = (team.joined(each) for each in (held.rows, held.cols, held.values.astype(float)))
    weights = None if held.weights is None else team.joined(held.weights)
    held = Cells(rows, cols, values, cells.row_labels, cells.col_labels, weights)
    if len(held):
        try:
            held = cleaned(held, duplicates)
            held = replace(held, values=units.targets(held))
        except ValueError as error:
            raise ValueError(f"In validation=: {error}") from None
    if len(held) < FEWEST_HELD_OUT:
        raise ValueError(
            f"validation= has {len(held)} cells in the data's rows and columns, but needs {FEWEST_HELD_OUT}."
        )
    if cells.unlisted_zero and held.values.all():
        raise ValueError(
            'With unlisted="zero", validation= must list its zeros too: only its listed cells judge.'
        )
    return held.subset(np.lexsort((held.cols, held.rows)))


def _result(fit: Fit, predictor: Predictor, choices: Choices) -> Completion:
    solution, model, units = fit.solution, predictor.model, predictor.units
    intercept, col_offsets, col_scales = model.intercept, model.col_offsets, np.ones(len(model.V))
    if units.scales is not None:
        intercept, col_offsets, col_scales = (
            0.0,
            units.unscaled(intercept + col_offsets, slice(-1)),
            units.scales[:-1],
        )
    if units.scales is not None or predictor.features is not None:
        solution = with_factors(solution, model.U, col_scales[:, None] * model.V)
    return extended(
        Completion,
        solution,
        intercept=intercept,
        row_offsets=model.row_offsets,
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
