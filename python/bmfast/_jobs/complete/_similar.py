"""The columns that are most like a given one."""

from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._labels import UNKNOWN
from ._predictor import Predictor
from ._ranking import NOTHING, Ranker
from ._recommend import allowed_columns, asked, check_counts


class Neighbours:
    """Scores are cosines between rows of V, times count / (count + shrinkage) for the other column.

    A column that few rows have points wherever those rows do, so its cosines are often high by chance.
    """

    def __init__(self, predictor: Predictor, shrinkage: float) -> None:
        V, counts = predictor.model.V, predictor.popularity
        self.labels, self.shrinkage = predictor.cells.col_labels, shrinkage
        lengths = np.linalg.norm(V, axis=1)
        self.has_direction = lengths > 0
        self.directions = V / np.where(self.has_direction, lengths, 1)[:, None]
        trust = counts / (counts + shrinkage) if shrinkage else np.ones(len(V))
        self.ranker = Ranker(trust[:, None] * self.directions)

    def similar(self, cols: Any, n: int, candidates: Any) -> tuple[Any, Any, Array]:
        """The column, the other column and the score of each pair."""
        check_counts(n=n)
        names, positions = asked(self.labels, cols, "nothing is listed for them")
        allowed, places = allowed_columns(self.labels, candidates), np.arange(len(positions))
        allowed = self.has_direction if allowed is None else allowed & self.has_direction
        itself = places, places + 1, positions.astype(np.int32)
        best, scores = self.ranker.best(self.directions[positions], int(n), itself, allowed)
        listed = (best != NOTHING) & ((positions != UNKNOWN) & self.has_direction[positions])[:, None]
        return names[np.nonzero(listed)[0]], self.labels.array[best[listed]], scores[listed]
