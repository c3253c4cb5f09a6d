"""The usual f: an operator, a loss on each measurement, and weights."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array, place, real_array
from ..losses import Loss
from ..losses._base import Outside, as_loss
from ..operators import Identity, Operator
from ..operators._adjoint import Adjoint, as_adjoint
from ..operators._cells import Cells
from ..operators._fused import Fused, Pair
from ._cell_function import CellFunction
from ._function import Evaluation, Function


class Objective(Function):
    """f(X) = sum of weights * loss(operator(X), observed).

    Parameters
    ----------
    operator : bmfast.operators.Operator
    observed : array
        One value for each measurement. It may be NaN where the weight is 0.
    loss : str or bmfast.losses.Loss
    weights : array or float, optional
        Non-negative multipliers of the loss: 1 / sigma^2 for the squared loss.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
    >>> round(bm.solve(bm.NuclearProblem(f, lam=1.0)).objective, 3)
    4.0
    """

    infimum = 0.0

    def __init__(
        self, operator: Operator, observed: Any, *, loss: str | Loss = "squared", weights: Any = None
    ) -> None:
        if not isinstance(operator, Operator):
            raise TypeError(f"operator must be a bmfast.operators.Operator, not {type(operator).__name__}.")
        self.operator, self.shape, self.loss = operator, operator.shape, as_loss(loss)
        self.convex, self.quadratic = self.loss.convex, self.loss.quadratic
        self.power = self.loss.floor_power
        if weights is not None:
            weights = np.full(operator.size, weights) if np.ndim(weights) == 0 else weights
            checked = real_array(weights, "weights")
            if (checked < 0).any():
                raise ValueError(f"weights{place(checked < 0)} is negative; a weight must be at least 0.")
            weights = operator.checked_measurements(checked, "weights")
            if not weights.all():
                unchecked = operator.checked_measurements(observed, "observed")
                observed = np.where(weights > 0, unchecked, 0).reshape(np.shape(observed))
        observed = operator.checked_measurements(observed, "observed", finite=True)
        self.loss.check(observed)
        if self.quadratic and isinstance(operator, Identity):
            self.strong_convexity = 1.0 if weights is None else float(weights.min())
        # Exactly one of these holds the data: in the layout's order for the fused kernels, else as given.
        self.on_cells: CellFunction | None = None
        self._data: tuple[Array, Array | None] | None = None
        if isinstance(operator, Cells) and self.loss.kernel_spec():
            arranged = None if weights is None else operator.arrange(weights)
            self.on_cells = CellFunction(operator, self.loss, operator.arrange(observed), arranged)
        else:
            self._data = observed.copy(), None if weights is None else weights.copy()

    @property
    def observed(self) -> Array:
        """The observations, as a vector."""
        return self._given()[0]

    @property
    def weights(self) -> Array | None:
        """The weights, as a vector."""
        return self._given()[1]

    def _given(self) -> tuple[Array, Array | None]:
        if self._data:
            return self._data
        assert self.on_cells
        restore, weights = self.on_cells.operator.restore, self.on_cells.weights
        return restore(self.on_cells.observed), None if weights is None else restore(weights)

    def at(self, U: Array, V: Array) -> Evaluation:
        return self.on_cells.at(U, V) if self.on_cells else Measured(self, U, V)

    def domain_distance(self) -> Function | None:
        # The first test saves a copy of the observations.
        if type(self.loss).interior is Loss.interior or self.loss.interior(self.observed) is None:
            return None
        counted = None if self.weights is None else self.weights > 0
        return Objective(self.operator, self.observed, loss=Outside(self.loss), weights=counted)

    def tail_reach(self, U: Array, V: Array) -> float:
        observed, weights = self._given()
        if (signs := self.loss.falling_side(observed)) is None:
            return 0.0
        return float((signs * self.operator.apply(U, V)).max(initial=0, where=weights is None or weights > 0))


class Measured(Evaluation):
    """An objective at a point, for any operator and loss. It keeps the measurements and their derivatives."""

    function: Objective

    def __init__(self, function: Objective, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        operator, spec = function.operator, function.loss.kernel_spec()
        self._products: Pair | None = None
        if isinstance(operator, Fused) and operator.fuses_losses and spec:
            terms = np.empty((4, operator.size))
            middle = spec, function.observed, function.weights, terms
            self._gradient, self._products = operator.fused_gradients((U, V), middle)
            self.x, values, self.first, self.second = terms
        else:
            self.x = operator.apply(U, V)
            values, self.first, self.second = map(self._weigh, function.loss.terms(self.x, function.observed))
        self.value = float(values.sum())

    def _weigh(self, terms: Array) -> Array:
        weights = self.function.weights
        return terms if weights is None else weights * np.where(weights > 0, terms, 0)

    @cached_property
    def _gradient(self) -> Adjoint:
        return as_adjoint(self.function.operator.apply_adjoint(self.first))

    def gradient_matrix(self) -> Adjoint:
        return self._gradient

    def gradients(self) -> Pair:
        self._products = self._products or super().gradients()
        return self._products

    def hessian_vector(self, A: Array, B: Array) -> Pair:
        operator = self.function.operator
        if isinstance(operator, Fused):
            return operator.fused_hessian_vector((self.U, self.V), (A, B), self._gradient, self.second)
        return super().hessian_vector(A, B)

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        operator = self.function.operator
        return as_adjoint(operator.apply_adjoint(self.second * operator.apply(L, R)))

    def curvature(self, L: Array, R: Array) -> float:
        return float(self.second @ self.function.operator.apply(L, R) ** 2)

    def support(self, share: float) -> float:
        f = self.function
        if share == 1:
            return self.value
        return self.value - float(self._weigh(f.loss.dual_excess(self.x, f.observed, share)).sum())
