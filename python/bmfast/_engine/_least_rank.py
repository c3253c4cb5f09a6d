"""Without a penalty, every exact fit is optimal. The useful one is that of least rank.

With many measurements for each degree of freedom, adding one column at a time finds it. Near the sampling
limit that ends in a poor basin, so each rank is tried under a ridge that falls to 0. If the rank suffices,
the misfit falls as the ridge's square. Otherwise it levels off.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .._program import Program
from ..solvers import LBFGS
from ._falling_lam import settling_lam
from ._loop import ACCURACY, Course, Loop
from ._solution import Solution, Status


@dataclass(frozen=True)
class LeastRankRules:
    # With this many measurements for each degree of freedom, columns are simply added, within these
    # iterations.
    ample: float = 3
    free_iterations: int = 200
    iterations_per_column: int = 40
    # Each stage's ridge is this share of the last one's, and it is solved to this gap or for this long.
    shrink: float = 0.3
    stage_gap: float = 3e-2
    stage_iterations: int = 80
    level: float = 0.7  # a misfit that keeps this share of itself in a stage has levelled off
    still_falling: float = 0.3  # the next rank resumes from before the last stage that kept at most this
    finishing_iterations: int = 500  # without a ridge, from the last stage
    # Noise is suspected once the misfit is below this share of its first value, and a column leaves this one.
    noise_share: float = 0.05
    level_per_column: float = 0.5
    convex_iterations: int = 3000  # to confirm it
    droppable: float = 1 / 2  # of the largest term


SEARCH = LeastRankRules()


def may_be_undetermined(loop: Loop) -> bool:
    """Whether this is a least-squares fit with no penalty, and fewer measurements than X has unknowns."""
    program, facts = loop.program, loop.program.facts
    if not (
        loop.ranks.grows_singly and facts.quadratic and facts.infimum == 0 and not facts.strong_convexity
    ):
        return False
    if program.is_constrained or program.variable.extra_columns or not program.variable.is_whole:
        return False
    return program.measurements < program.degrees_of_freedom(min(program.f.shape))


def solve_for_least_rank(loop: Loop) -> Solution:
    """The loop has taken its first round, at rank 0."""
    course, program, limit = loop.course, loop.program, loop.ranks.limit
    origin = _Stage(settling_lam(loop), loop.review.point.factor, loop.review.point.objective)
    ample, determined = (min(_highest_rank(program, each), limit) for each in (SEARCH.ample, 1))
    if not (determined and origin.ridge > 0):
        return loop.solve()
    patience = SEARCH.free_iterations + SEARCH.iterations_per_column * ample
    accuracy = ACCURACY.stall * (ample < limit)
    quick = loop.replanned(rank=ample, iterations=patience, accuracy_at_limit=accuracy).solve()
    gave_up = quick.status == Status.ITERATION_LIMIT or (quick.status == Status.RANK_LIMIT and ample < limit)
    if not gave_up:
        return quick
    first = min(max(quick.rank + (quick.status == Status.RANK_LIMIT), 1), determined)
    search, factor = _RidgeSearch(course, program, origin), quick.factor
    # The least misfit so far at each rank, which shows whether the data is noisy.
    misfits = {each.rank: each.objective for each in quick.history}
    may_rule_out = program.variable.symmetric and determined < limit
    if may_rule_out and quick.objective < SEARCH.noise_share * misfits[0] and not _seems_noisy(misfits):
        # Little is left. A plain column shows whether that is noise, far sooner than a falling ridge does.
        wider = course.solve_aside(program, factor, rank=first, iterations=SEARCH.iterations_per_column)
        misfits[first] = wider.objective
    for rank in range(first, determined + 1):
        if may_rule_out and _seems_noisy(misfits):
            # The convex optimum over PSD matrices shows whether any rank fits exactly.
            best = course.solve(program, factor, grows_in_blocks=True, iterations=SEARCH.convex_iterations)
            if best.objective > program.floor and best.status != Status.ITERATION_LIMIT:
                return best
            may_rule_out = False
        factor, is_exact = search.attempt(rank)
        if is_exact and rank == first:
            factor = _narrowest(course, program, origin, factor, rank)
        if is_exact or course.session.limit():
            break
        misfits[rank] = program.at(factor).objective
    return course.solve(program, factor)


def _seems_noisy(misfits: dict[int, float]) -> bool:
    """Whether little is left to fit, and the last column hardly helped."""
    first, *later = misfits.values()
    return len(later) > 1 and SEARCH.level_per_column * later[-2] < later[-1] < SEARCH.noise_share * first


def _narrowest(course: Course, program: Program, origin: _Stage, factor: Array, rank: int) -> Array:
    """From an exact fit whose rank may be more than enough."""
    for lower in range(rank - 1, 0, -1):
        narrower, is_exact = _RidgeSearch(course, program, origin).attempt(lower)
        if not is_exact:
            break
        factor = narrower
    return factor


def without_spare_terms(course: Course, solution: Solution) -> Solution:
    """Drop an exact fit's small terms, for as long as the others can make it exact again."""
    program, tol, solver = solution.problem.program, course.plan.tol, course.plan.solver
    while solution.certified and solution.objective - program.facts.infimum <= program.floor:
        terms = program.variable.terms(solution.factor)
        sizes = np.linalg.norm(terms, axis=0) ** 2
        if not (len(sizes) > 1 and sizes[-1] < SEARCH.droppable * sizes[0]):
            break
        start = program.variable.with_terms(solution.factor, terms[:, :-1])
        if not (program.facts.quadratic or program.at(start).value < np.inf):
            break
        narrower = course.solve_aside(
            program,
            start,
            solver=solver
            and replace(solver, max_iterations=max(solver.max_iterations - course.iterations, 1)),
            rough=tol,
            rank=len(sizes) - 1,
            accuracy_at_limit=ACCURACY.stall,
            iterations=SEARCH.finishing_iterations,
        )
        if not narrower.certified:
            break
        seconds = course.session.seconds
        course.history.append(narrower.history[-1]._replace(seconds=seconds, iterations=course.iterations))
        course.session.report(course.history[-1], narrower.factor)
        solution = replace(narrower, history=tuple(course.history), seconds=seconds)
    return solution


def _highest_rank(program: Program, oversampling: float) -> int:
    """That has this many measurements for each degree of freedom."""
    rank = 0
    while (
        rank < min(program.f.shape)
        and oversampling * program.degrees_of_freedom(rank + 1) <= program.measurements
    ):
        rank += 1
    return rank


class _Stage(NamedTuple):
    ridge: float
    factor: Array
    misfit: float


class _RidgeSearch:
    """Attempts at rising ranks. Each resumes from where the last one's rank began to hold it back."""

    def __init__(self, course: Course, program: Program, origin: _Stage) -> None:
        self.course, self.program, self.resume = course, program, origin

    def attempt(self, rank: int) -> tuple[Array, bool]:
        """The best factor of this rank that is found, and whether it fits exactly."""
        program, stage, count = self.program, self.resume, 0
        while stage.misfit > program.floor:
            ridge, count = SEARCH.shrink * stage.ridge, count + 1
            ridged = program.changed(lam=ridge, balance=0.0)
            found = self._solve(ridged, stage.factor, rank, SEARCH.stage_iterations, rough=SEARCH.stage_gap)
            misfit = found.objective - ridge * program.variable.penalties(found.factor)[0]
            if misfit <= SEARCH.still_falling * stage.misfit:
                self.resume = stage
            if self.course.session.limit() or (count > 1 and misfit > SEARCH.level * stage.misfit):
                return found.factor, False
            stage = _Stage(ridge, found.factor, misfit)
        found = self._solve(
            program,
            stage.factor,
            rank,
            SEARCH.finishing_iterations,
            rough=self.course.plan.tol,
            accuracy_at_limit=ACCURACY.stall,
        )
        return found.factor, found.certified

    def _solve(self, program: Program, factor: Array, rank: int, iterations: int, **plan: float) -> Solution:
        """Near the sampling limit, L-BFGS needs far fewer iterations than row updates do."""
        solver = LBFGS(max_iterations=self.course.iterations + iterations)
        return self.course.solve(program, factor, rank=rank, solver=solver, keep=None, **plan)
