"""A weighted PCA at a glance: the variance explained, the samples' scores and the first components."""

from typing import Any

import numpy as np

from .._figures import literal
from ._completion import draw_panels
from ._solution import spectrum_panel

_COMPONENTS_SHOWN = 3
_MOST_NAMES = 30


def draw(fit: Any) -> Any:
    """The figure. It has a panel for the path if lam was chosen."""
    return draw_panels(fit, [_variance, _scores, _components] if fit.rank else [spectrum_panel])


def _variance(panel: Any, fit: Any) -> None:
    numbers, shares = np.arange(1, fit.rank + 1), 100 * fit.explained_variance_ratio
    panel.bar(numbers, shares, label="each")
    panel.plot(numbers, shares.cumsum(), ".-", color="tab:gray", label="together")
    panel.set(xlabel="component", ylabel="% of the variance", ylim=(0, 102), title="Variance explained")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.legend(frameon=False)


def _scores(panel: Any, fit: Any) -> None:
    scores, names = fit.scores, ("PC1", "PC2")
    if fit.rank == 1:
        scores, names = np.column_stack([np.arange(len(scores)), scores]), ("sample", "PC1")
    panel.plot(*scores[:, :2].T, ".", markersize=4, alpha=0.6, rasterized=len(scores) > 5000)
    panel.set(xlabel=names[0], ylabel=names[1], title="Scores")
    panel.locator_params(axis="x", nbins=5)


def _components(panel: Any, fit: Any) -> None:
    components, features = fit.components[:_COMPONENTS_SHOWN], np.arange(fit.shape[1])
    if len(features) <= _MOST_NAMES:
        width = 0.8 / len(components)
        for k, component in enumerate(components):
            panel.bar(features + (k + 0.5) * width - 0.4, component, width, label=f"PC{k + 1}")
        panel.set_xticks(
            features, [literal(str(name)[:16]) for name in fit.col_labels], rotation=90, fontsize=7
        )
    else:
        for k, component in enumerate(components):
            panel.plot(features, component, linewidth=0.7, alpha=0.8, label=f"PC{k + 1}")
        panel.set(xlabel="feature")
    panel.set(title="Components")
    panel.legend(frameon=False)
