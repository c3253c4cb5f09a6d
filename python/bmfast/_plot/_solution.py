"""Any solve at a glance: the spectrum, and the gap by round."""

from typing import Any

import numpy as np

from .._figures import literal, new_figure

_MOST_NAMES = 30


def draw(fit: Any) -> Any:
    figure, (spectrum, gap) = new_figure(2, headline(fit))
    spectrum_panel(spectrum, fit)
    gap_panel(gap, fit)
    return figure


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


def name_features(panel: Any, fit: Any) -> bool:
    """Label the x axis. Returns whether the features are few enough to be named."""
    if fit.shape[1] > _MOST_NAMES:
        panel.set(xlabel="feature")
        return False
    names = [literal(str(name)[:16]) for name in fit.col_labels]
    panel.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    return True


def gap_panel(panel: Any, fit: Any) -> None:
    # A gap at or below rounding error has no place on a log scale.
    gaps = np.maximum([step.gap for step in fit.history], np.finfo(float).eps)
    panel.semilogy(np.arange(1, len(gaps) + 1), gaps, marker=".")
    panel.set(xlabel="round", ylabel="relative gap", title="Distance from the optimum")
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
