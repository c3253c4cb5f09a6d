"""Tables that list cells: a long table, a log of events, and baskets."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data import _long
from .._warnings import warn
from ._body import split_lines
from ._bytes import read_bytes
from ._cells import Kind, kind_of
from ._table import Dialect, NoRows, ReadOptions, Table, WrongShape, listed, sample_rows

_MOST_COLUMNS_REJUDGED = 6
_FEWEST_NUMBERED = 3  # labels, which show that a column's labels are numbers
# The curled quotes and the dashes that a word processor puts in.
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@dataclass(frozen=True)
class Long:
    """A table read as observations. The labels are categorical Series, named as their columns are."""

    rows: pd.Series
    cols: pd.Series
    values: np.ndarray  # NaN for a gap
    weights: np.ndarray | None
    form: str  # how the columns were understood, for the summary


def guess_layout(table: Table) -> str:
    """Either "long" or "wide", or an error that asks which."""
    preview = table.preview
    layout = _long.guess_layout(preview)
    # A sample of a large table may not show that its labels recur.
    could_differ = len(preview) < len(table) and preview.shape[1] <= _MOST_COLUMNS_REJUDGED
    if layout != "long" and could_differ and preview.iloc[:, 0].is_unique:
        layout = _long.guess_layout(table.frame()[0].set_axis(preview.columns, axis=1))
    if layout is None:
        raise ValueError(
            f"{table.name} could be a long table, with a row label, a column label and a value on each line, "
            "or a wide one, with a row of the matrix on each. Pass --layout long or --layout wide."
        )
    return layout


def as_long(table: Table, columns: Sequence[str] = (), weights: str | None = None) -> Long:
    """Read the three columns named, or else the likeliest three, and perhaps one of weights."""
    weighting = [] if weights is None else [table.position(weights)]
    positions = chosen(table, columns, "ROW,COLUMN,VALUE", 3) or _long.long_columns(table.preview, weighting)
    if positions is None:
        raise ValueError(
            f"{table.name} has too few columns for a long table, which needs a row, a column and a value. "
            "For a list of pairs, use bmfast interactions."
        )
    records = table.select(positions[:2], positions[2:] + weighting)
    labels, values = _label_columns(table, positions, records.labels), records.numbers[:, 0]
    if table.options.header is None and not table.dialect.header:
        _warn_of_size_line(table, labels, values)
    roles = zip(("rows", "columns", "values", "weights"), positions + weighting, strict=False)
    form = ", ".join(["long table", *(f"{role} from {table.called(j)}" for role, j in roles)])
    return Long(labels[0], labels[1], values, records.numbers[:, 1] if weighting else None, form)


def pair_columns(table: Table, columns: Sequence[str] = (), names: Sequence[str] = ()) -> list[int]:
    """The row and column columns: those chosen, those called `names`, or else the likeliest two."""
    expected = _called(table, names)
    pair = chosen(table, columns, "ROW,COLUMN", 2) or expected[:2] or _long.pair_columns(table.preview)
    if pair is None:
        raise ValueError(f"{table.name} has one column, but each line needs a row label and a column label.")
    return pair


def event_columns(table: Table, columns: Sequence[str] = (), names: Sequence[str] = ()) -> list[int]:
    """A log's user, item and perhaps amount: those chosen, those called `names`, or else the likeliest."""
    if positions := chosen(table, columns, "USER,ITEM[,AMOUNT]", 2, 3) or _called(table, names):
        return positions
    named = table.preview if table.dialect.header else table.preview.rename(columns=lambda j: j + 1)
    try:
        return _long.log_columns(named, how="--columns USER,ITEM or --columns USER,ITEM,AMOUNT")
    except ValueError as error:
        raise WrongShape(f"{table.name}: {error}") from None


def as_events(table: Table, positions: list[int]) -> tuple[pd.DataFrame, str]:
    """The log with these two or three columns, and how they were understood."""
    records = table.select(positions[:2], positions[2:], gaps=False)
    labels = _label_columns(table, positions, records.labels)
    if table.options.header is None and not table.dialect.header and len(positions) == 2:
        _warn_of_header(table, labels)
    found = [*labels, *records.numbers.T]
    roles = zip(("users", "items", "amounts"), positions, strict=False)
    frame = pd.DataFrame(dict(enumerate(found))).set_axis([table.called(j) for j in positions], axis=1)
    return frame, ", ".join(["events", *(f"{role} from {table.called(j)}" for role, j in roles)])


def read_baskets(path: str, options: ReadOptions) -> Table:
    """A file with one basket's items on each line, as a log. Baskets go by the numbers of their lines."""
    name, data, _ = read_bytes(path)
    lines, _ = split_lines(name, data, options)
    records = np.flatnonzero(~lines.blank())[bool(options.header) :]
    events = [(lines.numbers[record], item) for record in records for item in lines.cells(record) if item]
    if not events:
        raise NoRows(f"{name} is empty.")
    cells = np.array([(str(line), item) for line, item in events], dtype=object)
    return Table(
        name=name,
        columns=["basket", "item"],
        lines=np.array([line for line, _ in events]),
        sample=cells[sample_rows(*cells.shape)],
        fetch=lambda columns, floats=(): [cells[:, j] for j in columns],
        options=options,
        dialect=Dialect(),
        form="one basket on each line",
    )


def chosen(table: Table, columns: Sequence[str], meaning: str, *counts: int) -> list[int]:
    """The columns that --columns names, if it names any."""
    positions = [table.position(column) for column in columns]
    if columns and (len(set(positions)) < len(positions) or len(positions) not in counts):
        raise ValueError(f"--columns takes different columns as {meaning}, from {listed(table.columns)}.")
    return positions


def _called(table: Table, names: Sequence[str]) -> list[int]:
    """The columns with the names that a model expects, if the table has the first two."""
    found = [table.find(name) for name in names]
    has_pair = table.dialect.header and len(set(found[:2]) - {None}) == 2
    return [j for j in found if j is not None] if has_pair else []


def in_order(labels: Iterable[str]) -> pd.Index:
    """Distinct labels, sorted so that the order of lines does not matter. 9 comes before 10."""
    names = sorted(labels)
    if "".join(names).isdecimal():
        names.sort(key=len)
    return pd.Index(names, dtype=object)


def spelt_once(labels: Collection[str], among: Collection[str] | None = None) -> list[str]:
    """The labels, with 20.0 as 20 if that is `among` them: pandas writes it so beside a gap."""
    known = set(labels) if among is None else among
    wholes = (label.removesuffix(".0") for label in labels)
    return [
        whole if whole.isdecimal() and whole in known else label
        for label, whole in zip(labels, wholes, strict=True)
    ]


def warn_of_lookalikes(table: Table, *columns: pd.Categorical) -> None:
    """Labels stay as typed, so Heat and heat are two. That is more often a slip than meant."""
    names = [name for column in columns for name in column.categories.tolist()]
    if (joined := "".join(names)).isascii() and joined.isdecimal():
        return
    seen: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().translate(_PLAIN_PUNCTUATION)
        key = " ".join(plain.split()).removesuffix(".0").rstrip(".")
        if (earlier := seen.setdefault(key, name)) != name:
            firsts = {
                label: int(np.argmax(np.any([column == label for column in columns], axis=0)))
                for label in (earlier, name)
            }
            one, other = sorted(firsts, key=firsts.__getitem__)
            place = table.place(*sorted(set(firsts.values())))
            warn(f"{place}: {one!r} and {other!r} are taken as two labels. Are they one?")
            return


def _label_columns(table: Table, positions: Sequence[int], read: Sequence[pd.Categorical]) -> list[pd.Series]:
    """The labels that were read from these columns, named and with their categories in order."""
    labels = []
    for j, typed in zip(positions, read, strict=False):
        names = spelt_once(typed.categories.tolist())
        _refuse_gaps_among_numbers(table, j, typed, names)
        categories = in_order(set(names))
        places = categories.get_indexer(names).astype(typed.codes.dtype)
        ordered = pd.Categorical.from_codes(places[typed.codes], categories)
        warn_of_lookalikes(table, ordered)
        labels.append(pd.Series(ordered, name=table.columns[j] if table.dialect.header else None))
    return labels


def _refuse_gaps_among_numbers(table: Table, column: int, labels: pd.Categorical, names: list[str]) -> None:
    """Among numbered labels, NA is no one, and would make one user of all who are unknown."""
    words = [name for name in names if not name.removesuffix(".0").isdecimal()]
    if words and len(names) - len(words) >= _FEWEST_NUMBERED and all(kind_of(w) is Kind.GAP for w in words):
        raise ValueError(
            f"{table.place(int(np.argmax(labels == words[0])))}, {table.called(column)}: the label is "
            f"{words[0]!r}, but the others are numbers. Fill it in, or rename it if it is a label."
        )


def _warn_of_size_line(table: Table, labels: list[pd.Series], values: np.ndarray) -> None:
    """A Matrix Market file that has lost its banner opens with its numbers of rows, columns and entries."""
    is_last = all(side.iloc[0].isdecimal() and side.iloc[0] == side.cat.categories[-1] for side in labels)
    if is_last and values[0] == len(values) - 1:
        warn(
            f"{table.place(0)} is read as an observation, but may be the numbers of rows, columns and "
            "entries. If so, start it with #. If not, pass --no-header."
        )


def _warn_of_header(table: Table, labels: list[pd.Series]) -> None:
    """Above two columns of text, nothing sets names apart but that they never recur."""
    if all((side == side.iloc[0]).sum() == 1 and 2 * side.nunique() < len(side) for side in labels):
        warn(f"{table.place(0)} is read as an event. If it names the columns, pass --header.")
