"""Planted problems, and three published methods for recovering a matrix whose rank is given.

Each method starts from the truncated SVD of the back-projected data, and yields its factors after every
iteration. They use NumPy and SciPy alone. The benchmarks use them too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lsqr, svds

import bmfast as bm

Factors = tuple[np.ndarray, np.ndarray]

_SCALED_STEP = 0.5
_INNER_STEPS, _INNER_TOL = 30, 0.1  # of each linear least-squares problem
_FIRST_RIDGE, _RIDGE_FALL = 0.3, 0.7  # of the largest singular value's curvature, and in each sweep


class Cells:
    """Uniformly random cells of a square matrix, with at least `least` in each row and column."""

    def __init__(self, size: int, count: int, least: int, rng: np.random.Generator) -> None:
        seen, order = np.zeros((size, size), bool), rng.permutation(size)
        for shift in rng.choice(size, least, replace=False):
            seen[np.arange(size), np.roll(order, shift)] = True
        seen.flat[rng.choice(np.flatnonzero(~seen), max(count - seen.sum(), 0), replace=False)] = True
        self.rows, self.cols = np.nonzero(seen)
        self.starts = np.searchsorted(self.rows, np.arange(size + 1))
        self.shape, self.gain = seen.shape, seen.mean()  # A'A is about gain times the identity

    def measure(self, U: np.ndarray, V: np.ndarray) -> np.ndarray:
        return np.einsum("kr,kr->k", U.take(self.rows, 0), V.take(self.cols, 0))

    def spread(self, z: np.ndarray) -> Any:
        return sp.csr_array((z, self.cols, self.starts), self.shape)

    def operator(self) -> bm.operators.Operator:
        return bm.operators.Entries(self.rows, self.cols, self.shape)


class Gaussian:
    def __init__(self, size: int, count: int, rng: np.random.Generator) -> None:
        self.matrix = rng.standard_normal((count, size * size)) / np.sqrt(count)
        self.shape, self.gain = (size, size), 1.0

    def measure(self, U: np.ndarray, V: np.ndarray) -> np.ndarray:
        return self.matrix @ (U @ V.T).ravel()

    def spread(self, z: np.ndarray) -> Any:
        return (z @ self.matrix).reshape(self.shape)

    def operator(self) -> bm.operators.Operator:
        return bm.operators.Sensing(self.matrix, self.shape)


@dataclass(frozen=True)
class Planted:
    A: Cells | Gaussian
    truth: Factors
    y: np.ndarray

    @classmethod
    def of(
        cls, kind: str, size: int, rank: int, condition: float, oversampling: float, seed: int
    ) -> "Planted":
        """With `oversampling` cells, or Gaussian measurements, for each degree of freedom."""
        rng, count = np.random.default_rng(seed), round(oversampling * rank * (2 * size - rank))
        roots = np.sqrt(np.geomspace(size, size / condition, rank))
        U, V = (np.linalg.qr(rng.standard_normal((size, rank)))[0] * roots for _ in range(2))
        A = Cells(size, count, rank + 1, rng) if kind == "completion" else Gaussian(size, count, rng)
        return cls(A, (U, V), A.measure(U, V))

    def problem(self, lam: float = 0.0) -> bm.NuclearProblem:
        return bm.NuclearProblem(bm.Objective(self.A.operator(), self.y), lam)

    def error(self, U: np.ndarray, V: np.ndarray) -> float:
        """Relative, in the Frobenius norm, which the factors' triangular parts give without cancellation."""
        P, Q = self.truth
        left, right = (np.linalg.qr(np.hstack(pair)).R for pair in ((U, -P), (V, Q)))
        return float(np.linalg.norm(left @ right.T) / np.linalg.norm(P.T @ P))  # the truth is balanced

    def spectral_start(self) -> Factors:
        P, values, Qt = svds(
            self.A.spread(self.y / self.A.gain), self.truth[0].shape[1], tol=1e-2, random_state=0
        )
        return P * np.sqrt(values), Qt.T * np.sqrt(values)


def scaled_gd(planted: Planted) -> Iterator[Factors]:
    """Tong, Ma and Chi (2021): each gradient is divided by the other factor's Gram matrix."""
    A, (U, V) = planted.A, planted.spectral_start()
    while True:
        G = A.spread((A.measure(U, V) - planted.y) * (_SCALED_STEP / A.gain))
        U, V = U - G @ V @ np.linalg.inv(V.T @ V), V - G.T @ U @ np.linalg.inv(U.T @ U)
        yield U, V


def gauss_newton(planted: Planted) -> Iterator[Factors]:
    """After Zilber and Nadler (2022): least squares on the tangent space, then a truncated SVD."""
    U, V = planted.spectral_start()
    while True:
        P, Q = np.linalg.qr(U)[0], np.linalg.qr(V)[0]
        residual = planted.y - planted.A.measure(U, V)
        step = lsqr(
            _tangent_map(planted, P, Q),
            residual,
            atol=_INNER_TOL / 10,
            btol=_INNER_TOL,
            iter_lim=_INNER_STEPS,
        )[0]
        left, right = np.split(step.reshape(-1, U.shape[1]), 2)
        U, V = _balanced(np.hstack([left + U @ (V.T @ Q), P]), np.hstack([Q, right]), U.shape[1])
        yield U, V


def _tangent_map(planted: Planted, P: np.ndarray, Q: np.ndarray) -> LinearOperator:
    """From (L, R) to the measurements of L Q' + P R'. Orthonormal bases hide the condition number."""

    def measure(step: np.ndarray) -> np.ndarray:
        left, right = np.split(step.reshape(-1, P.shape[1]), 2)
        return planted.A.measure(np.hstack([left, P]), np.hstack([Q, right]))

    def spread(z: np.ndarray) -> np.ndarray:
        G = planted.A.spread(z)
        return np.vstack([G @ Q, G.T @ P]).ravel()

    return LinearOperator((len(planted.y), P.size + Q.size), measure, spread, dtype=float)


def ridge_als(planted: Planted) -> Iterator[Factors]:
    """For completion: exact ridge regressions of the rows, then of the columns, under a ridge that falls."""
    A, (U, V) = planted.A, planted.spectral_start()
    data, seen, rank = A.spread(planted.y), A.spread(np.ones(len(planted.y))), U.shape[1]
    ridge = _FIRST_RIDGE * A.gain * np.linalg.norm(U, 2) ** 2

    def regressed(data: Any, seen: Any, other: np.ndarray) -> np.ndarray:
        normal = seen @ np.einsum("ja,jb->jab", other, other).reshape(len(other), -1)
        normal = normal.reshape(-1, rank, rank) + ridge * np.eye(rank)
        return np.linalg.solve(normal, (data @ other)[:, :, None])[:, :, 0]

    while True:
        U = regressed(data, seen, V)
        U, V = _balanced(U, regressed(data.T, seen.T, U), rank)
        ridge *= _RIDGE_FALL
        yield U, V


def _balanced(U: np.ndarray, V: np.ndarray, rank: int) -> Factors:
    (P, left), (Q, right) = np.linalg.qr(U), np.linalg.qr(V)
    A, values, Bt = np.linalg.svd(left @ right.T)
    return P @ A[:, :rank] * np.sqrt(values[:rank]), Q @ Bt[:rank].T * np.sqrt(values[:rank])


METHODS = {"ScaledGD": scaled_gd, "Gauss-Newton": gauss_newton, "ridge ALS": ridge_als}


def iterations_to(goal: float, planted: Planted, iterates: Iterator[Factors], most: int) -> int | None:
    """How many it takes to reach this relative error, or None if the method fails or needs more."""
    with np.errstate(all="ignore"):
        try:
            for count, factors in zip(range(1, most + 1), iterates, strict=False):
                if not (error := planted.error(*factors)) > goal:
                    return count if np.isfinite(error) else None
        except np.linalg.LinAlgError:  # it has diverged
            pass
    return None
