"""A completion at a glance: how lam was chosen, the spectrum, and the gap."""

from typing import Any

import numpy as np

from .._figures import new_figure
from ._solution import gap_panel, headline, spectrum_panel

_CHOSEN = "tab:red"


def draw(fit: Any) -> Any:
    """The figure. It has no panel for the path if lam was given."""
    return draw_panels(fit, [spectrum_panel, gap_panel])


def draw_panels(fit: Any, panels: list[Any]) -> Any:
    """A titled figure of these panels, after one for the path if lam was chosen."""
    panels = panels if fit.path is None else [_path_panel, *panels]
    figure, axes = new_figure(len(panels), headline(fit))
    for panel, draw_panel in zip(axes, panels, strict=True):
        draw_panel(panel, fit)
    return figure


def _path_panel(panel: Any, fit: Any) -> None:
    path = fit.path
    measure = "1 - NDCG on held-out events" if getattr(fit, "held_out_ranking", None) else "held-out error"
    names = np.array(path.features or ["none"] * len(path.lam))
    for name in dict.fromkeys(names):
        label = (
            None
            if (names == "none").all()
            else "no features"
            if name == "none"
            else name.replace(", ", ",\n")
        )
        panel.plot(path.lam[names == name], path.error[names == name], marker=".", label=label)
    panel.plot(path.lam[path.best], path.error[path.best], "o", color=_CHOSEN, label="chosen")
    panel.set(xscale="log", xlabel="lam", ylabel=measure, title="Choice of lam")
    # A short path may not span a decade, and its steps may lie too close together to label.
    panel.set_xticks(np.geomspace(path.lam.min(), path.lam.max(), min(len(path.lam), 5)))
    panel.xaxis.set_major_formatter("{x:.3g}")
    panel.minorticks_off()
    panel.legend(frameon=False, fontsize="small")
