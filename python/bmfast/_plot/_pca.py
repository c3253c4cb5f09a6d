"""A weighted PCA at a glance: the variance explained, the samples' scores and the first components."""

from functools import partial
from typing import Any

import numpy as np

from .._checks import Array
from ._completion import draw_panels
from ._solution import name_features, spectrum_panel

_COMPONENTS_SHOWN = 3


def draw(fit: Any) -> Any:
    """The figure. It has a panel for the path if lam was chosen."""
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
    if name_features(panel, fit):
        width = 0.8 / len(components)
        for k, component in enumerate(components):
            panel.bar(features + (k + 0.5) * width - 0.4, component, width, label=f"PC{k + 1}")
    else:
        for k, component in enumerate(components):
            panel.plot(features, component, linewidth=0.7, alpha=0.8, label=f"PC{k + 1}")
    panel.set(title=f"Components{units}")
    panel.legend(frameon=False)
