"""A semidefinite program's solve at a glance: the eigenvalues of X, and the objective by round."""

from typing import Any

import numpy as np

from .._figures import new_figure
from ._solution import verdict

_WIDEST = 200  # times the bound: objectives that range further are drawn on a logarithmic scale


def draw(fit: Any, title: str, objectives: list[float], bound: float, *, maximised: bool) -> Any:
    """The figure. The rounds' objectives and the bound have the signs in which the program was stated."""
    figure, (spectrum, rounds) = new_figure(2, f"{title}: {verdict(fit)}")
    spectrum.plot(np.arange(1, fit.rank + 1), fit.singular_values, marker=".")
    spectrum.set(
        xlabel="component", ylabel="eigenvalue of X", title="Spectrum", yscale="log" if fit.rank else "linear"
    )
    rounds.plot(np.arange(1, len(objectives) + 1), objectives, ".-", label="objective")
    if np.isfinite(bound) and np.ptp(objectives) > _WIDEST * abs(bound) > 0:
        rounds.set_yscale("symlog", linthresh=2 * abs(bound))
    for label, level, colour in (
        ("upper bound" if maximised else "lower bound", bound, "red"),
        ("cut", getattr(fit, "cut_value", np.nan), "green"),
    ):
        if np.isfinite(level):
            rounds.axhline(level, color=f"tab:{colour}", linestyle="--", label=label)
    rounds.set(xlabel="round", title="Objective and bound")
    rounds.legend(frameon=False)
    for panel in (spectrum, rounds):
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure
