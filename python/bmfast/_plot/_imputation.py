"""An imputation at a glance: each column's held-out error, and its observed beside its filled values."""

from typing import Any

import numpy as np

from .._figures import blank_figure, literal

_MOST_NAMED = 40  # columns in the panel of errors
_MOST_PANELS, _ACROSS = 9, 3
_MOST_LEVELS, _BINS = 8, 20
_LONGEST_LABEL = 18
_OBSERVED, _FILLED = "0.72", "tab:blue"


def draw(errors: Any, table: Any, filled: Any, places: np.ndarray) -> Any:
    """The figure. `errors` has a row for each of the table's columns at `places`, in the table's order."""
    gaps, places = errors["gaps"].to_numpy(), np.sort(places)
    shown = np.sort(np.argsort(-gaps, kind="stable")[: min(np.count_nonzero(gaps), _MOST_PANELS)])
    across, down = min(len(shown), _ACROSS), max(-(-len(shown) // _ACROSS), 1)
    named = len(errors) if len(errors) <= _MOST_NAMED else 0
    title = f"{len(table):,} x {table.shape[1]:,}, {gaps.sum():,} gaps filled"
    if len(shown) < np.count_nonzero(gaps):
        title += f" (the {len(shown)} columns with the most are shown)"
    figure = blank_figure(4.8 + 3 * across, 1 + max(2.6, 2.1 * down, 0.2 * named), title)
    grid = figure.add_gridspec(down, 1 + across, width_ratios=[1.5] + [1] * across)
    _errors_panel(figure.add_subplot(grid[:, 0]), errors)
    for k, column in enumerate(shown):
        panel = figure.add_subplot(grid[k // across, 1 + k % across])
        before, after = table.iloc[:, places[column]], filled.iloc[:, places[column]]
        parts = before.dropna(), after[before.isna().to_numpy()]
        has_levels = errors["kind"].iloc[column] in ("category", "ordered") or before.nunique() <= 2
        (_levels_panel if has_levels else _numbers_panel)(panel, *parts)
        panel.set(
            title=f"{_short(before.name)} ({gaps[column]:,} filled)", ylabel="share" * (k % across == 0)
        )
        panel.title.set_fontsize("medium")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    if len(shown):
        figure.legend(
            *figure.axes[1].get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
        )
    return figure


def _errors_panel(panel: Any, errors: Any) -> None:
    ratios = (errors["error"] / errors["baseline"].where(errors["baseline"] > 0)).to_numpy()
    if len(errors) <= _MOST_NAMED:
        panel.barh(np.arange(len(errors)), ratios, color=_FILLED)
        panel.set_yticks(np.arange(len(errors)), map(_short, errors.index), fontsize="small")
        panel.invert_yaxis()
    else:
        panel.hist(ratios[~np.isnan(ratios)], _BINS, color=_FILLED)
        panel.set(ylabel="columns")
    panel.axvline(1, color="0.3", linestyle="--")
    panel.set(
        xlabel="as a share of the mean's or the mode's (dashed)", title="Held-out error", xlim=(0, None)
    )


def _numbers_panel(panel: Any, observed: Any, filled: Any) -> None:
    parts = [part.to_numpy(dtype=float) for part in (observed, filled)]
    both = np.concatenate(parts)
    edges = np.histogram_bin_edges(both, _BINS)
    if (both == np.rint(both)).all() and np.ptp(both) <= 2 * _BINS:
        edges = np.arange(both.min() - 0.5, both.max() + 1)
    seen, made = (np.histogram(part, edges)[0] / len(part) for part in parts)
    panel.stairs(seen, edges, fill=True, color=_OBSERVED, label="observed")
    panel.stairs(made, edges, color=_FILLED, linewidth=1.5, label="filled")
    panel.locator_params(axis="x", nbins=5)


def _levels_panel(panel: Any, observed: Any, filled: Any) -> None:
    seen = observed.value_counts(normalize=True, sort=not getattr(observed.dtype, "ordered", False))
    seen = seen.iloc[:_MOST_LEVELS]
    made, at = [np.mean(filled.to_numpy() == level) for level in seen.index], np.arange(len(seen))
    panel.bar(at - 0.2, seen.to_numpy(dtype=float), 0.4, color=_OBSERVED, label="observed")
    panel.bar(at + 0.2, made, 0.4, color=_FILLED, label="filled")
    slant = {"rotation": 35, "ha": "right"} if len(seen) > 3 else {}
    panel.set_xticks(at, map(_short, seen.index), fontsize="small", **slant)


def _short(label: Any) -> str:
    return literal(str(label)[:_LONGEST_LABEL])
