"""Which row or column of the data each line of a feature table is about."""

from typing import Any

import numpy as np
from scipy import sparse

from .._memory import require_memory
from .._objects import has_default_labels, native, plain
from ._labels import UNKNOWN, Labels, show
from ._names import is_blank, stem
from ._roles import Role, places_of, roles_of

_NEARLY_ALL = 0.9


def labelled(
    table: Any, side: Labels, name: str, *, key: Any = None, beside: Any = None, longer: bool = False
) -> Any:
    """The table as a DataFrame whose index has labels like the side's.

    `key` names the column that held the labels in an earlier table. `beside` has other columns of the data,
    with a line for each of the side's. With `longer`, an array may go on past the side's end.
    """
    import pandas as pd

    frame = native(table)
    if not hasattr(frame, "iloc"):
        return _by_position(_from_array(frame, side, name), side, name, longer)
    has_index = frame is table or not has_default_labels(frame.index)  # Polars and Arrow have none
    frame = pd.DataFrame(frame)
    if not frame.columns.is_unique:
        raise ValueError(f"{name} has several columns of one name. Rename all but one.")
    if beside is not None and (shared := _shared_key(frame, beside)) is not None:
        return _through(frame, shared, beside[shared], side, name)
    if (key := key_column(frame, side, name, key)) is not None:
        frame = frame.drop(columns=[key]).set_axis(pd.Index(plain(frame[key])))
    elif not has_index or (side.by_position and frame.index.dtype.kind not in "iu"):
        return _by_position(frame, side, name, longer)
    if not has_default_labels(frame.index):
        frame = frame.set_axis(side.spelled_alike(frame.index))
    if not frame.index.equals(side.index):
        _refuse_repeats(frame.index, side, name)
    return frame


def key_column(frame: Any, side: Labels, name: str, earlier: Any = None) -> Any:
    """The column that holds the labels, or None if the index does."""
    for known in (side.index.name, earlier):
        if known is not None and known in frame.columns:
            return known
    roles = dict(zip(frame.columns, roles_of(frame), strict=True))
    found = {
        label: _found(frame[label], side)
        for label, role in roles.items()
        if isinstance(label, str)
        and role not in (Role.AMOUNT, Role.UNUSED)
        and plain(frame[label]).dropna().is_unique
    }
    in_index, most = _found(frame.index, side), min(len(frame), side.size)
    if in_index and (frame.index.name is not None or frame.index.dtype.kind not in "iu"):
        return None
    if side.by_position or has_default_labels(side.index):
        # Identifiers from 1 to n are not the positions from 0 to n - 1.
        found = {label: count for label, count in found.items() if count == most}
    if alike := [label for label in found if found[label] and stem(label) == stem(side.index.name) != ""]:
        return alike[0]
    # The row numbers that R and pandas write are the last resort.
    best = max(
        found, key=lambda label: (2 * found[label] >= most, not is_blank(label), found[label]), default=None
    )
    if best is None or not found[best]:
        return None
    is_label = roles[best] is Role.LABEL or frame[best].dtype.kind not in "iuf"
    if is_label and (2 * found[best] >= most or not in_index):
        return None if is_blank(best) and in_index > found[best] else best
    if found[best] < _NEARLY_ALL * most or not (has_default_labels(frame.index) or not in_index):
        return None
    if in_index >= found[best] and not np.array_equal(frame[best], frame.index):
        raise ValueError(
            f"In {name}, both the row numbers and the column {show(best)} could be the labels of the "
            f"{side.side}s. Pass set_index({show(best)}), or name the index with rename_axis if it has them."
        )
    return None if in_index >= found[best] else best


def _found(labels: Any, side: Labels) -> int:
    return int(np.count_nonzero(side.match(side.spelled_alike(labels)) != UNKNOWN))


def _shared_key(frame: Any, beside: Any) -> Any:
    """A column of the feature table that also labels the rows of the data."""
    shared = beside.loc[:, beside.columns.isin(frame.columns) & ~beside.columns.duplicated()]
    names = shared.columns[places_of(roles_of(shared), Role.LABEL, Role.IDENTIFIER)]
    return next((label for label in names if not is_blank(label) and frame[label].is_unique), None)


def _through(frame: Any, key: Any, theirs: Any, side: Labels, name: str) -> Any:
    """The table's line for each of the data's rows that has one, by their common column."""
    import pandas as pd

    own = Labels.of_index(side.side, pd.Index(plain(frame[key])))
    lines = own.match(own.spelled_alike(theirs))
    if (lines == UNKNOWN).all():
        raise ValueError(f"{name} is matched by its column {show(key)}, which has none of the data's labels.")
    return frame.drop(columns=[key]).iloc[lines[lines != UNKNOWN]].set_axis(side.index[lines != UNKNOWN])


def _refuse_repeats(index: Any, side: Labels, name: str) -> None:
    if not index.is_unique:
        repeated = show(index[index.duplicated()][0])
        raise ValueError(f"{name} has the label {repeated} more than once. Give each {side.side} one line.")


def _from_array(table: Any, side: Labels, name: str) -> Any:
    import pandas as pd

    if sparse.issparse(table):
        require_memory(8 * table.shape[0] * table.shape[1], f"{name} as a dense table")
    array = table.toarray() if sparse.issparse(table) else table
    if np.ndim(np.asarray(array, dtype=object) if isinstance(array, list) else array) not in (1, 2):
        raise TypeError(f"{name} must be a DataFrame, or an array with one row for each {side.side}.")
    return pd.DataFrame(array).infer_objects()


def _by_position(frame: Any, side: Labels, name: str, longer: bool) -> Any:
    if longer and side.by_position and len(frame) > side.size:
        return frame.reset_index(drop=True)
    if len(frame) != side.size:
        raise ValueError(
            f"{name} is matched by position and has {len(frame):,} rows, but the data has {side.size:,} "
            f"{side.side}s. Pass one for each, or a DataFrame with the labels as its index."
        )
    return frame.set_axis(side.index)
