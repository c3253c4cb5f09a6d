"""Factors to start from: a user's own, or a random one."""

import math
from typing import Any

import numpy as np

from .._checks import Array
from .._memory import require_memory
from ._column_means import ColumnMeans
from ._factors import gaussian
from ._manifolds import UnitTrace
from ._program import Program
from ._sides import is_pair

_FACTOR_COPIES = 8  # roughly, in a solve
_RANDOM_SHARE = 0.3  # of the size at which f's curvature matters
# SciPy's tests of convergence, set to the limit of float64.
_EXACTLY = {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 500}


def require_room(program: Program, rank: int) -> None:
    rows = program.sides.size
    size = _FACTOR_COPIES * np.dtype(program.sides.dtype).itemsize * rows * (rank + 1)
    require_memory(size, f"Rank {rank:,} with {rows:,} rows of factors", "Lower the rank, or raise lam.")


def is_finite(program: Program, W: Array) -> bool:
    return not program.sides.team.max(int(not np.isfinite(W).all()))


def random_start(program: Program, rank: int, rng: np.random.Generator) -> Array:
    """A random factor, small beside the size at which f's curvature matters."""
    origin, rows, size = program.at(program.origin()), program.sides.size, 1.0
    columns = gaussian(rng, (rows, rank), origin.factor) / math.sqrt(rows)
    if math.isfinite(origin.value) and (bend := origin.curvature(columns)) > 0:
        size = math.sqrt(abs(origin.value) / bend) or 1.0
    columns *= _RANDOM_SHARE * math.sqrt(size)
    return program.manifold.retract(program.sides.with_terms(origin.factor, columns))


def as_factor(program: Program, factor: Any) -> Array:
    """A user's factor, checked and copied. A pair (U, V) gets the best offsets, if the program has any."""
    W = program.sides.checked(factor)
    if isinstance(program.manifold, UnitTrace) and not W.any():
        raise ValueError("The factor is zero, but a state has trace 1.")
    if not (program.sides.extra_columns and is_pair(factor)):
        return W
    return program.sides.canonical(W) if isinstance(program.sides, ColumnMeans) else _best_offsets(program, W)


def _best_offsets(program: Program, W: Array) -> Array:
    from scipy.optimize import minimize

    start = program.at(W)
    if not 0 < start.value < np.inf:
        return W
    bends = np.add(*start.diagonals())[:, -1]
    unit = np.sqrt(np.divide(start.value, bends, out=np.zeros(len(W)), where=bends > 0))

    def moved(step: Array) -> Array:
        return np.column_stack([W[:, :-1], W[:, -1] + unit * step])

    def evaluate(step: Array) -> tuple[float, Array]:
        point = program.at(moved(step))
        return point.value / start.value, unit * point.gradient[:, -1] / start.value

    return moved(minimize(evaluate, np.zeros(len(W)), jac=True, method="L-BFGS-B", options=_EXACTLY).x)
