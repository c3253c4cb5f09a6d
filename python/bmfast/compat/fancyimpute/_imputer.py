"""What the imputers share: fancyimpute's conventions before and after a solve."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from ..._checks import Array, place
from ..._data._gap_codes import warn_of_gap_code
from ..._data._labels import describe
from ..._data._suspects import warn_of_matrix_blocks
from ..._engine import Solution
from ..._objects import native
from ..._warnings import warn

_FILL_METHODS = ("zero", "mean", "median", "min", "random")


def as_matrix(X: Any) -> Array:
    """A new float matrix with NaN for the gaps. float32 stays float32."""
    if scipy.sparse.issparse(X := native(X)):
        raise TypeError(
            "X is sparse, but a dense array with NaN is needed. bmfast.complete takes sparse data."
        )
    if hasattr(X, "to_numpy") and np.asarray(X).dtype == object:  # nullable columns
        X = X.to_numpy(dtype=float, na_value=np.nan)
    given: Any = np.ma.asarray(X)
    if given.dtype.kind == "c":
        raise ValueError("X holds complex numbers, but real ones are needed.")
    if given.ndim != 2 or not given.size:
        raise ValueError(f"X must be a matrix with some cells, not of shape {given.shape}.")
    matrix = np.asarray(given.astype(np.float32 if given.dtype == np.float32 else float).filled(np.nan))
    if np.isinf(matrix).any():
        raise ValueError(f"X{place(np.isinf(matrix))} is infinite. Only NaN marks a gap.")
    return matrix


def as_bounds(min_value: float | None, max_value: float | None) -> tuple[float, float]:
    low = -np.inf if min_value is None else float(min_value)
    high = np.inf if max_value is None else float(max_value)
    if not low <= high:
        raise ValueError(f"min_value ({min_value}) must not be above max_value ({max_value}).")
    return low, high


class Imputer(ABC):
    """Normalise, make a first fill, solve, undo the normalising, clip, and put the observed cells back."""

    solution_: Solution  # of the last solve, with its certificate

    def __init__(
        self,
        fill_method: str,
        min_value: float | None,
        max_value: float | None,
        normalizer: Any,
        verbose: bool,
    ) -> None:
        self.fill_method, self.normalizer, self.verbose = fill_method, normalizer, verbose
        self.min_value, self.max_value = min_value, max_value

    @abstractmethod
    def _solve(self, first: Array, missing: Array) -> Solution:
        """The low-rank model of a float64 matrix whose gaps hold a first guess."""

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """A copy of X, as an array, with its NaNs filled in."""
        given, missing = self.prepare_input_data(X)
        self._warn_of_suspects(given, missing)
        scaled = given if self.normalizer is None else self.normalizer.fit_transform(given.copy())
        filled = self.project_result(self.solve(self.fill(scaled, missing), missing))
        return np.where(missing, filled, given).astype(given.dtype, copy=False)

    def _warn_of_suspects(self, X: Array, missing: Array) -> None:
        warn_of_matrix_blocks(X)
        warn_of_gap_code(X)
        for axis, side in ((0, "column"), (1, "row")):
            if len(empty := np.flatnonzero(missing.all(axis=axis))):
                warn(
                    f"Nothing is observed in {describe(side, empty)}, so the model can only fill with 0 or "
                    "its first guess there. Drop them, or use bmfast.complete, which fits offsets."
                )

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        raise ValueError(
            f"{type(self).__name__} has only fit_transform. For new rows, use bmfast.sklearn.LowRankImputer."
        )

    transform = fit

    def prepare_input_data(self, X: Any) -> tuple[Array, Array]:
        """X as a float matrix, and where its gaps are."""
        matrix = as_matrix(X)
        missing = np.isnan(matrix)
        if missing.all():
            raise ValueError("Input matrix must have some non-missing values")
        if not missing.any():
            warn("Input matrix is not missing any values")
        return matrix, missing

    def fill(
        self, X: Array, missing_mask: Array, fill_method: str | None = None, inplace: bool = False
    ) -> Array:
        """X with a first guess in each gap, column by column. An empty column gets zeros."""
        method = fill_method or self.fill_method
        if method not in _FILL_METHODS:
            raise ValueError(f"Invalid fill method: {method!r}. Choose from {', '.join(_FILL_METHODS)}.")
        guess: Any = 0
        if method != "zero":
            seen: Any = np.ma.masked_array(X, missing_mask)
            if method == "random":
                guess = seen.mean(axis=0) + seen.std(axis=0) * np.random.default_rng(0).normal(
                    size=seen.shape
                )
            else:
                guess = getattr(np.ma, method)(seen, axis=0)
        X = X if inplace else np.array(X)
        np.copyto(X, np.ma.filled(guess, 0), where=missing_mask, casting="unsafe")
        return X

    def solve(self, X: Array, missing_mask: Array) -> Array:
        """X with the model's values in its gaps."""
        self.solution_ = fit = self._solve(np.asarray(X, dtype=float), missing_mask)
        if self.verbose:
            print(f"[{type(self).__name__}] Rank {fit.rank}. {fit.message}")
        return np.where(missing_mask, self._values(fit), X)

    def _values(self, fit: Solution) -> Array:
        return fit.U @ fit.V.T

    def clip(self, X: Array) -> Array:
        """X within the bounds."""
        return np.clip(X, *as_bounds(self.min_value, self.max_value))

    def project_result(self, X: Array) -> Array:
        """X in the data's units, and within the bounds."""
        return self.clip(X if self.normalizer is None else self.normalizer.inverse_transform(X))

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in sorted(vars(self).items()) if name[-1] != "_")
        return f"{type(self).__name__}({', '.join(settings)})"
