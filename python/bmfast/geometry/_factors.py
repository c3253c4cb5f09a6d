"""The distance between two factors, and the balance of a pair."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import Array, holds_complex, real_array
from .._program._factors import balancing, triangular_root
from .._program._program import is_pair


@dataclass(frozen=True, eq=False)
class Alignment:
    """How near a rotation brings one factor to another.

    Attributes
    ----------
    distance : float
        |U1 - U2 @ rotation|, in the Frobenius norm.
    rotation : ndarray
        Square, of the wider factor's width. It may be a reflection.
    """

    distance: float
    rotation: Array


def procrustes(U1: Any, U2: Any) -> Alignment:
    """Minimise |U1 - U2 R| over orthogonal R, or over unitary R for complex factors.

    The narrower factor is padded with columns of zeros. Where U2' U1 is singular, R is one of many.

    Parameters
    ----------
    U1, U2 : array or (U, V)
        A pair is stacked.

    Examples
    --------
    >>> found = procrustes([[1.0, 0.0], [0.0, 1.0]], [[0.0, 2.0], [3.0, 0.0]])
    >>> round(found.distance**2, 6), found.rotation.round(6).tolist()
    (5.0, [[0.0, 1.0], [1.0, 0.0]])
    """
    first, second = _stacked(U1, "U1"), _stacked(U2, "U2")
    if len(first) != len(second):
        raise ValueError(
            f"U1 has {len(first)} rows and U2 has {len(second)}, but the two numbers must be equal."
        )
    width = max(first.shape[1], second.shape[1])
    first, second = padded(first, width), padded(second, width)
    left, _, right = np.linalg.svd(second.conj().T @ first)
    rotation = left @ right
    # Not from the singular values: that formula cancels, and loses half the digits of a small distance.
    return Alignment(float(np.linalg.norm(first - second @ rotation)), rotation)


def imbalance(U: Any, V: Any) -> float:
    """|U'U - V'V| / |U'U + V'V|: 0 for a balanced pair, and near 1 if one side dwarfs the other.

    With lam > 0, every critical point of a `NuclearProblem` is balanced.

    Examples
    --------
    >>> imbalance([[2.0]], [[1.0]])
    0.6
    """
    left, right = (side.conj().T @ side for side in _pair(U, V))
    total = float(np.linalg.norm(left + right))
    return float(np.linalg.norm(left - right)) / total if total else 0.0


def rebalance(U: Any, V: Any) -> tuple[Array, Array]:
    """A pair of the same width and product with U'U = V'V, so that (|U|^2 + |V|^2) / 2 is the nuclear norm.

    Examples
    --------
    >>> U, V = rebalance([[8.0]], [[0.5]])
    >>> abs(U).tolist(), abs(V).tolist()
    ([[2.0]], [[2.0]])
    """
    U, V = _pair(U, V)
    Tu, Tv, _ = balancing(triangular_root(U), triangular_root(V))
    return padded(U @ Tu, U.shape[1]), padded(V @ Tv, U.shape[1])


def padded(factor: Array, width: int) -> Array:
    return np.pad(factor, ((0, 0), (0, width - factor.shape[1])))


def _columns(values: Any, name: str) -> Array:
    array = real_array(values, name, dtype=complex if holds_complex(values) else float)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be a matrix or a vector, not of shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _pair(U: Any, V: Any) -> tuple[Array, Array]:
    U, V = _columns(U, "U"), _columns(V, "V")
    if U.shape[1] != V.shape[1]:
        raise ValueError(f"U has {U.shape[1]} columns and V has {V.shape[1]}, but they must have as many.")
    return U, V


def _stacked(factor: Any, name: str) -> Array:
    return np.vstack(_pair(*factor)) if is_pair(factor) else _columns(factor, name)
