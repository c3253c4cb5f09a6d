"""Algebra on block-diagonal matrices that are held as flat vectors, with the blocks of one size batched."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ...._checks import Array
from ...._program._dense_blocks import stacks

_BATCHED_INVERSE = 12  # up to this side, NumPy's general inverse beats a LAPACK call for each block
_LANCZOS_FROM, _LANCZOS_STEPS = 90, 16  # from this side, an estimate of the lowest eigenvalue is far cheaper


class Cone:
    """Positive semidefinite blocks. `shapes` has the number of blocks and their side, for each group."""

    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        self.shapes = shapes
        self.identity = self.flat([np.tile(np.eye(side), (count, 1, 1)) for count, side in shapes])
        self.size = sum(count * side for count, side in shapes)

    def stacks(self, flat: Array) -> list[Array]:
        return stacks(flat, self.shapes)

    @staticmethod
    def flat(parts: list[Array]) -> Array:
        return parts[0].ravel() if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])

    def squared(self, roots: list[Array]) -> Array:
        """The blocks root root'."""
        return self.flat(
            [root**2 if root.shape[1:] == (1, 1) else root @ root.swapaxes(1, 2) for root in roots]
        )

    def product(self, left: Array, middle: Array, right: Array) -> Array:
        """The symmetric part of the product of three matrices."""
        parts = []
        for L, M, R in zip(self.stacks(left), self.stacks(middle), self.stacks(right), strict=True):
            whole = L * M * R if L.shape[1] == 1 else L @ M @ R
            parts.append(whole + whole.swapaxes(1, 2))
        return self.flat(parts) / 2


class Definite:
    """A point inside the cone, with its Cholesky factors. One outside raises LinAlgError."""

    def __init__(self, cone: Cone, flat: Array) -> None:
        if not np.isfinite(flat).all():
            raise np.linalg.LinAlgError("The point is not finite.")
        self.cone, self.flat = cone, flat
        self.roots = [_root(blocks) for blocks in cone.stacks(flat)]
        self.inverse_roots = [_inverse(roots) for roots in self.roots]

    @cached_property
    def inverse(self) -> Array:
        return self.cone.flat([root.swapaxes(1, 2) @ root for root in self.inverse_roots])

    def reach(self, direction: Array) -> float:
        """About how far along a direction the boundary is. It may be infinite."""
        if not np.isfinite(direction).all():
            raise np.linalg.LinAlgError("The direction is not finite.")
        lowest = min(map(_lowest, self.inverse_roots, self.cone.stacks(direction)))
        return -1 / lowest if lowest < 0 else np.inf


def _root(blocks: Array) -> Array:
    if len(blocks) > 1:
        return np.linalg.cholesky(blocks)
    root, failed = lapack.dpotrf(blocks[0].T)  # NumPy's own checks would take longer, for a small block
    if failed:
        raise np.linalg.LinAlgError("The point is outside the cone.")
    return root.T[None]


def _inverse(roots: Array) -> Array:
    if roots.shape[1] == 1:
        return 1 / roots
    if roots.shape[1] <= _BATCHED_INVERSE and len(roots) > 2:
        return np.linalg.inv(roots.swapaxes(1, 2)).swapaxes(1, 2)  # an upper triangle needs no pivoting
    return np.array([lapack.dtrtri(root.T)[0].T for root in roots])


def _lowest(roots: Array, blocks: Array) -> float:
    """The lowest eigenvalue of any root block root'."""
    if roots.shape[1] == 1:
        return float((roots * blocks * roots).min())
    if roots.shape[1] >= _LANCZOS_FROM:
        return min(map(_estimated_lowest, roots, blocks))
    if len(blocks) > 1:
        return float(np.linalg.eigvalsh(roots @ blocks @ roots.swapaxes(1, 2))[:, 0].min())
    scaled = roots[0] @ blocks[0] @ roots[0].T
    return float(lapack.dsyevr(scaled.T, compute_v=False, range="I", il=1, iu=1)[0][0])


def _estimated_lowest(root: Array, block: Array) -> float:
    """A Ritz value less its residual. A step that it overrates is caught by the next factorisation."""
    basis, alphas, betas = np.zeros((_LANCZOS_STEPS, len(root))), *np.zeros((2, _LANCZOS_STEPS))
    vector = np.cos(np.arange(len(root)) ** 2.0)  # as good as random
    length = math.sqrt(vector @ vector)
    for k in range(_LANCZOS_STEPS):
        basis[k] = vector = vector / (length or 1)
        vector = root @ (block @ (vector @ root))
        along = basis @ vector
        vector -= along @ basis
        vector -= (basis @ vector) @ basis
        alphas[k], betas[k] = along[k], (length := math.sqrt(vector @ vector))
    values, vectors, _ = lapack.dstev(alphas, betas[:-1])
    return float(values[0] - abs(length * vectors[-1, 0]))
