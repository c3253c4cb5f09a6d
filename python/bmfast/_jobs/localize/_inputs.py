"""Users' pairs, tables and anchors, checked and turned into a graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from ..._checks import LARGEST, Array, holds_complex, real_array, refuse_tiny
from ..._data._errors import ObservationError
from ..._data._square import in_order_of, labelled_square
from ..._memory import require_memory
from ..._objects import has_default_labels, native, native_beside
from ..._warnings import warn
from ._graph import Graph

_BYTES_PER_POINT = 4000  # some dozens of copies of a factor of rank 10
_WIDEST_WEIGHTS = 1e10  # beyond this ratio, the Laplacian's factorisation keeps too few digits for a bound


def as_graph(pairs: Any, distances: Any, weights: Any) -> tuple[Graph, Array]:
    """The measurements, and each point's label."""
    pairs = native(pairs)
    if distances is None:
        ends, lengths, weights, labels = _from_table(pairs, weights)
    else:
        lines = pairs if hasattr(pairs, "iloc") else distances
        distances, weights = _in_line_order(distances, lines), _in_line_order(weights, lines)
        lengths = real_array(distances, "distances", finite=False)
        ends, labels = _numbered(pairs)
        if lengths.shape != (len(ends),):
            raise ValueError(f"There are {len(ends):,} pairs, but distances has shape {lengths.shape}.")
        weights = _weights(weights, lengths.shape)
    given, same = ~np.isnan(lengths), ends[:, 0] == ends[:, 1]
    faults = {
        "is {distance:g}, but it must be finite and not negative": given
        & ((lengths < 0) | np.isinf(lengths)),
        f"is {{distance:g}}, which is above {LARGEST:g}. Rescale the data": lengths > LARGEST,
        "has the weight {weight:g}, which must be finite and not negative": given
        & ~((weights >= 0) & (weights < np.inf)),
        "is {distance:g}, but a point is at 0 from itself": same & (lengths > 0),
    }
    for fault, where in faults.items():
        if where.any():
            k = int(np.argmax(where))
            first, second = labels[ends[k]].tolist()
            complaint = fault.format(distance=lengths[k], weight=weights[k])
            raise ObservationError(f"the distance from {first!r} to {second!r} {complaint}", "", (k,))
    used = given & ~same & (weights > 0)
    if not lengths[used].any():
        raise ValueError("No distance above 0 is given.")
    refuse_tiny(lengths[used].max(), "distance")
    if weights[used].max() > _WIDEST_WEIGHTS * weights[used].min():
        raise ValueError(f"The weights span a factor above {_WIDEST_WEIGHTS:g}. Set the smallest to 0.")
    return Graph(len(labels), ends[used], lengths[used], weights[used]), labels


def _in_line_order(values: Any, lines: Any) -> Any:
    """A Series that has the labels of the table's rows, in their order."""
    values = native_beside(values)
    if not (hasattr(values, "iloc") and hasattr(lines, "iloc")) or values.index.equals(lines.index):
        return values
    is_same = values.index.is_unique and lines.index.isin(values.index).all()
    return values.reindex(lines.index) if is_same else values


def _weights(weights: Any, shape: tuple[int, ...]) -> Array:
    array = real_array(1.0 if weights is None else weights, "weights", finite=False)
    if array.ndim and array.shape != shape:
        raise ValueError(f"weights has shape {array.shape}, but the distances have shape {shape}.")
    return np.broadcast_to(array, shape)


def _numbered(pairs: Any) -> tuple[Array, Array]:
    """Whole numbers are rows of the answer, except in a DataFrame. Anything else is a label."""
    array = np.asarray(pairs)
    if array.ndim != 2 or array.shape[1] != 2 or not array.size:
        raise ValueError(f"pairs must have shape (number of distances, 2), not {array.shape}.")
    if array.dtype.kind in "iuf" and not hasattr(pairs, "columns"):
        if (wrong := (array < 0) | ~np.isfinite(array) | (array != np.round(array))).any():
            k = int(np.argmax(wrong.any(axis=1)))
            raise ValueError(f"pairs[{k}] is {array[k].tolist()}, but points are numbered 0, 1, 2 and so on.")
        size = int(array.max()) + 1
        require_memory(
            _BYTES_PER_POINT * size, f"Placing points up to number {size - 1:,}", "Pass labels as text."
        )
        return array.astype(np.int64), np.arange(size)
    import pandas as pd

    codes, labels = pd.factorize(np.asarray(pairs, dtype=object).ravel(), sort=True)
    if (codes < 0).any():
        raise ValueError(f"pairs[{int(np.argmax(codes < 0)) // 2}] lacks a label.")
    if all(isinstance(label, str) and label.isdecimal() for label in labels):  # 9 comes before 10
        order = np.argsort([len(label) for label in labels], kind="stable")
        codes, labels = np.argsort(order)[codes], labels[order]
    return codes.reshape(-1, 2).astype(np.int64), labels


def _from_table(table: Any, weights: Any) -> tuple[Array, Array, Array, Array]:
    """Each filled cell is a measurement, but two mirrored cells that are equal count once."""
    if scipy.sparse.issparse(table):
        raise TypeError(
            "Pass a sparse matrix S as pairs and distances: np.transpose(S.tocoo().coords), S.tocoo().data."
        )
    labels, weights = None, native(weights)
    if hasattr(table, "columns") and (table.shape[1] >= len(table) or not has_default_labels(table.index)):
        labels, table = labelled_square(table, "The table", np.nan)
        if hasattr(weights, "columns") and labels is not None:
            weights = in_order_of(labels, weights, "weights", np.nan)
    shape = np.shape(table)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"A table of distances is square, but this one has shape {shape}. With pairs, pass distances too."
        )
    labels = np.arange(shape[0]) if labels is None else labels
    if holds_complex(table):
        raise TypeError("A table of distances must hold real numbers, not complex ones.")
    values: Array = np.ma.filled(np.ma.asarray(table, dtype=float), np.nan)
    weights = _weights(weights, shape)
    # A zero opposite a distance is a cell that was left unfilled, as in a triangular table.
    filled = ~np.isnan(values) & ~((values == 0) & (values.T > 0))
    for triangle in (lower := np.tri(len(values), k=-1, dtype=bool), lower.T):
        if not values[triangle].any():
            filled &= ~triangle
    if zeros := np.count_nonzero(np.triu(filled & (values == 0), 1)):
        warn(f"The table puts {zeros:,} pairs of points at distance 0. Mark unknown ones as missing.")
    filled &= ~np.tril((values == values.T) & (weights == weights.T), -1)
    return np.argwhere(filled), values[filled], weights[filled], labels


def as_start(init: Any, labels: Array) -> Any:
    """An earlier result or a table of positions, with its rows in the order of these labels."""
    init = native_beside(init)
    is_table = hasattr(init, "iloc")
    theirs = init.index if is_table else getattr(init, "labels", None)
    if theirs is None or (is_table and has_default_labels(theirs)):
        return init
    rows = {label: k for k, label in enumerate(theirs.tolist())}
    if any(label not in rows for label in labels.tolist()):
        return init
    return np.asarray(init if is_table else init.U)[[rows[label] for label in labels.tolist()]]


def as_anchors(anchors: Any, labels: Array, dim: int) -> tuple[Array, Array]:
    """The anchors' numbers and their positions."""
    if anchors is None:
        anchors = {}
    if hasattr(anchors := native(anchors), "columns"):
        if has_default_labels(anchors.index) and anchors.shape[1] == dim + 1:
            anchors = anchors.set_index(anchors.columns[0])
        if anchors.index.has_duplicates:
            raise ValueError(f"The anchor {anchors.index[anchors.index.duplicated()][0]!r} is given twice.")
        anchors = dict(zip(anchors.index.tolist(), anchors.to_numpy(), strict=True))
    if not isinstance(anchors, Mapping):
        raise TypeError(
            f"anchors must be a dict of {{point: position}} or a DataFrame, not {type(anchors).__name__}."
        )
    numbers = {label: k for k, label in enumerate(labels.tolist())} if anchors else {}
    places = np.empty((len(anchors), dim))
    for k, (label, place) in enumerate(anchors.items()):
        if label not in numbers:
            raise ValueError(
                f"The anchor {label!r} is not among the points, which have labels such as "
                f"{next(iter(numbers))!r}."
            )
        position = real_array(place, f"anchors[{label!r}]")
        if position.size != dim:
            raise ValueError(f"The anchor {label!r} has {position.size} coordinates, but dim is {dim}.")
        places[k] = position.ravel()
    return np.array([numbers[label] for label in anchors], np.int64), places
