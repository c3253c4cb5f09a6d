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
@click.option(
    "--lam",
    type=_options.Number("auto"),
    default="auto",
    help="The penalty on the nuclear norm. [default: auto, the square root of the longer side]",
)
@click.option(
    "--scale",
    type=_options.Number("auto"),
    default="auto",
    help="Residuals below this count as noise.  [default: auto]",
)
@click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Measure each column in its own spread.  [default: if their units seem to differ]",
)
@_options.outputs("the low-rank part, in the layout of FILE")
@click.option("--outliers", metavar="FILE", help="Write the data minus its low-rank part.")
@_matrices.scores_option
@_matrices.components_option
@_options.data_columns
@_options.labels
@_options.reading
@_options.solving
def command(
    file: str,
    outliers: str | None,
    scores: str | None,
    components: str | None,
    labels: tuple[str, ...],
    columns: tuple[str, ...],
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    **model: Any,
) -> None:
    """Split FILE into a low-rank part and sparse outliers, and prove the split optimal.

    FILE is a wide table, a matrix, or a stack of frames in a .npy or .npz file. Use - for standard input.
    """
    outputs.check(file, more=[outliers, scores, components])
    seen = _matrices.read_data(file, reading, labels, columns)
    for path in (outputs.table, outliers):
        if path is not None:
            _io.check_table_path(path, seen.shape)
    with seen.naming_lines():
        fit = robust_pca(seen.data, missing=reading.codes, **model, **solving)
    outputs.finish(
        fit,
        _summary(seen, fit),
        write=lambda path: seen.write(path, fit.low_rank()),
        draw=fit.plot,
        more=[
            (outliers, lambda path: seen.write(path, fit.outliers())),
            *_matrices.factor_writers(seen, fit, scores, components),
        ],
    )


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
