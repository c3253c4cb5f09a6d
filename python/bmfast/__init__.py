"""The proven optimum of a low-rank matrix problem, fast."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# threadpoolctl limits only the libraries that are loaded, so the kernels and their OpenMP must come now.
from . import _native  # noqa: F401

# Everything else is imported on first use, so that `import bmfast` and `bmfast --help` are quick.
_SUBPACKAGES = ("geometry", "losses", "operators", "solvers")
_LAZY = {
    "_certificate": ("certify", "Certificate"),
    "_engine": ("solve", "ConvergenceWarning", "Round", "Solution", "Status"),
    "_jobs.complete": ("complete", "Completion"),
    "_jobs.impute": ("impute", "Imputation"),
    "_jobs.interactions": ("interactions",),
    "_jobs.localize": ("localize", "Localization"),
    "_jobs.maxcut": ("maxcut", "MaxCut"),
    "_jobs.pca": ("weighted_pca", "WeightedPCA"),
    "_jobs.rpca": ("robust_pca", "RobustPCA"),
    "_jobs.sdp": ("sdp", "SDPSolution"),
    "_jobs.tomography": ("tomography", "Tomography"),
    "_load": ("load",),
    "_program": ("NuclearProblem", "Objective", "PSDProblem"),
    "_program._custom": ("CustomObjective",),
    "_program._derivatives": ("check_derivatives",),
    "_program._linear": ("LinearObjective",),
    "_program._low_rank": ("LowRank",),
    "_program._problems": ("ConstrainedProblem",),
}
if TYPE_CHECKING:
    from . import geometry, losses, operators, solvers
    from ._certificate import Certificate, certify
    from ._engine import ConvergenceWarning, Round, Solution, Status, solve
    from ._jobs.complete import Completion, complete
    from ._jobs.impute import Imputation, impute
    from ._jobs.interactions import interactions
    from ._jobs.localize import Localization, localize
    from ._jobs.maxcut import MaxCut, maxcut
    from ._jobs.pca import WeightedPCA, weighted_pca
    from ._jobs.rpca import RobustPCA, robust_pca
    from ._jobs.sdp import SDPSolution, sdp
    from ._jobs.tomography import Tomography, tomography
    from ._load import load
    from ._program import NuclearProblem, Objective, PSDProblem
    from ._program._custom import CustomObjective
    from ._program._derivatives import check_derivatives
    from ._program._linear import LinearObjective
    from ._program._low_rank import LowRank
    from ._program._problems import ConstrainedProblem

__all__ = [
    "Certificate",
    "Completion",
    "ConstrainedProblem",
    "ConvergenceWarning",
    "CustomObjective",
    "Imputation",
    "LinearObjective",
    "Localization",
    "LowRank",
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
    "get_include",
    "impute",
    "interactions",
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


def get_include() -> str:
    """The folder that holds the C++ headers `bmfast/*.h`, the Eigen that they use, and their CMake package.

    Examples
    --------
    >>> flags = f"-std=c++17 -O3 -fopenmp -I{get_include()}"
    """
    return os.path.join(os.path.dirname(__file__), "include")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f".{name}", __name__)
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module 'bmfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
