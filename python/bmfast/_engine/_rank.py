"""Changing the rank: how many columns to add, what size to give them, and which to drop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._program import Point, Program

_NOISE, _CANCELLATION = 1e-14, 1e-15  # of the terms of a value
_BACKTRACKS, _BACKTRACK = 40, 4


@dataclass(frozen=True)
class RankRules:
    # Directions to seek: few near the end, and otherwise enough to double or treble the rank. Blocks are
    # whole multiples of the least, which the kernels work on at once.
    least_block: int = 8
    first_block: int = 16
    growing_block: int = 32
    late_share: float = 1 / 4  # of the rank, which is sought near the end
    full_share: float = 1 / 4  # of a block: a search that finds this many directions has probably missed more
    spare_share: float = 0.05  # a spare column's size, beside the smallest old one or the steepest new one
    spares_cost: float = 1e-3  # of the value, by which spare columns may raise it
    far_off: float = 0.5  # of a term's size; the solver makes smaller corrections itself
    most_resizing: float = 1e4


RANK = RankRules()


def grows_singly(program: Program) -> bool:
    """Without a penalty, spare columns fit noise and slow every solver, so they are added one by one."""
    held = program.variable.fixed_trace or program.enforced or program.facts.has_dual
    return program.lam == 0 and not held


class RankPolicy:
    def __init__(self, limit: int, *, grows_singly: bool) -> None:
        self.limit, self.grows_singly = limit, grows_singly
        self.blocked = False  # the limit keeps out a direction of descent
        self.last_search_was_full = True
        self.rank_at_last_padding = 0

    def block(self, rank: int) -> int:
        """How many directions the next search should look for."""
        if rank >= self.limit:  # none can be added, and a few show whether the limit binds
            return RANK.least_block
        if self.grows_singly or not self.last_search_was_full:
            return max(RANK.least_block, _whole_blocks(int(RANK.late_share * rank)))
        return RANK.first_block if rank < RANK.least_block else max(RANK.growing_block, _whole_blocks(rank))

    def columns_to_add(
        self,
        rank: int,
        found: int,
        *,
        with_spares: Callable[[int, int, int], int] | None,
        needs_more_rank: bool,
    ) -> int:
        """After a search that found some directions of descent.

        `with_spares(rank, found, block)` is the solver's own count, if it keeps spare columns.
        `needs_more_rank` says that it has run out of them while the gap is still open.
        """
        block, room = self.block(rank), self.limit - rank
        self.blocked, self.last_search_was_full = room <= 0 and found > 0, found >= RANK.full_share * block
        if with_spares and (found or (needs_more_rank and rank > self.rank_at_last_padding)):
            self.rank_at_last_padding = rank
            return min(with_spares(rank, found, block), room)
        return min(found, 1 if self.grows_singly else 2 * block, room)


def _whole_blocks(count: int) -> int:
    return count // RANK.least_block * RANK.least_block


def prune(point: Point) -> Point:
    """Resize or drop the terms that are far from their best size. Solvers are slow to, if they are small."""
    if point.rank == 0 or (point.rank == 1 and point.program.variable.fixed_trace):
        return point
    program, variable = point.program, point.program.variable
    terms = variable.terms(point.factor)
    slopes = np.einsum("ij,ij->j", variable.terms(point.gradient).conj(), terms).real / 2
    curvatures = np.einsum("ij,ij->j", variable.terms(point.diagonals()[0]), np.abs(terms) ** 2) / 2
    change = np.divide(-slopes, curvatures, out=-np.sign(slopes), where=curvatures > 0)
    for chosen in (np.abs(change) > RANK.far_off, change <= -1):
        if not chosen.any():
            break
        scales = np.sqrt(np.where(chosen, np.clip(1 + change, 0, RANK.most_resizing), 1))
        trial = program.at_canonical(variable.with_terms(point.factor, (terms * scales)[:, scales > 0]))
        if trial.value <= point.value + _NOISE * point.magnitude:
            return trial
    return point


def grow(point: Point, slopes: Array, directions: Array) -> Array | None:
    """The factor with new columns, or None if those that are directions of descent do not lower the value.

    The others are spares, and start small.
    """
    program, W, facts = point.program, point.factor, point.program.facts
    program.variable.require_room(point.rank + len(slopes))
    terms, falling = program.variable.terms(W), slopes < 0
    last = program.variable.with_terms(W, terms[:, -1:])
    smallest = program.variable.penalties(last)[0] if point.rank else math.inf

    def joined(sizes: Array) -> Array:
        spare = RANK.spare_share * min(smallest, sizes[falling].max(initial=0) or math.inf)
        return program.variable.with_terms(W, terms, directions * np.sqrt(np.where(falling, sizes, spare)))

    if not falling.any():
        if not (point.rank and len(slopes)):
            return None
        # A spare that changed the gradient by more than lam would take many iterations to fade.
        if program.lam and (curvature := point.curvature(directions) / len(slopes)) > 0:
            smallest = min(smallest, program.lam / curvature / RANK.spare_share)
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
    allowed = point.value + (0 if falling.all() else RANK.spares_cost * abs(point.value))
    allowed += _CANCELLATION * point.evaluation.cancelled  # which can hide a descent
    for _ in range(_BACKTRACKS):
        grown = program.variable.retract(joined(length * shares))
        if exact or program.at(grown).value < allowed:
            return grown
        length /= _BACKTRACK
    return None
