"""bmfast rpca"""

from typing import Any

import click

from .. import _io
from .._jobs.rpca import RobustPCA, robust_pca
from . import _matrices, _options
from ._observations import Observations
from ._outputs import Outputs
from ._summary import Summary


@click.command("rpca")
@click.argument("file")
@_options.number(
    "--lam",
    "The penalty on the nuclear norm.  [default: auto, the square root of the longer side]",
    auto=True,
)
@_options.number("--scale", "Residuals below this count as noise.  [default: auto]", auto=True)
@_options.standardize
@_options.outputs("the low-rank part, in the layout of FILE")
@_options.path("--outliers", "Write the data minus its low-rank part.")
@_matrices.tables
@_options.reading
@_options.solving
def command(
    file: str,
    outliers: str | None,
    tables: _matrices.Tables,
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    **model: Any,
) -> None:
    """Split FILE into a low-rank part and sparse outliers, and prove the split optimal.

    FILE is a wide table, a matrix, or a stack of frames in a .npy or .npz file. Use - for standard input.
    """
    seen = tables.read(file, reading, outputs, more=outliers)
    with seen.naming_lines():
        fit = robust_pca(seen.for_fit(seen.data), missing=reading.codes, **model, **solving)
    more = [(outliers, lambda path: seen.write(path, fit.outliers())), *tables.writers(seen, fit)]
    outputs.finish(fit, _summary(seen, fit), lambda path: seen.write(path, fit.low_rank()), more)


def _summary(seen: Observations, fit: RobustPCA) -> Summary:
    summary, share = _matrices.begin_summary(seen, fit), fit.outlier_share
    summary.add("lam", f"{fit.lam:.6g}", lam=fit.lam)
    unit = " of each column's spread" * fit.standardized
    summary.add("scale", f"{fit.scale:.4g}{unit}", scale=fit.scale, standardized=fit.standardized)
    summary.add("rank", str(fit.rank), rank=fit.rank)
    limit = "three times the scale" if fit.standardized else f"{fit.threshold:.4g}"
    summary.add(
        "outliers",
        f"{share:.2%} of the cells are off by more than {limit}",
        outlier_share=share,
        threshold=fit.threshold,
    )
    summary.add_certificate(fit)
    if fit.polished:
        text = "yes: the proof is about the convex optimum, and not the low-rank part that is written"
        summary.add("polished", text, polished=True)
    return summary
