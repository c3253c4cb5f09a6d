"""Reviewing each round's point: when to search its slack, when to try a proof, and the best bound so far."""

import math
from typing import NamedTuple

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._program import Point, Program
from .._program._bound import bound_closes, certifies, gap_of
from ._session import Session
from ._solution import Status


class Ending(NamedTuple):
    """Why a solve stops, and the review of its last point."""

    status: Status
    review: Review
    cause: str | None = None  # why the program has no solution
    farkas: Array | None = None  # the direction that shows its constraints to be infeasible


class Judge:
    """With `proves` false it only estimates gaps."""

    def __init__(self, session: Session, tol: float, rng: np.random.Generator, *, proves: bool) -> None:
        self.session, self.tol, self.rng, self.proves = session, tol, rng, proves
        self.lower_bound, self.proof = -math.inf, "none"
        self.has_trusted_solver = False
        # The bound that an earlier round promised, and its program and factor.
        self.best_promise: tuple[float, Program, Array] | None = None
        self.probes: Array | None = None  # low vectors of the last search, from which the next starts

    def gap(self, point: Point) -> float:
        return gap_of(point, self.lower_bound)

    def certified(self, point: Point) -> bool:
        return point.program.stages.settled and certifies(point, self.gap(point), self.tol)

    def review(self, point: Point, block: int, *, closed: bool, at_rest: bool) -> Review:
        """Search the slack for `block` directions, and prove a bound if that promises to close the gap.

        `closed` is the solver's own prediction that it will, and `at_rest` that the solver can do no more.
        """
        review = Review(point, self.tol, self.rng)
        self._keep_bound(review)
        if self.certified(point) or self.session.limit() or not block:
            return review
        provable = self.proves and point.program.stages.settled
        if closed and not self.has_trusted_solver and review.promising:
            self.has_trusted_solver = True  # if this proof fails, later ones wait for a search
            if provable:
                self._prove(review)
            if not provable or self.certified(point):
                return review
        review.search(block, self.probes)
        if point.program.enforced:
            self._keep_promise(review)
        if provable and (review.promising or (at_rest and not review.descents())):
            self._prove(review)
            if review.hints is not None and not self.certified(point):
                review.search(block, self.probes)
        return review

    def estimated_gap(self, review: Review, *, closed: bool) -> float:
        """The proven gap, or the smaller one that the slack promises. Only a proof takes it below tol."""
        gap = self.gap(review.point)
        if (review.outside is None and not closed) or self.certified(review.point):
            return gap
        return min(gap, max(review.promised_gap, self.tol if self.proves else 0.0))

    def measure(self, review: Review) -> None:
        """Prove the tightest bound that the last point gives, or an earlier one that promised more."""
        program = review.point.program
        if not (self.proves and (bound_closes(program) or program.trace_bound is not None)):
            return
        self.prove_tightly(review)
        if self.best_promise and self.best_promise[0] > self.lower_bound:
            _, program, factor = self.best_promise
            if factor is not review.point.factor:
                self.prove_tightly(Review(program.at(factor), self.tol, self.rng))

    def prove_tightly(self, review: Review) -> None:
        review.prove(self.session.out_of_time, measure=True)
        self._keep_bound(review)

    def forget_bound(self) -> None:
        self.lower_bound, self.proof = -math.inf, "none"

    def _prove(self, review: Review) -> None:
        if review.proven_lowest == -math.inf:
            review.prove(self.session.should_stop)
            self._keep_bound(review)

    def _keep_promise(self, review: Review) -> None:
        """Each step of the multipliers disturbs the slack, so the last round's bound need not be the best."""
        promised = review.bound.given(review.lowest)
        if not self.best_promise or promised > self.best_promise[0]:
            self.best_promise = promised, review.point.program, review.point.factor

    def _keep_bound(self, review: Review) -> None:
        if review.lower_bound > self.lower_bound or not review.point.program.stages.settled:
            self.lower_bound, self.proof = review.lower_bound, review.proof
