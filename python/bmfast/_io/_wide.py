"""Tables with a row of the matrix, or a case, on each line. `_data._roles` says what their columns are."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._data._gap_codes import with_gaps
from .._data._labels import describe
from .._data._names import names_labels
from .._data._roles import NUMBERS, Role, declared, matrix_places, role_of, roles_of, stray_words
from .._warnings import warn
from ._cells import Kind, NotANumber, is_numeric, kind_of
from ._long import warn_of_lookalikes
from ._table import Table, listed
from ._write import write_filled

# What is a gap among numbers, but among words is a level: no exercise, or a sign.
_LEVEL_WORDS = ("none", "-")


@dataclass(frozen=True)
class Wide:
    """A table read as a matrix. Its other columns pass through to the output."""

    table: Table
    whole: pd.DataFrame  # every column
    frame: pd.DataFrame  # floats with NaN for gaps; rows and columns have distinct text labels
    positions: list[int]  # where the frame's columns stand in the table
    times: list[int]  # the other columns that hold times, apart from labels that a fit keeps
    is_labelled: bool  # whether a column labels the rows, which otherwise count from 1
    is_private: bool  # whether a fit must not keep those labels, as they are neither first nor asked for
    form: str  # how the columns were understood, for the summary

    @property
    def passed_through(self) -> list[str]:
        """The names of the columns that are not in the matrix."""
        return [self.table.called(j) for j in sorted(set(range(self.whole.shape[1])) - set(self.positions))]

    def with_times(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The matrix followed by the columns of times, from which a job learns the order of the rows."""
        times = self.whole.iloc[:, self.times].set_axis(frame.index)
        return declared(pd.concat([frame, times], axis=1), times.columns) if self.times else frame

    def for_fit(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        """A table about these rows, from the file `name`, under the row labels that a model may keep."""
        if not self.is_private:
            return frame
        rows = self.frame.index.get_indexer(frame.index)
        if len(unknown := frame.index[rows < 0]):
            warn(f"{self.table.name} lacks {describe('row', unknown)} of {name}: left unused.")
        return frame[rows >= 0].set_axis(_numbered(len(self.frame))[rows[rows >= 0]])

    def write(self, path: str, values: np.ndarray) -> None:
        """Write the table with these numbers in place of the matrix."""
        filled = pd.DataFrame(values, columns=self.positions, copy=False)
        write_filled(path, self.table, self.whole, filled, values != self.frame.to_numpy())


def as_wide(
    table: Table, labels: Sequence[str] = (), columns: Sequence[str] = (), expected: Collection[str] = ()
) -> Wide:
    """Split a table into a matrix and the rest.

    The matrix has the `columns` that are picked, or else those that hold numbers or have an `expected` name,
    but never those in `labels`. Rows are labelled by the first other column with no repeat and no gap.
    """
    chosen, picked = table.positions(labels), set(table.positions(columns))
    everything = range(len(table.columns))
    whole, faults = table.frame(as_text={*chosen, *(j for j in everything if picked and j not in picked)})
    roles, strays = roles_of(whole), {}
    if not picked:
        picked = {
            *matrix_places(whole, roles).tolist(),
            *(j for j in everything if table.columns[j] in expected),
        }
        known = with_gaps(whole, table.options.missing, also=faults) if faults else whole
        strays = stray_words(known, roles, picked)
        # Where a line can be named, a stray word is an error, unless its column may well be a note.
        picked |= {j for j in strays if j in faults or min(picked, default=0) < j < max(picked, default=0)}
    positions = sorted(picked - set(chosen))
    table.refuse({j: faults[j] for j in positions if j in faults}, "--labels")
    names = _distinct_names(table, positions)
    others = sorted(set(everything) - set(positions))
    key, index = _row_labels(table, whole, [*chosen, *(j for j in others if roles[j] not in NUMBERS)])
    for j in sorted(strays.keys() - {*positions, *chosen, key}):
        warn(
            f"{table.name}, column {table.columns[j] or j + 1} is passed through as text, since it has cells "
            f"such as {strays[j]!r}. If it is data, keep the numbers alone. If not, name it in --labels."
        )
    passed = list(itertools.compress(others, whole.iloc[:, others].notna().any()))
    label = key if key in (*chosen, min(passed + positions)) else None
    form = "rows numbered from 1" if label is None else f"rows labelled by {table.called(label)}"
    if called := [table.called(j) for j in passed if j != label]:
        form += f", passing through {listed(called)}"
    data = whole.iloc[:, positions]
    is_parsed = all(dtype.kind in "biuf" for dtype in data.dtypes)
    numbers = data.to_numpy(float, na_value=np.nan) if is_parsed else table.select((), positions).numbers
    frame = declared(pd.DataFrame(numbers, index=index, columns=names, copy=False))
    times = [j for j in others if roles[j] is Role.TIME and j != label and table.columns[j] not in names]
    return Wide(table, whole, frame, positions, times, key is not None, key != label, f"wide table, {form}")


def as_cases(table: Table, as_text: Collection[int] = (), *, option: str | None = None) -> pd.DataFrame:
    """A table of numbers, categories and text, as it would come from Python, with None for gaps in text.

    With the `option` that makes a column text, a stray word among numbers is refused. Digits that the file
    declares to be text stay so.
    """
    texts = (j for j, cells in enumerate(table.typed or ()) if pd.api.types.infer_dtype(cells) == "string")
    frame, faults = table.frame({*as_text, *(j for j in texts if "".join(table.sample[:, j]).isdecimal())})
    for j, fault in list(faults.items()):
        role = role_of(frame.iloc[:, j])
        is_scale = isinstance(fault, NotANumber) and role is Role.CATEGORY  # such as 0, 1 and 2+
        is_text = is_scale or (fault.is_word and (option is None or role not in NUMBERS))
        if is_text or names_labels(table.columns[j]):
            del faults[j]
    table.refuse(faults, option)
    for j, dtype in enumerate(frame.dtypes):
        if dtype == np.dtype(object) and pd.api.types.infer_dtype(frame.iloc[:, j]) == "string":
            frame.isetitem(j, _with_gaps(table, j, frame.iloc[:, j]))
    return frame.set_axis([table.called(j) for j in range(frame.shape[1])], axis=1)


def _distinct_names(table: Table, positions: list[int]) -> list[str]:
    if not positions:
        raise ValueError(
            f"{table.name} has no column of numbers but for identifiers, codes and times. It was read as: "
            f"{table.form}. Pick the data with --columns, or for a list of pairs use bmfast interactions."
        )
    names = [table.columns[j] or f"column {j + 1}" for j in positions]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{table.name} has more than one column named {listed(repeated)}. "
            "Rename them, or pass --no-header if the first line is data."
        )
    return names


def _row_labels(table: Table, whole: pd.DataFrame, candidates: list[int]) -> tuple[int | None, pd.Index]:
    """The first of these columns that has no repeat and no gap, and its labels as typed."""
    candidates = [j for j in candidates if len(set(table.sample[:, j]) - {""}) == len(table.sample)]
    for j in candidates:
        is_text = table.typed is None and whole.dtypes.iloc[j] == np.dtype(object)
        typed = whole.iloc[:, j].fillna("") if is_text else table.select([j], blank_labels=True).labels[0]
        labels = pd.unique(np.asarray(typed))
        if len(labels) == len(table) and "" not in labels:
            return j, pd.Index(labels, dtype=object, name=table.columns[j] if table.dialect.header else None)
    return None, _numbered(len(table))


def _numbered(count: int) -> pd.Index:
    return pd.Index([str(row + 1) for row in range(count)])


def _with_gaps(table: Table, column: int, text: pd.Series) -> pd.Series:
    """A column of text with None for the words that stand for a gap."""
    levels = set(text.dropna().unique())
    gaps = {level for level in levels if kind_of(level) is Kind.GAP and level.lower() not in _LEVEL_WORDS}
    if (
        "NA" in gaps
        and "NA" not in table.options.missing
        and _na_is_a_code(table, column, text, levels - gaps)
    ):
        gaps.remove("NA")
    text = text.mask(text.isin([*gaps, *table.options.missing]), None)
    if 2 * len(levels) <= len(text):  # levels, not names or free text
        warn_of_lookalikes(table, pd.Categorical(text, text.dropna().unique()))
    return text


def _na_is_a_code(table: Table, column: int, text: pd.Series, levels: set[str]) -> bool:
    """Among codes of two capitals it is Namibia or North America, unless the file marks its gaps so."""
    if not levels or not all(re.fullmatch("[A-Z]{2}", level) for level in levels):
        return False
    if text.hasnans:
        return True
    if any("NA" in cells and is_numeric(cells) for cells in table.sample.T):
        return False
    warn(f"{table.name}, {table.called(column)}: NA is read as a code. If it is a gap, pass --missing NA.")
    return True
