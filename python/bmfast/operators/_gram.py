"""The Gram matrix D'D of some features, by its eigenvectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array

# The largest matrix that is decomposed, which takes some seconds. Sparse features make each pass cheaper.
_LARGEST_DENSE, _LARGEST_SPARSE = 4000, 1500
_RESOLVED = 1e-9  # of the largest eigenvalue: a smaller one has lost half its digits
_EPS = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Gram:
    """basis diag(values) basis', or without a basis diag(values). Directions of no curvature are left out."""

    values: Array
    basis: Array | None
    least: float  # no eigenvalue of D'D is lower
    exact: bool = True  # or else this is only the diagonal of D'D

    @classmethod
    def identity(cls, size: int) -> Gram:
        return cls(np.ones(size), None, 1.0)

    @classmethod
    def of(cls, D: Any) -> Gram:
        samples, features = D.shape
        if min(D.shape) > (_LARGEST_SPARSE if sp.issparse(D) else _LARGEST_DENSE):
            return cls((D.conj() * D).real.sum(axis=0), None, 0.0, exact=False)
        Dt = D.conj().T if np.iscomplexobj(D) else D.T
        if samples < features:
            rows = cls.of(Dt)
            return cls(rows.values, np.linalg.qr(Dt @ rows.basis)[0], 0.0)
        gram = (Dt @ D).toarray() if sp.issparse(D) else Dt @ D
        if not np.isfinite(gram).all():
            raise ValueError("The features are too large to square. Rescale them.")
        # Relative to the columns' lengths, this bounds the rounding errors of forming and decomposing it.
        rounding = (samples + features) * features * _EPS
        values, basis = np.linalg.eigh(gram)
        if values[0] > _RESOLVED * values[-1]:
            return cls(
                values[::-1], basis[:, ::-1].copy(), max(float(values[0] - rounding * values[-1]), 0.0)
            )
        # With its columns scaled to unit length, only their correlations cost digits.
        lengths = np.sqrt(np.where(gram.diagonal().real > 0, gram.diagonal().real, 1.0))
        values, basis = np.linalg.eigh(gram / lengths / lengths[:, None])
        kept = values > features * _EPS * values[-1]
        basis, roots, _ = np.linalg.svd(
            lengths[:, None] * basis[:, kept] * np.sqrt(values[kept]), full_matrices=False
        )
        return cls(roots**2, basis, max(float(values[0] - rounding), 0.0) * float(lengths.min()) ** 2)

    @classmethod
    def mixture(cls, grams: Sequence[Gram], traces: Sequence[float]) -> Gram:
        """Their sum, each scaled to its trace. If one is diagonal or all are 0, only diagonals count."""
        grams = [gram.scaled(trace / (gram.trace or 1.0)) for gram, trace in zip(grams, traces, strict=True)]
        if any(gram.basis is None for gram in grams) or not any(gram.trace for gram in grams):
            return cls(np.sum([gram.diagonal() for gram in grams], axis=0), None, 0.0, exact=False)
        return cls.of(np.hstack([gram.basis * np.sqrt(gram.values) for gram in grams]).conj().T)

    @property
    def trace(self) -> float:
        return float(self.values.sum())

    def scaled(self, weight: float) -> Gram:
        return replace(self, values=weight * self.values, least=weight * self.least)

    def coordinates(self, block: Array) -> Array:
        return block if self.basis is None else (self.basis.T @ block.conj()).conj()

    def combination(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else self.basis @ coordinates

    def form(self, block: Array) -> Array:
        """block' D'D block."""
        coordinates = self.coordinates(block)
        return coordinates.conj().T @ (self.values[:, None] * coordinates)

    def diagonal(self) -> Array:
        return self.values if self.basis is None else np.abs(self.basis) ** 2 @ self.values
