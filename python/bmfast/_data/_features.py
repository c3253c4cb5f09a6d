"""What a user knows about the rows or the columns (genre, year, age), as a matrix of comparable numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._checks import LARGEST, Array
from .._memory import require_memory
from .._objects import plain
from .._storage._schema import stored
from .._warnings import warn
from ._columns import numbers_of
from ._errors import ObservationError
from ._feature_labels import labelled
from ._labels import UNKNOWN, Labels, describe, show
from ._roles import NUMBERS, Role, roles_of
from ._times import SECONDS_PER_DAY, date_format, holds_dates, time_values

_FARTHEST = 5.0  # standard deviations, so that one wild value cannot become a feature of its own
_MOST_LEVELS = 256  # of one column; rarer ones are dropped
_MOST_DIRECTIONS = 128  # more features than this would set the cost of a sweep
_TAG_SEPARATORS = ",;"  # beside "|", which always parts levels


@stored("feature coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """How a table's columns become numbers.

    A column with `levels` gives an indicator for each. Any other gives its value, and an indicator of a gap.
    Those are centred and scaled, and `basis` keeps the ones that vary, or their principal directions.
    """

    names: Any
    levels: list[Any]
    centres: Array
    scales: Array
    basis: Array
    date_formats: list[str | None] | None = None  # of each column that held dates as text

    def coded(self, frame: Any, name: str) -> Array:
        """One row for each of the table's, ending in a constant. A level that is new counts as none."""
        if len(lacking := self.names[~self.names.isin(frame.columns)]):
            raise ValueError(f"{name} lacks the {describe('column', lacking)} that the fit's features had.")
        raw = _raw(frame[self.names], self.levels, self.date_formats, name)
        return np.column_stack([_standard(raw, self.centres, self.scales) @ self.basis, np.ones(len(raw))])


@stored("feature table")
@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The coded features of some labels, which need not be the data's."""

    labels: Labels
    matrix: Array
    coding: Coding

    @property
    def average(self) -> Array:
        return np.eye(self.matrix.shape[1])[-1]

    def find(self, side: Labels) -> Array:
        """The table's row for each of these labels, or UNKNOWN."""
        same = self.labels.index.equals(side.index)
        return np.arange(side.size) if same else self.labels.match(side.index)

    def of(self, side: Labels) -> Array:
        """The features of these labels. One that the table lacks has the average ones."""
        return np.vstack([self.matrix, self.average])[self.find(side)]

    def like(self, table: Any, side: Labels, *, longer: bool = False) -> "FeatureTable":
        """Another table, coded as this one was. With `longer`, an array may go on past the side's end."""
        name, frame = (
            _name(side),
            labelled(table, side, _name(side), key=self.labels.index.name, longer=longer),
        )
        return replace(
            self, labels=Labels.of_index(side.side, frame.index), matrix=self.coding.coded(frame, name)
        )


def read_features(table: Any, side: Labels, beside: Any = None) -> FeatureTable:
    """A DataFrame, which is aligned by label, or an array with one row for each of the side's.

    `beside` has the columns of a wide table that pass through, one of which may label its rows.
    """
    name = _name(side)
    frame = labelled(table, side, name, beside=beside)
    columns = [plain(values) for _, values in frame.items()]
    roles = roles_of(frame)
    levels = [None if _are_numbers(*each) else _levels(each[0]) for each in zip(columns, roles, strict=True)]
    formats = [
        date_format(values) if role is Role.TIME else None
        for values, role in zip(columns, roles, strict=True)
    ]
    if unused := [
        label for label, own in zip(frame.columns, levels, strict=True) if own is not None and not len(own)
    ]:
        warn(f"In {name}, no value recurs in {describe('column', unused)}: left unused.")
    raw = _raw(frame, levels, formats, name)
    known = np.ma.masked_invalid(raw)
    centres = known.mean(axis=0).filled(0)
    # An indicator keeps its size, so that a rare level is trusted less than a common one.
    is_indicator = ((known == 0) | (known == 1)).filled(True).all(axis=0)
    scales = np.where(is_indicator, 0.5, known.std(axis=0).filled(0))
    varies = (known.max(axis=0) > known.min(axis=0)).filled(False) if len(raw) else np.zeros(0, bool)
    if not varies.any():
        raise ValueError(f"No column of {name} tells one {side.side} from another. Leave {name} out.")
    scales, basis = np.where(varies, scales, 1.0), np.eye(len(varies))[:, varies]
    if basis.shape[1] > _MOST_DIRECTIONS:
        standard = _standard(raw, centres, scales)
        basis = np.linalg.eigh(standard.T @ standard)[1][:, -_MOST_DIRECTIONS:]
    coding = Coding(frame.columns, levels, centres, scales, basis, formats)
    features = FeatureTable(Labels.of_index(side.side, frame.index), coding.coded(frame, name), coding)

    lacking = np.flatnonzero(features.find(side) == UNKNOWN)
    if len(lacking) == side.size:
        raise ValueError(
            f"{name} has {describe('label', frame.index)}, and none is among the data's "
            f"{describe(side.side, side.index)}. Give it a column of those labels, spelt in the same way."
        )
    if len(lacking):
        warn(f"{name} lacks {side.describe(lacking)}: they get average features.")
    return features


def _name(side: Labels) -> str:
    return f"{side.side[:3]}_features"


def _are_numbers(values: Any, role: Role) -> bool:
    """Whether a column is taken as amounts. One that mixes numbers and words is text."""
    if role not in NUMBERS:
        return role is Role.TIME or values.isna().all()
    try:
        numbers_of(values)
    except ObservationError:
        return False
    return True


def _levels(values: Any) -> Any:
    """The levels that recur, the commonest first.

    A comma or a semicolon parts the tags in a cell if that leaves fewer distinct items: "drama, slow" has
    two levels, and "Paris, France" one.
    """
    choices = [_items(values, separators) for separators in ("", *_TAG_SEPARATORS)]
    items = min(reversed(choices), key=lambda each: (each.nunique(), -len(each)))
    counts = items.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return counts.index[counts > 1][:_MOST_LEVELS]


def _items(values: Any, separators: str) -> Any:
    """Each row's levels as text, by position. A list, or text with "|" or a separator, holds several."""
    items = values.reset_index(drop=True).astype(object).explode().dropna().astype(str)
    if "," in separators:  # a list that was written to a file
        items = items.str.replace(r"""^\[['"]|['"]\]$|['"](?=,)|(?<=, )['"]""", "", regex=True)
    return items.str.split(f"[|{separators}]", regex=True).explode().str.strip()


def _raw(frame: Any, levels: list[Any], formats: list[str | None] | None, name: str) -> Array:
    width = sum(2 if own is None else len(own) for own in levels)
    require_memory(32 * len(frame) * width, f"Coding {name} as {width:,} numbers for each label")
    blocks = [np.empty((len(frame), 0))]
    for (label, values), own, form in zip(
        frame.items(), levels, formats or [None] * len(levels), strict=True
    ):
        if own is None:
            numbers = _numbers(plain(values), form, f"column {show(label)} of {name}")
            blocks.append(np.column_stack([numbers, np.isnan(numbers)]))
        else:
            unsplit = set("".join(own))  # a separator that is part of a level parts nothing
            items = _items(plain(values), "".join(mark for mark in _TAG_SEPARATORS if mark not in unsplit))
            places = (
                Labels.of_index("level", own).find(items.to_numpy(dtype=object))
                if len(own)
                else np.full(len(items), UNKNOWN)
            )
            block = np.zeros((len(frame), len(own)))
            block[items.index[places >= 0], places[places >= 0]] = 1.0
            blocks.append(block)
    return np.hstack(blocks)


def _numbers(values: Any, form: str | None, what: str) -> Array:
    """Dates count in seconds."""
    if form or holds_dates(values):
        return SECONDS_PER_DAY * time_values(values, form)
    numbers = numbers_of(values)
    if (huge := np.abs(numbers) > LARGEST).any():
        raise ValueError(
            f"In {what}, {show(values.index[huge.argmax()])} has the value {numbers[huge][0]:g}. A feature "
            f"must be at most {LARGEST:g} in size. Use NaN for a gap."
        )
    return numbers


def _standard(raw: Array, centres: Array, scales: Array) -> Array:
    return np.nan_to_num(np.clip((raw - centres) / scales, -_FARTHEST, _FARTHEST))
