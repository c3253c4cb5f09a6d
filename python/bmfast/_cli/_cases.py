"""A file of numbers, categories and text as the table that `bm.impute` takes, and the way back to a file."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse

from .. import _io
from .._data._times import times_of
from .._jobs.impute import Imputation


@dataclass(frozen=True)
class Cases:
    """A file with one row for each case."""

    source: _io.Table | _io.Array
    frame: pd.DataFrame

    def write(self, path: str, filled: pd.DataFrame) -> None:
        """Write the table with these fills. Every other cell stays as it was."""
        if isinstance(self.source, _io.Array):
            return _io.write_matrix(path, filled.to_numpy(dtype=float))
        is_new = self.frame.isna().to_numpy() & filled.notna().to_numpy()
        _io.write_filled(
            path, self.source, self.frame, filled.set_axis(range(filled.shape[1]), axis=1), is_new
        )


def cases(source: _io.Table | _io.Array, as_text: Collection[str] = ()) -> Cases:
    """The columns called `as_text` are not read as numbers."""
    names = names_of(source)
    if isinstance(source, _io.Table):
        texts = {j for j, name in enumerate(names) if name in as_text}
        frame = _io.as_cases(source, texts, option="--categorical")
        if source.columns[0] == "" and times_of(frame.iloc[:, 0]) is not None:  # an index that pandas wrote
            frame.index = pd.Index(frame.iloc[:, 0]).rename(None)
        return Cases(source, frame)
    if scipy.sparse.issparse(source.values):
        raise ValueError(f"{source.name} is a sparse matrix, not a table with gaps. Use bmfast complete.")
    return Cases(source, pd.DataFrame(source.matrix(), columns=names))


def fill_new_rows(fit: Imputation, source: _io.Table | _io.Array, path: str) -> None:
    """Write a file's rows, filled by a saved model. A column is text if the model's own table has it so."""
    columns = fit.ensemble.columns
    known, names = {str(label): cells for label, cells in fit.table.items()}, names_of(source)
    is_unnamed = isinstance(source, _io.Array) or not source.dialect.header
    by_position = is_unnamed and len(columns.names) == len(names)
    fitted = known
    if by_position:
        pairs = zip(names, map(str, columns.names), strict=True)
        fitted = {name: known[label] for name, label in pairs if label in known}
    texts = [name for name in names if name not in fitted or _holds_text(fitted[name])]
    new = cases(source, texts)
    knows_na = {name for name in texts if name in fitted and fitted[name].isin(["NA"]).any()}
    for j, name in enumerate(names):
        if name in knows_na and isinstance(source, _io.Table):
            new.frame.isetitem(j, new.frame.iloc[:, j].mask(source.texts([j])[0] == "NA", "NA"))
    labels = [fitted[name].name if name in fitted else name for name in names]
    new.write(path, fit.filled(new.frame.set_axis(columns.names if by_position else labels, axis=1)))


def names_of(source: _io.Table | _io.Array) -> list[str]:
    if isinstance(source, _io.Array):
        return [f"column {j + 1}" for j in range(source.values.shape[-1])]
    return [source.called(j) for j in range(len(source.columns))]


def _holds_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(np.array(column.dropna())) in ("string", "empty")
