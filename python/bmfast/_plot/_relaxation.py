"""A semidefinite program's solve at a glance: the eigenvalues of X, and the objective by round."""

from typing import Any

import numpy as np

from .._figures import new_figure
from ._solution import verdict


def draw(fit: Any, title: str, *, maximised: bool) -> Any:
    """The figure. `maximised` gives it the sign of the maximisation that a graph or an SDPA file states."""
    figure, (spectrum, rounds) = new_figure(2, f"{title}: {verdict(fit)}")
    sign, bound = (-1, "upper bound") if maximised else (1, "lower bound")
    spectrum.plot(np.arange(1, fit.rank + 1), fit.singular_values, marker=".")
    spectrum.set(
        xlabel="component", ylabel="eigenvalue of X", title="Spectrum", yscale="log" if fit.rank else "linear"
    )
    rounds.plot(
        np.arange(1, len(fit.history) + 1),
        [sign * each.objective for each in fit.history],
        ".-",
        label="objective",
    )
    for label, level, colour in (
        (bound, sign * fit.lower_bound, "red"),
        ("cut", getattr(fit, "cut_value", np.nan), "green"),
    ):
        if np.isfinite(level):
            rounds.axhline(level, color=f"tab:{colour}", linestyle="--", label=label)
    rounds.set(xlabel="round", title="Objective and bound")
    rounds.legend(frameon=False)
    for panel in (spectrum, rounds):
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure
