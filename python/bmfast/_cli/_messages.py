"""Warnings and errors as plain lines on standard error, in the command line's own terms."""

import contextlib
import errno
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

from .._data._errors import ObservationError

INTERRUPTED = 130  # what a shell reports for Ctrl-C

_USER_ERRORS = (ValueError, TypeError, IndexError, ImportError, OSError, MemoryError)
_ARGUMENT = re.compile(r"""(?<![\w'"/.-])([a-z_]+)(=(?:"([^"]*)"|([\w.+-]*\w|\(\)))?)?(?![\w'"/]|\.\w)""")


@contextlib.contextmanager
def plain_messages(running: Callable[[], click.Command | None]) -> Iterator[None]:
    """Show no traceback and no source line. `running` gives the command whose flags messages should name."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        click.echo(f"Warning: {with_flags(str(message), running())}", err=True)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            warnings.simplefilter("default", UserWarning)
            yield
    except KeyboardInterrupt:
        _hush_finalisers()
        click.echo("Interrupted.", err=True)
        raise click.exceptions.Exit(INTERRUPTED) from None
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except Exception as error:
        # click ends quietly when the reader of a pipe, such as head, has gone.
        if os.environ.get("BMFAST_TRACEBACK") or getattr(error, "errno", None) == errno.EPIPE:
            raise
        if isinstance(error, OSError):
            _hush_finalisers()
        raise click.ClickException(with_flags(_explained(error), running())) from None


@contextlib.contextmanager
def naming_lines(name: str, table: Any = None, weights: str | None = None) -> Iterator[None]:
    """Put a file's name, or the lines of its `table`, before a job's complaint, or else that of `weights`."""
    try:
        yield
    except ObservationError as error:
        place = name if table is None else table.place(*error.positions)
        raise error.at(weights if weights and error.in_weights else place) from None


def _hush_finalisers() -> None:
    """A half-written workbook would print tracebacks of its own as it is collected."""
    sys.unraisablehook = lambda _: None


def with_flags(message: str, command: click.Command | None) -> str:
    """Turn the Python arguments in a message into flags: duplicates="mean" into --duplicates mean."""
    flags = (
        {flag for option in command.params for flag in option.opts + option.secondary_opts} if command else ()
    )

    def replace(match: re.Match[str]) -> str:
        name, assigned, value = match[1], match[2], match[3] or match[4]
        flag = f"--{'no-' if value == 'False' else ''}{name.replace('_', '-')}"
        if flag not in flags or not (assigned or "_" in name):
            return match[0]
        value = {"()": '""', "None": "none"}.get(value, value)
        return flag if value in (None, "True", "False") else f"{flag} {value}"

    return _ARGUMENT.sub(replace, message)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) and not str(error):
        return "There is not enough memory."
    if isinstance(error, _USER_ERRORS):
        return str(error)
    return f"bmfast has a fault ({error!r}). Set BMFAST_TRACEBACK=1 to see where, and please report it."
