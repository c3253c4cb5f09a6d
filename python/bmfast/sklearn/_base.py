"""What the transformers share."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from .._checks import Array
from .._data._arrays import as_numbers
from .._engine import Solution
from .._objects import native


class Transformer(TransformerMixin, BaseEstimator):
    """A job as a transformer of arrays with NaN for their gaps."""

    tol: float
    max_time: float | None
    random_state: Any
    threads: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | ({"result_": self._without_rows()} if "result_" in state else {})

    def _without_rows(self) -> Any:
        """The result as it is pickled."""
        raise NotImplementedError

    def _checked(self, X: Any, *, reset: bool, copy: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        # scikit-learn would read through a mask. It keeps a Polars table's names by itself.
        if np.ma.isMaskedArray(X):
            X = as_numbers(X, "X")
        elif not hasattr(X, "schema"):
            X = native(X)
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan", copy=copy)

    def _seed(self) -> int:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return int(seed)

    def _options(self) -> dict[str, Any]:
        return {"tol": self.tol, "max_time": self.max_time, "seed": self._seed(), "threads": self.threads}

    def _keep(self, result: Solution) -> None:
        self.result_: Any = result
        self.lam_, self.certified_ = result.lam, result.certified
