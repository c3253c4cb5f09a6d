"""A layout at a glance: the map, how well it fits each distance, and the dimensions of the lift."""

from typing import Any

import numpy as np

from .._figures import literal, new_figure
from ._solution import verdict

_MOST_LABELS = 60
_MOST_PAIRS = 20_000


def draw(fit: Any) -> Any:
    count, dim = fit.positions.shape
    title = (
        f"{count:,} points in {dim}-D, rms residual {fit.rms_residual:.3g} (lifted program {verdict(fit)})"
    )
    figure, (layout, misfit, spectrum) = new_figure(3, title)
    shown = slice(None, None, len(fit.pairs) // _MOST_PAIRS + 1)
    _map(layout, fit, fit.pairs[shown])
    misfit.axhline(0, color="0.6", linewidth=0.8)
    misfit.plot(fit.distances[shown], fit.residuals[shown], ".", markersize=3, alpha=0.5, rasterized=True)
    misfit.set(xlabel="measured distance", ylabel="fitted less measured", title="Residuals")
    colours = ["tab:blue" if axis < dim else "0.7" for axis in range(fit.rank)]
    spectrum.bar(np.arange(1, fit.rank + 1), np.sqrt(fit.singular_values / count), color=colours)
    spectrum.set(xlabel="axis", ylabel="rms extent", title="Dimensions of the lift")
    spectrum.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure


def _map(panel: Any, fit: Any, pairs: np.ndarray) -> None:
    count, dim = fit.positions.shape
    flat = np.column_stack([fit.positions, np.zeros(count)])[:, :2]
    breaks = np.full((len(pairs), 1, 2), np.nan)
    panel.plot(*np.hstack([flat[pairs], breaks]).reshape(-1, 2).T, color="0.85", linewidth=0.4)
    panel.plot(*flat.T, ".", markersize=6 if count <= _MOST_LABELS else 3)
    kinds = [(fit.anchored, "^", "tab:red", "anchor"), (fit.loose, "x", "tab:orange", "too few distances")]
    for chosen, marker, colour, name in kinds:
        if chosen.any():
            panel.plot(*flat[chosen].T, marker, color=colour, label=name)
            panel.legend(fontsize="x-small")
    for label, place in zip(fit.labels, flat, strict=True) if count <= _MOST_LABELS else ():
        panel.annotate(literal(label), place, xytext=(2, 2), textcoords="offset points", fontsize="xx-small")
    panel.set_title("Positions" if dim <= 2 else "Positions: the first two coordinates")
    panel.set_aspect("equal", adjustable="datalim")
