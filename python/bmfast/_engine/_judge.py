"""The verdict on each round's point: when to search and to prove, the best bound, and how to say it all."""

import math
from typing import NamedTuple

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._program import Point, Program
from .._program._bound import bound_closes, certifies, gap_of
from ._session import Session
from ._solution import Status

# An interior-point solver takes seconds for this many rows and constraints, whatever their conditioning.
_SMALL_PROGRAM = 3000
_MANY_ITERATIONS = 5000  # more than any well-conditioned program of SDPLIB takes
TRY_INTERIOR = " A small, hard program with a linear cost suits the interior-point method of sdp."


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
        self.tried_proof_without_search = False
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
        if closed and not self.tried_proof_without_search and review.promising:
            self.tried_proof_without_search = True  # if this proof fails, later ones wait for a search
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

    def keep_probes(self, review: Review, used: int, block: int) -> None:
        """The next search starts from the lowest directions that did not become columns."""
        assert review.outside
        self.probes = review.outside.vectors[:, used : used + block].copy()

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


def explain(status: Status, point: Point, gap: float, tol: float, proof: str, iterations: int) -> str:
    """For any status but DIVERGED."""
    figures, rank = _figures(point, gap, tol), point.rank
    if status == Status.CERTIFIED:
        return f"Certified at rank {rank}: {figures}. The bound rests on {proof}.{_caveats(point, gap, tol)}"
    advice = _other_solver(point) if iterations >= _MANY_ITERATIONS else ""
    match status:
        case Status.STATIONARY:
            advice = _why_open(point, tol)
            return f"Not certified: the point is stationary at rank {rank}, but {figures}. {advice}"
        case Status.RANK_LIMIT:
            return f"Not certified: a rank above the limit of {rank} would lower the objective; {figures}."
        case Status.ITERATION_LIMIT:
            remedy = "max_iterations" if point.program.enforced else "max_iterations, or lam"
            return f"Not certified: the iterations ran out, and {figures}. Raise {remedy}.{advice}"
        case Status.TIME_LIMIT:
            advice = f"Raise max_time, or pass this as init.{advice}"
            return f"Not certified: the time ran out, and {figures}. {advice}"
    return f"Not certified: the solve was interrupted, and {figures}. To go on, pass this as init.{advice}"


def _figures(point: Point, gap: float, tol: float) -> str:
    """The gap, and whatever else keeps the point from a certificate."""
    figures = f"the gap is {_beside(gap, tol)} and tol is {tol:g}"
    off = point.violations.infeasibility if point.violations and point.program.enforced else point.violation
    if off > tol:
        return f"{figures}, and the constraints are off by {_beside(off, tol)}"
    if point.violation > tol:
        share = _beside(point.violation, tol)
        return f"{figures}, and the constraints' small violations may be worth {share} of the objective"
    if point.is_remote(tol):
        share = f"{point.remoteness:.2g}"
        return f"{figures}, and meeting the constraints exactly would move X by {share} of its trace"
    if not point.program.stages.settled:
        return f"{figures}, for a program whose settings were still being chosen"
    return f"{figures}, with the objective below the bound" if gap < -tol else figures


def _beside(figure: float, tol: float) -> str:
    """With enough digits to show on which side of tol it is."""
    texts = (f"{figure:.{digits}g}" for digits in range(2, 18))
    return next(text for text in texts if (abs(float(text)) <= tol) == (abs(figure) <= tol))


def _caveats(point: Point, gap: float, tol: float) -> str:
    program, floor, caveats = point.program, point.standing.floor, ""
    if (error := abs(gap) * floor) > tol * abs(point.objective):
        caveats += (
            f" The objective is so near 0 that the floor decides: the gap is a share of {floor:.2g} instead, "
            f"which leaves an error of up to {error:.2g}."
        )
    fits_data = not (program.lam or program.enforced or program.variable.fixed_trace)
    if fits_data and point.objective - program.facts.infimum <= floor:
        caveats += " A zero residual proves fit, not recovery: another matrix may fit the data as well."
        if (freedom := program.degrees_of_freedom(point.rank)) > program.measurements:
            caveats += (
                f" This one is not determined: it has {freedom:,} degrees of freedom, and there are "
                f"{program.measurements:,} measurements. If the data is noisy, give a lam above 0 or a rank."
            )
    return caveats


def _why_open(point: Point, tol: float) -> str:
    program = point.program
    if not program.facts.convex:
        return "The objective is not convex, so no bound exists."
    if point.violations and point.violations.infeasibility <= tol and point.is_remote(tol):
        return f"The constraints are nearly dependent. Orthogonalise or drop some.{_other_solver(point)}"
    if point.violation > tol:
        return f"The constraints could not be met, nor shown to be infeasible.{_other_solver(point)}"
    if bound_closes(program):
        remedy = (
            "Rounding errors allow no more progress. Raise tol, or rescale data whose sizes differ hugely."
        )
        return remedy + _other_solver(point)
    if program.enforced and program.variable.symmetric:
        wanted = "a trace_bound" if program.trace_bound is None else "a tighter trace_bound"
        return f"No multipliers were found that make the slack definite. Give {wanted}.{_other_solver(point)}"
    if program.lam > 0:
        return "No bound closes it. Declare the objective's infimum, or give a trace_bound."
    if program.facts.infimum == -math.inf and program.enforced:
        return "No bound closes it. Give a trace_bound."
    return "No bound closes it. Give a lam above 0, or a trace_bound."


def _other_solver(point: Point) -> str:
    constraints = point.program.enforced
    if not constraints or point.program.variable.size + constraints.operator.size > _SMALL_PROGRAM:
        return ""
    return TRY_INTERIOR
