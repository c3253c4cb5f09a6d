"""Two sides that differ: X = U V' plus offsets, where the factor is U stacked on V.

With each side's metric (see _metrics.py), the trace is (U' K_r^-1 U + V' K_c^-1 V) / 2. Its least value for a
given U V' is the nuclear norm of K_r^-1/2 U V' K_c^-1/2, so the program is convex, whatever the sides.

A factor's last column holds the offsets. The shorter side's also carry the intercept, as the coefficient of
a constant feature.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, real_matrix
from .._native._tall import column_products, joined, place, scaled_columns, stacked, times
from ._factors import balancing, inner, standard_signs
from ._function import Evaluation, Function
from ._metrics import Metric, Ridge
from ._preconditioners import Preconditioner
from ._program import Point, Program, Variable, is_pair
from ._slack import GramSlack, Slack

# Of f's mean curvature. The curvature of the regulariser that balances U and V is then about f's own.
_BALANCE_SHARE = 1 / 16


@dataclass(frozen=True, eq=False)
class Side:
    """The rows of X, or its columns.

    Attributes
    ----------
    weights : ndarray, optional
        They multiply each row's penalty.
    features : ndarray of shape (size, count), optional
        A row, and its offset, are drawn towards what its features predict instead of towards 0.
    ridge : float or ndarray, optional
        If given, each row has an offset a at the cost ridge * a^2 / 2. With features it must be one number.
    metric : Metric, optional
        The penalty on the side's terms, in place of the ridge that `weights` and `features` make.
    """

    size: int
    weights: Array | None = None
    features: Array | None = None
    ridge: Array | float | None = None
    metric: Metric | None = None

    def ridge_with(self, weights: Array, features: Array | None, priors: Array | float) -> Ridge:
        return Ridge(weights, features, priors)

    def terms_ridge(self) -> Ridge:
        return self.ridge_with(
            np.ones(self.size) if self.weights is None else self.weights, self.features, 1.0
        )

    def offsets_ridge(self, intercept_ridge: float) -> Ridge | None:
        if self.ridge is None:
            return None
        features, priors = [np.empty((self.size, 0))], np.empty(0)
        if self.features is not None and self.ridge:
            features, priors = [self.features], np.full(self.features.shape[1], self.ridge)
        if intercept_ridge < math.inf:
            features, priors = [*features, np.ones((self.size, 1))], np.append(priors, intercept_ridge)
        joined = features[0] if len(features) == 1 else np.hstack(features)
        return self.ridge_with(np.full(self.size, self.ridge, float), joined, priors)


class Parts(NamedTuple):
    """X is intercept + row_offsets[i] + col_offsets[j] + U[i] @ V[j]."""

    U: Array
    V: Array
    intercept: float
    row_offsets: Array
    col_offsets: Array


class Pair(Variable):
    """With offsets on both sides, an intercept costs intercept_ridge * (intercept - center)^2 / 2.

    Every offset needs a ridge above 0, or no bound holds until the gradient's sums are exactly 0. Attributes
    that are pairs hold the rows' item, then the columns'.
    """

    def __init__(
        self,
        rows: Side,
        cols: Side,
        *,
        intercept_ridge: float = math.inf,
        center: float = 0.0,
        dtype: type = np.float64,
    ) -> None:
        self.shape, self.size = (rows.size, cols.size), rows.size + cols.size
        self.dtype = dtype  # only plain sides may be complex
        self.ridges = ridges = [rows.terms_ridge(), cols.terms_ridge()]
        self.metrics = [side.metric or ridge for side, ridge in zip((rows, cols), ridges, strict=True)]
        self.separates = not (rows.metric or cols.metric)  # whether the metrics are the ridges
        self.carrier = int(cols.ridge is not None and (rows.ridge is None or rows.size >= cols.size))
        self.has_intercept = intercept_ridge < math.inf
        self.centers = [center * (k == self.carrier) for k in (0, 1)]
        self.offsets = [
            side.offsets_ridge(intercept_ridge if k == self.carrier else math.inf)
            for k, side in enumerate((rows, cols))
        ]
        self.extra_columns = int(any(self.offsets))
        self.is_plain = all(metric.is_plain for metric in self.metrics)
        self.is_chain = all(metric.is_chain for metric in self.metrics)
        self.is_whole = all(metric.is_whole for metric in self.metrics)

    @cached_property
    def stretch(self) -> float:  # type: ignore[override]
        """The slack's coordinates are Z, where X = R_r Z R_c' and each R R' = Q^-1."""
        return math.prod(metric.largest for metric in self.metrics)

    def point(self, program: Program, W: Array) -> Point:
        return _BalancedPoint(program, W, self) if program.balance else _Point(program, W, self)

    def is_finite(self, W: Array) -> bool:
        return not self.metrics[0].greatest(int(not super().is_finite(W)))

    def balance_for(self, f: Function) -> float:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.size, 1))
        L, R = self.halves(signs.astype(f.facts.dtype))
        curvature = f.at(0 * L, 0 * R).curvature(L, R) / (len(L) * len(R))
        return _BALANCE_SHARE * curvature if 0 < curvature < math.inf else 0.0

    def halves(self, W: Array) -> tuple[Array, Array]:
        return W[: self.shape[0]], W[self.shape[0] :]

    def parts(self, W: Array) -> Parts:
        """What a factor predicts."""
        offsets = [
            half[:, -1] - center if ridge else np.zeros(len(half))
            for ridge, half, center in zip(self.offsets, self.halves(W), self.centers, strict=True)
        ]
        intercept = sum(self.centers)
        if self.has_intercept and (ridge := self.offsets[self.carrier]):
            moved = float(ridge.coefficients(offsets[self.carrier][:, None])[-1, 0])
            intercept += moved
            offsets[self.carrier] -= moved
        return Parts(*self.halves(self.terms(W)), intercept, *offsets)

    def factor_of(self, parts: Parts) -> Array:
        """The inverse of `parts`."""
        terms = stacked(parts.U, parts.V)
        if not self.extra_columns:
            return terms
        offsets = [parts.row_offsets, parts.col_offsets]
        offsets[self.carrier] = offsets[self.carrier] + parts.intercept
        return joined(terms, np.concatenate(offsets)[:, None])

    def coefficients(self, W: Array, side: int) -> tuple[Array, Array]:
        """What the features of the rows (side 0) or columns (1) multiply to predict a row and its offset."""
        half, offsets = self.halves(W)[side], self.offsets[side]
        A = self.ridges[side].coefficients(self.terms(half))
        if not (offsets and offsets.has_features):
            return A, np.zeros(len(A))
        return A, offsets.coefficients(half[:, -1:] - self.centers[side])[: len(A), 0]

    def origin(self) -> Array:
        W = super().origin()
        self.halves(W)[self.carrier][:] = self.centers[self.carrier]
        return W

    def checked(self, factor: Any) -> Array:
        if is_pair(factor):
            U = real_matrix(factor[0], "U", self.shape[0], dtype=self.dtype)
            V = real_matrix(factor[1], "V", self.shape[1], U.shape[1], dtype=self.dtype)
            return self.with_terms(self.origin(), np.vstack([U, V]))
        W = real_matrix(factor, "The factor (U stacked on V)", self.size, dtype=self.dtype).copy()
        if self.rank(W) < 0:
            raise ValueError("This problem's factor needs a last column, for the offsets.")
        return W

    def factors(self, W: Array, *, direction: bool = False) -> tuple[Array, Array]:
        """With offsets a and b, they are [U a 1] and [V 1 b]."""
        if not self.extra_columns:
            return self.halves(W)
        both = np.empty((self.size, W.shape[1] + 1))
        place(W[:, :-1], both[:, :-2])
        (U, V), (a, b) = self.halves(both), self.halves(W[:, -1])
        U[:, -2], V[:, -1] = a if self.offsets[0] else 0, b if self.offsets[1] else 0
        U[:, -1] = V[:, -2] = not direction
        return U, V

    def gather(self, left: Array, right: Array) -> Array:
        if not self.extra_columns:
            return stacked(left, right)
        W = stacked(left[:, :-1], right[:, :-1])
        a, b = self.halves(W[:, -1])
        a[:], b[:] = left[:, -2] if self.offsets[0] else 0, right[:, -1] if self.offsets[1] else 0
        return W

    def penalties(self, W: Array) -> tuple[float, float]:
        trace = offsets = 0.0
        for k, half in enumerate(self.halves(W)):
            trace += self.metrics[k].cost(self.terms(half)) / 2
            if ridge := self.offsets[k]:
                offsets += ridge.cost(half[:, -1:] - self.centers[k]) / 2
        return trace, offsets

    def add_penalty_gradient(self, total: Array, W: Array, lam: float, *, direction: bool = False) -> Array:
        for k, (out, half) in enumerate(zip(self.halves(total), self.halves(W), strict=True)):
            self.terms(out)[:] += lam * self.metrics[k].apply(self.terms(half))
            if ridge := self.offsets[k]:
                out[:, -1:] += ridge.apply(half[:, -1:] - (0.0 if direction else self.centers[k]))
        return total

    def offset_sums(self, evaluation: Evaluation) -> list[tuple[int, Ridge, Array]]:
        """Each side that has offsets, with its ridge and G's sums along it."""
        if not self.extra_columns:
            return []
        left, right = evaluation.gradients()
        sums = left[:, -2], right[:, -1]
        return [(k, ridge, sums[k]) for k, ridge in enumerate(self.offsets) if ridge]

    def offsets_slope(self, evaluation: Evaluation, W: Array) -> float:
        halves = self.halves(W)
        return sum(
            ridge.total(float(sums @ halves[k][:, -1])) for k, ridge, sums in self.offset_sums(evaluation)
        )

    def offsets_minimum(self, evaluation: Evaluation, share: float, objective: float, lam: float) -> float:
        return sum(
            self.centers[k] * share * ridge.total(float(sums.sum())) - ridge.dual_cost(share * sums) / 2
            for k, ridge, sums in self.offset_sums(evaluation)
        )

    def canonical(self, W: Array) -> Array:
        return self._balanced(W, plainly=False)

    def low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        U, V = self.halves(self.terms(W if self.is_plain else self._balanced(W, plainly=True)))
        signs = standard_signs(V)
        return scaled_columns(U, signs), scaled_columns(V, signs), column_products(V, V)

    def _balanced(self, W: Array, *, plainly: bool) -> Array:
        """The factor with its terms balanced under the sides' metrics, or else under none."""
        halves = self.halves(self.terms(W))
        roots = (
            metric.triangular_root(half if plainly else metric.whitened(half))
            for half, metric in zip(halves, self.metrics, strict=True)
        )
        *turns, values = balancing(*roots)
        out = np.empty((self.size, len(values) + self.extra_columns), W.dtype)
        for half, turn, to in zip(halves, turns, self.halves(out), strict=True):
            times(half, turn, self.terms(to))
        out[:, len(values) :] = W[:, self.rank(W) :]
        return out


class _Point(Point):
    def __init__(self, program: Program, W: Array, pair: Pair) -> None:
        super().__init__(program, W, W)
        self.pair = pair

    def _stiffness(self) -> Array:
        pair, out = self.pair, np.zeros(self.factor.shape)
        for half, metric, ridge in zip(pair.halves(out), pair.metrics, pair.offsets, strict=True):
            pair.terms(half)[:] = self.program.lam * metric.weights[:, None]
            if ridge:
                half[:, -1] = ridge.weights
        return out

    def preconditioner(self) -> Preconditioner:
        pair, ridges = self.pair, (self.program.lam * metric.weights for metric in self.pair.metrics)
        if pair.extra_columns or not (sides := self.evaluation.preconditioners(*ridges)):
            return super().preconditioner()
        return lambda D: np.vstack([solve(half) for solve, half in zip(sides, pair.halves(D), strict=True)])

    def curvature(self, columns: Array) -> float:
        return self.evaluation.curvature(*self.pair.halves(columns))

    def slack(self) -> Slack:
        pair, G = self.pair, self.evaluation.gradient_matrix()
        return GramSlack(G, float(self.program.lam), pair.halves(pair.terms(self.factor)), pair.metrics)


class _BalancedPoint(_Point):
    """Its value includes balance * |U'U - V'V|^2, with each Gram matrix under its side's metric."""

    def __init__(self, program: Program, W: Array, pair: Pair) -> None:
        super().__init__(program, W, pair)
        self._signed = self._signed_image(pair.terms(W))
        self._imbalance = self._signed.conj().T @ pair.terms(W)
        self.value += program.balance * inner(self._imbalance, self._imbalance)

    def _signed_image(self, terms: Array) -> Array:
        """Q_r U stacked on -Q_c V."""
        (U, V), (rows, cols) = self.pair.halves(terms), self.pair.metrics
        return np.vstack([rows.apply(U), -cols.apply(V)])

    @cached_property
    def gradient(self) -> Array:
        total = self._free_gradient()
        self.pair.terms(total)[:] += 4 * self.program.balance * self._signed @ self._imbalance
        return total

    def _add_regularisers(self, total: Array, D: Array) -> Array:
        along = self.pair.terms(D)
        change = self._signed.conj().T @ along
        product = self._signed_image(along) @ self._imbalance + self._signed @ (change + change.conj().T)
        self.pair.terms(total)[:] += 4 * self.program.balance * product
        return super()._add_regularisers(total, D)
