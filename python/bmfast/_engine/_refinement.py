"""Iterative refinement, for a quadratic f whose Hessian H is much cheaper to apply to a few digits.

The solver then works on the model f(X0) + <G0, X - X0> + <X - X0, H[X - X0]> / 2, whose value and gradient at
the last reviewed point X0 are exact. Its error shrinks with the steps, so each round gains about four digits.
Reviews and proofs see only f itself. Once the model fails a check against f, the solver goes on without it.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._checks import Array
from .._program import Point, Program
from .._program._factors import ROUNDING, inner
from .._program._function import Evaluation, Function
from ..operators._adjoint import Adjoint, Stored
from ..operators._quantised import QuantisedNormal
from ..solvers._base import Goal, Outcome, Solver

# The model resolves these shares of the gradient and of the value at its centre, so a round aims no lower.
_GRADIENT_SHARE, _VALUE_SHARE = 1e-4, 1e-5
_MOST_ERROR = 0.1  # in the gradient after a round, as a share of the gradient before it
_COARSENESS = 1e6  # roughly float32's rounding error, over what solvers allow for in float64
_UNSEEN = 1e-9  # of a matrix's largest entry: float32 cannot see a smaller change


class Refinement:
    """For any other f, and with constraints, it changes nothing."""

    def __init__(self, program: Program) -> None:
        self._f, symmetric = program.f, program.variable.symmetric
        self._hessian = None if program.is_constrained else program.f.approximate_hessian(symmetric)
        self._model: _Model | None = None

    def centre_on(self, point: Point) -> None:
        """Take a point of f itself as X0."""
        self._model = (
            _Model(point.evaluation, self._hessian) if self._hessian and point.program.f is self._f else None
        )

    def modelled(self, point: Point) -> Point:
        """The model's point at the same factor, if there is a model."""
        return point.program.changed(f=self._model).at(point.factor) if self._model else point

    def improve(self, solver: Solver, program: Program, factor: Array, goal: Goal) -> Outcome:
        if self._hessian and not self._model:
            self.centre_on(program.at(factor))
        if not (self._model and program.f is self._f):
            return solver.improve(program, factor, goal)
        modelled, least = program.changed(f=self._model), program.least_value
        start = modelled.at(factor)
        decrement = _decrement(start, start.gradient)
        within_reach = replace(
            goal,
            accuracy=max(goal.accuracy, _GRADIENT_SHARE * goal.measure(decrement, start.value)),
            enough=max(goal.enough, least + _VALUE_SHARE * (self._model.centre.value - least)),
        )
        outcome = solver.improve(modelled, factor, within_reach)
        point = program.at_canonical(outcome.factor) if program.variable.is_finite(outcome.factor) else None
        if point is None or not point.value <= start.value + ROUNDING * start.magnitude:
            self._hessian = self._model = None
            return solver.improve(program, factor, goal)
        error = _decrement(point, point.gradient - self.modelled(point).gradient)
        if outcome.stalled or error > _MOST_ERROR**2 * decrement:
            self._hessian = self._model = None
        accuracy = max(outcome.accuracy, goal.measure(error, point.value))
        return replace(outcome, accuracy=accuracy, stalled=False, point=point)


def _decrement(point: Point, gradient: Array) -> float:
    return inner(gradient, point.preconditioner()(gradient))


class _Model(Function):
    def __init__(self, centre: Evaluation, hessian: QuantisedNormal) -> None:
        self.centre, self.hessian = centre, hessian
        self.shape, self.facts = centre.function.shape, centre.function.facts
        self.X0 = centre.U @ centre.V.T
        self._last = np.zeros(self.shape), 0.0, np.zeros(self.shape)

    @cached_property
    def G0(self) -> Array:
        return self.centre.gradient_matrix().toarray()

    def at(self, U: Array, V: Array) -> Evaluation:
        return _Evaluation(self, U, V)

    def form_and_product(self, K: Array) -> tuple[float, Array]:
        """<K, H[K]> and H[K]. Where a round starts or ends, K is a multiple of the last: no pass."""
        last, form, product = self._last
        largest = np.abs(last).argmax()
        ratio = float(K.flat[largest] / last.flat[largest]) if last.flat[largest] else 0.0
        if not np.abs(K - ratio * last).max() <= _UNSEEN * abs(K.flat[largest]):
            ratio, (form, product) = 1.0, self.hessian.form_and_product(K)
            self._last = K, form, product
        return ratio * ratio * form, ratio * product


class _Evaluation(Evaluation):
    function: _Model

    def __init__(self, model: _Model, U: Array, V: Array) -> None:
        self.function, self.U, self.V = model, U, V
        step = U @ V.T - model.X0
        self._form, self._change = model.form_and_product(step)
        self.value = model.centre.value + inner(model.G0, step) + self._form / 2
        self._gradient = Stored(model.G0 + self._change)

    @property
    def cancelled(self) -> float:
        return _COARSENESS * abs(self._form)

    def gradient_matrix(self) -> Adjoint:
        return self._gradient

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        return Stored(self.function.form_and_product(L @ R.T)[1])

    def curvature(self, L: Array, R: Array) -> float:
        return self.function.form_and_product(L @ R.T)[0]

    def radial_curvature(self) -> float:
        model = self.function
        return model.centre.radial_curvature() + 2 * inner(model.X0, self._change) + self._form
