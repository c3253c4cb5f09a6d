"""Tables whose columns have types of their own: Parquet, Feather and Stata."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._memory import require_memory
from ._cells import clean_label, texts_of
from ._options import ReadOptions
from ._table import Dialect, NoRows, Table, sample_rows

_BYTES_PER_CELL = 16  # the typed column, and the floats made from it


def read_parquet(name: str, data: bytes, options: ReadOptions) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
    require_memory(
        _BYTES_PER_CELL * file.metadata.num_rows * file.metadata.num_columns, f"The table in {name}"
    )
    return _table(name, _from_arrow(file.read()), options, "Parquet")


def read_feather(name: str, data: bytes, options: ReadOptions) -> Table:
    import pyarrow.feather

    return _table(name, _from_arrow(pyarrow.feather.read_table(io.BytesIO(data))), options, "Feather")


def read_stata(name: str, data: bytes, options: ReadOptions) -> Table:
    """A column with value labels holds those labels, and every kind of missing value is a gap."""
    return _table(name, pd.read_stata(io.BytesIO(data)), options, "Stata")


def _from_arrow(table: Any) -> pd.DataFrame:
    """Whole numbers with gaps stay whole, since they may be labels."""
    return table.to_pandas(integer_object_nulls=True, maps_as_pydicts="lossy")


def _table(name: str, frame: pd.DataFrame, options: ReadOptions, form: str) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise NoRows(f"{name} has no rows of data.")
    typed = [column.array for _, column in frame.items()]

    def fetch(columns: Sequence[int]) -> list[np.ndarray]:
        return [_raw(typed[j]) for j in columns]

    def rows(which: np.ndarray | slice = slice(None)) -> Iterator[Sequence[str]]:
        return zip(*(texts_of(_raw(column[which])) for column in typed), strict=True)

    sample = [list(map(clean_label, row)) for row in rows(sample_rows(*frame.shape))]
    columns = [clean_label(str(column)) for column in frame.columns]
    lines = np.arange(1, len(frame) + 1)
    return Table(name, columns, lines, sample, fetch, rows, options, Dialect(), form, unit="row", typed=typed)


def _raw(column: Any) -> np.ndarray:
    """A typed column for NumPy. Lists and other compound cells become text, which can be hashed."""
    if column.dtype.kind == "f":
        return column.to_numpy(dtype=float, na_value=np.nan)
    gaps = np.asarray(column.isna())
    if isinstance(column, pd.arrays.NumpyExtensionArray) and column.dtype.kind == "O":
        return np.array([None if gap else str(cell) for cell, gap in zip(column, gaps, strict=True)], object)
    return column.to_numpy(dtype=object, na_value=None) if gaps.any() else column.to_numpy()
