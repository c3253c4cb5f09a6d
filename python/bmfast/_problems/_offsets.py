"""Row and column offsets and an intercept, each with a ridge, inside the convex program."""

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array


@dataclass(frozen=True, eq=False)
class Offsets:
    """Adds intercept + a[i] + b[j] to cell (i, j), at the cost of

        sum(ridge * [a; b]^2) / 2 + intercept_ridge * (intercept - center)^2 / 2.

    Every term needs its ridge, or no lower bound holds until the gradient's sums are exactly 0.

    A factor's last column holds [a; b], with the intercept added to the entries in `carrier`. Given that
    column, the best intercept has a closed form, so it is not a variable.

    Attributes
    ----------
    ridge : ndarray
        For each row, then each column.
    free : ndarray of bool
        Likewise. False where there is no offset; a side has all or none.
    carrier : slice
        The shorter side that has offsets.
    """

    ridge: Array
    free: Array
    carrier: slice
    intercept_ridge: float = math.inf
    center: float = 0.0

    @classmethod
    def of(
        cls,
        shape: tuple[int, int],
        row_ridge: Array | float | None,
        col_ridge: Array | float | None,
        intercept_ridge: float = math.inf,
        center: float = 0.0,
    ) -> "Offsets":
        """A ridge of None leaves that side without offsets. An intercept or a center needs both sides."""
        ridges = [
            np.broadcast_to(0.0 if r is None else r, n)
            for r, n in zip((row_ridge, col_ridge), shape, strict=True)
        ]
        free = np.repeat([row_ridge is not None, col_ridge is not None], shape)
        on_rows = col_ridge is None or (row_ridge is not None and shape[0] < shape[1])
        carrier = slice(shape[0]) if on_rows else slice(shape[0], None)
        return cls(np.concatenate(ridges), free, carrier, intercept_ridge, center)

    def intercept(self, carried: Array, center: float) -> float:
        """The best intercept, given the carrier's entries."""
        ridge = self.ridge[self.carrier]
        total = ridge.sum() + self.intercept_ridge
        return center + float(ridge @ (carried - center) / total) if total > 0 else center

    def split(self, column: Array, center: float) -> tuple[float, Array]:
        """The intercept and [a; b], from a factor's last column."""
        intercept, own = self.intercept(column[self.carrier], center), column * self.free
        own[self.carrier] -= intercept
        return intercept, own

    def gradient(self, column: Array, center: float) -> Array:
        """Of the penalty. With a center of 0 it is also the Hessian applied to the column."""
        return self.ridge * self.split(column, center)[1]

    def penalties(self, column: Array) -> Array:
        """For each row, then each column. The last also bears the intercept's."""
        intercept, own = self.split(column, self.center)
        each = self.ridge * own**2 / 2
        if intercept != self.center:
            each[-1] += self.intercept_ridge * (intercept - self.center) ** 2 / 2
        return each

    def minima(self, sums: Array) -> Array:
        """Likewise the least of <sums, column> plus the penalty, for a gradient's row and column sums."""
        if not self.ridge[self.free].all():
            return np.full(len(sums), -math.inf)
        each = sums * np.divide(sums, -2 * self.ridge, out=np.zeros_like(sums), where=self.free)
        total = float(sums[self.carrier].sum())
        each[-1] += self.center * total - total * (total / self.intercept_ridge) / 2
        return each
