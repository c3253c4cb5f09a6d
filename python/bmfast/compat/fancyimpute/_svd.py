"""SoftImpute and IterativeSVD.

The originals repeat one step: take a shrunk or truncated SVD, clip it, and copy it into the gaps. That is
proximal gradient descent on

    sum over observed cells of (z - x)^2 / 2  +  sum over gaps of distance(z, bounds)^2 / 2  +  lam |Z|_*,

with a limit on the rank, so this is what is solved here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds

from ..._checks import Array, non_negative, whole_number
from ..._engine import Solution, Status, solve
from ..._program import NuclearProblem, Objective
from ...losses import Loss
from ...operators import Entries, Identity
from ...solvers import LBFGS, Alternating
from ._imputer import Imputer, as_bounds

_SHRINKAGE_SHARE = 1 / 50  # of the top singular value: fancyimpute's default
# Of the centred data's last kept singular value. Of 1/200 to 1/10, it suited two real tables best.
_STEADYING_SHARE = 1 / 20
_MOST_GROWTH = 1.1  # of the nuclear norm, when so small a penalty is taken away
_LOOSEST, _TIGHTEST = 1e-4, 1e-7  # gaps


class SoftImpute(Imputer):
    """Fill gaps from the matrix Z that minimises |Z - X|^2 / 2 on the observed cells + shrinkage_value |Z|_*.

    Parameters
    ----------
    shrinkage_value : float, optional
        None or 0 means a fiftieth of the top singular value after the first fill.
    convergence_threshold : float
        The proven relative gap is a tenth of this, kept between 1e-7 and 1e-4.
    max_iters, n_power_iterations : int
        Accepted, and not needed.
    max_rank : int, optional
    init_fill_method : {"zero", "mean", "median", "min", "random"}
        It changes only the default `shrinkage_value`.
    min_value, max_value : float, optional
        Bounds on the filled values.
    normalizer : object, optional
        Such as a `BiScaler`: anything with `fit_transform` and `inverse_transform`.
    verbose : bool
        Print the outcome.

    Attributes
    ----------
    solution_ : bmfast.Solution
        The model and its certificate, after `fit_transform`.

    Examples
    --------
    >>> from bmfast.compat.fancyimpute import SoftImpute
    >>> X = [[1.0, 2.0, 3.0], [2.0, float("nan"), 6.0], [3.0, 6.0, 9.0]]
    >>> float(SoftImpute(shrinkage_value=0.01, verbose=False).fit_transform(X)[1, 1].round(1))
    4.0
    """

    def __init__(
        self,
        shrinkage_value: float | None = None,
        convergence_threshold: float = 0.001,
        max_iters: int = 100,
        max_rank: int | None = None,
        n_power_iterations: int = 1,
        init_fill_method: str = "zero",
        min_value: float | None = None,
        max_value: float | None = None,
        normalizer: Any = None,
        verbose: bool = True,
    ) -> None:
        super().__init__(init_fill_method, min_value, max_value, normalizer, verbose)
        self.shrinkage_value, self.max_rank = shrinkage_value, max_rank
        self.convergence_threshold = convergence_threshold
        self.max_iters, self.n_power_iterations = max_iters, n_power_iterations

    def _solve(self, first: Array, missing: Array) -> Solution:
        lam = non_negative(self.shrinkage_value or 0, "shrinkage_value")
        lam = lam or _SHRINKAGE_SHARE * float(_truncated(first, 1)[1][0])
        # The bounds are in the data's units, so they say nothing about normalised values.
        bounds = as_bounds(self.min_value, self.max_value) if self.normalizer is None else (-np.inf, np.inf)
        tol = _tolerance(self.convergence_threshold)
        return _fit(first, missing, lam, bounds, tol=tol, max_rank=self.max_rank or None)


class IterativeSVD(Imputer):
    """Fill gaps from a matrix of at most the given rank that is closest to the observed cells.

    A limit on the rank is not convex, so the answer is a local optimum. With more rank than the data supports
    there may be none. Then a small penalty on the nuclear norm is kept, and `solution_.lam` shows it.

    Parameters
    ----------
    rank : int
    convergence_threshold : float
        The solver's tolerance is ten times this, kept between 1e-7 and 1e-4.
    max_iters : int
        The sweeps in which the fit must settle once the penalty is taken away.
    gradual_rank_increase : bool
        Start from the first fill's best approximation of rank 1, not of the whole rank.
    svd_algorithm : str
        Accepted, and not needed.
    init_fill_method : {"zero", "mean", "median", "min", "random"}
    min_value, max_value : float, optional
        Bounds on the filled values.
    verbose : bool
        Print the outcome.

    Attributes
    ----------
    solution_ : bmfast.Solution
        The model, after `fit_transform`.

    Examples
    --------
    >>> from bmfast.compat.fancyimpute import IterativeSVD
    >>> X = [[1.0, 2.0, 3.0], [2.0, float("nan"), 6.0], [3.0, 6.0, 9.0]]
    >>> float(IterativeSVD(rank=1, verbose=False).fit_transform(X)[1, 1].round(2))
    4.0
    """

    def __init__(
        self,
        rank: int = 10,
        convergence_threshold: float = 0.00001,
        max_iters: int = 200,
        gradual_rank_increase: bool = True,
        svd_algorithm: str = "arpack",
        init_fill_method: str = "zero",
        min_value: float | None = None,
        max_value: float | None = None,
        verbose: bool = True,
    ) -> None:
        super().__init__(init_fill_method, min_value, max_value, None, verbose)
        self.rank, self.gradual_rank_increase = rank, gradual_rank_increase
        self.convergence_threshold = convergence_threshold
        self.max_iters, self.svd_algorithm = max_iters, svd_algorithm

    def _solve(self, first: Array, missing: Array) -> Solution:
        rank = whole_number(self.rank, "rank", 1)
        sweeps = whole_number(self.max_iters, "max_iters", 1)
        U, values, V = _truncated(first, 1 if self.gradual_rank_increase else rank)
        bounds = as_bounds(self.min_value, self.max_value)
        options: dict[str, Any] = {"tol": _tolerance(100 * self.convergence_threshold), "max_rank": rank}
        start = U * np.sqrt(values), V * np.sqrt(values)
        # With more rank than the data supports, the error can fall for ever while the gaps' values run away.
        centred = np.where(missing, 0, first - self.fill(first, missing, "mean").mean(axis=0))
        lam = _STEADYING_SHARE * _truncated(centred, rank)[1].min()
        steady = _fit(first, missing, lam, bounds, init=start, **options)
        plain = _fit(first, missing, 0.0, bounds, init=steady, iterations=sweeps, **options)
        held = plain.singular_values.sum() <= _MOST_GROWTH * steady.singular_values.sum()
        return plain if held and plain.status != Status.ITERATION_LIMIT else steady


def _tolerance(threshold: float) -> float:
    return min(max(non_negative(threshold, "convergence_threshold") / 10, _TIGHTEST), _LOOSEST)


def _truncated(X: Array, rank: int) -> tuple[Array, Array, Array]:
    """U, the singular values and V of the leading terms."""
    if 10 * rank < min(X.shape) and X.any():
        U, values, Vt = svds(X, rank, tol=1e-6, v0=np.random.default_rng(0).normal(size=min(X.shape)))
    else:
        U, values, Vt = np.linalg.svd(X, full_matrices=False)
    return U[:, :rank], values[:rank], Vt[:rank].T


def _fit(
    X: Array, missing: Array, lam: float, bounds: tuple[float, float], iterations: int = 0, **options: Any
) -> Solution:
    """Solve on the observed cells alone, and again on all cells only if a gap then breaks the bounds.

    `iterations`, unless it is 0, limits each of the two solves.
    """
    rows, cols = np.nonzero(~missing)
    f = Objective(Entries(rows, cols, X.shape), X[rows, cols])
    solver = Alternating(max_iterations=iterations) if iterations else None
    fit = solve(NuclearProblem(f, lam), solver=solver, **options)
    if np.isinf(bounds).all():
        return fit
    guesses = (fit.U @ fit.V.T)[missing]
    if (np.clip(guesses, *bounds) == guesses).all():
        return fit
    loss = _Outside(*(np.where(missing, bound, X).ravel() for bound in bounds))
    f = Objective(Identity(X.shape), X, loss=loss)
    options |= {"init": fit, "solver": LBFGS(max_iterations=iterations) if iterations else None}
    return solve(NuclearProblem(f, lam), **options)


@dataclass(frozen=True, eq=False)
class _Outside(Loss):
    """Half the squared distance from each cell's own interval."""

    low: Array
    high: Array
    convex = True

    def terms(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        excess = x - np.clip(x, self.low, self.high)
        return excess**2 / 2, excess, ((x <= self.low) | (x >= self.high)).astype(float)

    def conjugate(self, z: Array, y: Array) -> Array:
        return z**2 / 2 + z * np.select([z > 0, z < 0], [self.high, self.low])
