"""bmfast sdp"""

from typing import Any

import click

from .. import _io
from .._io._sdpa import read_sdpa
from .._jobs.sdp import sdp
from .._plot import _relaxation
from . import _options
from ._outputs import Outputs
from ._summary import Summary


@click.command("sdp")
@click.argument("file")
@_options.outputs("the factor U; within each block, Y is U U'")
@click.option(
    "--trace-bound",
    type=_options.Number(zero=True),
    help="Your promise that some optimal Y has at most this trace, if the constraints imply no bound.",
)
@_options.solving
def command(file: str, outputs: Outputs, solving: dict[str, Any], trace_bound: float | None) -> None:
    """Maximise <F0, Y> over positive semidefinite Y with <Fi, Y> = ci, for the SDPA sparse FILE.

    The objective, its upper bound and the multipliers have the file's own signs.
    """
    outputs.check(file)
    cost, constraints, rhs, blocks = read_sdpa(file)
    fit = sdp(cost, constraints, rhs, blocks=blocks, trace_bound=trace_bound, **solving)
    summary, size, objective, bound = Summary(), len(fit.U), 0.0 - fit.objective, 0.0 - fit.lower_bound
    count = f"{len(rhs):,} constraint{'s' * (len(rhs) != 1)}"
    shape = f"{size:,} rows in {len(blocks):,} block{'s' * (len(blocks) > 1)}, {count}"
    summary.add("program", shape, blocks=blocks, constraints=len(rhs))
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
        multipliers=-fit.multipliers,
    )
    summary.add_verdict(fit)
    outputs.finish(
        fit,
        summary,
        write=lambda path: _io.write_matrix(path, fit.U),
        draw=lambda: _relaxation.draw(fit, f"{size:,} rows, {count}", maximised=True),
    )
