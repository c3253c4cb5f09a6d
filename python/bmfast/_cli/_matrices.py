"""A file as a matrix whose rows are samples, a second file of its weights, and the tables of a PCA."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import click
import numpy as np
import pandas as pd

from .. import _io
from .._jobs.pca._components import Components
from .._warnings import warn
from ._observations import Observations
from ._summary import Summary

scores_option = click.option("--scores", metavar="FILE", help="Write the scores: a line for each sample.")
components_option = click.option(
    "--components", metavar="FILE", help="Write the components: a line for each feature."
)


def read_matrix(
    path: str,
    reading: _io.ReadOptions,
    labels: Sequence[str],
    columns: Sequence[str],
    expected: Collection[str] = (),
) -> Observations:
    """A wide table, a matrix, or a stack whose first axis counts the frames."""
    source = _io.read(path, reading)
    if isinstance(source, _io.Table):
        wide = _io.as_wide(source, labels, columns, expected)
        if wide.frame.shape[1] == 1 and len(source.columns) > 2 and not columns:
            raise ValueError(
                f"{source.name} has only one column of data ({wide.form}). PCA needs a line for each sample "
                "and a column for each feature. For a long table, use: bmfast complete FILE"
            )
        return Observations(source, wide.frame, wide.frame.shape, wide.form, wide)
    if not isinstance(source.values, np.ndarray):
        raise ValueError(f"{source.name} is a sparse matrix, but a table or a dense array is needed.")
    shape = source.values.shape
    rows = source.values.reshape(shape[0], -1) if len(shape) > 2 and all(shape) else source.values
    matrix = _io.Array(source.name, rows, source.form).matrix(reading.missing)
    return Observations(source, matrix.reshape(shape), shape, source.form)


def read_data(
    path: str, reading: _io.ReadOptions, labels: Sequence[str], columns: Sequence[str]
) -> Observations:
    """The same for a command's own FILE, on which --labels and --columns must be able to act."""
    seen = read_matrix(path, reading, labels, columns)
    if seen.wide is None and (labels or columns):
        warn(f"--labels and --columns have no effect on {seen.source.name}, which is an array.")
    return seen


def read_matched(
    path: str, reading: _io.ReadOptions, labels: Sequence[str], columns: Sequence[str], seen: Observations
) -> Any:
    """Weights or error bars for the data, with labels on those sides where both files have some."""
    beside = read_matrix(path, reading, labels, columns, seen.names)
    check_same_shape(beside.source.name, beside.shape, seen)
    if beside.wide is None or seen.wide is None:
        return np.asarray(beside.data)
    frame = beside.data
    if not (beside.wide.table.dialect.header and seen.wide.table.dialect.header):
        frame = frame.set_axis(seen.data.columns, axis=1)
    return frame if beside.wide.is_labelled and seen.wide.is_labelled else frame.set_axis(seen.data.index)


def check_same_shape(name: str, shape: tuple[int, ...], seen: Observations) -> None:
    if shape != seen.shape:
        shapes = [" x ".join(f"{side:,}" for side in each) for each in (shape, seen.shape)]
        raise ValueError(
            f"{name} holds {shapes[0]} numbers, but {seen.source.name} holds {shapes[1]}. "
            "The shapes must be the same."
        )


def factor_writers(
    seen: Observations, fit: Components, scores: str | None, components: str | None, **more: np.ndarray
) -> list[tuple[str | None, Callable[[str], None]]]:
    """What --scores and --components write. `more` holds further columns for the features' table."""
    names = [f"PC{k + 1}" for k in range(fit.rank)]
    dialect = _io.Dialect()
    if seen.wide is not None:
        dialect = dataclasses.replace(seen.wide.table.spelling, header=True)

    def write(path: str, side: str, labels: Any, values: np.ndarray, **extra: np.ndarray) -> None:
        frame = pd.DataFrame(values, columns=names).assign(**extra)
        frame.insert(0, labels.name or side, labels.astype(str), allow_duplicates=True)
        _io.write_table(path, frame, dialect)

    return [
        (scores, lambda path: write(path, "sample", fit.row_labels, fit.scores)),
        (components, lambda path: write(path, "feature", fit.col_labels, fit.components.T, **more)),
    ]


def begin_summary(seen: Observations, fit: Components) -> Summary:
    summary = seen.summary()
    samples, features = fit.shape
    summary.add(
        "shape",
        f"{samples:,} samples x {features:,} features, with {samples * features - fit.observed:,} gaps",
        shape=fit.shape,
        observed=fit.observed,
    )
    return summary
