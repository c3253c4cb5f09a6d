"""The conic program that CVXPY hands to a solver, and its dual."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ._second_order import distances

# A number this far below the others of its kind is rounding error.
NOISE = 1e-12
_LEAST_SHARE = 1e-9  # of a cone's terms: float64 resolves little more than tol times this


@dataclass(frozen=True)
class ConeProgram:
    """Minimise |R x|^2 / 2 + c' x + constant, where s = b - A x lies in a cone.

    The first entries of s are 0, and the next are at least 0. The rest are `reading` times the cells of some
    PSD blocks: first second-order cones of the lengths `cones`, then the matrices themselves. The cells are
    each block's upper triangle, column by column. The cone is its own dual.
    """

    R: sp.csr_array
    c: Array
    constant: float
    A: sp.csr_array
    b: Array
    equalities: int
    inequalities: int
    cones: tuple[int, ...]
    wholes: tuple[int, ...]  # how many of their entries stand for each cone that the user wrote
    blocks: tuple[int, ...]
    reading: sp.csr_array

    @property
    def linear_rows(self) -> int:
        return self.equalities + self.inequalities

    @property
    def first_psd_row(self) -> int:
        return self.linear_rows + sum(self.cones)

    @property
    def is_matrix_inequality(self) -> bool:
        """Whether a few variables move a large matrix. It is then the dual matrix that has low rank."""
        return not self.R.shape[0] and 2 * len(self.c) < self.reading.shape[0]

    def value(self, x: Array) -> float:
        return float(np.sum((self.R @ x) ** 2) / 2 + self.c @ x + self.constant)

    def objective_size(self, x: Array) -> float:
        """The objective if nothing in it cancelled, and every variable were like the largest."""
        size = self._variable_size(x)
        squares = np.sum((size * abs(self.R).sum(axis=1)) ** 2) / 2
        return float(squares + size * np.abs(self.c).sum() + abs(self.constant))

    def row_sizes(self, x: Array) -> Array:
        """The same for each row of b - A x. The rows of a cone share one size.

        An x can grow without limit along a cone, so a cone that has a constant is measured by that.
        """
        sizes = np.maximum(np.abs(self.b), self._variable_size(x) * self._row_norms) + np.finfo(float).tiny
        linear, starts = self.linear_rows, np.cumsum(self._cone_rows) - self._cone_rows
        terms, constants = (np.maximum.reduceat(each[linear:], starts) for each in (sizes, np.abs(self.b)))
        shared = np.where(constants > 0, np.maximum(constants, _LEAST_SHARE * terms), terms)
        return np.append(sizes[:linear], np.repeat(shared, self._cone_rows))

    @cached_property
    def _cone_rows(self) -> Array:
        """How many rows each of the user's cones has."""
        ends = np.cumsum([size * (size + 1) // 2 for size in self.blocks])
        rows = np.bincount(np.searchsorted(ends, self.reading.indices[self.reading.indptr[:-1]], "right"))
        return np.array([*self.wholes, *rows[len(self.cones) :]])

    def rounding_errors(self) -> Array:
        """For each row, the misfit that is only rounding error beside the sizes that the rows state."""
        return NOISE * self._row_norms * min(1, np.abs(self.b / self._row_norms).max(initial=0))

    def _variable_size(self, x: Array) -> float:
        """An x near 0 has no size of its own, so it counts as the least that some row speaks of."""
        stated = np.abs(self.b / self._row_norms)[self.b != 0]
        return float(np.abs(x).max(initial=stated.min() if stated.size else 0))

    @cached_property
    def _row_norms(self) -> Array:
        norms = abs(self.A).sum(axis=1)
        return np.where(norms > 0, norms, norms.max(initial=0) or 1)

    def dual(self) -> Self:
        """Minimise b' y - constant, where A' y + c = 0 and y lies in the dual cone."""
        size = len(self.b)
        in_cone = -sp.eye_array(size - self.equalities, size, k=self.equalities, format="csr")
        return replace(
            self,
            R=sp.csr_array((0, size)),
            c=self.b,
            constant=-self.constant,
            A=sp.vstack([self.A.T.tocsr(), in_cone], format="csr"),
            b=np.append(-self.c, np.zeros(in_cone.shape[0])),
            equalities=len(self.c),
        )

    def violation(self, x: Array) -> float:
        """The largest distance of a row or a cone of b - A x from its set, as a share of its size."""
        shares = (self.b - self.A @ x) / self.row_sizes(x)
        zero, positive, cones, _ = np.split(shares, [self.equalities, self.linear_rows, self.first_psd_row])
        rows, cols = block_cells(self.blocks)
        cells = shares[self.linear_rows :] @ self.reading / np.where(rows == cols, 1, 2)
        Z = sp.csr_array((cells, (cols, rows)), shape=(sum(self.blocks),) * 2)
        ends = np.cumsum(self.blocks)
        spans = list(zip(ends - self.blocks, ends, strict=True))[len(self.cones) :]
        lowest = [np.linalg.eigvalsh(Z[a:b, a:b].toarray())[0] for a, b in spans]
        misses = np.abs(zero), -positive, distances(cones, self.cones), np.negative(lowest)
        return float(np.concatenate(misses).max(initial=0))


def block_cells(blocks: tuple[int, ...]) -> tuple[Array, Array]:
    """The rows and columns of the cells, in the matrix that has these blocks along its diagonal."""
    first = np.repeat(np.cumsum(blocks) - blocks, blocks)  # of the block that each column is in
    heights = np.arange(len(first)) - first + 1
    cols = np.repeat(np.arange(len(first)), heights)
    return np.arange(len(cols)) - (np.cumsum(heights) - heights - first)[cols], cols
