"""Choose lam: follow rough, warm-started fits down from rank 0 until the held-out error stops falling."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._engine import Session, Solution, run
from .._program import Program
from .._storage._schema import stored

ROUGH = 3e-2  # the gap to which each fit is taken
# The first lam is this far above the estimate of the least that gives rank 0, so that it does so on all the
# data too, where the gradient is larger.
_MARGIN = 1.25
_NOTCHES = 8  # to a doubling
_FIRST_STEP = 0.6 / _MARGIN
_LOWEST = 1e-4  # of the first lam
# lam falls by a factor that suits the last step's gain, the share by which it lowered the error.
_STEPS = ((0.2, 0.35), (0.04, 0.5), (-math.inf, 0.7))
_LEAST_GAIN = 2e-3
_TRUSTED = 2000  # with fewer held-out cells, one rise in the error may be chance
_FIRST_RANKS = 16


@stored("search")
@dataclass(frozen=True, eq=False)
class Path:
    """The search for lam: each step's lam, rank and held-out error, and the position of the chosen step."""

    lam: Array
    rank: Array
    error: Array
    best: int


@stored("search step")
class Step(NamedTuple):
    lam: float
    rank: int
    error: float


def rank_zero(program: Program, session: Session) -> tuple[float, Solution]:
    """A lam just large enough for rank 0, and the fit there. The program's own lam must be far below."""
    solution = run(program, session, rank=0, init=program.origin(), rough=ROUGH)
    review = Review(
        solution.problem.program.at(solution.factor), ROUGH, np.random.default_rng(session.settings.seed)
    )
    review.search(8, None)
    # On a grid, so that rounding errors, which differ with the threads and processes, seldom move it.
    notches = round(_NOTCHES * math.log2(1 - review.lowest / program.lam))
    return _MARGIN * program.lam * 2 ** (notches / _NOTCHES), solution


def follow(
    program_at: Callable[[float], Program],
    error_of: Callable[[Solution], float],
    steps: list[Step],
    factor: Array,
    held_out: int,
    session: Session,
) -> tuple[Path, Solution]:
    """The path on from these steps and the latest factor, and its best fit. New steps join the list."""
    best: Solution | None = None

    def take_step(lam: float, factor: Array) -> Array:
        """The rank may only double while the error falls, since too low a lam can call for a huge one."""
        nonlocal best
        program, least = program_at(lam), min(step.error for step in steps)
        while True:
            limit = 2 * program.sides.rank(factor) + _FIRST_RANKS
            solution = run(program, session, rank=limit, init=factor, rough=ROUGH)
            factor, error = solution.factor, error_of(solution)
            if session.limit():
                return factor
            if solution.rank < limit or not error < least:
                break
        steps.append(Step(lam, solution.rank, error))
        best = solution if error < least else best
        return factor

    while not session.limit() and (fall := _next_factor(steps, held_out >= _TRUSTED)):
        factor = take_step(fall * steps[-1].lam, factor)
    session.keep = None  # what follows is short, and would break the steps' falling order
    if best is None:
        step = min(steps, key=lambda step: step.error)
        best = run(program_at(step.lam), session, rank=step.rank, init=factor, rough=ROUGH)
    del factor
    if not session.limit() and (between := _between(steps)):
        take_step(between, best.factor)
    lams, ranks, errors = map(np.array, zip(*sorted(steps, reverse=True), strict=True))
    return Path(lams, ranks, errors, int(np.nanargmin(errors))), best


def _next_factor(steps: list[Step], trusted: bool) -> float | None:
    """By what to multiply lam, or None once a lower one is of no use."""
    if steps[-1].error == 0 or steps[-1].lam < _LOWEST * steps[0].lam:
        return None
    if len(steps) == 1:
        return _FIRST_STEP
    errors, ranks = np.array([step.error for step in steps]), np.array([step.rank for step in steps])
    gains = 1 - errors[1:] / np.minimum.accumulate(errors)[:-1]
    # While a lone outlier or one strong term is all that is being fitted, a flat error says nothing yet.
    waiting = (gains > -_LEAST_GAIN) & (ranks[1:] <= 2)
    patience = 1 if trusted or gains[-1] >= 0 else 2
    if len(gains) >= patience and not ((gains >= _LEAST_GAIN) | waiting)[-patience:].any():
        return None
    return next((factor for gain, factor in _STEPS if gains[-1] > gain), None)


def _between(steps: list[Step]) -> float | None:
    """Halfway from the best step to a neighbour, if a parabola in log lam promises enough of a gain."""
    lams, _, errors = np.array(steps).T
    best = int(np.nanargmin(errors))
    around = slice(best - 1, best + 2)
    if not (0 < best < len(steps) - 1 and errors[best] > 0 and np.isfinite(errors[around]).all()):
        return None
    bend, slope, _ = np.polyfit(np.log(lams[around] / lams[best]), errors[around] / errors[best], 2)
    if not slope**2 > 4 * bend * _LEAST_GAIN > 0:
        return None
    return math.sqrt(lams[best] * lams[best + 1 if slope > 0 else best - 1])
