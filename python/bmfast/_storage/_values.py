"""Python values as JSON plus a list of arrays, and back.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is an object
with one key, its kind: {"tuple": [1, 2]}, {"array": 3}, {"losses.LogCosh": {"scale": 0.5}}.
"""

import dataclasses
import datetime
import decimal
import enum
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _classes

# kind: (type, to plain values, from them). A datetime is a date too, so it comes first.
_SIMPLE: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset, list, frozenset),
    "dict": (dict, lambda value: [list(item) for item in value.items()], dict),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda value: [value.days, value.seconds, value.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "numpy_time": (np.generic, np.asarray, lambda array: array[()]),
}


class Encoder:
    """Turns values into JSON, and collects their arrays in `arrays`, each once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}
        self._classes = _classes.own_classes()

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if _classes.is_own(type(value)):
            return self._own(value)
        if isinstance(value, enum.Enum) and isinstance(value, int | str):
            return self.encode(value.value)
        if isinstance(value, np.generic) and value.dtype.kind in "biufcUS" and value.dtype.char not in "gG":
            return self.encode(value.item())
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray):
            return self._array(value)
        kind, parts = _take_apart(value)
        return {kind: self.encode(parts)}

    def _own(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        tag = _classes.tag_of(cls)
        if self._classes.get(tag) is not cls:
            raise TypeError(f"cannot save {cls.__qualname__}: its tag {tag!r} does not lead back to it")
        if isinstance(value, enum.Enum):
            return {tag: value.value}
        return {tag: {name: self.encode(getattr(value, name)) for name in _classes.saved_fields(cls)}}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.hasobject:
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist())]}
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._numbers[id(array)]}


def _take_apart(value: Any) -> tuple[str, Any]:
    if "pandas" in sys.modules:
        from . import _pandas

        # First, because a Timestamp is a datetime too.
        if found := _pandas.take_apart(value):
            return found
    for kind, (cls, to_parts, _) in _SIMPLE.items():
        if isinstance(value, cls):
            return kind, to_parts(value)
    raise TypeError(
        f"cannot save {value!r}, of type {type(value).__name__}: a model file holds no code. "
        "Use numbers, text, dates or tuples as labels, or pickle the result."
    )


class Decoder:
    """Undoes `Encoder`, given the arrays that it collected."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._arrays = arrays
        self._classes = _classes.own_classes()

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        if kind in self._classes:
            return self._own(kind, content)
        if not (kind in ("array", "objects", *_SIMPLE) or kind.startswith("pandas.")):
            raise _classes.UnknownTag(f"a {kind!r}")
        parts = self.decode(content)
        if kind == "array":
            return self._arrays[parts]
        if kind == "objects":
            shape, items = parts
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        if kind in _SIMPLE:
            return _SIMPLE[kind][2](parts)
        from . import _pandas

        return _pandas.put_together(kind, parts)

    def _own(self, tag: str, content: Any) -> Any:
        cls = self._classes[tag]
        if issubclass(cls, enum.Enum):
            return cls(content)
        fields = _upgraded(tag, {name: self.decode(node) for name, node in content.items()})
        if unknown := set(fields) - set(_classes.saved_fields(cls)):
            raise _classes.UnknownTag(f"a {tag!r} with the field {min(unknown)!r}")
        return cls(**fields)


def _upgraded(tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a class as the first release saved them, as they are now."""
    if tag in ("complete.Completion", "pca.WeightedPCA", "rpca.RobustPCA"):
        return {name.lstrip("_"): value for name, value in fields.items()}
    if tag == "complete.Recipe":
        fields.pop("unlisted_zero", None)
    if tag == "complete.Predictor" and "unlisted_zero" in fields:
        fields["popularity"] = fields["col_counts"]
        if fields.pop("unlisted_zero"):
            fields["cells"] = dataclasses.replace(fields["cells"], unlisted_zero=True)
            fields["row_counts"], fields["col_counts"] = fields["cells"].counts()
    return fields
