"""bmfast recommend"""

import contextlib
import dataclasses
from typing import Any

import click
import pandas as pd

from .. import _io
from .._warnings import warn
from . import _options, _saved
from ._features import with_features
from ._observations import events


@click.command("recommend")
@click.argument("model")
@click.argument("rows", nargs=-1)
@_saved.output_option
@click.option(
    "-n",
    "--top",
    "n",
    type=click.IntRange(min=1),
    default=10,
    metavar="N",
    help="How many columns to list per row. [default: 10]",
)
@_options.path("--candidates", "Choose among these columns only, listed one on each line.")
@_options.count("--min-count", "Leave out columns with fewer observations.", least=0, default=0)
@click.option("--include-seen", is_flag=True, help="Let a row be offered the columns that it already has.")
@_options.path("--exclude", "Leave out these pairs, listed as a row and a column on each line.")
@_options.path("--new", "Recommend for the rows of this table, which the model never saw.")
@_options.layout("The layout of the --new table.", "baskets")
@_options.features
@_options.reading
def command(
    model: str,
    rows: tuple[str, ...],
    output: str,
    n: int,
    candidates: str | None,
    min_count: int,
    include_seen: bool,
    exclude: str | None,
    new: str | None,
    layout: str | None,
    reading: _io.ReadOptions,
    **features: Any,
) -> None:
    """List the best columns for each of ROWS, or for all rows, from a saved MODEL.

    `bmfast complete` and `bmfast interactions` make such models. The table has the columns row, column and
    score. It leaves out what a row already has.
    """
    files = candidates, exclude, new, *features.values()
    fit = _saved.load_model(model, output, *files)
    if layout and new is None:
        warn("--layout has no effect without --new.")
    if reading != _io.ReadOptions() and not any(files):
        warn("The options for reading files have no effect without --new, --candidates or another file.")
    features = with_features(features, (fit.row_labels, fit.col_labels), reading)
    reading = dataclasses.replace(reading, names=_saved.label_names(fit))
    allowed = None if candidates is None else _candidates(candidates, reading, fit.col_labels)
    data = None
    if new is not None and fit.confidence is not None:
        seen = events(new, reading, layout, names=tuple(map(str, fit.predictor.form.long_columns or ())))
        data = seen.data
        if isinstance(seen.source, _io.Table):
            users, items, *amounts = data if seen.wide else (side for _, side in data.items())
            data = users, _saved.as_known(items, fit.col_labels), *amounts
    elif layout == "baskets" and new is not None:
        raise ValueError("--layout baskets needs a model of bmfast interactions.")
    elif new is not None:
        source = _io.read(new, reading)
        layout = layout or ("wide" if _saved.holds_rows(fit, source) else "long")
        seen, data = _saved.new_rows(fit, source, layout=layout)
    chosen = (list(rows) if new else _saved.as_known(rows, fit.row_labels)) if rows else None
    filters = {"candidates": allowed, "min_count": min_count, "include_seen": include_seen}
    barred = None if exclude is None else _pairs(exclude, reading, fit, rows_are_new=new is not None)
    with seen.naming_lines() if new else contextlib.nullcontext():
        best = fit.recommend(chosen, n, new=data, exclude=barred, **filters, **features)
    _io.write_table(output, best)


def _pairs(path: str, reading: _io.ReadOptions, fit: Any, *, rows_are_new: bool) -> pd.DataFrame:
    table = _io.read_table(path, reading)
    rows, cols = table.select(_io.pair_columns(table, names=_saved.label_names(fit))).labels
    rows = pd.Index(rows, dtype=object) if rows_are_new else _saved.as_known(rows, fit.row_labels)
    return pd.DataFrame({"row": rows, "column": _saved.as_known(cols, fit.col_labels)})


def _candidates(path: str, reading: _io.ReadOptions, known: pd.Index) -> pd.Index:
    # One label on a line may hold spaces, so they are not taken for separators here.
    listing = _io.read_table(path, dataclasses.replace(reading, separator=reading.separator or ","))
    labels = listing.select([0]).labels[0].tolist()
    if listing.dialect.header and reading.header is None and listing.columns[0] in map(str, known):
        labels.insert(0, listing.columns[0])  # such as the film Up, above 1917 and 300
    return _saved.as_known(labels, known)
