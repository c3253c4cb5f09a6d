"""Graphs: a Gset file, an edge list, or an adjacency matrix."""

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._warnings import warn
from ._arrays import Array, check_shape
from ._cells import Kind, kind_of
from ._options import ReadOptions
from ._read import read
from ._table import Table, listed


class Graph(NamedTuple):
    adjacency: Any
    vertices: np.ndarray  # their names in the file
    form: str


def read_graph(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Graph:
    source = read(path, options, size_line=True)
    if isinstance(source, Array):
        matrix = source.matrix()
        return Graph(matrix, np.arange(matrix.shape[0]) + source.first_index, source.form)
    ends, weight = _columns(source)
    if not weight and _opens_with_sizes(source):
        source = _without_first_row(source)
    sizes = [cells for cells in source.titles if len(cells) == 2 and all(map(str.isdecimal, cells))]
    if sizes:
        records = source.select(numbers=ends + weight, gaps=False)
        vertices, pairs = _numbered(source, records.numbers[:, :2], *map(int, sizes[-1]))
    else:
        records = source.select(ends, weight, gaps=False)
        vertices, pairs = _named(records.labels)
        if not (weight or source.dialect.header) and source.options.header is None:
            _warn_of_first_row(source, vertices, pairs)
    weights = records.numbers[:, -1] if weight else np.ones(len(source))
    once = _once(source, pairs, weights, len(vertices))
    upper = sp.coo_array((weights[once], np.sort(pairs[once], axis=1).T), shape=(len(vertices),) * 2)
    weighted = f"weights from {source.called(weight[0])}" if weight else "no weights"
    return Graph(upper, vertices, f"{'Gset' if sizes else 'edge list'}, {weighted}, {source.form}")


def _columns(table: Table) -> tuple[list[int], list[int]]:
    """The two columns of vertices, and that of the weights if there is one."""
    ends = [table.find("source", "from"), table.find("target", "to")]
    weight = table.find("weight", "weights", "w")
    rest = [j for j in range(len(table.columns)) if j != weight]
    named = [j for j in ends if j is not None]
    square = len(table) == 3 and table.sample == [list(column) for column in zip(*table.sample, strict=False)]
    matrix = square and not table.titles and all(table.sample[k][k] in ("0", "0.0") for k in range(3))
    if matrix or (len(named) < 2 and not 2 <= len(rest) <= 2 + (weight is None)):
        raise ValueError(
            f"{table.name} is no edge list, which has two vertices and perhaps a weight on each line, "
            f"or columns named source, target and weight. Its columns are {listed(table.columns)}. "
            "Save an adjacency matrix as .mtx or .npy."
        )
    chosen = named if len(named) == 2 else rest[:2]
    others = [
        j for j in rest if j not in chosen and (len(named) < 2 or kind_of(table.sample[0][j]) is Kind.NUMBER)
    ]
    if weight is None and len(others) > 1:
        raise ValueError(
            f"{table.name} has several columns that may be the weights. Name one of them weight."
        )
    return chosen, others if weight is None else [weight]


def _numbered(table: Table, pairs: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    check_shape(table.name, size, size)
    if count != len(table):
        raise ValueError(f"{table.name} declares {count:,} edges but holds {len(table):,}. Is it whole?")
    for row in np.flatnonzero(((pairs < 1) | (pairs > size) | (pairs % 1 != 0)).any(axis=1))[:1]:
        raise ValueError(f"{table.place(row)}: a vertex must be a whole number from 1 to {size:,}.")
    return np.arange(1, size + 1), pairs.astype(np.int64) - 1


def _named(ends: list[pd.Categorical]) -> tuple[np.ndarray, np.ndarray]:
    names = sorted({*ends[0].categories, *ends[1].categories})
    if "".join(names).isdecimal():
        names.sort(key=len)
    pairs = np.column_stack([end.set_categories(names).codes for end in ends])
    return np.array(names, dtype=object), pairs.astype(np.int64)


def _opens_with_sizes(table: Table) -> bool:
    """Whether the first row counts the vertices and the other rows, and its second number is no vertex."""
    size, count = table.sample[0][:2]
    if not (size.isdecimal() and count == str(len(table) - 1) and int(size) < int(count)):
        return False
    return all(cell.isdecimal() and int(cell) <= int(size) for row in table.sample[1:] for cell in row)


def _without_first_row(table: Table) -> Table:
    return dataclasses.replace(
        table,
        titles=table.sample[:1],
        sample=table.sample[1:],
        lines=table.lines[1:],
        fetch=lambda columns: [column[1:] for column in table.fetch(columns)],
    )


def _warn_of_first_row(table: Table, vertices: np.ndarray, pairs: np.ndarray) -> None:
    first, second = table.sample[0][:2]
    sizes = first in vertices[-2:] and second == str(len(table) - 1)
    names = len(table) > 1 and not first.isdecimal() and not np.isin(pairs[1:], pairs[0]).any()
    if sizes or names:
        doubt = "the numbers of vertices and edges" if sizes else "the columns' names"
        warn(f"{table.place(0)} is read as an edge, but may be {doubt}. If so, remove it.")


def _once(table: Table, pairs: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The rows to keep. An edge may be listed in both directions, with one weight."""
    for row in np.flatnonzero(~np.isfinite(weights))[:1]:
        raise ValueError(f"{table.place(row)}: the weight must be finite.")
    keys = 2 * (pairs.min(axis=1) * size + pairs.max(axis=1)) + (pairs[:, 0] > pairs[:, 1])
    order = np.argsort(keys, kind="stable")
    again = np.diff(keys[order] // 2) == 0
    for k in np.flatnonzero(again & ((np.diff(keys[order]) == 0) | (np.diff(weights[order]) != 0)))[:1]:
        raise ValueError(
            f"{table.place(*sorted(order[k : k + 2]))} give the same edge. List it once, with its sum."
        )
    return order[np.append(True, ~again)]
