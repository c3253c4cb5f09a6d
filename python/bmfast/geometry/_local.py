"""The factored objective near one point, in units of its own and with its symmetries set aside."""

import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np

from .._certificate import Review
from .._certificate._search import orthonormal, without
from .._checks import Array, place
from .._engine import Solution
from .._native._tall import gram
from .._program import Pair, Point, Program
from .._program._factors import inner
from .._program._problems import as_factor, program_of
from ._eigen import Eigenpairs, lowest_pairs

# A column whose squared length is this much below the longest counts as zero, so that rotating it is no move.
_DEAD = 1e-12
_POWER_STEPS = 12


def free_program(problem: Any) -> Program:
    """The program of a user's problem, which must have no constraints."""
    program = program_of(problem)
    if program.is_constrained:
        raise NotImplementedError(
            "bmfast.geometry covers factors without constraints, and this problem has constraints. "
            "bmfast.certify(problem, factor) tells whether the point is optimal."
        )
    return program


def checked_point(problem: Any, factor: Any) -> Point:
    """The point at a user's factor or result, where the objective must be finite."""
    program = free_program(problem)
    W = as_factor(program, (factor.U, factor.V) if isinstance(factor, Solution) else factor)
    if not np.isfinite(W).all():
        raise ValueError(f"The factor{place(~np.isfinite(W))} is not finite.")
    point = program.at(W)
    if not math.isfinite(point.value):
        raise ValueError(f"The objective is {point.value} at this factor, so it has no derivatives there.")
    return point


def slack_error(review: Review) -> float:
    """The slack's size along the factor. It is 0 at a critical point, so it shows how rough the slack is."""
    basis = review.slack.basis
    return float(np.linalg.norm(review.slack.apply(basis)) / np.linalg.norm(basis)) if basis.size else 0.0


class Local:
    """A point, turned to have orthogonal columns: only then does the Hessian's diagonal tell its scales."""

    def __init__(self, point: Point, rng: np.random.Generator) -> None:
        self.program, self.variable, self.rng = point.program, point.program.variable, rng
        self.rank = point.rank
        terms = point.factor[:, : self.rank]
        self._squares, self._turn = np.linalg.eigh(terms.conj().T @ terms)
        self.point = self.program.at(self._turned(point.factor, self._turn))
        self._terms = np.ascontiguousarray(self.point.factor[:, : self.rank])

    def _turned(self, W: Array, turn: Array) -> Array:
        return self.variable.with_terms(W, self.variable.terms(W) @ turn)

    @cached_property
    def gradient_size(self) -> float:
        """Roughly the spectral norm of the gradient of f."""
        G = self.point.evaluation.gradient_matrix()
        vector, size = self.rng.standard_normal((G.shape[1], 1)), 0.0
        for multiply in (G.times, G.transpose_times) * _POWER_STEPS:
            vector = multiply(vector)
            size = float(np.linalg.norm(vector))
            vector = vector / (size or 1.0)
        return size

    @cached_property
    def scales(self) -> Array:
        """For each variable, the size of the terms that make up the Hessian. Tolerances are shares of it."""
        scales = np.abs(np.add(*self.point.diagonals()))
        scales[:, : self.rank] += self.gradient_size
        return np.where(scales > 0, scales, scales.max(initial=0) or 1.0)

    @cached_property
    def slope(self) -> float:
        """The gradient without units: its square is about the share of the objective that a step removes."""
        gradient = self.point.gradient
        return math.sqrt(self.point.standing.relative(inner(gradient, gradient / self.scales)))

    def eigenpairs(
        self, tol: float, count: int = 1, *, symmetries: bool = False, coarse: bool = False
    ) -> tuple[Eigenpairs, float]:
        """The Hessian's lowest pairs, and the size below which the first value counts as 0.

        A spare column has almost no curvature. With `coarse`, that is not resolved beside the others'.
        """
        project = self._free if symmetries else self._across
        largest = self.scales.max(axis=0, initial=0)
        is_spare = coarse & (largest < tol * largest.max(initial=0))
        scales = np.where(is_spare, largest.max(initial=0), self.scales)
        small = tol * scales
        if self.variable.extra_columns:
            # Only the ridge resists raising the rows' offsets and lowering the columns', and it is exact.
            small[:, -1] = np.where(self._ridge > 0, tol * self._ridge, small[:, -1])
        pairs = lowest_pairs(
            self.point.factor, self.point.hessian_vector, project, scales, small, self.rng, count
        )
        zero = float(np.vdot(small, np.abs(pairs.vectors[0]) ** 2)) if pairs.vectors else 0.0
        vectors = [self._turned(vector, self._turn.conj().T) for vector in pairs.vectors]
        return Eigenpairs(pairs.values, vectors, pairs.error), zero

    def _free(self, D: Array) -> Array:
        """A copy of D, with 0 for the offsets that the problem does not have."""
        variable = self.variable
        return variable.gather(*variable.factors(D, direction=True)) if variable.extra_columns else D.copy()

    @cached_property
    def _ridge(self) -> Array:
        """The offsets' ridge, or 0 where it is lost in rounding."""
        ridge = np.asarray(self.point.diagonals()[1])[:, -1]
        return np.where(ridge > _DEAD * self.scales[:, -1], ridge, 0)

    @cached_property
    def unpenalised_sides(self) -> list[tuple[slice, slice]]:
        """If lam is 0, each side whose offsets have no ridge, paired with the other side."""
        variable = self.variable
        if not (isinstance(variable, Pair) and self.program.lam == 0):
            return []
        halves = slice(variable.shape[0]), slice(variable.shape[0], None)
        return [
            (halves[k], halves[1 - k])
            for k in (0, 1)
            if variable.offsets[k] and not self._ridge[halves[k]].any()
        ]

    @cached_property
    def _shifts(self) -> Array:
        """Orthonormal moves that add a constant to one side's column, and undo it in the other's offsets."""
        moves = []
        for (own, other), k in itertools.product(self.unpenalised_sides, range(self.rank)):
            move = np.zeros_like(self.point.factor)
            move[other, k], move[own, -1] = 1, -self._terms[own, k]
            moves.append(self._across_mixing(move).ravel())
        block = np.reshape(moves, (len(moves), self.point.factor.size)).T
        return orthonormal(block, block[:, :0])

    def _across(self, D: Array) -> Array:
        """D, less its part along the moves that cannot change the objective."""
        D = self._across_mixing(D)
        return without(self._shifts, D.reshape(-1, 1)).reshape(D.shape) if self._shifts.size else D

    def _across_mixing(self, D: Array) -> Array:
        """The same, for the moves that mix the factor's columns."""
        program, variable, D = self.program, self.variable, self._free(D)
        along = D[:, : self.rank]
        if isinstance(variable, Pair) and (program.lam == program.balance == 0 or self.unpenalised_sides):
            # Any (U T, -V T') is such a move. The nearest has U'U T + T V'V = U'A - B'V.
            (U, V), (A, B) = variable.halves(self._terms), variable.halves(along)
            (left, P), (right, Q) = np.linalg.eigh(gram(U)), np.linalg.eigh(gram(V))
            T = P @ _divided(P.conj().T @ (gram(U, A) - gram(B, V)) @ Q, left, right) @ Q.conj().T
            A -= U @ T
            B += V @ T.conj().T
        else:
            # Only W T with T skew is. The nearest has W'W T + T W'W = W'D - D'W.
            overlap = self._terms.conj().T @ along
            along -= self._terms @ _divided(overlap - overlap.conj().T, self._squares, self._squares)
        return D


def _divided(matrix: Array, left: Array, right: Array) -> Array:
    sums = left[:, None] + right
    return np.divide(matrix, sums, out=np.zeros_like(matrix), where=sums > _DEAD * sums.max(initial=0))
