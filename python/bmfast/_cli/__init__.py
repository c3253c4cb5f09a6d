"""The `bmfast` command.

Each module here whose name has no leading underscore is a subcommand of that name, and defines `command`.
It is imported only when it is run or listed. `complete.py` shows how to use the shared options.
"""

import importlib
import pkgutil
from typing import Any

import click

from ._messages import plain_messages


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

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
