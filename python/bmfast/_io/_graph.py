"""Graphs: an edge list, a Gset or DIMACS file, or an adjacency matrix."""

import dataclasses
import os
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._data._long import used_columns
from .._data._names import is_usual_name
from .._warnings import warn
from ._arrays import Array, check_shape
from ._bytes import read_bytes
from ._cells import Kind, is_numeric, kind_of
from ._long import chosen, in_order, warn_of_lookalikes
from ._read import parse
from ._table import ReadOptions, Table, listed

_DIMACS = re.compile(rb"(?:c[^\n]*\n|\s)*+p[ \t]+[a-z]+[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*\n")
# networkx ends each line with a dict of the edge's attributes.
_NETWORKX = re.compile(rb"(?:#[^\n]*\n|\s)*+[^\n{]+([ \t,;|])\{(?:'[^\n]*)?\}\r?(?:\n|\Z)")
_NETWORKX_WEIGHT = re.compile(rb"'weight': (?:np\.\w+\()?([^,)}]*)")
_ENDINGS = ("12", "01", "ab", "ij", "uv", "xy")  # of the names of an edge list's two columns


class Graph(NamedTuple):
    adjacency: Any
    vertices: np.ndarray  # their names in the file
    form: str


def read_graph(
    path: str | os.PathLike[str], options: ReadOptions | None = None, columns: Sequence[str] = ()
) -> Graph:
    """`columns` names an edge list's two columns of vertices, and perhaps one of weights."""
    options = options or ReadOptions()
    kind, source = _source(path, options)
    if isinstance(source, Array):
        if columns:
            raise ValueError(f"{source.name} is an adjacency matrix, not an edge list. Leave out --columns.")
        matrix = source.matrix()
        return Graph(matrix, np.arange(matrix.shape[0]) + source.first_index, source.form)
    picked = chosen(source, columns, "FROM,TO[,WEIGHT]", 2, 3)
    ends, weight = (picked[:2], picked[2:]) if picked else _columns(source)
    if source.options.header is None and source.dialect.header and not columns:
        _refuse_edge_as_header(source, ends, weight)
    if source.options.header is None and len(source.columns) == 2 and _opens_with_sizes(source):
        size, count = map(int, source.sample[0])
        if count == size + 1:  # it would be the next vertex
            warn(
                f"{source.place(0)} is read as the numbers of vertices and edges. "
                "If it is an edge, pass --no-header."
            )
        source = _without_first_row(source, sizes=(size, count))
    if source.sizes:
        records = source.select(numbers=ends + weight, gaps=False)
        vertices, pairs = _numbered(source, records.numbers[:, :2], *source.sizes)
    else:
        records = source.select(ends, weight, gaps=False)
        if not (weight or source.dialect.header or source.options.header is False) and _opens_with_names(
            source, records.labels
        ):
            source = _without_first_row(source, form=source.form.replace("no header", "with a header"))
            records = source.select(ends)
        warn_of_lookalikes(source, *records.labels)
        vertices, pairs = _named(records.labels)
        if not (weight or source.dialect.header) and source.options.header is None:
            _warn_of_sizes(source, vertices)
    weights = records.numbers[:, -1] if weight else np.ones(len(source))
    kept = _distinct_edges(source, pairs, weights, len(vertices))
    upper = sp.coo_array((weights[kept], np.sort(pairs[kept], axis=1).T), shape=(len(vertices),) * 2)
    weighted = f"weights from {source.called(weight[0])}" if weight else "no weights"
    return Graph(
        upper, vertices, kind or f"{'Gset' if source.sizes else 'edge list'}, {weighted}, {source.form}"
    )


def _source(path: str | os.PathLike[str], options: ReadOptions) -> tuple[str, Table | Array]:
    """The file, and its format's name if that had to be rewritten, line for line, as a plain edge list."""
    name, data, part = read_bytes(path)
    if match := _DIMACS.match(data):
        edges = re.sub(rb"(?m)^[ \t]*(?:[cpn].*|[ea][ \t]+)", b"", data)
        table = parse(name, edges, None, dataclasses.replace(options, header=False, separator=" "))
        assert isinstance(table, Table)
        return "DIMACS graph", dataclasses.replace(table, sizes=(int(match[1]), int(match[2])))
    if match := _NETWORKX.match(data):
        edges = re.sub(rb"(?m)\{.*\}(?=\r?$)", _networkx_weight, data)
        plain = dataclasses.replace(options, header=False, separator=match[1].decode())
        return "networkx edge list", parse(name, edges, None, plain)
    return "", parse(name, data, part, options, size_line=True)


def _networkx_weight(attributes: re.Match[bytes]) -> bytes:
    """An edge with no weight has the weight 1, as in networkx."""
    weight = _NETWORKX_WEIGHT.search(attributes[0])
    return weight[1] if weight else b"1"


def _columns(table: Table) -> tuple[list[int], list[int]]:
    """The two columns of vertices, and that of the weights if there is one."""
    ends = [table.find("source", "from"), table.find("target", "to")]
    weight = table.find("weight", "weights", "w")
    rest = [j for j in used_columns(table.preview, 2) if j != weight]
    named = [j for j in ends if j is not None]
    square = len(table) == 3 and np.array_equal(table.sample, table.sample.T)
    matrix = square and not table.sizes and all(table.sample[k][k] in ("0", "0.0") for k in range(3))
    if matrix or (len(named) < 2 and not 2 <= len(rest) <= 2 + (weight is None)):
        raise ValueError(
            f"{table.name} is no edge list, which has two vertices and perhaps a weight on each line. Its "
            f"columns are {listed(table.columns)}. Pick those with --columns FROM,TO[,WEIGHT], or save an "
            "adjacency matrix as .mtx or .npy."
        )
    pair = named if len(named) == 2 else rest[:2]
    others = [j for j in rest if j not in pair and (len(named) < 2 or is_numeric(table.sample[:, j]))]
    if weight is None and len(others) > 1:
        raise ValueError(
            f"{table.name} has several columns that may be the weights. Pick with --columns FROM,TO[,WEIGHT]."
        )
    return pair, others if weight is None else [weight]


def _refuse_edge_as_header(table: Table, ends: list[int], weight: list[int]) -> None:
    """A first edge such as "s 1", above numbered vertices, looks like a header."""
    if table.typed is not None or table.find("source", "from") is not None:
        return
    if weight and table.find("weight", "weights", "w") is not None:
        return
    cells = {cell for row in table.sample for cell in row}
    names = [table.columns[j] for j in ends + weight]
    among_words = not (weight or is_numeric(cells) or _name_two_ends(names, cells))
    if among_words or any(name in cells or kind_of(name) is Kind.NUMBER for name in names):
        raise ValueError(
            f"{table.name} opens with {listed([*filter(None, table.columns)])}, which may be an edge or the "
            "columns' names. Pass --no-header or --header, or name the columns source and target."
        )


def _numbered(table: Table, pairs: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    check_shape(table.name, size, size)
    if count != len(table):
        raise ValueError(f"{table.name} declares {count:,} edges but holds {len(table):,}. Is it whole?")
    for row in np.flatnonzero(((pairs < 1) | (pairs > size) | (pairs % 1 != 0)).any(axis=1))[:1]:
        raise ValueError(f"{table.place(row)}: a vertex must be a whole number from 1 to {size:,}.")
    return np.arange(1, size + 1), pairs.astype(np.int64) - 1


def _named(ends: list[pd.Categorical]) -> tuple[np.ndarray, np.ndarray]:
    names = in_order({*ends[0].categories, *ends[1].categories})
    pairs = np.column_stack([end.set_categories(names).codes for end in ends])
    return np.array(names, dtype=object), pairs.astype(np.int64)


def _opens_with_sizes(table: Table) -> bool:
    """Whether the first row counts the vertices and the other rows, and its second number is no vertex."""
    size, count = table.sample[0]
    if not (size.isdecimal() and count == str(len(table) - 1) and int(size) < int(count)):
        return False
    return all(cell.isdecimal() and int(cell) <= int(size) for row in table.sample[1:] for cell in row)


def _opens_with_names(table: Table, ends: list[pd.Categorical]) -> bool:
    """Whether the first row is a header. It is no edge like the others if neither of its words recurs."""
    names = [end[0] for end in ends]
    others = {vertex for end in ends for vertex in end[1:].unique()}
    if not others or any(name in others or kind_of(name) is Kind.NUMBER for name in names):
        return False
    if not _name_two_ends(names, others):
        raise ValueError(
            f"{table.place(0)} has {listed(names)}, which may be an edge or the columns' names. "
            "Pass --no-header or --header."
        )
    return True


def _name_two_ends(names: list[str], vertices: Collection[str]) -> bool:
    """Whether two words are usual names, or one word numbered as no vertex is, as in V1 and V2."""
    first, second = (name.casefold() for name in names)
    if all(map(is_usual_name, names)):
        return True
    is_pair = first[:-1] == second[:-1] and first[-1:] + second[-1:] in _ENDINGS
    word = first[:-1]
    like_them = (vertex.casefold().startswith(word) if word else len(vertex) == 1 for vertex in vertices)
    return is_pair and not any(like_them)


def _without_first_row(table: Table, **changes: Any) -> Table:
    return dataclasses.replace(
        table,
        sample=table.sample[1:],
        lines=table.lines[1:],
        fetch=lambda *asked: [column[1:] for column in table.fetch(*asked)],
        **changes,
    )


def _warn_of_sizes(table: Table, vertices: np.ndarray) -> None:
    first, second = table.sample[0][:2]
    if first in vertices[-2:] and second == str(len(table) - 1):
        warn(
            f"{table.place(0)} is read as an edge, but may be the numbers of vertices and edges. "
            "If so, pass --header. If not, pass --no-header."
        )


def _distinct_edges(table: Table, pairs: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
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
