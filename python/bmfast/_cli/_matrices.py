"""A file as a matrix whose rows are samples, a second file of its weights, and the tables of a PCA."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import _io
from .._jobs.pca._components import Components
from .._warnings import warn
from . import _options
from ._observations import Observations
from ._outputs import Outputs
from ._summary import Summary


@dataclasses.dataclass(frozen=True)
class Tables:
    """What both PCAs ask of their tables: which columns to read, and where to write the factors."""

    scores: str | None
    components: str | None
    columns: tuple[str, ...]
    labels: tuple[str, ...]

    def read(
        self,
        file: str,
        reading: _io.ReadOptions,
        outputs: Outputs,
        *inputs: str | None,
        more: str | None = None,
    ) -> Observations:
        """FILE, once every path is checked. `more` is a further output of its shape."""
        outputs.check(file, *inputs, more=[more, self.scores, self.components])
        seen = _read_matrix(file, reading, self.labels, self.columns)
        if seen.wide is None and (self.labels or self.columns):
            warn(f"--labels and --columns have no effect on {seen.source.name}, which is an array.")
        for path in filter(None, (outputs.table, more)):
            _io.check_table_path(path, seen.shape)
        return seen

    def writers(
        self, seen: Observations, fit: Components, **more: np.ndarray
    ) -> list[tuple[str | None, Callable[[str], None]]]:
        """What --scores and --components write. `more` holds further columns for the features' table."""
        names = [f"PC{k + 1}" for k in range(fit.rank)]
        rows, dialect = fit.row_labels, _io.Dialect()
        if seen.wide is not None:
            rows, dialect = seen.data.index, dataclasses.replace(seen.wide.table.spelling, header=True)

        def write(path: str, side: str, labels: Any, values: np.ndarray, **extra: np.ndarray) -> None:
            frame = pd.DataFrame(values, columns=names).assign(**extra)
            frame.insert(0, labels.name or side, labels.astype(str), allow_duplicates=True)
            _io.write_table(path, frame, dialect)

        return [
            (self.scores, lambda path: write(path, "sample", rows, fit.scores)),
            (self.components, lambda path: write(path, "feature", fit.col_labels, fit.components.T, **more)),
        ]


tables = _options.bundle(
    "tables",
    Tables,
    scores=_options.path("--scores", "Write the scores: a line for each sample."),
    components=_options.path("--components", "Write the components: a line for each feature."),
    columns=_options.names(
        "--columns", "A table's columns that are data: names, ranges (1990:2020) or patterns ('gene_*')."
    ),
    labels=_options.labels,
)


def _read_matrix(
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
    matrix = dataclasses.replace(source, values=rows).matrix()
    return Observations(source, matrix.reshape(shape), shape, source.form)


def read_matched(
    path: str, reading: _io.ReadOptions, labels: Sequence[str], columns: Sequence[str], seen: Observations
) -> Any:
    """Weights or error bars for the data, with labels on those sides where both files have some."""
    beside = _read_matrix(path, reading, labels, columns, seen.names)
    check_same_shape(beside.source.name, beside.shape, seen)
    if beside.wide is None or seen.wide is None:
        return np.asarray(beside.data)
    frame = beside.data
    if not (beside.wide.table.dialect.header and seen.wide.table.dialect.header):
        frame = frame.set_axis(seen.data.columns, axis=1)
    are_labelled = beside.wide.is_labelled and seen.wide.is_labelled
    return seen.for_fit(frame if are_labelled else frame.set_axis(seen.data.index), path)


def check_same_shape(name: str, shape: tuple[int, ...], seen: Observations) -> None:
    if shape != seen.shape:
        shapes = [" x ".join(f"{side:,}" for side in each) for each in (shape, seen.shape)]
        raise ValueError(
            f"{name} holds {shapes[0]} numbers, but {seen.source.name} holds {shapes[1]}. "
            "The shapes must be the same."
        )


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
