"""bmfast info"""

import click

from .. import _native
from ._summary import Summary


@click.command("info")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def command(as_json: bool) -> None:
    """Show the build in use and the threads."""
    summary = Summary()
    for key, value in _native.describe().items():
        summary.add(key.replace("_", " "), str(value), **{key: value})
    summary.show(as_json=as_json)
