"""A completion at a glance: how lam was chosen, the spectrum, and the gap."""

from typing import Any

import numpy as np

from .._engine import Solution
from .._figures import new_figure
from .._jobs.complete import Completion

_CHOSEN = "tab:red"


def draw(fit: Completion) -> Any:
    """The figure. It has no panel for the path if lam was given."""
    return draw_panels(fit, [spectrum_panel, gap_panel])


def draw_panels(fit: Any, panels: list[Any]) -> Any:
    """A titled figure of these panels, after one for the path if lam was chosen."""
    panels = panels if fit.path is None else [_path_panel, *panels]
    verdict = "certified" if fit.certified else "not certified"
    title = f"{fit.shape[0]:,} x {fit.shape[1]:,}, lam {fit.lam:.3g}, rank {fit.rank}: {verdict}"
    figure, axes = new_figure(len(panels), title)
    for panel, draw_panel in zip(axes, panels, strict=True):
        draw_panel(panel, fit)
    return figure


def _path_panel(panel: Any, fit: Any) -> None:
    path = fit.path
    panel.plot(path.lam, path.error, marker=".")
    panel.plot(path.lam[path.best], path.error[path.best], "o", color=_CHOSEN, label="chosen")
    panel.set(xscale="log", xlabel="lam", ylabel="held-out error", title="Choice of lam")
    # Labelled steps say more than decades, which a short path may not span.
    panel.set_xticks(path.lam[:: 1 + len(path.lam) // 7])
    panel.xaxis.set_major_formatter("{x:.3g}")
    panel.minorticks_off()
    panel.legend(frameon=False)


def spectrum_panel(panel: Any, fit: Solution) -> None:
    panel.set(xlabel="component", ylabel="singular value", title="Spectrum")
    if fit.rank == 0:
        panel.text(0.5, 0.5, "rank 0: no low-rank term", ha="center", transform=panel.transAxes)
        panel.set(xticks=[], yticks=[])
        return
    panel.semilogy(np.arange(1, fit.rank + 1), fit.singular_values, marker=".")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)


def gap_panel(panel: Any, fit: Solution) -> None:
    # A gap at or below rounding error has no place on a log scale.
    gaps = np.maximum([step.gap for step in fit.history], np.finfo(float).eps)
    panel.semilogy(np.arange(1, len(gaps) + 1), gaps, marker=".")
    panel.set(xlabel="round", ylabel="relative gap", title="Distance from the optimum")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
