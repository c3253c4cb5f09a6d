"""The `bmfast` command.

Each subcommand is the `command` of the module of its name, and has a line in `_COMMANDS`. It is imported only
when it is run, so that `bmfast --help` is quick. `complete.py` shows how to use the shared options.
"""

import importlib
from typing import Any

import click

from ._messages import plain_messages

_COMMANDS = {
    "complete": "Fill the gaps of a table, and prove the fit optimal.",
    "impute": "Fill a table of numbers and categories, with intervals and draws.",
    "info": "Show the build in use and the threads.",
    "interactions": "Learn to recommend from a log of clicks, plays or purchases.",
    "localize": "Find positions from some of the distances between points.",
    "maxcut": "Find a large cut of a graph, and prove a bound on the largest.",
    "pca": "PCA with error bars or weights, and with gaps.",
    "predict": "Predict cells, or fill new rows, from a saved model.",
    "recommend": "List the best columns for rows, from a saved model.",
    "rpca": "Split a table or a video into a low-rank part and outliers.",
    "sdp": "Solve a semidefinite program, and prove the answer.",
    "tomography": "Find the quantum state that best explains Pauli measurements.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with plain_messages(lambda: self.get_command(ctx, ctx.invoked_subcommand or "")):
            return super().invoke(ctx)


@click.group("bmfast", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bmfast")
def main() -> None:
    """The proven optimum of a low-rank matrix problem, fast.

    \b
    bmfast complete ratings.csv --model ratings.bmfast
    bmfast recommend ratings.bmfast 17
    """
