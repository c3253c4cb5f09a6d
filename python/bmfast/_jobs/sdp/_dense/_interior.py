"""Take interior-point steps until an iterate is certified, or shows that the program has no solution."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...._checks import Array
from ...._engine import Session, Solution, Status
from ...._engine._judge import TRY_INTERIOR
from ...._program import Point, Program
from ._answer import Answers
from ._form import ReducedForm, Stopped
from ._steps import Iterate, start, steps

_INSIDE_TOL = 100  # two more steps take the point this far inside tol, where its rank is plain to see
_MOST_STEPS, _PATIENCE, _PROGRESS = 200, 10, 0.9  # some measure must fall to this share in that many steps
_EARLIER = 30  # times the complementarity, at which an X is far enough back to show which eigenvalues vanish
# How many times larger than the data suggests a feasible X, or feasible multipliers, must be shown to be
# before the steps end; and before it is worth saying, if they have ended anyway.
_DECISIVE_REACH, _TELLING_REACH = 1e10, 1e6
# An eigenvalue that is 0 at the optimum falls as the complementarity does, or as its square root if the
# slack's is 0 too. The others stay. These powers lie between the three kinds.
_VANISHING = 1 / 4, 3 / 4
_TRUNCATION_SHARE = 1 / 4  # of tol, which dropping those eigenvalues may cost
_MOST_PROOFS = 4


def solve_interior(program: Program, session: Session) -> Solution:
    """For a linear cost under constraints whose matrices are known."""
    solve = _Solve(program, session)
    with contextlib.suppress(Stopped):
        solve.run()
    return solve.solution()


class _Solve:
    def __init__(self, program: Program, session: Session) -> None:
        assert program.constraints
        self.constraints, self.tol = program.constraints, session.settings.tol
        self.form = ReducedForm(self.constraints, session.should_stop)
        self.answers = Answers(program, self.form, session)
        self.duals: list[tuple[float, Array]] = []  # each iterate's dual objective and multipliers
        self.last = self.best = start(self.form)
        self.least_error, self.can_be_met = math.inf, False
        self.recent: deque[tuple[float, Array]] = deque(maxlen=_PATIENCE)  # complementarities and X
        self.earlier: tuple[float, Array] | None = None  # one of them, from before the best
        self.certified: Point | None = None
        self.cause: str | None = None  # why there is no solution
        self.farkas: Array | None = None

    def run(self) -> None:
        form = self.form
        if form.contradiction is not None:
            self._refute(form.contradiction)
        if self.cause:
            return
        if not form.has_free_ray:
            self._follow_path()
        if self.certified or self.cause:
            return
        if form.has_free_ray or self._ray_reach(self.last) > _TELLING_REACH:
            self._judge_ray()
        elif self._farkas_reach(self.last) > 1:
            stalled = self.last
            self._seek_feasible_point()  # its definite cost keeps a Farkas direction inside the cone
            if not (self.cause or self.can_be_met):
                self._refute(form.multipliers(stalled.w, direction=True))

    def _follow_path(self) -> None:
        aim, lows, waited = self.tol / _INSIDE_TOL, np.full(5, math.inf), 0
        failed_at = math.inf  # the error of the last point that was not certified
        for at in itertools.islice(steps(self.form, self.last, aim / _INSIDE_TOL), _MOST_STEPS):
            error, before = self._error(at), self.least_error
            self._record(at, error)
            slowing = error > before / 2 and before <= min(self.tol / 2, failed_at / 2)
            is_due = slowing or error <= min(aim, failed_at / 2)
            if is_due and self._try_certificate(at_any_rank=slowing or error <= aim / _INSIDE_TOL):
                failed_at = self.least_error
            farkas, ray = self._farkas_reach(at), self._ray_reach(at)
            self._try_farkas(at, farkas)
            measures = np.array(
                [error, at.complementarity, at.infeasibility, 1 / max(farkas, 1), 1 / max(ray, 1)]
            )
            improved = measures < _PROGRESS * lows
            lows, waited = np.where(improved, measures, lows), 0 if improved.any() else waited + 1
            if self.certified or self.cause or ray > _DECISIVE_REACH or waited > _PATIENCE:
                return

    def _try_certificate(self, *, at_any_rank: bool) -> bool:
        """Whether a point was ready to be judged."""
        point = self._truncated() or (self._whole(self.best) if at_any_rank else None)
        if point and self.answers.judge.certified(point := self._proven(point, last=False)):
            self.certified = point
        return point is not None

    def _whole(self, at: Iterate) -> Point:
        return self.answers.point(at.X.roots, self.form.multipliers(at.w))

    def _truncated(self) -> Point | None:
        """The best point, without the eigenvalues that have fallen since an earlier one, if it can be."""
        if not self.earlier:
            return None
        at, (complementarity, X), stacks = self.best, self.earlier, self.form.cone.stacks
        spectra, y = [np.linalg.eigh(blocks) for blocks in stacks(at.X.flat)], self.form.multipliers(at.w)
        for power in _VANISHING:
            before = stacks((at.complementarity / complementarity) ** power * X)
            roots = [_lasting(*each, old) for each, old in zip(spectra, before, strict=True)]
            point = self.answers.point(roots, y)
            change = point.standing.relative(abs(point.objective - self.form.stated(at.primal)))
            if max(change, point.violation) <= _TRUNCATION_SHARE * self.tol and not point.is_remote(self.tol):
                return point
        return None

    def _proven(self, point: Point, *, last: bool) -> Point:
        return self.answers.proven(point, self._candidates(point, last=last), last=last)

    def _candidates(self, point: Point, *, last: bool) -> Iterator[Array]:
        """Later multipliers give a tighter bound, and earlier ones a more clearly definite slack."""
        form, duals = self.form, self.duals
        gaps = np.array([point.standing.relative(point.objective - dual) for dual, _ in duals])
        near = _spread(np.flatnonzero(np.abs(gaps) <= self.tol))
        if near and (has_room := form.has_room(self.last.X.flat, self.last.Z.flat)).any():
            yield form.multipliers(duals[near[0]][1]) * ~has_room
        for k in near + _spread(np.flatnonzero(gaps > self.tol)) * last:
            yield form.multipliers(duals[k][1])
        if not near and not form.cost.any():
            yield form.multipliers(0 * form.rhs)

    def _error(self, at: Iterate) -> float:
        """Roughly what the certificate will measure."""
        if not self.form.cost.any():
            return at.infeasibility
        form, price = self.form, 2 * abs(float(at.w @ at.residual))
        gap = max(abs(at.primal - at.dual), at.complementarity, price) * form.cost_unit * form.size_unit
        return max(gap / self.answers.scale(at.primal), at.infeasibility)

    def _record(self, at: Iterate, error: float) -> None:
        self.last, self.can_be_met = at, self.can_be_met or at.infeasibility <= self.tol / _INSIDE_TOL
        self.duals.append((self.form.stated(at.dual), at.w))
        if error < self.least_error or self.least_error > 1:
            self.best, self.least_error = at, error
            far = [each for each in self.recent if each[0] > _EARLIER * at.complementarity]
            self.earlier = far[-1] if far else None
        self.recent.append((at.complementarity, at.X.flat))
        self.answers.record(len(self.duals), at.primal, at.X.cone.shapes[-1][1], error)

    def _farkas_reach(self, at: Iterate) -> float:
        """-A*(w) is Z, less the cost and the dual residual. So no feasible X is smaller than this."""
        if self.can_be_met or at.dual <= 0:
            return 0.0
        missed = float(np.linalg.norm(self.form.cost - at.dual_residual))
        return at.dual / max(missed, np.finfo(float).eps * float(np.linalg.norm(at.Z.flat)))

    def _ray_reach(self, at: Iterate) -> float:
        """Multipliers with a PSD slack have w' A(X) <= <cost, X>. So none are smaller than this."""
        rounding = np.finfo(float).eps * float(np.linalg.norm(at.X.flat))
        return -at.primal / (float(np.linalg.norm(self.form.rhs - at.residual)) + rounding)

    def _try_farkas(self, at: Iterate, reach: float) -> None:
        # Near an optimum the reach is below the trace of X.
        if reach > min(float(at.X.flat @ at.X.cone.identity), _DECISIVE_REACH):
            y = self.form.multipliers(at.w, direction=True)
            self._refute(y, [_DECISIVE_REACH] if reach > _DECISIVE_REACH else [])

    def _refute(self, y: Array, reaches: Sequence[float] = (_DECISIVE_REACH, _TELLING_REACH)) -> None:
        """Without a proof for every X, settle for one up to a multiple of the size that the data suggests."""
        limit, refutes = self.constraints.trace_limit, self.answers.refutes
        if refutes(y, math.inf) or (reaches and limit is not None and refutes(y, limit)):
            verdict, proven = "are", "it"
        elif reach := next((each for each in reaches if refutes(y, each * self.constraints.scales.trace)), 0):
            verdict = "are" if reach == _DECISIVE_REACH else "appear to be"
            proven = f"that no X meets them, up to {reach:g} times the size that their data suggests"
        else:
            return
        evidence = f"A Farkas direction, which is in multipliers, proves {proven}."
        self.cause, self.farkas = f"the constraints {verdict} infeasible. {evidence}", y

    def _judge_ray(self) -> None:
        """A ray makes the program unbounded only if some X is feasible, which the least trace settles."""
        form, ray = self.form, self.last
        reach = math.inf if form.has_free_ray else self._ray_reach(ray)
        if not self.can_be_met:
            self._seek_feasible_point()
        if self.cause:
            return
        self.last = self.last if form.has_free_ray else ray
        verdict = "is unbounded" if self.can_be_met and reach > _DECISIVE_REACH else "appears to be unbounded"
        evidence = (
            "Some free variables can lower the objective without changing any constraint."
            if form.has_free_ray
            else f"Along X the objective falls {reach:.0e} times as fast as the constraints change."
        )
        self.cause = f"the problem {verdict}. {evidence}"

    def _seek_feasible_point(self) -> None:
        form = self.form
        form.cost = form.cone.identity / math.sqrt(form.cone.size)
        for self.last in itertools.islice(steps(form, start(form), 0.0), _MOST_STEPS):
            self.can_be_met = self.last.infeasibility <= self.tol / _INSIDE_TOL
            self._try_farkas(self.last, self._farkas_reach(self.last))
            if self.can_be_met or self.cause:
                return

    def solution(self) -> Solution:
        if self.cause:
            found = self.answers.solution(self._whole(self.last), len(self.duals))
            y = found.multipliers if self.farkas is None else self.farkas
            return replace(
                found, status=Status.DIVERGED, message=f"Not certified: {self.cause}", multipliers=y
            )
        point = self.certified or self._proven(self._truncated() or self._whole(self.best), last=True)
        found = self.answers.solution(point, len(self.duals))
        return replace(found, message=found.message.replace(TRY_INTERIOR, ""))


def _lasting(values: Array, vectors: Array, threshold: Array) -> Array:
    """Roots of a stack of blocks, from the eigenvectors along which they exceed the threshold."""
    values = np.where(values > np.einsum("kij,kij->kj", vectors, threshold @ vectors), values, 0)
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None])[:, :, ::-1]
    return roots if roots.shape[1] == 1 else roots[:, :, roots.any(axis=(0, 1))]


def _spread(places: Array) -> list[int]:
    """A few of them, evenly from the last to the first."""
    picks = np.linspace(len(places) - 1, 0, min(len(places), _MOST_PROOFS))
    return list(places[picks.round().astype(int)])
