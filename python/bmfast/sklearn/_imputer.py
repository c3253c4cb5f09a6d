"""`bmfast.complete` as an imputer."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._checks import Array
from .._data._gap_codes import refuse_new_gap_codes, with_gaps
from .._jobs.complete import complete
from .._jobs.complete._completion import without_rows
from ._base import Transformer


class LowRankImputer(OneToOneFeatureMixin, Transformer):
    """Fill NaN from a low-rank model. Observed values stay as they are, and no column is dropped.

    Parameters
    ----------
    lam, loss, offsets, count_weighting, missing, clip, standardize
        As in `bmfast.complete`.
    ordered : {False, True, "columns"}
        As in `bmfast.complete`, but labels are not read. With True, rows inform others of their batch.
    max_rank, tol, max_time, threads
        As in `bmfast.solve`.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    result_ : bmfast.Completion
        Once pickled, it has no training rows.
    lam_ : float
    rank_ : int
    certified_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> imputer = LowRankImputer(lam=0.001, offsets=False).fit([[1, 2], [2, 4], [1.5, 3]])
    >>> imputer.transform([[3, np.nan]]).round(1)
    array([[3., 6.]])
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        loss: Any = "squared",
        offsets: bool = True,
        count_weighting: float | Literal["auto"] = "auto",
        missing: Any = None,
        ordered: bool | Literal["columns"] = False,
        clip: Literal["auto"] | bool | tuple[Any, Any] = "auto",
        standardize: bool | None = None,
        max_rank: int | None = None,
        tol: float = 1e-4,
        max_time: float | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.loss, self.offsets, self.count_weighting = lam, loss, offsets, count_weighting
        self.missing, self.clip, self.standardize, self.max_rank = missing, clip, standardize, max_rank
        self.ordered = ordered
        self.tol, self.max_time, self.threads, self.random_state = tol, max_time, threads, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the observed cells. `y` is ignored."""
        names = ("lam", "loss", "offsets", "count_weighting", "missing", "clip", "standardize", "max_rank")
        model = {name: getattr(self, name) for name in names}
        self._keep(complete(self._checked(X, reset=True), ordered=self.ordered, **model, **self._options()))
        self.rank_ = self.result_.rank
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and fill the same rows."""
        return self.fit(X).result_.filled()

    def transform(self, X: Any) -> Array:
        """Fill each row from its own observed cells, and in an order from its neighbours too."""
        filled = with_gaps(self._checked(X, reset=False, copy=True), self.result_.choices.missing)
        if self.missing is None and self.offsets:  # in whole rows too, which the result never sees
            refuse_new_gap_codes(filled)
        if self.ordered and np.isnan(filled).any():
            return self.result_.filled(filled)
        if (incomplete := np.isnan(filled).any(axis=1)).any():
            filled[incomplete] = self.result_.filled(filled[incomplete])
        return filled

    def _without_rows(self) -> Any:
        return without_rows(self.result_)
