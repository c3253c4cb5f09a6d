"""Tables whose columns have types of their own: Parquet, Feather and Stata."""

import io
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .._data._columns import plain
from .._memory import require_memory
from .._objects import native
from ._cells import clean_label, texts_of
from ._table import Dialect, NoRows, ReadOptions, Table, sample_rows

_BYTES_PER_CELL = 16  # the typed column, and the floats made from it


def read_parquet(name: str, data: bytes, options: ReadOptions) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
    require_memory(
        _BYTES_PER_CELL * file.metadata.num_rows * file.metadata.num_columns, f"The table in {name}"
    )
    return _table(name, native(file.read()), options, "Parquet")


def read_feather(name: str, data: bytes, options: ReadOptions) -> Table:
    import pyarrow.feather

    return _table(name, native(pyarrow.feather.read_table(io.BytesIO(data))), options, "Feather")


def read_stata(name: str, data: bytes, options: ReadOptions) -> Table:
    """Every kind of missing value is a gap."""
    with pd.read_stata(io.BytesIO(data), iterator=True, convert_categoricals=False) as reader:
        frame, label_sets = reader.read(), reader.value_labels()
        # pandas has no public way from a column to the name of its set of labels.
        for column, label_set in zip(frame.columns, reader._lbllist, strict=True):  # noqa: SLF001
            if label_set in label_sets:
                frame[column] = _labelled(frame[column], label_sets[label_set], options)
    return _table(name, frame, options, "Stata")


def _labelled(codes: pd.Series, labels: dict[int, str], options: ReadOptions) -> Any:
    """Stata's labels as an unordered category, or the numbers if only some of them have labels."""
    gaps = [code for code, label in labels.items() if label in options.missing] + [*(options.codes or ())]
    codes = codes.mask(codes.isin(gaps))
    used = np.unique(codes.dropna()).tolist()
    if not set(used) <= labels.keys():
        return codes
    counts = Counter(labels[code] for code in used)
    names = [labels[code] if counts[labels[code]] == 1 else f"{labels[code]} ({code:.0f})" for code in used]
    return pd.Categorical(codes, used).rename_categories(names)


def _table(name: str, frame: pd.DataFrame, options: ReadOptions, form: str) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise NoRows(f"{name} has no rows of data.")
    typed = [plain(column).array for _, column in frame.items()]
    rows = sample_rows(*frame.shape)
    return Table(
        name=name,
        columns=[clean_label(str(column)) for column in frame.columns],
        lines=np.arange(1, len(frame) + 1),
        sample=np.array([list(map(clean_label, texts_of(column[rows]))) for column in typed], object).T,
        fetch=lambda columns, floats=(): [typed[j] for j in columns],
        options=options,
        dialect=Dialect(),
        form=form,
        unit="row",
        typed=typed,
    )
