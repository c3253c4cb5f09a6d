"""The result of `complete`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data._cells import cleaned
from .._data._features import FeatureTable
from .._data._inputs import read_new
from .._data._labels import Labels
from .._engine import Settings, Solution, open_session
from .._plot._completion import draw
from .._storage._schema import stored
from ..losses._base import Loss
from . import _fit, _intervals, _path
from ._features import Features
from ._hold_out import HeldOut
from ._new_rows import RowRule
from ._part import Part
from ._predictor import Predictor
from ._program import Recipe
from ._recommend import recommend


@stored("options")
@dataclass(frozen=True)
class Choices:
    """The options that still matter after the fit."""

    recipe: Recipe
    duplicates: str
    seed: int
    max_rank: int | None
    chose_units: bool = False  # the fit standardised the columns unasked


@dataclass(kw_only=True, eq=False, repr=False)
class Completion(Solution):
    """A completed matrix: a `Solution` that predicts, fills and recommends.

    Before the link and the bounds, the prediction for cell (i, j) is
    ``intercept + col_scales[j] * row_offsets[i] + col_offsets[j] + U[i] @ V[j]``.

    Attributes
    ----------
    intercept : float
    row_offsets, col_offsets : ndarray
    col_scales : ndarray
        Ones, or if the columns were standardised, what each was divided by. They then share no unit,
        so the intercept is 0 and `col_offsets` holds each column's level.
    row_labels, col_labels : pandas.Index
        The labels of the rows of `U` and of `V`.
    shape : (int, int)
    observed : int
        The number of observed cells.
    loss : loss
    path : Path or None
        With ``lam="auto"``, the search's `lam`, `rank`, `error` and `features`, and the position `best`.
    held_out_error : float or None
        ``path.error[path.best]``.

    Examples
    --------
    >>> import bmfast as bm
    >>> fit = bm.complete([[4, 2], [6, 3], [2, None]], lam=0.001, offsets=False)
    >>> fit.shape, fit.observed
    ((3, 2), 5)
    """

    intercept: float
    row_offsets: np.ndarray
    col_offsets: np.ndarray
    col_scales: np.ndarray
    path: _path.Path | None
    predictor: Predictor
    row_rule: RowRule
    held_out: HeldOut | None
    choices: Choices

    @property
    def row_labels(self) -> Any:
        return self.predictor.cells.row_labels.index

    @property
    def col_labels(self) -> Any:
        return self.predictor.cells.col_labels.index

    @property
    def shape(self) -> tuple[int, int]:
        return self.predictor.cells.shape

    @property
    def observed(self) -> int:
        return int(self.predictor.row_counts.sum())

    @property
    def loss(self) -> Loss:
        return self.predictor.units.loss

    @property
    def held_out_error(self) -> float | None:
        return None if self.path is None else float(self.path.error[self.path.best])

    def predict(
        self,
        rows: Any,
        cols: Any,
        *,
        new: Any = None,
        weights: Any = None,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Any:
        """Predict the cells (rows[k], cols[k]), observed or not.

        A label with no observation is predicted from its features, or with a warning from the offsets alone.

        Parameters
        ----------
        rows, cols : label or sequence of labels
            Positions, if the data was an array or a sparse matrix. They broadcast against each other.
        new, weights : optional
            Rows that the fit never saw, as in `filled`. `rows` then names some of those.
        row_features, col_features : optional
            The features of labels that have arrived since the fit, in the form that the fit's had.

        Returns
        -------
        ndarray or float
            Values; probabilities of a 1 under the logistic loss; mean counts under the Poisson loss.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.complete([[4, 2], [6, 3], [2, None]], lam=0.001, offsets=False)
        >>> fit.predict([0, 2], [1, 1]).round(1)
        array([2., 1.])
        """
        predictor = self._for(new, weights, row_features, col_features)
        i, j, shape = predictor.locate(rows, cols)
        return predictor.predict(i, j).reshape(shape)[()]

    def interval(self, rows: Any, cols: Any, *, level: float = 0.9) -> tuple[Any, Any]:
        """Bound the values of the cells (rows[k], cols[k]), from the errors on held-out cells.

        Of gaps that are like the observed cells, about the share `level` falls inside. That holds on average
        over cells, not for each row or column. If `lam` was given, the first call fits once more.

        Parameters
        ----------
        rows, cols : label or sequence of labels
            As in `predict`.
        level : float
            The probability to cover.

        Returns
        -------
        low, high : ndarray or float

        Examples
        --------
        >>> import numpy as np
        >>> import bmfast as bm
        >>> data = np.random.default_rng(0).normal(10, 1, (100, 30))
        >>> data[0, 0] = np.nan
        >>> low, high = bm.complete(data).interval(0, 0, level=0.9)
        >>> round(low), round(high)
        (8, 12)
        """
        _intervals.check_level(level, self.loss)
        i, j, shape = self._widest.locate(rows, cols)
        low, high = _intervals.intervals(self._widest, self._errors, i, j, level)
        return low.reshape(shape)[()], high.reshape(shape)[()]

    def filled(self, new: Any = None, *, weights: Any = None, row_features: Any = None) -> Any:
        """Return the whole table, with predictions in the gaps and the observed cells as they were.

        Parameters
        ----------
        new : optional
            Rows to fill in place of the fit's own, in any form that `complete` takes, or one row as a Series,
            a dict or a flat array. Columns are matched by label where both sides have labels. Each row is
            solved on its own, with the fit's columns held fixed. Columns that it never observed are unused.
        weights : optional
            Those of the new rows' cells, as in `complete`. By default they come from the column of a long
            table that the fit's weights came from, or else are the mean weights of the fit's columns.
        row_features : optional
            Those of the new rows, in the form that the fit's had. By default they are looked up by label.

        Returns
        -------
        ndarray or DataFrame
            An array for an array or a sparse matrix, the same layout for a wide DataFrame, and a wide
            DataFrame for long data.

        Raises
        ------
        MemoryError
            At once, if the table cannot fit.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.complete([[4, 2], [6, 3], [2, None]], lam=0.001, offsets=False)
        >>> fit.filled([[8, None]]).round(1)
        array([[8., 4.]])
        """
        return self._of_rows(new, weights, row_features).filled()

    def recommend(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        new: Any = None,
        candidates: Any = None,
        min_count: int = 0,
        weights: Any = None,
        row_features: Any = None,
        col_features: Any = None,
    ) -> Any:
        """List each row's highest predictions among the columns that it does not have yet.

        Parameters
        ----------
        rows : label or sequence of labels, optional
            All rows by default. One that the fit never saw is ranked by the offsets, with a warning.
            A table or a dict cannot be labels, and is taken as `new`.
        n : int
            The most columns to list for a row.
        new, weights : optional
            Rows that the fit never saw, as in `filled`. `rows` then names some of those.
        row_features, col_features : optional
            The features of labels that have arrived since the fit, in the form that the fit's had.
        candidates : sequence of labels, optional
            The only columns to consider.
        min_count : int
            Leave out the columns with fewer observations than this.

        Returns
        -------
        DataFrame
            With the columns ``row``, ``column`` and ``score``, each row's best first.

        Examples
        --------
        >>> import bmfast as bm
        >>> users, films = ["ann", "ann", "bob", "bob", "cy"], ["Heat", "Up", "Heat", "Up", "Heat"]
        >>> fit = bm.complete((users, films, [4, 2, 6, 3, 2]), lam=0.001, offsets=False)
        >>> fit.recommend("cy").round(1)
          row column  score
        0  cy     Up    1.0
        """
        if new is None and (isinstance(rows, Mapping) or getattr(rows, "ndim", 1) == 2):
            rows, new = None, rows
        return recommend(self._for(new, weights, row_features, col_features), rows, n, candidates, min_count)

    def plot(self) -> Any:
        return draw(self)

    def summary(self) -> dict[str, Any]:
        lines: dict[str, Any] = {"shape": self.shape, "observed": self.observed}
        if self.path is not None:
            lines["held_out_error"] = self.held_out_error
        if self.predictor.features is not None:
            lines["features"] = self.predictor.features.name
        if self.choices.chose_units:
            lines["standardized"] = True
        return lines | super().summary()

    @cached_property
    def _widest(self) -> Predictor:
        """The fit's own predictor, with the labels that have only features."""
        return self.predictor.with_cold(0, self._table(0)).with_cold(1, self._table(1))

    def _table(self, side: int, more: Any = None, labels: Labels | None = None) -> FeatureTable | None:
        """The fit's table of a side's features, or another one coded like it."""
        features = self.predictor.features
        table = None if features is None else features.tables[side]
        if more is None:
            return table
        if features is None or table is None:
            raise ValueError(
                f"The fit had no {('row', 'col')[side]}_features, so it cannot use any. Fit it with some."
            )
        return table.like(more, labels or features.labels[side], longer=labels is None)

    def _for(self, new: Any, weights: Any, row_features: Any, col_features: Any) -> Predictor:
        """The predictor of the fit's own rows or of new ones, for every label that has features."""
        if new is not None or weights is not None:
            predictor = self._of_rows(new, weights, row_features).with_cold(1, self._table(1))
        else:
            predictor = self._widest
            if row_features is not None:
                predictor = predictor.with_cold(0, self._table(0, row_features))
        return predictor if col_features is None else predictor.with_cold(1, self._table(1, col_features))

    def _of_rows(self, new: Any, weights: Any, row_features: Any) -> Predictor:
        own = self.predictor
        if new is None:
            if weights is not None or row_features is not None:
                name = "row_features" if weights is None else "weights"
                raise ValueError(f"{name}= applies only to new rows. Pass those rows too, as new=.")
            return own
        cells, form = read_new(new, own.cells.col_labels, own.form, weights)
        cells, typical = replace(cells, unlisted_zero=own.cells.unlisted_zero), self.row_rule.typical_weights
        if cells.weights is None and typical is not None:
            cells = cells.with_column_weights(typical)
        if len(cells):
            cells = cleaned(cells, self.choices.duplicates)
        used = replace(cells, values=own.units.targets(cells)).within_columns(own.col_counts > 0)
        # Positions among new rows say nothing of the fit's own.
        is_anonymous = row_features is None and (
            cells.row_labels.by_position or self.predictor.cells.row_labels.by_position
        )
        table = None if is_anonymous else self._table(0, row_features, cells.row_labels)
        prior = own.features.of_new_rows(used, table) if own.features else 0.0
        U, row_offsets = self.row_rule.fit_rows(used, own.model, self.choices.recipe, prior)
        model, counts = replace(own.model, U=U, row_offsets=row_offsets), used.counts()[0]
        predictor = replace(own, cells=cells, form=form, model=model, row_counts=counts, has_cells=True)
        predictor.warn_of_empty(cells.row_labels, counts, table)
        return predictor

    @cached_property
    def _errors(self) -> HeldOut:
        if self.held_out is not None:
            return self.held_out
        own, choices = self.predictor, self.choices
        if not own.has_cells:
            raise ValueError(
                'A fit made on several processes has intervals only if it was made with lam="auto", '
                "and has no unlisted zeros."
            )
        cells = replace(own.cells, values=own.units.targets(own.cells))
        # An earlier fit's components have seen the cells that are about to be held out.
        features = (
            Features((cells.row_labels, cells.col_labels))
            if own.features is None
            else replace(own.features, components=None)
        )
        with open_session(Settings(seed=choices.seed, max_rank=choices.max_rank)) as session:
            held_out = _fit.Fitter(
                cells, Part.whole(cells.shape), choices.recipe, session, features
            ).errors_at(self.lam)
        if session.interrupted:
            raise KeyboardInterrupt
        return held_out
