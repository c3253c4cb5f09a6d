"""The result of `weighted_pca`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._checks import Array
from ..._data._samples import Layout, Samples, read_samples
from ..._data._suspects import NO_SUSPECTS, Fences, Suspects
from ..._engine import Solution, extended
from ..._fitting._lam_search import Path
from ..._fitting._model import with_factors
from ..._fitting._rows import Design
from ..._plot._pca import draw_weighted
from ..._warnings import warn
from ._components import Components
from ._gaps import GapRule
from ._table import Table


@dataclass(kw_only=True, eq=False, repr=False)
class WeightedPCA(Components):
    """A `Solution` whose fit to the data is ``mean + scores @ components``.

    Attributes
    ----------
    components : ndarray of shape (rank, features)
        Orthonormal rows, the most important first.
    scores : ndarray of shape (samples, rank)
        Centred, orthogonal columns. An empty row has zeros.
    mean : ndarray of shape (features,)
        Fitted together with the components. It is 0 in an empty column, and for a PSD matrix.
    explained_variance : ndarray
        The variance of each column of `scores`. For a PSD matrix, the eigenvalues of the fit.
    explained_variance_ratio : ndarray
        The same, as shares of the data's variance.
    chi_squared : float
        The sum of weights * residual^2.
    observed : int
        The number of cells that are not gaps.
    standardized : bool
        Whether each column was measured in its own standard deviation.
    suspects : pandas.DataFrame
    row_labels, col_labels : pandas.Index
    path : Path or None
        With ``lam="auto"``, the arrays `lam`, `rank` and `error` of the search, and the position `best`.

    Examples
    --------
    >>> import bmfast as bm
    >>> fit = bm.weighted_pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], rank=1)
    >>> fit.mean.round(3), fit.components.round(3), fit.explained_variance.round(3)
    (array([3., 4.]), array([[0.6, 0.8]]), array([25.]))
    """

    mean: Array
    explained_variance: Array
    explained_variance_ratio: Array
    chi_squared: float
    path: Path | None
    standardized: bool
    design: Array  # the program's own V, in the data's units
    typical_weights: Array
    spreads: Array | None = None
    gap_rule: GapRule | None = None
    wild: Suspects = NO_SUSPECTS
    fences: Fences | None = None

    @property
    def suspects(self) -> Any:
        """The wild cells that the fit set aside, as a table: row, column, value and expected."""
        wild = self.wild
        expected = self.mean[wild.cols] + np.einsum("ik,ik->i", self.U[wild.rows], self.V[wild.cols])
        return replace(wild, expected=expected).table(self.layout.rows, self.layout.cols)

    def transform(self, new: Any, *, weights: Any = None, sigma: Any = None) -> Array:
        """The scores of new rows. Each row is fitted alone, as the fit's own rows were.

        Parameters
        ----------
        new : array or DataFrame
            In the fit's columns, with NaN for the gaps. A vector is one row.
        weights, sigma : optional
            As in `weighted_pca`. By default a cell has the mean weight that its column had in the fit.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.weighted_pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], rank=1)
        >>> fit.transform([[9.0, None]]).round(3)
        array([[10.]])
        """
        scores, layout = self._scores_of(new, weights, sigma)
        return scores[0] if layout.form.one_row else scores

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that have these scores, as an array."""
        return self.mean + super().inverse_transform(scores)

    def low_rank(self, new: Any = None, *, weights: Any = None, sigma: Any = None) -> Any:
        """The fit to every cell of the data, or of new rows as in `transform`, in their own form."""
        if new is None and (weights is not None or sigma is not None):
            raise ValueError(
                "The weights and error bars apply only to new rows. Pass those rows too, as new=."
            )
        scores, layout = (self.scores, self.layout) if new is None else self._scores_of(new, weights, sigma)
        return layout.to_input_format(self.inverse_transform(scores))

    def without_rows(self) -> Self:
        return replace(super().without_rows(), wild=NO_SUSPECTS)

    def plot(self) -> Any:
        return draw_weighted(self)

    def summary(self) -> dict[str, Any]:
        explained = float(self.explained_variance_ratio.sum())
        figures = {"explained_variance": explained, "chi_squared": self.chi_squared}
        return super().summary() | figures | ({"suspects": len(self.wild)} if len(self.wild) else {})

    def _scores_of(self, new: Any, weights: Any, sigma: Any) -> tuple[Array, Layout]:
        samples = read_samples(new, weights, sigma, fitted=self.layout, fences=self.fences)
        typical, is_weighted = self.typical_weights, weights is not None or sigma is not None
        if self.fences and len(wild := self.fences.wild_in(samples.with_gaps())):
            samples = samples.without(wild, typical[wild.cols] * is_weighted)
        if len(samples.wild):
            rows = samples.layout.rows.describe(np.unique(samples.wild.rows))
            warn(f"A cell of {rows} lies far beyond all that the fit saw, so it is taken for a gap.")
        cells = np.ones_like(samples.values) if samples.weights is None else samples.weights
        # The fit knows nothing of a column that was empty.
        cells = cells * (typical > 0 if is_weighted else typical)
        values = samples.values
        if self.gap_rule is not None:
            values, cells = self.gap_rule.completed(values, cells)
        design = Design(self.design, np.full(self.design.shape[1], self.lam), typical)
        U, _ = design.least_squares(cells, (cells * (values - self.mean)) @ self.design)
        return U @ (self.components @ self.design).T, samples.layout


def result_of(
    solution: Solution,
    table: Table,
    scales: Array | None,
    samples: Samples,
    path: Path | None,
    gap_rule: GapRule | None,
    spreads: Array | None,
) -> WeightedPCA:
    """`scales` is what the program's columns were divided by, and `spreads` their standard units, if any."""
    mean, units = (
        table.model(solution).col_offsets,
        np.ones(len(solution.V)) if scales is None else scales,
    )
    residuals = solution.U @ solution.V.T + (mean - table.center) - table.values
    misfits = np.einsum("ij,ij,ij->j", table.weights, residuals, residuals)
    design = units[:, None] * solution.V
    if scales is not None:
        solution = with_factors(solution, solution.U, design)
    variance, total = _variances(solution, table, misfits, units)
    return extended(
        WeightedPCA,
        solution,
        mean=units * mean,
        explained_variance=variance,
        explained_variance_ratio=variance / (total or 1),
        chi_squared=float(misfits.sum()),
        observed=samples.observed,
        path=path,
        standardized=spreads is not None,
        spreads=spreads,
        layout=samples.layout,
        design=design,
        typical_weights=table.typical_weights / units**2,
        gap_rule=gap_rule,
        wild=samples.wild,
        fences=samples.fences,
    )


def _variances(solution: Solution, table: Table, misfits: Array, units: Array) -> tuple[Array, float]:
    """The variance of each component, and the data's total variance."""
    if table.psd:
        fitted = np.einsum("ij,ij->i", solution.U, solution.U)
        trace = np.where(table.weights.diagonal() > 0, table.values.diagonal(), fitted).sum()
        return solution.singular_values, max(trace, fitted.sum())
    count = int(np.count_nonzero(table.row_mass))
    variance = solution.singular_values**2 / max(count - 1, 1)
    per_weight = count / max(count - 1, 1) * units**2 / np.where(table.col_mass > 0, table.col_mass, 1)
    # Two measures of the total, which agree under equal weights and no penalty.
    direct = table.col_squares @ per_weight
    return variance, max(direct, variance.sum() + misfits @ per_weight)
