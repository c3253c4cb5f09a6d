"""A log of events as cells: each pair of a user and an item once, with the total of its amounts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import LARGEST
from .._objects import native
from .._warnings import warn
from . import _arrays, _frames
from ._cells import Cells
from ._inputs import Form
from ._labels import UNKNOWN, Labels, describe
from ._long import log_columns


def read_events(events: Any, columns: Any = None) -> tuple[Cells, Form, bool]:
    """The pairs with their totals, the form that they came in, and whether they came with amounts."""
    events = native(events)
    if columns is not None and not hasattr(events, "columns"):
        raise ValueError("columns= names the columns of a DataFrame. Leave it out.")
    if sparse.issparse(events):
        return totals(_arrays.from_sparse(events)), Form(), True
    names = None
    if hasattr(events, "columns"):
        names = _names(events, columns)
        events = tuple(_frames.column(events, name) for name in names)
    if not (isinstance(events, tuple) and len(events) in (2, 3) and hasattr(events[0], "__len__")):
        raise TypeError(
            "Events must be a DataFrame with one line for each, a tuple (users, items) or (users, items, "
            f"amounts), or a SciPy sparse matrix, not this {type(events).__name__}."
        )
    users, items, *amounts = events
    cells = _arrays.from_triples(users, items, *amounts or [np.ones(len(users))])
    return totals(cells), Form(names), bool(amounts)


def read_in_columns(events: Any, fitted: Cells, form: Form) -> Cells:
    """More events, in the columns of a fit. One user's may be a list of items, or a dict of amounts."""
    assert fitted.confidence
    items = fitted.col_labels
    if isinstance(events, dict | list):
        return _one_user(events, items, fitted.confidence.plain_amount)
    events = native(events)
    if sparse.issparse(events):
        cells = totals(_arrays.from_sparse(events.reshape(1, -1) if events.ndim == 1 else events))
        _check_size(cells.col_labels, items)
        return replace(cells, col_labels=items)
    is_pairs = isinstance(events, tuple) and events and np.ndim(events[0]) == 1
    if hasattr(events, "iloc") and events.ndim == 1 and _lists_items(events, form):
        events = events.tolist()
    if not (is_pairs or hasattr(events, "columns")):
        return _one_user(events, items, fitted.confidence.plain_amount)
    cells, has_amounts = _read_like(events, form)
    cols = _known(items, cells.col_labels.index)[cells.cols]
    amounts = cells.values if has_amounts else cells.values * fitted.confidence.plain_amount
    return replace(cells, cols=cols, col_labels=items, values=amounts).subset(cols != UNKNOWN)


def read_validation(events: Any, data: Cells, form: Form) -> Cells:
    """The events that a fit to the data could recommend: new pairs of its own users and items."""
    try:
        cells, _ = _read_like(native(events), form)
        places = []
        for theirs, ours in ((cells.row_labels, data.row_labels), (cells.col_labels, data.col_labels)):
            if theirs.by_position:
                _check_size(theirs, ours)
            places.append(np.arange(ours.size) if theirs.by_position else ours.find(theirs.index))
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"In validation=: {error}") from None
    rows, cols = places[0][cells.rows].astype(np.int32), places[1][cells.cols].astype(np.int32)
    held = Cells(rows, cols, cells.values, data.row_labels, data.col_labels)
    held = held.subset((rows != UNKNOWN) & (cols != UNKNOWN))
    new, known = (np.ravel_multi_index((each.rows, each.cols), data.shape) for each in (held, data))
    held = held.subset(~np.isin(new, known))
    if not len(held):
        raise ValueError(
            "validation= has nothing to judge by. It needs events of the log's own users and items, in pairs "
            "that the log does not have, since those are never recommended."
        )
    return held


def totals(cells: Cells) -> Cells:
    """Each pair once, in order, with the sum of its amounts. An amount of 0 is no event."""
    _check_amounts(cells)
    _, cols, order = cells.by_rows()
    rows, is_first = cells.rows[order], np.ones(len(cols), dtype=bool)
    is_first[1:] = (cols[1:] != cols[:-1]) | (rows[1:] != rows[:-1])
    sums = np.bincount(np.cumsum(is_first) - 1, cells.values[order])
    kept = np.flatnonzero(is_first)[sums > 0]
    return Cells(rows[kept], cols[kept], sums[sums > 0], cells.row_labels, cells.col_labels)


def _check_amounts(cells: Cells) -> None:
    fine = (cells.values >= 0) & (cells.values <= np.float64(LARGEST))
    cells.refuse(~fine, "amount", "An amount must be a finite number from 0 up. Correct or drop such events.")


def _read_like(events: Any, form: Form) -> tuple[Cells, bool]:
    """A table is read by the names that the fit's table had, if it has those of the user and the item."""
    own = form.long_columns or ()
    names = tuple(name for name in own if name in getattr(events, "columns", ()))
    cells, _, has_amounts = read_events(events, names if own and names[:2] == own[:2] else None)
    return cells, has_amounts


def _check_size(theirs: Labels, ours: Labels) -> None:
    if theirs.size != ours.size:
        raise ValueError(f"The matrix has {theirs.size:,} {ours.side}s, but the fit has {ours.size:,}.")


def _lists_items(series: Any, form: Form) -> bool:
    """Whether a Series is part of a log's column of items, and not amounts that the items index."""
    if form.long_columns and series.name == form.long_columns[1] != series.index.name:
        return True
    return series.infer_objects().dtype.kind not in "biuf"


def _one_user(events: Any, items: Labels, plain_amount: float) -> Cells:
    if isinstance(events, Mapping) or hasattr(events, "iloc"):
        labels = list(events.keys())
        amounts = _arrays.as_numbers(events if hasattr(events, "iloc") else [*events.values()], "the amounts")
    else:
        labels, shape = items.asked(events)
        if len(shape) > 1:
            raise ValueError("One user's items must be a flat list. For several users, pass a DataFrame.")
        amounts = np.full(len(labels), plain_amount)
    cols = _known(items, labels)
    cells = Cells(np.zeros(len(cols), np.int32), cols, amounts, Labels("row", 1), items)
    if len({UNKNOWN, *cols.tolist()}) <= len(cols) or not amounts.all():
        return totals(cells.subset(cols != UNKNOWN))
    _check_amounts(cells)  # nothing needs adding up or dropping, so skip the sort
    return cells


def _known(items: Labels, labels: Any) -> np.ndarray:
    positions = items.find(labels).astype(np.int32)
    if UNKNOWN in positions.tolist():
        names = list(
            dict.fromkeys(label for label, at in zip(labels, positions, strict=True) if at == UNKNOWN)
        )
        warn(f"The fit never saw {describe('column', names)}: events there are left unused.")
    return positions


def _names(frame: Any, columns: Any) -> tuple[Any, ...]:
    columns = frame.columns[log_columns(frame)] if columns is None else columns
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if len(names) not in (2, 3) or len(set(names)) < len(names):
        raise ValueError(
            f"A log needs a user, an item and perhaps an amount, but this has {describe('column', names)}. "
            'Name them like this: columns=("user", "item") or columns=("user", "item", "plays").'
        )
    return names
