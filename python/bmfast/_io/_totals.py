"""A row or a column that is the sum of the others, whatever it is called."""

import numpy as np

from ._cells import texts_of, value_of
from ._lines import Lines

_COLUMNS_JUDGED = 12
_FEWEST_LINES, _FEWEST_TERMS = 5, 10  # with fewer, a sum could be chance
_SHARE_ADDED = 0.75  # of the columns; the others may hold rates or identifiers
_ROUNDING = 1e-3


def find_totals(lines: Lines, records: np.ndarray, sample: np.ndarray, first_column: int) -> int | None:
    """The position of the last or the first record, if the others add up to it."""
    columns = range(first_column, min(sample.shape[1], _COLUMNS_JUDGED))
    numbers = _numbers(sample[:, columns])
    for end in (-1, 0):
        if len(numbers) < len(records):
            largest = np.fmax.reduce(np.abs(np.delete(numbers, end, axis=0)))
            if np.count_nonzero(np.abs(numbers[end]) > 2 * largest) < 2:
                continue  # a sum of so many would stand out, so the rest need not be parsed
            numbers = _numbers(np.column_stack([*map(texts_of, lines.columns(records, sample, columns))]))
        if adds_up(numbers[end], np.delete(numbers, end, axis=0)):
            return end
    return None


def adds_up(totals: np.ndarray, parts: np.ndarray) -> bool:
    """Whether these are the sums of the columns of `parts`."""
    parts = np.where(np.isfinite(parts), parts, 0.0)
    terms = np.count_nonzero(parts, axis=0)
    is_telling = (terms > 1) & np.isfinite(totals) & (totals != 0)
    with np.errstate(over="ignore"):
        agrees = is_telling & np.isclose(totals, parts.sum(axis=0), rtol=_ROUNDING, atol=0)
    is_enough = len(parts) >= _FEWEST_LINES and terms[agrees].sum() >= _FEWEST_TERMS
    return bool(is_enough and agrees.sum() >= max(2, _SHARE_ADDED * is_telling.sum()))


def _numbers(cells: np.ndarray) -> np.ndarray:
    return np.fromiter(map(value_of, cells.flat), float, cells.size).reshape(cells.shape)
