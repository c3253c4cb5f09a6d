"""bmfast complete"""

import functools
import math
import os
from typing import Any

import click
import scipy.sparse

import bmfast as bm

from .. import _io
from .._warnings import warn
from . import _matrices, _options
from ._features import labels_of, with_features
from ._observations import Observations, observations
from ._outputs import Outputs
from ._parts import fit_parts
from ._summary import Summary


def _bounds(ctx: click.Context, param: click.Parameter, text: str) -> Any:
    words = {"auto": "auto", "observed": True, "none": False}
    if text in words:
        return words[text]
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not LOW,HIGH (as in 1,5 or 0,) or one of the words auto, observed and none."
        ) from None
    return low, high


@click.command("complete")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@_options.outputs("the filled matrix, a wide table in its own layout")
@_options.number(
    "--lam", "The penalty on the nuclear norm.  [default: auto, by held-out error]", auto=True, zero=True
)
@_options.choice(
    "--loss",
    ["squared", "logistic", "poisson"],
    "Use squared for measurements (the default), logistic for 1-bit data, or poisson for counts.",
)
@_options.layout("Whether each line is one cell (long) or one row (wide).")
@_options.names(
    "--columns",
    "A long table's ROW,COL,VALUE. Or a wide table's data: ranges (1990:2020), patterns ('gene_*') or, "
    "with --layout wide, names.",
)
@_options.labels
@click.option(
    "--weights",
    metavar="COLUMN|FILE",
    help="Each cell's weight: a column of a long table, or else a file of the data's shape.",
)
@_options.choice("--duplicates", ["error", "mean", "first", "last"], "What to do with a cell given twice.")
@_options.choice(
    "--unlisted",
    ["missing", "zero"],
    "Whether the cells that a long table or sparse matrix leaves out are gaps or zeros.",
)
@_options.choice(
    "--empty", ["fill", "keep"], "Fill wholly empty rows and columns from the offsets, or keep them empty."
)
@click.option(
    "--clip",
    callback=_bounds,
    default="auto",
    metavar="LOW,HIGH|observed|none",
    help="Keep predictions within bounds.  [default: the ends of a scale such as stars]",
)
@_options.standardize
@click.option("--offsets/--no-offsets", default=True, help="Fit row and column offsets.  [default: on]")
@_options.number(
    "--count-weighting",
    "Weight each row's and column's penalty by its number of observations, to this power.  "
    "[default: 0.5, or 0 if the search finds that better]",
    auto=True,
    zero=True,
)
@_options.ordered
@_options.features
@_options.path(
    "--validation", "Cells, in FILE's layout, that judge the search for lam in place of a tenth of FILE."
)
@_options.path("--checkpoint", "Save the progress in this file, and resume from it if it exists.")
@click.option("--mpi", is_flag=True, help="Share the files and the fit between the processes of mpiexec.")
@_options.reading
@_options.solving
def command(
    files: tuple[str, ...],
    mpi: bool,
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    layout: str | None,
    columns: tuple[str, ...],
    labels: tuple[str, ...],
    weights: str | None,
    **model: Any,
) -> None:
    """Fill the gaps of FILE with a low-rank model, and prove that model optimal.

    FILE is a long table (row, column, value) or a wide one with gaps: delimited text, Excel, Parquet,
    Feather, Stata, Matrix Market, .npy or .npz, plain or compressed. Use - for standard input. Several files
    are the parts of one long table.
    """
    model |= {"missing": reading.codes, **solving}
    beside = (model[name] for name in ("row_features", "col_features", "validation"))
    check = functools.partial(outputs.check, *files, weights, *beside, checkpoint=model["checkpoint"])
    if mpi or len(files) > 1:
        if outputs.table is not None or labels or layout == "wide":
            raise click.UsageError(
                "With several files or --mpi, the input must be long tables, and no filled table is "
                "written. Leave out -o, --labels and --layout. Pass --model, then use bmfast predict or "
                "bmfast recommend."
            )
        if done := fit_parts(files, mpi, check, reading, columns, weights, model):
            outputs.finish(done[0], _described(*done))
        return
    check()
    seen = observations(_io.read(files[0], reading), layout, columns, labels, weights)
    if seen.wide is not None and min(seen.shape) < 2:
        raise ValueError(
            f"{seen.source.name} holds a {seen.shape[0]:,} x {seen.shape[1]:,} matrix, too thin to complete. "
            f"It was read as: {seen.source.form}; {seen.form}."
        )
    if model["duplicates"] != "error" and not seen.is_listed:
        warn(f"--duplicates has no effect on {seen.source.name}, which has one place for each cell.")
    if outputs.table is not None:
        seen.announce(outputs.table)
    apart = None if seen.is_long else weights
    model["weights"] = _weights_from_file(apart, seen, reading, labels, columns) if apart else seen.weights
    paths, model = model, with_features(model, labels_of(seen.data), reading)
    if model["validation"]:
        model["validation"] = _validation(model["validation"], seen, reading, labels, columns, weights)
    model |= {name: seen.for_fit(model[name], paths[name]) for name in ("row_features", "validation")}
    data = seen.for_fit(seen.data if seen.wide is None else seen.wide.with_times(seen.data))
    with seen.naming_lines(apart):
        fit = bm.complete(data, layout=None if isinstance(data, tuple) else "wide", **model)
    outputs.finish(fit, _described(fit, seen.summary()), lambda path: seen.write(path, fit.filled()))


def _validation(
    path: str,
    seen: Observations,
    reading: _io.ReadOptions,
    labels: tuple[str, ...],
    columns: tuple[str, ...],
    weights: str | None,
) -> Any:
    """Cells in the data's layout. A column of weights must not be taken for the values there either."""
    source, layout = _io.read(path, reading), "long" if seen.is_long else "wide"
    if not (weights and isinstance(source, _io.Table) and source.find(weights) is not None):
        weights = None
    return observations(source, layout, columns, labels, weights, seen.names).data


def _weights_from_file(
    path: str, seen: Observations, reading: _io.ReadOptions, labels: tuple[str, ...], columns: tuple[str, ...]
) -> Any:
    """For a wide table or an array. A sparse matrix's weights are an array too, sparse or dense."""
    if seen.wide is not None and path in seen.wide.table.columns and not os.path.exists(path):
        raise ValueError(
            f"{seen.source.name} is a wide table, so --weights takes a file of its shape, not a column."
        )
    if not isinstance(seen.source, _io.Array) or not scipy.sparse.issparse(seen.source.values):
        return _matrices.read_matched(path, reading, labels, columns, seen)
    beside = _io.read(path, reading)
    if not isinstance(beside, _io.Array):
        raise ValueError(f"{beside.name} is a table, but a sparse matrix's weights go in .mtx, .npz or .npy.")
    matrix = beside.matrix()
    _matrices.check_same_shape(beside.name, matrix.shape, seen)
    return (
        scipy.sparse.csr_array(matrix)[seen.source.values.coords] if isinstance(seen.data, tuple) else matrix
    )


def _described(fit: Any, summary: Summary) -> Summary:
    share = 100 * fit.observed / math.prod(fit.shape)
    summary.add(
        "shape",
        f"{fit.shape[0]:,} x {fit.shape[1]:,}, with {fit.observed:,} cells observed ({share:.3g}%)",
        shape=fit.shape,
        observed=fit.observed,
    )
    summary.add_lam(fit)
    chosen = fit.summary()
    if "order" in chosen:
        used = f"smoothed with a span of {chosen['span']:g}" if chosen["span"] else "not smoothed"
        summary.add("order", f"{chosen['order']}; {used}", order=chosen["order"], span=chosen["span"])
    if "features" in chosen:
        summary.add("features", chosen["features"], features=chosen["features"])
    if "standardized" in chosen:
        summary.add("standardized", "yes, as the columns seem to have different units", standardized=True)
    if "count_weighting" in chosen:
        summary.add("count weighting", "0", count_weighting=fit.count_weighting)
    summary.add_suspects(fit.suspects)
    summary.add("rank", str(fit.rank), rank=fit.rank)
    error = fit.held_out_error
    text = "not measured" if error is None else f"{error:.4g} ({fit.loss.error_name})"
    summary.add("held-out error", text, held_out_error=error)
    summary.add_certificate(fit)
    return summary
