"""NuclearNormMinimization: the matrix of least nuclear norm with each cell in an interval."""

import numpy as np
import scipy.sparse

from ..._checks import Array, non_negative, place
from ..._engine import Solution, solve
from ..._program import NuclearProblem
from ..._program._linear import LinearObjective
from ..._program._problems import ConstrainedProblem
from ...operators import Entries, Operator
from ._imputer import Imputer, as_bounds

_TOL = 1e-5


class NuclearNormMinimization(Imputer):
    """Fill gaps from the matrix of least nuclear norm that is within `error_tolerance` of each observed cell.

    Parameters
    ----------
    require_symmetric_solution : bool
    min_value, max_value : float, optional
        Bounds on every cell, the observed ones too.
    error_tolerance : float
    max_iters : int
        Accepted, and not needed.
    verbose : bool
        Print the outcome.

    Attributes
    ----------
    solution_ : bmfast.Solution
        The model and its certificate, after `fit_transform`.

    Examples
    --------
    >>> from bmfast.compat.fancyimpute import NuclearNormMinimization
    >>> X = [[4.0, 2.0], [2.0, float("nan")]]
    >>> NuclearNormMinimization(verbose=False).fit_transform(X).round(2)
    array([[4., 2.],
           [2., 1.]])
    """

    def __init__(
        self,
        require_symmetric_solution: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
        error_tolerance: float = 0.0001,
        max_iters: int = 50000,
        verbose: bool = True,
    ) -> None:
        super().__init__("zero", min_value, max_value, None, verbose)
        self.require_symmetric_solution = require_symmetric_solution
        self.error_tolerance, self.max_iters = error_tolerance, max_iters

    def _solve(self, first: Array, missing: Array) -> Solution:
        low, high = self._intervals(first, missing)
        sides = _Sides(np.isfinite(low), np.isfinite(high))
        limits = np.concatenate([-low[np.isfinite(low)], high[np.isfinite(high)]])
        norm = NuclearProblem(LinearObjective(scipy.sparse.csr_array(first.shape)), 1.0)
        return solve(ConstrainedProblem(norm, sides, limits, inequalities=True), tol=_TOL)

    def _values(self, fit: Solution) -> Array:
        Z = super()._values(fit)
        return (Z + Z.T) / 2 if self.require_symmetric_solution else Z

    def _intervals(self, X: Array, missing: Array) -> tuple[Array, Array]:
        """The least and the greatest value of each cell."""
        slack = np.where(missing, np.inf, non_negative(self.error_tolerance, "error_tolerance"))
        least, most = as_bounds(self.min_value, self.max_value)
        low, high = np.maximum(X - slack, least), np.minimum(X + slack, most)
        if (low > high).any():
            raise ValueError(f"X{place(low > high)} is outside min_value and max_value, so nothing fits.")
        if not self.require_symmetric_solution:
            return low, high
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A symmetric solution needs a square matrix, not one of shape {X.shape}.")
        # With mirrored intervals, the mean of an optimum and its transpose is a symmetric optimum.
        low, high = np.maximum(low, low.T), np.minimum(high, high.T)
        if (low > high).any():
            raise ValueError(
                f"X{place(low > high)} differs from its mirror image, so no symmetric matrix fits. "
                "Raise error_tolerance."
            )
        return low, high


class _Sides(Operator):
    """Minus the cells that have a lower limit, then the cells that have an upper one."""

    def __init__(self, floored: Array, capped: Array) -> None:
        limited = floored | capped
        rows, cols = np.nonzero(limited)
        self._cells = Entries(rows, cols, limited.shape)
        each = scipy.sparse.eye_array(self._cells.size, format="csr")
        self._signs = scipy.sparse.vstack([-each[floored[limited]], each[capped[limited]]], format="csr")
        super().__init__(limited.shape, self._signs.shape[0])

    def apply(self, U: Array, V: Array) -> Array:
        return self._signs @ self._cells.apply(U, V)

    def apply_adjoint(self, z: Array) -> object:
        return self._cells.apply_adjoint(z @ self._signs)
