"""A dense sensing operator rounded to 16 bits, which is read four or eight times as fast.

It serves only solvers. `_engine/_refinement.py` checks their work on the operator itself.
"""

import math
from functools import cached_property

import numpy as np

from .._checks import Array
from .._memory import memory_limit
from .._native import kernels, thread_count

_LEAST_BYTES = 1 << 23  # a smaller operator stays in cache, where a pass costs little beside Python's work
_MOST_SHARE = 0.3  # of the operator's memory, which the copy may add
_WORDS_PER_LINE = 16


def _row_words(shape: tuple[int, int], symmetric: bool) -> int:
    """A row has two values in each word, and whole cache lines."""
    values = math.comb(shape[0] + 1, 2) if symmetric else math.prod(shape)
    return math.ceil(values / 2 / _WORDS_PER_LINE) * _WORDS_PER_LINE


def quantising_pays(rows: Array, shape: tuple[int, int], symmetric: bool) -> bool:
    added = 4 * len(rows) * _row_words(shape, symmetric)
    return rows.nbytes >= _LEAST_BYTES and added <= min(
        _MOST_SHARE * rows.nbytes, (memory_limit() - rows.nbytes) / 2
    )


class QuantisedNormal:
    """H = A' diag(weights) A, to about four digits. With `symmetric`, it acts on symmetric matrices only."""

    def __init__(self, rows: Array, shape: tuple[int, int], weights: Array, symmetric: bool) -> None:
        self._rows, self._shape, self._weights, self._symmetric = rows, shape, weights, symmetric

    @cached_property
    def _rounded(self) -> tuple[Array, Array, float]:
        """The words, and the weights for their units: as float32 numbers up to 1, and a common factor."""
        rows, side = self._rows, self._shape[0] if self._symmetric else 0
        words, scales = (
            np.empty((len(rows), _row_words(self._shape, self._symmetric)), np.int32),
            np.empty(len(rows)),
        )
        kernels.sensing.quantise(rows, side, words, scales, thread_count())
        weights = self._weights * scales**2
        largest = float(np.abs(weights).max()) or 1.0
        return words, (weights / largest).astype(np.float32), largest

    @cached_property
    def _places(self) -> Array:
        """For each cell, the place of its value in a row."""
        i, j = np.indices(self._shape)
        high, low = np.maximum(i, j), np.minimum(i, j)
        return high * (high + 1) // 2 + low if self._symmetric else i * self._shape[1] + j

    def form_and_product(self, K: Array) -> tuple[float, Array]:
        """<K, H[K]> and H[K], from one pass."""
        x = np.bincount(self._places.ravel(), K.ravel(), 2 * _row_words(self._shape, self._symmetric))
        if not 0 < (size := float(np.abs(x).max())) < math.inf:
            return size, np.zeros(self._shape)
        words, weights, largest = self._rounded
        measured, g = np.empty(len(words), np.float32), np.empty(len(x), np.float32)
        kernels.sensing.quantised_normal(
            words, (x / size).astype(np.float32), weights, measured, g, thread_count()
        )
        form = largest * size * size * float(weights @ np.square(measured, dtype=float))
        return form, (largest * size * g.astype(float))[self._places]
