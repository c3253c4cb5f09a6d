"""The proven optimum of a low-rank matrix problem, fast."""

import importlib
from typing import TYPE_CHECKING, Any

from . import losses, operators, solvers
from ._certificate import Certificate, certify
from ._engine import ConvergenceWarning, Round, Solution, Status, solve
from ._program import NuclearProblem, Objective, PSDProblem
from ._program._custom import CustomObjective
from ._program._derivatives import check_derivatives
from ._program._problems import ConstrainedProblem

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
    "_program._linear": ("LinearObjective",),
}
if TYPE_CHECKING:
    from . import geometry
    from ._jobs.complete import Completion, complete
    from ._jobs.localize import Localization, localize
    from ._jobs.maxcut import MaxCut, maxcut
    from ._jobs.pca import WeightedPCA, weighted_pca
    from ._jobs.rpca import RobustPCA, robust_pca
    from ._jobs.sdp import SDPSolution, sdp
    from ._jobs.tomography import Tomography, tomography
    from ._load import load
    from ._program._linear import LinearObjective

__all__ = [
    "Certificate",
    "Completion",
    "ConstrainedProblem",
    "ConvergenceWarning",
    "CustomObjective",
    "LinearObjective",
    "Localization",
    "MaxCut",
    "NuclearProblem",
    "Objective",
    "PSDProblem",
    "RobustPCA",
    "Round",
    "SDPSolution",
    "Solution",
    "Status",
    "Tomography",
    "WeightedPCA",
    "certify",
    "check_derivatives",
    "complete",
    "geometry",
    "load",
    "localize",
    "losses",
    "maxcut",
    "operators",
    "robust_pca",
    "sdp",
    "solve",
    "solvers",
    "tomography",
    "weighted_pca",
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
