"""What the results of both kinds of PCA share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._checks import Array
from ..._data._arrays import as_numbers
from ..._data._inputs import Form
from ..._data._labels import Labels
from ..._data._samples import Layout
from ..._engine import Solution


@dataclass(kw_only=True, eq=False, repr=False)
class Components(Solution):
    """A solution read as ``scores @ components``."""

    observed: int
    layout: Layout

    @property
    def components(self) -> Array:
        """Orthonormal rows, of shape (rank, features), the most important first."""
        return (self.V / np.sqrt(self.singular_values)).T

    @property
    def scores(self) -> Array:
        """Each sample's coordinates on the components, of shape (samples, rank)."""
        self._require_rows()
        return self.U * np.sqrt(self.singular_values)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of features."""
        return len(self.U), len(self.V)

    @property
    def row_labels(self) -> Any:
        """The labels of the samples, as a pandas index."""
        return self.layout.rows.index

    @property
    def col_labels(self) -> Any:
        """The labels of the features, as a pandas index."""
        return self.layout.cols.index

    def summary(self) -> dict[str, Any]:
        unused = [] if self.layout.form.wide is None else list(self.layout.form.wide.other_columns)
        return super().summary() | ({"passed_through": unused} if unused else {})

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that have these scores, as an array."""
        scores = as_numbers(scores, "the scores")
        if scores.ndim not in (1, 2) or scores.shape[-1] != self.rank:
            raise ValueError(f"The scores must have the shape (rows, {self.rank}), not {scores.shape}.")
        return scores @ self.components

    def without_rows(self) -> Self:
        """A copy that holds nothing about the rows that were fitted, and serves only for new ones."""
        layout = replace(self.layout, rows=Labels("row", 0), form=Form())
        return replace(self, U=self.U[:0].copy(), layout=layout, _problem=None, _factor=None)

    def _require_rows(self) -> None:
        if not len(self.U):
            raise ValueError("An unpickled estimator holds no training rows. Pass the rows, as new=.")
