"""Look for negative eigenvalues of the slack, to find directions of descent. Nothing here proves anything."""

from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._native._tall import gram, joined, plus_times, times
from .._program._factors import gaussian
from .._program._slack import Slack

# Block Krylov steps in one search. What they miss, the next round's warm start or the proof finds.
_DEPTH = 3


@dataclass(frozen=True)
class Ritz:
    """Orthonormal vectors on which A is diagonal, in rising order of their Rayleigh quotients."""

    values: Array
    vectors: Array


def without(basis: Array, block: Array) -> Array:
    """The block, less its part in the span of an orthonormal basis."""
    return plus_times(block, basis, -gram(basis, block))


def orthonormal(block: Array, against: Array) -> Array:
    """An orthonormal basis of the block's part outside `against`, dropping what is lost in rounding."""
    for least in (1e-12, 0.25):  # the second pass restores the orthogonality that the first one loses
        lost: Array | float = 0.0
        if against.size:
            along = gram(against, block)
            block, lost = plus_times(block, against, -along), np.sum(np.abs(along) ** 2, axis=0)
        squares = gram(block)
        lengths = np.sqrt(squares.diagonal().real + lost)  # as they were
        if not (live := np.isfinite(lengths) & (lengths > 0)).all():
            block, squares = block[:, live], squares[np.ix_(live, live)]
        scales = 1 / lengths[live, None]
        values, vectors = np.linalg.eigh(scales * squares * scales.T)
        kept = values > least
        block = times(block, scales * vectors[:, kept] / np.sqrt(values[kept]))
    return block


def along_factor(slack: Slack, matrix: Array | None) -> tuple[Ritz, Array]:
    """The Ritz pairs within the span of the factor, and their residuals."""
    Q = orthonormal(slack.basis, slack.basis[:, :0])
    image = matrix @ Q if matrix is not None else slack.apply(Q) if Q.size else Q
    values, rotation = np.linalg.eigh(gram(Q, image))
    residuals = plus_times(times(image, rotation), Q, -rotation * values)
    return Ritz(values, times(Q, rotation)), residuals


def beyond_factor(
    slack: Slack, inside: Array, count: int, warm: Array | None, rng: np.random.Generator
) -> Ritz:
    """Up to `count` of the lowest Ritz pairs outside the span of `inside`, by a few block Krylov steps."""
    block = gaussian(rng, (len(inside), count), inside)
    if warm is not None:
        kept = min(warm.shape[1], count * 3 // 4)
        block[:, :kept] = warm[:, :kept]
    basis, images = inside, []
    for _ in range(_DEPTH):
        block = orthonormal(block, basis)
        if not block.size:
            break
        basis = joined(basis, block)
        block = slack.apply(block)
        images.append(block)
    basis = basis[:, inside.shape[1] :]
    values, rotation = np.linalg.eigh(gram(basis, joined(*(images or [basis]))))
    return Ritz(values[: 2 * count], times(basis, rotation[:, : 2 * count]))


def beyond_factor_exactly(matrix: Array, inside: Array) -> Ritz:
    """Every eigenpair of a small A, restricted to the space outside `inside`."""
    outside = np.linalg.qr(inside, mode="complete")[0][:, inside.shape[1] :]
    values, rotation = np.linalg.eigh(outside.conj().T @ matrix @ outside)
    return Ritz(values, outside @ rotation)
