"""Exact alternating steps for least squares on a design matrix.

With the Hessian H[K] = L K R, each side's step is a Sylvester equation, which is diagonal in the eigenbases
of L and of the other factor's Gram matrix. So a round passes over the samples only once, at its start.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._program import Program
from .._program._factors import ROUNDING, balancing, inner, triangular_root
from ._base import Goal, Outcome, Solver, Stall, momentum
from ._lbfgs import LBFGS

_PATIENCE = 20
_LEAST_SPARES = 8
_GAP_MARGIN = 0.85  # of the aim. Sweeps go on to this gap, since they cost less than another round does
_MOST_ENTRIES = 2**25  # of X, which a round forms


def regresses(program: Program) -> bool:
    rows, cols = program.f.shape
    variable = program.variable
    plain = variable.separates and variable.is_plain and not variable.extra_columns
    return (
        plain and not program.constraints and rows * cols <= _MOST_ENTRIES and bool(program.f.hessian_grams())
    )


@dataclass(frozen=True, kw_only=True)
class Regressions(Solver):
    takes_spares = True
    needs_falling_lam = False

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        grams, lam = program.f.hessian_grams(), program.lam
        assert grams
        (left, right), start = grams, program.evaluate(factor)[0]
        U, V = left.coordinates(start.U), right.coordinates(start.V)
        G = left.coordinates(right.coordinates(start.gradient_matrix().toarray().conj().T).conj().T)
        curvatures, X0 = np.outer(left.values, right.values), U @ V.conj().T
        target, stall = curvatures * X0 - G, Stall(_PATIENCE)
        before, streak, previous = V, 0, math.inf
        for sweep in itertools.count(1):
            ahead = V + momentum(streak) * (V - before)
            U, turn, decrement = _regress(U, ahead, target, left.values, right.values, lam)
            before, ahead = V @ turn, ahead @ turn
            V, turn, more = _regress(ahead, U, target.conj().T, right.values, left.values, lam)
            U, before = U @ turn, before @ turn
            overshot = inner(ahead @ turn - V, V - before) > 0  # near the end, values differ only by rounding
            Tu, Tv, sizes = balancing(triangular_root(U), triangular_root(V))
            U, V, before = U @ Tu, V @ Tv, before @ Tv
            step = U @ V.conj().T - X0
            value = start.value + inner(G + curvatures * step / 2, step) + lam * float(sizes.sum())
            accuracy = goal.measure(decrement + more, value)
            streak, previous = 0 if overshot or value >= previous else streak + 1, value
            stall.record(value, accuracy, ROUNDING * start.value)
            if stall or not sizes.size or goal.ends(math.inf, value, sweep):
                break
            if accuracy <= goal.accuracy and (
                not (lam and goal.gap)
                or _gap(U, V, sizes, G + curvatures * step, lam) <= _GAP_MARGIN * goal.gap * value
            ):
                break
        factor = np.vstack([left.combination(U), right.combination(V)])
        return Outcome(factor, accuracy, sweep, stalled=bool(stall))

    def with_spares(self, program: Program, rank: int, found: int, block: int) -> int:
        """Columns cost little here, and each further round costs passes over the samples."""
        return 2 * found + _LEAST_SPARES if found else 0

    def fallback(self, program: Program) -> Solver | None:
        """The Gram matrices may have lost a direction that the samples still show."""
        return LBFGS()


def _gap(U: Array, V: Array, sizes: Array, G: Array, lam: float) -> float:
    """The absolute gap that a proof would give, if no direction of descent lies outside a balanced factor."""
    GV = G @ V
    largest = math.sqrt(np.linalg.eigvalsh(GV.conj().T @ GV / np.sqrt(np.outer(sizes, sizes)))[-1])
    return inner(U, GV) + max(largest, lam) * float(sizes.sum())


def _regress(
    U: Array, V: Array, target: Array, own: Array, other: Array, lam: float
) -> tuple[Array, Array, float]:
    """The best U for V times a turn, that turn, and the step's decrement."""
    sizes, turn = np.linalg.eigh(V.conj().T @ (other[:, None] * V))
    U, V = U @ turn, V @ turn
    curvatures = np.outer(own, np.maximum(sizes, 0)) + lam
    best = np.divide(target @ V, curvatures, out=np.zeros_like(U), where=curvatures > 0)
    return best, turn, inner(best - U, curvatures * (best - U))
