"""Choosing the rank: where to start, which columns to drop, and which to add."""

import math

import numpy as np

from .._certificate._search import gaussian
from .._checks import Array
from .._memory import require_memory
from .._problems import Point, Problem

_SPARE_SHARE = 0.05  # the size of a spare column, beside the smallest old one or the steepest new one
_FACTOR_COPIES = 8  # roughly, in a solve


def require_room(problem: Problem, rank: int) -> None:
    size = _FACTOR_COPIES * np.dtype(problem.dtype).itemsize * problem.size * (rank + 1)
    require_memory(
        size, f"Rank {rank:,} with {problem.size:,} rows of factors", "Lower the rank, or raise lam."
    )


def random_start(problem: Problem, rank: int, rng: np.random.Generator) -> Array:
    """A random factor, small beside the size at which f's curvature matters."""
    origin = problem._at(problem._origin())
    columns = gaussian(rng, (problem.size, rank), origin.factor) / math.sqrt(problem.size)
    extra, size = origin.factor[:, problem._rank(origin.factor) :], 1.0
    if math.isfinite(origin.value) and (bend := origin._curvature(columns)) > 0:
        size = math.sqrt(abs(origin.value) / bend) or 1.0
    return problem._retract(np.hstack([0.3 * math.sqrt(size) * columns, extra]))


def prune(point: Point) -> Point:
    """Resize or drop the terms that are far from their best size. Solvers are slow to, if they are small."""
    problem, W = point.problem, point.factor
    rank = problem._rank(W)
    if rank == 0:
        return point
    terms = W[:, :rank]
    slopes = np.einsum("ij,ij->j", point.gradient[:, :rank].conj(), terms).real / 2
    bends = np.einsum("ij,ij->j", point._diagonals()[0][:, :rank], np.abs(terms) ** 2) / 2
    change = np.divide(-slopes, bends, out=-np.sign(slopes), where=bends > 0)
    for chosen in (np.abs(change) > 0.5, change <= -1):
        if not chosen.any():
            break
        scales = np.sqrt(np.where(chosen, np.clip(1 + change, 0, 1e4), 1))
        resized = np.hstack([(terms * scales)[:, scales > 0], W[:, rank:]])
        trial = problem._at(problem._canonical(problem._retract(resized)))
        if trial.value <= point.value + 1e-14 * point._magnitude:
            return trial
    return point


def grow(point: Point, slopes: Array, directions: Array) -> Array | None:
    """The factor with new columns, or None if those that are directions of descent do not lower the value.

    The others are spares, and start small.
    """
    problem, W = point.problem, point.factor
    rank = problem._rank(W)
    require_room(problem, rank + len(slopes))
    falling = slopes < 0
    smallest = problem._total(np.abs(W[:, rank - 1]) ** 2) / 2 if rank else math.inf

    def joined(sizes: Array) -> Array:
        spare = _SPARE_SHARE * min(smallest, sizes[falling].max(initial=0) or math.inf)
        return np.hstack([W[:, :rank], directions * np.sqrt(np.where(falling, sizes, spare)), W[:, rank:]])

    if not falling.any():
        return joined(slopes) if rank and len(slopes) else None
    # A step along the sum of the directions, each weighted by its slope: a gradient step on X.
    shares = np.where(falling, slopes / slopes.min(), 0)
    slope, bend = -float(slopes @ shares), point._curvature(directions * np.sqrt(shares))
    length = slope / bend if bend > 0 else math.inf
    if not (problem.f.quadratic and bend > 0) and problem.f.infimum > -math.inf:
        length = min(length, 2 * (point.value - problem.f.infimum) / slope)
    if not math.isfinite(length):
        length = point._trace or 1.0
    allowed = point.value + (0 if falling.all() else 1e-3 * abs(point.value))  # spares cost a little
    allowed += 1e-15 * (point._magnitude - abs(point.value))  # cancellation can hide a descent
    for _ in range(40):
        grown = joined(length * shares)
        retracted = problem._retract(grown)
        if (problem.f.quadratic and retracted is grown) or problem._at(retracted).value < allowed:
            return retracted
        length /= 4
    return None
