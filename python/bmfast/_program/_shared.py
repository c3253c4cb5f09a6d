"""A program that several processes share: an f that is the sum of their parts, and a side that is split.

Nothing else in a program communicates.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array
from .._native._tall import gram
from .._team import ALONE, Team
from ..operators._adjoint import Adjoint
from ._factors import root_of_gram, triangular_root
from ._function import Evaluation, Facts, Function
from ._metrics import Ridge
from ._pair import Side
from ._program import Program
from ._stages import Smoothing


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedSide(Side):
    """Each process holds some of its rows. It must be the side of X's rows, and the longer one."""

    team: Team

    @staticmethod
    def of(own: Side, team: Team) -> Side:
        return SharedSide(own.size, own.weights, own.features, own.ridge, team=team)

    def ridge_with(self, weights: Array, features: Array | None, priors: Array | float) -> Ridge:
        return _SharedRidge(weights, features, priors, self.team)


class _SharedRidge(Ridge):
    is_whole = False

    def __init__(self, weights: Array, features: Array | None, priors: Array | float, team: Team) -> None:
        super().__init__(weights, features, priors)
        self.team = team

    def total(self, sums: Any) -> Any:
        return self.team.sum(sums)

    def greatest(self, values: Any) -> Any:
        return self.team.max(values)

    def triangular_root(self, block: Array) -> Array:
        return shared_root(block, self.team)

    def whitened(self, U: Array) -> Array:
        block = super().whitened(U)
        if self.has_features:  # every process has the rows of the coefficients
            block[len(U) :] /= math.sqrt(self.team.size)
        return block


def shared_root(factor: Array, team: Team) -> Array:
    """`triangular_root`, of a factor whose rows the team shares."""
    if (root := root_of_gram(team.sum(gram(factor)))) is not None:
        return root
    own = np.asarray(np.linalg.qr(factor, mode="r"))
    return triangular_root(team.joined(own))


class Shared(Function):
    """Each process holds some of the measurements, and all hold V.

    With `by_rows`, each part is a function of its process's own rows of U, of which there are at least as
    many as X has columns. Only sums over rows then cross the network. Otherwise all hold U too.
    """

    def __init__(self, part: Function, team: Team, *, by_rows: bool) -> None:
        if Smoothing().start(part):
            raise ValueError(
                "A loss that is not smooth cannot be shared between processes. Use the Huber loss."
            )
        self.part, self.team, self.shape = part, team, part.shape
        self.by_rows, self.left_team = by_rows, ALONE if by_rows else team
        if by_rows and part.on_cells:
            self.on_cells = copy.copy(part.on_cells)
            self.on_cells.fits_float32 = not team.max(int(not part.on_cells.fits_float32))
        for side in self.shape[by_rows:]:
            if team.max(side) != -team.max(-side):
                raise ValueError(f"The processes disagree on the matrix's shape; this one has {self.shape}.")
        own = part.facts
        if team.max(int(own.is_complex)) != -team.max(-int(own.is_complex)):
            raise TypeError("X is complex in only some of the processes. Give each objective dtype=complex.")
        self.facts = Facts(
            convex=not team.max(int(not own.convex)),
            quadratic=not team.max(int(not own.quadratic)),
            power=team.max(float(own.power)),
            infimum=team.sum(float(own.infimum)),
            is_complex=own.is_complex,
        )

    def at(self, U: Array, V: Array) -> Evaluation:
        return _SharedEvaluation(self, self.part.at(U, V))


def shared(own: Program, team: Team) -> Program:
    """The program whose f is the sum of the processes' own."""
    if own.is_constrained or own.given_floor is not None:
        raise ValueError("comm= takes a PSDProblem or a NuclearProblem, without constraints.")
    if team.max(own.lam) != -team.max(-own.lam):
        raise ValueError(f"The processes disagree on lam; this one has {own.lam:g}.")
    f = Shared(own.f, team, by_rows=False)
    return Program(f, own.variable, own.lam, trace_bound=own.trace_bound, balance=own.given_balance)


class _SharedEvaluation(Evaluation):
    function: Shared

    def __init__(self, function: Shared, part: Evaluation) -> None:
        self.function, self.part, self.U, self.V = function, part, part.U, part.V
        self.value = function.team.sum(float(part.value))
        self._cancelled = function.team.sum(float(part.cancelled))
        self._gradients: tuple[Array, Array] | None = None

    @property
    def cancelled(self) -> float:
        return self._cancelled

    def check_gradient(self, harmless: float) -> None:
        for weight, part in self.part.parts:
            part.check_gradient(harmless / weight)

    def _summed(self, pair: Sequence[Array]) -> tuple[Array, Array]:
        return self.function.left_team.sum(pair[0]), self.function.team.sum(pair[1])

    def gradient_matrix(self) -> Adjoint:
        kind = _RowsAdjoint if self.function.by_rows else _SharedAdjoint
        return kind(self.part.gradient_matrix(), self.function)

    def gradients(self) -> tuple[Array, Array]:
        self._gradients = self._gradients or self._summed(self.part.gradients())
        return self._gradients

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return self._summed(self.part.hessian_vector(A, B))

    def hessian_form(self, A: Array, B: Array) -> float:
        return self.function.team.sum(self.part.hessian_form(A, B))

    def curvature(self, L: Array, R: Array) -> float:
        return self.function.team.sum(self.part.curvature(L, R))

    def diagonal(self) -> tuple[Array, Array]:
        return self._summed(self.part.diagonal())

    def support(self, share: float) -> float:
        return self.function.team.sum(float(self.part.support(share)))


class _SharedAdjoint(Adjoint):
    def __init__(self, part: Adjoint, function: Shared) -> None:
        super().__init__(part.shape, np.result_type(part.dtype, float))
        self.part, self.team, self.left_team = part, function.team, function.left_team

    def times(self, X: Array) -> Array:
        return self.left_team.sum(self.part.times(X))

    def transpose_times(self, X: Array) -> Array:
        return self.team.sum(self.part.transpose_times(X))


class _RowsAdjoint(_SharedAdjoint):
    """G'G is a sum over rows."""

    def gram_product(self, scale: Array, block: Array) -> Array:
        return self.team.sum(self.part.gram_product(scale, block))

    def gram_matrix(self, scale: Array) -> Array:
        return self.team.sum(self.part.gram_matrix(scale))

    def gram_cost(self) -> float:
        return self.team.max(float(self.part.gram_cost()))
