"""Minimise a misfit over states: complex PSD matrices of trace 1, as W W* / |W|^2.

The multiplier of the trace is <G, rho>, so the slack is S = G - <G, rho> I. Every state has trace 1, so
the way to any of them starts no more steeply than S's lowest eigenvalue.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..._certificate._search import gaussian, orthonormal
from ..._checks import Array
from ..._problems import Point, PSDProblem
from ..._problems._problem import FLOOR_SHARE, ROUNDING
from ..._problems._slack import Slack
from ._misfits import Fitted, Misfit
from ._paulis import PauliSum

_WIDEST_START = 64


class StateProblem(PSDProblem):
    f: Misfit
    dtype = np.complex128

    def __init__(self, f: Misfit) -> None:
        super().__init__(f, trace_bound=1.0)

    def _at(self, W: Array) -> StatePoint:
        return StatePoint(self, W)

    def _as_factor(self, factor: Any) -> Array:
        if isinstance(factor, tuple) and len(factor) == 2 and np.ndim(factor[0]) > 0:
            factor = factor[0]
        W = _complex_block(factor, "The factor", self.size)
        if not W.any():
            raise ValueError("The factor is zero, but a state has trace 1.")
        return W

    def _retract(self, W: Array) -> Array:
        return W / np.linalg.norm(W)

    @property
    def _grows_singly(self) -> bool:
        return False

    @cached_property
    def _floor(self) -> float:
        return FLOOR_SHARE * self.f.reference

    def _origin(self) -> Array:
        """The state nearest to the linear estimate, within the span of its leading eigenvectors."""
        estimate, rng = PauliSum(self.f.estimate() / self.size), np.random.default_rng(0)
        basis = np.eye(self.size, min(self.size, _WIDEST_START), dtype=complex)
        if self.size > _WIDEST_START:
            basis = gaussian(rng, basis.shape, basis)
            for _ in range(6):
                basis = orthonormal(estimate._matmat(basis) + estimate.spread * basis, basis[:, :0])
        values, vectors = np.linalg.eigh(basis.conj().T @ estimate._matmat(basis))
        falling = values[::-1]
        values -= ((np.cumsum(falling) - 1) / np.arange(1, len(values) + 1)).max()  # onto the simplex
        kept = values > 1e-9
        W = basis @ vectors[:, kept] * np.sqrt(values[kept])
        # A symmetric start can give an observed outcome no probability at all, even after it is truncated.
        return self._retract(W + 1e-3 * gaussian(rng, W.shape, W) * np.sqrt(values[kept] / self.size))


class StatePoint(Point):
    problem: StateProblem
    _evaluation: Fitted
    _trace = 1.0

    def __init__(self, problem: StateProblem, W: Array) -> None:
        self.problem, self.factor, self._norm = problem, W, float(np.linalg.norm(W))
        self._unit = W / self._norm
        self._evaluation = problem.f.at(self._unit, self._unit)
        self.value = self._evaluation.value if self._norm > 0 else math.inf

    @cached_property
    def _pairing(self) -> float:
        return self._evaluation.pairing

    @property
    def _magnitude(self) -> float:
        return abs(self.value) + abs(self._pairing)

    @property
    def _complementarity(self) -> float:
        return 0.0

    def _as_direction(self, D: Any) -> Array:
        return _complex_block(D, "The direction", len(self.factor)).reshape(self.factor.shape)

    def _gradient(self) -> Array:
        return self._slack().apply(self._unit) * (2 / self._norm)

    def _hessian_vector(self, D: Array) -> Array:
        W, D, gradient = self._unit, D / self._norm, self.gradient * self._norm
        stretch = np.vdot(W, D).real
        across = D - stretch * W
        bent = self._evaluation.hessian_matrix(np.hstack([across, W]), np.hstack([W, across]))._matmat(W)
        shift = np.vdot(W, bent).real + np.vdot(gradient, D).real  # of the multiplier
        return 2 * (self._slack().apply(D) + bent - shift * W - stretch * gradient) / self._norm

    def _curvature(self, columns: Array) -> float:
        share = float(np.vdot(columns, columns).real)
        W = self._unit
        return self._evaluation.curvature(np.hstack([columns, -share * W]), np.hstack([columns, W]))

    def _diagonals(self) -> tuple[Array, Array | float]:
        weights = np.linalg.norm(self._unit, axis=0) ** 2
        own = np.broadcast_to(2 * self.problem.f.gain * weights / self._norm**2, self.factor.shape)
        return own, self._evaluation.gradient_matrix().spread / self._norm**2

    def _slack(self) -> Slack:
        return StateSlack(self._evaluation.gradient_matrix(), self._pairing, self.factor)

    def _lower_bound(self, lowest: float) -> float:
        if not math.isfinite(self.value + lowest):
            return 0.0
        descent = self.problem.f.most_descent(max(-lowest, 0.0))
        return max(0.0, self.value - descent - ROUNDING * self._magnitude)


class StateSlack(Slack):
    def __init__(self, G: PauliSum, multiplier: float, W: Array) -> None:
        self.G, self.multiplier, self.basis = G, multiplier, W
        self.magnitude = abs(multiplier) + abs(G.mean) + G.spread

    def apply(self, block: Array) -> Array:
        return self.G._matmat(block) - self.multiplier * block

    def matrix(self) -> Array:
        S = self.G.toarray()
        S.flat[:: len(S) + 1] -= self.multiplier
        return S

    def matrix_cost(self) -> float:
        return 4.0


def _complex_block(values: Any, name: str, rows: int) -> Array:
    block = np.array(values, dtype=complex, order="C")
    if block.ndim not in (1, 2) or len(block) != rows:
        raise ValueError(f"{name} must have shape ({rows}, rank), not {block.shape}.")
    return block.reshape(rows, -1)
