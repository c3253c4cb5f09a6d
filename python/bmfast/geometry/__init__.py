"""The landscape of the factored objective: what kind of point an optimiser stopped at, and why."""

from ._classify import Classification, Kind, classify
from ._conditioning import Conditioning, conditioning
from ._critical import critical_points
from ._factors import Alignment, imbalance, procrustes, rebalance
from ._plots import plot_history, plot_landscape, plot_slice, plot_spectrum
from ._theorems import Escape, Lipschitz, escape, lipschitz

__all__ = [
    "Alignment",
    "Classification",
    "Conditioning",
    "Escape",
    "Kind",
    "Lipschitz",
    "classify",
    "conditioning",
    "critical_points",
    "escape",
    "imbalance",
    "lipschitz",
    "plot_history",
    "plot_landscape",
    "plot_slice",
    "plot_spectrum",
    "procrustes",
    "rebalance",
]
