"""The proven optimum of a low-rank matrix problem, fast."""

import importlib
from typing import TYPE_CHECKING, Any

from . import losses, operators, solvers
from ._certificate import Certificate, certify
from ._engine import ConvergenceWarning, Round, Solution, Status, solve
from ._problems import NuclearProblem, Objective, PSDProblem
from ._problems._custom import CustomObjective
from ._problems._derivatives import check_derivatives

# What is imported on first use, so that `import bmfast` stays quick.
_LAZY = {
    "_jobs.complete": ("complete", "Completion"),
    "_jobs.localize": ("localize", "Localization"),
    "_jobs.maxcut": ("maxcut", "MaxCut"),
    "_jobs.pca": ("weighted_pca", "WeightedPCA"),
    "_jobs.rpca": ("robust_pca", "RobustPCA"),
    "_jobs.sdp": ("sdp", "SDPSolution"),
    "_jobs.tomography": ("tomography", "Tomography"),
    "_load": ("load",),
    "_problems._constrained": ("ConstrainedProblem",),
    "_problems._linear": ("LinearObjective",),
}
if TYPE_CHECKING:
    from ._jobs.complete import Completion, complete
    from ._load import load

__all__ = [
    "Certificate",
    "Completion",
    "ConvergenceWarning",
    "CustomObjective",
    "NuclearProblem",
    "Objective",
    "PSDProblem",
    "Round",
    "Solution",
    "Status",
    "certify",
    "check_derivatives",
    "complete",
    "load",
    "losses",
    "operators",
    "solve",
    "solvers",
]


def __getattr__(name: str) -> Any:
    if name == "geometry":
        return importlib.import_module(".geometry", __name__)
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module 'bmfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
