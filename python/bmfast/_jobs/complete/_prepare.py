"""From the cells that were read to what is fitted: checks, units, features and the cells to judge by."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._checks import Array, refuse_tiny
from ..._data._cells import Cells, cleaned
from ..._data._features import read_features
from ..._data._gap_codes import refuse_gap_codes, with_gaps, with_table_gaps
from ..._data._inputs import Form, read_among
from ..._data._scales import mismatch, spreads_differ
from ..._data._suspects import NO_SUSPECTS, Suspects, find_wild, warn_of_blocks, warn_of_only_ones
from ..._data._units import Units, bounds_of
from ..._fitting._hold_out import FEWEST_HELD_OUT
from ..._fitting._lam_search import Strengths
from ..._fitting._model import Model
from ..._warnings import warn
from ._completion import Completion
from ._features import Features, by_label, digest
from ._options import Options
from ._order import Order, find_order
from ._part import Occupied, Part
from ._predictor import Predictor
from ._programs import Recipe, fills_a_table

# A sample has this many cells, or as many for each label of the shorter side, and must be a small share.
_SAMPLE, _SAMPLE_PER_LABEL, _LARGEST_SHARE = 30_000, 60, 0.2


@dataclass(frozen=True, eq=False)
class Data:
    """One way to fit the data.

    `given` has the user's checked cells, among which the `suspects` lie, and `bounds` are for its columns.
    All else covers only the `occupied` rows and columns. `cells`, which lack the suspects, and `validation`
    are in the user's units. `start` is the model of an earlier fit.
    """

    options: Options
    given: Cells
    given_part: Part
    suspects: Suspects
    bounds: tuple[Any, Any]
    occupied: Occupied
    cells: Cells
    validation: Cells | None
    part: Part
    recipe: Recipe
    units: Units
    features: Features
    start: Model | None
    chooses_units: bool  # held-out cells may replace these units by the others
    order: Order | None = None

    @cached_property
    def own(self) -> Cells:
        """The cells in the fit's units, by position in this process's part. They are sorted at most once."""
        own = self.part.own_cells(self.units.applied(self.cells))
        return own if fills_a_table(own, self.recipe.loss, self.part) else own.remembering(own.entries())

    @cached_property
    def spreads(self) -> Array:
        """What standardising divides each column by."""
        scales = self.standardized(True).units.scales
        assert scales is not None
        return scales[:-1]

    @property
    def is_standardized(self) -> bool:
        return self.units.scales is not None

    def standardized(self, wanted: bool) -> "Data":
        """The same data with its columns standardised, or in its own units."""
        if wanted == self.is_standardized:
            return self
        return replace(self, units=_units(self.cells, self.recipe, wanted), start=None)

    def as_given(self) -> "Data":
        """The same data with nothing set aside or left out."""
        cells, held = self.given, self.validation
        if held:
            rows, cols = self.occupied.original(0, held.rows), self.occupied.original(1, held.cols)
            held = replace(
                held, rows=rows, cols=cols, row_labels=cells.row_labels, col_labels=cells.col_labels
            )
        return replace(
            self,
            cells=cells,
            validation=held,
            part=self.given_part,
            suspects=NO_SUSPECTS,
            occupied=Occupied(cells.shape),
            units=_units(cells, self.recipe, self.is_standardized),
            features=replace(self.features, labels=(cells.row_labels, cells.col_labels)),
            start=None,
        )

    def sample(self) -> "Data":
        """Enough of a large table's longer side to choose its units by. A small table stays whole."""
        shape, count = self.cells.shape, self.cells.total()
        side = int(shape[0] < shape[1])
        share = max(_SAMPLE, _SAMPLE_PER_LABEL * min(shape)) / count
        if share > _LARGEST_SHARE:
            return self
        taken = np.random.default_rng(self.options.settings.seed).random(shape[side]) < share
        used = np.flatnonzero(taken).astype(np.int32)
        occupied = Occupied(shape, (None, used) if side else (used, None))
        cells = occupied.narrowed(self.cells.subset(taken[(self.cells.rows, self.cells.cols)[side]]))
        units = self.units.for_columns(used) if side else self.units
        features, part = Features((cells.row_labels, cells.col_labels)), occupied.narrowed_part(self.part)
        return replace(
            self,
            cells=cells,
            part=part,
            units=units,
            features=features,
            validation=None,
            start=None,
            order=None,
        )

    def smoothed(self, span: float) -> "Data":
        assert self.order
        return replace(self, order=self.order.with_span(span))

    def weighted(self, count_weighting: float) -> "Data":
        if count_weighting == self.recipe.count_weighting:
            return self
        return replace(self, recipe=replace(self.recipe, count_weighting=count_weighting))


def prepare(cells: Cells, part: Part, form: Form, options: Options, held: Cells | None = None) -> Data:
    """`held` are cells to judge by that the job has read itself."""
    recipe = options.recipe
    given = _checked(cells, part, options)
    if options.validation is not None:
        held = _validation(given, form, options)
    order, occupied = _order(given, form, options, part), Occupied(given.shape)
    if options.first_factors is None:  # the caller's own factors have the whole shape
        occupied = Occupied.of(given, held, order.side if order else None)
    cells, suspects = _without_wild(occupied.narrowed(given), options)
    standardize, chooses_units = _first_units(cells, order, options)
    features = _given_features(given, form, options, part)
    data = Data(
        options=options,
        given=given,
        given_part=part,
        suspects=replace(
            suspects, rows=occupied.original(0, suspects.rows), cols=occupied.original(1, suspects.cols)
        ),
        bounds=_bounds(replace(cells, col_labels=given.col_labels), options),
        occupied=occupied,
        cells=cells,
        validation=held and occupied.narrowed(held),
        part=occupied.narrowed_part(part),
        recipe=recipe,
        units=_units(cells, recipe, standardize),
        features=replace(features, labels=(cells.row_labels, cells.col_labels)),
        start=None,
        chooses_units=chooses_units,
        order=order,
    )
    if options.earlier:
        data = _continuing(options.earlier, data)
    _check_as_fitted(data)
    return data


def _order(cells: Cells, form: Form, options: Options, part: Part) -> Order | None:
    order = find_order(cells, form, options.ordered)
    if order is None or not part.is_shared:
        return order
    warn(
        f"A fit that is shared between processes cannot use the order of the {order.name}. Fit on one "
        "process to fill gaps from their neighbours in time, or pass ordered=False."
    )
    return None


def _continuing(earlier: Completion, data: Data) -> Data:
    """The data with an earlier fit as its start, and if lam is given, with that fit's features."""
    fitted, options, features = earlier.predictor, data.options, data.features
    # Other units are the caller's mistake only if the caller asked for both.
    was_asked = options.standardize is not None and not earlier.choices.chose_units
    if data.is_standardized != (fitted.units.scales is not None) and not was_asked:
        return data
    if fitted.features is not None and options.lam is not None:
        features = fitted.features.carried_to(features)
    return replace(data, features=features, start=_start_from(fitted, data.cells, data.units))


def _start_from(earlier: Predictor, cells: Cells, units: Units) -> Model | None:
    if earlier.units.loss.name != units.loss.name or (earlier.units.scales is None) != (units.scales is None):
        raise ValueError(
            "init= is a fit with another loss or another standardize setting, so its factors are in other "
            "units. Use the same settings, or leave init= out."
        )
    rows, cols = (earlier.cells.row_labels, cells.row_labels), (earlier.cells.col_labels, cells.col_labels)
    for before, now in (rows, cols):
        if not by_label(np.ones(before.size), before, now).any():
            warn(f"init= shares no {now.side} label with the data, so the fit starts from nothing.")
            return None
    model = earlier.model
    U, V = by_label(model.U, *rows), by_label(model.V, *cols)
    return Model(
        U, V, model.intercept, by_label(model.row_offsets, *rows), by_label(model.col_offsets, *cols)
    )


def _bounds(cells: Cells, options: Options) -> tuple[Any, Any]:
    has_scale = options.recipe.loss.has_units and not (cells.unlisted_zero or options.is_explicit)
    is_auto = isinstance(options.clip, str) and options.clip == "auto"
    return bounds_of(False if is_auto and not has_scale else options.clip, cells)


def _checked(cells: Cells, part: Part, options: Options) -> Cells:
    """One finite observation for each cell."""
    weighted = cells.weights is not None
    if len(cells):
        cells = cleaned(cells, options.duplicates)
    _refuse_nothing(cells, weighted)
    if options.missing is None and not options.is_explicit:
        refuse_gap_codes(cells.alone(), only_usual=not options.recipe.loss.has_units)
    # A shared fit takes another operator, and needs the room.
    return cells.remembering(None) if part.is_shared else cells


def _without_wild(cells: Cells, options: Options) -> tuple[Cells, Suspects]:
    """The cells to fit, and every process's wild ones."""
    if not options.sets_wild_aside:
        return cells, NO_SUSPECTS
    own = find_wild(cells.alone()) if len(cells) else NO_SUSPECTS
    suspects = Suspects(*map(cells.joined, (own.rows, own.cols, own.values, own.expected)))
    return cells.sorted_subset(~own.among(cells)) if len(own) else cells, suspects


def _first_units(cells: Cells, order: Order | None, options: Options) -> tuple[bool, bool]:
    """Whether to standardise at first, and whether held-out cells may then decide otherwise."""
    can_scale = options.recipe.loss.has_units and not cells.unlisted_zero
    if options.standardize and not can_scale:
        raise ValueError(
            "standardize=True is for measurements. It cannot be combined with 1-bit data, counts or "
            'unlisted="zero".'
        )
    if options.standardize is not None or not can_scale:
        return bool(options.standardize), False
    if options.earlier and options.lam is not None:
        return options.earlier.predictor.units.scales is not None, False
    # Columns that are times hold one quantity, and a time with few cells or none has no scale of its own.
    are_times = order is not None and order.side == 1 and not np.isnan(order.times).any()
    if options.is_explicit or options.lam == 0 or are_times:
        return False, False
    look_different = mismatch(cells) is not None
    return look_different, look_different or spreads_differ(cells)


def _units(cells: Cells, recipe: Recipe, standardize: bool) -> Units:
    if standardize:
        return Units.standard(cells, recipe.loss, recipe.offsets)
    return Units.of(cells, recipe.loss)


def _check_as_fitted(data: Data) -> None:
    """Refuse values that do not suit the loss, and warn of data that can hardly mean what it says."""
    if data.options.validation is not None and data.validation:
        with _in_validation():
            data.units.applied(data.validation)
    if data.recipe.offsets:
        _refuse_one_outcome(data.own, data.units)
    if not data.part.is_shared:
        warn_of_only_ones(data.cells)
        if not any(data.features.tables):
            warn_of_blocks(data.cells)


@contextmanager
def _in_validation() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In validation=: {error}") from None


def _given_features(cells: Cells, form: Form, options: Options, part: Part) -> Features:
    labels, tables = (cells.row_labels, cells.col_labels), (options.row_features, options.col_features)
    rows, cols = (
        None if table is None else read_features(table, side, beside)
        for table, side, beside in zip(tables, labels, (form.wide and form.wide.others, None), strict=True)
    )
    if part.is_shared and not part.all_agree([table and digest(table.matrix) for table in (rows, cols)]):
        raise ValueError("The processes were given different features. Each needs the whole table.")
    return Features(labels, (rows, cols), Strengths(float(bool(rows)), float(bool(cols))))


def _validation(cells: Cells, form: Form, options: Options) -> Cells:
    """The user's own held-out cells: every process's, and in one order."""
    held = read_among(
        with_table_gaps(options.validation, options.missing, form.wide is not None), cells, form
    )
    if (typical := cells.column_weights()) is not None and held.weights is None:
        held = held.with_column_weights(typical)
    held = replace(held, values=held.values.astype(np.float64)).map(cells.joined)
    if len(held):
        with _in_validation():
            held = cleaned(with_gaps(held, options.missing), options.duplicates)
    if len(held) < FEWEST_HELD_OUT:
        raise ValueError(
            f"validation= has {len(held)} cells in the data's rows and columns, but needs {FEWEST_HELD_OUT}."
        )
    if cells.unlisted_zero and held.values.all():
        raise ValueError(
            'With unlisted="zero", validation= must list its zeros too: only its listed cells judge.'
        )
    return held.subset(np.lexsort((held.cols, held.rows)))


def _refuse_nothing(cells: Cells, weighted: bool) -> None:
    if not cells.total():
        found = ("zeros" if cells.unlisted_zero else "gaps") + (" and weights of 0" if weighted else "")
        raise ValueError(
            f"The data has no observations: in its {cells.shape[0]:,} x {cells.shape[1]:,} cells there is "
            f"nothing but {found}."
        )
    refuse_tiny(max(map(abs, cells.extremes())))


def _refuse_one_outcome(cells: Cells, units: Units) -> None:
    """The intercept of such data runs off to infinity, so the program has no optimum."""
    low, high = cells.extremes()
    if low == high and np.any(units.loss.falling_side(np.array([low]))):
        advice = (
            ' If only the ones are listed, pass unlisted="zero", or use bm.interactions.' if low > 0 else ""
        )
        raise ValueError(
            f'Every observed value is {low or units.negative:g}, which leaves loss="{units.loss.name}" '
            f"nothing to tell apart.{advice}"
        )
