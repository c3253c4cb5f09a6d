"""The one reader and the one writer of users' files.

`read` gives a `Table` (delimited text, Excel, Parquet, Feather, Stata) or an `Array` (.npy, .npz, Matrix
Market). What a table's columns mean is decided in `_data`, as it is for a DataFrame from Python:

    table = read_table(path, options)
    long = as_long(table)                                 # a row, a column and a value on each line
    wide = as_wide(table)                                 # a block of numbers, and columns beside it
    frame = as_cases(table)                               # numbers, categories and text
    records = table.select(labels=[0, 1], numbers=[2])    # columns that the caller has chosen

Every fault in a file is a ValueError that names the file and the line.
"""

from ._arrays import Array
from ._body import adds_up
from ._bytes import split_part
from ._long import (
    Long,
    as_events,
    as_long,
    event_columns,
    guess_layout,
    in_order,
    pair_columns,
    read_baskets,
    spelt_once,
)
from ._read import read, read_table
from ._table import Dialect, NoRows, ReadOptions, Table, WrongShape
from ._wide import Wide, as_cases, as_wide
from ._write import (
    check_table_path,
    holds_array,
    keeps_types,
    write_filled,
    write_matrix,
    write_table,
    written_size,
)

__all__ = [
    "Array",
    "Dialect",
    "Long",
    "NoRows",
    "ReadOptions",
    "Table",
    "Wide",
    "WrongShape",
    "adds_up",
    "as_cases",
    "as_events",
    "as_long",
    "as_wide",
    "check_table_path",
    "event_columns",
    "guess_layout",
    "holds_array",
    "in_order",
    "keeps_types",
    "pair_columns",
    "read",
    "read_baskets",
    "read_table",
    "spelt_once",
    "split_part",
    "write_filled",
    "write_matrix",
    "write_table",
    "written_size",
]
