"""Primal-dual steps from an infeasible start: the HKM direction, with Mehrotra's predictor and corrector.

The start, the centring and the step lengths follow Toh, Todd and Tutuncu's SDPT3 (1999).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...._checks import Array
from ._cone import Definite
from ._form import ReducedForm

# Times the sizes that the data suggests: a start that is too small costs far more than a large one.
_START = 10
_SHORTEST_SHARE, _LONGEST_SHARE = 0.9, 0.99  # of the way to the boundary
_BACKTRACKS, _BACKTRACK = 12, 0.7
# Shares of the diagonal, tried until the Schur complement factorises.
_RIDGES = 0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6
_REFINEMENTS = 3
_EXTREME = 1e100  # a complementarity beyond this, or its inverse, is only rounding error
_MISSED_SHARE = 0.01  # of the residual, which a direction may miss without being refined


class Iterate:
    """X, the multipliers w and the slack Z, with what they leave of the primal and dual equations."""

    def __init__(self, form: ReducedForm, X: Definite, w: Array, Z: Definite) -> None:
        self.X, self.w, self.Z = X, w, Z
        self.residual = form.rhs - form.apply(X.flat)
        self.dual_residual = form.cost - form.adjoint(w) - Z.flat
        self.primal, self.dual = float(form.cost @ X.flat), float(form.rhs @ w)
        self.complementarity = float(X.flat @ Z.flat)
        self.infeasibility = float(np.linalg.norm(self.residual / np.maximum(np.abs(form.rhs), 1)))


class _Direction(NamedTuple):
    X: Array
    w: Array
    Z: Array


def start(form: ReducedForm) -> Iterate:
    cone = form.cone
    size, slack = _START * cone.size, _START * math.sqrt(cone.size)
    stretch = np.maximum(form.room / size, 1)
    X, Z = Definite(cone, size * cone.identity * stretch), Definite(cone, slack * cone.identity / stretch)
    return Iterate(form, X, np.zeros(len(form.rhs)), Z)


def steps(form: ReducedForm, at: Iterate, negligible: float) -> Iterator[Iterate]:
    """Each next iterate, until rounding errors allow no more. A residual of `negligible` is as good as 0."""
    space = np.empty((len(form.rhs),) * 2)
    while True:
        try:
            at = _step(form, at, _Newton(form, at, space), negligible)
        except np.linalg.LinAlgError:
            return
        in_range = 1 / _EXTREME < at.complementarity < _EXTREME
        if not (in_range and math.isfinite(at.primal + at.dual + at.infeasibility)):
            return
        yield at


def _step(form: ReducedForm, at: Iterate, newton: _Newton, negligible: float) -> Iterate:
    X, Z, cone = at.X, at.Z, form.cone
    guess = newton.direction(-X.flat, math.inf)
    primal, dual = min(X.reach(guess.X), 1), min(Z.reach(guess.Z), 1)
    left = float((X.flat + primal * guess.X) @ (Z.flat + dual * guess.Z)) / at.complementarity
    shorter = min(primal, dual)
    target = min(max(left, 0), 1) ** max(1, 3 * shorter**2) * at.complementarity / cone.size
    centring = target * Z.inverse - X.flat - cone.product(guess.X, guess.Z, Z.inverse)
    step = newton.direction(centring, max(_MISSED_SHARE * at.infeasibility, negligible))
    share = _SHORTEST_SHARE + (_LONGEST_SHARE - _SHORTEST_SHARE) * shorter
    (X, _), (Z, length) = _moved(X, step.X, share), _moved(Z, step.Z, share)
    return Iterate(form, X, at.w + length * step.w, Z)


def _moved(point: Definite, direction: Array, share: float) -> tuple[Definite, float]:
    length = min(share * point.reach(direction), 1)
    for _ in range(_BACKTRACKS):
        try:
            return Definite(point.cone, point.flat + length * direction), length
        except np.linalg.LinAlgError:
            length *= _BACKTRACK
    raise np.linalg.LinAlgError("No step stays inside the cone.")


class _Newton:
    """Solves A(dX) = residual, A*(dw) + dZ = dual residual and dX + sym(X dZ Z^-1) = centring."""

    def __init__(self, form: ReducedForm, at: Iterate, space: Array) -> None:
        self.form, self.at = form, at
        self.root = _cholesky(form.schur(at.X, at.Z), space)
        self.fixed = form.apply(self._through(at.dual_residual))

    def direction(self, centring: Array, allowed: float) -> _Direction:
        """It is refined while it misses the residual by more than is allowed."""
        form, at = self.form, self.at
        form.check_time()
        dw = self._solve(at.residual + self.fixed - form.apply(centring))
        dZ = at.dual_residual - form.adjoint(dw)
        found = _Direction(centring - self._through(dZ), dw, dZ)
        missed = at.residual - form.apply(found.X)
        for _ in range(_REFINEMENTS):
            if (before := np.linalg.norm(missed)) <= allowed:
                break
            change = form.adjoint(dw := self._solve(missed))
            better = _Direction(found.X + self._through(change), found.w + dw, found.Z - change)
            if not np.linalg.norm(missed := at.residual - form.apply(better.X)) < before:
                break
            found = better
        return found

    def _through(self, dZ: Array) -> Array:
        return self.form.cone.product(self.at.X.flat, dZ, self.at.Z.inverse)

    def _solve(self, values: Array) -> Array:
        return lapack.dpotrs(self.root, values, lower=True)[0] if len(values) else values


def _cholesky(H: Array, space: Array) -> Array:
    """The factor of H + H', made in `space`."""
    for ridge in _RIDGES:
        np.add(H, H.T, out=space).flat[:: len(H) + 1] *= 1 + ridge
        if not H.size or not lapack.dpotrf(space.T, lower=True, overwrite_a=True, clean=False)[1]:
            return space.T
    raise np.linalg.LinAlgError("The Schur complement is singular.")
