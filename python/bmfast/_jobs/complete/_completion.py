"""The result of `complete` and of `interactions`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ..._checks import non_negative
from ..._data._labels import UNKNOWN, Labels
from ..._data._suspects import NO_SUSPECTS
from ..._engine import Settings, Solution
from ..._engine._solution import without_problem
from ..._fitting._lam_search import Path
from ..._plot._series import LEVEL, draw_series
from ..._plot._solution import draw, headline
from ..._storage._schema import stored
from ...losses._base import Loss
from ._hold_out import HeldOut
from ._intervals import check_level, errors_at, intervals
from ._new_rows import NewRows
from ._predictor import Predictor, RowRule
from ._programs import Recipe
from ._recommend import Filters
from ._serving import Request, Serving
from ._shown import shown_series


@stored("options")
@dataclass(frozen=True)
class Choices:
    """The options that still matter after the fit."""

    recipe: Recipe
    duplicates: str
    seed: int
    max_rank: int | None
    chose_units: bool = False  # the fit standardised the columns unasked
    missing: tuple[Any, ...] | None = None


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
        The number of observed cells that were fitted.
    suspects : DataFrame
        The wild cells that the fit set aside, with their ``row``, ``column``, ``value`` and ``expected``.
    loss : loss
    count_weighting : float
    path : Path or None
        With ``lam="auto"``, the search's `lam`, `rank`, `error` and `features`, and the position `best`.
    held_out_error : float or None
        ``path.error[path.best]``.
    confidence : float or None
        After `interactions`, the confidence that it used.
    held_out_ranking : dict or None
        After `interactions`, the ``ndcg`` and ``recall`` of each user's top ten among held-out events, and
        those of the most popular items, as ``popularity_ndcg`` and ``popularity_recall``.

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
    path: Path | None
    predictor: Predictor
    row_rule: RowRule
    held_out: HeldOut | None
    choices: Choices
    held_out_ranking: dict[str, float] | None = None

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
    def suspects(self) -> Any:
        cells = self.predictor.cells
        return self.predictor.suspects.table(cells.row_labels, cells.col_labels)

    @property
    def count_weighting(self) -> float:
        return self.choices.recipe.count_weighting

    @property
    def loss(self) -> Loss:
        return self.predictor.units.loss

    @property
    def held_out_error(self) -> float | None:
        return None if self.path is None else float(self.path.error[self.path.best])

    @property
    def confidence(self) -> float | None:
        rule = self.predictor.cells.confidence
        return rule.strength if rule else None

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
        predictor = self._serving.predictor(Request(new, weights, row_features, col_features))
        predictor = predictor.with_times(rows, cols)
        i, j, shape = predictor.locate(rows, cols)
        return predictor.predict(i, j).reshape(shape)[()]

    def interval(
        self, rows: Any, cols: Any, *, level: float = 0.9, row_features: Any = None, col_features: Any = None
    ) -> tuple[Any, Any]:
        """Bound the values of the cells (rows[k], cols[k]), from the errors on held-out cells.

        Of gaps that are like the observed cells, about the share `level` falls inside. That holds on average
        over cells, not for each row or column. If `lam` was given, the first call fits once more.

        Parameters
        ----------
        rows, cols : label or sequence of labels
            As in `predict`.
        level : float
            The probability to cover.
        row_features, col_features : optional
            As in `predict`.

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
        if self.predictor.cells.confidence:
            raise ValueError("A fit to events has no intervals: its scores rank items, and measure nothing.")
        check_level(level, self.loss)
        predictor = self._serving.predictor(Request(None, None, row_features, col_features))
        predictor = predictor.with_times(rows, cols)
        i, j, shape = predictor.locate(rows, cols)
        low, high = intervals(predictor, self._errors, i, j, level)
        return low.reshape(shape)[()], high.reshape(shape)[()]

    def filled(self, new: Any = None, *, weights: Any = None, row_features: Any = None) -> Any:
        """Return the whole table, with predictions in the gaps and the observed cells as they were.

        Parameters
        ----------
        new : optional
            Rows to fill in place of the fit's own, in any form that `complete` takes, or one row as a Series,
            a dict or a flat array. Columns are matched by label where both sides have labels. Each row is
            solved on its own, with the fit's columns held fixed. Columns that it never observed are unused.
            After a fit with smooth rows, the new rows are solved together, as a series of their own.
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
        return self._serving.of_rows(Request(new, weights, row_features)).filled()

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
        include_seen: bool = False,
        exclude: Any = None,
        as_frame: bool = True,
    ) -> Any:
        """List each row's highest predictions among the columns that it does not have yet.

        Parameters
        ----------
        rows : label or sequence of labels, optional
            All rows by default. One that the fit never saw gets a warning, and is ranked by the offsets, or
            after `interactions` by popularity. A table or a dict cannot be labels, and is taken as `new`.
        n : int
            The most columns to list for a row.
        new, weights : optional
            Rows that the fit never saw, as in `filled`. `rows` then names some of those. After
            `interactions` they are events, and one user's may be a list of items or a dict of amounts.
        row_features, col_features : optional
            The features of labels that have arrived since the fit, in the form that the fit's had.
        candidates : sequence of labels, optional
            The only columns to consider.
        min_count : int
            Leave out the columns with fewer observations than this.
        include_seen : bool
            Whether a row may be offered the columns that it has.
        exclude : sequence of labels, dict or DataFrame, optional
            Columns to leave out: for every row, or as a dict from a row to its own, or as a table of pairs.
        as_frame : bool
            If False, return the table's three columns as arrays, which is quicker.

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
        filters = Filters(candidates, min_count, include_seen, exclude)
        found = self._serving.recommend(rows, n, Request(new, weights, row_features, col_features), filters)
        return _frame(("row", "column", "score"), found) if as_frame else tuple(map(np.asarray, found))

    def similar(
        self, cols: Any = None, n: int = 10, *, candidates: Any = None, shrinkage: float = 10.0
    ) -> Any:
        """List the columns that are most like each of these.

        Parameters
        ----------
        cols : label or sequence of labels, optional
            All columns by default.
        n : int
            The most to list for each.
        candidates : sequence of labels, optional
            The only columns to consider.
        shrinkage : float
            The score is the cosine between two rows of `V`, times ``count / (count + shrinkage)``, where the
            other column has `count` observations. That keeps rare columns from crowding the list.

        Returns
        -------
        DataFrame
            With the columns ``column``, ``other`` and ``score``, each column's nearest first.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.complete([[5, 5, 1], [1, 1, 5], [4, None, 2]], lam=0.1, offsets=False)
        >>> fit.similar(0, n=1, shrinkage=0).round(1)
           column  other  score
        0       0      1    1.0
        """
        neighbours = self._serving.neighbours(non_negative(shrinkage, "shrinkage"))
        return _frame(("column", "other", "score"), neighbours.similar(cols, n, candidates))

    def without_observations(self) -> "Completion":
        """Return the same model without anybody's observations, to save for serving.

        It keeps the labels, the factors and any features. It no longer knows what a row already has.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.complete([[4, 2], [6, 3], [2, None]], lam=0.001, offsets=False)
        >>> fit.without_observations().recommend(2, exclude=[0]).round(1)
           row  column  score
        0    2       1    1.0
        """
        own = self.predictor
        cells, form = own.cells.subset(np.arange(0)), replace(own.form, wide=None)
        predictor = replace(own, cells=cells, form=form, has_cells=False, suspects=NO_SUSPECTS)
        return without_problem(self, predictor=predictor, held_out=None)

    def aligned_to(self, earlier: "Completion") -> "Completion":
        """Return the same model, with its factors turned to bring `V` nearest to an earlier fit's.

        Columns are matched by label. No prediction changes, but the factors lose their standard form, and
        have as many columns as the earlier ones if those had more.

        Examples
        --------
        >>> import bmfast as bm
        >>> first = bm.complete([[2, 0], [0, 1.9]], lam=0.01, offsets=False)
        >>> second = bm.complete([[1.9, 0], [0, 2]], lam=0.01, offsets=False)
        >>> [float(abs(fit.V - first.V).max().round(1)) for fit in (second, second.aligned_to(first))]
        [1.4, 0.0]
        """
        if not isinstance(earlier, Completion):
            raise TypeError(f"aligned_to takes an earlier fit, not {type(earlier).__name__}.")
        positions = earlier.predictor.cells.col_labels.match(self.col_labels)
        if not (shared := positions != UNKNOWN).any():
            raise ValueError(
                "The earlier fit shares no column label with this one, so there is nothing to match."
            )
        factors, width = (
            (self.U, self.V, earlier.V[positions[shared]]),
            max(self.V.shape[1], earlier.V.shape[1]),
        )
        U, V, target = (np.pad(F, ((0, 0), (0, width - F.shape[1]))) for F in factors)
        turn = orthogonal_procrustes(V[shared], target)[0] if width else np.eye(0)
        return replace(self, U=U @ turn, V=V @ turn)

    def plot(self) -> Any:
        def ends(rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            check_level(LEVEL, self.loss)
            return intervals(self.predictor, self._errors, rows, cols, LEVEL)

        series = shown_series(self.predictor, ends)
        return draw_series(series, headline(self)) if series else draw(self)

    def summary(self) -> dict[str, Any]:
        lines: dict[str, Any] = {"shape": self.shape, "observed": self.observed}
        if self.confidence is not None:
            lines |= (self.held_out_ranking or {}) | {"confidence": self.confidence}
        elif self.path is not None:
            lines["held_out_error"] = self.held_out_error
        if order := self.predictor.order:
            lines |= {"order": order.name, "span": order.span}
        if self.predictor.features is not None:
            lines["features"] = self.predictor.features.name
        if self.path is not None and not self.count_weighting:
            lines["count_weighting"] = self.count_weighting
        if len(self.predictor.suspects):
            lines["suspects"] = len(self.predictor.suspects)
        if (wide := self.predictor.form.wide) and len(wide.other_columns):
            lines["passed_through"] = list(wide.other_columns)
        if self.choices.chose_units:
            lines["standardized"] = True
        return lines | super().summary()

    @cached_property
    def _serving(self) -> Serving:
        choices = self.choices
        return Serving(
            NewRows(self.predictor, self.row_rule, choices.recipe, choices.duplicates, choices.missing)
        )

    @cached_property
    def _errors(self) -> HeldOut:
        if self.held_out is not None:
            return self.held_out
        settings = Settings(seed=self.choices.seed, max_rank=self.choices.max_rank)
        return errors_at(self.lam, self.predictor, self.choices.recipe, settings)


def without_rows(fit: Completion) -> Completion:
    """A fit to an array with only what new rows need. Its own rows' factors would give those rows away."""
    own, none = fit.without_observations().predictor, slice(0)
    model = replace(own.model, U=fit.U[none].copy(), row_offsets=np.empty(0))
    cells = replace(own.cells, row_labels=Labels("row", 0))
    predictor = replace(own, cells=cells, model=model, row_counts=own.row_counts[none].copy())
    return without_problem(fit, U=model.U, row_offsets=model.row_offsets, predictor=predictor, held_out=None)


def _frame(names: tuple[str, ...], columns: tuple[Any, ...]) -> Any:
    import pandas as pd

    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
