"""The observed cells of any file, in a form that the jobs take, and the way back to a file."""

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd
import scipy.sparse

from .. import _io
from .._data._roles import Role, roles_of
from .._memory import require_memory
from .._warnings import warn
from ._messages import naming_lines
from ._summary import Summary

_BYTES_PER_FILLED_CELL = 24  # the matrix, and its copies on the way to a file
_SIZE_WORTH_SAYING = 1_000_000  # bytes
_OTHER_LAYOUTS = (
    "If each line is one basket of items, pass --layout baskets. If the file is a crosstab, with a line for "
    "each user and a column for each item, pass --layout wide."
)


@dataclass(frozen=True)
class Observations:
    """`data` is an array, a wide frame of floats or (rows, cols, values)."""

    source: _io.Table | _io.Array
    data: Any
    shape: tuple[int, ...]
    form: str
    wide: _io.Wide | None = None
    weights: np.ndarray | None = None  # from a long table's own column

    @property
    def is_long(self) -> bool:
        return isinstance(self.source, _io.Table) and self.wide is None

    @property
    def is_listed(self) -> bool:
        """Whether the file lists its cells, as a long table or a sparse matrix does."""
        return isinstance(self.data, tuple) or scipy.sparse.issparse(self.data)

    @property
    def names(self) -> set[str]:
        """Those of a wide table's columns of data, which are data in the files beside it too."""
        return set(self.wide.frame.columns) if self.wide and self.wide.table.dialect.header else set()

    def for_fit(self, data: Any, name: str = "") -> Any:
        """The data, or what the file `name` says about its rows, under the labels that a model may keep."""
        return self.wide.for_fit(data, name) if self.wide and isinstance(data, pd.DataFrame) else data

    def naming_lines(self, weights: str | None = None) -> contextlib.AbstractContextManager[None]:
        is_crosstab = self.wide is not None and self.is_listed
        has_lines = isinstance(self.source, _io.Table) and not is_crosstab
        return naming_lines(self.source.name, self.source if has_lines else None, weights)

    def summary(self) -> Summary:
        """The first lines of the command's summary."""
        read_as = self.form if isinstance(self.source, _io.Table) else None
        facts = {} if self.wide is None else {"passed_through": self.wide.passed_through}
        return Summary.of_file(self.source.name, self.source.form, read_as, **facts)

    def announce(self, path: str) -> None:
        """Refuse a filled matrix that cannot be written, and give the size of one that outgrows its file."""
        _io.check_table_path(path, self.shape)
        cells = f"all {self.shape[0]:,} x {self.shape[1]:,} cells"
        instead = "Pass --model instead of -o, then use bmfast predict or bmfast recommend"
        require_memory(_BYTES_PER_FILLED_CELL * math.prod(self.shape), f"Writing {cells}", f"{instead}.")
        size = _io.written_size(path, self.shape)
        if size >= _SIZE_WORTH_SAYING and self.is_listed:
            amount = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
            target = "Standard output" if path == "-" else path
            click.echo(
                f"{target} will hold {cells}, about {amount}. {instead}, if you need only some.", err=True
            )

    def write(self, path: str, filled: Any) -> None:
        """Write the filled matrix: a wide table or an array as it came, a long table as a wide one."""
        if self.wide is not None:
            # A job may return further columns after the table's own.
            self.wide.write(path, pd.DataFrame(filled).iloc[:, : self.shape[1]].to_numpy(dtype=float))
        elif isinstance(self.source, _io.Array) or _io.holds_array(path):
            _io.write_matrix(path, np.asarray(filled, dtype=float))
        else:
            frame = filled.reset_index(names=filled.index.name or "row", allow_duplicates=True)
            _io.write_table(path, frame, _io.Dialect(self.source.dialect.separator))


def observations(
    source: _io.Table | _io.Array,
    layout: str | None = None,
    columns: Sequence[str] = (),
    labels: Sequence[str] = (),
    weights: str | None = None,
    expected: Collection[str] = (),
) -> Observations:
    """Understand a file as a long table, a wide one or an array.

    Only a long table has a column of `weights`. In a wide one, columns with `expected` names are data.
    """
    if isinstance(source, _io.Array):
        if columns or labels or layout == "long":
            raise ValueError(
                f"{source.name} is the matrix itself. Leave out --columns, --labels and --layout."
            )
        return Observations(source, _from_array(source), source.values.shape, source.form)
    if labels and layout == "long":
        raise ValueError("--labels is for a wide table. Pick a long table's three columns with --columns.")
    if layout is None and (labels or source.has_span(columns)):
        layout = "wide"
    if layout is None and len(columns) not in (0, 3):
        raise ValueError(
            "--columns takes a long table's row, column and value. "
            "To pick the data of a wide table by name, add --layout wide."
        )
    layout = layout or ("long" if columns else _io.guess_layout(source))
    if layout == "wide":
        wide = _io.as_wide(source, labels, columns, expected)
        return Observations(source, wide.frame, wide.frame.shape, wide.form, wide)
    long = _io.as_long(source, columns, weights)
    shape = len(long.rows.cat.categories), len(long.cols.cat.categories)
    triples = long.rows, long.cols, long.values
    return Observations(source.released(), triples, shape, long.form, weights=long.weights)


def events(
    path: str,
    reading: _io.ReadOptions,
    layout: str | None = None,
    columns: Sequence[str] = (),
    names: Sequence[str] = (),
) -> Observations:
    """The events of any file: a DataFrame of two or three columns, a tuple of three, or a sparse matrix."""
    with _naming_layouts(layout is None and not columns):
        source = _io.read_baskets(path, reading) if layout == "baskets" else _io.read(path, reading)
    if isinstance(source, _io.Array):
        if not scipy.sparse.issparse(source.values):
            raise ValueError(f"{source.name} is a dense array. Give a table of events, or a sparse matrix.")
        return observations(source, columns=columns)
    if layout == "wide":
        # Items may be called anything, so all but the column that labels the users are data.
        roles = roles_of(source.preview)
        users = roles.index(Role.LABEL) if Role.LABEL in roles else 0
        names = [name for j, name in enumerate(source.columns) if name and j != users]
        wide = _io.as_wide(source, columns=columns, expected=names)
        amounts, items = wide.frame.fillna(0).to_numpy(), wide.frame.columns
        if _io.adds_up(amounts[:, -1], amounts[:, :-1].T):
            warn(f"{source.name}, column {items[-1]} is left out, as the other columns add up to it.")
            amounts, items = amounts[:, :-1], items[:-1]
        rows, cols = np.nonzero(amounts)
        sides = (
            pd.Series(pd.Categorical.from_codes(codes, labels), name=labels.name)
            for codes, labels in ((rows, wide.frame.index), (cols, items))
        )
        return Observations(source, (*sides, amounts[rows, cols]), amounts.shape, wide.form, wide)
    with _naming_layouts(layout is None and not columns):
        positions = _io.event_columns(source, columns, names)
    frame, form = _io.as_events(source, positions)
    return Observations(source.released(), frame, frame.shape, form)


def refuse_single_events(seen: Observations) -> None:
    """A table with one line for each user is no log, and says nothing of which items go together."""
    if isinstance(seen.data, pd.DataFrame) and len(seen.data) > 1 and seen.data.iloc[:, 0].is_unique:
        raise ValueError(
            f"{seen.source.name} has one line for each user, so no two items go together. It was read as: "
            f"{seen.form}. If a cell lists several items, give each its own line. {_OTHER_LAYOUTS}"
        )


@contextlib.contextmanager
def _naming_layouts(is_undecided: bool) -> Iterator[None]:
    """A file whose lines or columns do not fit a log may be in another form, if no option has named one."""
    try:
        yield
    except _io.WrongShape as error:
        raise ValueError(f"{error} {_OTHER_LAYOUTS}" if is_undecided else error) from None


def _from_array(source: _io.Array) -> Any:
    """A matrix whose rows and columns go by the numbers that its file gives them."""
    matrix = source.matrix()
    if source.first_index == 0:
        return matrix
    rows, cols = (pd.RangeIndex(1, side + 1) for side in matrix.shape)
    if not scipy.sparse.issparse(matrix):
        return pd.DataFrame(matrix, rows, cols)
    return (
        pd.Categorical.from_codes(matrix.row, rows),
        pd.Categorical.from_codes(matrix.col, cols),
        matrix.data,
    )
