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
@_options.path("--sigma", "A table of error bars, of the data's shape.")
@_options.path("--weights", "A table of weights, 1/sigma^2, in place of --sigma. A weight of 0 makes a gap.")
@_options.count("--rank", "The largest number of components.")
@_options.number(
    "--lam",
    "The penalty on the nuclear norm, or auto to choose it by held-out error.  [default: none]",
    auto=True,
    zero=True,
    default=None,
)
@_options.standardize
@click.option("--psd", is_flag=True, help="FILE is a symmetric matrix, such as a covariance.")
@_options.count("--starts", "Starting points to try.  [default: 1 to 16]")
@_options.outputs("the fit to every cell, in the layout of FILE")
@_matrices.tables
@_options.reading
@_options.solving
def command(
    file: str,
    sigma: str | None,
    weights: str | None,
    tables: _matrices.Tables,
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
    seen = tables.read(file, reading, outputs, sigma, weights)
    if path := sigma or weights:
        matched = _matrices.read_matched(path, reading, tables.labels, tables.columns, seen)
        model["sigma" if sigma else "weights"] = matched
    with seen.naming_lines(path):
        fit = weighted_pca(seen.for_fit(seen.data), missing=reading.codes, **model, **solving)
    factors = tables.writers(seen, fit, mean=fit.mean)
    outputs.finish(fit, _summary(seen, fit), lambda path: seen.write(path, fit.low_rank()), factors)


def _summary(seen: Observations, fit: WeightedPCA) -> Summary:
    summary = _matrices.begin_summary(seen, fit)
    summary.add_lam(fit)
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
