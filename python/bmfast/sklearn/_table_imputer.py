"""`bmfast.impute` as an imputer."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn import get_config

from .._checks import Array
from .._data._columns import plain
from .._data._gap_codes import checked_missing, with_gaps
from .._jobs.impute import impute, without_rows
from .._objects import native
from ._base import Transformer


class TableImputer(OneToOneFeatureMixin, Transformer):
    """Fill the gaps of numbers and categories from a learned covariance. No column is dropped.

    Parameters
    ----------
    categorical, exclude, missing, clip, max_time, threads
        As in `bmfast.impute`. An array's columns go by their positions.
    ordered : {False, "auto", True, "columns"}
        As in `bmfast.impute`, but by default there is no order. With one, rows inform others of their batch.
    add_indicator : bool
        Whether to append, for each column that had gaps in the fit, one that is 1 at its gaps.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    result_ : bmfast.Imputation
        It loses the training rows when the estimator is pickled or copied.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.arange(100.0)[:, None] * [1, 2]
    >>> X[0, 1] = np.nan
    >>> TableImputer(add_indicator=True).fit(X).transform([[30, np.nan]]).round()
    array([[30., 60.,  1.]])
    """

    def __init__(
        self,
        *,
        categorical: Iterable[Any] = (),
        exclude: Iterable[Any] = (),
        missing: Any = None,
        ordered: Any = False,
        clip: Any = "auto",
        add_indicator: bool = False,
        max_time: float | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.categorical, self.exclude, self.missing, self.ordered = categorical, exclude, missing, ordered
        self.clip, self.add_indicator = clip, add_indicator
        self.max_time, self.threads, self.random_state = max_time, threads, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the observed cells. `y` is ignored."""
        table = self._table(X, reset=True)
        gaps = self._gaps(table)
        self._indicated = np.flatnonzero(gaps.any(axis=0) & bool(self.add_indicator))
        # The next step of a pipeline cannot take NaN, so an empty column of numbers becomes zeros.
        self._zeroed = np.flatnonzero(
            gaps.all(axis=0) & table.dtypes.map(lambda dtype: dtype.kind in "iuf").to_numpy(bool)
        )
        self.result_ = impute(
            table,
            categorical=self.categorical,
            exclude=[*np.array(self.exclude, dtype=object, ndmin=1), *table.columns[self._zeroed]],
            missing=self.missing,
            ordered=self.ordered,
            clip=self.clip,
            seed=self._seed(),
            threads=self.threads,
            max_time=self.max_time,
        )
        return self

    def transform(self, X: Any) -> Any:
        """Fill each row from its own observed cells, and from what the fit learned of its group."""
        check_is_fitted(self)
        table = self._table(X, reset=False).set_axis(self.result_.ensemble.columns.names, axis=1)
        filled = without_rows(self.result_, alone=self.ordered is False).filled(table)
        for place in self._zeroed:
            if filled.dtypes.iloc[place].kind in "iuf":
                filled.isetitem(place, filled.iloc[:, place].fillna(0))
        dtype = np.float32 if (table.dtypes == np.float32).all() else np.float64
        if len(self._indicated):
            indicators = pd.DataFrame(self._gaps(table)[:, self._indicated].astype(dtype), filled.index)
            filled = pd.concat([filled, indicators], axis=1)
        # set_output builds its table from what this returns, and an array would have lost the dtypes.
        output = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        if output == "pandas":
            return filled
        if output == "polars":
            import polars

            return polars.from_pandas(filled.set_axis(self.get_feature_names_out(), axis=1))
        if all(each.kind in "biuf" for each in filled.dtypes):
            return filled.to_numpy(dtype=dtype, na_value=np.nan, copy=True)
        return filled.to_numpy(dtype=object)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The input's names, and then those of the indicators."""
        names = super().get_feature_names_out(input_features)
        return np.append(
            names, np.array([f"missingindicator_{name}" for name in names[self._indicated]], object)
        )

    def _without_rows(self) -> Any:
        return without_rows(self.result_)

    def _gaps(self, table: Any) -> Array:
        table = with_gaps(table, checked_missing(self.missing))
        gaps = table.isna().to_numpy(copy=True)
        for place in np.flatnonzero([not isinstance(dtype, np.dtype) for dtype in table.dtypes]):
            gaps[:, place] = plain(table.iloc[:, place]).isna()
        return gaps

    def _table(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X := native(X), pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if np.ma.isMaskedArray(X):
            X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
        if isinstance(X, np.ndarray) and X.dtype == object:  # nullable columns give pandas.NA
            X = np.where(pd.isna(X), np.nan, X)
        floats = [np.float64, np.float32]
        return pd.DataFrame(validate_data(self, X, reset=reset, dtype=floats, ensure_all_finite="allow-nan"))
