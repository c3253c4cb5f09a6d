"""Inverses of the Hessian in U with V held, and in V with U held, where its diagonal would serve poorly.

Each takes the ridge on its side's rows, and returns the function that applies the inverse to a block.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import Array
from ..operators._adjoint import Adjoint
from ..operators._gram import Gram
from ._factors import gaussian

# Applies the inverse of a positive definite stand-in for a Hessian, and returns a new array.
Preconditioner = Callable[[Array], Array]

_DAMPING = 1e-9  # of a column's mean curvature, for rows that have fewer cells than columns
_LEAST_SHARE = 1e-14  # of the largest curvature of the other factor
_SLACK_SHARE = 0.5  # of the gradient's root mean square eigenvalue


def by_rows(weighted_sums: Callable[[Array], Array], other: Array, ridge: Array) -> Preconditioner:
    """For a loss on cells, each row has its own small Hessian. `weighted_sums` adds over each row's cells."""
    rank = other.shape[1]
    blocks = weighted_sums((other[:, :, None] * other[:, None]).reshape(len(other), -1)).reshape(
        -1, rank, rank
    )
    diagonals = np.einsum("ikk->ik", blocks)
    typical = diagonals.mean(axis=0)
    diagonals += ridge[:, None] + _DAMPING * np.where(typical > 0, typical, typical.max() or 1.0)
    inverses = np.linalg.inv(blocks)
    return lambda D: np.einsum("ijk,ik->ij", inverses, D)


def by_features(own: Gram, other_form: Array, ridge: Array) -> Preconditioner:
    """For a design matrix, the Hessian takes D to own D other_form, which is diagonal in their eigenbases."""
    sizes, turn = np.linalg.eigh(other_form)
    sizes, lam = np.maximum(sizes, _LEAST_SHARE * sizes[-1] or 1.0), float(ridge.mean())
    positive = own.values[own.values > 0]
    flattest = float(positive.min()) if positive.size else 1.0
    curvatures = np.outer(np.maximum(own.values, flattest), sizes) + lam
    has_null_space = own.basis is not None and own.basis.shape[1] < len(own.basis)

    def solve(D: Array) -> Array:
        turned = D @ turn
        inside = own.coordinates(turned)
        step = own.combination(inside / curvatures)
        if has_null_space:
            step += (turned - own.combination(inside)) / (lam or flattest * sizes)
        return step @ turn.conj().T

    return solve


class Whitening(NamedTuple):
    """A Hessian that takes K to roughly `curvature` L K R, for the Gram matrices L and R."""

    left: Gram
    right: Gram
    curvature: float

    def forms(self, U: Array, V: Array) -> tuple[Array, Array]:
        return self.curvature * self.left.form(U), self.curvature * self.right.form(V)

    def of_pair(self, U: Array, V: Array, rows: Array, cols: Array) -> tuple[Preconditioner, Preconditioner]:
        left, right = self.forms(U, V)
        return by_features(self.left, right, rows), by_features(self.right, left, cols)

    def of_psd(self, U: Array, G: Adjoint, lam: float) -> Preconditioner:
        """For R = L. The slack is taken to be a multiple of L, plus lam."""
        L = self.left
        scales = np.divide(1, np.sqrt(L.values), out=np.zeros(len(L.values)), where=L.values > 0)[:, None]
        slack = typical_slack(lambda x: scales * L.coordinates(G.times(L.combination(scales * x))), scales)
        form = self.curvature * L.form(U) + slack * np.eye(U.shape[1])
        return by_features(L, 2 * form, np.array(2 * max(lam, 0)))


def typical_slack(gradient_times: Callable[[Array], Array], like: Array) -> float:
    """A middling eigenvalue of a PSD program's slack. Without it, small columns would take huge steps."""
    probe = gaussian(np.random.default_rng(0), (len(like), 1), like).astype(like.dtype)
    return _SLACK_SHARE * float(np.linalg.norm(gradient_times(probe)) / np.linalg.norm(probe))
