"""Which predictor answers a call to a fit, and what is kept from one call to the next."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Array
from ._new_rows import NewRows
from ._predictor import Predictor
from ._recommend import Filters, Neighbours, Recommender


class Request(NamedTuple):
    """What a call brings that the fit never saw."""

    new: Any = None
    weights: Any = None
    row_features: Any = None
    col_features: Any = None


class Serving:
    def __init__(self, new_rows: NewRows) -> None:
        self.own, self.new_rows = new_rows.fitted, new_rows
        self._neighbours: Neighbours | None = None

    def of_rows(self, request: Request) -> Predictor:
        """The predictor of the fit's own rows, or of new ones."""
        new, weights, row_features, _ = request
        if new is not None:
            return self.new_rows.predictor(new, weights, row_features)
        if weights is not None or row_features is not None:
            name = "row_features" if weights is None else "weights"
            raise ValueError(f"{name}= applies only to new rows. Pass those rows too, as new=.")
        return self.own

    def predictor(self, request: Request) -> Predictor:
        """The same, with every label that has features."""
        (new, weights, row_features, col_features), table = request, self.own.feature_table
        if new is not None or weights is not None:
            predictor = self.of_rows(request).with_cold(1, table(1))
        elif row_features is not None:
            predictor = self._with_cold.with_cold(0, table(0, row_features))
        else:
            predictor = self._with_cold
        return predictor if col_features is None else predictor.with_cold(1, table(1, col_features))

    def recommend(self, rows: Any, n: int, request: Request, filters: Filters) -> tuple[Any, Any, Array]:
        is_one_user = isinstance(request.new, dict | list) and self.own.cells.confidence
        is_plain = all(each is None for each in (rows, *request[1:], self.own.features)) and not filters
        if is_one_user and is_plain:
            return self._recommend_to_one_user(request.new, n)
        predictor = self.predictor(request)
        recommender = self._recommender if request.col_features is None else Recommender(predictor)
        return recommender.recommend(predictor, rows, n, filters)

    def neighbours(self, shrinkage: float) -> Neighbours:
        if (kept := self._neighbours) is None or kept.shrinkage != shrinkage:
            kept = self._neighbours = Neighbours(self._with_cold, shrinkage)
        return kept

    @cached_property
    def _with_cold(self) -> Predictor:
        """The fit's own predictor, with the labels that have only features."""
        own = self.own
        return own.with_cold(0, own.feature_table(0)).with_cold(1, own.feature_table(1))

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self._with_cold)

    def _recommend_to_one_user(self, events: Any, n: int) -> tuple[Any, Any, Array]:
        """A shortcut for one user's events. Making them a predictor would take as long as the rest."""
        cells = self.new_rows.read(events)[0]
        used = cells.within_columns(self.own.col_counts > 0)
        if not len(used):
            self.own.warn_of_empty(cells.row_labels, np.zeros(1))
        return self._recommender.for_one_user(self.new_rows.fit(used)[0], cells, n)
