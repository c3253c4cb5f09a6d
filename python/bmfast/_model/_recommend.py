"""The best columns for each row, found a block of rows at a time."""

from typing import Any

import numpy as np

from .._data._chunks import chunks
from .._data._labels import UNKNOWN
from .._memory import require_memory
from ._predictor import Predictor, find

# A row of the table, and its copies while the blocks are joined.
_BYTES_AN_ANSWER = 64


def recommend(predictor: Predictor, rows: Any, n: int, candidates: Any, min_count: int) -> Any:
    import pandas as pd

    for name, count in (("n", n), ("min_count", min_count)):
        if not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(f"{name} must be a whole number that is not negative, not {count!r}.")
    row_labels, col_labels = predictor.cells.row_labels, predictor.cells.col_labels
    if rows is None:
        names, positions = row_labels.index, np.arange(row_labels.size)
    else:
        flat, _ = row_labels.asked(rows)
        names, positions = pd.Index(flat, tupleize_cols=False), find(row_labels, flat)
    cols = _allowed_columns(predictor, candidates, min_count)
    n = min(int(n), len(cols))
    require_memory(
        _BYTES_AN_ANSWER * n * len(positions), f"Listing {n:,} columns for {len(positions):,} rows"
    )

    predictor.warn_without_cells("a row may be offered what it already has")
    best, scores = _best(predictor, positions, cols, n)
    listed = np.isfinite(scores)
    return pd.DataFrame(
        {
            "row": names.to_flat_index().repeat(listed.sum(axis=1)),
            "column": col_labels.index.to_flat_index()[best[listed]],
            "score": predictor.units.predictions(scores[listed], best[listed]),
        }
    )


def _allowed_columns(predictor: Predictor, candidates: Any, min_count: int) -> np.ndarray:
    allowed = predictor.popularity >= max(min_count, int(predictor.keep_empty))
    if candidates is not None:
        chosen = find(predictor.cells.col_labels, candidates, "left out of the candidates").ravel()
        allowed &= np.isin(np.arange(len(allowed)), chosen)
    return np.flatnonzero(allowed)


def _best(predictor: Predictor, rows: np.ndarray, cols: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's n best columns and their scores, not finite where it has too few.

    Scores are ranked before the link and the bounds, which would make ties of the best.
    """
    best, best_scores = np.empty((len(rows), n), dtype=np.intp), np.empty((len(rows), n))
    model = predictor.model.of_columns(cols)
    for part in chunks(len(rows) if n else 0, len(cols) + model.U.shape[1]):
        block = rows[part]
        scores = predictor.units.unscaled(model.block(block), cols)
        held = predictor.held[block][:, cols].toarray() & (block != UNKNOWN)[:, None]
        scores[held] = -np.inf
        top = np.argpartition(scores, -n, axis=1)[:, -n:]
        top_scores = np.take_along_axis(scores, top, axis=1)
        order = np.lexsort((top, -top_scores), axis=1)
        best[part] = cols[np.take_along_axis(top, order, axis=1)]
        best_scores[part] = np.take_along_axis(top_scores, order, axis=1)
    return best, predictor.blanked(best_scores, rows[:, None], best)
