"""From iterates to a factor and multipliers, which the usual certificate judges."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ...._certificate import Review
from ...._checks import Array
from ...._engine import Session
from ...._engine._judge import Judge
from ...._program import Point, Program
from ...._program._bound import certifies, gap_of
from ...._program._constrain import with_multipliers
from ...._program._dense_blocks import DenseBlocks, DualPoint
from ...._program._linear import LinearObjective
from ._form import DATA_ROUNDING, Form
from ._steps import Iterate

# An eigenvalue that is 0 at the optimum falls as the complementarity does, or as its square root if the
# slack's is 0 too. The others stay. These powers lie between the three kinds.
_VANISHING = 1 / 4, 3 / 4
_TRUNCATION_SHARE = 1 / 4  # of tol, which dropping those eigenvalues may cost
_MOST_PROOFS = 4


class Answers:
    """Makes and judges the points of one solve, and keeps the best bound."""

    def __init__(self, program: Program, form: Form, session: Session) -> None:
        self.program, self.form, self.tol = program, form, session.settings.tol
        self.judge = Judge(session, self.tol, np.random.default_rng(session.settings.seed), proves=True)
        self._duals: list[tuple[float, Array]] = []  # each iterate's dual objective and multipliers
        self._has_room = np.zeros(0, bool)

    def note(self, at: Iterate) -> None:
        self._duals.append((self.form.stated(at.dual), at.w))
        self._has_room = self.form.has_room(at.X.flat, at.Z.flat)

    def whole(self, at: Iterate) -> Point:
        return with_multipliers(self.program, self.form.multipliers(at.w)).at(self.form.factor(at.X.roots))

    def truncated(self, at: Iterate, earlier: tuple[float, Array] | None) -> Point | None:
        """Without the eigenvalues that have fallen since an earlier complementarity and X, if it can be."""
        program = with_multipliers(self.program, self.form.multipliers(at.w))
        if earlier:
            spectra = [np.linalg.eigh(blocks) for blocks in at.X.cone.stacks(at.X.flat)]
            for power in _VANISHING:
                share = (at.complementarity / earlier[0]) ** power
                before = at.X.cone.stacks(share * earlier[1])
                point = program.at(
                    self.form.factor(
                        [_lasting(*each, old) for each, old in zip(spectra, before, strict=True)]
                    )
                )
                change = point.standing.relative(abs(point.objective - self.form.stated(at.primal)))
                if max(change, point.violation) <= _TRUNCATION_SHARE * self.tol and not point.is_remote(
                    self.tol
                ):
                    return point
        return None

    def proven(self, point: Point, *, last: bool) -> Point:
        """The point at the multipliers that bound it best. Unless it is the last, only a certificate counts.

        Later multipliers give a tighter bound, and earlier ones have a slack that is more clearly definite.
        """
        judge, best, bound = self.judge, point, -math.inf
        for y in self._candidates(point, last=last):
            is_own = point.program.constraints and np.array_equal(y, point.program.constraints.y)
            other = point if is_own else with_multipliers(self.program, y).at(point.factor)
            if last or other.violation <= self.tol:
                judge.prove_tightly(review := Review(other, self.tol, judge.rng))
                if certifies(other, gap_of(other, review.lower_bound), self.tol):
                    return other
                best, bound = (other, review.lower_bound) if review.lower_bound > bound else (best, bound)
            if judge.session.out_of_time():
                break
        if last and judge.lower_bound == -math.inf:
            judge.prove_tightly(Review(point, self.tol, judge.rng))
        return best

    def _candidates(self, point: Point, *, last: bool) -> Iterator[Array]:
        gaps = np.array([point.standing.relative(point.objective - dual) for dual, _ in self._duals])
        near, multipliers = _spread(np.flatnonzero(np.abs(gaps) <= self.tol)), self.form.multipliers
        if near and self._has_room.any():
            yield multipliers(self._duals[near[0]][1]) * ~self._has_room
        for k in near + _spread(np.flatnonzero(gaps > self.tol)) * last:
            yield multipliers(self._duals[k][1])
        if not near and not self.form.cost.any():
            yield multipliers(0 * self.form.rhs)

    def refutes(self, y: Array, trace: float) -> bool:
        """Whether the direction y proves that no X up to this trace, which may be infinite, is feasible.

        With a cost of zeros every feasible X has an objective of 0, so a bound above 0 is that proof.
        """
        constraints, nothing = self.program.constraints, LinearObjective(sp.csr_array(self.program.f.shape))
        assert constraints and constraints.matrices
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
        review.prove(self.judge.session.out_of_time, measure=True)
        return review.lower_bound > 0


def _lasting(values: Array, vectors: Array, threshold: Array) -> Array:
    """Roots of a stack of blocks, from the eigenvectors along which they exceed the threshold."""
    values = np.where(values > np.einsum("kij,kij->kj", vectors, threshold @ vectors), values, 0)
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None])[:, :, ::-1]
    return roots if roots.shape[1] == 1 else roots[:, :, roots.any(axis=(0, 1))]


def _spread(places: Array) -> list[int]:
    """A few of them, evenly from the last to the first."""
    picks = np.linspace(len(places) - 1, 0, min(len(places), _MOST_PROOFS))
    return list(places[picks.round().astype(int)])
