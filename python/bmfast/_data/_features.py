"""What a user knows about the rows or the columns (genre, year, age), as a matrix of comparable numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import LARGEST, Array
from .._memory import require_memory
from .._objects import has_default_labels, native
from .._storage._schema import stored
from .._warnings import warn
from ._arrays import as_numbers
from ._labels import UNKNOWN, Labels, describe, show

_FARTHEST = 5.0  # standard deviations, so that one wild value cannot become a feature of its own
_MOST_LEVELS = 256  # of one column; rarer ones are dropped
_MOST_DIRECTIONS = 128  # more features than this would set the cost of a sweep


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

    def coded(self, frame: Any, name: str) -> Array:
        """One row for each of the table's, ending in a constant. A level that is new counts as none."""
        if len(lacking := self.names[~self.names.isin(frame.columns)]):
            raise ValueError(f"{name} lacks the {describe('column', lacking)} that the fit's features had.")
        raw = _raw(frame[self.names], self.levels, name)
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
        name, frame = _name(side), _frame(table, side, longer)
        return replace(
            self, labels=Labels.of_index(side.side, frame.index), matrix=self.coding.coded(frame, name)
        )


def read_features(table: Any, side: Labels) -> FeatureTable:
    """A DataFrame, which is aligned by label, or an array with one row for each of the side's."""
    name, frame = _name(side), _frame(table, side, False)
    levels = [_levels(values) for _, values in frame.items()]
    if unused := [
        label for label, own in zip(frame.columns, levels, strict=True) if own is not None and not len(own)
    ]:
        warn(f"In {name}, no value recurs in {describe('column', unused)}: left unused.")
    raw = _raw(frame, levels, name)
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
    coding = Coding(frame.columns, levels, centres, scales, basis)
    features = FeatureTable(Labels.of_index(side.side, frame.index), coding.coded(frame, name), coding)

    lacking = np.flatnonzero(features.find(side) == UNKNOWN)
    if len(lacking) == side.size:
        raise ValueError(
            f"{name} is matched by its index, which has {describe('label', frame.index)}, and none is among "
            f"the data's {describe(side.side, side.index)}. Move the labels there with set_index."
        )
    if len(lacking):
        warn(f"{name} lacks {side.describe(lacking)}: they get average features.")
    return features


def _name(side: Labels) -> str:
    return f"{side.side[:3]}_features"


def _frame(table: Any, side: Labels, longer: bool) -> Any:
    """The table as a DataFrame whose index has labels like the side's."""
    import pandas as pd

    name = _name(side)
    given, frame = table, native(table)
    table = frame
    if is_labelled := hasattr(frame, "iloc"):
        frame = pd.DataFrame(frame)
        if side.index.name in frame.columns and side.index.name is not None:
            frame = frame.set_index(side.index.name)
        if not frame.columns.is_unique:
            raise ValueError(f"{name} has several columns of one name. Rename all but one.")
        is_labelled = table is given or not has_default_labels(frame.index)  # Polars and Arrow have no index
    else:
        if sparse.issparse(table):
            require_memory(8 * table.shape[0] * table.shape[1], f"{name} as a dense table")
        array = table.toarray() if sparse.issparse(table) else table
        if np.ndim(np.asarray(array, dtype=object) if isinstance(array, list) else array) not in (1, 2):
            raise TypeError(f"{name} must be a DataFrame, or an array with one row for each {side.side}.")
        frame = pd.DataFrame(array).infer_objects()
    if is_labelled and not (side.by_position and frame.index.dtype.kind not in "iu"):
        if not (frame.index.is_unique or frame.index.equals(side.index)):
            repeated = show(frame.index[frame.index.duplicated()][0])
            raise ValueError(
                f"{name} has the label {repeated} more than once. Give each {side.side} one line."
            )
        return frame
    if longer and side.by_position and len(frame) > side.size:
        return frame.reset_index(drop=True)
    if len(frame) != side.size:
        raise ValueError(
            f"{name} is matched by position and has {len(frame):,} rows, but the data has {side.size:,} "
            f"{side.side}s. Pass one for each, or a DataFrame with the labels as its index."
        )
    return frame.set_axis(side.index)


def _levels(values: Any) -> Any:
    """The values of a categorical column that recur, the commonest first, or None if it holds numbers."""
    from pandas.api.types import infer_dtype

    numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    if values.dtype.kind in "biufcmM" or infer_dtype(values) in (*numeric, "date", "datetime"):
        return None
    counts = _items(values).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return counts.index[counts > 1][:_MOST_LEVELS]


def _items(values: Any) -> Any:
    """Each row's levels as text, by position. A list, or text with "|" in it, holds several."""
    items = values.reset_index(drop=True).astype(object).explode().dropna()
    return items.astype(str).str.split("|").explode().str.strip()


def _raw(frame: Any, levels: list[Any], name: str) -> Array:
    width = sum(2 if own is None else len(own) for own in levels)
    require_memory(32 * len(frame) * width, f"Coding {name} as {width:,} numbers for each label")
    blocks = [np.empty((len(frame), 0))]
    for (label, values), own in zip(frame.items(), levels, strict=True):
        if own is None:
            numbers = _numbers(values, f"column {show(label)} of {name}")
            blocks.append(np.column_stack([numbers, np.isnan(numbers)]))
        else:
            items = _items(values)
            places, block = own.get_indexer(items), np.zeros((len(frame), len(own)))
            block[items.index[places >= 0], places[places >= 0]] = 1.0
            blocks.append(block)
    return np.hstack(blocks)


def _numbers(values: Any, what: str) -> Array:
    import pandas as pd

    if values.dtype.kind == "M" or pd.api.types.infer_dtype(values) in ("date", "datetime"):
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
    numbers = as_numbers(values.dt.total_seconds() if values.dtype.kind == "m" else values, what)
    if (huge := np.abs(numbers) > LARGEST).any():
        raise ValueError(
            f"In {what}, {show(values.index[huge.argmax()])} has the value {numbers[huge][0]:g}. A feature "
            f"must be at most {LARGEST:g} in size. Use NaN for a gap."
        )
    return numbers


def _standard(raw: Array, centres: Array, scales: Array) -> Array:
    return np.nan_to_num(np.clip((raw - centres) / scales, -_FARTHEST, _FARTHEST))
