"""The conic program that CVXPY hands to a solver, and its dual."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from ..._checks import Array

# Of 1 and of the largest number of its kind: a number below both is taken for rounding error.
NOISE = 1e-12


@dataclass(frozen=True)
class ConeProgram:
    """Minimise |R x|^2 / 2 + c' x + constant, where s = b - A x lies in a cone.

    The first entries of s are 0, the next are at least 0, and the rest are `reading` times the cells of
    some PSD blocks. The cells are each block's upper triangle, column by column. The rows of `reading` are
    orthonormal as functions of a symmetric matrix, so the cone is its own dual.
    """

    R: sp.csr_array
    c: Array
    constant: float
    A: sp.csr_array
    b: Array
    equalities: int
    inequalities: int
    blocks: tuple[int, ...]
    reading: sp.csr_array

    @property
    def linear_rows(self) -> int:
        return self.equalities + self.inequalities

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
        """The same for each row of b - A x."""
        return np.maximum(np.abs(self.b), self._variable_size(x) * self._row_norms) + np.finfo(float).tiny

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
        """The distance of b - A x from the cone, relative to the size of its two terms."""
        image = self.A @ x
        zero, positive, read = np.split(self.b - image, [self.equalities, self.linear_rows])
        rows, cols = block_cells(self.blocks)
        cells = read @ self.reading / np.where(rows == cols, 1, 2)
        Z = sp.csr_array((cells, (cols, rows)), shape=(sum(self.blocks),) * 2)
        ends = np.cumsum(self.blocks)
        spectra = [
            np.linalg.eigvalsh(Z[a:b, a:b].toarray()) for a, b in zip(ends - self.blocks, ends, strict=True)
        ]
        distance = np.linalg.norm(np.append(zero, np.minimum(np.concatenate([positive, *spectra]), 0)))
        return float(distance and distance / max(np.linalg.norm(self.b), np.linalg.norm(image)))


def block_cells(blocks: tuple[int, ...]) -> tuple[Array, Array]:
    """The rows and columns of the cells, in the matrix that has these blocks along its diagonal."""
    first = np.repeat(np.cumsum(blocks) - blocks, blocks)  # of the block that each column is in
    heights = np.arange(len(first)) - first + 1
    cols = np.repeat(np.arange(len(first)), heights)
    return np.arange(len(cols)) - (np.cumsum(heights) - heights - first)[cols], cols


def hermitian_merger(A: sp.csr_array, b: Array, linear_rows: int, blocks: tuple[int, ...]) -> sp.csr_array:
    """Orthonormal rows that merge the repeated entries of each block that has the form [P -Q; Q P].

    CVXPY writes a Hermitian matrix so. The mean of the repeated entries of any PSD block is PSD too, so no
    constraint is needed to keep them equal.
    """
    probe = A @ np.random.default_rng(0).standard_normal(A.shape[1]) - b
    parts, start = [sp.eye_array(linear_rows, format="csr")], linear_rows
    for size in blocks:
        rows = slice(start, start := start + size * (size + 1) // 2)
        half = size // 2
        part = sp.eye_array(rows.stop - rows.start, format="csr")
        if size % 2 == 0 and probe[rows][0] == probe[rows][_place(half, half)]:  # seldom by chance
            merger, data = _merger(half), sp.hstack([A[rows], sp.csr_array(b[rows, None])], format="csr")
            if not (abs(merger.T @ (merger @ data) - data) > 1e-14 * abs(data)).nnz:
                part = merger
        parts.append(part)
    return sp.block_diag(parts, format="csr")


def _merger(n: int) -> sp.csr_array:
    """A row for each entry of P on or above its diagonal, and for each entry of Q above it."""
    (i, j), (k, m) = np.triu_indices(n), np.triu_indices(n, 1)
    first = np.append(_place(i, j), _place(k, n + m))
    second = np.append(_place(n + i, n + j), _place(m, n + k))
    signs = np.append(np.ones(n * n + len(i)), -np.ones(len(k)))
    cells = np.tile(np.arange(n * n), 2), np.append(first, second)
    return sp.csr_array((signs / math.sqrt(2), cells), shape=(n * n, n * (2 * n + 1)))


def _place(row: Array | int, col: Array | int) -> Array | int:
    return col * (col + 1) // 2 + row
