"""From iterates to a factor and multipliers, which the usual certificate judges, and to the result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...._certificate import Review
from ...._checks import Array
from ...._engine import Round, Session, Solution, Status
from ...._engine._judge import Judge, explain
from ...._program import Point, Program, as_problem
from ...._program._bound import certifies, gap_of
from ...._program._constrain import with_multipliers
from ...._program._dense_blocks import DenseBlocks, DualPoint
from ...._program._factors import principal_axes
from ...._program._linear import LinearObjective
from ._form import DATA_ROUNDING, Form


class Answers:
    """Makes and judges the points of one solve, and keeps its history and its best bound."""

    def __init__(self, program: Program, form: Form, session: Session) -> None:
        assert program.constraints
        self.program, self.constraints, self.form = program, program.constraints, form
        self.session, self.tol, self._history = session, session.settings.tol, list[Round]()
        self.judge = Judge(session, self.tol, np.random.default_rng(session.settings.seed), proves=True)

    def scale(self, objective: float) -> float:
        """What the gap is a share of, in the user's units, at this objective of the form."""
        return max(abs(self.form.stated(objective)), self.program.floor, np.finfo(float).tiny)

    def record(self, steps: int, objective: float, rank: int, error: float) -> None:
        figures = float(self.form.stated(objective)), float(self.judge.lower_bound), max(error, self.tol)
        self._history.append(Round(self.session.seconds, steps, 0.0, rank, *figures))
        self.session.report(self._history[-1])

    def point(self, roots: list[Array], y: Array) -> Point:
        return with_multipliers(self.program, y).at(self.form.factor(roots))

    def proven(self, point: Point, candidates: Iterable[Array], *, last: bool) -> Point:
        """The point at the multipliers that bound it best. Before the last, only a certificate counts."""
        judge, best, bound = self.judge, point, -math.inf
        for y in candidates:
            own = point.program.constraints
            is_own = own and np.array_equal(np.minimum(y, own.ceiling), own.y)
            other = point if is_own else with_multipliers(self.program, y).at(point.factor)
            if last or other.violation <= self.tol:
                judge.prove_tightly(review := Review(other, self.tol, judge.rng))
                if certifies(other, gap_of(other, review.lower_bound), self.tol):
                    return other
                best, bound = (other, review.lower_bound) if review.lower_bound > bound else (best, bound)
            if self.session.out_of_time():
                break
        if last and judge.lower_bound == -math.inf:
            judge.prove_tightly(Review(point, self.tol, judge.rng))
        return best

    def refutes(self, y: Array, trace: float) -> bool:
        """Whether the direction y proves that no X up to this trace, which may be infinite, is feasible.

        With a cost of zeros every feasible X has an objective of 0, so a bound above 0 is that proof.
        """
        constraints, nothing = self.constraints, LinearObjective(sp.csr_array(self.program.f.shape))
        assert constraints.matrices
        if not constraints.rhs @ y > DATA_ROUNDING * np.abs(constraints.rhs) @ np.abs(y):
            return False
        blocks = DenseBlocks(nothing.cost, 0.0, constraints.matrices)
        y = np.minimum(y, constraints.ceiling)
        if DualPoint(blocks, y, constraints.rhs, constraints.ceiling == 0).proven_value() > 0:
            return True
        if trace == math.inf:
            return False
        variable = self.program.variable
        costless = Program(
            nothing, variable, constraints=replace(constraints, blocks=blocks), trace_bound=trace
        )
        review = Review(with_multipliers(costless, y).at(variable.origin()), self.tol, self.judge.rng)
        review.prove(self.session.out_of_time, measure=True)
        return review.lower_bound > 0

    def solution(self, point: Point, steps: int, *, ran_out: bool = False) -> Solution:
        judge, unmet = self.judge, Status.ITERATION_LIMIT if ran_out else Status.STATIONARY
        status = Status.CERTIFIED if judge.certified(point) else self.session.limit() or unmet
        multipliers, infeasibility = point.on_constraints()
        assert multipliers is not None
        U, V, values = self.program.variable.low_rank(principal_axes(point.factor))
        bound, gap = float(judge.lower_bound), float(judge.gap(point))
        last = Round(self.session.seconds, steps, 0.0, len(values), float(point.objective), bound, gap)
        return Solution(
            U=U,
            V=V,
            singular_values=values,
            lam=0.0,
            objective=last.objective,
            lower_bound=bound,
            gap=gap,
            status=status,
            message=explain(status, point, gap, self.tol, judge.proof, 0),
            proof=judge.proof,
            history=(*self._history[:-1], last),
            seconds=last.seconds,
            multipliers=multipliers,
            infeasibility=infeasibility,
            _problem=as_problem(with_multipliers(self.program, multipliers, self.constraints.penalties)),
            _factor=point.factor,
        )
