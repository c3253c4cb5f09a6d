"""bmfast sdp"""

from typing import Any

import click

from .. import _io
from .._jobs.sdp import sdp
from .._jobs.sdp._method import METHODS
from . import _options
from ._outputs import Outputs
from ._summary import Summary


@click.command("sdp")
@click.argument("file")
@_options.outputs("the factor U; within each block, Y is U U'")
@_options.number(
    "--trace-bound",
    "Your promise that some optimal Y has at most this trace, if the constraints imply no bound.",
    zero=True,
)
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="auto",
    help="The factored solver, for large programs of low rank; the interior-point method, for small or stiff "
    "ones; splitting, for those that penalise each cell; or whichever suits (the default).",
)
@_options.solving
def command(
    file: str, outputs: Outputs, solving: dict[str, Any], trace_bound: float | None, method: str
) -> None:
    """Maximise <F0, Y> over positive semidefinite Y with <Fi, Y> = ci, for the SDPA FILE.

    The objective, its upper bound and the multipliers have the file's own signs.
    """
    outputs.check(file)
    fit = sdp(file, trace_bound=trace_bound, method=method, **solving)
    summary, size, objective, bound = Summary(), len(fit.U), fit.objective, fit.upper_bound
    blocks, constraints = list(fit.blocks), len(fit.multipliers)
    count = f"{constraints:,} constraint{'s' * (constraints != 1)}"
    shape = f"{size:,} rows in {len(blocks):,} block{'s' * (len(blocks) > 1)}, {count}"
    summary.add("program", shape, blocks=blocks, constraints=constraints)
    summary.add("method", fit.method, method=fit.method)
    summary.add("rank", str(fit.rank), rank=fit.rank)
    trace = "none known" if fit.trace_bound is None else f"{fit.trace_bound:.8g}"
    summary.add("trace bound", trace, trace_bound=fit.trace_bound)
    summary.add(
        "objective", f"{objective:.8g} (upper bound {bound:.8g})", objective=objective, upper_bound=bound
    )
    summary.add(
        "infeasibility",
        f"{fit.infeasibility:.2g}",
        infeasibility=fit.infeasibility,
        multipliers=fit.multipliers,
    )
    summary.add_verdict(fit)
    outputs.finish(fit, summary, lambda path: _io.write_matrix(path, fit.U))
