"""The proven optimum of a low-rank matrix problem, fast."""

import importlib
from typing import TYPE_CHECKING, Any

from . import losses, operators, solvers
from ._certificate import Certificate, certify
from ._engine import ConvergenceWarning, Round, Solution, Status, solve
from ._problems import NuclearProblem, Objective, PSDProblem

if TYPE_CHECKING:
    from ._jobs.complete import Completion, complete
    from ._load import load

__all__ = [
    "Certificate",
    "Completion",
    "ConvergenceWarning",
    "NuclearProblem",
    "Objective",
    "PSDProblem",
    "Round",
    "Solution",
    "Status",
    "certify",
    "complete",
    "load",
    "losses",
    "operators",
    "solve",
    "solvers",
]

_LAZY = {
    "complete": "_jobs.complete",
    "Completion": "_jobs.complete",
    "load": "_load",
    "weighted_pca": "_jobs.pca",
    "robust_pca": "_jobs.rpca",
    "tomography": "_jobs.tomography",
    "localize": "_jobs.localize",
    "ConstrainedProblem": "_problems._constrained",
    "LinearObjective": "_problems._linear",
    "MaxCut": "_jobs.maxcut",
    "SDPSolution": "_jobs.sdp",
    "sdp": "_jobs.sdp",
    "maxcut": "_jobs.maxcut",
    "CustomObjective": "_problems._custom",
    "check_derivatives": "_problems._derivatives",
}


def __getattr__(name: str) -> Any:
    if name == "geometry":
        return importlib.import_module(".geometry", __name__)
    if name in _LAZY:
        return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
    raise AttributeError(f"module 'bmfast' has no attribute {name!r}")
