"""Restricted well-conditionedness: alpha |D|^2 <= <D, H[D]> <= beta |D|^2, for X and D of low rank."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from .._checks import Array, positive, whole_number
from .._native import using_threads
from .._program import Function, Objective, Problem, Program
from .._program._factors import as_reals, from_reals, gaussian, inner
from ..losses import Huber, LogCosh, Logistic, Poisson, Squared
from ..operators import Entries, Identity
from ._local import free_program

_THRESHOLD = 1.5
_ROUNDING = 1e-12
_SEARCH_STEPS = 200
_FAR = 1e300  # stands for an infinite entry, at which the losses' formulas give NaN


@dataclass(frozen=True)
class Conditioning:
    """The least and the greatest curvature of f along low-rank directions.

    Attributes
    ----------
    alpha, beta : float
    exact : bool
        If False, they are the extremes of a search: the true alpha may be lower, and the true beta higher.
    """

    alpha: float
    beta: float
    exact: bool

    @property
    def ratio(self) -> float:
        """beta / alpha, or infinity if alpha is not positive."""
        return self.beta / self.alpha if self.alpha > 0 else math.inf

    @property
    def delta(self) -> float:
        """(beta - alpha) / (beta + alpha): for sensing, the operator's RIP constant at its best scale."""
        return 1 - 2 / (self.ratio + 1)

    @property
    def holds(self) -> bool | None:
        """Whether the ratio is at most 1.5. None if a search found nothing against it, which is no proof."""
        return False if self.ratio > _THRESHOLD * (1 + _ROUNDING) else (self.exact or None)

    @property
    def message(self) -> str:
        """The verdict, in words."""
        figures = f"beta / alpha = {self.beta:.4g} / {self.alpha:.4g} = {self.ratio:.4g}"
        if self.holds:
            return f"The condition holds: {figures}, which is at most {_THRESHOLD}."
        if self.exact:
            return f"The condition fails: {figures}, which is above {_THRESHOLD}."
        if self.holds is None:
            return f"Not refuted: a search found {figures}, but a search can never prove the condition."
        return f"The condition fails: a search found {figures}, and the true ratio can only be higher."

    def __str__(self) -> str:
        return self.message


def conditioning(
    problem: Problem, rank: int, *, box: float | None = None, seed: int = 0, threads: int | None = None
) -> Conditioning:
    """Test the condition under which every critical point is optimal or a strict saddle.

    It asks for beta / alpha <= 1.5, over X of rank up to 2 `rank` and directions of rank up to 4 `rank`. The
    answer is exact for the squared, logistic, Poisson, log cosh and Huber losses on cells of the matrix.
    Elsewhere it comes from a search, which can refute the condition but never prove it.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    rank : int
        The factor's width.
    box : float, optional
        Consider only X with no entry larger than this in size. The guarantee is then for points and optima
        inside the box.
    seed : int
        The seed of the search.
    threads : int, optional

    Examples
    --------
    >>> import bmfast as bm
    >>> bits = bm.Objective(bm.operators.Identity((2, 2)), [[1, 0], [0, 1]], loss="logistic")
    >>> print(conditioning(bm.NuclearProblem(bits, lam=0.1), 1, box=1.3))
    The condition holds: beta / alpha = 0.25 / 0.1683 = 1.485, which is at most 1.5.
    """
    program = free_program(problem)
    rank, rng = whole_number(rank, "rank", 1), np.random.default_rng(whole_number(seed, "seed"))
    box = None if box is None else positive(box, "box")
    with using_threads(threads), np.errstate(all="ignore"):
        return _closed_form(program.f, box or _FAR) or _searched(program, rank, box, rng)


def _closed_form(f: Function, box: float) -> Conditioning | None:
    """On cells the Hessian is diagonal, and each extreme is reached by an X and a D with one entry."""
    if isinstance(f, Objective) and len(f.real_terms) == 2:  # both parts of a cell have the same curvature
        f = f.real_terms[0]
    if not (isinstance(f, Objective) and isinstance(f.operator, Identity | Entries)):
        return None
    kind, operator, y = type(f.loss), f.operator, f.observed
    repeats = isinstance(operator, Entries) and operator.first_repeat() is not None
    if kind not in (Squared, Logistic, Poisson) and (kind not in (LogCosh, Huber) or repeats):
        return None
    weights = np.ones(len(y)) if f.weights is None else f.weights
    if isinstance(operator, Entries) and repeats:
        rows, cols = map(operator.restore, operator.sorted_cells())
        cells = np.unique(rows.astype(np.int64) * f.shape[1] + cols, return_inverse=True)[1]
        weights = np.bincount(cells, weights)
        y = np.zeros(len(weights))  # these losses' curvature does not depend on it
    # Each of these curvatures is monotone, or has its one peak at x = 0 or at x = y.
    places = (np.full(len(y), -box), np.full(len(y), box), np.zeros(len(y)), np.clip(y, -box, box))
    curvatures = np.array([f.loss.terms(x, y)[2] for x in places])
    if kind is Poisson:  # the kernels cut their exponents short
        curvatures = np.exp([[-box], [box]])
    elif kind is not Squared and box == _FAR:
        curvatures[0] = 0
    curvatures = np.where(weights > 0, weights * curvatures, 0)
    complete = len(weights) == f.shape[0] * f.shape[1]
    return Conditioning(float(curvatures.min()) if complete else 0.0, float(curvatures.max(initial=0)), True)


def _searched(program: Program, rank: int, box: float | None, rng: np.random.Generator) -> Conditioning:
    f, symmetric = program.f, program.variable.symmetric
    width = min(2 * rank if symmetric else 4 * rank, *f.shape)
    program.variable.require_room(10 * width)
    found = [
        _extreme(f, U, V, gaussian(rng, (sum(f.shape), width), U), symmetric, sign)
        for U, V in _places(program, rank, box, rng)
        if math.isfinite(f.at(U, V).value)
        for sign in (1, -1)
    ]
    if not found:
        raise ValueError("f is not finite at any of the matrices that were tried, so it has no curvature.")
    return Conditioning(min(found), max(found), False)


def _places(
    program: Program, rank: int, box: float | None, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Factors of the matrices X at which to look: 0, and ever larger ones, up to the corners of a box."""
    n, m = program.f.shape
    yield np.zeros((n, 1), program.variable.dtype), np.zeros((m, 1), program.variable.dtype)
    if program.facts.quadratic:
        return
    for size in (1 / 3, 1.0, 3.0, 10.0):
        W = program.random_start(1 if box else min(2 * rank, n, m), rng)
        W = program.variable.terms(W)
        W = np.sign(W) * math.sqrt(box * min(size, 1.0)) if box else 3 * size * W
        yield W[:n].copy(), W[-m:].copy()


def _extreme(f: Function, U: Array, V: Array, start: Array, symmetric: bool, sign: int) -> float:
    """A local minimum of sign * <K, H[K]> / |K|^2 over K = L R', or over K = L R' + R L'."""
    n, width = len(U), start.shape[1]

    def quotient(variables: Array) -> tuple[float, Array]:
        L, R = np.split(from_reals(variables, start), [n])
        if symmetric:
            L, R = np.hstack([L, R]), np.hstack([R, L])
        right, left = _products(f, U, V, L, R)
        own_right, own_left = L @ (R.conj().T @ R), R @ (L.conj().T @ L)
        size = inner(L, own_right)
        value = inner(L, right) / size
        dL, dR = right - value * own_right, left - value * own_left
        if symmetric:
            dL, dR = dL[:, :width] + dR[:, width:], dL[:, width:] + dR[:, :width]
        return value, 2 / size * as_reals(np.vstack([dL, dR]))

    variables = as_reals(start) / np.linalg.norm(start)
    unit = sign * (abs(quotient(variables)[0]) or 1.0)
    options = {"maxiter": _SEARCH_STEPS, "gtol": 1e-7}
    found = minimize(
        lambda x: tuple(part / unit for part in quotient(x)),
        variables,
        jac=True,
        method="L-BFGS-B",
        options=options,
    )
    return float(found.fun * unit)


def _products(f: Function, U: Array, V: Array, L: Array, R: Array) -> tuple[Array, Array]:
    """H[L R'] R and H[L R']' L at X = U V', from one Hessian product at wider factors of the same X."""
    width = L.shape[1]
    left, right = np.hstack([L, 0 * L, U]), np.hstack([0 * R, R, V])
    images = f.at(left, right).hessian_vector(np.hstack([0 * L, L, 0 * U]), np.zeros_like(right))
    return images[0][:, width : 2 * width], images[1][:, :width]
