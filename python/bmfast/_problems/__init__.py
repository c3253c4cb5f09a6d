"""Objectives f, and the two convex programs that minimise them in factored form."""

from ._function import Evaluation, Function
from ._nuclear import NuclearProblem
from ._objective import Objective
from ._offsets import Offsets
from ._problem import Point, Problem
from ._psd import PSDProblem

__all__ = [
    "Evaluation",
    "Function",
    "NuclearProblem",
    "Objective",
    "Offsets",
    "PSDProblem",
    "Point",
    "Problem",
]
