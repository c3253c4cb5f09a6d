"""The natural sizes of a constrained program's parts, so that no tolerance depends on their units."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from ..operators import Operator
from ._constraints import SparseConstraints
from ._lagrangian import Multiplied
from ._program import FLOOR_SHARE, Program, linear_floor

_PROBES = 8  # random matrices, which estimate a norm within a factor of about 2
_WOBBLE = 0.05  # of a probe's entries about 1 in size, so that no constraint cancels exactly
_NORM_STEP = 4  # estimated norms are rounded to powers of this, so that alike constraints are treated alike


@dataclass(frozen=True)
class Scales:
    norms: Array  # of each constraint's matrix
    gain: float  # the norm of the constraints' values, each over its own norm, at a random X of trace 1
    trace: float  # of a typical X
    largest_trace: float  # at which a random X would reach the largest right-hand side
    penalties: Array  # to start with
    floor: float  # the least denominator of a gap

    @classmethod
    def of(
        cls, free: Program, operator: Operator, matrices: SparseConstraints | None, rhs: Array, ceiling: Array
    ) -> Scales:
        """From how f and the constraints respond to a random X."""
        rng, origin = np.random.default_rng(0), free.at(free.origin())
        probe = rng.choice([-1.0, 1.0], (free.sides.size, 1))
        probe /= math.sqrt(free.sides.penalties(free.sides.with_terms(origin.factor, probe))[0])
        L, R = probe[: free.f.shape[0]], probe[-free.f.shape[1] :]
        G, bend = origin.evaluation.gradient_matrix(), origin.curvature(probe)
        slope = free.lam + float(np.linalg.norm(G.times(R)))
        if not math.isfinite(slope + bend):
            slope, bend = 1.0, 0.0
        norms = matrices.norms if matrices else _estimated_norms(operator)
        gain, sizes = float(np.linalg.norm(operator.apply(L, R) / norms)) or 1.0, np.abs(rhs) / norms
        least = sizes[sizes > 0].min(initial=math.inf)
        # X must be large enough for the constraints that 0 does not meet. A limit with room to spare says
        # nothing about its size. If there are no others, X grows until f or the tightest limit stops it.
        stops = least * math.sqrt(len(rhs) or 1) / gain, slope / bend if slope > 0 < bend else math.inf
        trace = float(np.linalg.norm(sizes[rhs < ceiling])) / gain or min(stops)
        trace = trace if trace < math.inf else 1.0
        slope += max(bend, 0) * trace
        penalties = (slope or 1 / trace) / (gain * np.maximum(trace * gain, sizes)) / norms / norms
        floor = free.fine_floor
        if not floor and slope:
            row_slopes = free.lam + _root_mean_square(G.times(rng.standard_normal((len(R), _PROBES))))
            floor = linear_floor(slope * trace, row_slopes * min(least, trace))
        return cls(norms, gain, trace, max(trace, sizes.max(initial=0) / gain), penalties, floor)

    def overall_infeasibility(self, evaluation: Multiplied, trace: float) -> float:
        """The norm of the violations, over that of the right-hand sides of the constraints in force."""
        in_force = (evaluation.weights > 0) | (evaluation.overshoot > 0)
        reference = float(np.linalg.norm((evaluation.function.rhs / self.norms)[in_force]))
        reference = reference or self.gain * max(trace, FLOOR_SHARE * self.trace)  # the optimum may be 0
        return float(np.linalg.norm(evaluation.overshoot / self.norms) / reference)

    def own_sizes(self, evaluation: Multiplied, trace: float) -> Array:
        """What each violation is a share of: its right-hand side, or its terms if they are larger.

        Both may be 0 at the optimum. So a right-hand side of 0 counts as the smallest of the constraint's
        coefficients, times the size of the smallest cells that the other constraints speak of.
        """
        f = evaluation.function
        left, right = (np.linalg.norm(side, axis=1) for side in (evaluation.U, evaluation.V))
        terms = f.matrices.terms(left) if f.matrices else _probed(f.operator, left, right)
        sizes, stated = np.maximum(np.abs(f.rhs), terms), f.rhs != 0
        cell = (sizes / self.norms)[stated].min(initial=max(trace, self.trace))
        coefficients = f.matrices.least_coefficients if f.matrices else self.norms
        return np.where(stated, sizes, np.maximum(sizes, cell * coefficients))


def _probed(operator: Operator, left: Array, right: Array) -> Array:
    """Roughly the Frobenius norm of diag(left) A[k] diag(right), for each of the operator's matrices."""
    rng = np.random.default_rng(0)

    def scrambled(lengths: Array) -> Array:
        return (lengths * rng.choice([-1, 1], len(lengths)) * rng.normal(1, _WOBBLE, len(lengths)))[:, None]

    return np.sqrt(
        sum(operator.apply(scrambled(left), scrambled(right)) ** 2 for _ in range(_PROBES)) / _PROBES
    )


def _estimated_norms(operator: Operator) -> Array:
    norms = _probed(operator, *map(np.ones, operator.shape))
    typical = np.median(norms[norms > 0]) if norms.any() else 1.0
    steps = np.log(np.where(norms > 0, norms / typical, 1)) / math.log(_NORM_STEP)
    return typical * _NORM_STEP ** np.trunc(steps)


def _root_mean_square(block: Array) -> Array:
    return np.linalg.norm(block, axis=1) / math.sqrt(block.shape[1])
