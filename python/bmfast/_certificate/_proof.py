"""Prove a floor under the slack's eigenvalues. All these methods work in float64.

A small residual does not show that an eigenvalue is the lowest, so nothing here starts from an earlier
search.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import get_lapack_funcs

from .._checks import Array
from .._native import thread_count
from .._native._tall import plus_times
from .._program._factors import gaussian
from .._program._slack import Slack
from .._program._sparse_cholesky import Pattern
from ._lanczos import FAILURE_PROBABILITY, Lanczos
from ._search import Ritz

_EPS = np.finfo(float).eps
_MOST_STEPS = 50_000
_CLOSE = 0.02  # a measured floor may lie this share of the lowest eigenvalue below it
_MOST_COUPLING = 30  # times the eigenvalues in question, for a direction along the factor to be split off
_LEAST_STEPS, _STEPS_PER_LOOK = 12, 5  # before the first look at the Ritz values, and between later ones
# From this size, threads share a Cholesky factorisation, in bands of this many columns.
_SHARED_SIZE, _BAND = 1000, 72


@dataclass(frozen=True)
class Floor:
    """No eigenvalue of A is below `value`. `found` holds any low vectors that turned up on the way."""

    value: float
    method: str
    found: Ritz | None = None


def by_eigenvalues(matrix: Array, magnitude: float) -> Floor:
    if not np.isfinite(matrix).all():  # LAPACK may then return finite numbers
        return Floor(-math.inf, "none")
    values = np.linalg.eigvalsh(matrix)
    rounding = 4 * (len(matrix) + 8) * _EPS * max(magnitude, np.abs(values).max())
    return Floor(float(values[0] - rounding), "eigendecomposition")


def by_cholesky(matrix: Array, magnitude: float, target: float) -> Floor | None:
    """`target` as a floor, if A - target I has a Cholesky factor. The matrix is overwritten."""
    size = len(matrix)
    matrix.flat[:: size + 1] -= target
    # A computed factor is the exact one of a matrix within (size + 1) eps times the trace.
    rounding = (size + 8) * _EPS * (np.abs(matrix.diagonal()).sum() + 4 * magnitude)
    return Floor(target - rounding, "Cholesky factorisation") if _has_cholesky_factor(matrix) else None


def _has_cholesky_factor(A: Array) -> bool:
    """Threads share the products that update each band of columns. The sums are LAPACK's, reordered."""
    (potrf, trtrs), size = get_lapack_funcs(["potrf", "trtrs"], [A]), len(A)
    A, width = np.ascontiguousarray(A), _BAND if thread_count() > 1 and size >= _SHARED_SIZE else size
    for first in range(0, size, width):
        done, band = A[first:, :first], A[first:, first : first + width]
        if first:
            plus_times(band, done, -done[:width].conj().T, out=band)
        # Transposed, the arrays are in LAPACK's order, and the root is that of the conjugate.
        root, failed = potrf(band[:width].T, lower=True, overwrite_a=True, clean=False)
        if failed or not np.isfinite(root.diagonal()).all():
            return False
        if len(band) > width:
            band[width:] = trtrs(root.conj(), band[width:].conj().T, lower=True)[0].conj().T
    return True


def by_banded_cholesky(bands: Array, magnitude: float, target: float) -> Floor | None:
    """The same for a matrix in lower band storage."""
    bands[0] -= target
    rounding = (len(bands) + 8) * _EPS * (np.abs(bands[0]).sum() + 4 * magnitude)
    (pbtrf,) = get_lapack_funcs(["pbtrf"], [bands])
    root, failed = pbtrf(bands, lower=True, overwrite_ab=True)
    if failed or not np.isfinite(root[0]).all():
        return None
    return Floor(target - rounding, "banded Cholesky factorisation")


def by_sparse_cholesky(
    pattern: Pattern, matrix: sp.bsr_array, magnitude: float, target: float
) -> Floor | None:
    """The same for a sparse matrix.

    The computed L L' is positive semidefinite whatever the rounding, and the kernel bounds its distance from
    A - target I by the entries of L. Forming A's entries adds a few roundings of `magnitude`.
    """
    if (factor := pattern.factorise(matrix, -target)) is None:
        return None
    return Floor(target - factor.rounding() - 8 * _EPS * magnitude, "sparse Cholesky factorisation")


def by_lanczos(
    slack: Slack,
    inside: Ritz,
    residuals: Array,
    target: float,
    rng: np.random.Generator,
    give_up: Callable[[], bool],
    *,
    measure: bool,
) -> Floor:
    """Take Lanczos steps until `target` is a floor, or is shown not to be.

    With `measure`, a missed target is followed by steps until the floor is close to the lowest eigenvalue.
    """
    # The cluster of eigenvalues near 0 along the factor would slow the steps, so it is split off. Only its
    # live directions are: a dead one is strongly coupled to the rest, and the coupling is paid for in the
    # bound.
    couplings = np.linalg.norm(residuals, axis=0)
    reach = max(abs(target), -float(inside.values.min(initial=0)))
    live = couplings <= _MOST_COUPLING * reach
    Q, values = inside.vectors[:, live], inside.values[live]
    coupling = np.asarray(np.linalg.qr(residuals[:, live], mode="r"))
    magnitude = max(slack.magnitude, float((np.abs(inside.values) + couplings).max(initial=0)))

    def joined(outside: float) -> float:
        """A is at least [diag(values), R'; R, outside I], where R'R is the Gram matrix of the residuals."""
        small = np.block([[np.diag(values), coupling.conj().T], [coupling, outside * np.eye(len(coupling))]])
        return min(outside, float(np.linalg.eigvalsh(small).min(initial=math.inf)))

    def leeway(lowest: float) -> float:
        return _CLOSE * abs(lowest) + abs(target) / 2

    def unsplit() -> Floor:
        nothing = Ritz(values[:0], Q[:, :0])
        return by_lanczos(slack, nothing, residuals[:, :0], target, rng, give_up, measure=measure)

    if Q.shape[1] == len(Q):
        return by_eigenvalues(np.diag(values) + Q.conj().T @ residuals[:, live], magnitude)
    run = Lanczos(slack.apply, Q, gaussian(rng, (len(Q), 1), Q), magnitude)
    needed = math.inf  # the floor outside Q that would make `target` a floor for all of A
    if (values > target).all():
        scaled = coupling / np.sqrt(values - target)
        needed = target + float(np.linalg.svd(scaled, compute_uv=False).max(initial=0)) ** 2
    while True:
        run.advance(max(_LEAST_STEPS - len(run.alphas), _STEPS_PER_LOOK, len(run.alphas) // 8))
        ritz = run.lowest_ritz()
        if run.exhausted or len(run.alphas) > _MOST_STEPS or (ritz > needed and run.excludes(needed)):
            break
        if ritz <= needed:
            best = joined(ritz)
            if not measure or joined(run.floor()) >= best - leeway(best):
                break
        if give_up() and len(run.alphas) >= 2 * _LEAST_STEPS:
            break
    if values.size and target < 2 * min(ritz, values.min()) and ritz <= needed and not give_up():
        return unsplit()  # nothing is low, but the rest is too near 0 to pay for the coupling
    found = None
    if ritz <= needed and ritz < target / 2 and not measure:
        run.advance(len(run.alphas) // 2)  # the vectors converge later than their values
        found = run.below(target / 2, 8)
    floor = run.floor()
    floor = joined(floor) - 64 * _EPS * run.magnitude if math.isfinite(floor) else -math.inf
    if measure and values.size and ritz <= needed and not give_up():
        # The coupling is paid for as if it all led to the lowest vector outside, which may be far from true.
        lowest = min(ritz, float(values.min()))
        if joined(ritz) < lowest - leeway(lowest) / 2:
            floor = max(floor, unsplit().value)
    return Floor(floor, f"Lanczos (failure probability {FAILURE_PROBABILITY:g})", found)
