"""The items whose inner products with a query are largest, without a matrix of all the products."""

from typing import Any

import numpy as np

from ..._checks import Array
from ..._memory import require_memory
from ..._native import kernels, thread_count

NOTHING = -1  # fills a list that has too few items
_BYTES_PER_ANSWER = 64  # a line of the final table, with its copies on the way
_NEEDS_NO_CHECK = 10_000  # answers; asking the system for its memory takes longer than listing them


class Ranker:
    """It holds one vector for each item, prepared once for any number of queries."""

    def __init__(self, items: Array) -> None:
        self.items = _with_a_column(items)
        self._catalogue = kernels.ranking.Catalogue(self.items)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ranker, (self.items,)

    def best(
        self,
        queries: Array,
        n: int,
        excluded: tuple[Array, Array, Array] | None = None,
        allowed: Array | None = None,
        threads: int = 0,
    ) -> tuple[Array, Array]:
        """Each query's n best items and their products, best first.

        `excluded` is (starts, ends, items): query q may not be given the sorted items[starts[q] : ends[q]].
        `allowed` marks the only items to consider.
        """
        count, n = len(queries), min(n, len(self.items))
        if count * n > _NEEDS_NO_CHECK:
            require_memory(_BYTES_PER_ANSWER * n * count, f"Listing {n:,} columns for {count:,} rows")
        starts, ends, items = excluded or (*np.zeros((2, count), np.int64), np.empty(0, np.int32))
        found, scores = np.empty((count, n), np.int32), np.empty((count, n))
        self._catalogue.best(
            _with_a_column(queries), starts, ends, items, allowed, found, scores, threads or thread_count()
        )
        return found, scores


def _with_a_column(vectors: Array) -> Array:
    """As the kernel takes them. At rank 0, every product is 0."""
    return np.ascontiguousarray(vectors, np.float64) if vectors.shape[1] else np.zeros((len(vectors), 1))
