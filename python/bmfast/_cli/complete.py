"""bmfast complete"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import click

import bmfast as bm

from .. import _io
from .._memory import require_memory
from .._plot import _completion
from .._storage._atomic import check_writable
from .._team import ALONE, Team
from . import _options
from ._observations import observations
from ._outputs import Outputs, refuse_overlap
from ._parts import mpi_team, read_parts
from ._summary import Summary

_BYTES_PER_FILLED_CELL = 24  # the matrix, and its copies on the way to a file


def _bounds(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text in (None, "observed"):
        return text is not None
    try:
        low, high = (float(end) if end.strip() else None for end in str(text).split(","))
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not LOW,HIGH (as in 1,5 or 0,) or the word observed."
        ) from None
    return low, high


@click.command("complete", short_help="Fill the gaps of a table, and prove the fit optimal.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@_options.outputs("the filled matrix, a wide table in its own layout")
@click.option(
    "--lam",
    type=_options.Number("auto", zero=True),
    default="auto",
    help="The penalty on the nuclear norm.  [default: auto, by held-out error]",
)
@click.option(
    "--loss",
    type=click.Choice(["squared", "logistic", "poisson"]),
    default="squared",
    help="For measurements (the default), for 1-bit data, or for counts.",
)
@click.option("--layout", type=click.Choice(["long", "wide"]), help="One cell on each line, or one row.")
@click.option(
    "--columns", callback=_options.names, metavar="ROW,COL,VALUE", help="A long table's three columns."
)
@click.option(
    "--labels", callback=_options.names, metavar="NAME,...", help="A wide table's columns that are not data."
)
@click.option(
    "--duplicates",
    type=click.Choice(["error", "mean", "first", "last"]),
    default="error",
    help="What to do with a cell that is given twice.",
)
@click.option(
    "--unlisted",
    type=click.Choice(["missing", "zero"]),
    default="missing",
    help="What the cells are that a long table or sparse matrix leaves out.",
)
@click.option(
    "--empty",
    type=click.Choice(["fill", "keep"]),
    default="fill",
    help="Fill wholly empty rows and columns from the offsets, or keep them empty.",
)
@click.option("--clip", callback=_bounds, metavar="LOW,HIGH|observed", help="Keep predictions within bounds.")
@click.option(
    "--standardize/--no-standardize", default=None, help="Put columns with different units on one scale."
)
@click.option("--offsets/--no-offsets", default=True, help="Fit row and column offsets.  [default: on]")
@click.option(
    "--count-weighting",
    type=_options.Number(zero=True),
    default=0.5,
    show_default=True,
    help="The power of a row's or column's count that weights its penalty.",
)
@click.option("--checkpoint", metavar="FILE", help="Keep the progress here, and go on from it if it exists.")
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
    **model: Any,
) -> None:
    """Fill the gaps of FILE with a low-rank model, and prove that model optimal.

    FILE is a long table (row, column, value) or a wide one with gaps: delimited text, Excel, Parquet,
    Matrix Market, .npy or .npz, plain or gzipped. Use - for standard input. Several files are the parts of
    one long table.
    """
    if mpi or len(files) > 1:
        if outputs.table is not None or labels or layout == "wide":
            raise click.UsageError(
                "Several files, or --mpi, take long tables and write none. Leave out -o, --labels and "
                "--layout; pass --model, then use bmfast predict or bmfast recommend."
            )
        _complete_parts(files, mpi_team() if mpi else ALONE, outputs, reading, columns, model | solving)
        return
    [file] = files
    _check_paths(files, outputs, model["checkpoint"])
    seen = observations(_io.read(file, reading), reading, layout=layout, columns=columns, labels=labels)
    if seen.wide is not None and min(seen.shape) < 2:
        raise ValueError(
            f"{seen.source.name} holds a {seen.shape[0]:,} x {seen.shape[1]:,} matrix, too thin to complete. "
            f"It was read as: {seen.source.form}; {seen.form}."
        )
    if outputs.table is not None:
        _io.check_table_path(outputs.table, seen.shape)
        require_memory(
            _BYTES_PER_FILLED_CELL * math.prod(seen.shape),
            f"Writing all {seen.shape[0]:,} x {seen.shape[1]:,} cells",
            "Pass --model instead of -o, then use bmfast predict or bmfast recommend.",
        )
    with seen.naming_lines():
        fit = bm.complete(
            seen.data, layout=None if isinstance(seen.data, tuple) else "wide", **model, **solving
        )
    summary = Summary()
    summary.add("file", f"{seen.source.name}: {seen.source.form}", file=seen.source.form)
    if isinstance(seen.source, _io.Table):
        summary.add("read as", seen.form, read_as=seen.form)
    _finish(fit, summary, outputs, lambda path: seen.write(path, fit.filled()))


def _complete_parts(
    files: tuple[str, ...],
    team: Team,
    outputs: Outputs,
    reading: _io.ReadOptions,
    columns: tuple[str, ...],
    options: dict[str, Any],
) -> None:
    """Process 0 speaks and writes for all."""
    with team.ending_together():
        if team.index == 0:
            _check_paths(files, outputs, options["checkpoint"])
        data, form = read_parts(files, reading, columns, team)
    if team.index > 0:
        warnings.simplefilter("ignore")
    fit = bm.complete(data, comm=team.comm, **options)
    if team.index == 0:
        summary = Summary()
        text = f"{len(files):,} parts, on {team.size} process{'es' * (team.size > 1)}"
        summary.add("file", text, file=text, processes=team.size)
        summary.add("read as", form, read_as=form)
        _finish(fit, summary, outputs, lambda path: None)


def _check_paths(files: tuple[str, ...], outputs: Outputs, checkpoint: str | None) -> None:
    outputs.check(*files)
    if checkpoint is not None:
        refuse_overlap(files, [outputs.table, outputs.model, outputs.plot, checkpoint])
        check_writable(checkpoint)


def _finish(fit: Any, summary: Summary, outputs: Outputs, write: Callable[[str], None]) -> None:
    share = 100 * fit.observed / math.prod(fit.shape)
    summary.add(
        "shape",
        f"{fit.shape[0]:,} x {fit.shape[1]:,}, with {fit.observed:,} cells observed ({share:.3g}%)",
        shape=fit.shape,
        observed=fit.observed,
    )
    summary.add("lam", f"{fit.lam:.6g}" + (" (chosen by held-out error)" if fit.path else ""), lam=fit.lam)
    summary.add("rank", str(fit.rank), rank=fit.rank)
    error = fit.held_out_error
    text = "not measured" if error is None else f"{error:.4g} ({fit.loss.error_name})"
    summary.add("held-out error", text, held_out_error=error)
    summary.add_certificate(fit)
    outputs.finish(fit, summary, write=write, draw=lambda: _completion.draw(fit))
