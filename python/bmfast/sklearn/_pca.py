"""`bmfast.weighted_pca` and `bmfast.robust_pca` as transformers."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted

from .._checks import Array, whole_number
from .._data._labels import Labels, describe
from .._data._roles import Role, places_of, roles_of
from .._data._weights import by_label
from .._jobs.pca import weighted_pca
from .._jobs.pca._components import Components
from .._jobs.rpca import robust_pca
from .._objects import native
from ._base import Transformer


class _Decomposition(ClassNamePrefixFeaturesOutMixin, Transformer):
    """The output has `n_components` columns, and never none: those beyond the fit's rank are 0."""

    n_components: int | None

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these scores."""
        check_is_fitted(self)
        scores = check_array(X)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but there are {self.n_components_} components."
            )
        return self.mean_ + scores @ self.components_

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _training_data(self, X: Any) -> Array:
        """Every column has a place among the components, so an identifier cannot be passed over."""
        if hasattr(frame := native(X), "iloc") and frame.ndim == 2:
            names = frame.columns[places_of(roles_of(frame), Role.LABEL, Role.IDENTIFIER)]
            if len(names):
                raise ValueError(
                    f"X has {describe('column', names)} of identifiers, which would become components. Leave "
                    "them out, or pass an array if they are measurements."
                )
        return self._checked(X, reset=True)

    def _rank(self) -> int | None:
        return None if self.n_components is None else whole_number(self.n_components, "n_components", 1)

    def _without_rows(self) -> Components:
        return self.result_.without_rows()

    def _keep_components(self, mean: Array, components: Array, singular_values: Array) -> None:
        self.n_components_ = self.n_components or max(len(components), 1)
        self.mean_, self.components_ = mean, self._widened(components.T).T
        self.singular_values_ = self._widened(singular_values)

    def _widened(self, values: Array) -> Array:
        padding = np.zeros((*values.shape[:-1], self.n_components_ - values.shape[-1]))
        return np.concatenate([values, padding], axis=-1)


class WeightedPCA(_Decomposition):
    """PCA with a weight or an error bar on each cell, and NaN for gaps.

    Parameters
    ----------
    n_components : int or None, default 2
        The `rank` of `bmfast.weighted_pca`. None leaves it to `lam`.
    lam, standardize, starts, missing
        As in `bmfast.weighted_pca`.
    tol, max_time, threads
        As in `bmfast.solve`.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    components_, mean_, explained_variance_, explained_variance_ratio_, singular_values_, n_components_
        As in scikit-learn's PCA.
    result_ : bmfast.WeightedPCA
    lam_ : float
    certified_ : bool

    Examples
    --------
    >>> pca = WeightedPCA(1).fit([[0, 0], [3, 4], [6, 500]], weights=[[1, 1], [1, 1], [1, 0]])
    >>> pca.components_.round(3)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        lam: float | Literal["auto"] | None = None,
        standardize: bool | None = None,
        starts: int | None = None,
        missing: Any = None,
        tol: float = 1e-4,
        max_time: float | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.lam, self.standardize, self.starts = n_components, lam, standardize, starts
        self.missing = missing
        self.tol, self.max_time, self.threads, self.random_state = tol, max_time, threads, random_state

    def fit(self, X: Any, y: Any = None, *, weights: Any = None, sigma: Any = None) -> Self:
        """Fit, with weights (1 / sigma^2) or error bars as in `bmfast.weighted_pca`. `y` is ignored."""
        data, rank = self._training_data(X), self._rank()
        if rank is None and not self.lam:
            raise ValueError('n_components=None needs a lam above 0, or lam="auto".')
        if rank is not None and rank > min(data.shape):
            raise ValueError(
                f"n_components={rank} is too many for n_samples={len(data)} and n_features={data.shape[1]}."
            )
        given: dict[str, Any] = {"weights": _aligned(weights, X), "sigma": _aligned(sigma, X)}
        given |= {"lam": self.lam, "standardize": self.standardize, "starts": self.starts}
        result = weighted_pca(data, rank=rank, missing=self.missing, **given, **self._options())
        self._keep(result)
        self._keep_components(result.mean, result.components, result.singular_values)
        self.explained_variance_ = self._widened(result.explained_variance)
        self.explained_variance_ratio_ = self._widened(result.explained_variance_ratio)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, weights: Any = None, sigma: Any = None) -> Array:
        """Fit, and give the same rows' scores under the same weights."""
        return self._widened(self.fit(X, weights=weights, sigma=sigma).result_.scores)

    def transform(self, X: Any, *, weights: Any = None, sigma: Any = None) -> Array:
        """Each row's scores. Without weights, a cell has the mean weight that its column had in the fit."""
        data = self._checked(X, reset=False)
        return self._widened(
            self.result_.transform(data, weights=_aligned(weights, X), sigma=_aligned(sigma, X))
        )


class RobustPCA(_Decomposition):
    """PCA that gross outliers do not move, with NaN for gaps.

    Parameters
    ----------
    n_components : int, optional
        A limit on the rank. By default the rank is found.
    lam, scale, standardize, missing
        As in `bmfast.robust_pca`.
    tol, max_time, threads
        As in `bmfast.solve`.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    components_, mean_, singular_values_, n_components_
        As in scikit-learn's PCA, but the mean is 0 unless the columns were centred.
    result_ : bmfast.RobustPCA
        It has `low_rank` and `outliers`, for new rows too.
    lam_, scale_ : float
    certified_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> pca = RobustPCA().fit(np.outer(np.arange(1.0, 21), np.ones(16)))
    >>> pca.transform([[2.0] * 15 + [900.0]]).round()
    array([[8.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        lam: float | Literal["auto"] = "auto",
        scale: float | Literal["auto"] = "auto",
        standardize: bool | None = None,
        missing: Any = None,
        tol: float = 1e-4,
        max_time: float | None = None,
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.lam, self.scale = n_components, lam, scale
        self.standardize, self.missing = standardize, missing
        self.tol, self.max_time, self.threads, self.random_state = tol, max_time, threads, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Split X into a low-rank part and outliers. `y` is ignored."""
        data = self._training_data(X)
        given: dict[str, Any] = {"standardize": self.standardize, "missing": self.missing}
        result = robust_pca(
            data, lam=self.lam, scale=self.scale, **given, max_rank=self._rank(), **self._options()
        )
        self._keep(result)
        self.scale_ = result.scale
        if result.centers is None:
            self._keep_components(np.zeros(data.shape[1]), result.components, result.singular_values)
            return self
        # The columns' levels are a term of the result, but would be no use as a column of the output.
        assert result.design is not None
        origin, rank = result.scores.mean(axis=0), result.design.shape[1]
        _, sizes, turn = np.linalg.svd(result.scores - origin, full_matrices=False)
        self._keep_components(origin @ result.components, turn[:rank] @ result.components, sizes[:rank])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and give the same rows' scores."""
        return self._from_result(self.fit(X).result_.scores)

    def transform(self, X: Any) -> Array:
        """Each row's scores, which its own outliers do not move."""
        data = self._checked(X, reset=False)
        return self._from_result(self.result_.transform(data))

    def _from_result(self, scores: Array) -> Array:
        return scores @ (self.result_.components @ self.components_.T) - self.components_ @ self.mean_


def _aligned(given: Any, X: Any) -> Any:
    """Labelled weights in the order of a DataFrame of data."""
    if not (hasattr(given, "iloc") and hasattr(X, "iloc")):
        return given
    return by_label(given, Labels.of_index("row", X.index), Labels.of_index("column", X.columns))
