"""Points of a constrained program at multipliers that come from elsewhere.

For any y that is at most 0 on the inequalities, f(X) - y'(B(X) - b) is at most f wherever X is feasible. So a
lower bound on that function is one on the constrained optimum, however y was found.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from .._checks import Array
from ..operators._adjoint import as_adjoint
from ._constraints import SparseConstraints
from ._graph_cost import EdgeCost
from ._lagrangian import Multiplied
from ._linear import LinearObjective
from ._multipliers import constrained, enforced
from ._program import Point, Program
from ._schedule import Stage
from ._sides import Tied

_NO_PENALTY = 1e-300  # it leaves the multipliers as they are given, and can still be divided by
_EXACTLY = {"atol": 1e-15, "btol": 1e-15, "conlim": 0, "iter_lim": 2000}


def with_multipliers(program: Program, y: Array, penalties: Array | None = None) -> Program:
    """Without penalties, the program's points have exactly these multipliers, clipped to their sign."""
    parts = enforced(program)
    assert parts
    f, penalties = parts[0], np.full(len(y), _NO_PENALTY) if penalties is None else penalties
    return program.entering(Stage(replace(f, y=np.minimum(y, f.ceiling), penalties=penalties), parts[1]))


def points_to_judge(point: Point, multipliers: Any, tol: float) -> Iterator[Point]:
    """Anyone's point, at the multipliers that they give, or else at each guess that is worth a proof."""
    program, W = point.program, point.factor
    if multipliers is not None and isinstance(program.f, EdgeCost):
        program = _without_manifold(program.f, program.lam)
    parts = enforced(program)
    if multipliers is not None:
        if not parts:
            raise ValueError("multipliers belong to constraints, and this problem enforces none.")
        y = parts[0].operator.checked_measurements(multipliers, "multipliers", finite=True)
        yield with_multipliers(program, y).at(W)
        return
    if not parts or parts[0].y.any():  # the problem of a result holds that solve's multipliers
        yield point
    if parts:
        yield with_multipliers(program, least_squares_multipliers(program, W, tol)).at(W)


def _without_manifold(f: EdgeCost, lam: float) -> Program:
    """The same program with constraints that have multipliers of their own."""
    size, each = f.shape[0], np.arange(f.shape[0])
    stated = f.stated or SparseConstraints.of_entries(size, size, each, each, each, np.ones(size))
    free = Program(LinearObjective(f.whole()), Tied(size), lam)
    return constrained(free, stated, stated.A @ (stated.rows == stated.cols))


def least_squares_multipliers(program: Program, W: Array, tol: float) -> Array:
    """The y that leaves the least of the Lagrangian's gradient in W, with 0 for an inequality that has room.

    At an optimum whose constraints have independent gradients, it is the only y that leaves none.
    """
    parts, sides = enforced(program), program.sides
    assert parts
    operator, scales = parts[0].operator, parts[1].scales
    point = with_multipliers(program, np.zeros(operator.size)).at(W)
    evaluation = point.evaluation
    assert isinstance(evaluation, Multiplied)
    U, V, sizes = evaluation.U, evaluation.V, scales.own_sizes(evaluation, point.trace)
    binding = (parts[0].ceiling > 0) | (evaluation.residual >= -np.sqrt(tol) * sizes)
    units = binding / scales.norms

    def pull(z: Array) -> Array:
        G = as_adjoint(operator.apply_adjoint(units * z))
        return sides.gather(G.times(V), G.transpose_times(U)).ravel()

    def change(direction: Array) -> Array:
        A, B = sides.factors(direction.reshape(W.shape), direction=True)
        return units * (operator.apply(A, V) + operator.apply(U, B))

    if not (W.size and operator.size):
        return np.zeros(operator.size)
    jacobian = LinearOperator((W.size, operator.size), pull, change, dtype=float)
    return units * lsqr(jacobian, point.gradient.ravel(), **_EXACTLY)[0]


def resumed(program: Program, W: Array, earlier: Program | None, multipliers: Array | None) -> Program:
    """The program with an earlier solve's multipliers and penalties, if they suit it better than none do.

    A loaded result has no program, and so gives only its multipliers.
    """
    parts = enforced(program)
    if not parts or multipliers is None or multipliers.shape != parts[0].y.shape:
        return program
    y, penalties = multipliers, parts[1].scales.penalties
    if earlier and (old := enforced(earlier)):
        y, penalties = old[0].y, penalties * (old[0].penalties / old[1].scales.penalties)
    unmet, met = (
        np.linalg.norm(with_multipliers(program, each).at(W).gradient) for each in (0 * y, multipliers)
    )
    return with_multipliers(program, y, penalties) if met <= unmet else program
