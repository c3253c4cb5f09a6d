"""The result of `robust_pca`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._samples import Samples, read_samples
from ..._fitting._rows import Design
from ..._plot._rpca import draw
from ...losses import LogCosh
from ..pca._components import Components

_SCALES_TO_AN_OUTLIER = 3


@dataclass(kw_only=True, eq=False, repr=False)
class RobustPCA(Components):
    """A `Solution` that splits the data into ``scores @ components`` and outliers. The data is not centred.

    Attributes
    ----------
    components : ndarray of shape (rank, features)
        Orthonormal rows, the most important first.
    scores : ndarray of shape (samples, rank)
    scale : float
        The scale of the log cosh loss in the program that was solved.
    threshold : float
        Three times the scale. A residual beyond it counts as an outlier.
    outlier_share : float
        The share of the observed cells that are outliers.
    observed : int
        The number of cells that are not gaps.
    row_labels, col_labels : pandas.Index

    Examples
    --------
    >>> import numpy as np
    >>> import bmfast as bm
    >>> data = np.outer(np.arange(1.0, 21), np.ones(20))
    >>> data[4, 7] = 100
    >>> fit = bm.robust_pca(data)
    >>> np.argwhere(abs(fit.outliers()) > fit.threshold)
    array([[4, 7]])
    """

    scale: float
    data: Array  # with NaN for the gaps

    @property
    def threshold(self) -> float:
        return _SCALES_TO_AN_OUTLIER * self.scale

    @property
    def outlier_share(self) -> float:
        return int(np.count_nonzero(np.abs(self._residuals()) > self.threshold)) / self.observed

    def transform(self, new: Any) -> Array:
        """The scores of new rows, which may have outliers and gaps. Each row is fitted alone.

        Examples
        --------
        >>> import numpy as np
        >>> import bmfast as bm
        >>> fit = bm.robust_pca(np.outer(np.arange(1.0, 21), np.ones(16)))
        >>> fit.transform([[2.0] * 15 + [900.0]]).round()
        array([[8.]])
        """
        samples = read_samples(new, fitted=self.layout)
        scores = self._scores_of(samples)
        return scores[0] if samples.layout.form.one_row else scores

    def low_rank(self, new: Any = None) -> Any:
        """The low-rank part of the data or of new rows, gaps filled, in the form that they came in."""
        if new is None:
            return self.layout.dress(self.U @ self.V.T)
        samples = read_samples(new, fitted=self.layout)
        return samples.layout.dress(self.inverse_transform(self._scores_of(samples)))

    def outliers(self, new: Any = None) -> Any:
        """The data or new rows minus their low-rank part: outliers, noise, and NaN at the gaps."""
        if new is None:
            return self.layout.dress(self._residuals())
        samples = read_samples(new, fitted=self.layout)
        return samples.layout.dress(samples.with_gaps() - self.inverse_transform(self._scores_of(samples)))

    def plot(self) -> Any:
        return draw(self)

    def summary(self) -> dict[str, Any]:
        return {**super().summary(), "scale": self.scale, "outlier_share": self.outlier_share}

    def _residuals(self) -> Array:
        return self.data - self.U @ self.V.T

    def _scores_of(self, samples: Samples) -> Array:
        # The fit knows nothing of a column that was empty.
        known = ~np.isnan(self.data).all(axis=0)
        weights = np.broadcast_to(
            known if samples.weights is None else samples.weights * known, samples.values.shape
        )
        U = Design(self.V, np.full(self.rank, self.lam)).fit(
            LogCosh(self.scale), samples.values, 1.0 * weights
        )
        return U * np.sqrt(self.singular_values)
