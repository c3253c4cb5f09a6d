"""From the cells that were read to what is fitted: checks, units, features and the cells to judge by."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._checks import refuse_tiny
from ..._data._cells import Cells, cleaned
from ..._data._features import read_features
from ..._data._inputs import Form, read_among
from ..._data._suspects import warn_of_blocks, warn_of_gap_code, warn_of_only_ones
from ..._data._units import Units, choose_units
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._lam_search import Strengths
from ..._fitting._model import Model
from ..._native._pieces import magnitude
from ..._team import Team
from ._earlier import start_from
from ._features import Features, digest
from ._options import Options
from ._part import Part
from ._programs import Recipe


@dataclass(frozen=True, eq=False)
class Data:
    """One way to fit the data. `cells` and `validation` are in the user's units, by position in the matrix.

    `start` is the model of an earlier fit, under this data's labels.
    """

    options: Options
    cells: Cells
    part: Part
    recipe: Recipe
    units: Units
    features: Features
    validation: Cells | None
    start: Model | None

    @cached_property
    def own(self) -> Cells:
        """The cells in the fit's units, by position in this process's part."""
        return self.part.own_cells(self.units.applied(self.cells))

    def standardized(self, wanted: bool) -> "Data":
        """The same data with its columns standardised, or in its own units."""
        if wanted == (self.units.scales is not None):
            return self
        units = replace(self.units, centres=None, scales=None)
        if wanted:
            units = units.standardized(self.cells, self.recipe.offsets, self.part.team)
        return replace(self, units=units, start=None)


def prepare(cells: Cells, part: Part, form: Form, options: Options) -> Data:
    team, earlier = part.team, options.earlier
    cells = _checked(cells, part, options)
    standardize = options.standardize
    if earlier and earlier.choices.chose_units:
        standardize = not cells.unlisted_zero if standardize is None else standardize
        earlier = earlier if standardize else None  # its factors are in units that nobody asked for
    units = choose_units(
        cells,
        options.recipe.loss,
        team,
        standardize=standardize,
        offsets=options.recipe.offsets,
        clip=options.clip,
        may_choose=options.lam is None and not earlier,
    )
    features, start = _given_features(cells, form, options, team), None
    if earlier:
        start = start_from(earlier.predictor, cells, units)
        if earlier.predictor.features is not None and options.lam is not None:
            features = earlier.predictor.features.carried_to(features)
    validation = None if options.validation is None else _validation(cells, form, units, options, team)
    data = Data(options, cells, part, options.recipe, units, features, validation, start)
    if options.recipe.offsets:
        _refuse_one_outcome(data.own, units, team)
    if not part.is_shared:
        warn_of_only_ones(cells)
        if not any(features.tables):
            warn_of_blocks(cells)
    return data


def _checked(cells: Cells, part: Part, options: Options) -> Cells:
    """One finite observation for each cell."""
    weighted, loss = cells.weights is not None, options.recipe.loss
    if len(cells):
        cells = cleaned(cells, options.duplicates)
    _refuse_nothing(cells, weighted, part.team)
    warn_of_gap_code(cells, zero_is_a_count=not loss.has_units)
    # A shared fit takes another operator, and needs the room.
    return cells.remembering(None) if part.is_shared else cells


def _given_features(cells: Cells, form: Form, options: Options, team: Team) -> Features:
    labels, tables = (cells.row_labels, cells.col_labels), (options.row_features, options.col_features)
    rows, cols = (
        None if table is None else read_features(table, side, beside)
        for table, side, beside in zip(tables, labels, (form.wide and form.wide.others, None), strict=True)
    )
    if team.size > 1:
        digests = tuple(table and digest(table.matrix) for table in (rows, cols))
        if len(set(team.gathered(digests))) > 1:
            raise ValueError("The processes were given different features. Each needs the whole table.")
    return Features(labels, (rows, cols), Strengths(float(bool(rows)), float(bool(cols))))


def _validation(cells: Cells, form: Form, units: Units, options: Options, team: Team) -> Cells:
    """The user's own held-out cells: every process's, and in one order."""
    held = read_among(options.validation, cells, form)
    if (typical := cells.column_weights(team)) is not None and held.weights is None:
        held = held.with_column_weights(typical)
    held = replace(held, values=held.values.astype(np.float64)).map(team.joined)
    if len(held):
        try:
            held = cleaned(held, options.duplicates)
            units.applied(held)  # for its refusals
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
