"""A program's second part: how a factor W stands for X, and how its rows are penalised.

W has one column for each rank-one term of X, then `extra_columns` that belong to no term (the offsets).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import Array, real_matrix
from .._native._tall import joined
from .._team import ALONE, Team
from ._factors import inner, orthogonal_columns, standard_signs
from ._function import Evaluation
from ._slack import Slack, SymmetricSlack


class Sides(ABC):
    """The rows' side and the columns' side together: one `Tied` side, or a `Pair`."""

    size: int  # the rows of a factor
    dtype: type = np.float64
    extra_columns = 0
    team: Team = ALONE  # the processes that each hold some rows of U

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
    def add_pull(self, total: Array, W: Array, lam: float, *, direction: bool = False) -> Array:
        """Add the penalties' gradient at W or, for a direction, their Hessian times it."""

    @abstractmethod
    def stiffness(self, evaluation: Evaluation, lam: float) -> Array | float:
        """Roughly what the penalties add to the Hessian's diagonal."""

    @abstractmethod
    def slack(self, evaluation: Evaluation, W: Array, lam: Array | float) -> Slack:
        """`lam` is the program's, less any multipliers of its manifold."""

    @abstractmethod
    def canonical(self, W: Array) -> Array:
        """The same X with the least penalty, in orthogonal, non-zero columns of falling size."""

    @abstractmethod
    def low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        """U, V and the singular values that a result reports, for a canonical factor."""


def is_pair(factor: Any) -> bool:
    return isinstance(factor, tuple) and len(factor) == 2 and np.ndim(factor[0]) > 0


class Tied(Sides):
    """X = U U', with the penalty lam tr X.

    If f reads only diagonal blocks of X, `blocks` lists their rows: one table for each size of block.
    """

    def __init__(self, size: int, *, dtype: type = np.float64, blocks: Sequence[Array] = ()) -> None:
        self.size, self.dtype, self.blocks = size, dtype, blocks

    def checked(self, factor: Any) -> Array:
        if self.dtype is not np.float64:
            W: Array = np.array(factor[0] if is_pair(factor) else factor, dtype=self.dtype, order="C")
            if W.ndim not in (1, 2) or len(W) != self.size:
                raise ValueError(f"The factor must have shape ({self.size}, rank), not {W.shape}.")
            return W.reshape(self.size, -1)
        if is_pair(factor) and not np.array_equal(*factor):
            raise ValueError("A PSD problem has one factor, but U and V of the pair differ.")
        return real_matrix(factor[0] if is_pair(factor) else factor, "The factor", self.size).copy()

    def factors(self, W: Array, *, direction: bool = False) -> tuple[Array, Array]:
        return W, W

    def gather(self, left: Array, right: Array) -> Array:
        return left + right

    def penalties(self, W: Array) -> tuple[float, float]:
        return inner(W, W), 0.0

    def add_pull(self, total: Array, W: Array, lam: float, *, direction: bool = False) -> Array:
        return total + 2 * lam * W if lam else total

    def stiffness(self, evaluation: Evaluation, lam: float) -> Array | float:
        return 2 * evaluation.slack_diagonal(lam)

    def slack(self, evaluation: Evaluation, W: Array, lam: Array | float) -> Slack:
        return SymmetricSlack(evaluation.symmetric_gradient(), lam, W)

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
