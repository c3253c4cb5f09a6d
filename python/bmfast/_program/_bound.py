"""The lower bounds on the convex optimum, and the verdict. docs/certificate.md derives each bound.

Every bound starts from a plane that supports f at the point, and from `lowest`, a floor under the slack's
eigenvalues. A manifold's multipliers count as part of G, since they add a constant on the manifold.
"""

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._warnings import warn
from ._dense_blocks import DualPoint
from ._factors import ROUNDING, inner
from ._function import Evaluation, Function
from ._program import Point, Program

# Above this share, `support` changes only in second order, so a chord from a smaller share serves as well.
_CHORD_FROM = 0.99
# A chord reaches this many times as far as it must, and is used again until it is far too long.
_CHORD_REACH, _LONGEST_CHORD = 3, 100
_LARGEST_DECOMPOSED = 1000  # rows, which take about 0.1 s


def bound_closes(program: Program) -> bool:
    """Whether some bound tends to the optimum as the slack's negative part vanishes."""
    facts = program.facts
    penalised = (program.lam > 0 and facts.infimum > -math.inf) or _margin(program) > 0
    strongly = facts.strong_convexity > 0 and not program.variable.extra_columns
    loosest = program.constraints.loosest_bound if program.constraints else math.inf
    bounded = program.trace_bound is not None and program.trace_bound <= loosest
    return facts.convex and (penalised or strongly or facts.has_dual or bounded)


def gap_of(point: Point, lower_bound: float) -> float:
    """(objective - lower_bound) / max(|objective|, floor)."""
    return point.standing.relative(point.objective - lower_bound)


def certifies(point: Point, gap: float, tol: float) -> bool:
    """Whether this gap would certify the point."""
    return bool(max(abs(gap), point.violation) <= tol and not point.is_remote(tol))


def doubt_promise(promise: float | None, trace: float, tol: float) -> None:
    """Warn if a user's trace bound is below the answer's trace, by more than tol lets that be off."""
    if promise is not None and trace > promise * (1 + math.sqrt(tol)):
        warn(
            f"trace_bound is {promise:.4g}, but the answer's own trace is {trace:.4g}. Unless another "
            "optimum is that small, the promise is false, and so may be the lower bound. Raise trace_bound."
        )


class Bound:
    """The bounds that one point gives."""

    def __init__(self, point: Point) -> None:
        self.point, self.program, self.evaluation = point, point.program, point.evaluation
        self._chord = 0.0, 0.0
        self._duals: dict[float, float] = {}  # by share, since a review asks for the same few many times

    def given(self, lowest: float) -> float:
        """The best of them, given that no eigenvalue of the slack is below `lowest`."""
        program, facts, lowest = self.program, self.program.facts, min(lowest, 0.0)
        if not facts.convex:
            return -math.inf
        if not math.isfinite(self.evaluation.value + self._pairing):
            return facts.infimum
        bounds = [-math.inf]
        if lowest > -math.inf:
            # Scaled by this share, the gradient is feasible for the dual program.
            if lowest == 0 or program.lam > 0:
                bounds.append(self._dual(program.lam / (program.lam - lowest) if lowest else 1.0))
            if margin := _margin(program):
                share = margin / (margin - lowest)
                bounds.append(_support_beside_linear(self.evaluation, share) - share * self._pairing)
            if program.trace_bound is not None:
                # A promise below the point's own trace is probably wrong, and a larger one is as true.
                bounds.append(self._dual(1.0) + lowest * max(program.trace_bound, self.point.trace))
            if facts.strong_convexity > 0 and not program.variable.extra_columns:
                # The slack's negative part N has |N|^2 <= rank * lowest^2, and costs at most
                # <N, X> + |N|^2 / (2 alpha).
                alpha = facts.strong_convexity / program.variable.stretch
                spread = min(program.f.shape) * lowest * (lowest / alpha) / 2
                bounds.append(self._dual(1.0) + lowest * self.point.trace - spread)
            bounds.append(self.evaluation.dual_value(lowest))
        best = max(bound for bound in bounds if not math.isnan(bound))
        size = abs(self.evaluation.value) + self.evaluation.cancelled + abs(self._pairing)
        return max(facts.infimum, best - ROUNDING * size)

    def dual_point(self) -> DualPoint | None:
        """For a linear cost whose blocks are at hand, the multipliers as a point of the dual program.

        A solver's own multipliers leave the slack slightly indefinite, so they are tried only as a last hope.
        """
        program, constraints, violations = self.program, self.program.enforced, self.point.violations
        if not (constraints and violations and (blocks := constraints.blocks)):
            return None
        is_worth_trying = constraints.y_is_given or not bound_closes(program)
        if not (is_worth_trying and blocks.belongs_to(program.f.cost, program.lam) and blocks.is_at_hand):
            return None
        return DualPoint(blocks, violations.lagrangian.multipliers, constraints.rhs, constraints.ceiling == 0)

    @property
    def complementarity(self) -> float:
        """<S, X>, which is 0 at a stationary point."""
        offsets = self.program.variable.offsets_slope(self.evaluation, self.point.factor)
        return self._pairing + self.program.lam * self.point.trace - offsets

    @cached_property
    def has_finite_gradient(self) -> bool:
        """It may be infinite at the edge of f's domain, as an entropy's is. There is then no slack."""
        if self.point.factor.size or self.program.f.facts.quadratic:
            return math.isfinite(self._pairing)
        G = self.evaluation.gradient_matrix()
        return bool(np.isfinite(G.transpose_times(np.ones((G.shape[0], 1)))).all())

    @cached_property
    def _pairing(self) -> float:
        """<G, X>."""
        if self.program.variable.fixed_trace:
            return -self.program.lam * self.point.trace
        if not math.isfinite(self.evaluation.value):
            return math.nan
        return inner(self.evaluation.gradients()[1], self.evaluation.V)

    def _dual(self, share: float) -> float:
        """The optimum is at least this, if share * G makes the slack positive semidefinite."""
        if share not in self._duals:
            program, objective = self.program, self.point.objective
            offsets = program.variable.offsets_minimum(self.evaluation, share, objective, program.lam)
            self._duals[share] = self._support(share) - share * self._pairing + offsets
        return self._duals[share]

    def _support(self, share: float) -> float:
        """The best support is concave in the share, so a chord is below it, and spares passes over data."""
        if self.program.facts.quadratic or not _CHORD_FROM < share < 1:
            return self.evaluation.support(share)
        reach, support = self._chord
        if not 1 - share <= reach <= _LONGEST_CHORD * (1 - share):
            reach = 1 - (1 - _CHORD_REACH * (1 - share))
            self._chord = reach, support = reach, self.evaluation.support(1 - reach)
        at_one = self.evaluation.support(1.0)
        return at_one + (support - at_one) * (1 - share) / reach


def _margin(program: Program) -> float:
    """For f = g + <C, X>, which has no infimum: by how much the penalty outweighs C, or else 0.

    Suppose that the slack S0 of <C, X> and the penalty alone has no eigenvalue below a margin d > 0. Scaling
    only g's gradient by a share s gives the slack s S + (1 - s) S0, which is positive semidefinite for
    s = d / (d - lowest). So d plays the part that lam plays for g alone.
    """
    f, variable = program.f, program.variable
    if len(f.parts) == 1 or program.is_constrained or variable.extra_columns or not variable.is_plain:
        return 0.0
    if variable.symmetric not in f.linear_floors:
        f.linear_floors[variable.symmetric] = _linear_slack_floor(f, variable.symmetric)
    return max(program.lam + f.linear_floors[variable.symmetric], 0.0)


def _linear_slack_floor(f: Function, symmetric: bool) -> float:
    """d less lam, or -inf unless f is such a sum and g has an infimum."""
    costs = [weight * sp.csr_array(part.cost) for weight, part in f.parts if part.has_explicit_cost]
    infimums = [part.facts.infimum for _, part in f.parts if not part.has_explicit_cost]
    if not (costs and infimums and min(infimums) > -math.inf):
        return -math.inf
    C = sum(costs[1:], costs[0])
    slack = (C + C.conj().T) / 2 if symmetric else sp.block_array([[None, C], [C.conj().T, None]])
    sums, diagonal = abs(slack).sum(axis=1), slack.diagonal().real
    floor = (diagonal + np.abs(diagonal) - sums).min()  # Gershgorin's
    if len(sums) <= _LARGEST_DECOMPOSED and floor < diagonal.min():
        floor = np.linalg.eigvalsh(slack.toarray())[0]
    return float(floor - ROUNDING * len(sums) * sums.max())


def _support_beside_linear(evaluation: Evaluation, share: float) -> float:
    """g's support, plus what the pairing share <G, X> takes off for the linear part."""
    return sum(
        weight * (share * part.value if part.function.has_explicit_cost else part.support(share))
        for weight, part in evaluation.parts
    )
