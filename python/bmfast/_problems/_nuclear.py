"""Minimise f(X) + lam |X|_* over X = U V'."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._checks import Array, non_negative, real_matrix
from ._factors import balancing, standard_signs, triangular_root
from ._function import Function
from ._offsets import Offsets
from ._problem import Point, Problem
from ._slack import GramSlack, Slack


class NuclearProblem(Problem):
    """Minimise f(X) + lam |X|_*, as X = U V' with the penalty lam (|U|^2 + |V|^2) / 2.

    The factor is U stacked on V.

    Parameters
    ----------
    f : Objective or CustomObjective
    lam : float
    trace_bound : float, optional
        Your promise that some optimum has at most this nuclear norm; see `PSDProblem`.
    balance : float, optional
        The weight of the regulariser |U'U - V'V|^2, which changes no optimum. The default is 0 when lam > 0,
        because the penalty then balances the pair, and otherwise a sixteenth of f's mean curvature.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
    >>> bm.solve(bm.NuclearProblem(f, lam=1.0)).singular_values.round(2)
    array([2., 1.])
    """

    def __init__(
        self, f: Function, lam: float, *, trace_bound: float | None = None, balance: float | None = None
    ) -> None:
        super().__init__(f, lam, trace_bound)
        self.size = sum(f.shape)
        self._balance = None if balance is None else non_negative(balance, "balance")
        self._penalties, self._weighted = np.ones(self.size), False
        self._offsets: Offsets | None = None

    def _with_terms(self, penalties: Array | None = None, offsets: Offsets | None = None) -> NuclearProblem:
        """Weight the penalty on each row of the factor, and add offsets. For use on a new problem.

        A weighted penalty is the nuclear norm of a rescaled X, so the program stays convex.
        """
        self._penalties = self._penalties if penalties is None else penalties
        self._weighted = bool(self._team.max(int((self._penalties != 1).any())))
        self._offsets, self.extra_columns = offsets, int(offsets is not None)
        return self

    @cached_property
    def balance(self) -> float:
        """The weight of the balancing regulariser."""
        if self._balance is not None or self.lam > 0:
            return self._balance or 0.0
        L, R = self._halves(np.random.default_rng(0).choice([-1.0, 1.0], (self.size, 1)))
        bend = self.f.at(0 * L, 0 * R).curvature(L, R) / (len(L) * len(R))
        return bend / 16 if 0 < bend < np.inf else 0.0

    def _halves(self, W: Array) -> tuple[Array, Array]:
        return W[: self.shape[0]], W[self.shape[0] :]

    def _sides(self, W: Array, constant: float = 1.0) -> tuple[Array, Array]:
        """The prediction's factors: with offsets a and b, [U a 1] and [V 1 b]. A direction has 0 for 1."""
        if self._offsets is None:
            return self._halves(W)
        both = np.empty((self.size, W.shape[1] + 1))
        both[:, :-2] = W[:, :-1]
        U, V = self._halves(both)
        U[:, -2], V[:, -1] = self._halves(W[:, -1] * self._offsets.free)
        U[:, -1] = V[:, -2] = constant
        return U, V

    def _stack(self, left: Array, right: Array) -> Array:
        """The adjoint of `_sides`, as a new array."""
        if self._offsets is None:
            return np.vstack([left, right])
        W = np.vstack([left[:, :-1], right[:, :-1]])
        W[len(left) :, -1] = right[:, -1]
        W[:, -1] *= self._offsets.free
        return W

    def _at(self, W: Array) -> Point:
        return NuclearPoint(self, W)

    def _origin(self) -> Array:
        W = super()._origin()
        if self._offsets:
            W[self._offsets.carrier] = self._offsets.center
        return W

    def _as_factor(self, factor: Any) -> Array:
        if not (isinstance(factor, tuple) and len(factor) == 2 and np.ndim(factor[0]) > 0):
            W = real_matrix(factor, "The factor (U stacked on V)", self.size).copy()
            if self._rank(W) < 0:
                raise ValueError("This problem's factor needs a last column, for the offsets.")
            return W
        U = real_matrix(factor[0], "U", self.shape[0])
        W = np.hstack(
            [np.vstack([U, real_matrix(factor[1], "V", self.shape[1], U.shape[1])]), self._origin()]
        )
        return self._best_offsets(W) if self._offsets else W

    def _best_offsets(self, W: Array) -> Array:
        """Fit the offsets to a low-rank term that came without them."""
        from scipy.optimize import minimize

        start = self._at(W)
        if not 0 < start.value < np.inf:
            return W
        bends = np.add(*start._diagonals())[:, -1]
        unit = np.sqrt(np.divide(start.value, bends, out=np.zeros(self.size), where=bends > 0))

        def moved(step: Array) -> Array:
            return np.column_stack([W[:, :-1], W[:, -1] + unit * step])

        def evaluate(step: Array) -> tuple[float, Array]:
            point = self._at(moved(step))
            return point.value / start.value, unit * point.gradient[:, -1] / start.value

        options = {"ftol": 1e-15, "gtol": 1e-11, "maxiter": 500}
        return moved(minimize(evaluate, np.zeros(self.size), jac=True, method="L-BFGS-B", options=options).x)

    def _balanced(self, W: Array, penalties: Array | None) -> Array:
        """The factor with its terms balanced under these weights."""
        rank = self._rank(W)
        U, V = self._halves(W)
        weights = (None, None) if penalties is None else self._halves(penalties)
        Tu, Tv, values = balancing(
            triangular_root(U[:, :rank], weights[0], self._team), triangular_root(V[:, :rank], weights[1])
        )
        out = np.empty((self.size, len(values) + self.extra_columns))
        for half, T, to in zip((U, V), (Tu, Tv), self._halves(out), strict=True):
            np.matmul(half[:, :rank], T, out=to[:, : len(values)])
        out[:, len(values) :] = W[:, rank:]
        return out

    def _canonical(self, W: Array) -> Array:
        return self._balanced(W, self._penalties if self._weighted else None)

    def _low_rank(self, W: Array) -> tuple[Array, Array, Array]:
        if self._weighted:
            W = self._balanced(W, None)
        U, V = self._halves(W[:, : self._rank(W)])
        values = np.einsum("ij,ij->j", V, V)
        signs = standard_signs(V)
        return U * signs, V * signs, values


class NuclearPoint(Point):
    problem: NuclearProblem

    def __init__(self, problem: NuclearProblem, W: Array) -> None:
        self.problem, self.factor = problem, W
        self._terms = W[:, : problem._rank(W)]
        self._evaluation = problem.f.at(*problem._sides(W))
        self._trace = problem._total(problem._penalties * np.einsum("ij,ij->i", self._terms, self._terms)) / 2
        self._objective = self._evaluation.value + problem.lam * self._trace
        if problem._offsets:
            self._objective += problem._total(problem._offsets.penalties(W[:, -1]))
        self.value = self._objective
        if problem.balance:
            self._imbalance = self._signed(self._terms).T @ self._terms  # U'U - V'V
            self.value += problem.balance * float(np.vdot(self._imbalance, self._imbalance))

    @property
    def objective(self) -> float:
        return self._objective + self._evaluation.shortfall

    def _signed(self, terms: Array) -> Array:
        U, V = self.problem._halves(self.problem._penalties[:, None] * terms)
        return np.vstack([U, -V])

    def _add_penalty(self, total: Array, W: Array, center: float) -> Array:
        """Add the penalties' gradient at W. They are quadratic, so this serves the Hessian too."""
        problem, rank = self.problem, self._terms.shape[1]
        total[:, :rank] += (problem.lam * problem._penalties)[:, None] * W[:, :rank]
        if problem._offsets:
            total[:, -1] += problem._offsets.gradient(W[:, -1], center)
        return total

    def _gradient(self) -> Array:
        problem = self.problem
        center = problem._offsets.center if problem._offsets else 0.0
        total = self._add_penalty(problem._stack(*self._evaluation.gradients()), self.factor, center)
        if problem.balance:
            total[:, : len(self._imbalance)] += (
                4 * problem.balance * self._signed(self._terms) @ self._imbalance
            )
        return total

    def _add_regularisers(self, total: Array, D: Array) -> Array:
        if self.problem.balance:
            rank = len(self._imbalance)
            signed, along = self._signed(self._terms), D[:, :rank]
            change = signed.T @ along
            bend = self._signed(along) @ self._imbalance + signed @ (change + change.T)
            total[:, :rank] += 4 * self.problem.balance * bend
        return self._add_penalty(total, D, 0.0)

    def _hessian_vector(self, D: Array) -> Array:
        products = self._evaluation.hessian_vector(*self.problem._sides(D, 0.0))
        return self._add_regularisers(self.problem._stack(*products), D)

    def _hessian_form(self, D: Array) -> float:
        rest = float(np.vdot(D, self._add_regularisers(np.zeros_like(D), D)))
        return self._evaluation.hessian_form(*self.problem._sides(D, 0.0)) + rest

    def _curvature(self, columns: Array) -> float:
        return self._evaluation.curvature(*self.problem._halves(columns))

    def _diagonals(self) -> tuple[Array, Array | float]:
        problem = self.problem
        penalty = np.repeat(problem.lam * problem._penalties[:, None], self.factor.shape[1], axis=1)
        if problem._offsets:
            penalty[:, -1] = problem._offsets.ridge
        return problem._stack(*self._evaluation.diagonal()), penalty

    def _slack(self) -> Slack:
        return GramSlack(
            self._evaluation.gradient_matrix(),
            self.problem.lam,
            self._terms,
            self.problem._penalties,
            self.problem._team,
        )

    @cached_property
    def _sums(self) -> Array:
        """The gradient's row sums, then its column sums."""
        left, right = self._evaluation.gradients()
        return np.concatenate([left[:, -2], right[:, -1]])

    @property
    def _complementarity(self) -> float:
        offsets = self.problem._offsets
        if not offsets:
            return super()._complementarity
        return super()._complementarity - self.problem._total(self._sums * self.factor[:, -1] * offsets.free)

    def _free_minimum(self, share: float) -> float:
        offsets = self.problem._offsets
        return self.problem._total(offsets.minima(share * self._sums)) if offsets else 0.0
