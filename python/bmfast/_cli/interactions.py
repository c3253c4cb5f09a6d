"""bmfast interactions"""

from typing import Any

import click
import pandas as pd

import bmfast as bm

from .. import _io
from . import _options
from ._features import labels_of, with_features
from ._observations import events, refuse_single_events
from ._outputs import Outputs
from ._summary import Summary


def _rank(ctx: click.Context, param: click.Parameter, text: str) -> int | str | None:
    if text not in ("auto", "none") and not (text.isdecimal() and int(text) > 0):
        raise click.BadParameter(f"{text!r} is not a whole number above 0, auto or none.")
    return int(text) if text.isdecimal() else None if text == "none" else text


@click.command("interactions")
@click.argument("file")
@_options.outputs("each user's ten best new items")
@click.option("--without-observations", is_flag=True, help="Leave the events out of the saved model.")
@_options.layout(
    "Whether each line is an event (long), a row of a crosstab (wide) or a basket.  [default: long]",
    "baskets",
)
@_options.names("--columns", "The columns of the log to use.", metavar="USER,ITEM[,AMOUNT]")
@_options.number("--lam", "The penalty on the nuclear norm.  [default: auto]", auto=True)
@_options.number(
    "--confidence", "How much more an event weighs than its absence.  [default: auto]", auto=True, zero=True
)
@click.option(
    "--rank",
    callback=_rank,
    default="auto",
    metavar="N|auto|none",
    help="The most terms. auto stops once the ranking does not improve, and none certifies.  [default: auto]",
)
@_options.number(
    "--count-weighting",
    "Weight each user's and item's penalty by its number of events, to this power.  [default: 0.5]",
    zero=True,
    default=0.5,
)
@_options.features
@_options.path("--validation", "Other events to judge by, in place of a tenth of FILE.")
@_options.reading
@_options.solving
def command(
    file: str,
    outputs: Outputs,
    without_observations: bool,
    layout: str | None,
    columns: tuple[str, ...],
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    **model: Any,
) -> None:
    """Learn to recommend from FILE, a log of clicks, plays or purchases.

    Each line has a user, an item and perhaps an amount, and repeats add up. FILE may also be a sparse matrix.
    Whatever is auto is chosen by NDCG on held-out events. Use the model with `bmfast recommend`.
    """
    if without_observations and outputs.model is None:
        raise click.UsageError("--without-observations applies to the file that --model names.")
    outputs.check(file, model["row_features"], model["col_features"], model["validation"])
    seen = events(file, reading, layout, columns)
    if not model["row_features"]:
        refuse_single_events(seen)
    is_table = isinstance(seen.data, pd.DataFrame)
    sides = tuple(side for _, side in seen.data.items()) if is_table else seen.data
    model = with_features(model, labels_of(sides), reading)
    if model["validation"]:
        model["validation"] = events(model["validation"], reading, layout, columns).data
    with seen.naming_lines():
        fit = bm.interactions(seen.data, columns=seen.data.columns if is_table else None, **model, **solving)

    summary = seen.summary()
    _describe(fit, summary)
    saved = fit.without_observations() if without_observations else fit
    outputs.finish(fit, summary, lambda path: _io.write_table(path, fit.recommend()), saved=saved)


def _describe(fit: Any, summary: Summary) -> None:
    shape = f"{fit.shape[0]:,} users and {fit.shape[1]:,} items, in {fit.observed:,} pairs"
    summary.add("shape", shape, shape=fit.shape, observed=fit.observed)
    for name in ("confidence", "lam", "rank"):
        summary.add(name, f"{getattr(fit, name):.6g}", **{name: getattr(fit, name)})
    if features := fit.summary().get("features"):
        summary.add("features", features, features=features)
    for name, label in (("ndcg", "NDCG at 10"), ("recall", "recall at 10")):
        figures = {key: (fit.held_out_ranking or {}).get(key) for key in (name, f"popularity_{name}")}
        text = "{:.4f} on held-out events; popularity gets {:.4f}"
        summary.add(
            label, text.format(*figures.values()) if fit.held_out_ranking else "not measured", **figures
        )
    summary.add_certificate(fit)
