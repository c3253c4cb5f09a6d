"""The observed cells of any file, in a form that `bm.complete` takes, and the way back to a file."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from .. import _io
from .._data._errors import ObservationError


@dataclass(frozen=True)
class Observations:
    """`data` is an array, a wide frame of floats or (rows, cols, values)."""

    source: _io.Table | _io.Array
    data: Any
    shape: tuple[int, ...]
    form: str
    wide: _io.Wide | None = None

    @contextlib.contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Put the file and its lines before a job's complaint about particular observations."""
        try:
            yield
        except ObservationError as error:
            source = self.source
            place = source.place(*error.positions) if isinstance(source, _io.Table) else source.name
            raise error.at(place) from None

    def write(self, path: str, filled: Any) -> None:
        """Write the filled matrix: a wide table or an array as it came, a long table as a wide one."""
        values = np.asarray(filled, dtype=float)
        if self.wide is not None:
            _io.write_wide(path, self.wide, values)
        elif isinstance(self.source, _io.Array):
            _io.write_matrix(path, values)
        else:
            frame = filled.reset_index(names=filled.index.name or "row", allow_duplicates=True)
            _io.write_table(path, frame, _io.Dialect(self.source.dialect.separator))


def observations(
    source: _io.Table | _io.Array,
    reading: _io.ReadOptions,
    *,
    layout: str | None = None,
    columns: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> Observations:
    """Understand a file as a long table, a wide one or an array."""
    if isinstance(source, _io.Array):
        if columns or labels or layout == "long":
            raise ValueError(
                f"{source.name} is the matrix itself. Leave out --columns, --labels and --layout."
            )
        return Observations(source, _from_array(source, reading), source.values.shape, source.form)
    if (columns and (labels or layout == "wide")) or (labels and layout == "long"):
        raise ValueError(
            "--columns is for a long table and --labels for a wide one. Check them and --layout."
        )
    layout = layout or ("long" if columns else "wide" if labels else _io.guess_layout(source))
    if layout == "wide":
        wide = _io.as_wide(source, labels)
        return Observations(source, wide.frame, wide.frame.shape, wide.form, wide)
    long = _io.as_long(source, columns)
    shape = len(long.rows.cat.categories), len(long.cols.cat.categories)
    return Observations(source, (long.rows, long.cols, long.values), shape, long.form)


def _from_array(source: _io.Array, reading: _io.ReadOptions) -> Any:
    """A matrix whose rows and columns go by the numbers that its file gives them."""
    matrix = source.matrix(reading.missing)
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
