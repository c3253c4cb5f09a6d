"""Any solve at a glance: how lam was chosen, if it was, the spectrum, and the gap by round."""

from typing import Any

import numpy as np

from .._figures import new_figure

_CHOSEN = "tab:red"


def draw(fit: Any) -> Any:
    return draw_panels(fit, [spectrum_panel, gap_panel])


def headline(fit: Any) -> str:
    return f"{len(fit.U):,} x {len(fit.V):,}, lam {fit.lam:.3g}, rank {fit.rank}: {verdict(fit)}"


def verdict(fit: Any) -> str:
    if not fit.certified:
        return "not certified"
    return "certified" if fit.bound_rank is None else f"certified for {fit.bound_covers}"


def spectrum_panel(panel: Any, fit: Any) -> None:
    panel.set(xlabel="component", ylabel="singular value", title="Spectrum")
    if fit.rank == 0:
        panel.text(0.5, 0.5, "rank 0: no low-rank term", ha="center", transform=panel.transAxes)
        panel.set(xticks=[], yticks=[])
        return
    panel.semilogy(np.arange(1, fit.rank + 1), fit.singular_values, marker=".")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)


def gap_panel(panel: Any, fit: Any) -> None:
    # A gap at or below rounding error has no place on a log scale.
    gaps = np.maximum([step.gap for step in fit.history], np.finfo(float).eps)
    panel.semilogy(np.arange(1, len(gaps) + 1), gaps, marker=".")
    panel.set(xlabel="round", ylabel="relative gap", title="Distance from the optimum")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)


def draw_panels(fit: Any, panels: list[Any]) -> Any:
    """A titled figure of these panels, after one for the path if lam was chosen."""
    panels = panels if getattr(fit, "path", None) is None else [_path_panel, *panels]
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
