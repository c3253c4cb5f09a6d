"""Python values as JSON plus a list of arrays, and back.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is an object
with one key, its kind: {"tuple": [1, 2]}, {"array": 3}, {"losses.LogCosh": {"scale": 0.5}}.
"""

import datetime
import decimal
import enum
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _schema, _version1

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

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if kind := _schema.kind_of(type(value)):
            # A record may hold more than it should give away.
            value = value.as_saved() if hasattr(value, "as_saved") else value
            fields = _schema.FIELDS[kind].items()
            return {kind: {name: self.encode(getattr(value, attribute)) for name, attribute in fields}}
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
    """Undoes `Encoder`, given the arrays that it collected and the version of the format."""

    def __init__(self, arrays: list[np.ndarray], version: int) -> None:
        self._arrays, self._version = arrays, version
        self._classes = _schema.classes()

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        if isinstance(content, dict) and kind not in _SIMPLE:
            return self._record(kind, {name: self.decode(field) for name, field in content.items()})
        parts = self.decode(content)
        if kind == "array":
            return self._arrays[parts]
        if kind == "objects":
            shape, items = parts
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        if kind in _SIMPLE:
            return _SIMPLE[kind][2](parts)
        if not kind.startswith("pandas."):
            return self._record(kind, {"value": parts})
        from . import _pandas

        return _pandas.put_together(kind, parts)

    def _record(self, kind: str, fields: dict[str, Any]) -> Any:
        if self._version == 1:
            kind, fields = _version1.upgraded(kind, fields)
        if kind not in self._classes:
            raise _schema.Unknown(f"a {kind!r}")
        attributes = _schema.FIELDS[kind]
        if unknown := set(fields) - set(attributes):
            raise _schema.Unknown(f"a {kind!r} with the field {min(unknown)!r}")
        return self._classes[kind](**{attributes[name]: value for name, value in fields.items()})
