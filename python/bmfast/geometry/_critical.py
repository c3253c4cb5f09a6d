"""The critical points of a problem in two variables."""

import itertools

import numpy as np

from .._checks import Array, positive
from .._program import Problem, Program
from ._eigen import matrix_of
from ._local import Local, free_program
from ._optimum import solved

_STARTS = 10  # along each axis
_NEWTON_STEPS = 45  # at a degenerate point each removes only a third of the error
# Of the limit. Rounding blurs a degenerate point by the cube root of the machine's precision.
_SAME = 1e-3


def critical_points(problem: Problem, *, limit: float | None = None) -> Array:
    """Find where the gradient vanishes, for a problem whose rank-one factor has two entries.

    That is a 2 x 2 `PSDProblem` or a 1 x 1 `NuclearProblem`. The points come from Newton's method at a grid
    of starts, which does not prove that there are no others.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    limit : float, optional
        Look where neither entry is larger than this in size. By default it is set by the optimum.

    Returns
    -------
    ndarray
        One point to a row, in order of the first entry.

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[1.0, 1.0], [1.0, 1.0]]))
    >>> (critical_points(problem).round(6) + 0).tolist()
    [[-1.0, -1.0], [0.0, 0.0], [1.0, 1.0]]
    """
    program, limit = free_program(problem), window(problem, limit)
    found, rng = [np.zeros(2)], np.random.default_rng(0)  # 0 is always critical
    for start in itertools.product(np.linspace(-limit, limit, _STARTS), repeat=2):
        with np.errstate(all="ignore"):
            x = _newton(program, np.array(start), limit)
        is_new = np.abs(x).max() <= limit and np.abs(x - found).max(axis=1).min() > _SAME * limit
        if is_new and Local(program.at(x.reshape(2, 1)), rng).slope <= 1e-8:
            found.append(x)
    return np.array(sorted(found, key=lambda x: tuple(np.round(x / limit, 6))))


def _newton(program: Program, x: Array, limit: float) -> Array:
    for _ in range(_NEWTON_STEPS):
        point = program.at(x.reshape(2, 1))
        hessian = matrix_of(point.hessian_vector, (2, 1))
        if not np.isfinite(point.value + hessian).all():
            return np.full(2, np.inf)
        step = np.linalg.lstsq(hessian, point.gradient.ravel())[0]
        x = x - step
        if np.abs(step).max() <= 1e-12 * limit:
            break
    return x


def window(problem: Problem, limit: float | None) -> float:
    """Half the side of the square in which to look."""
    program = free_program(problem)
    if program.facts.is_complex:
        raise ValueError("This needs a factor of two real entries. Use plot_slice to see a complex problem.")
    if problem.size != 2 or program.variable.extra_columns:
        raise ValueError(
            f"This needs a factor of two entries, but this problem's has {problem.size:,} rows. "
            "Use plot_slice to see a larger problem."
        )
    if limit is not None:
        return positive(limit, "limit")
    return 1.6 * float(np.linalg.norm(solved(program, program.origin(), 1e-4).factor, axis=1).max()) or 1.0
