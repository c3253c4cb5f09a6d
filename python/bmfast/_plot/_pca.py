"""Weighted and robust PCA at a glance."""

from functools import partial
from typing import Any

import numpy as np

from .._checks import Array
from .._figures import literal, new_figure
from ._solution import draw_panels, spectrum_panel, verdict

_COMPONENTS_SHOWN, _MOST_NAMES = 3, 30
_MOST_LINES = 1000  # of a table, on each side: more than the picture has pixels
_FULL_COLOUR = 10  # scales. The largest outlier would leave the others too pale to see


def draw_weighted(fit: Any) -> Any:
    """The variance explained, the samples' scores and the first components."""
    if not fit.rank:
        return draw_panels(fit, [spectrum_panel])
    shares, scores, components, units = fit.explained_variance_ratio, fit.scores, fit.components, ""
    if fit.spreads is not None:  # or the column with the largest unit would hide all else
        standard = fit.singular_values[:, None] * components / fit.spreads
        turn, sizes, components = np.linalg.svd(standard, full_matrices=False)
        scores, units = scores / fit.singular_values @ turn * sizes, ", standardised"
        shares = sizes**2 / max(len(scores) * np.count_nonzero(standard.any(axis=0)), sizes @ sizes)
    panels = (_variance, shares), (_scores, scores), (_components, components)
    return draw_panels(fit, [partial(panel, values, units) for panel, values in panels])


def _variance(ratios: Array, units: str, panel: Any, fit: Any) -> None:
    numbers, shares = np.arange(1, fit.rank + 1), 100 * ratios
    panel.bar(numbers, shares, label="each")
    panel.plot(numbers, shares.cumsum(), ".-", color="tab:gray", label="together")
    panel.set(
        xlabel="component", ylabel="% of the variance", ylim=(0, 102), title=f"Variance explained{units}"
    )
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.legend(frameon=False)


def _scores(scores: Array, units: str, panel: Any, fit: Any) -> None:
    names = "PC1", "PC2"
    if fit.rank == 1:
        scores, names = np.column_stack([np.arange(len(scores)), scores]), ("sample", "PC1")
    panel.plot(*scores[:, :2].T, ".", markersize=4, alpha=0.6, rasterized=len(scores) > 5000)
    panel.set(xlabel=names[0], ylabel=names[1], title=f"Scores{units}")
    panel.locator_params(axis="x", nbins=5)


def _components(components: Array, units: str, panel: Any, fit: Any) -> None:
    components, features = components[:_COMPONENTS_SHOWN], np.arange(fit.shape[1])
    if _name_features(panel, fit):
        width = 0.8 / len(components)
        for k, component in enumerate(components):
            panel.bar(features + (k + 0.5) * width - 0.4, component, width, label=f"PC{k + 1}")
    else:
        for k, component in enumerate(components):
            panel.plot(features, component, linewidth=0.7, alpha=0.8, label=f"PC{k + 1}")
    panel.set(title=f"Components{units}")
    panel.legend(frameon=False)


def draw_robust(fit: Any) -> Any:
    """The data, its two parts, and the spectrum. Of a stack, it shows the frame with the most outliers."""
    title = f"{fit.shape[0]:,} x {fit.shape[1]:,}, rank {fit.rank}, {fit.outlier_share:.1%} outliers"
    figure, axes = new_figure(4, f"{title}: {verdict(fit)}")
    frame, name = fit.layout.frame or (), "Data"
    if len(frame) > 1:
        row = int(np.count_nonzero(np.abs(fit.data - fit.U @ fit.V.T) > fit.threshold, axis=1).argmax())
        # Colour channels are averaged.
        parts = [part.reshape(*frame[:2], -1).mean(axis=2) for part in (fit.data[row], fit.V @ fit.U[row])]
        style: dict[str, Any] = {"aspect": "equal"}
        name = f"Frame {row}"
    else:
        rows, cols = (slice(None, None, -(-side // _MOST_LINES)) for side in fit.shape)
        parts = [fit.data[rows, cols], fit.U[rows] @ fit.V[cols].T]
        extent = -0.5, fit.shape[1] - 0.5, fit.shape[0] - 0.5, -0.5
        style = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    data, low_rank = parts
    if fit.centers is not None and len(frame) < 2:  # or the columns' levels and units would hide all else
        units = fit.units[cols] if fit.standardized else 1.0
        data, low_rank = ((part - fit.centers[cols]) / units for part in parts)
        name = "Data, standardised" if fit.standardized else "Data, centred"
    shades = {"cmap": "gray" if len(frame) > 1 else "viridis", "vmin": low_rank.min(), "vmax": low_rank.max()}
    reach = float(np.nanmax(np.abs(data - low_rank), initial=fit.scale))
    if len(frame) < 2:
        reach = min(reach, _FULL_COLOUR * fit.scale)
    pictures = [
        (name, data, shades),
        ("Low-rank part", low_rank, shades),
        ("Outliers", data - low_rank, {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
    ]
    for panel, (heading, values, colours) in zip(axes, pictures, strict=False):
        figure.colorbar(panel.imshow(values, **style, **colours), shrink=0.8)
        panel.set(title=heading)
        if len(frame) > 1:
            panel.set_axis_off()
        else:
            panel.set(ylabel="sample")
            _name_features(panel, fit)
    spectrum_panel(axes[-1], fit)
    return figure


def _name_features(panel: Any, fit: Any) -> bool:
    """Label the x axis. Returns whether the features are few enough to be named."""
    if fit.shape[1] > _MOST_NAMES:
        panel.set(xlabel="feature")
        return False
    names = [literal(str(name)[:16]) for name in fit.col_labels]
    panel.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    return True
