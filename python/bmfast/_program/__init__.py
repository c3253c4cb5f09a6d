"""The parts of a convex program, the program that they make, and its bound. See docs/architecture.md."""

from ._constrain import constrained
from ._function import Evaluation, Facts, Function, weighted_sum
from ._manifolds import Manifold, UnitRows, UnitTrace
from ._metrics import Metric, Root
from ._objective import Objective
from ._pair import Pair, Side
from ._problems import NuclearProblem, Problem, PSDProblem, as_problem
from ._program import Point, Program, Variable
from ._psd import PSD
from ._stages import Stage, Stages, Standing

__all__ = [
    "PSD",
    "Evaluation",
    "Facts",
    "Function",
    "Manifold",
    "Metric",
    "NuclearProblem",
    "Objective",
    "PSDProblem",
    "Pair",
    "Point",
    "Problem",
    "Program",
    "Root",
    "Side",
    "Stage",
    "Stages",
    "Standing",
    "UnitRows",
    "UnitTrace",
    "Variable",
    "as_problem",
    "constrained",
    "weighted_sum",
]
