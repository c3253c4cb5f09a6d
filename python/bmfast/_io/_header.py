"""Tell a row of column names from a row of data."""

import numpy as np

from ._cells import Kind, kind_of, value_of
from ._names import is_usual_name
from ._options import ReadOptions

_YEARS = (1500, 2200)
_CELLS_JUDGED = 20_000


def is_header(row: list[str], below: list[list[str]], options: ReadOptions) -> bool:
    """Whether `row` names the columns of the rows below it."""
    if sum(map(is_usual_name, row)) >= min(2, len(row)) or any(name in row for name in options.names if name):
        return True
    missing = options.missing
    kinds = [kind_of(cell, missing) for cell in row]
    if not below:
        return Kind.NUMBER not in kinds
    below = below[: max(5, _CELLS_JUDGED // len(row))]
    columns = list(zip(*below, strict=True))
    column_kinds = [[kind_of(cell, missing) for cell in column] for column in columns]
    numeric = [j for j, seen in enumerate(column_kinds) if seen.count(Kind.NUMBER) > seen.count(Kind.WORD)]
    if is_usual_name(row[0]) and row[0] not in columns[0] and all(cell.isdecimal() for cell in row[1:]):
        return len(set(row)) == len(row)
    words = [j for j in numeric if kinds[j] is Kind.WORD]
    numbers = [j for j in numeric if kinds[j] is Kind.NUMBER]
    if words and len(words) >= len(numbers):
        return True
    names = np.array([value_of(row[j]) for j in numbers])
    if len(numbers) < 2 or len(set(names)) < len(names) or any(kinds[j] is Kind.GAP for j in numeric if j):
        return False
    # The names would be numbers: years, wavelengths, product codes.
    first_is_label = Kind.GAP not in column_kinds[0] and len(set(columns[0])) == len(below)
    first_is_label &= not any(value_of(cell) % 1 > 0 for cell in columns[0])
    if first_is_label and (not row[0] or words == [0] or is_usual_name(row[0])):
        return True
    body = np.array([[value_of(cell) for cell in columns[j]] for j in numbers]).T
    return _stand_apart(names, body)


def _stand_apart(names: np.ndarray, body: np.ndarray) -> bool:
    """Whether a row of distinct numbers is too orderly, or too far from the rest, to be data."""
    values = body[np.isfinite(body)]
    if not values.size or not np.isfinite(names).all():
        return False
    steps = np.diff(names)
    whole = bool((names % 1 == 0).all())
    ordered = bool((steps > 0).all() or (steps < 0).all())
    far = np.mean((names < values.min()) | (names > values.max())) > 0.5
    if whole and ordered and _YEARS[0] <= names.min() and names.max() <= _YEARS[1] and np.ptp(steps) == 0:
        return len(names) > 2 or bool(far)
    if len(names) >= 8 and ordered and np.mean((np.diff(body) * steps[0] > 0).all(axis=1)) < 0.1:
        return True
    if whole and far and len(names) > 2 and len(body) >= 5:
        return True
    # 0,1,2 heads a table that pandas wrote, but is as likely the first line of a long table or an edge list.
    counted = len(names) > 2 and names[0] in (0, 1) and bool((steps == 1).all())
    could_be_long = (body[:, :2] % 1 == 0).all()
    could_be_ratings = (values % 1 == 0).all() and values.min() <= names[0] and names[-1] <= values.max()
    return counted and (len(names) > 5 or not (could_be_long or could_be_ratings))
