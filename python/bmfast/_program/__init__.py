"""The four parts of a convex program, the program that they make, and its bound. See docs/architecture.md."""

from ._function import Evaluation, Function
from ._manifolds import Manifold, UnitRows, UnitTrace
from ._objective import Objective
from ._pair import Pair, Side
from ._problems import NuclearProblem, Problem, PSDProblem, as_problem
from ._program import Point, Program
from ._schedule import Schedule, Stage, Standing
from ._sides import Sides, Tied

__all__ = [
    "Evaluation",
    "Function",
    "Manifold",
    "NuclearProblem",
    "Objective",
    "PSDProblem",
    "Pair",
    "Point",
    "Problem",
    "Program",
    "Schedule",
    "Side",
    "Sides",
    "Stage",
    "Standing",
    "Tied",
    "UnitRows",
    "UnitTrace",
    "as_problem",
]
