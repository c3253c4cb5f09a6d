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
from collections.abc import Callable, Sequence
from typing import Any

import click

from .._io import ReadOptions
from ._outputs import Outputs

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ORDERS = {"auto": "auto", "rows": True, "columns": "columns", "no": False}
_DECIMALS = {"point": ".", "comma": ","}


class _Number(click.ParamType):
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


def number(flag: str, about: str, *, auto: bool = False, zero: bool = False, **more: Any) -> Decorator:
    """A number above 0, or with `zero` from 0 up. With `auto`, that word is allowed, and is the default."""
    kind = _Number(*["auto"] * auto, zero=zero)
    return click.option(flag, type=kind, help=about, **{"default": "auto" if auto else None, **more})


def count(flag: str, about: str, *, least: int = 1, **more: Any) -> Decorator:
    return click.option(flag, type=click.IntRange(min=least), metavar="N", help=about, **more)


def choice(flag: str, words: Sequence[str], about: str) -> Decorator:
    """One of some words, of which the first is the default."""
    return click.option(flag, type=click.Choice(words), default=words[0], help=about)


def names(flag: str, about: str, *aliases: str, metavar: str = "NAME,...") -> Decorator:
    """A list of names with commas between them. One that holds a comma is quoted."""

    def split(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...]:
        return tuple(next(csv.reader([value], skipinitialspace=True))) if value else ()

    return click.option(flag, *aliases, callback=split, metavar=metavar, help=about)


def path(flag: str, about: str) -> Decorator:
    return click.option(flag, metavar="FILE", help=about)


def layout(about: str, *more: str) -> Decorator:
    return click.option("--layout", type=click.Choice(["long", "wide", *more]), help=about)


def interval(about: str) -> Decorator:
    level = click.FloatRange(0, 1, min_open=True, max_open=True)
    return click.option("--interval", type=level, metavar="LEVEL", help=about)


def features(command: Any) -> Any:
    """The files of features, for the rows and for the columns."""
    for side, noun in (("col", "column"), ("row", "row")):
        about = f"A table with a line for each {noun}: its label, then what is known about it."
        command = path(f"--{side}-features", about)(command)
    return command


ordered = click.option(
    "--ordered",
    type=click.Choice(list(_ORDERS)),
    default="auto",
    callback=lambda ctx, param, word: _ORDERS[word],
    help="Which side is in order, as it stands. By default, one whose labels or a column are times.",
)
standardize = click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Put the columns on one scale.  [default: if their units seem to differ]",
)
labels = names(
    "--labels", "A wide table's columns that are not data: names, ranges (a:f) or patterns ('id_*')."
)


def bundle(argument: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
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


reading = bundle(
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
    "max_time": number("--max-time", "Stop after this long, with the best point so far.", metavar="SECONDS"),
    "seed": count("--seed", "The random seed.  [default: 0]", least=0),
    "threads": count("--threads", "The number of threads."),
    "progress": click.option(
        "--progress/--no-progress", default=None, help="Show progress.  [default: on a terminal]"
    ),
}
running = bundle("running", _solve_options, **_RUNNING)
solving = bundle(
    "solving",
    _solve_options,
    tol=number("--tol", "The relative gap that counts as certified.  [default: 1e-4]"),
    max_rank=count("--max-rank", "The highest rank to try."),
    **_RUNNING,
)


def outputs(what: str) -> Decorator:
    """-o, --model, --plot and --json. `what` says what -o writes."""
    return bundle(
        "outputs",
        Outputs,
        table=click.option("-o", "--output", "table", metavar="FILE", help=f"Write {what}."),
        model=path("--model", "Save the fitted model."),
        plot=path("--plot", "Draw the fit: .png, .svg or .pdf."),
        as_json=click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
    )
