"""Standardise rows and columns together (Hastie, Mazumder, Lee and Zadeh, 2015)."""

from typing import Any, Self

import numpy as np

from ..._checks import Array
from ._imputer import as_bounds, as_matrix


class BiScaler:
    """Find z = (x - row mean - column mean) / (row scale * column scale) with rows and columns standardised.

    Parameters
    ----------
    center_rows, center_columns, scale_rows, scale_columns : bool
    min_value, max_value : float, optional
        Values are clipped to these in `fit` and after `inverse_transform`.
    max_iters : int
    tolerance : float
        Stop once a sweep removes less than this share of the departure from mean 0 and variance 1.
    verbose : bool
        Print the outcome.

    Attributes
    ----------
    row_means, row_scales, column_means, column_scales : ndarray

    Examples
    --------
    >>> from bmfast.compat.fancyimpute import BiScaler
    >>> scaler = BiScaler(scale_rows=False, scale_columns=False, verbose=False)
    >>> scaler.fit_transform([[1.0, 2.0], [3.0, 8.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """

    def __init__(
        self,
        center_rows: bool = True,
        center_columns: bool = True,
        scale_rows: bool = True,
        scale_columns: bool = True,
        min_value: float | None = None,
        max_value: float | None = None,
        max_iters: int = 100,
        tolerance: float = 0.001,
        verbose: bool = True,
    ) -> None:
        self.center_rows, self.center_columns = center_rows, center_columns
        self.scale_rows, self.scale_columns = scale_rows, scale_columns
        self.min_value, self.max_value = min_value, max_value
        self.max_iters, self.tolerance, self.verbose = max_iters, tolerance, verbose

    def fit(self, X: Any) -> Self:
        """Find the means and scales of a matrix with NaN in its gaps."""
        X = np.clip(as_matrix(X), *as_bounds(self.min_value, self.max_value), dtype=float)
        for axis, lines in ((1, "rows"), (0, "columns")):
            if empty := np.isnan(X).all(axis=axis).sum():
                raise ValueError(f"{empty} {lines} have no observed values")
        n, m = X.shape
        self.row_means, self.row_scales = np.zeros(n), np.ones(n)
        self.column_means = np.nanmean(X, axis=0) if self.center_columns else np.zeros(m)
        self.column_scales = _root(np.nanvar(X, axis=0)) if self.scale_columns else np.ones(m)
        departure, sweeps = self._departure(X), 0
        while departure and sweeps < self.max_iters:
            self._sweep(X)
            sweeps, before, departure = sweeps + 1, departure, self._departure(self._standardised(X))
            if departure > (1 - self.tolerance) * before:
                break
        if self.verbose:
            print(f"[BiScaler] Residual {departure:.3g} after {sweeps} sweeps.")
        return self

    def transform(self, X: Any) -> Array:
        """The standardised values of a matrix of the fitted shape."""
        X = self._checked(X)
        return self._standardised(X).astype(X.dtype, copy=False)

    def fit_transform(self, X: Any) -> Array:
        """`fit`, then `transform`."""
        return self.fit(X).transform(X)

    def inverse_transform(self, X: Any, inplace: bool = False) -> Array:
        """Standardised values back in the data's units, and within the bounds."""
        Z = self._checked(X)
        Z *= np.outer(self.row_scales, self.column_scales)
        Z += self.row_means[:, None] + self.column_means
        return np.clip(Z, *as_bounds(self.min_value, self.max_value), out=X if inplace else Z)

    def _checked(self, X: Any) -> Array:
        if not hasattr(self, "row_means"):
            raise ValueError("This BiScaler is not fitted yet. Call fit or fit_transform first.")
        X, shape = as_matrix(X), (len(self.row_means), len(self.column_means))
        if X.shape != shape:
            raise ValueError(f"X has shape {X.shape}, but this BiScaler was fitted to {shape}.")
        return X

    def _standardised(self, X: Array) -> Array:
        return (X - self.row_means[:, None] - self.column_means) / np.outer(
            self.row_scales, self.column_scales
        )

    def _sweep(self, X: Array) -> None:
        """Solve for each of the four vectors in turn, with the others held."""
        if self.center_rows:
            self.row_means = _weighted_means(X - self.column_means, 1 / self.column_scales)
        if self.center_columns:
            self.column_means = _weighted_means(X.T - self.row_means, 1 / self.row_scales)
        squares = (X - self.row_means[:, None] - self.column_means) ** 2
        if self.scale_rows:
            self.row_scales = _root(np.nanmean(squares / self.column_scales**2, axis=1))
        if self.scale_columns:
            self.column_scales = _root(np.nanmean(squares.T / self.row_scales**2, axis=1))

    def _departure(self, Z: Array) -> float:
        """The sum of squares of the means and the log variances that should be 0."""
        total = 0.0
        for axis, center, scale in (
            (1, self.center_rows, self.scale_rows),
            (0, self.center_columns, self.scale_columns),
        ):
            if center:
                total += np.sum(np.nanmean(Z, axis=axis) ** 2)
            if scale:
                total += np.sum((2 * np.log(_root(np.nanvar(Z, axis=axis)))) ** 2)
        return total


def _weighted_means(X: Array, weights: Array) -> Array:
    """Of each row's observed cells."""
    return np.nan_to_num(X) @ weights / (~np.isnan(X) @ weights)


def _root(variances: Array) -> Array:
    """Scales, with 1 for a line that does not vary."""
    return np.sqrt(np.where(variances > 0, variances, 1))
