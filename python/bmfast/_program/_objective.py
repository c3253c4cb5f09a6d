"""The usual f: an operator, a loss on each measurement, and weights. A loss with a kink has a stand-in."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array, holds_complex, is_built_in, place
from ..losses import Loss
from ..losses._base import Outside, as_loss
from ..operators import Identity, Operator
from ..operators._adjoint import Adjoint, as_adjoint
from ..operators._base import checked_operator
from ..operators._cells import Cells
from ..operators._fused import Fused, Pair
from ..operators._gram import Gram
from ..operators._precisions import Precisions, checked_precision, lossless_type
from ..operators._quantised import QuantisedNormal
from ..operators._real_parts import RealParts, for_loss
from ._cell_function import CellFunction
from ._complex import EmbeddedEvaluation
from ._dense_squares import DenseSquares
from ._function import Evaluation, Facts, Function
from ._preconditioners import Whitening

_FIRST_WIDTH = 0.3  # of the observations' typical spread, within which a kink is rounded
_SHRINK = 0.6  # of that width from stage to stage; tuned on sensing and robust PCA problems
# A user's loss is checked over steps of this share of the data's size. Its slopes may be off by the second.
_CHECK_STEP, _SLOPE_ERROR = 1e-4, 1e-2


class Objective(Function):
    """f(X) = sum of weights * loss(operator(X), observed).

    Parameters
    ----------
    operator : bmfast.operators.Operator
    observed : array
        One value for each measurement. It may be NaN where the weight is 0. If it or the operator is complex,
        then so is X. Complex measurements need the squared loss, and real ones take any.
    loss : str or bmfast.losses.Loss
    weights : array or float, optional
        Non-negative multipliers of the loss: 1 / sigma^2 for the squared loss.
    dtype : np.float64, np.float32, np.complex128 or np.complex64
        The precision of `problem.at`, and so of other libraries' optimisers. `solve` and `certify` judge
        every point in float64, on the numbers that you gave. A complex type always makes X complex.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
    >>> round(bm.solve(bm.NuclearProblem(f, lam=1.0)).objective, 3)
    4.0
    """

    def __init__(
        self,
        operator: Operator,
        observed: Any,
        *,
        loss: str | Loss = "squared",
        weights: Any = None,
        dtype: Any = "float64",
    ) -> None:
        operator = checked_operator(operator, observed)
        self.loss, self._dtype = as_loss(loss), checked_precision(dtype)
        is_complex = operator.is_complex or np.dtype(dtype).kind == "c" or holds_complex(observed)
        parts = operator if isinstance(operator, RealParts) else None
        if is_complex and not parts:
            observed, weights = _checked_data(operator, observed, weights, np.complex128)
            operator = parts = for_loss(RealParts(operator), observed, is_squared=self.loss.quadratic)
            observed = operator.parted(observed)
            weights = None if weights is None else operator.repeated(weights)
        else:
            observed, weights = _checked_data(operator, observed, weights, self._dtype)
        self.loss.check(observed)
        self.operator, self.shape, self._real_parts = operator, operator.shape, parts
        self.fused = operator if isinstance(operator, Fused) else None
        self.real_terms = self._real_terms(observed, weights)
        cells = operator if isinstance(operator, Cells) else None
        whole = self.loss.quadratic and isinstance(parts.given if parts else operator, Identity)
        grams = operator.grams() if self.loss.quadratic else None
        least_gain = grams[0].least * grams[1].least if grams else float(whole)
        fuses = bool(cells or (self.fused and self.fused.fuses_losses))
        self.facts = Facts(
            convex=self.loss.convex,
            quadratic=self.loss.quadratic,
            infimum=0.0,
            strong_convexity=least_gain and least_gain * (1.0 if weights is None else float(weights.min())),
            power=self.loss.floor_power,
            threaded=fuses or any(term.facts.threaded for term in self.real_terms),
            dtype=self._dtype,
            is_complex=is_complex,
            needs_hermitian=bool(parts and not (parts.is_real or parts.split.any())),
        )
        # The fused kernels on cells take the data in their layout's order.
        self._cells = cells if self.loss.kernel_spec() else None
        own = self._cells.arrange if self._cells else np.copy
        self._observed = Precisions(own(observed), "observed")
        self._weights = None if weights is None else Precisions(own(weights), "weights")
        self._cell_kind = DenseSquares if whole else CellFunction
        self._cell_functions: dict[type, CellFunction] = {}
        self.held(self._dtype)  # refuses data outside its range

    def _real_terms(self, observed: Array, weights: Array | None) -> list[Objective]:
        """For a complex X, one for each part of its measurements, if a real operator takes those."""
        if not (self._real_parts and (form := self._real_parts.form)):
            return []
        count = form.operator.size
        shared = None if weights is None else weights[:count]
        self._observed_are_real = not observed[count:].any()
        return [
            Objective(form.operator, part, loss=self.loss, weights=shared, dtype=self._dtype)
            for part in np.split(observed, 2 if len(observed) > count else 1)
        ]

    def scaled(self, weight: float) -> Function:
        weights = weight if self.weights is None else weight * self.weights
        return Objective(self.operator, self.observed, loss=self.loss, weights=weights, dtype=self._dtype)

    def as_complex(self) -> Function:
        if self.facts.is_complex:
            return self
        dtype = np.result_type(self._dtype, np.complex64)
        return Objective(self.operator, self.observed, loss=self.loss, weights=self.weights, dtype=dtype)

    def held(self, dtype: Any) -> tuple[Array, Array | None]:
        """The observations and the weights, in the order in which they are kept."""
        return self._observed.of(dtype), None if self._weights is None else self._weights.of(dtype)

    @property
    def observed(self) -> Array:
        """The observations, as a vector."""
        return self._as_given(self._observed)

    @property
    def weights(self) -> Array | None:
        """The weights, as a vector."""
        return None if self._weights is None else self._as_given(self._weights)

    def _as_given(self, data: Precisions) -> Array:
        return self._cells.restore(data.of(np.float64)) if self._cells else data.of(np.float64)

    @property
    def on_cells(self) -> CellFunction | None:
        return self._on_cells(np.float64)

    def _on_cells(self, dtype: type) -> CellFunction | None:
        if self._cells and dtype not in self._cell_functions:
            self._cell_functions[dtype] = self._cell_kind(self._cells, self.loss, *self.held(dtype))
        return self._cell_functions.get(dtype)

    def at(self, U: Array, V: Array) -> Evaluation:
        """In the precision of the factors."""
        if self.real_terms and (operator := self._real_parts):
            hermitian = U is V and self._observed_are_real and operator.is_hermitian
            return EmbeddedEvaluation(self, operator, self.real_terms, U, V, hermitian=hermitian)
        cells = self._on_cells(U.dtype.type)
        return cells.at(U, V) if cells else Measured(self, U, V)

    def stand_in(self) -> Function:
        if not self.loss.rounded(1.0):
            return self
        y = self.observed if self.weights is None else self.observed[self.weights > 0]
        sizes = np.abs(y[y != 0])
        spread = (np.median(np.abs(y - np.median(y))) or np.median(sizes)) if sizes.size else 1.0
        return Smoothed(self, _FIRST_WIDTH * float(spread), 0.0)

    def approximate_hessian(self, symmetric: bool) -> QuantisedNormal | None:
        if not (self.fused and self.facts.quadratic):
            return None
        origin = Measured(self, *(np.zeros((side, 0)) for side in self.shape))
        return self.fused.approximate_normal(origin.second, symmetric)

    def domain_distance(self) -> Function | None:
        # The first test saves a copy of the observations.
        if type(self.loss).interior is Loss.interior or self.loss.interior(self.observed) is None:
            return None
        counted = None if self.weights is None else self.weights > 0
        return Objective(self.operator, self.observed, loss=Outside(self.loss), weights=counted)

    def hessian_grams(self) -> tuple[Gram, Gram] | None:
        grams = self.operator.grams() if self.facts.quadratic else None
        if not (grams and grams[0].exact and grams[1].exact):
            return None
        if (weights := self.weights) is None:
            return grams
        return (grams[0].scaled(weights[0]), grams[1]) if 0 < weights.min() == weights.max() else None

    def count_measurements(self, symmetric: bool) -> float:
        counted = np.ones(self.operator.size, bool) if self.weights is None else self.weights > 0
        return self.operator.count_distinct(counted, symmetric)

    def tail_reach(self, U: Array, V: Array) -> float:
        observed, weights = self.observed, self.weights
        if (signs := self.loss.falling_side(observed)) is None:
            return 0.0
        return float((signs * self.operator.apply(U, V)).max(initial=0, where=weights is None or weights > 0))


def _checked_data(operator: Operator, observed: Any, weights: Any, dtype: type) -> tuple[Array, Array | None]:
    """Both as vectors. Nothing is rounded here, because proofs need the user's own numbers."""

    def checked(values: Any, name: str, kind: type, *, finite: bool = True) -> Array:
        kind = lossless_type(values) if dtype is np.float32 else kind
        return operator.checked_measurements(values, name, finite=finite, dtype=kind)

    if weights is None:
        return checked(observed, "observed", dtype), None
    given = np.full(operator.size, weights) if np.ndim(weights) == 0 else weights
    weights = checked(given, "weights", np.float64)
    if (weights < 0).any():
        where = place(np.reshape(weights < 0, np.shape(given)))
        raise ValueError(f"weights{where} is negative; a weight must be at least 0.")
    if not weights.all():
        unchecked = checked(observed, "observed", dtype, finite=False)
        observed = np.where(weights > 0, unchecked, 0).reshape(np.shape(observed))
    return checked(observed, "observed", dtype), weights


class Measured(Evaluation):
    """An objective at a point, for any operator and loss. It keeps the measurements and their derivatives."""

    function: Objective

    def __init__(self, function: Objective, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        operator, spec = function.operator, function.loss.kernel_spec()
        self._observed, self._weights = function.held(U.real.dtype)
        self._products: Pair | None = None
        # At X = 0 there is nothing to measure, and often only the value is wanted.
        is_zero = not (U.any() and V.any())
        if function.fused and function.fused.fuses_losses and spec and not is_zero:
            terms = np.empty((4, operator.size), U.dtype)
            middle = spec, self._observed, self._weights, terms
            self._gradient, self._products = function.fused.fused_gradients((U, V), middle)
            self.x, values, self.first, self.second = terms
        else:
            self.x = np.zeros(operator.size, U.dtype) if is_zero and function.fused else operator.apply(U, V)
            values, self.first, self.second = map(self._weigh, function.loss.terms(self.x, self._observed))
        self.value = float(values.sum(dtype=float))

    def _weigh(self, terms: Array) -> Array:
        terms, weights = np.asarray(terms, self._observed.dtype), self._weights
        return terms if weights is None else weights * np.where(weights > 0, terms, 0)

    def residuals(self) -> Array:
        residuals = self.x - self._observed
        counted = residuals if self._weights is None else np.where(self._weights > 0, residuals, 0)
        return self.function.operator.as_stated(counted)

    @cached_property
    def _gradient(self) -> Adjoint:
        return as_adjoint(self.function.operator.apply_adjoint(self.first))

    def gradient_matrix(self) -> Adjoint:
        return self._gradient

    def check_gradient(self, harmless: float) -> None:
        """A convex loss is nowhere below its tangents. Every bound rests on that."""
        loss, x, y = self.function.loss, self.x, self._observed
        if is_built_in(loss) or not loss.convex:
            return
        step = _CHECK_STEP * (float(np.mean(np.abs(x) + np.abs(y))) or 1.0)
        with np.errstate(all="ignore"):
            values = loss.value(x, y)
            rises = [self._weigh(loss.value(x + way * step, y) - values) for way in (1, -1)]
        below = np.fmax(np.fmax(step * self.first - rises[0], -step * self.first - rises[1]), 0)
        if below.sum() > max(_CHECK_STEP * harmless, _SLOPE_ERROR * step * np.abs(self.first).sum()):
            k = below.argmax()
            raise ValueError(
                f"The loss {type(loss).__name__} falls below its tangent at x = {x[k]:.6g}, y = {y[k]:.6g}."
                " Correct its first derivative, or set convex = False. bmfast.check_derivatives tests it."
            )

    def gradients(self) -> Pair:
        self._products = self._products or super().gradients()
        return self._products

    def hessian_vector(self, A: Array, B: Array) -> Pair:
        if fused := self.function.fused:
            return fused.fused_hessian_vector((self.U, self.V), (A, B), self._gradient, self.second)
        return super().hessian_vector(A, B)

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        operator = self.function.operator
        return as_adjoint(operator.apply_adjoint(self.second * operator.apply(L, R)))

    def curvature(self, L: Array, R: Array) -> float:
        return float(self.second @ self.function.operator.apply(L, R) ** 2)

    def radial_curvature(self) -> float:
        return float(self.second @ self.x**2)

    def diagonal(self) -> Pair:
        if not (whitening := self.whitening()):
            return super().diagonal()
        left, right = (form.diagonal().real for form in whitening.forms(self.U, self.V))
        return np.outer(whitening.left.diagonal(), right), np.outer(whitening.right.diagonal(), left)

    def whitening(self) -> Whitening | None:
        grams = self.function.operator.rough_grams()
        return grams and Whitening(*grams, self.mean_curvature())

    def mean_curvature(self) -> float:
        """Where the loss has none, a secant's stands in."""
        curvature = float(np.abs(self.second).mean())
        return curvature or float(self.first @ self.first) / (2 * self.value * len(self.x) or 1.0)

    def support(self, share: float) -> float:
        f = self.function
        if f.facts.quadratic or share == 1:
            return self.value * share * (2 - share)
        return self.value - float(self._weigh(f.loss.dual_excess(self.x, self._observed, share)).sum())


class Smoothed(Function):
    """A smooth stand-in for an objective whose loss is a multiple of the absolute residual.

    For a residual t, |t| is the maximum of z t over |z| <= 1. Taking width (z - center)^2 / 2 off z t makes
    that maximum a Huber loss of t + width * center. Between rounds the center moves to the last z and the
    width shrinks. Each z is feasible for the dual of the unsmoothed problem, so every bound is one on that.
    """

    facts = Facts(convex=True, infimum=0.0)

    def __init__(self, kinked: Objective, width: float, center: Array | float) -> None:
        self.kinked, self.shape, self.width, self.center = kinked, kinked.shape, width, center
        slope = float(kinked.loss.value(np.ones(1), np.zeros(1))[0])
        self.weights = slope * (1.0 if kinked.weights is None else kinked.weights)
        rounded, shifted = kinked.loss.rounded(width), kinked.observed - width * center
        assert rounded
        self.smooth = Objective(kinked.operator, shifted, loss=rounded, weights=kinked.weights)
        self.on_cells = self.smooth.on_cells

    def at(self, U: Array, V: Array) -> Evaluation:
        return _SmoothedEvaluation(self, U, V)


class _SmoothedEvaluation(Evaluation):
    function: Smoothed
    is_smoothed = True

    def __init__(self, function: Smoothed, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.smooth = function.smooth.at(U, V)
        self.value = self.smooth.value

    def gradient_matrix(self) -> Adjoint:
        return self.smooth.gradient_matrix()

    def residuals(self) -> Array:
        return self.function.kinked.at(self.U, self.V).residuals()

    def gradients(self) -> tuple[Array, Array]:
        return self.smooth.gradients()

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return self.smooth.hessian_vector(A, B)

    def curvature(self, L: Array, R: Array) -> float:
        return self.smooth.curvature(L, R)

    def diagonal(self) -> tuple[Array, Array]:
        return self.smooth.diagonal()

    def whitening(self) -> Whitening | None:
        return self.smooth.whitening()

    @cached_property
    def dual(self) -> tuple[Array, float, float]:
        """z, and the weighted sums of |t| and of z t."""
        f = self.function
        t = f.kinked.operator.apply(self.U, self.V) - f.kinked.observed
        z = np.clip(t / f.width + f.center, -1, 1)
        return z, float(np.sum(f.weights * np.abs(t))), float(np.sum(f.weights * z * t))

    @property
    def exact(self) -> float:
        return self.dual[1]

    def support(self, share: float) -> float:
        return share * self.dual[2]

    def sharper(self) -> Smoothed:
        return Smoothed(self.function.kinked, _SHRINK * self.function.width, self.dual[0])
