"""The names of a table's rows or columns, and the way from names to positions."""

import contextlib
import datetime
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._native._pieces import chunks, extremes
from .._objects import native, plain
from .._storage._schema import stored

UNKNOWN = -1
_NAMED_IN_A_MESSAGE = 5
_FEW = 200  # labels, which are found sooner one by one than by making an index of them
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(\.0+)?")
# A bool is a number too, so it comes first.
_KINDS: dict[str, Any] = {
    "booleans": (bool, np.bool_),
    "numbers": numbers.Number,
    "text": str,
    "dates": (datetime.date, np.datetime64),
    "tuples": tuple,
}


@stored("labels")
@dataclass(frozen=True, eq=False)
class Labels:
    """One side of a table. Without `values`, it is addressed by position."""

    side: str
    size: int
    values: Any = None
    name: Any = None

    @classmethod
    def of_index(cls, side: str, index: Any) -> "Labels":
        return cls(side, len(index), index)

    @property
    def by_position(self) -> bool:
        return self.values is None

    @cached_property
    def index(self) -> Any:
        import pandas as pd

        if self.by_position:
            return pd.RangeIndex(self.size)
        return self.values if isinstance(self.values, pd.Index) else pd.Index(self.values, name=self.name)

    @cached_property
    def array(self) -> Any:
        """The labels, flat. A NumPy array, which is quick to index, unless that would lose their type."""
        if self.by_position:
            return np.arange(self.size)
        index = self.index.to_flat_index()
        return index.to_numpy() if isinstance(index.dtype, np.dtype) or self._plain_types else index

    def show(self, position: Any) -> str:
        return show(position if self.by_position else self.values[position])

    def describe(self, positions: np.ndarray) -> str:
        """Such as "2 rows ('ann', 'bob')"."""
        return describe(self.side, positions if self.by_position else self.values[positions])

    def asked(self, labels: Any) -> tuple[Any, tuple[int, ...]]:
        """One label, or a collection of them, as a flat sequence and the shape that it had."""
        labels = native(labels)
        if getattr(labels, "ndim", 1) != 1 or (self.by_position and isinstance(labels, list | tuple)):
            array = np.asarray(labels)
            return array.ravel(), array.shape
        is_one = isinstance(labels, str | bytes) or not hasattr(labels, "__iter__")
        if is_one or (isinstance(labels, tuple) and self._is_one_tuple(labels)):
            return [labels], ()
        flat = labels if hasattr(labels, "dtype") else list(labels)
        return flat, (len(flat),)

    def find(self, labels: Any) -> np.ndarray:
        """The position of each label, or UNKNOWN. A label that cannot be one of these is an error."""
        if isinstance(labels, list) and len(labels) <= _FEW and self._plain_types >= set(map(type, labels)):
            with contextlib.suppress(KeyError):
                if not self.by_position:
                    return np.array(list(map(self.index.get_loc, labels)), dtype=np.intp)
                if labels and min(labels) >= 0 and max(labels) < self.size:
                    return np.array(labels, dtype=np.intp)
        if self.by_position:
            return self.checked(np.asarray(labels)).astype(np.intp, copy=False)
        wanted = _as_index(labels)
        positions = self.match(wanted)
        self._check_kinds(wanted[positions == UNKNOWN])
        if not self.index.is_unique:
            repeated = positions[np.append(self.index.duplicated(keep=False), False)[positions]]
            if len(repeated):
                raise ValueError(
                    f"Several {self.side}s have the label {self.show(repeated[0])}, so it does not say "
                    "which is meant. Make the labels unique before the fit."
                )
        return positions

    def unknown_among(self, labels: Any) -> Any:
        """An index of those of one or more labels that are not among these, without repeats."""
        flat = self.asked(labels)[0]
        return _as_index(flat)[self.find(flat) == UNKNOWN].unique()

    def match(self, wanted: Any) -> np.ndarray:
        """The first position of each label of a pandas index, or UNKNOWN."""
        index, firsts = self._distinct
        wanted = wanted.to_flat_index()
        places = index.get_indexer(wanted)
        # pandas writes the identifier 20 as 20.0 once its column has had a gap.
        if (unknown := places == UNKNOWN).any() and self._kinds == {"text"} and wanted.dtype.kind in "OU":
            codes, distinct = wanted[unknown].factorize(use_na_sentinel=False)
            places[unknown] = index.get_indexer(list(map(_respelled, distinct.tolist())))[codes]
        return firsts[places]

    def spelled_alike(self, labels: Any) -> Any:
        """An index of these labels, in which whole numbers are text if this side's are, and the reverse."""
        index = _as_index(labels) if getattr(labels, "nlevels", 1) == 1 else labels
        if self._kinds == {"text"} and index.dtype.kind in "iuf":
            return index.astype(object).map(lambda label: str(label).removesuffix(".0"), na_action="ignore")
        if self._kinds == {"numbers"} and index.inferred_type == "string":
            return index.astype(object).map(
                lambda text: int(found[1]) if (found := _WHOLE.fullmatch(str(text))) else text
            )
        return index

    def extended(self, index: Any) -> "Labels":
        """These labels, and then those of a pandas index that are not among them."""
        if self.by_position:
            return Labels(self.side, max(self.size, int(index.max()) + 1))
        new = index[self.match(index) == UNKNOWN]
        return Labels.of_index(self.side, self.index.append(new)) if len(new) else self

    def checked(self, positions: np.ndarray) -> np.ndarray:
        """The same positions, once they are known to be integers within this side."""
        if positions.size == 0:
            return np.empty(0, dtype=np.intp)
        if positions.dtype.kind not in "iu":
            raise TypeError(
                f"An array or a sparse matrix is addressed by position, so a {self.side} must be an "
                f"integer, not {show(positions.flat[0])}. To use labels, fit a DataFrame."
            )
        low, high = extremes(np.atleast_1d(positions))
        if low < 0 or high >= self.size:
            raise IndexError(
                f"{self.side.capitalize()} {positions.min() if low < 0 else positions.max()} is out of range:"
                f" the {self.side}s are numbered from 0 to {self.size - 1}."
            )
        return positions

    @cached_property
    def _distinct(self) -> tuple[Any, np.ndarray]:
        """The labels without repeats, and their positions followed by UNKNOWN."""
        firsts = np.flatnonzero(~self.index.duplicated())
        return self.index.to_flat_index()[firsts], np.append(firsts, UNKNOWN)

    @cached_property
    def _plain_types(self) -> set[type]:
        """If the labels are distinct integers or distinct text, the types that can name one."""
        types: dict[str, set[type]] = {"integer": {int, np.int32, np.int64}, "string": {str, np.str_}}
        if self.by_position:
            return types["integer"]
        return types.get(self.index.inferred_type, set()) if self.index.is_unique else set()

    @cached_property
    def _kinds(self) -> set[str]:
        return _kinds_of(self.index.to_flat_index())

    def _is_one_tuple(self, labels: tuple[Any, ...]) -> bool:
        if self.by_position or "tuples" not in self._kinds:
            return False
        return labels in self._distinct[0] or not all(isinstance(part, tuple) for part in labels)

    def _check_kinds(self, unknown: Any) -> None:
        unknown = unknown.dropna()
        if len(unknown) and (strange := _kinds_of(unknown) - self._kinds):
            example = next(label for label in unknown if _kind(type(label)) in strange)
            raise TypeError(
                f"The {self.side} labels are {' and '.join(sorted(self._kinds))}, such as {self.show(0)}, "
                f"but {show(example)} is of type {type(example).__name__}. Pass labels of the type that "
                "the data had. They are never taken as positions."
            )


def show(label: Any) -> str:
    """A label as a user would type it."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def describe(noun: str, labels: Sequence[Any] | np.ndarray) -> str:
    """Such as "7 rows (0, 1, 2, 3, 4 and 2 more)"."""
    named = ", ".join(show(label) for label in labels[:_NAMED_IN_A_MESSAGE])
    if len(labels) > _NAMED_IN_A_MESSAGE:
        named += f" and {len(labels) - _NAMED_IN_A_MESSAGE:,} more"
    return f"{len(labels):,} {noun}{'' if len(labels) == 1 else 's'} ({named})"


def refuse_if_all_unknown(sides: tuple[Labels, Labels], asked: tuple[Any, Any]) -> None:
    """Refuse pairs in which no row and no column is known, and name the likely cause."""
    if any(side.by_position for side in sides):
        return
    flat = [side.asked(labels)[0] for side, labels in zip(sides, asked, strict=True)]
    for count in (1, None):  # the first pair nearly always settles it
        for side, labels in zip(sides, flat, strict=True):
            first = getattr(labels, "iloc", labels)[:count]
            if len(labels) == 0 or (side.find(first) != UNKNOWN).any():
                return
    rows, cols = (_as_index(labels).unique() for labels in flat)
    if (sides[1].match(rows) != UNKNOWN).any() and (sides[0].match(cols) != UNKNOWN).any():
        cause = "The rows and the columns seem to be swapped."
    elif _loosely(rows) & _loosely(sides[0].index) or _loosely(cols) & _loosely(sides[1].index):
        cause = "Some differ only in case, spaces or leading zeros. Spell them as the data did."
    else:
        cause = "They may come from other columns than the data's labels did."
    raise ValueError(
        f"The fit knows none of the {describe('row', rows)} and none of the {describe('column', cols)}. Its "
        f"own are like {sides[0].show(0)} and {sides[1].show(0)}. {cause}"
    )


def _loosely(labels: Any) -> set[str]:
    return {str(label).strip().casefold().lstrip("0") for label in labels.tolist()}


def number(side: str, labels: Any) -> tuple[np.ndarray, Labels]:
    """Each observation's position, UNKNOWN where its label is missing, and the distinct labels.

    They are sorted where they can be, so that the order of the observations does not matter. A categorical
    declares its own labels and their order.
    """
    labels = plain(labels) if hasattr(labels, "iloc") else labels
    name = getattr(labels, "name", None)
    dtype = getattr(labels, "dtype", None)
    if np.ma.is_masked(labels):
        labels, dtype = labels.tolist(), None
    if isinstance(dtype, np.dtype) and dtype.kind in "iu" and len(labels):
        integers = np.asarray(labels)
        low, high = int(integers.min()), int(integers.max())
        if high - low < max(len(integers), 1 << 20):
            positions, values = _number_integers(integers, low, high)
            return positions, Labels(side, len(values), values, name)
    if getattr(dtype, "name", None) == "category":
        categorical = getattr(labels, "array", labels)
        return categorical.codes.astype(np.int32), Labels.of_index(side, categorical.categories.rename(name))

    codes, distinct = _as_index(labels).factorize()
    distinct = distinct.to_flat_index()
    try:
        order = distinct.argsort()
    except TypeError:
        order = np.argsort([repr(label) for label in distinct])
    # A missing label has the code -1, which picks the last entry.
    table = np.append(np.argsort(order), UNKNOWN).astype(np.int32)
    return table[codes], Labels.of_index(side, distinct[order].rename(name))


def _number_integers(labels: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers that lie close together are numbered through a table, several times as fast as by hashing."""
    wide = np.uint64 if labels.dtype == np.uint64 else np.int64
    positions = np.empty(len(labels), dtype=np.int32)
    np.subtract(labels, wide(low), out=positions, casting="unsafe")
    present = np.zeros(high - low + 1, dtype=bool)
    present[positions] = True
    distinct = np.flatnonzero(present)
    if len(distinct) < len(present):
        table = np.empty(len(present), dtype=np.int32)
        table[distinct] = np.arange(len(distinct))
        for part in chunks(len(labels)):
            positions[part] = table.take(positions[part])
    return positions, distinct.astype(wide) + wide(low)


def _respelled(label: Any) -> Any:
    """The text 20.0 as 20, and 20 as 20.0."""
    if not (isinstance(label, str) and (found := _WHOLE.fullmatch(label))):
        return label
    return found[1] if found[2] else f"{label}.0"


def _as_index(labels: Any) -> Any:
    import pandas as pd

    if isinstance(getattr(labels, "dtype", None), pd.ArrowDtype | pd.SparseDtype):
        labels = plain(pd.Series(labels))
    if isinstance(labels, np.ndarray):
        labels = labels.astype(labels.dtype.newbyteorder("="), copy=False)
    # A list goes to pandas as it is: NumPy would turn [1, "a"] into text, and tuples into a matrix.
    return pd.Index(labels, copy=False, tupleize_cols=False).to_flat_index()


def _kinds_of(index: Any) -> set[str]:
    is_uniform = index.dtype != object and index.dtype.name != "category"
    return {_kind(cls) for cls in set(map(type, index[:1] if is_uniform else index))}


def _kind(cls: type) -> str:
    return next((kind for kind, base in _KINDS.items() if issubclass(cls, base)), f"{cls.__name__} objects")
