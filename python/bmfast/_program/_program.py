"""A convex program, the variable that it is factored in, and its factored objective at a point."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array
from .._memory import require_memory
from .._native._tall import joined
from ._constraints import REMOTENESS_PER_TOL, Constraints, Lagrangian, Violations
from ._factors import FLOOR_SHARE, gaussian, inner
from ._function import Evaluation, Facts, Function
from ._preconditioners import Preconditioner
from ._slack import Slack
from ._stages import Smoothing, Stage, Stages, Standing

# A linear cost's size counts as at most this many times what it would be if every row were like the smallest.
# An optimum of exactly 0 can be certified while the floor is above about 1e-10 of the true size.
_MOST_UNEVEN = 100
# The same for a fit: a row's share of the squared gradient at the origin, estimated from this many products,
# stands for its share of the objective. A row below the second share is rounding error, and a floor below the
# third would ask for more digits than an exact fit has.
_PROBES, _ROUNDED_ROW, _FINEST_SHARE = 4, 1e-26, 1e-18
_HARMLESS_SHARE = 0.1  # of tol: an error in a user's gradient that is worth less is let pass
_LEAST_DIAGONAL = 1e-12  # of the largest entry in its column
_FACTOR_COPIES = 8  # roughly, in a solve
_RANDOM_SHARE = 0.3  # of the size at which f's curvature matters


def linear_floor(size: float, row_sizes: Array) -> float:
    """The floor for a cost that is 0 at X = 0, from its typical size and that of each row's part in it.

    Large rows that add nothing at the optimum would otherwise hide an error in all the others.
    """
    least = row_sizes[row_sizes > 0].min(initial=math.inf)
    return FLOOR_SHARE * float(min(size, _MOST_UNEVEN * len(row_sizes) * least))


class Program:
    """Minimise f(X) + lam * trace + the offsets' penalty. The trace is that of X, or its nuclear norm.

    Parameters
    ----------
    constraints : Constraints, optional
    stages : Stages, optional
        By default, a loss with a kink is smoothed and nothing else changes.
    trace_bound : float, optional
        A promise that some optimum has at most this trace.
    floor : float, optional
        The least denominator of a gap. By default it is a share of the objective at the origin.
    balance : float, optional
        The weight of the regulariser |U'U - V'V|^2, which a `Pair` needs when lam is 0.
    origin : callable, optional
        It makes the factor from which a solve grows, by default that of rank 0.
    """

    def __init__(
        self,
        f: Function,
        variable: Variable,
        lam: float = 0.0,
        *,
        constraints: Constraints | None = None,
        stages: Stages | None = None,
        trace_bound: float | None = None,
        floor: float | None = None,
        balance: float | None = None,
        origin: Callable[[], Array] | None = None,
    ) -> None:
        self.f, self.variable, self.lam, self.constraints = f, variable, lam, constraints
        self.stages, self.origin = stages or Smoothing(), origin or variable.origin
        self.promise = trace_bound
        self.given_floor, self.given_balance = floor, balance

    @property
    def facts(self) -> Facts:
        """Those of f with the constraints' terms."""
        return self.constraints.joined(self.f.facts) if self.constraints else self.f.facts

    @property
    def least_value(self) -> float:
        """No point's `value` is lower."""
        return self.f.facts.infimum - (self.constraints.greatest_discount if self.constraints else 0.0)

    @property
    def on_cells(self) -> Any:
        """The whole smooth term as a `CellFunction`, if it is one."""
        return None if self.constraints else self.f.on_cells

    @property
    def is_constrained(self) -> bool:
        return bool(self.constraints or self.variable.fixed_trace)

    @property
    def enforced(self) -> Constraints | None:
        """The constraints, unless they are only penalised."""
        return self.constraints if self.constraints and self.constraints.enforced else None

    @property
    def trace_bound(self) -> float | None:
        """The least of what the user promises and what the constraints prove."""
        limit = self.constraints.trace_limit if self.constraints else None
        bounds = self.promise, self.variable.fixed_trace, limit
        return min((each for each in bounds if each is not None), default=None)

    def degrees_of_freedom(self, rank: int) -> int:
        """Of the matrices of this rank, in real numbers."""
        rows, cols = self.f.shape
        parts = 2 if self.f.facts.is_complex else 1
        if self.variable.symmetric:
            return rank + parts * (rank * rows - rank * (rank + 1) // 2)
        return parts * rank * (rows + cols - rank)

    @cached_property
    def measurements(self) -> float:
        """How many distinct linear measurements of X the objective sees, or infinity if that is not known."""
        return self.f.count_measurements(self.variable.symmetric)

    def evaluate(self, W: Array) -> tuple[Evaluation, Lagrangian | None]:
        """f at a factor and, if there are constraints, f with their terms."""
        own = self.f.at(*self.variable.factors(W))
        return own, Lagrangian(self.constraints, own) if self.constraints else None

    def at(self, W: Array) -> Point:
        """The point at a checked factor that nobody will change."""
        return self.variable.point(self, W)

    def at_retracted(self, W: Array) -> Point:
        """The same for a factor that may be off the manifold, as after a step."""
        return self.at(self.variable.retract(W))

    def at_canonical(self, W: Array) -> Point:
        """The point with the same X, or the nearest on the manifold, in the standard form."""
        return self.at(self.variable.canonical(self.variable.retract(W)))

    def random_start(self, rank: int, rng: np.random.Generator) -> Array:
        """A random factor, small beside the size at which f's curvature matters."""
        self.variable.require_room(rank)
        origin, rows, size = self.at(self.origin()), self.variable.size, 1.0
        columns = gaussian(rng, (rows, rank), origin.factor) / math.sqrt(rows)
        if math.isfinite(origin.value) and (curvature := origin.curvature(columns)) > 0:
            size = math.sqrt(abs(origin.value) / curvature) or 1.0
        columns *= _RANDOM_SHARE * math.sqrt(size)
        return self.variable.retract(self.variable.with_terms(origin.factor, columns))

    def accuracy(self, proposed: float) -> float:
        """For the solver's next round, given the loop's proposal."""
        return self.stages.accuracy((self.constraints and self.constraints.accuracy) or proposed)

    def changed(self, **attributes: Any) -> Program:
        """A copy with other parts. It keeps the floor that has been worked out."""
        other = copy.copy(self)
        for name, value in attributes.items():
            setattr(other, name, value)
        return other

    def entering(self, stage: Stage | None) -> Program:
        return self if stage is None else self.changed(f=stage.f, stages=stage.stages)

    @cached_property
    def floor(self) -> float:
        if self.given_floor is not None:
            return self.given_floor
        reference = abs(self.at(self.origin()).objective)
        return FLOOR_SHARE ** (self.f.facts.power / 2) * reference if math.isfinite(reference) else 0.0

    @cached_property
    def fine_floor(self) -> float:
        """The floor, or less if it would hide all that some row or column of X adds to the objective.

        This takes passes over the data, so a point asks for it only once its objective is below `floor`.
        """
        if self.given_floor is not None or not self.floor or not self.variable.is_whole:
            return self.floor
        G, rng = self.at(self.origin()).evaluation.gradient_matrix(), np.random.default_rng(0)
        least = FLOOR_SHARE
        for product, size in (G.times, G.shape[1]), (G.transpose_times, G.shape[0]):
            image = np.abs(product(rng.standard_normal((size, _PROBES))))
            squares = np.sum((image / (image.max() or 1)) ** 2, axis=1)
            least = min(least, (squares[squares > _ROUNDED_ROW] / squares.sum()).min(initial=1))
        return self.floor * max(least, _FINEST_SHARE) / FLOOR_SHARE

    @cached_property
    def balance(self) -> float:
        if self.given_balance is not None or self.lam > 0:
            return self.given_balance or 0.0
        return self.variable.balance_for(self.f)


class Variable(ABC):
    """How a factor W stands for X, and how it is penalised: as one `PSD` side, or as a `Pair`.

    W has one column for each rank-one term of X, then `extra_columns` that belong to no term (the offsets).
    """

    size: int  # the rows of a factor
    dtype: type = np.float64
    symmetric = False
    is_plain = True  # whether the penalty is the trace or the nuclear norm itself
    separates = False  # whether the penalty is a ridge on each row of two sides, as row updates need
    is_chain = False  # whether it has two sides, and the metric of each is a chain
    extra_columns = 0
    fixed_trace: float | None = None  # that of every X on its manifold, if it has one
    fits_offsets = False  # whether `canonical` also finds the best offsets
    # A move of X by K moves the slack's own coordinates by at most sqrt(stretch) |K|.
    stretch = 1.0
    is_whole = True  # whether a factor holds all the rows of U. If not, only sweeps can improve it.

    def rank(self, W: Array) -> int:
        return W.shape[1] - self.extra_columns

    def terms(self, W: Array) -> Array:
        """The columns that make up the low-rank matrix."""
        return W[:, : self.rank(W)]

    def with_terms(self, W: Array, *terms: Array) -> Array:
        """A new factor that has these columns in place of W's terms."""
        return joined(*terms, W[:, self.rank(W) :])

    def origin(self) -> Array:
        """The factor of rank 0."""
        return np.zeros((self.size, self.extra_columns), self.dtype)

    def retract(self, W: Array) -> Array:
        """A nearby factor on the manifold."""
        return W

    def is_finite(self, W: Array) -> bool:
        return bool(np.isfinite(W).all())

    def require_room(self, rank: int) -> None:
        size = _FACTOR_COPIES * np.dtype(self.dtype).itemsize * self.size * (rank + 1)
        what = f"Rank {rank:,} with {self.size:,} rows of factors"
        require_memory(size, what, "Lower the rank, or raise lam.")

    def balance_for(self, f: Function) -> float:
        """The weight of the regulariser that keeps a factor balanced where no penalty does."""
        return 0.0

    def offsets_slope(self, evaluation: Evaluation, W: Array) -> float:
        """<G, the offsets' part of X>."""
        return 0.0

    def offsets_minimum(self, evaluation: Evaluation, share: float, objective: float, lam: float) -> float:
        """The least value of share <G, offsets> plus their penalty, where an optimum's offsets can lie."""
        return 0.0

    @abstractmethod
    def point(self, program: Program, W: Array) -> Point: ...

    @abstractmethod
    def checked(self, factor: Any) -> Array:
        """A copy of a user's factor, or of a pair (U, V)."""

    @abstractmethod
    def factors(self, W: Array, *, direction: bool = False) -> tuple[Array, Array]:
        """The U and V at which f is evaluated or, for a direction, their changes."""

    @abstractmethod
    def gather(self, left: Array, right: Array) -> Array:
        """The adjoint of `factors` on directions, as a new array."""

    @abstractmethod
    def penalties(self, W: Array) -> tuple[float, float]:
        """The trace, which lam multiplies, and the offsets' penalty."""

    @abstractmethod
    def add_penalty_gradient(self, total: Array, W: Array, lam: float, *, direction: bool = False) -> Array:
        """Add the penalties' gradient at W or, for a direction, their Hessian times it."""

    @abstractmethod
    def canonical(self, W: Array) -> Array:
        """The same X with the least penalty, in orthogonal, non-zero columns of falling size."""

    @abstractmethod
    def low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        """U, V and the singular values that a result reports, for a canonical factor."""


def is_pair(factor: Any) -> bool:
    return isinstance(factor, tuple) and len(factor) == 2 and np.ndim(factor[0]) > 0


class Point(ABC):
    """The factored objective at one factor. Its derivatives are those along the manifold, if there is one.

    `value` is what solvers lower. `objective` is the convex program's own, if the factor is balanced.
    `evaluation` is that of f with any constraints' terms.
    """

    # Those of the manifold.
    multipliers: Array | float = 0.0

    def __init__(self, program: Program, W: Array, placed: Array) -> None:
        """`placed` is the factor that stands for X, if W may be off the manifold."""
        self.program, self.factor, self._placed = program, W, placed
        self._own, self._lagrangian = program.evaluate(placed)
        self.evaluation = self._lagrangian or self._own
        trace, offsets = program.variable.penalties(placed)
        # At least the trace, or the nuclear norm, of X, and equal to it for a canonical factor.
        self.trace = program.variable.fixed_trace or trace
        self._penalty = program.lam * self.trace + offsets
        self.value = self.evaluation.value + self._penalty

    @property
    def rank(self) -> int:
        return self.program.variable.rank(self.factor)

    @property
    def objective(self) -> float:
        return self.evaluation.exact + self._penalty

    @property
    def magnitude(self) -> float:
        """The size of the terms that add up to `value`, which sets its rounding error."""
        return abs(self.value) + self.evaluation.cancelled

    @cached_property
    def standing(self) -> Standing:
        floor = self.program.floor
        floor = self.program.fine_floor if abs(self.objective) < floor else floor
        return Standing(self._own, self.value, self.trace, max(abs(self.objective), floor), floor)

    @cached_property
    def violations(self) -> Violations | None:
        return Violations(self._lagrangian, self.standing) if self._lagrangian else None

    @property
    def violation(self) -> float:
        """What must be within tol besides the gap."""
        return self.violations.violation if self.violations else 0.0

    @property
    def remoteness(self) -> float:
        """Nearly dependent constraints can all hold within tol, far from any X that meets them."""
        return self.violations.remoteness if self.violations else 0.0

    def is_remote(self, tol: float) -> bool:
        return self.remoteness > REMOTENESS_PER_TOL * tol

    def check_gradient(self, tol: float) -> None:
        """Refuse a user's gradient that contradicts its own values by enough to matter at this tol."""
        for weight, part in self._own.parts:
            part.check_gradient(_HARMLESS_SHARE * tol * self.standing.scale / weight)

    def next_program(self, gap: float, tol: float) -> Program | None:
        """The next round's, if the multipliers or the stage move on from this point, which has that gap."""
        program, violations = self.program, self.violations
        stepped = violations.step(gap, tol) if violations else None
        stage = program.stages.advance(
            self.standing, max(gap, violations.violation) if violations else gap, tol
        )
        if not (stepped or stage):
            return None
        return program.entering(stage).changed(constraints=stepped or program.constraints)

    def on_constraints(self) -> tuple[Array | None, float | None]:
        """The multipliers and the infeasibility that users see."""
        if self.violations:
            y = self.violations.constraints.operator.as_stated(self.violations.lagrangian.multipliers)
            return y, self.violations.infeasibility
        multipliers = self.program.f.stated_multipliers(self.multipliers)
        return multipliers, None if multipliers is None else self.violation

    @cached_property
    def gradient(self) -> Array:
        return self._free_gradient()

    def _free_gradient(self) -> Array:
        """That of f and the penalties alone."""
        variable = self.program.variable
        total = variable.gather(*self.evaluation.gradients())
        return variable.add_penalty_gradient(total, self._placed, self.program.lam)

    def hessian_vector(self, D: Array) -> Array:
        variable = self.program.variable
        products = self.evaluation.hessian_vector(*variable.factors(D, direction=True))
        return self._add_regularisers(variable.gather(*products), D)

    def hessian_form(self, D: Array) -> float:
        rest = inner(D, self._add_regularisers(np.zeros_like(D), D))
        return self.evaluation.hessian_form(*self.program.variable.factors(D, direction=True)) + rest

    def _add_regularisers(self, total: Array, D: Array) -> Array:
        """Add their Hessian times D."""
        return self.program.variable.add_penalty_gradient(total, D, self.program.lam, direction=True)

    def project(self, D: Array) -> Array:
        """The part of a direction that is along the manifold."""
        return D

    def diagonals(self) -> tuple[Array, Array | float]:
        """Roughly the Hessian's diagonal, in two parts: that of f's curvature, and the rest."""
        return self.program.variable.gather(*self.evaluation.diagonal()), self._stiffness()

    def positive_diagonal(self) -> Array:
        total = np.abs(np.add(*self.diagonals()))
        largest = total.max(axis=0, initial=0)
        return np.where(
            largest > 0, np.maximum(total, _LEAST_DIAGONAL * largest), largest.max(initial=0) or 1.0
        )

    def preconditioner(self) -> Preconditioner:
        inverse = 1 / self.positive_diagonal()
        return lambda D: inverse * D

    @abstractmethod
    def _stiffness(self) -> Array | float:
        """Roughly what the penalties and the slack add to the Hessian's diagonal."""

    @abstractmethod
    def curvature(self, columns: Array) -> float:
        """The second derivative of the value in t, as sqrt(t) * columns join the factor."""

    @abstractmethod
    def slack(self) -> Slack: ...
