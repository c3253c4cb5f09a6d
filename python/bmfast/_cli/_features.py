"""Files of features, matched to the labels of the data's rows or columns."""

import dataclasses
from typing import Any

import pandas as pd

from .. import _io
from .._data._feature_labels import key_column
from .._data._labels import Labels
from .._data._long import used_columns
from . import _saved


def features_from(path: str, known: pd.Index, reading: _io.ReadOptions) -> Any:
    """An array, or a table whose index has the labels."""
    source = _io.read(path, dataclasses.replace(reading, names=(str(known.name or ""),)))
    if isinstance(source, _io.Array):
        return source.matrix()
    frame, used = _io.as_cases(source), used_columns(source.preview, 2)
    used += range(source.preview.shape[1], frame.shape[1])
    key = source.find(str(known.name or "")) if source.dialect.header else None
    if key is None and source.dialect.header and len(set(source.columns)) == len(source.columns):
        # A file has no index, so this one matches no label.
        unindexed = frame.set_axis(source.columns, axis=1).set_axis(range(-len(frame), 0))
        name = key_column(unindexed, Labels.of_index("row", known), source.name)
        key = None if name is None else source.columns.index(name)
    key = used[0] if key is None else key
    labels = _saved.as_known(source.select([key]).labels[0], known)
    return frame.iloc[:, [j for j in used if j != key]].set_axis(labels)


def labels_of(data: Any) -> tuple[pd.Index, pd.Index]:
    """Those of the rows and the columns of data that was read from a file."""
    if isinstance(data, tuple):
        rows, cols = (
            pd.Categorical(side).categories.rename(getattr(side, "name", None)) for side in data[:2]
        )
        return rows, cols
    if isinstance(data, pd.DataFrame):
        return data.index, data.columns
    return pd.RangeIndex(data.shape[0]), pd.RangeIndex(data.shape[1])


def with_features(
    options: dict[str, Any], known: tuple[pd.Index, pd.Index], reading: _io.ReadOptions
) -> dict[str, Any]:
    """The options, with each file of features read."""
    sides = zip(("row_features", "col_features"), known, strict=True)
    return options | {
        name: features_from(options[name], labels, reading) for name, labels in sides if options[name]
    }
