"""Inverses of the Hessian in U with V held, and in V with U held, where its diagonal would serve poorly.

Each takes the ridge on its side's rows, and returns the function that applies the inverse to a block.
"""

import math
from collections.abc import Callable, Sequence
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


def by_features(own: Gram, form: Array, rest: Array) -> Preconditioner:
    """For a design matrix, the Hessian takes D to own D form + D rest.

    That is diagonal in their eigenbases if `own` or `rest` is a multiple of the identity, or `rest` commutes
    with `form`. Otherwise its diagonal there stands in.
    """
    turn = np.linalg.eigh(own.trace * form + len(own.values) * rest)[1]
    sizes, lam = (np.einsum("ik,ik->k", turn.conj(), each @ turn).real for each in (form, rest))
    sizes = np.maximum(sizes, _LEAST_SHARE * sizes.max() or 1.0)
    lam = np.maximum(lam, _LEAST_SHARE * lam.max())
    positive = own.values[own.values > 0]
    flattest = float(positive.min()) if positive.size else 1.0
    curvatures = np.outer(np.maximum(own.values, flattest), sizes) + lam
    has_null_space = own.basis is not None and own.basis.shape[1] < len(own.basis)

    def solve(D: Array) -> Array:
        turned = D @ turn
        inside = own.coordinates(turned)
        step = own.combination(inside / curvatures)
        if has_null_space:
            step += (turned - own.combination(inside)) / np.where(lam > 0, lam, flattest * sizes)
        return step @ turn.conj().T

    return solve


class Whitening(NamedTuple):
    """A Hessian that takes K to roughly `curvature` L K R + `even` K, for the Gram matrices L and R."""

    left: Gram
    right: Gram
    curvature: float
    even: float = 0.0

    def forms(self, U: Array, V: Array) -> tuple[Array, Array]:
        return self.curvature * self.left.form(U), self.curvature * self.right.form(V)

    def of_pair(self, U: Array, V: Array, rows: Array, cols: Array) -> tuple[Preconditioner, Preconditioner]:
        left, right = self.forms(U, V)
        return (
            by_features(self.left, right, self._rest(V, rows.mean())),
            by_features(self.right, left, self._rest(U, cols.mean())),
        )

    def of_psd(self, U: Array, G: Adjoint, lam: float) -> Preconditioner:
        """For R = L. The slack is taken to be a multiple of L, plus lam."""
        L = self.left
        scales = np.divide(1, np.sqrt(L.values), out=np.zeros(len(L.values)), where=L.values > 0)[:, None]
        slack = typical_slack(lambda x: scales * L.coordinates(G.times(L.combination(scales * x))), scales)
        form = self.curvature * L.form(U) + slack * np.eye(U.shape[1])
        return by_features(L, 2 * form, 2 * self._rest(U, max(lam, 0)))

    def _rest(self, other: Array, ridge: float) -> Array:
        plain = self.even * (other.conj().T @ other) if self.even else 0.0
        return plain + ridge * np.eye(other.shape[1])


class WhiteningPool:
    """Adds up the whitenings of a sum's parts. It decomposes their Gram matrices when their shares change."""

    def __init__(self) -> None:
        self._last: tuple[list[float], Gram, Gram] | None = None

    def sum(self, parts: Sequence[Whitening]) -> Whitening:
        """Exact if the parts agree on one side, but for rounding each share to a power of 2."""
        if len(parts) == 1:
            return parts[0]
        traces = np.array([part.curvature * part.left.trace * part.right.trace for part in parts])
        shares = [2 ** round(math.log2(share)) if share else 0.0 for share in traces / (traces.max() or 1.0)]
        if not (last := self._last) or last[0] != shares:
            lefts, rights = [part.left for part in parts], [part.right for part in parts]
            left = Gram.mixture(lefts, shares)
            self._last = last = shares, left, left if lefts == rights else Gram.mixture(rights, shares)
        _, left, right = last
        return Whitening(left, right, float(traces.sum()) / (left.trace * right.trace or 1.0))


def typical_slack(gradient_times: Callable[[Array], Array], like: Array) -> float:
    """A middling eigenvalue of a PSD program's slack. Without it, small columns would take huge steps."""
    probe = gaussian(np.random.default_rng(0), (len(like), 1), like).astype(like.dtype)
    return _SLACK_SHARE * float(np.linalg.norm(gradient_times(probe)) / np.linalg.norm(probe))
