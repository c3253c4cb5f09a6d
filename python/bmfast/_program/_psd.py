"""One side for both the rows and the columns: X = W W', perhaps on a manifold."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array, real_matrix
from ._factors import inner, orthogonal_columns, standard_signs
from ._manifolds import Manifold
from ._preconditioners import Preconditioner
from ._program import Point, Program, Variable, is_pair
from ._slack import Slack, SymmetricSlack


class PSD(Variable):
    """X = U U', with the penalty lam tr X.

    If f reads only diagonal blocks of X, `blocks` lists their rows: one table for each size of block.
    """

    symmetric = True

    def __init__(
        self,
        size: int,
        *,
        manifold: Manifold | None = None,
        dtype: type = np.float64,
        blocks: Sequence[Array] = (),
    ) -> None:
        self.size, self.dtype, self.blocks = size, dtype, blocks
        self.manifold, self.fixed_trace = manifold, manifold.trace if manifold else None

    def point(self, program: Program, W: Array) -> Point:
        return _ManifoldPoint(program, W, self.manifold) if self.manifold else _Point(program, W, W)

    def retract(self, W: Array) -> Array:
        return self.manifold.retract(W) if self.manifold else W

    def checked(self, factor: Any) -> Array:
        if is_pair(factor) and not np.array_equal(*factor):
            raise ValueError("A PSD problem has one factor, but U and V of the pair differ.")
        W = real_matrix(factor[0] if is_pair(factor) else factor, "The factor", self.size, dtype=self.dtype)
        return self.manifold.checked(W.copy()) if self.manifold else W.copy()

    def factors(self, W: Array, *, direction: bool = False) -> tuple[Array, Array]:
        return W, W

    def gather(self, left: Array, right: Array) -> Array:
        return left + right

    def penalties(self, W: Array) -> tuple[float, float]:
        return inner(W, W), 0.0

    def add_penalty_gradient(self, total: Array, W: Array, lam: float, *, direction: bool = False) -> Array:
        return total + 2 * lam * W if lam else total

    def canonical(self, W: Array) -> Array:
        if self.blocks and W.size:
            # Each block is rotated on its own, so that the width is the largest rank of one, not their sum.
            packed = np.zeros_like(W)
            for rows in self.blocks:
                left, values, _ = np.linalg.svd(W[rows], full_matrices=False)
                packed[rows, : values.shape[1]] = left * values[:, None, :]
            W = packed[:, packed.any(axis=0)]
        return orthogonal_columns(W)

    def low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        U = W * standard_signs(W)
        return U, U, np.linalg.norm(U, axis=0) ** 2


class _Point(Point):
    def _stiffness(self) -> Array | float:
        return 2 * self.evaluation.slack_diagonal(self.program.lam)

    def preconditioner(self) -> Preconditioner:
        whitening = None if self.program.is_constrained else self.evaluation.whitening()
        if not (whitening and whitening.left is whitening.right):
            return super().preconditioner()
        return whitening.of_psd(self.factor, self.evaluation.gradient_matrix(), self.program.lam)

    def curvature(self, columns: Array) -> float:
        return self.evaluation.curvature(columns, columns)

    def slack(self) -> Slack:
        shift = self.program.lam - self.multipliers
        return SymmetricSlack(self.evaluation.symmetric_gradient(), shift, self.factor)


class _ManifoldPoint(_Point):
    def __init__(self, program: Program, W: Array, manifold: Manifold) -> None:
        super().__init__(program, W, manifold.placed(W))
        self.manifold = manifold

    @cached_property
    def violation(self) -> float:
        return max(self.manifold.infeasibility(self.factor), super().violation)

    @cached_property
    def _unprojected(self) -> Array:
        return self._free_gradient()

    @cached_property
    def gradient(self) -> Array:
        return self.project(self._unprojected)

    @cached_property
    def multipliers(self) -> Array | float:  # type: ignore[override]
        return self.manifold.multipliers(self.factor, self._unprojected)

    def _stiffness(self) -> Array | float:
        shift = self.program.lam - self.multipliers if self.program.constraints else self.program.lam
        return self.manifold.evened(2 * self.evaluation.slack_diagonal(shift))

    def slack(self) -> Slack:
        return self.manifold.restricted(super().slack())

    def project(self, D: Array) -> Array:
        return self.manifold.project(self.factor, D)

    def hessian_vector(self, D: Array) -> Array:
        free_product = super().hessian_vector

        def lagrangian_product(E: Array) -> Array:
            return free_product(E) - 2 * self.manifold.times(self.multipliers, E)

        return self.manifold.hessian_vector(self.factor, D, lagrangian_product, self.gradient)

    def hessian_form(self, D: Array) -> float:
        return inner(D, self.hessian_vector(D))

    def curvature(self, columns: Array) -> float:
        return self.manifold.curvature(self.evaluation, columns, columns)
