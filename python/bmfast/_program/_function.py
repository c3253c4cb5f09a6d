"""A program's smooth term f, and sums of such terms. G is the gradient of f, and H its Hessian."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._checks import Array, positive
from ..operators import Operator
from ..operators._adjoint import Adjoint, Combination, Symmetric
from ..operators._gram import Gram
from ..operators._quantised import QuantisedNormal
from ._factors import inner
from ._preconditioners import Preconditioner, Whitening, WhiteningPool, typical_slack


@dataclass(frozen=True)
class Facts:
    """What is known about an f. The bounds rest on it, so none of it may be sampled or guessed."""

    convex: bool = False
    quadratic: bool = False
    infimum: float = -math.inf
    # An alpha with <K, H[K]> >= alpha |K|^2 for every X and K.
    strong_convexity: float = 0.0
    # Near an exact fit, f falls as this power of the residuals, or more slowly. It sets a gap's floor.
    power: float = 2.0
    # Whether `Evaluation.dual_value` tends to the optimum without a penalty or a trace bound.
    has_dual: bool = False
    # Whether kernels with their own threads evaluate it, so that BLAS's threads would only be in their way.
    threaded: bool = False
    # The precision in which users evaluate f. The loop and the proofs pass float64 factors whatever it is.
    dtype: type[np.floating] = np.float64
    # Whether X is complex. Then ' conjugates, and <G, X> is Re tr(G' X).
    is_complex: bool = False
    # Whether f has a meaning only for a Hermitian X, at which its measurements are real.
    needs_hermitian: bool = False

    def __add__(self, other: Facts) -> Facts:
        convex = self.convex and other.convex
        return Facts(
            convex=convex,
            quadratic=self.quadratic and other.quadratic,
            infimum=self.infimum + other.infimum,
            strong_convexity=self.strong_convexity + other.strong_convexity if convex else 0.0,
            power=max(self.power, other.power),
            threaded=self.threaded or other.threaded,
            dtype=self.dtype if self.dtype is other.dtype else np.float64,
            is_complex=self.is_complex or other.is_complex,
            needs_hermitian=self.needs_hermitian or other.needs_hermitian,
        )

    def scaled(self, weight: float) -> Facts:
        """Those of a positive multiple of f."""
        return replace(
            self,
            infimum=weight * self.infimum,
            strong_convexity=weight * self.strong_convexity,
            has_dual=False,
        )


class Function(ABC):
    """A smooth function of an n x m matrix, evaluated on factors."""

    shape: tuple[int, int]
    facts = Facts()
    # The same function as a `CellFunction`, if it is one. The alternating solver works on that.
    on_cells: Any = None
    # C, as an array, a sparse matrix or a `LowRank`, if f is <C, X> and may be constrained.
    cost: Any = None
    has_explicit_cost = False  # whether there is a `cost`, and it is held entry by entry
    # Only a sum has these: floors under its linear parts' slack, by whether X is PSD, as bounds find them.
    linear_floors: dict[bool, float]

    @abstractmethod
    def at(self, U: Array, V: Array) -> Evaluation:
        """f at U V', for C-contiguous factors of equal width."""

    @property
    def parts(self) -> Sequence[tuple[float, Function]]:
        """The weights and the functions whose sum this is. None of them is itself a sum."""
        return ((1.0, self),)

    def __add__(self, other: Function) -> Function:
        if not isinstance(other, Function):
            return NotImplemented
        if other.shape != self.shape:
            raise ValueError(f"Objectives of the shapes {self.shape} and {other.shape} cannot be added.")
        is_complex = self.facts.is_complex or other.facts.is_complex
        return weighted_sum((1.0, f.as_complex() if is_complex else f) for f in (self, other))

    def __radd__(self, other: int) -> Function:
        """`sum` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, weight: float) -> Function:
        return self.scaled(positive(weight, "An objective's multiplier"))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that NumPy leaves a product with one of its numbers to `__rmul__`

    def __truediv__(self, divisor: float) -> Function:
        return self * (1 / positive(divisor, "An objective's divisor"))

    def scaled(self, weight: float) -> Function:
        """A positive multiple. A subclass that stays what it is keeps its own solvers and proofs."""
        return weighted_sum([(weight, self)])

    def as_complex(self) -> Function:
        """The same f of a complex matrix."""
        if not self.facts.is_complex:
            raise TypeError(
                f"X is complex here, but the {type(self).__name__} takes a real one. Give it dtype=complex."
            )
        return self

    def with_facts(self, **known: Any) -> Self:
        """The same f, of which the caller knows more: say, its infimum over PSD matrices."""
        other = copy.copy(self)
        other.facts = replace(self.facts, **known)
        return other

    def stated_multipliers(self, of_manifold: Array | float) -> Array | None:
        """One multiplier for each constraint that the user stated, if a manifold keeps those."""
        return None

    def stated_constraints(self) -> tuple[Function, Operator, Array] | None:
        """If so, f on all matrices, and those constraints' operator and right-hand sides."""
        return None

    def stand_in(self) -> Function:
        """The first smooth function that solvers work on, if f has kinks."""
        return self

    def approximate_hessian(self, symmetric: bool) -> QuantisedNormal | None:
        """H to a few digits, if it is the same at every X and that is much cheaper to apply than f."""
        return None

    def domain_distance(self) -> Function | None:
        """A function, finite everywhere, whose minimisers are likely to be inside f's domain."""
        return None

    def hessian_grams(self) -> tuple[Gram, Gram] | None:
        """L and R, if H[K] is exactly L K R at every X."""
        return None

    def count_measurements(self, symmetric: bool) -> float:
        return math.inf

    def tail_reach(self, U: Array, V: Array) -> float:
        """The largest prediction at U V' on a side where its loss falls for ever, or 0."""
        return 0.0


class Evaluation(ABC):
    """f and its derivatives at X = U V'. `value` is +inf outside the domain, where nothing else exists."""

    function: Function
    U: Array
    V: Array
    value: float
    is_smoothed = False  # whether `function` is a smooth stand-in for an f with kinks

    @property
    def parts(self) -> Sequence[tuple[float, Evaluation]]:
        """One for each of the function's."""
        return ((1.0, self),)

    @property
    def exact(self) -> float:
        """The true f. It differs from `value` where solvers work on a stand-in."""
        return self.value

    def sharper(self) -> Function:
        """The next stand-in, which is closer to the true f. A smooth f stands for itself."""
        return self.function

    @property
    def cancelled(self) -> float:
        """The size of any terms that cancel in `value`, and so add to its rounding error."""
        return 0.0

    @abstractmethod
    def gradient_matrix(self) -> Adjoint:
        """G."""

    def check_gradient(self, harmless: float) -> None:  # noqa: B027
        """Raise an error if G is a user's, and a slope along a move of X's size is off by more than this."""

    def residuals(self) -> Array:
        """The measurements less the observations, in the order given."""
        raise AttributeError("Only a problem that is made of one Objective has residuals.")

    def symmetric_gradient(self) -> Symmetric:
        """(G + G') / 2, from which a PSD program makes its slack."""
        return self.gradient_matrix().symmetric_part()

    def hessian_matrix(self, L: Array, R: Array) -> Adjoint:
        """H[L R']. Write either this, or both `hessian_vector` and `curvature`."""
        raise NotImplementedError

    def gradients(self) -> tuple[Array, Array]:
        """G V and G' U."""
        G = self.gradient_matrix()
        left = G.times(self.V)
        return left, left if G.is_symmetric and self.U is self.V else G.transpose_times(self.U)

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        """G B + H[K] V and G' A + H[K]' U, with K = A V' + U B'."""
        G, HK = self.gradient_matrix(), self.hessian_matrix(np.hstack([A, self.U]), np.hstack([self.V, B]))
        left = G.times(B) + HK.times(self.V)
        if G.is_symmetric and self.U is self.V and A is B:
            return left, left
        return left, G.transpose_times(A) + HK.transpose_times(self.U)

    def hessian_form(self, A: Array, B: Array) -> float:
        """2 <G, A B'> + <K, H[K]>, with K = A V' + U B'."""
        curvature = self.curvature(np.hstack([A, self.U]), np.hstack([self.V, B]))
        return 2 * inner(A, self.gradient_matrix().times(B)) + curvature

    def curvature(self, L: Array, R: Array) -> float:
        """<K, H[K]> for K = L R'."""
        return inner(L, self.hessian_matrix(L, R).times(R))

    def radial_curvature(self) -> float:
        """<X, H[X]>."""
        return self.curvature(self.U, self.V)

    def gain(self) -> float:
        """The multiple of the identity that has H's curvature along X."""
        size = inner(self.U.conj().T @ self.U, self.V.conj().T @ self.V)
        return abs(self.radial_curvature()) / size if size > 0 else 0.0

    def diagonal(self) -> tuple[Array, Array]:
        """Roughly the diagonal of the Hessian in U and in V: as if H were a multiple of the identity."""
        gain = self.gain()
        left, right = (gain * np.einsum("ij,ij->j", other.conj(), other).real for other in (self.V, self.U))
        return np.broadcast_to(left, self.U.shape), np.broadcast_to(right, self.V.shape)

    def mean_curvature(self) -> float:
        """That of the loss on each measurement."""
        return 1.0

    def whitening(self) -> Whitening | None:
        """A stand-in for H, where a multiple of the identity would be a poor one."""
        return None

    def preconditioners(self, rows: Array, cols: Array) -> tuple[Preconditioner, Preconditioner] | None:
        """For U and for V, given the ridge on each of their rows; or None if the diagonal serves as well."""
        whitening = self.whitening()
        return whitening and whitening.of_pair(self.U, self.V, rows, cols)

    def slack_diagonal(self, lam: Any) -> Array | float:
        """Roughly the size of a PSD program's slack on its diagonal, as a column or one number."""
        return max(float(lam), typical_slack(self.gradient_matrix().times, self.U))

    def support(self, share: float) -> float:
        """A c such that the true f(Y) >= c + share <G, Y - X> for every Y, given a share in [0, 1]."""
        return self.value if share == 1 else share * self.value + (1 - share) * self.function.facts.infimum

    def dual_value(self, lowest: float) -> float:
        """A lower bound from f's own structure, given that the slack has no eigenvalue below lowest <= 0."""
        return -math.inf


def weighted_sum(terms: Iterable[tuple[float, Function]]) -> Function:
    """The sum of weight * f, for positive weights and functions of one shape."""
    parts = [(weight * own, part) for weight, f in terms for own, part in f.parts]
    return parts[0][1] if len(parts) == 1 and parts[0][0] == 1 else _Sum(parts)


class _Sum(Function):
    def __init__(self, parts: Sequence[tuple[float, Function]]) -> None:
        self._parts, self.shape = parts, parts[0][1].shape
        first, *others = (f.facts.scaled(weight) for weight, f in parts)
        self.facts = sum(others, first)
        self.pool, self.linear_floors = WhiteningPool(), {}

    @property
    def parts(self) -> Sequence[tuple[float, Function]]:
        return self._parts

    def at(self, U: Array, V: Array) -> Evaluation:
        return _SumEvaluation(self, U, V)

    def count_measurements(self, symmetric: bool) -> float:
        return sum(f.count_measurements(symmetric) for _, f in self.parts)

    def as_complex(self) -> Function:
        return weighted_sum((weight, f.as_complex()) for weight, f in self.parts)

    def domain_distance(self) -> Function | None:
        distances = [(1.0, distance) for _, f in self.parts if (distance := f.domain_distance())]
        return weighted_sum(distances) if distances else None


class _SumEvaluation(Evaluation):
    function: _Sum

    def __init__(self, function: _Sum, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self._parts = [(weight, f.at(U, V)) for weight, f in function.parts]
        self.value = sum(weight * part.value for weight, part in self._parts)

    @property
    def parts(self) -> Sequence[tuple[float, Evaluation]]:
        return self._parts

    @property
    def exact(self) -> float:
        return sum(weight * part.exact for weight, part in self.parts)

    @property
    def cancelled(self) -> float:
        sizes = sum(weight * (abs(part.value) + part.cancelled) for weight, part in self.parts)
        return sizes - abs(self.value)

    def gradient_matrix(self) -> Adjoint:
        return Combination([(weight, part.gradient_matrix()) for weight, part in self.parts])

    @cached_property
    def _gradients(self) -> tuple[Array, Array]:
        return self._summed(part.gradients() for _, part in self.parts)

    def gradients(self) -> tuple[Array, Array]:
        return self._gradients

    def hessian_vector(self, A: Array, B: Array) -> tuple[Array, Array]:
        return self._summed(part.hessian_vector(A, B) for _, part in self.parts)

    def hessian_form(self, A: Array, B: Array) -> float:
        return sum(weight * part.hessian_form(A, B) for weight, part in self.parts)

    def curvature(self, L: Array, R: Array) -> float:
        return sum(weight * part.curvature(L, R) for weight, part in self.parts)

    def diagonal(self) -> tuple[Array, Array]:
        return self._summed(part.diagonal() for _, part in self.parts)

    def whitening(self) -> Whitening | None:
        """The parts that have none count as multiples of the identity."""
        found = [(weight, part, part.whitening()) for weight, part in self.parts]
        own = [each._replace(curvature=weight * each.curvature) for weight, _, each in found if each]
        if not own:
            return None
        even = sum(weight * part.gain() for weight, part, each in found if not each)
        return self.function.pool.sum(own)._replace(even=even)

    def support(self, share: float) -> float:
        return sum(weight * part.support(share) for weight, part in self.parts)

    def _summed(self, pairs: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
        """The weighted sum of one pair of arrays from each part."""
        left: Any = 0.0
        right: Any = 0.0
        for (weight, _), pair in zip(self.parts, pairs, strict=True):
            left, right = left + weight * pair[0], right + weight * pair[1]
        return left, right
