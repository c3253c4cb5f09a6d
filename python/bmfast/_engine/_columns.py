"""Changing a factor's width: dropping dead columns, and giving new ones their size."""

import math

import numpy as np

from .._checks import Array
from .._program import Point
from .._program._starts import require_room

_SPARE_SHARE = 0.05  # the size of a spare column, beside the smallest old one or the steepest new one
_SPARES_COST = 1e-3  # of the value, by which spare columns may raise it
_FAR_OFF = 0.5  # of a term's size; the solver makes smaller corrections itself
_MOST_RESIZING = 1e4
_NOISE, _CANCELLATION = 1e-14, 1e-15  # of the terms of a value
_BACKTRACKS, _BACKTRACK = 40, 4


def prune(point: Point) -> Point:
    """Resize or drop the terms that are far from their best size. Solvers are slow to, if they are small."""
    if point.rank == 0:
        return point
    program, variable = point.program, point.program.variable
    terms = variable.terms(point.factor)
    slopes = np.einsum("ij,ij->j", variable.terms(point.gradient).conj(), terms).real / 2
    curvatures = np.einsum("ij,ij->j", variable.terms(point.diagonals()[0]), np.abs(terms) ** 2) / 2
    change = np.divide(-slopes, curvatures, out=-np.sign(slopes), where=curvatures > 0)
    for chosen in (np.abs(change) > _FAR_OFF, change <= -1):
        if not chosen.any():
            break
        scales = np.sqrt(np.where(chosen, np.clip(1 + change, 0, _MOST_RESIZING), 1))
        trial = program.at_canonical(variable.with_terms(point.factor, (terms * scales)[:, scales > 0]))
        if trial.value <= point.value + _NOISE * point.magnitude:
            return trial
    return point


def grow(point: Point, slopes: Array, directions: Array) -> Array | None:
    """The factor with new columns, or None if those that are directions of descent do not lower the value.

    The others are spares, and start small.
    """
    program, W, facts = point.program, point.factor, point.program.facts
    require_room(program, point.rank + len(slopes))
    terms, falling = program.variable.terms(W), slopes < 0
    last = program.variable.with_terms(W, terms[:, -1:])
    smallest = program.variable.penalties(last)[0] if point.rank else math.inf

    def joined(sizes: Array) -> Array:
        spare = _SPARE_SHARE * min(smallest, sizes[falling].max(initial=0) or math.inf)
        return program.variable.with_terms(W, terms, directions * np.sqrt(np.where(falling, sizes, spare)))

    if not falling.any():
        if not (point.rank and len(slopes)):
            return None
        # A spare that changed the gradient by more than lam would take many iterations to fade.
        if program.lam and (curvature := point.curvature(directions) / len(slopes)) > 0:
            smallest = min(smallest, program.lam / curvature / _SPARE_SHARE)
        return joined(slopes)
    # A step along the sum of the directions, each weighted by its slope: a gradient step on X.
    shares = np.where(falling, slopes / slopes.min(), 0)
    slope, curvature = -float(slopes @ shares), point.curvature(directions * np.sqrt(shares))
    exact = facts.quadratic and not program.variable.fixed_trace  # the step's length then needs no checking
    length = slope / curvature if curvature > 0 else math.inf
    if not (exact and curvature > 0) and facts.infimum > -math.inf:
        length = min(length, 2 * (point.value - program.least_value) / slope)
    if not math.isfinite(length):
        length = point.trace or 1.0
    allowed = point.value + (0 if falling.all() else _SPARES_COST * abs(point.value))
    allowed += _CANCELLATION * point.evaluation.cancelled  # which can hide a descent
    for _ in range(_BACKTRACKS):
        grown = program.variable.retract(joined(length * shares))
        if exact or program.at(grown).value < allowed:
            return grown
        length /= _BACKTRACK
    return None
