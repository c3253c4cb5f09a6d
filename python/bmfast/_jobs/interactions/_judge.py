"""How well a model ranks the events that it has not seen."""

from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..complete._ranking import NOTHING, Ranker

TOP = 10
_MOST_USERS = 5000  # enough to compare two models to about 1%, and each costs a pass over all the items


class Quality(NamedTuple):
    """Means over the users, for their TOP best items among those that they do not have."""

    ndcg: float
    recall: float


class Judge:
    def __init__(self, kept: Cells, held: Cells, seed: int) -> None:
        counts = held.counts()[0]
        users = np.flatnonzero(counts)
        self.users = np.sort(np.random.default_rng(seed).permutation(users)[:_MOST_USERS])
        self.counts, self.n_items = counts[self.users], held.shape[1]
        self.wanted = np.sort(np.ravel_multi_index((held.rows, held.cols), held.shape))
        starts, items, _ = kept.by_rows()
        self.seen = starts[self.users], starts[self.users + 1], items
        popularity = 1.0 * kept.counts()[1][:, None]
        self.popular = Ranker(popularity).best(np.ones((len(self.users), 1)), TOP, self.seen)[0]

    def of_popularity(self) -> Quality:
        return self._quality(self.popular)

    def of_factors(self, U: Array, V: Array) -> Quality:
        """As in `recommend`, a user of whom nothing is known gets the most popular items."""
        best, known = self.popular.copy(), U[self.users].any(axis=1)
        starts, ends, items = self.seen
        best[known] = Ranker(V).best(U[self.users[known]], TOP, (starts[known], ends[known], items))[0]
        return self._quality(best)

    def _quality(self, best: Array) -> Quality:
        keys = self.users[:, None] * self.n_items + best
        places = np.searchsorted(self.wanted, keys).clip(max=len(self.wanted) - 1)
        hits = (self.wanted[places] == keys) & (best != NOTHING)
        gains = 1 / np.log2(2 + np.arange(best.shape[1]))
        ideal = np.cumsum(gains)[np.minimum(self.counts, len(gains)) - 1]
        return Quality(float(np.mean(hits @ gains / ideal)), float(np.mean(hits.sum(axis=1) / self.counts)))
