"""A user's own f, given as functions of a dense matrix."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._checks import Array, holds_complex, matrix_shape, real_array
from .._memory import require_memory
from ..operators._adjoint import Adjoint, Stored
from ..operators._real_parts import real_within_rounding
from ._factors import gaussian, inner
from ._function import Evaluation, Facts, Function

_DIFFERENCE_STEP = 6e-6  # the cube root of the rounding unit, which is best for a central difference
# Of X's size. Curvature hides a small error from a long step, and rounding hides it from a short one.
_CHECK_STEPS = 1e-3, 1e-5, 1e-7
_CHECK_DIRECTIONS = 2  # random ones, besides that of X itself


class CustomObjective(Function):
    """Any smooth f of a dense matrix X.

    Parameters
    ----------
    shape : (int, int)
    value : callable
        `value(X)` is f(X), or inf or NaN outside f's domain. X is read-only.
    gradient : callable
        `gradient(X)` is a matrix of X's shape. For a PSD problem it need not be symmetric. Before any proof,
        it is checked against the values along a few directions.
    hessian_vector : callable, optional
        `hessian_vector(X, K)` is the Hessian at X applied to K. By default, a difference of gradients.
    infimum : float
        Your promise that f is never below this. It makes a certificate quicker and surer.
    convex : bool
        Your promise that f is convex. If false, nothing is certified.
    dtype : float or complex, optional
        That of X. By default it is complex if the gradient at the identity is. A complex gradient holds the
        derivatives in X's real parts, plus i times those in its imaginary parts.

    Examples
    --------
    >>> import numpy as np, bmfast as bm
    >>> Y = np.diag([3.0, 2.0])
    >>> f = bm.CustomObjective((2, 2), lambda X: np.sum((X - Y) ** 2) / 2, lambda X: X - Y, infimum=0.0)
    >>> fit = bm.solve(bm.NuclearProblem(f, lam=1.0))
    >>> round(fit.objective, 3), fit.certified
    (4.0, True)
    """

    def __init__(
        self,
        shape: tuple[int, int],
        value: Callable[[Array], float],
        gradient: Callable[[Array], Any],
        *,
        hessian_vector: Callable[[Array, Array], Any] | None = None,
        infimum: float = -math.inf,
        convex: bool = True,
        dtype: Any = None,
    ) -> None:
        self.shape = matrix_shape(shape)
        given = {"value": value, "gradient": gradient, "hessian_vector": hessian_vector or gradient}
        for name, function in given.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}.")
        if not (isinstance(infimum, numbers.Real) and float(infimum) < math.inf):
            raise ValueError(f"infimum must be a finite number or -inf, not {infimum!r}.")
        rows, cols = self.shape
        require_memory(40 * rows * cols, f"A custom objective on a dense {rows:,} x {cols:,} matrix")
        if dtype not in (None, float, complex, np.float64, np.complex128):
            raise ValueError(f"dtype must be float or complex, not {dtype!r}.")
        is_complex = (
            np.dtype(dtype).kind == "c" if dtype else _has_complex_gradient(self.shape, value, gradient)
        )
        kind = complex if is_complex else float
        self._callables: _Callables = _Callables(self.shape, kind, value, gradient, hessian_vector)
        self.facts = Facts(convex=bool(convex), infimum=float(infimum), is_complex=is_complex)

    def at(self, U: Array, V: Array) -> Evaluation:
        return CustomEvaluation(self, self._callables, U, V)


def _has_complex_gradient(
    shape: tuple[int, int], value: Callable[..., Any], gradient: Callable[..., Any]
) -> bool:
    """The identity may be outside f's domain, and any fault in the functions shows when they are used."""
    X = _read_only(np.eye(*shape))
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        return bool(np.isfinite(value(X))) and holds_complex(gradient(X))
    return False


@dataclass(frozen=True)
class _Callables:
    """The user's functions, with their results checked."""

    shape: tuple[int, int]
    dtype: type
    value: Callable[[Array], float]
    gradient: Callable[[Array], Any]
    hessian_vector: Callable[[Array, Array], Any] | None

    def product(self, U: Array, V: Array) -> Array:
        return (U @ V.conj().T).astype(self.dtype, copy=False)

    def value_at(self, X: Array) -> float:
        if not np.isfinite(X).all():  # a trial step that overflowed
            return math.inf
        result = real_array(self.value(_read_only(X)), "value(X)", finite=False, dtype=self.dtype)
        if result.size != 1:
            raise ValueError(f"value(X) must be one number, not an array of shape {result.shape}.")
        if np.isnan(result).any():
            return math.inf
        return real_within_rounding(result, "value(X)", "f is minimised").item()

    def gradient_at(self, X: Array) -> Array:
        return self._matrix(self.gradient(_read_only(X)), "gradient(X)")

    def _matrix(self, result: Any, name: str) -> Array:
        if self.dtype is float and holds_complex(result):
            raise TypeError(f"{name} is complex, but X is real. For a complex X, pass dtype=complex.")
        matrix = real_array(result, name, finite=False, dtype=self.dtype)
        if matrix.shape != self.shape:
            raise ValueError(f"{name} must have shape {self.shape}, not {matrix.shape}.")
        return matrix.copy()  # the user's function may reuse its array

    def hessian_at(self, X: Array, K: Array) -> Adjoint:
        if self.hessian_vector:
            return Stored(self._matrix(self.hessian_vector(_read_only(X), K), "hessian_vector(X, K)"))
        if not K.any():
            return Stored(K)
        step = _DIFFERENCE_STEP * (np.linalg.norm(X) or 1.0) / np.linalg.norm(K)
        for _ in range(10):
            ends = [t for t in (step, -step) if self.value_at(X + t * K) < math.inf]
            if ends:  # one-sided at the edge of the domain
                near, far = [*ends, 0.0][:2]
                return Stored((self.gradient_at(X + near * K) - self.gradient_at(X + far * K)) / (near - far))
            step /= 16
        return Stored(0 * K)


class CustomEvaluation(Evaluation):
    function: CustomObjective

    def __init__(self, function: CustomObjective, callables: _Callables, U: Array, V: Array) -> None:
        self.function, self.callables, self.U, self.V = function, callables, U, V
        self.X = callables.product(U, V)
        self.value = callables.value_at(self.X)
        infimum = function.facts.infimum
        if self.value < infimum - 1e-9 * abs(infimum) and self._is_clearly_below(infimum):
            raise ValueError(f"f took the value {self.value:g}, below its declared infimum of {infimum:g}.")

    def _is_clearly_below(self, infimum: float) -> bool:
        """An infimum of 0 has no size of its own, so rounding is judged against f at 0 and at 2 X."""
        sizes = [abs(self.callables.value_at(share * self.X)) for share in (0, 2)]
        return infimum - self.value > 1e-9 * max(filter(math.isfinite, sizes), default=0.0)

    @cached_property
    def _gradient(self) -> Adjoint:
        G = self.callables.gradient_at(self.X)
        if math.isfinite(self.value) and np.isnan(G).any():
            real_array(G, "Where value(X) is finite, gradient(X)", dtype=G.dtype)
        return Stored(G)

    def gradient_matrix(self) -> Adjoint:
        return self._gradient

    def check_gradient(self, harmless: float) -> None:
        """A convex f is nowhere below its tangent plane. Every bound rests on that."""
        if not self.function.facts.convex:
            return
        for move, step in itertools.product(self._moves(), _CHECK_STEPS):
            claimed, found = self._slopes(move, step)
            if not claimed - found > harmless:
                continue
            # A wrong gradient misses by the same slope at every step, and rounding errors do not.
            misses = [
                np.subtract(*self._slopes(move, share * step)) / (claimed - found) for share in (0.3, 3)
            ]
            if all(2 / 3 < miss < 3 / 2 for miss in misses):
                raise ValueError(
                    "gradient(X) does not match value(X): along one direction it gives the slope "
                    f"{claimed:.6g}, but the values change at the rate {found:.6g}. Correct it, or pass "
                    "convex=False if f is not convex. bmfast.check_derivatives(f) tests it."
                )

    def _moves(self) -> Iterator[Callable[[float], Array]]:
        """Paths from X, whose speed is about its size. They keep a PSD matrix so, since f may need that."""
        U, V, rng = self.U, self.V, np.random.default_rng(0)
        size = float(np.linalg.norm(self.X)) or 1.0

        def random_pair(width: int) -> tuple[Array, Array]:
            A = gaussian(rng, (len(U), width), U)
            return A, A if U is V else gaussian(rng, (len(V), width), V)

        def moved(A: Array, B: Array, t: float) -> Array:
            return (U + t * A) @ (V + t * B).conj().T

        def widened(K: Array, t: float) -> Array:
            return self.X + t * size / np.linalg.norm(K) * K

        for sign in (1, -1):
            yield partial(moved, sign * U, sign * V)
        for _ in range(_CHECK_DIRECTIONS):
            A, B = (
                each * np.linalg.norm(U) / (np.linalg.norm(each) or 1) for each in random_pair(U.shape[1])
            )
            left, right = random_pair(1)
            for sign in (1, -1):
                yield partial(moved, sign * A, sign * B)
                if sign > 0 or U is not V:
                    yield partial(widened, sign * left @ right.conj().T)

    def _slopes(self, move: Callable[[float], Array], step: float) -> tuple[float, float]:
        """By the gradient and by the values. A value that does not change at all may only be rounded."""
        Y = move(step)
        change = self.callables.value_at(Y) - self.value
        return inner(self._gradient.toarray(), Y - self.X) / step, change / step if change else math.inf

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        return self.callables.hessian_at(self.X, self.callables.product(L, R))


def _read_only(X: Array) -> Array:
    X.flags.writeable = False
    return X
