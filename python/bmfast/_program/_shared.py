"""An f that is the sum of several processes' parts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._checks import Array
from .._team import ALONE, Team
from ..operators._adjoint import Adjoint
from ._function import Evaluation, Facts, Function
from ._program import Program
from ._stages import Smoothing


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
        self.on_cells = part.on_cells if by_rows else None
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
