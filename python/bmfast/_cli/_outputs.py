"""A job's files and summary: the paths are checked before the solve and written after it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from .. import _figures
from .._io import check_table_path, split_part
from .._storage._atomic import check_writable
from ._messages import INTERRUPTED
from ._summary import Summary


@dataclass(frozen=True)
class Outputs:
    """Where a job's results go."""

    table: str | None
    model: str | None
    plot: str | None
    as_json: bool
    started: float = field(default_factory=time.perf_counter)

    def check(
        self, *inputs: str | None, more: Sequence[str | None] = (), checkpoint: str | None = None
    ) -> None:
        """Refuse, before anything is read, a path that cannot be written or that names an input.

        `more` holds the paths of a job's further tables.
        """
        if "-" in (self.model, self.plot, *more) or (self.table == "-" and self.as_json):
            raise click.UsageError("Standard output takes either the table (-o -) or the summary (--json).")
        refuse_overlap(inputs, [self.table, self.model, self.plot, *more, checkpoint])
        for path in (self.table, *more):
            if path is not None:
                check_table_path(path)
        for path in (self.model, checkpoint):
            if path is not None:
                check_writable(path)
        if self.plot is not None:
            _figures.check(self.plot)

    def finish(
        self,
        fit: Any,
        summary: Summary,
        write: Callable[[str], None] | None = None,
        more: Sequence[tuple[str | None, Callable[[str], None]]] = (),
        saved: Any = None,
    ) -> None:
        """Write the files and print the summary. `write` takes the path of -o.

        --model saves the fit, or `saved` in its place.
        After Ctrl-C the best point so far goes to new files only, and the exit code is 130.
        """
        interrupted = fit.status == "interrupted"
        written: list[str] = []
        # The model comes first: it is small, and the rest can be had from it should the disk fill up.
        writers: list[tuple[str | None, Any]] = [
            (self.model, (fit if saved is None else saved).save),
            (self.table, write),
            *more,
            (self.plot, lambda path: _figures.save(fit.plot(), path)),
        ]
        for path, writer in writers:
            if path is not None and interrupted and os.path.isfile(path):
                click.echo(f"Warning: {path} is left as it was, since the solve was interrupted.", err=True)
            elif path is not None:
                try:
                    writer(path)
                except Exception:
                    if written:
                        click.echo(
                            f"Wrote only {', '.join(written)}. The other files are as they were.", err=True
                        )
                    raise
                written.append(path)
        seconds = time.perf_counter() - self.started
        summary.add("time", f"{seconds:.2f} s", seconds=seconds)
        if files := [path for path in written if path != "-"]:
            summary.add("wrote", ", ".join(files))
        summary.show(as_json=self.as_json, err=self.table == "-")
        if interrupted:
            raise click.exceptions.Exit(INTERRUPTED)


def refuse_overlap(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Refuse an output that would replace an input or another output."""
    taken = {os.path.realpath(split_part(path)[0]): "an input" for path in inputs if path and path != "-"}
    for path in outputs:
        if path is None or path in ("-", os.devnull):
            continue
        if use := taken.get(os.path.realpath(path)):
            raise ValueError(f"cannot write {path}: it is also {use}. Choose another name.")
        taken[os.path.realpath(path)] = "another output"
