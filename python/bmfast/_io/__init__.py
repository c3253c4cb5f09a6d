"""The one reader and the one writer of users' files.

`read` gives a `Table` (delimited text, Excel, Parquet, Feather, Stata) or an `Array` (.npy, .npz, Matrix
Market). A table keeps its cells as typed until a job says which columns are labels and which are numbers:

    table = read_table(path, options)
    records = table.select(labels=[0, 1], numbers=[2])    # a long table or an edge list
    long = as_long(table)                                 # the same, finding the three columns itself
    wide = as_wide(table)                                 # text columns beside a block of numbers

Every fault in a file is a ValueError that names the file and the line.
"""

from ._arrays import Array
from ._bytes import split_part
from ._events import as_events
from ._labels import in_order, warn_of_lookalikes
from ._layout import guess_layout, pair_columns, used_columns
from ._long import Long, as_long
from ._options import ReadOptions
from ._read import read, read_table
from ._table import Dialect, NoRows, Records, Table
from ._wide import Wide, as_wide
from ._write import (
    check_table_path,
    holds_text,
    keeps_types,
    write_matrix,
    write_table,
    write_wide,
    written_size,
)

__all__ = [
    "Array",
    "Dialect",
    "Long",
    "NoRows",
    "ReadOptions",
    "Records",
    "Table",
    "Wide",
    "as_events",
    "as_long",
    "as_wide",
    "check_table_path",
    "guess_layout",
    "holds_text",
    "in_order",
    "keeps_types",
    "pair_columns",
    "read",
    "read_table",
    "split_part",
    "used_columns",
    "warn_of_lookalikes",
    "write_matrix",
    "write_table",
    "write_wide",
    "written_size",
]
