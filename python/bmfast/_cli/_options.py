"""The options that commands share. Each decorator hands its command one argument of the same name.

@reading     ReadOptions, for `bmfast._io.read`
@solving     keyword arguments, for any job
@running     those of them that need no certificate: the time limit, the seed, threads and progress
@outputs     Outputs, which checks the paths and later writes the files and the summary
"""

import codecs
import csv
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import click

from .._io import ReadOptions
from ._outputs import Outputs

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_DECIMALS = {"point": ".", "comma": ","}


class Number(click.ParamType):
    """A finite number above zero, or from zero on, or one of some words such as "auto"."""

    name = "number"

    def __init__(self, *words: str, zero: bool = False) -> None:
        self.words, self.zero = words, zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in self.words:
            return value
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if not (0 < number < math.inf or (self.zero and number == 0)):
            wanted = " or ".join(["a number from 0 up" if self.zero else "a number above 0", *self.words])
            self.fail(f"{value!r} is not {wanted}.", param, ctx)
        return number


def features(command: Any) -> Any:
    """The files of features, for the rows and for the columns."""
    for side, noun in (("col", "column"), ("row", "row")):
        about = f"A table with a line for each {noun}: its label, then what is known about it."
        command = click.option(f"--{side}-features", metavar="FILE", help=about)(command)
    return command


def ordered(command: Any) -> Any:
    """The option that becomes a job's `ordered`."""
    choices = {"auto": "auto", "rows": True, "columns": "columns", "no": False}
    return click.option(
        "--ordered",
        type=click.Choice(list(choices)),
        default="auto",
        callback=lambda ctx, param, word: choices[word],
        help="Which side is in order, as it stands. By default, one whose labels or a column are times.",
    )(command)


def names(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...]:
    """The callback for a list of names with commas between them. One that holds a comma is quoted."""
    return tuple(next(csv.reader([value], skipinitialspace=True))) if value else ()


labels = click.option(
    "--labels",
    callback=names,
    metavar="NAME,...",
    help="A wide table's columns that are not data: names, ranges (a:f) or patterns ('id_*').",
)
data_columns = click.option(
    "--columns",
    callback=names,
    metavar="NAME,...",
    help="A table's columns that are data: names, ranges (1990:2020) or patterns ('gene_*').",
)


def _bundle(argument: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
    """A decorator that adds the options, and passes what `build` makes of them as one argument."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**values: Any) -> Any:
            bundled = build(**{name: values.pop(name) for name in options})
            return command(**values, **{argument: bundled})

        decorated: Callable[..., Any] = run
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _read_options(separator: str | None, decimal: str | None, encoding: str, **rest: Any) -> ReadOptions:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise click.BadParameter(f"{encoding!r} is not a known encoding.", param_hint="--encoding") from None
    if separator in ("", '"', "\n"):
        raise click.BadParameter(f"{separator!r} cannot separate fields.", param_hint="--separator")
    separator = separator and _SEPARATORS.get(separator, separator)
    return ReadOptions(separator=separator, decimal=_DECIMALS.get(decimal or ""), encoding=encoding, **rest)


def _solve_options(progress: bool | None, **rest: Any) -> dict[str, Any]:
    given = {name: value for name, value in rest.items() if value is not None}
    return {**given, "progress": sys.stderr.isatty() if progress is None else progress}


reading = _bundle(
    "reading",
    _read_options,
    missing=click.option(
        "--missing",
        multiple=True,
        metavar="TEXT",
        help='A value that stands for a gap, such as 99. Repeatable. "" says that no number does.',
    ),
    header=click.option(
        "--header/--no-header", default=None, help="Whether the first row names the columns."
    ),
    separator=click.option("--separator", metavar="TEXT", help="What separates fields: tab, space, ';', ..."),
    decimal=click.option("--decimal", type=click.Choice(list(_DECIMALS)), help="The decimal mark."),
    encoding=click.option(
        "--encoding", default="utf-8", show_default=True, help="The encoding of text files."
    ),
)

_RUNNING = {
    "max_time": click.option(
        "--max-time",
        type=Number(),
        metavar="SECONDS",
        help="Stop after this long, with the best point so far.",
    ),
    "seed": click.option(
        "--seed", type=click.IntRange(min=0), metavar="N", help="The random seed.  [default: 0]"
    ),
    "threads": click.option(
        "--threads", type=click.IntRange(min=1), metavar="N", help="The number of threads."
    ),
    "progress": click.option(
        "--progress/--no-progress", default=None, help="Show progress.  [default: on a terminal]"
    ),
}
running = _bundle("running", _solve_options, **_RUNNING)
solving = _bundle(
    "solving",
    _solve_options,
    tol=click.option(
        "--tol", type=Number(), help="The relative gap that counts as certified.  [default: 1e-4]"
    ),
    max_rank=click.option(
        "--max-rank", type=click.IntRange(min=1), metavar="N", help="The highest rank to try."
    ),
    **_RUNNING,
)


def outputs(what: str) -> Decorator:
    """-o, --model, --plot and --json. `what` says what -o writes."""
    return _bundle(
        "outputs",
        Outputs,
        table=click.option("-o", "--output", "table", metavar="FILE", help=f"Write {what}."),
        model=click.option("--model", metavar="FILE", help="Save the fitted model."),
        plot=click.option("--plot", metavar="FILE", help="Draw the fit: .png, .svg or .pdf."),
        as_json=click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
    )
