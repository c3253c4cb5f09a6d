"""The result of `robust_pca`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._checks import Array
from ..._data._samples import Samples, read_samples
from ..._engine import extended
from ..._fitting._model import with_factors
from ..._fitting._rows import Design
from ..._plot._pca import draw_robust
from ...losses import LogCosh
from ..pca._components import Components
from ._columns import Columns
from ._fit import Split
from ._program import SCALES_TO_AN_OUTLIER
from ._reweighting import reweighted_rows, terms_above


@dataclass(kw_only=True, eq=False, repr=False)
class RobustPCA(Components):
    """A `Solution` that splits the data into ``scores @ components`` and outliers.

    Attributes
    ----------
    components : ndarray of shape (rank, features)
        Orthonormal rows, the most important first.
    scores : ndarray of shape (samples, rank)
    scale : float
        The scale of the log cosh loss in the program that was solved.
    threshold : float, or ndarray of shape (features,) if `standardized`
        Three times the scale, in the data's units. A residual beyond it counts as an outlier.
    centers, units : ndarray of shape (features,), or None
        The program's data is ``(data - centers) / units``, where None leaves a step out.
    standardized : bool
        Whether there are `units`.
    polished : bool
        Whether the low-rank part is a fit that matches all but the outliers, in place of the convex optimum
        beside it. `objective`, `lower_bound`, `gap` and `certified` are then those of that optimum, `factor`.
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
    design: Array | None = None  # the program's own V, if it is not the result's
    centers: Array | None = None
    units: Array | None = None
    polished: bool = False

    @property
    def standardized(self) -> bool:
        return self.units is not None

    @property
    def threshold(self) -> Any:
        return SCALES_TO_AN_OUTLIER * self.scale * (1.0 if self.units is None else self.units)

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
        scores, samples = self._scores_of(new)
        return scores[0] if samples.layout.form.one_row else scores

    def low_rank(self, new: Any = None) -> Any:
        """The low-rank part of the data or of new rows, gaps filled, in the form that they came in."""
        if new is None:
            return self.layout.to_input_format(self.scores @ self.components)
        scores, samples = self._scores_of(new)
        return samples.layout.to_input_format(scores @ self.components)

    def outliers(self, new: Any = None) -> Any:
        """The data or new rows minus their low-rank part: outliers, noise, and NaN at the gaps."""
        if new is None:
            return self.layout.to_input_format(self._residuals())
        scores, samples = self._scores_of(new)
        return samples.layout.to_input_format(samples.with_gaps() - scores @ self.components)

    def without_rows(self) -> Self:
        return replace(super().without_rows(), data=self.data[:0].copy())

    def plot(self) -> Any:
        return draw_robust(self)

    def summary(self) -> dict[str, Any]:
        steps = {name: True for name in ("standardized", "polished") if getattr(self, name)}
        share = {"outlier_share": self.outlier_share} if len(self.data) else {}
        return {**super().summary(), "scale": self.scale, **share, **steps}

    def _residuals(self) -> Array:
        return self.data - self.scores @ self.components

    def _scores_of(self, new: Any) -> tuple[Array, Samples]:
        samples = read_samples(new, fitted=self.layout)
        V = self.V if self.design is None else self.design
        columns = Columns(self.centers, self.units)
        values = columns.applied(samples.values)
        known = V.any(axis=1)  # the fit knows nothing of a column that was empty
        seen = np.ones_like(values) * known if samples.weights is None else samples.weights * known
        U = Design(V, np.full(V.shape[1], self.lam)).fit(LogCosh(self.scale), values, seen)
        if self.polished:
            U = reweighted_rows(values, seen, U, V, self.scale)
        U, V = columns.with_centers(U, V)
        return U @ (self.components @ columns.in_units(V)).T, samples


def result_of(split: Split, columns: Columns, samples: Samples) -> RobustPCA:
    solution, polished = split.solution, split.polished
    U, V = (solution.U, solution.V) if polished is None else (polished.U, polished.V)
    design = None if polished is None and columns.centers is None else V
    if design is not None:
        U, V = columns.with_centers(U, V)
        if polished is not None:  # the centres add no term if they lie in the span of the others
            U, V = terms_above(polished.negligible, U, V)
        solution = with_factors(solution, U, columns.in_units(V))
    if polished is not None:
        solution.message += (
            " That is about the convex optimum. The low-rank part was polished to fit all but the outliers,"
            " and is not itself proven."
        )
    return extended(
        RobustPCA,
        solution,
        scale=split.scale,
        observed=samples.observed,
        layout=samples.layout,
        data=samples.with_gaps(),
        design=design,
        centers=columns.centers,
        units=columns.units,
        polished=polished is not None,
    )
