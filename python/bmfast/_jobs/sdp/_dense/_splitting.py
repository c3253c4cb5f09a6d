"""Douglas-Rachford splitting, for programs that constrain or penalise most cells of their blocks one by one.

It moves one vector, v = x - sigma z, whose positive and negative parts are X and the slack. A step projects
on the cone by eigendecompositions, and on the constraints by a sparse solve.

The slack of its multipliers is never quite semidefinite. So a few steps aside find multipliers nearby whose
slack is well inside the cone. A little of those, mixed into the final ones, proves a bound at any trace.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from ...._checks import Array
from ...._engine import Session, Solution
from ...._program import Point, Program
from ...._program._sparse_cholesky import Factor, Pattern
from ._answer import Answers
from ._form import Form

_RIDGE = 1e-10  # on the unit diagonal of A A', since constraints may be dependent
_MOST_PAIRS, _LARGEST_GRAM = 300, 2**23  # products that A A' may take for each entry of A, and its entries
_MOST_FULL = 16  # columns of A that are left out of it
_MEMORY, _DAMPING = 10, 1e-8  # the steps that Anderson's method combines, and the ridge of its fit
_DRIFT_DAMPING = 1e-6  # more ridge, for steps that differ only by rounding
_MOST_ROOM = 1e6  # times the size of X: a looser limit is tightened, or its slack would take all the digits
_LOW_RANK = 1 / 8  # of a block's side, below which only the positive eigenvalues are worth finding
# Definite multipliers are sought once the errors are below the first number. Their slack's margin is to be
# the second times its present negative part.
_NEAR, _MARGIN = 10, 10
# Their share in the mix is this many times what would make the slack just semidefinite, and at least that.
_MIXING, _LEAST_MIXED = 1.05, 1e-4
_CHECK_EVERY, _TUNE_EVERY, _TUNING_GROWTH = 10, 30, 1.2  # steps; tunings grow rarer, since each restarts
_WORTH_TUNING, _MOST_TUNING = 2, 5  # factors by which sigma changes
_TIGHTENING = 0.7  # of the primal error, at most, after a point that is not certified
_LEAST_AIM = 1e-3  # below which it is not the primal error that holds up the certificate
_PATIENCE = 1000  # steps in which the error must halve, unless it took more than that to get so far


class _Projector:
    """Solves A A' w = r. A few full columns of A, which would fill it, enter by Woodbury's formula."""

    def __init__(self, factor: Factor, full: Array) -> None:
        self._factor, self._full = factor, full
        solved = factor.solve(full) if full.size else full
        self._update = np.linalg.solve(np.eye(full.shape[1]) + full.T @ solved, solved.T)

    @classmethod
    def of(cls, A: sp.csr_array) -> _Projector | None:
        pairs, most = np.bincount(A.indices, minlength=A.shape[1]) ** 2.0, _MOST_PAIRS * A.nnz
        full = np.flatnonzero(pairs > most / _MOST_FULL)[:_MOST_FULL]
        left = pairs.sum() - pairs[full].sum()
        if left > most or min(left, A.shape[0] ** 2) > _LARGEST_GRAM:
            return None
        rest = A[:, np.setdiff1d(np.arange(A.shape[1]), full)] if len(full) else A
        gram = sp.csr_array(rest @ rest.T + _RIDGE * sp.eye_array(A.shape[0])).tobsr((1, 1))
        factor = (pattern := Pattern.of(gram)) and pattern.factorise(gram)
        return cls(factor, A[:, full].toarray()) if factor else None

    def solve(self, residual: Array) -> Array:
        w = self._factor.solve(residual[:, None])[:, 0]
        return w - (w @ self._full) @ self._update


class _Anderson:
    """Extrapolates v -> v + step from the last few steps, and goes back if the next step is longer."""

    def __init__(self, size: int) -> None:
        self._steps, self._images = np.empty((2, _MEMORY, size))  # their changes
        self._gram = np.empty((_MEMORY, _MEMORY))
        self.restart()

    def restart(self) -> None:
        self._count = 0
        self._last: tuple[Array, Array, float] | None = None

    def next(self, v: Array, step: Array) -> Array:
        last, image, length = self._last, v + step, float(step @ step)
        if last and self._count and not length <= last[2]:
            self.restart()
            return last[1]
        self._last = step, image, length
        if not last:
            return image
        slot, self._count = self._count % _MEMORY, self._count + 1
        np.subtract(step, last[0], out=self._steps[slot])
        np.subtract(image, last[1], out=self._images[slot])
        steps = self._steps[: (held := min(self._count, _MEMORY))]
        gram = self._gram[:held, :held]
        gram[slot] = gram[:, slot] = steps @ steps[slot]
        ridge = _DAMPING * gram.trace() + _DRIFT_DAMPING * length
        _, weights, failed = lapack.dposv(gram + ridge * np.eye(held), steps @ step)
        return image if failed else image - weights @ self._images[:held]


class _Step(NamedTuple):
    """What belongs to one v: x with its blocks' roots, the multipliers, and the way to the constraints."""

    roots: list[Array]
    x: Array
    w: Array
    move: Array


class _Errors(NamedTuple):
    """Each is at most 1 at a point that is likely to be certified."""

    primal: float
    dual: float
    gap: float


class Splitting:
    """One solve. It proves no infeasibility, but ends once it makes no progress."""

    def __init__(self, program: Program, form: Form, projector: _Projector, session: Session) -> None:
        self.form, self.projector, self.session, self.tol = form, projector, session, session.settings.tol
        self.answers, self.transpose = Answers(program, form, session), form.A.T.tocsr()
        self.b = np.minimum(form.b, _MOST_ROOM)
        self.sigma, self.aim = 1.0, 1.0  # the aim is the share of tol that the primal error may reach
        self.is_slack = np.zeros(len(form.cost))  # an inequality's multiplier needs only the right sign
        self.is_slack[form.slacks] = 1
        self.definite: tuple[Array, float] | None = None  # multipliers, and their slack's lowest eigenvalue
        self.seek_at = 0  # the step from which to look for them

    @classmethod
    def of(cls, program: Program, session: Session) -> Splitting | None:
        """None if there are free variables, or the constraints overlap too much for a sparse factor."""
        assert program.constraints
        form = Form(program.constraints)
        projector = None if form.free.count else _Projector.of(form.A)
        return cls(program, form, projector, session) if projector else None

    def solve(self, init: Solution | Array | None, most: float) -> Solution:
        """In at most that many steps, or twice as many once the errors are small."""
        form, anderson, step, count = self.form, _Anderson(len(self.form.cost)), None, 0
        v, tune_at, least, halved_at = self._start(init), _TUNE_EVERY, math.inf, 0
        while True:
            step, count = self._step(v, self.sigma * form.cost, self.b, step), count + 1
            is_last = count >= most * (2 if least < _NEAR else 1) or self.session.should_stop()
            if count % _CHECK_EVERY == 0 or is_last:
                w, errors = self._measure(step, count)
                error = max(errors)
                self.answers.record(count, form.cost @ step.x, step.roots[-1].shape[2], error * self.tol)
                if error < max(least / 2, 1):
                    least, halved_at = error, count
                if (count - halved_at) * math.log2(max(least, 1)) > 2 * most - count:
                    most, is_last = count, True  # at this rate, the halvings left would take too long
                is_stuck = count - halved_at > max(_PATIENCE, halved_at) or self.aim < _LEAST_AIM
                is_last |= is_stuck or not math.isfinite(error)
                if (is_last or error <= 1) and (point := self._proven(step, w, errors, last=is_last)):
                    return self.answers.solution(point, count, ran_out=count >= most)
                if count >= tune_at and form.cost.any():
                    tune_at = max(count + _TUNE_EVERY, int(count * _TUNING_GROWTH))
                    if (change := _balancing(errors)) != 1:
                        self.sigma, v = self.sigma * change, step.x + change * (v - step.x)
                        anderson.restart()
                        continue
            v = anderson.next(v, step.move)

    def _start(self, init: Solution | Array | None) -> Array:
        form, (U, y) = self.form, (init.U, init.multipliers) if isinstance(init, Solution) else (init, None)
        x = np.maximum(form.room, 0) if U is None else form.flat(U)
        x[form.slacks] = np.minimum(x[form.slacks], _MOST_ROOM)
        if y is None or y.shape != form.b.shape:
            return x
        z = form.cost - self.transpose @ (y * form.norms / form.cost_unit)
        self.sigma = float(np.linalg.norm(x) or 1) / float(np.linalg.norm(z) or 1)
        return x - self.sigma * z

    def _step(self, v: Array, cost: Array, b: Array, last: _Step | None) -> _Step:
        blocks = self.form.cone.stacks(v)
        roots = list(map(_positive_root, blocks, last.roots if last else blocks))
        x = self.form.cone.squared(roots)
        away = x - v - cost
        w = self.projector.solve(b - self.form.A @ (x + away))
        return _Step(roots, x, w, away + self.transpose @ w)

    def _with_lowest(self, w: Array) -> tuple[Array, float]:
        """The multipliers with their signs put right, and the lowest eigenvalue of their slack."""
        w = np.minimum(w, self.answers.constraints.ceiling)
        slack = self.form.cone.stacks(self.form.cost - self.transpose @ w + self.is_slack)
        spectra = (np.linalg.eigvalsh(each) if each.shape[1] > 1 else each for each in slack)
        return w, float(min(map(np.min, spectra)))

    def _definite_near(self, w: Array, margin: float, most: int) -> tuple[Array, float] | None:
        """With b = 0 and a lower cost, the steps only seek multipliers whose slack has that margin."""
        form, anderson, step = self.form, _Anderson(len(self.form.cost)), None
        cost = form.cost - margin * (form.cone.identity - self.is_slack)
        v = self.transpose @ w - cost
        for _ in range(most):
            step = self._step(v, cost, 0 * form.b, step)
            if (found := self._with_lowest(step.w))[1] > margin / 2:
                return found
            if self.session.should_stop():
                break
            v = anderson.next(v, step.move)
        return None

    def _measure(self, step: _Step, count: int) -> tuple[Array, _Errors]:
        """The multipliers to offer, and the errors."""
        form, x, residual = self.form, step.x, self.form.A @ step.x - self.b
        in_force = np.linalg.norm(self.b - form.A @ (x * self.is_slack)) or np.linalg.norm(x) or 1
        primal = float(np.linalg.norm(residual) / in_force) / self.tol
        if not form.cost.any():
            return 0 * step.w, _Errors(primal / self.aim, 0.0, 0.0)
        has_room = form.A @ (x * self.is_slack) > 1  # by more than the size of X
        w, lowest = self._with_lowest(np.where(has_room, 0, step.w / self.sigma))
        allowed = self.tol * self.answers.scale(form.cost @ x) / form.cost_unit / form.size_unit
        primal = max(primal, 2 * float(np.abs(w) @ np.abs(residual)) / allowed)  # if no violations cancelled
        unit = allowed / max(float(x @ (form.cone.identity - self.is_slack)), 1)  # of an eigenvalue
        lowest, dual = min(lowest, 0), max(-lowest / unit, 0)
        if not self.definite and count >= self.seek_at and max(primal, dual) < _NEAR:
            self.definite = self._definite_near(w, _MARGIN * max(-lowest, unit), count)
            self.seek_at = 2 * count
        if self.definite:
            inner, floor = self.definite
            change = (inner - w) * min(_MIXING * lowest / (lowest - floor) + _LEAST_MIXED, 1)
            w, dual = w + change, abs(float(self.b @ change)) / allowed
        return w, _Errors(primal / self.aim, dual, abs(float(form.cost @ x - self.b @ w)) / allowed)

    def _proven(self, step: _Step, w: Array, errors: _Errors, *, last: bool) -> Point | None:
        """The point, if it is certified or the last. Otherwise the next must meet the constraints better."""
        y = self.form.multipliers(w)
        point = self.answers.proven(self.answers.point(step.roots, y), [y], last=last)
        if last or self.answers.judge.certified(point):
            return point
        self.aim *= (errors.primal or 1) * min(self.tol / max(point.violation, self.tol), _TIGHTENING)
        return None


def _balancing(errors: _Errors) -> float:
    """The factor for sigma that should even out the two errors, or 1 if they are near enough."""
    change = math.sqrt(errors.dual / errors.primal) if errors.primal else math.inf
    if 1 / _WORTH_TUNING < change < _WORTH_TUNING:
        return 1
    return min(max(change, 1 / _MOST_TUNING), _MOST_TUNING)


def _positive_root(blocks: Array, before: Array) -> Array:
    """A root of each block's positive part, without columns that none uses. `before` is the last step's."""
    count, side, _ = blocks.shape
    if side == 1:
        return np.sqrt(np.maximum(blocks, 0))
    if count == 1 and before.shape[2] < _LOW_RANK * side:
        values, vectors, rank, _, failed = lapack.dsyevr(blocks[0].T, range="V", vl=0, vu=np.inf)
        if not failed:
            return (vectors[:, :rank] * np.sqrt(values[:rank]))[None]
    values, vectors = _eigh_of_pairs(blocks) if side == 2 else np.linalg.eigh(blocks)
    first = side - np.count_nonzero(values > 0, axis=1).max()
    return vectors[:, :, first:] * np.sqrt(np.maximum(values[:, None, first:], 0))


def _eigh_of_pairs(blocks: Array) -> tuple[Array, Array]:
    """For many blocks of side 2, the closed form is several times faster than LAPACK."""
    a, b, c = blocks[:, 0, 0], blocks[:, 0, 1], blocks[:, 1, 1]
    radius, angle = np.hypot(a - c, 2 * b), np.arctan2(2 * b, a - c) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    values = np.column_stack([a + c - radius, a + c + radius]) / 2
    return values, np.column_stack([-sin, cos, cos, sin]).reshape(-1, 2, 2)
