"""Factors to start from: a user's own, or a random one."""

import math
from typing import Any

import numpy as np

from .._checks import Array
from .._memory import require_memory
from ._factors import gaussian
from ._program import Program, is_pair

_FACTOR_COPIES = 8  # roughly, in a solve
_RANDOM_SHARE = 0.3  # of the size at which f's curvature matters
# SciPy's tests of convergence, set to the limit of float64.
_EXACTLY = {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 500}


def require_room(program: Program, rank: int) -> None:
    rows = program.variable.size
    size = _FACTOR_COPIES * np.dtype(program.variable.dtype).itemsize * rows * (rank + 1)
    require_memory(size, f"Rank {rank:,} with {rows:,} rows of factors", "Lower the rank, or raise lam.")


def is_finite(program: Program, W: Array) -> bool:
    return not program.variable.team.max(int(not np.isfinite(W).all()))


def random_start(program: Program, rank: int, rng: np.random.Generator) -> Array:
    """A random factor, small beside the size at which f's curvature matters."""
    origin, rows, size = program.at(program.origin()), program.variable.size, 1.0
    columns = gaussian(rng, (rows, rank), origin.factor) / math.sqrt(rows)
    if math.isfinite(origin.value) and (curvature := origin.curvature(columns)) > 0:
        size = math.sqrt(abs(origin.value) / curvature) or 1.0
    columns *= _RANDOM_SHARE * math.sqrt(size)
    return program.variable.retract(program.variable.with_terms(origin.factor, columns))


def as_factor(program: Program, factor: Any) -> Array:
    """A user's factor, checked and copied. A pair (U, V) gets the best offsets, if the program has any."""
    W = program.variable.checked(factor)
    if not (program.variable.extra_columns and is_pair(factor)):
        return W
    return program.variable.canonical(W) if program.variable.fits_offsets else _best_offsets(program, W)


def _best_offsets(program: Program, W: Array) -> Array:
    from scipy.optimize import minimize

    start = program.at(W)
    if not 0 < start.value < np.inf:
        return W
    curvatures = np.add(*start.diagonals())[:, -1]
    unit = np.sqrt(np.divide(start.value, curvatures, out=np.zeros(len(W)), where=curvatures > 0))

    def moved(step: Array) -> Array:
        return np.column_stack([W[:, :-1], W[:, -1] + unit * step])

    def evaluate(step: Array) -> tuple[float, Array]:
        point = program.at(moved(step))
        return point.value / start.value, unit * point.gradient[:, -1] / start.value

    return moved(minimize(evaluate, np.zeros(len(W)), jac=True, method="L-BFGS-B", options=_EXACTLY).x)
