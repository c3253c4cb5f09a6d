"""bmfast pca"""

from typing import Any

import click

from .. import _io
from .._jobs.pca import WeightedPCA, weighted_pca
from . import _matrices, _options
from ._observations import Observations
from ._outputs import Outputs
from ._summary import Summary

_SHARES_SHOWN = 8


@click.command("pca")
@click.argument("file")
@click.option("--sigma", metavar="FILE", help="A table of error bars, of the data's shape.")
@click.option(
    "--weights",
    metavar="FILE",
    help="A table of weights, 1/sigma^2, in place of --sigma. A weight of 0 makes a gap.",
)
@click.option("--rank", type=click.IntRange(min=1), metavar="N", help="The largest number of components.")
@click.option(
    "--lam",
    type=_options.Number("auto", zero=True),
    help="The penalty on the nuclear norm, or auto to choose it by held-out error.  [default: none]",
)
@click.option(
    "--standardize/--no-standardize", default=None, help="Put columns with different units on one scale."
)
@click.option("--psd", is_flag=True, help="FILE is a symmetric matrix, such as a covariance.")
@click.option(
    "--starts", type=click.IntRange(min=1), metavar="N", help="Starting points to try.  [default: 1 to 16]"
)
@_options.outputs("the fit to every cell, in the layout of FILE")
@_matrices.scores_option
@_matrices.components_option
@_options.data_columns
@_options.labels
@_options.reading
@_options.solving
def command(
    file: str,
    sigma: str | None,
    weights: str | None,
    scores: str | None,
    components: str | None,
    labels: tuple[str, ...],
    columns: tuple[str, ...],
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    **model: Any,
) -> None:
    """Find the principal components of FILE, whose rows are samples. Give --rank, --lam or both.

    FILE is a wide table or an array; arrays.npz:flux picks one array of several. Use - for standard input.
    """
    if sigma and weights:
        raise click.UsageError("Give --sigma or --weights, not both: a weight is 1/sigma^2.")
    if model["rank"] is None and not model["lam"]:
        raise click.UsageError("Give a --rank (as in ordinary PCA), a --lam above 0, or both; or --lam auto.")
    outputs.check(file, sigma, weights, more=[scores, components])
    seen = _matrices.read_data(file, reading, labels, columns)
    if outputs.table is not None:
        _io.check_table_path(outputs.table, seen.shape)
    if path := sigma or weights:
        model["sigma" if sigma else "weights"] = _matrices.read_matched(path, reading, labels, columns, seen)
    with seen.naming_lines(path):
        fit = weighted_pca(seen.data, missing=reading.codes, **model, **solving)
    outputs.finish(
        fit,
        _summary(seen, fit),
        write=lambda path: seen.write(path, fit.low_rank()),
        draw=fit.plot,
        more=_matrices.factor_writers(seen, fit, scores, components, mean=fit.mean),
    )


def _summary(seen: Observations, fit: WeightedPCA) -> Summary:
    summary = _matrices.begin_summary(seen, fit)
    summary.add("lam", f"{fit.lam:.6g}" + (" (chosen by held-out error)" if fit.path else ""), lam=fit.lam)
    if fit.lam or fit.standardized:
        summary.add(
            "columns", "standardised" if fit.standardized else "as they are", standardized=fit.standardized
        )
    summary.add("rank", str(fit.rank), rank=fit.rank)
    shares = fit.explained_variance_ratio
    listed = [f"{share:.1%}" for share in shares[:_SHARES_SHOWN]] + ["..."] * (fit.rank > _SHARES_SHOWN)
    summary.add(
        "explained",
        f"{shares.sum():.1%} of the variance" + (f" ({', '.join(listed)})" if fit.rank > 1 else ""),
        explained_variance=fit.explained_variance,
        explained_variance_ratio=shares,
    )
    each = fit.chi_squared / fit.observed
    summary.add("chi squared", f"{fit.chi_squared:.8g} ({each:.4g} a cell)", chi_squared=fit.chi_squared)
    summary.add_suspects(fit.suspects)
    summary.add_certificate(fit)
    if fit.status == "rank_limit":
        summary.add("", fit.message)
    return summary
