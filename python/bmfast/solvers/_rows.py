"""Row updates for a unit diagonal: the mixing method of Wang, Chang and Kolter (2017), over-relaxed."""

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._native import kernels, thread_count
from .._program import Point, Program
from .._program._graph_cost import GraphCost
from ._base import Goal, Outcome, Solver

# Errors of the slack's eigenvalues, relative to its norm, that each precision can reach.
_SINGLE_REACH = 2e-7
_DOUBLE_REACH = 4e-15
_DEAD = 1e-6  # of the largest term


@dataclass(frozen=True, kw_only=True)
class RowUpdates(Solver):
    """Its accuracy is an estimate of the gap, and each round takes that to `gap` at least."""

    cost: GraphCost  # the program's f
    gap: float

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        size, edges = program.variable.size, self.cost.matrix
        wanted, threads, norm = min(goal.accuracy, self.gap), thread_count(), size * edges.magnitude
        rank, sweeps, scale = factor.shape[1], 0, max(abs(self.cost.diagonal.sum()), goal.floor)
        batch = round(max(2 * math.log(1 / wanted), 4))
        while True:
            W = _padded(factor, np.float32 if wanted * scale > _SINGLE_REACH * norm else np.float64)
            for _ in range(min(batch, goal.iterations - sweeps)):
                moved = edges.graph.update_rows(W, _overshoot(sweeps), threads)
                sweeps += 1
                if goal.should_stop():
                    break
            factor = program.variable.retract(W[:, :rank].astype(float))
            point = program.at(factor)
            error = max(-size * _lowest_along_factor(point), 4 * edges.unit * moved)
            scale = max(abs(point.value), goal.floor)
            accuracy, stalled = error / scale if scale else 0.0, error <= _DOUBLE_REACH * norm
            if accuracy <= wanted or stalled or goal.ends(math.inf, point.value, sweeps):
                return Outcome(
                    factor, accuracy, sweeps, stalled=stalled, pruned=True, closed=accuracy <= wanted
                )
            # The error falls about as the fourth power of the sweeps.
            batch = max(4, round(sweeps * min(1.05 * (accuracy / wanted) ** 0.25 - 1, 1)))


def _overshoot(sweeps: int) -> float:
    """The best fixed overshoot on Gset graphs is near 1 - 6 / k, for a graph that takes k sweeps."""
    return min(1 - 6 / (sweeps + 24), 0.985)


def _lowest_along_factor(point: Point) -> float:
    """The slack's lowest Rayleigh quotient along the factor: its lowest eigenvalue, at enough rank."""
    U = point.factor
    sizes, rotation = np.linalg.eigh(U.T @ U)
    kept = sizes > _DEAD * sizes[-1]
    whiten = rotation[:, kept] / np.sqrt(sizes[kept])
    return float(np.linalg.eigvalsh(whiten.T @ (U.T @ point.gradient) @ whiten)[0]) / 2


def _padded(factor: Array, dtype: type) -> Array:
    lanes = kernels.vector_bytes // np.dtype(dtype).itemsize
    W: Array = np.zeros((len(factor), math.ceil(factor.shape[1] / lanes) * lanes), dtype)
    W[:, : factor.shape[1]] = factor
    return W
