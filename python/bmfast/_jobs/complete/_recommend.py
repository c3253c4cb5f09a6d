"""The best columns for each row, and the columns that are most like a given one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import UNKNOWN, Labels
from ._predictor import Predictor, find
from ._ranking import NOTHING, Ranker


class Filters(NamedTuple):
    """The options of `recommend` that say which columns a row may be offered."""

    candidates: Any
    min_count: int
    include_seen: bool
    exclude: Any

    def __bool__(self) -> bool:
        return (
            bool(self.min_count or self.include_seen)
            or self.candidates is not None
            or self.exclude is not None
        )


class Recommender:
    """A fit's columns as vectors, whose inner product with a row's vector is the prediction.

    That is before the link and the bounds, which would make ties of the best. Among unlisted zeros and
    without offsets, a row of which nothing is known would have only zeros, so it is ranked by popularity.
    """

    def __init__(self, predictor: Predictor) -> None:
        model, units, cells = predictor.model, predictor.units, predictor.cells
        levels = units.unscaled(model.intercept + model.col_offsets, np.arange(cells.shape[1]))
        self.by_popularity = cells.unlisted_zero and units.loss.quadratic and not levels.any()
        if self.by_popularity:
            self.ranker = Ranker(np.column_stack([model.V, predictor.popularity / cells.shape[0]]))
        else:
            scales = np.ones(len(levels)) if units.scales is None else units.scales[:-1]
            self.ranker = Ranker(np.column_stack([scales[:, None] * model.V, scales, levels]))

    def recommend(self, predictor: Predictor, rows: Any, n: int, filters: Filters) -> tuple[Any, Any, Array]:
        """The row, the column and the score of each recommendation, for the rows of this predictor."""
        candidates, min_count, include_seen, exclude = filters
        _check_counts(n=n, min_count=min_count)
        row_labels, col_labels = predictor.cells.row_labels, predictor.cells.col_labels
        fallback = "popularity" if self.by_popularity else "the offsets alone"
        names, positions = _asked(row_labels, rows, f"recommendations there come from {fallback}")
        if not include_seen and exclude is None:
            predictor.warn_without_cells("a row may be offered what it already has")
        allowed = _allowed_columns(col_labels, candidates)
        if least := max(min_count, int(predictor.keep_empty)):
            allowed = (predictor.popularity >= least) & (True if allowed is None else allowed)
        excluded = None if include_seen else _seen(predictor, positions)
        if isinstance(exclude, Mapping) or getattr(exclude, "ndim", 1) == 2:
            excluded = _with_pairs(excluded, *_pairs(exclude), names, col_labels)
        elif exclude is not None:
            banned = np.isin(np.arange(col_labels.size), col_labels.find(col_labels.asked(exclude)[0]))
            allowed = ~banned & (True if allowed is None else allowed)

        best, scores = self.ranker.best(self._queries(predictor, positions), int(n), excluded, allowed)
        listed = np.isfinite(predictor.blanked(scores, positions[:, None], best))
        places, cols = listed.nonzero()[0], best[listed]
        return names[places], col_labels.array[cols], predictor.units.predictions(scores[listed], cols)

    def for_one_user(self, U: Array, events: Cells, n: int) -> tuple[Any, Any, Array]:
        """`recommend` without its options, for the one row of these events, whose vector is U."""
        _check_counts(n=n)
        query = np.concatenate([U, [[not U.any()]]], axis=1)
        seen = np.array([0], np.int64), np.array([len(events)], np.int64), np.sort(events.cols)
        best, scores = self.ranker.best(query, int(n), seen)
        listed = best != NOTHING
        cols = best[listed]
        return np.zeros(len(cols), np.intp), events.col_labels.array[cols], scores[listed]

    def _queries(self, predictor: Predictor, rows: Array) -> Array:
        model, known = predictor.model, (rows != UNKNOWN)[:, None]
        U = model.U.take(rows, axis=0) * known
        if self.by_popularity:
            return np.concatenate([U, ~U.any(axis=1, keepdims=True)], axis=1)
        return np.concatenate([U, model.row_offsets[rows, None] * known, np.ones_like(known)], axis=1)


class Neighbours:
    """Scores are cosines between rows of V, times count / (count + shrinkage) for the other column.

    A column that few rows have points wherever those rows do, so its cosines are often high by chance.
    """

    def __init__(self, predictor: Predictor, shrinkage: float) -> None:
        V, counts = predictor.model.V, predictor.popularity
        self.labels, self.shrinkage = predictor.cells.col_labels, shrinkage
        lengths = np.linalg.norm(V, axis=1)
        self.has_direction = lengths > 0
        self.directions = V / np.where(self.has_direction, lengths, 1)[:, None]
        trust = counts / (counts + shrinkage) if shrinkage else np.ones(len(V))
        self.ranker = Ranker(trust[:, None] * self.directions)

    def similar(self, cols: Any, n: int, candidates: Any) -> tuple[Any, Any, Array]:
        """The column, the other column and the score of each pair."""
        _check_counts(n=n)
        names, positions = _asked(self.labels, cols, "nothing is listed for them")
        allowed, places = _allowed_columns(self.labels, candidates), np.arange(len(positions))
        allowed = self.has_direction if allowed is None else allowed & self.has_direction
        itself = places, places + 1, positions.astype(np.int32)
        best, scores = self.ranker.best(self.directions[positions], int(n), itself, allowed)
        listed = (best != NOTHING) & ((positions != UNKNOWN) & self.has_direction[positions])[:, None]
        return names[np.nonzero(listed)[0]], self.labels.array[best[listed]], scores[listed]


def _check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(f"{name} must be a whole number that is not negative, not {count!r}.")


def _asked(side: Labels, labels: Any, outcome: str) -> tuple[Any, Array]:
    """The labels as an array, and their positions. None asks for all."""
    if labels is None:
        return side.array, np.arange(side.size)
    flat, _ = side.asked(labels)
    positions = side.find(flat)
    if UNKNOWN not in positions.tolist():
        return side.array[positions], positions
    import pandas as pd

    find(side, flat, outcome)  # for its warning
    return pd.Index(flat, tupleize_cols=False).to_flat_index(), positions


def _allowed_columns(columns: Labels, candidates: Any) -> Array | None:
    if candidates is None:
        return None
    return np.isin(np.arange(columns.size), find(columns, candidates, "left out of the candidates"))


def _seen(predictor: Predictor, rows: Array) -> tuple[Array, Array, Array]:
    starts, cols = predictor.seen_columns
    first = starts[rows]  # for an UNKNOWN row, the end of all
    return first, np.maximum(starts[rows + 1], first), cols


def _pairs(exclude: Any) -> tuple[Any, Any]:
    """The rows and the columns of a mapping from rows to columns, or of a table of pairs."""
    if isinstance(exclude, Mapping):
        lists = [
            (row, [cols] if isinstance(cols, str | bytes) or not hasattr(cols, "__iter__") else cols)
            for row, cols in exclude.items()
        ]
        return [row for row, cols in lists for _ in cols], [col for _, cols in lists for col in cols]
    if not hasattr(exclude, "iloc") or exclude.shape[1] < 2:
        raise TypeError(
            "exclude must be a list of columns, a dict from each row to its columns, or a DataFrame that "
            "begins with a row and a column."
        )
    return exclude.iloc[:, 0], exclude.iloc[:, 1]


def _with_pairs(
    seen: tuple[Array, Array, Array] | None, rows: Any, cols: Any, names: Any, columns: Labels
) -> tuple[Array, Array, Array]:
    """What each of the named rows has seen, together with the pairs that name it."""
    import pandas as pd

    queries = Labels.of_index("row", pd.Index(names, tupleize_cols=False))
    # A row that is asked for twice uses the list of its first place.
    firsts = queries.match(queries.index)
    i, j = queries.match(pd.Index(rows, tupleize_cols=False)), columns.find(cols)
    known = (i != UNKNOWN) & (j != UNKNOWN)
    i, j = i[known], j[known]
    if seen is not None:
        starts, ends, items = seen
        lengths = ends - starts
        places = np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
        i, j = np.append(i, np.repeat(firsts, lengths)), np.append(j, items[places])
    starts, items, _ = Cells(i, j, np.ones(len(i)), queries, columns).by_rows()
    return starts[firsts], starts[firsts + 1], items
