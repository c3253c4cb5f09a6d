"""The values that can occur: each number's bounds, and indicator columns of which only one can be 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._labels import show
from ._coding import column_means
from ._columns import TableColumns

_TOPS, _NEAR_TOP = (1.0, 100.0), 0.9  # a column that comes this near one of these is a share or a percentage
_PILE, _FEWEST_PILED = 0.03, 5  # the share and the number of cells at an end, which show that a scale ends
_CHANCE_CLASHES = 5  # rows in which two columns would both be 1 by chance, before none means "exclusive"
_NEARLY_ALL = 0.9  # the sum of the means of indicators that leave no level out


def bounds_of(columns: TableColumns, sample: Array, clip: Any) -> tuple[Array, Array]:
    """The least and the greatest of each number: two rows for its fills, and two for intervals and draws."""
    if not (isinstance(clip, Mapping | bool | np.bool_) or (isinstance(clip, str) and clip == "auto")):
        raise ValueError(
            f'clip must be "auto", True, False or a dict like {{"age": (0, 120)}}, not {clip!r}.'
        )
    observed = np.array([columns.low, columns.high])
    is_free = ~columns.binary
    is_free[[k for k in columns.levels if k < columns.numbers]] = False
    natural = np.where(is_free & ~columns.constant, _natural(columns, sample[:, : columns.numbers]), observed)
    if not isinstance(clip, Mapping):
        return observed if clip else natural, natural
    for label, ends in clip.items():
        own = (
            columns.used_names[: columns.numbers].isin([label])
            & is_free
            & columns.is_filled[: columns.numbers]
        )
        if not own.any():
            raise ValueError(
                f"clip= names {show(label)}, which is not one of the table's columns of numbers."
            )
        if np.shape(ends) != (2,):
            raise ValueError(f"clip= must give {show(label)} a pair (low, high), not {ends!r}.")
        least = -np.inf if ends[0] is None else float(ends[0])
        most = np.inf if ends[1] is None else float(ends[1])
        if columns.whole[own].any():
            least, most = np.ceil(least), np.floor(most)
        if not least <= most:
            raise ValueError(f"clip= leaves column {show(label)} no value between {ends[0]} and {ends[1]}.")
        observed[:, own] = natural[:, own] = [[least], [most]]
    return observed, natural


def _natural(columns: TableColumns, numbers: Array) -> Array:
    """A column keeps its sign, a share stays one, and a scale ends where its values pile up."""
    low, high = columns.low, columns.high
    least = np.where(low >= 0, np.where(columns.whole, np.minimum(low, 1), 0.0), -np.inf)
    most = np.where(high <= 0, 0.0, np.inf)
    for top in _TOPS:
        most[(low >= 0) & (high > _NEAR_TOP * top) & (high <= top)] = top
    enough = np.maximum(_PILE * (~np.isnan(numbers)).sum(axis=0), _FEWEST_PILED)
    is_piled = [(numbers == end).sum(axis=0) >= enough for end in (low, high)]
    return np.where(is_piled, [low, high], [least, most])


def exclusive_sets(columns: TableColumns, sample: Array) -> tuple[tuple[Array, bool], ...]:
    """Runs of 0/1 columns that are never 1 together, each with whether one of them always is."""
    binary, sets, start = np.flatnonzero(columns.binary & (columns.low == 0)), [], 0
    ones = np.asfortranarray(sample[:, binary] == 1)

    def end_from(first: int) -> int:
        taken, end = np.zeros(len(sample), dtype=bool), first
        while end < len(binary) and not (taken & ones[:, end]).any():
            taken |= ones[:, end]
            end += 1
        return end

    while start < len(binary) - 1:
        end = end_from(start)
        table = sample[:, binary[start:end]]
        counts = ones[:, start:end].sum(axis=0)
        clashes = (counts.sum() ** 2 - counts @ counts) / (2 * len(sample))
        if clashes < _CHANCE_CLASHES or end_from(start + 1) > end:
            start += 1
            continue
        is_whole = column_means(table).sum() > _NEARLY_ALL and not (table == 0).all(axis=1).any()
        sets.append((binary[start:end], bool(is_whole)))
        start = end
    return tuple(sets)


def single_one(values: Array, scores: Array, none: Array | float) -> Array:
    """Exclusive indicators, with a 1 in the best gap, if the row lacks one and its score beats `none`."""
    gaps = np.isnan(values)
    scores = np.where(gaps, scores, -np.inf)
    is_due = ~(values == 1).any(axis=1) & (scores.max(axis=1) > none)
    return np.where(
        gaps, is_due[:, None] & (scores.argmax(axis=1)[:, None] == np.arange(values.shape[1])), values
    )
