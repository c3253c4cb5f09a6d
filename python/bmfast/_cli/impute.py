"""bmfast impute"""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import click

from .. import _io
from .._io._table import listed as listed_names
from .._jobs.impute import Imputation, impute, listed
from .._objects import has_default_labels
from . import _options
from ._cases import cases, names_of
from ._outputs import Outputs
from ._summary import Summary

_MOST_ERRORS_SHOWN = 20


@click.command("impute")
@click.argument("file")
@_options.outputs("the filled table")
@_options.count("--draws", "Also write N multiple imputations: with -o out.csv, to out-1.csv and so on.")
@_options.interval(
    "Also write the ends of each gap's interval: with -o out.csv, to out-low.csv and out-high.csv."
)
@click.option("--replace", is_flag=True, help="Let --draws and --interval replace files that exist.")
@_options.names(
    "--categorical",
    "Columns that are categories, such as numeric codes: names, ranges (a:f) or patterns ('q_*').",
)
@_options.names("--exclude", "Columns to pass through, unused and unfilled.", "--labels")
@click.option(
    "--clip/--no-clip", default=None, help="Keep fills in the observed range.  [default: except in series]"
)
@_options.ordered
@_options.reading
@_options.running
def command(
    file: str,
    outputs: Outputs,
    draws: int | None,
    interval: float | None,
    replace: bool,
    categorical: tuple[str, ...],
    exclude: tuple[str, ...],
    clip: bool | None,
    ordered: Any,
    reading: _io.ReadOptions,
    running: dict[str, Any],
) -> None:
    """Fill the gaps of a table of numbers, yes/no columns and categories, from a learned covariance.

    FILE has one row for each case: delimited text, Excel, Parquet, Feather, Stata, .npy or .npz, plain or
    compressed. Use - for standard input. Identifiers, free text and dates pass through. This is a likelihood
    fit, which has no certificate.
    """
    if (draws or interval) and outputs.table in (None, "-"):
        raise click.UsageError("--draws and --interval write files beside the one of -o. Pass -o FILE.")
    draw_paths = [_beside(outputs.table, str(k + 1)) for k in range(draws or 0)]
    end_paths = [_beside(outputs.table, end) for end in ("low", "high") if interval]
    outputs.check(file, more=[*draw_paths, *end_paths])

    def refuse_existing(*paths: str) -> None:
        if not replace and (taken := [path for path in paths if os.path.lexists(path)]):
            raise ValueError(
                f"--draws and --interval would replace {listed_names(taken)}. "
                "Choose another name for -o, or pass --replace."
            )

    refuse_existing(*draw_paths, *end_paths)
    source = _io.read(file, dataclasses.replace(reading, expects_header=True))
    categories, excluded = _chosen(source, categorical), _chosen(source, exclude)
    if isinstance(source, _io.Table) and source.columns[0] == "" and len(source.columns) > 1:
        excluded += names_of(source)[:1]  # the row names that R and pandas write
    if isinstance(source, _io.Table) and source.columns[-1] == "" and not any(source.sample[:, -1]):
        excluded += names_of(source)[-1:]  # left by a separator at the end of each line
    table = cases(source, {*categories, *excluded})
    if outputs.table is not None:
        _io.check_table_path(outputs.table, table.frame.shape)
    fit = impute(
        table.frame,
        categorical=categories,
        exclude=excluded,
        missing=reading.codes,
        ordered=ordered,
        clip="auto" if clip is None else clip,
        **running,
    )

    @functools.cache
    def further_tables() -> dict[str, Any]:
        drawn = fit.draws(draws, running.get("seed", 0)) if draws else []
        ends = fit.interval(interval) if interval else ()
        return dict(zip(draw_paths + end_paths, [*drawn, *ends], strict=True))

    def write_further(path: str) -> None:
        drawn = further_tables()[path]
        refuse_existing(path)  # it may have appeared during the fit
        table.write(path, drawn)

    summary = Summary.of_file(source.name, source.form)
    _describe(fit, summary)
    further = [(path, write_further) for path in draw_paths + end_paths]
    outputs.finish(fit, summary, lambda path: table.write(path, fit.filled()), further)


def _beside(path: str | None, mark: str) -> str:
    """From out.csv.gz, out-mark.csv.gz."""
    whole = Path(str(path))
    ending = "".join(whole.suffixes[-2 if whole.suffix.lower() == ".gz" else -1 :])
    return str(whole.with_name(f"{whole.name.removesuffix(ending)}-{mark}{ending}"))


def _chosen(source: _io.Table | _io.Array, choices: tuple[str, ...]) -> list[str]:
    if isinstance(source, _io.Array):
        return [f"column {choice}" for choice in choices]
    names = names_of(source)
    return [names[j] for j in source.positions(choices)]


def _describe(fit: Imputation, summary: Summary) -> None:
    facts, errors = fit.summary(), fit.errors
    summary.add("shape", "{:,} x {:,}".format(*facts["shape"]), shape=facts["shape"])
    columns = int((errors["gaps"] > 0).sum())
    text = f"{facts['gaps_filled']:,} in {columns:,} column{'s' * (columns != 1)}"
    summary.add("gaps filled", text, gaps_filled=facts["gaps_filled"])
    suspects = fit.suspects
    if has_default_labels(fit.table.index):  # a file's rows count from 1
        suspects["row"] += 1
    summary.add_suspects(suspects)
    summary.add("order", facts["order"], order=facts["order"])
    for key in ("groups", "passed_through", "gaps_left", "models"):
        summary.add(key.replace("_", " "), listed(facts[key]), **{key: facts[key]})
    summary.add("outcome", fit.message, status=fit.status, message=fit.message)
    shown = errors[(errors["gaps"] > 0) & (errors["held_out"] > 0)]
    text = "beside that of a fill with the mean or the mode" if len(shown) else "none to show"
    if len(shown) > _MOST_ERRORS_SHOWN:
        shown = shown.nlargest(_MOST_ERRORS_SHOWN, "gaps")
        text += f", for the {len(shown)} columns with the most gaps (--json has all)"
    measured = errors.astype(object).where(errors.notna(), None)
    summary.add(
        "held-out error", text, errors=measured.rename_axis("column").reset_index().to_dict("records")
    )
    for row in shown.itertuples():
        summary.add(f"  {row.Index}", f"{row.error:.3g} against {row.baseline:.3g} ({row.measure})")
