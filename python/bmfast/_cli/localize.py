"""bmfast localize"""

import dataclasses
from typing import Any

import click
import numpy as np
import pandas as pd
import scipy.sparse

from .. import _io
from .._io._cells import Kind, kind_of, value_of
from .._jobs.localize import Localization, localize
from . import _options
from ._messages import naming_lines
from ._outputs import Outputs
from ._summary import Summary

_MOST_LONG_COLUMNS = 4  # two points, a distance and a weight


@click.command("localize")
@click.argument("file")
@_options.outputs("each point's coordinates")
@_options.count("--dim", "The number of coordinates.", required=True)
@_options.path("--anchors", "Known positions: a point and its coordinates on each line.")
@click.option("--certify", is_flag=True, help="Solve the lifted program to --tol, which can be slow.")
@_options.layout("Whether each line is one pair (long) or a row of a square table (wide).")
@_options.names("--columns", "A long table's three columns.", metavar="FROM,TO,DISTANCE")
@click.option("--weights", metavar="COLUMN", help="A long table's column of weights, 1 / sigma^2.")
@_options.reading
@_options.solving
def command(
    file: str,
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    dim: int,
    anchors: str | None,
    certify: bool,
    layout: str | None,
    columns: tuple[str, ...],
    weights: str | None,
) -> None:
    """Find the positions of points from the distances in FILE.

    FILE has two points and their distance on each line, or is a square table with gaps. Any certificate
    belongs to the lifted convex program, and not to the positions.
    """
    outputs.check(file, anchors)
    source = _io.read(file, reading)
    if (columns or weights or layout == "long") and (layout == "wide" or isinstance(source, _io.Array)):
        raise ValueError("--columns, --weights and --layout long are for a table with one pair on each line.")
    lines = None
    if isinstance(source, _io.Array):
        data, form = _from_array(source), "square table"
    elif layout == "wide" or (not (layout or columns or weights) and _is_square(source)):
        data, form = {"pairs": _from_square(source)}, "square table"
    else:
        lines, long = source, _io.as_long(source, columns, weights)
        data, form = {"pairs": np.column_stack([long.rows, long.cols]), "distances": long.values}, long.form
        data["weights"] = long.weights
    known = None if anchors is None else _anchors(anchors, reading, dim)
    with naming_lines(source.name, lines):
        fit = localize(**data, dim=dim, anchors=known, certify=certify, **solving)
    outputs.finish(fit, _summary(source, form, fit), lambda path: _write(path, fit))


def _square_columns(table: _io.Table) -> tuple[list[int], list[int]] | None:
    """The column of labels, if any, and those of the distances. Unnamed empty columns do not count."""
    used = [j for j, name in enumerate(table.columns) if name or any(table.sample[:, j])]
    labelled = len(used) - len(table)
    return (used[:labelled], used[labelled:]) if labelled in (0, 1) else None


def _is_square(table: _io.Table) -> bool:
    """Whether this is a square table of distances. A narrow one must also have an empty diagonal."""
    if len(table.columns) > _MOST_LONG_COLUMNS:
        return table.find("distance") is None
    if (square := _square_columns(table)) is None:
        return False
    diagonal = table.sample[:, square[1]].diagonal()
    return all(value_of(cell) == 0 or kind_of(cell, table.options.missing) is Kind.GAP for cell in diagonal)


def _from_square(table: _io.Table) -> pd.DataFrame:
    if (square := _square_columns(table)) is None:
        raise ValueError(
            f"{table.name} is not square: it has {len(table):,} rows and {len(table.columns):,} columns. "
            "If each line is one pair, pass --columns FROM,TO,DISTANCE."
        )
    labels, numbers = table.select(*square)
    names = [table.columns[j] if table.dialect.header else str(k + 1) for k, j in enumerate(square[1])]
    return pd.DataFrame(numbers, labels[0].tolist() if labels else names, names)


def _from_array(source: _io.Array) -> dict[str, Any]:
    """Points go by the numbers that the file gives them, as text like the anchors' labels."""
    matrix = source.matrix()
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{source.name} is not square: it has shape {matrix.shape}.")
    if scipy.sparse.issparse(matrix):
        return {
            "pairs": (np.column_stack(matrix.coords) + source.first_index).astype(str),
            "distances": matrix.data,
        }
    names = (np.arange(len(matrix)) + source.first_index).astype(str)
    return {"pairs": pd.DataFrame(matrix, names, names)}


def _anchors(path: str, reading: _io.ReadOptions, dim: int) -> pd.DataFrame:
    table = _io.read_table(path, dataclasses.replace(reading, header=None, separator=None, missing=()))
    if len(table.columns) != 1 + dim:
        raise ValueError(
            f"{table.name} has {len(table.columns)} columns, but needs a point and {dim} coordinates."
        )
    records = table.select([0], range(1, 1 + dim), gaps=False)
    return pd.DataFrame(records.numbers, records.labels[0].tolist())


def _write(path: str, fit: Localization) -> None:
    dim = fit.positions.shape[1]
    frame = pd.DataFrame(
        fit.positions, columns=list("xyz"[:dim]) if dim <= 3 else [f"x{k + 1}" for k in range(dim)]
    )
    frame.insert(0, "point", fit.labels)
    _io.write_table(path, frame)


def _summary(source: _io.Table | _io.Array, form: str, fit: Localization) -> Summary:
    summary = Summary.of_file(source.name, source.form, form)
    (points, dim), anchors, loose = fit.positions.shape, int(fit.anchored.sum()), int(fit.loose.sum())
    text = f"{points:,} in {dim}-D, with {anchors:,} anchors"
    text += f" and {loose:,} too loose to fix" if loose else ""
    summary.add("points", text, points=points, dim=dim, anchors=anchors, loose=loose)
    summary.add("distances", f"{len(fit.distances):,}", distances=len(fit.distances))
    summary.add("rms residual", f"{fit.rms_residual:.4g}", rms_residual=fit.rms_residual)
    summary.add(
        "lifted program",
        f"rank {fit.rank}; the next three lines are about it, not the positions",
        rank=fit.rank,
    )
    summary.add_certificate(fit)
    return summary
