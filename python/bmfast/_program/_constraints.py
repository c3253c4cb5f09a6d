"""Linear constraints B(X) = b or B(X) <= b, by the method of multipliers or by a quadratic penalty."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from ..operators import Operator
from ..operators._adjoint import Adjoint, Combination, Symmetric, SymmetricPart, as_adjoint
from ._dense_blocks import DenseBlocks
from ._factors import FLOOR_SHARE
from ._function import Evaluation, Facts
from ._low_rank import LowRank, term_sizes
from ._remoteness import as_rows, distance_floor
from ._sparse_cholesky import Pattern
from ._sparse_constraints import SparseConstraints
from ._stages import Standing

FIRST_ACCURACY = 3e-2
# Penalties grow after a round in which the violation fell too little and exceeds a share of the dual error.
# These four were tuned on SDPLIB.
_ENOUGH_PROGRESS = 0.5
_BALANCE = 0.1
_GROWTH = 2
_INEXACTNESS = 0.1
_UNMOVED = 0.01  # an infeasibility that changes by less than this share of itself in a round has not moved
# A violation that is this many times what the norm of all shows belongs to a constraint far smaller than the
# rest, whose penalty began far too low. Those within the second factor of the worst grow by the third.
_STANDS_OUT, _NEARLY_WORST, _CATCHING_UP = 100, 10, 4
HOPELESS_GROWTH = 1e12  # of a penalty or of X: beyond it, float64 has too few digits left
# A point may be this many times tol, as a share of its trace, from every X that meets the constraints.
REMOTENESS_PER_TOL = 3
_MOST_HIDING = 3000  # times the violation: no penalty that the solver can bear closes a greater distance
_SPARSE_SHARE = 1 / 16  # of the cells: with more, LAPACK's dense factorisation is faster
_PROBES = 8  # random matrices, which estimate a norm within a factor of about 2
_WOBBLE = 0.05  # of a probe's entries about 1 in size, so that no constraint cancels exactly


@dataclass(frozen=True)
class Scales:
    """The natural sizes of a constrained program's parts, so that no tolerance depends on their units."""

    norms: Array  # of each constraint's matrix
    gain: float  # the norm of the constraints' values, each over its own norm, at a random X of trace 1
    trace: float  # of a typical X
    largest_trace: float  # at which a random X would reach the largest right-hand side
    penalties: Array  # to start with
    floor: float  # the least denominator of a gap


@dataclass(frozen=True, eq=False)
class Constraints:
    """The constraints, with the multipliers and penalties of one round. `constrained` makes the first.

    Unless they are `enforced`, y stays 0 and the quadratic penalty is part of the true objective.
    """

    operator: Operator
    matrices: SparseConstraints | None  # the operator's, if they are known and X is symmetric
    rhs: Array
    ceiling: Array  # of the multipliers: 0 for an inequality, else infinity
    scales: Scales
    y: Array
    penalties: Array
    enforced: bool = True
    trace_limit: float | None = None  # no X that meets them has a larger trace
    # A larger trace bound is still true, but the loop should not wait for it to close the gap.
    loosest_bound: float = math.inf
    accuracy: float | None = None  # for the next round, or None to leave it to the loop
    last_violation: float = math.inf
    last_infeasibility: float = math.inf
    blocks: DenseBlocks | None = None  # the whole program, if its cost is linear and the matrices are known
    y_is_given: bool = False  # whether every point has exactly these multipliers

    def joined(self, facts: Facts) -> Facts:
        """The facts of the Lagrangian, from those of f."""
        quadratic = facts.quadratic and bool(self.ceiling.all())
        return replace(facts, quadratic=quadratic, has_dual=False, dtype=np.float64)

    @property
    def greatest_discount(self) -> float:
        """The most by which the Lagrangian can be below f."""
        return float(self.y @ (self.y / self.penalties)) / 2


class Lagrangian(Evaluation):
    """The augmented Lagrangian at a point, where f's own evaluation is `own`.

    With r = B(X) - b, it estimates the multipliers as y - penalties * r. Then f(X) - multipliers' r has the
    same gradient and is at most f on the constraints, so the planes that support it give bounds on the
    constrained optimum.
    """

    def __init__(self, constraints: Constraints, own: Evaluation) -> None:
        self.constraints, self.own = constraints, own
        self.function, self.U, self.V = own.function, own.U, own.V
        self.residual = constraints.operator.apply(own.U, own.V) - constraints.rhs
        estimate = constraints.y - constraints.penalties * self.residual
        self.multipliers = np.minimum(estimate, constraints.ceiling)
        self.price = -float(self.multipliers @ self.residual)
        step = self.multipliers - constraints.y
        self.step_cost = float(step @ (step / constraints.penalties))
        self.value = own.value + self.price - self.step_cost / 2

    @property
    def exact(self) -> float:
        return self.own.exact if self.constraints.enforced else self.own.exact + self.price / 2

    @cached_property
    def cancelled(self) -> float:
        return self.own.cancelled + float(np.abs(self.multipliers) @ np.abs(self.constraints.rhs))

    @cached_property
    def weights(self) -> Array:
        """The penalties of the constraints that are in force."""
        return self.constraints.penalties * (self.multipliers < self.constraints.ceiling)

    @cached_property
    def overshoot(self) -> Array:
        """Each constraint's violation."""
        return np.maximum(self.residual, -self.constraints.ceiling)

    @cached_property
    def _adjoint(self) -> Adjoint:
        return as_adjoint(self.constraints.operator.apply_adjoint(-self.multipliers))

    def gradient_matrix(self) -> Adjoint:
        return Combination([(1.0, self.own.gradient_matrix()), (1.0, self._adjoint)])

    def symmetric_gradient(self) -> Symmetric:
        return _Slack(self) if self.constraints.matrices else super().symmetric_gradient()

    def gradients(self) -> tuple[Array, Array]:
        (left, right), matrices = self.own.gradients(), self.constraints.matrices
        if matrices is self.constraints.operator:
            more = matrices.adjoint_products(-self.multipliers, self.U, self.V)
            return left + more[0], right + more[1]
        return left + self._adjoint.times(self.V), right + self._adjoint.transpose_times(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        operator, G = self.constraints.operator, self._adjoint
        change = operator.apply(A, self.V) + operator.apply(self.U, B)
        HK = as_adjoint(operator.apply_adjoint(self.weights * change))
        left, right = self.own.hessian_vector(A, B)
        return left + G.times(B) + HK.times(self.V), right + G.transpose_times(A) + HK.transpose_times(self.U)

    def curvature(self, L: Array, R: Array) -> float:
        return self.own.curvature(L, R) + float(self.weights @ self.constraints.operator.apply(L, R) ** 2)

    def diagonal(self) -> tuple[Array, Array]:
        operator, matrices = self.constraints.operator, self.constraints.matrices
        if matrices is None and operator.reads_cells:
            weights, (left, right) = operator.apply_adjoint(self.weights), self.own.diagonal()
            return left + weights.times(self.V**2), right + weights.transpose_times(self.U**2)
        if matrices is None:
            return super().diagonal()
        stiffness = matrices.stiffness(self.U, self.weights)
        return (stiffness if self.function.cost is not None else stiffness + self.own.diagonal()[0],) * 2

    def slack_diagonal(self, lam: Array | float) -> Array | float:
        matrices, cost = self.constraints.matrices, self.function.cost
        if matrices is None or cost is None:
            return np.abs(lam)
        return np.abs((cost.diagonal() - matrices.diagonal(self.multipliers))[:, None] + lam)

    def support(self, share: float) -> float:
        discount = 0.0 if self.constraints.enforced else share / 2
        return self.own.support(share) + self.price * share * (1 - discount)


class Violations:
    """How far a point is from meeting the constraints, and what the next round should do about it."""

    def __init__(self, lagrangian: Lagrangian, at: Standing) -> None:
        self.lagrangian, self.constraints, self.at = lagrangian, lagrangian.constraints, at

    @cached_property
    def overall(self) -> float:
        """The norm of the violations, over that of the right-hand sides of the constraints in force."""
        lagrangian, scales = self.lagrangian, self.constraints.scales
        in_force = (lagrangian.weights > 0) | (lagrangian.overshoot > 0)
        reference = float(np.linalg.norm((self.constraints.rhs / scales.norms)[in_force]))
        # The optimum may be 0.
        reference = reference or scales.gain * max(self.at.trace, FLOOR_SHARE * scales.trace)
        return float(np.linalg.norm(lagrangian.overshoot / scales.norms) / reference)

    @cached_property
    def sizes(self) -> Array:
        """What each violation is a share of: its right-hand side, or its terms if they are larger.

        Both may be 0 at the optimum. So a right-hand side of 0 counts as the smallest of the constraint's
        coefficients, times the size of the smallest cells that the other constraints speak of.
        """
        matrices, rhs, scales = self.constraints.matrices, self.constraints.rhs, self.constraints.scales
        left, right = (np.linalg.norm(side, axis=1) for side in (self.lagrangian.U, self.lagrangian.V))
        terms = matrices.terms(left) if matrices else probed_norms(self.constraints.operator, left, right)
        sizes, stated = np.maximum(np.abs(rhs), terms), rhs != 0
        cell = (sizes / scales.norms)[stated].min(initial=max(self.at.trace, scales.trace))
        coefficients = matrices.least_coefficients if matrices else scales.norms
        return np.where(stated, sizes, np.maximum(sizes, cell * coefficients))

    @cached_property
    def shares(self) -> Array:
        return np.abs(self.lagrangian.overshoot) / self.sizes

    @property
    def infeasibility(self) -> float:
        """The larger of two shares: all the violations together, and the worst beside its own constraint."""
        return max(self.overall, float(self.shares.max(initial=0)))

    @property
    def violation(self) -> float:
        """What must be within tol besides the gap."""
        if not self.constraints.enforced:
            return 0.0
        # An infeasible point can beat the optimum by about the price of its violations, unless f is constant.
        price = self.at.relative(2 * abs(self.lagrangian.price)) if self.at.floor else 0.0
        return max(self.infeasibility, price)

    @cached_property
    def remoteness(self) -> float:
        """A share of the trace, such that no X that meets the constraints exactly is nearer than that."""
        constraints, trace = self.constraints, self.at.trace
        # Distinct cells are orthogonal, so their violations are the distance.
        if not (constraints.enforced and trace) or constraints.operator.reads_cells:
            return 0.0
        if constraints.matrices and constraints.matrices.is_sparse.all():
            rows = constraints.matrices.isometric_rows
        else:
            rows = as_rows(constraints.operator, symmetric=self.lagrangian.U is self.lagrangian.V)
        residual, inequalities = self.lagrangian.residual, constraints.ceiling == 0
        return distance_floor(rows, constraints.scales.norms, residual, self.sizes, inequalities) / trace

    def stay_remote(self, tol: float) -> bool:
        """Whether the constraints hold within tol, and hide a distance that no further round will close."""
        off = self.infeasibility
        return off <= tol and self.remoteness > max(REMOTENESS_PER_TOL * tol, _MOST_HIDING * off)

    def step(self, gap: float, tol: float) -> Constraints | None:
        """The next round's multipliers, penalties and accuracy, unless they stay as they are."""
        now, at, violation = self.constraints, self.at, self.violation
        if not now.enforced:
            return None
        # Where the constraints hide a violation only mildly, holding them more tightly brings X near.
        if violation <= tol and self.remoteness > REMOTENESS_PER_TOL * tol and not self.stay_remote(tol):
            tol *= REMOTENESS_PER_TOL * violation / self.remoteness
        if violation <= tol and now.accuracy is None:
            return None
        if violation <= tol / 2:
            return replace(now, accuracy=None)
        # A round need not be solved more exactly than the next step of the multipliers will disturb it.
        disturbance = self.lagrangian.step_cost / max(abs(at.value), at.floor, np.finfo(float).tiny)
        accuracy = min(FIRST_ACCURACY, _INEXACTNESS * math.sqrt(disturbance)) or None
        penalties = now.penalties
        if violation > _ENOUGH_PROGRESS * now.last_violation:
            # The dual error holds it up, or else the solver stops too soon to feel nearly dependent rows.
            unmoved = abs(self.infeasibility - now.last_infeasibility) < _UNMOVED * self.infeasibility
            if accuracy and now.accuracy and (violation <= _BALANCE * gap or unmoved):
                accuracy = min(accuracy, now.accuracy / _GROWTH)
            penalties = np.minimum(penalties * self._growth(gap), HOPELESS_GROWTH * now.scales.penalties)
        y = self.lagrangian.multipliers
        now = replace(now, last_violation=violation, last_infeasibility=self.infeasibility)
        return replace(now, y=y, penalties=penalties, accuracy=accuracy)

    def _growth(self, gap: float) -> Array | float:
        """The factor for each penalty. It goes to the constraints that count most in the violation."""
        shares, worst, violation = self.shares, self.shares.max(), self.violation
        if worst > _STANDS_OUT * self.overall and worst >= violation:
            return np.where(shares >= worst / _NEARLY_WORST, _CATCHING_UP, 1)
        if violation <= _BALANCE * gap:
            return 1
        prices = np.abs(self.lagrangian.residual * self.lagrangian.multipliers)
        blame = shares**2 if worst >= violation else prices
        if violation > self.overall and blame.max() > blame.sum() / 2:
            return np.where(blame >= blame.max() / 2, _GROWTH, 1)
        return _GROWTH


class _Slack(SymmetricPart):
    """Of constraints whose matrices are known."""

    def __init__(self, evaluation: Lagrangian) -> None:
        super().__init__(evaluation.gradient_matrix())
        matrices, self.y = evaluation.constraints.matrices, evaluation.multipliers
        assert matrices
        self.cost, self.matrices = evaluation.function.cost, matrices
        self.magnitude = matrices.magnitude(self.y)
        if isinstance(self.cost, LowRank):
            self.magnitude += float(np.abs(term_sizes(self.cost)).sum())

    def factorisable(self, shift: Array | float) -> tuple[Pattern, sp.bsr_array] | None:
        size = self.shape[0]
        is_sparse = sp.issparse(self.cost) and self.matrices.is_sparse.all()
        if not is_sparse or len(self.matrices.rows) > _SPARSE_SHARE * size**2:
            return None
        total = (self.cost + self.cost.T) / 2 - self.matrices.combined(self.y) + shift * sp.eye_array(size)
        blocks = total.tocsr().tobsr((1, 1))
        pattern = Pattern.of(blocks)
        return (pattern, blocks) if pattern else None


def random_units(rng: np.random.Generator, count: int, is_complex: bool) -> Array:
    """Signs, or phases."""
    return np.exp(2j * np.pi * rng.random(count)) if is_complex else rng.choice([-1.0, 1.0], count)


def probed_norms(operator: Operator, left: Array, right: Array) -> Array:
    """Roughly the Frobenius norm of diag(left) A[k] diag(right), for each of the operator's matrices."""
    rng = np.random.default_rng(0)

    def scrambled(lengths: Array) -> Array:
        units = random_units(rng, len(lengths), operator.is_complex)
        return (lengths * units * rng.normal(1, _WOBBLE, len(lengths)))[:, None]

    return np.sqrt(
        sum(operator.apply(scrambled(left), scrambled(right)) ** 2 for _ in range(_PROBES)) / _PROBES
    )
