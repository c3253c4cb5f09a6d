"""Row updates for a unit diagonal: the mixing method of Wang, Chang and Kolter (2017), over-relaxed."""

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._native import kernels, thread_count
from .._problems import Problem
from .._problems._unit_diagonal import UnitDiagonalProblem
from ._base import Goal, Outcome, Solver

# Errors of the slack's eigenvalues, relative to its norm, that each precision can reach.
_SINGLE_REACH = 2e-7
_DOUBLE_REACH = 4e-15


@dataclass(frozen=True, kw_only=True)
class RowUpdates(Solver):
    """Its accuracy is an estimate of the gap, and each round takes that to `gap` at least."""

    gap: float

    def _improve(self, problem: Problem, factor: Array, goal: Goal) -> Outcome:
        assert isinstance(problem, UnitDiagonalProblem)
        wanted, threads, norm = min(goal.accuracy, self.gap), thread_count(), problem.size * problem.radius
        rank, sweeps, scale = factor.shape[1], 0, max(abs(problem.diagonal.sum()), goal.floor)
        batch = round(max(2 * math.log(1 / wanted), 4))
        while True:
            W = _padded(factor, np.float32 if wanted * scale > _SINGLE_REACH * norm else np.float64)
            for _ in range(min(batch, goal.iterations - sweeps)):
                # The best fixed overshoot on Gset graphs is near 1 - 6 / k, for a graph that takes k sweeps.
                moved = problem.graph.update_rows(W, min(1 - 6 / (sweeps + 24), 0.985), threads)
                sweeps += 1
                if goal.should_stop():
                    break
            factor = problem._retract(W[:, :rank].astype(float))
            point = problem._at(factor)
            error = max(-problem.size * point.lowest_along_factor(), 4 * problem.unit * moved)
            scale = max(abs(point.value), goal.floor)
            accuracy, stalled = error / scale if scale else 0.0, error <= _DOUBLE_REACH * norm
            if accuracy <= wanted or stalled or goal.ends(math.inf, point.value, sweeps):
                return Outcome(
                    factor, accuracy, sweeps, stalled=stalled, pruned=True, closed=accuracy <= wanted
                )
            # The error falls about as the fourth power of the sweeps.
            batch = max(4, round(sweeps * min(1.05 * (accuracy / wanted) ** 0.25 - 1, 1)))


def _padded(factor: Array, dtype: type) -> Array:
    lanes = kernels.vector_bytes // np.dtype(dtype).itemsize
    W: Array = np.zeros((len(factor), math.ceil(factor.shape[1] / lanes) * lanes), dtype)
    W[:, : factor.shape[1]] = factor
    return W
