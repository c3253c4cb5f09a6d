"""A file of numbers, categories and text as the table that `bm.impute` takes, and the way back to a file."""

import dataclasses
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from .. import _io
from .._io._cells import Kind, kind_of, value_of
from .._jobs.impute import Imputation
from .._warnings import warn

# What is a gap among numbers, but among words is a level: no exercise, or a sign.
_LEVEL_WORDS = ("none", "-")
_SPELT_AS_TEXT = re.compile(r"0\d+|true|false", re.IGNORECASE)
_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Mixed:
    """`text` has the columns of `frame` that were read as text, as the file spells them."""

    source: _io.Table | _io.Array
    frame: pd.DataFrame
    text: dict[int, pd.Categorical]
    decimal: str = "."

    def write(self, path: str, filled: pd.DataFrame) -> None:
        """Write the table with these fills. Every other cell stays as it was."""
        source = self.source
        if isinstance(source, _io.Array):
            return _io.write_matrix(path, filled.to_numpy(dtype=float))
        dialect = dataclasses.replace(source.dialect, decimal=self.decimal)
        is_new = self.frame.isna().to_numpy() & filled.notna().to_numpy()
        if source.typed is None and _io.holds_text(path):
            return self._write_text(path, source, filled, is_new, dialect)
        columns = {j: filled.iloc[:, j].array for j in range(filled.shape[1])}
        for j, cells in enumerate(source.typed or ()):
            if not is_new[:, j].any():
                columns[j] = cells
            elif _is_double(cells) and j not in self.text:
                columns[j] = columns[j].to_numpy(dtype=float, na_value=np.nan)
        return _io.write_table(path, pd.DataFrame(columns).set_axis(source.columns, axis=1), dialect)

    def _write_text(
        self, path: str, table: _io.Table, filled: pd.DataFrame, is_new: np.ndarray, dialect: _io.Dialect
    ) -> None:
        # Whole numbers are written as text, which gives them no decimal mark.
        whole = [j for j, dtype in enumerate(filled.dtypes) if dtype.kind == "i" and j not in self.text]
        text = self.text | dict(zip(whole, table.select(whole, blank_labels=True).labels, strict=True))
        for j, cells in text.items():
            spelt = np.array(cells, dtype=object)
            spelt[is_new[:, j]] = [str(fill) for fill in filled.iloc[:, j][is_new[:, j]]]
            text[j] = spelt
        positions = [j for j in range(filled.shape[1]) if j not in text]
        wide = _io.Wide(
            table, self.frame.iloc[:, positions].astype(float), positions, text, dialect, table.form
        )
        _io.write_wide(path, wide, filled.iloc[:, positions].to_numpy(dtype=float))


def mixed(source: _io.Table | _io.Array, reading: _io.ReadOptions, as_text: Collection[str] = ()) -> Mixed:
    """Understand a file as one row for each case. The columns called `as_text` are not read as numbers."""
    if isinstance(source, _io.Array):
        if scipy.sparse.issparse(source.values):
            raise ValueError(f"{source.name} is a sparse matrix, not a table with gaps. Use bmfast complete.")
        frame = pd.DataFrame(source.matrix(reading.missing))
        return Mixed(source, frame.set_axis(names_of(source), axis=1), {})
    names, typed = names_of(source), source.typed or []
    columns = {
        j: _masked(cells, reading)
        for j, cells in enumerate(typed)
        if not (_is_double(cells) or _holds_text(cells))
    }
    rest = [j for j in range(len(names)) if j not in columns]
    words = [j for j in rest if names[j] in as_text or _is_text(source, j)]
    numbers = sorted(set(rest) - set(words))
    try:
        records = source.select(words, numbers, blank_labels=True)
    except ValueError as error:
        raise ValueError(f"{error} A column of labels goes in --categorical or --exclude.") from None
    text = dict(zip(words, records.labels, strict=True))
    columns |= {j: _levels(source, j, cells) for j, cells in text.items()}
    for j, cells in text.items():
        if 2 * len(cells.categories) <= len(cells):  # levels, not names or free text
            _io.warn_of_lookalikes(source, pd.Categorical(columns[j]))
    for j, values in zip(numbers, records.numbers.T, strict=True):
        gaps = np.isnan(values)
        known = np.where(gaps, 0.0, values)
        is_whole = not gaps.all() and ((known == np.rint(known)) & (np.abs(known) < _LARGEST_EXACT)).all()
        columns[j] = pd.arrays.IntegerArray(known.astype(np.int64), gaps) if is_whole else values
    frame = pd.DataFrame({j: columns[j] for j in range(len(names))}).set_axis(names, axis=1)
    return Mixed(source, frame, text, records.decimal)


def fill_new_rows(
    fit: Imputation, source: _io.Table | _io.Array, reading: _io.ReadOptions, path: str
) -> None:
    """Write a file's rows, filled by a saved model. Each column is read as the model's own table has it."""
    known, names = {str(label): cells for label, cells in fit.table.items()}, names_of(source)
    by_position = (isinstance(source, _io.Array) or not source.dialect.header) and len(known) == len(names)
    fitted = list(known.values()) if by_position else [known.get(name) for name in names]
    held = [
        "string" if cells is None else pd.api.types.infer_dtype(np.array(cells.dropna())) for cells in fitted
    ]
    table = mixed(source, reading, {name for name, kind in zip(names, held, strict=True) if kind == "string"})
    columns = []
    for j, (name, cells) in enumerate(table.frame.items()):
        if held[j] == "floating" and cells.dtype.kind == "i":
            cells = cells.astype(float)
        elif held[j] == "boolean" and j in table.text:
            cells = cells.map(value_of, na_action="ignore").astype("boolean")
        elif j in table.text and (own := fitted[j]) is not None and own.isin(["NA"]).any():
            cells = cells.mask(table.text[j] == "NA", "NA")  # the model knows it as a level
        columns.append(cells.rename(name if (own := fitted[j]) is None else own.name))
    table.write(path, fit.filled(pd.concat(columns, axis=1)))


def names_of(source: _io.Table | _io.Array) -> list[str]:
    if isinstance(source, _io.Array):
        return [f"column {j + 1}" for j in range(source.values.shape[-1])]
    return [source.called(j) for j in range(len(source.columns))]


def _is_text(table: _io.Table, column: int) -> bool:
    """Words, True and False, codes with zeros in front, and what the file itself declares to be text."""
    if table.typed is not None and isinstance(table.typed[column].dtype, pd.StringDtype):
        return True
    profile = table.profiles[column]
    return profile.text or (profile.whole and any(map(_SPELT_AS_TEXT.fullmatch, profile.cells)))


def _is_double(cells: Any) -> bool:
    """Such a column is read like text's numbers, since sheets and pandas keep whole numbers with gaps so."""
    return str(cells.dtype) == "float64"


def _holds_text(cells: Any) -> bool:
    return not isinstance(cells, pd.Categorical) and cells.dtype.kind in "OU" and str in map(type, cells)


def _masked(cells: Any, reading: _io.ReadOptions) -> Any:
    """A typed column, with gaps for the user's codes."""
    column = pd.Series(cells)
    if not reading.missing:
        return column
    coded = column.isin([*reading.missing, *map(value_of, reading.missing)]) & column.notna()
    return (
        (column.convert_dtypes() if column.dtype.kind in "biu" else column).mask(coded)
        if coded.any()
        else column
    )


def _levels(table: _io.Table, column: int, cells: pd.Categorical) -> pd.Series:
    """Text with None for its gaps."""
    levels = np.array(cells.categories, dtype=object)
    is_gap = np.array([kind_of(level) is Kind.GAP and level.lower() not in _LEVEL_WORDS for level in levels])
    if "NA" in levels and "NA" not in table.options.missing and _na_is_a_code(table, column, levels, is_gap):
        is_gap &= levels != "NA"
    levels[is_gap | np.isin(levels, list(table.options.missing))] = None
    return pd.Series(levels[cells.codes], dtype=object)


def _na_is_a_code(table: _io.Table, column: int, levels: np.ndarray, is_gap: np.ndarray) -> bool:
    """Among codes of two capitals it is Namibia or North America, unless the file marks its gaps so."""
    if is_gap.all() or not all(re.fullmatch("[A-Z]{2}", level) for level in levels[~is_gap]):
        return False
    if "" in levels:
        return True
    if any("NA" in profile.cells for profile in table.profiles if profile.numbers):
        return False
    warn(f"{table.name}, {table.called(column)}: NA is read as a code. If it is a gap, pass --missing NA.")
    return True
