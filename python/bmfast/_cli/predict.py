"""bmfast predict"""

import dataclasses
from typing import Any

import click
import numpy as np
import pandas as pd

from .. import _io
from .._jobs.complete import Completion
from .._jobs.impute import Imputation
from . import _options, _saved
from ._cases import fill_new_rows
from ._features import with_features


@click.command("predict")
@click.argument("model")
@click.argument("file")
@_saved.output_option
@_options.interval("Add the ends of a prediction interval, as in --interval 0.9.")
@_options.layout("Whether each line is a cell to predict (long) or a new row (wide).")
@_options.names("--columns", "A long table's two label columns.", metavar="ROW,COL")
@_options.labels
@_options.features
@_options.reading
def command(
    model: str,
    file: str,
    output: str,
    interval: float | None,
    layout: str | None,
    columns: tuple[str, ...],
    labels: tuple[str, ...],
    reading: _io.ReadOptions,
    **features: Any,
) -> None:
    """Predict the cells that FILE lists, from a MODEL that `bmfast complete --model` saved.

    Each line of FILE has a row label and a column label, and comes back with its prediction added. If FILE
    is instead a wide table of new rows with the model's columns, it comes back filled. So it does from a
    model that `bmfast impute --model` saved.
    """
    fit = _saved.load_model(model, output, file, *features.values(), kinds=(Completion, Imputation))
    if isinstance(fit, Imputation):
        if interval or columns or labels or layout == "long" or any(features.values()):
            raise ValueError(
                f"{model} fills whole rows. Leave out --interval, --columns, --labels, --layout and features."
            )
        named = dataclasses.replace(reading, names=tuple(map(str, fit.errors.index)))
        fill_new_rows(fit, _io.read(file, named), output)
        return
    features = with_features(features, (fit.row_labels, fit.col_labels), reading)
    source = _io.read(file, dataclasses.replace(reading, names=_saved.label_names(fit)))
    layout = layout or ("wide" if labels or (not columns and _saved.holds_rows(fit, source)) else "long")
    if layout == "long" and isinstance(source, _io.Table) and not labels:
        typed = source.typed if _io.keeps_types(output) else None
        predictions = _predictions(fit, source, typed, columns, interval, features)
        _io.write_table(output, predictions, dataclasses.replace(source.dialect, header=True))
        return
    if interval is not None:
        raise ValueError("--interval needs a long table, with a row label and a column label on each line.")
    if features["col_features"] is not None:
        raise ValueError("--col-features needs a long table: new rows are filled in the model's own columns.")
    new, data = _saved.new_rows(fit, source, layout=layout, columns=columns, labels=labels)
    with new.naming_lines():
        filled = fit.filled(data, row_features=features["row_features"])
    new.write(output, filled)


def _predictions(
    fit: Any,
    table: _io.Table,
    typed: list[Any] | None,
    columns: tuple[str, ...],
    level: float | None,
    features: dict[str, Any],
) -> pd.DataFrame:
    """The table, as text or else as the `typed` columns, with the predictions after its last column."""
    pair = _io.pair_columns(table, columns, _saved.label_names(fit))
    labels = table.select(pair).labels
    rows, cols = _saved.as_known(labels[0], fit.row_labels), _saved.as_known(labels[1], fit.col_labels)
    added = {"prediction": fit.predict(rows, cols, **features)}
    if level is not None:
        added["low"], added["high"] = fit.interval(rows, cols, level=level, **features)
    names = list(table.columns)
    if not table.dialect.header:
        names = [{pair[0]: "row", pair[1]: "column"}.get(j, table.called(j)) for j in range(len(names))]
    cells = [*(typed or table.texts(range(len(names)))), *map(np.asarray, added.values())]
    return pd.DataFrame(dict(enumerate(cells))).set_axis([*names, *added], axis=1)
