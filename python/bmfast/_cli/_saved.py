"""What `predict` and `recommend` share: a saved completion, and typed text as its labels."""

from typing import Any

import click
import pandas as pd

import bmfast as bm

from .. import _io
from .._io._cells import clean_label
from .._jobs.complete import Completion
from ._observations import Observations, observations
from ._outputs import refuse_overlap

output_option = click.option(
    "-o", "--output", default="-", metavar="FILE", help="Where the table goes.  [default: standard output]"
)


def load_model(path: str, output: str, *inputs: str | None, kinds: Any = Completion) -> Any:
    """The saved model, once the output path is known to be good."""
    refuse_overlap([path, *inputs], [output])
    _io.check_table_path(output)
    fit = bm.load(path)
    if not isinstance(fit, kinds):
        raise ValueError(
            f"{path} holds another job's result. Make a model with: bmfast complete FILE --model M"
        )
    return fit


def label_names(fit: Completion) -> tuple[str, ...]:
    """What the model's data called its rows and columns."""
    return tuple(str(labels.name) for labels in (fit.row_labels, fit.col_labels) if labels.name is not None)


def as_known(typed: Any, known: pd.Index) -> pd.Index:
    """Text as labels of the model's own type, which a model fitted in Python or on an array may have."""
    typed = pd.Categorical(typed)
    texts = typed.categories
    if known.dtype.kind in "iufM":
        try:
            whole = texts.astype(str).str.replace(r"\.0+$", "", regex=True)  # pandas writes 20 as 20.0
            labels = texts.astype(known.dtype) if known.dtype.kind in "fM" else whole.astype(_widest(known))
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"The model's labels are like {known[0]}, but some of those given are of another type "
                f"({error})."
            ) from None
    else:
        spelt = {clean_label(str(label)): label for label in known} | {str(label): label for label in known}
        labels = pd.Index([spelt.get(text, text) for text in texts], dtype=object, tupleize_cols=False)
    return labels[typed.codes]


def _widest(known: pd.Index) -> str:
    return "uint64" if known.dtype == "uint64" else "int64"


def new_rows(fit: Completion, source: _io.Table | _io.Array, **layout: Any) -> tuple[Observations, Any]:
    """Rows that the fit never saw, and the same with the model's column labels."""
    is_named = isinstance(source, _io.Table) and source.dialect.header
    expected = set(map(str, fit.col_labels)) if is_named else ()
    new = observations(source, expected=expected, **layout)
    if isinstance(new.data, tuple):
        rows, cols, values = new.data
        return new, (rows, as_known(cols, fit.col_labels) if isinstance(source, _io.Table) else cols, values)
    if new.wide is None:
        return new, new.data
    if is_named:
        named = new.data.set_axis(as_known(new.data.columns, fit.col_labels), axis=1)
        return new, new.wide.with_times(named) if fit.predictor.order else named
    if new.shape[1] != fit.shape[1]:
        raise ValueError(
            f"{source.name} has no header and {new.shape[1]:,} columns of numbers, but the model has "
            f"{fit.shape[1]:,}. Add a header, or give it the model's columns in their order."
        )
    return new, new.data.set_axis(fit.col_labels, axis=1)


def holds_rows(fit: Completion, source: _io.Table | _io.Array) -> bool:
    """Whether a file is a matrix with the model's columns, to judge by its header."""
    if isinstance(source, _io.Array):
        return True
    known = {str(label).casefold() for label in fit.col_labels}
    named = sum(name.casefold() in known for name in source.columns)
    return source.dialect.header and named >= min(2, len(known))
