"""Putting constraints on a program, and giving them multipliers that come from elsewhere.

For any y that is at most 0 on the inequalities, f(X) - y'(B(X) - b) is at most f wherever X is feasible. So a
lower bound on that function is one on the constrained optimum, however y was found.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import as_adjoint
from ._constraints import FIRST_ACCURACY, Constraints, Scales, probed_norms, random_units
from ._dense_blocks import DenseBlocks
from ._factors import as_reals, from_reals
from ._program import Point, Program, linear_floor
from ._psd import PSD
from ._sparse_constraints import SparseConstraints

# Typical traces. A looser trace bound needs a more accurate slack than a dual point with no bound at all.
_LOOSEST_BOUND = 1e5
_PROBES = 8  # random vectors, which estimate the size of each row of the gradient
_NORM_STEP = 4  # estimated norms are rounded to powers of this, so that alike constraints are treated alike
_EXTREME = 1e130  # the squares of smaller or larger numbers may leave float64's range
_NO_PENALTY = 1e-300  # it leaves the multipliers as they are given, and can still be divided by
_EXACTLY = {"atol": 1e-15, "btol": 1e-15, "conlim": 0, "iter_lim": 2000}


def constrained(
    free: Program, operator: Operator, rhs: Array, inequalities: Any = False, *, penalty: float | None = None
) -> Program:
    """The program subject to operator(X) = rhs, or <= rhs. A penalty does not enforce the constraints."""
    mask, symmetric, enforced = inequality_mask(inequalities, len(rhs)), free.variable.symmetric, not penalty
    ceiling = np.where(mask, 0, np.inf)
    matrices = SparseConstraints.of_operator(operator) if symmetric else None
    scales = _measured_scales(free, operator, matrices, rhs, ceiling)
    constraints = Constraints(
        operator,
        matrices,
        rhs,
        ceiling,
        scales,
        y=0 * rhs,
        penalties=np.full(len(rhs), penalty) if penalty else scales.penalties,
        enforced=enforced,
        trace_limit=_trace_limit(operator, matrices, rhs, mask) if symmetric and enforced else None,
        loosest_bound=_LOOSEST_BOUND * scales.trace if symmetric and enforced else math.inf,
        accuracy=FIRST_ACCURACY if enforced else None,
        blocks=_dense_blocks(free, matrices),
    )
    return Program(
        free.f,
        free.variable,
        free.lam,
        constraints=constraints,
        stages=free.stages,
        trace_bound=free.trace_bound,
        floor=scales.floor if enforced else None,
        balance=free.given_balance,
        origin=free.origin,
    )


def _dense_blocks(free: Program, matrices: SparseConstraints | None) -> DenseBlocks | None:
    """Only for a linear cost, where every matrix is held entry by entry and no manifold adds to the slack."""
    if not (matrices and matrices.is_sparse.all() and free.f.has_explicit_cost) or free.is_constrained:
        return None
    return DenseBlocks(free.f.cost, free.lam, matrices)


def _trace_limit(
    operator: Operator, matrices: SparseConstraints | None, rhs: Array, mask: Array
) -> float | None:
    """The real part of a Hermitian X is positive semidefinite too, and has the same trace."""
    if real := operator.with_real_matrices():
        matrices, rhs, mask = SparseConstraints.of_operator(real[0]), rhs[real[1]], mask[real[1]]
    return matrices.trace_limit(rhs, mask) if matrices else None


def inequality_mask(inequalities: Any, count: int) -> Array:
    mask = np.asarray(inequalities)
    if mask.dtype != bool or mask.shape not in ((), (count,)):
        raise ValueError(
            f"inequalities must be True, False, or one of those for each of the {count} constraints."
        )
    return np.broadcast_to(mask, count)


def _measured_scales(
    free: Program, operator: Operator, matrices: SparseConstraints | None, rhs: Array, ceiling: Array
) -> Scales:
    """From how f and the constraints respond to a random X."""
    rng, origin = np.random.default_rng(0), free.at(free.origin())
    probe = random_units(rng, free.variable.size, free.facts.is_complex)[:, None]
    probe /= math.sqrt(free.variable.penalties(free.variable.with_terms(origin.factor, probe))[0])
    L, R = probe[: free.f.shape[0]], probe[-free.f.shape[1] :]
    G, curvature = origin.evaluation.gradient_matrix(), origin.curvature(probe)
    slope = free.lam + float(np.linalg.norm(G.times(R)))
    if not math.isfinite(slope + curvature):
        slope, curvature = 1.0, 0.0
    sampled = np.abs(operator.apply(L, R))
    for k in np.flatnonzero((sampled > 0) & (sampled < 1 / _EXTREME) | (sampled > _EXTREME))[:1]:
        raise ValueError(f"Constraint {k} has numbers of the extreme size {sampled[k]:.0e}. Rescale it.")
    norms = matrices.norms if matrices else _estimated_norms(operator)
    gain, sizes = float(np.linalg.norm(operator.apply(L, R) / norms)) or 1.0, np.abs(rhs) / norms
    least = sizes[sizes > 0].min(initial=math.inf)
    # X must be large enough for the constraints that 0 does not meet. A limit with room to spare says
    # nothing about its size. If there are no others, X grows until f or the tightest limit stops it.
    stops = least * math.sqrt(len(rhs) or 1) / gain, slope / curvature if slope > 0 < curvature else math.inf
    trace = float(np.linalg.norm(sizes[rhs < ceiling])) / gain or min(stops)
    trace = trace if trace < math.inf else 1.0
    slope += max(curvature, 0) * trace
    penalties = (slope or 1 / trace) / (gain * np.maximum(trace * gain, sizes)) / norms / norms
    floor = free.fine_floor
    if not floor and slope:
        image = G.times(rng.standard_normal((len(R), _PROBES)))
        row_slopes = free.lam + np.linalg.norm(image, axis=1) / math.sqrt(_PROBES)
        floor = linear_floor(slope * trace, row_slopes * min(least, trace))
    return Scales(norms, gain, trace, max(trace, sizes.max(initial=0) / gain), penalties, floor)


def _estimated_norms(operator: Operator) -> Array:
    norms = probed_norms(operator, *map(np.ones, operator.shape))
    typical = np.median(norms[norms > 0]) if norms.any() else 1.0
    steps = np.log(np.where(norms > 0, norms / typical, 1)) / math.log(_NORM_STEP)
    return typical * _NORM_STEP ** np.trunc(steps)


def with_multipliers(program: Program, y: Array, penalties: Array | None = None) -> Program:
    """Without penalties, the program's points have exactly these multipliers, clipped to their sign."""
    constraints = program.enforced
    assert constraints
    y, is_given = np.minimum(y, constraints.ceiling), penalties is None
    penalties = np.full(len(y), _NO_PENALTY) if penalties is None else penalties
    return program.changed(constraints=replace(constraints, y=y, penalties=penalties, y_is_given=is_given))


def points_to_judge(point: Point, multipliers: Any, tol: float) -> Iterator[Point]:
    """Anyone's point, at the multipliers that they give, or else at each guess that is worth a proof."""
    program, W = point.program, point.factor
    if multipliers is not None and (stated := program.f.stated_constraints()):
        f, operator, rhs = stated
        program = constrained(
            Program(f, PSD(len(W), dtype=program.variable.dtype), program.lam), operator, rhs
        )
    constraints = program.enforced
    if multipliers is not None:
        if not constraints:
            raise ValueError("multipliers belong to constraints, and this problem enforces none.")
        y = constraints.operator.from_stated(multipliers, "multipliers")
        yield with_multipliers(program, y).at(W)
        return
    if not constraints or constraints.y.any():  # the problem of a result holds that solve's multipliers
        yield point
    if constraints and constraints.y.any():
        yield with_multipliers(program, constraints.y).at(W)
    if constraints:
        yield with_multipliers(program, least_squares_multipliers(program, W, tol)).at(W)


def least_squares_multipliers(program: Program, W: Array, tol: float) -> Array:
    """The y that leaves the least of the Lagrangian's gradient in W, with 0 for an inequality that has room.

    At an optimum whose constraints have independent gradients, it is the only y that leaves none.
    """
    constraints, variable = program.enforced, program.variable
    assert constraints
    operator, scales = constraints.operator, constraints.scales
    point = with_multipliers(program, np.zeros(operator.size)).at(W)
    assert point.violations
    U, V, residual = point.evaluation.U, point.evaluation.V, point.violations.lagrangian.residual
    binding = (constraints.ceiling > 0) | (residual >= -np.sqrt(tol) * point.violations.sizes)
    units = binding / scales.norms

    def gradient(z: Array) -> Array:
        G = as_adjoint(operator.apply_adjoint(units * z))
        return as_reals(variable.gather(G.times(V), G.transpose_times(U)))

    def change(direction: Array) -> Array:
        A, B = variable.factors(from_reals(direction, W), direction=True)
        return units * (operator.apply(A, V) + operator.apply(U, B))

    if not (W.size and operator.size):
        return np.zeros(operator.size)
    jacobian = LinearOperator((as_reals(W).size, operator.size), gradient, change, dtype=float)
    return units * lsqr(jacobian, as_reals(point.gradient), **_EXACTLY)[0]


def resumed(program: Program, W: Array, earlier: Program | None, multipliers: Array | None) -> Program:
    """The program with an earlier solve's multipliers and penalties, if they suit it better than none do.

    A loaded result has no program, and so gives only its multipliers.
    """
    constraints = program.enforced
    if not constraints or multipliers is None:
        return program
    stated = constraints.operator.as_stated(constraints.y)
    if (multipliers.shape, multipliers.dtype) != (stated.shape, stated.dtype):
        return program
    multipliers = constraints.operator.from_stated(multipliers, "init's multipliers")
    y, penalties = multipliers, constraints.scales.penalties
    if earlier and (old := earlier.enforced) and old.y.shape == y.shape:
        y, penalties = old.y, penalties * (old.penalties / old.scales.penalties)
    unmet, met = (
        np.linalg.norm(with_multipliers(program, each).at(W).gradient) for each in (0 * y, multipliers)
    )
    return with_multipliers(program, y, penalties) if met <= unmet else program
