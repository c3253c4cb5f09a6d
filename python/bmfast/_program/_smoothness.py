"""The metric of a side that is in order: a block pays for how much each row departs from the one before."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from .._checks import Array
from .._native._tall import column_products, gram
from ._metrics import Metric, Root

_LEAST_STEP = 1e-3  # rows at one time count as this far apart


class Smoothness(Metric):
    """K[i, j] = exp(-|times[i] - times[j]| / span) / (1 - c^2), where c = exp(-1 / span).

    That is the covariance of an Ornstein-Uhlenbeck process, so Q is tridiagonal in time order, however the
    times are spaced. Where they are 1 apart, row t costs |U[t] - c U[t - 1]|^2.

    Attributes
    ----------
    order : ndarray or slice
        The rows in time order.
    links : ndarray
        In that order, minus Q's entry between each row and the one before. The first is 0.
    """

    is_chain = True
    links: Array

    def __init__(self, times: Array, span: float) -> None:
        is_sorted = bool((np.diff(times) >= 0).all())
        self.order = slice(None) if is_sorted else np.argsort(times, kind="stable")
        steps = np.maximum(np.diff(times[self.order], prepend=-np.inf), _LEAST_STEP)
        scales = np.sqrt(np.expm1(-2 / span) / np.expm1(-2 * steps / span))
        carried = scales * np.exp(-steps / span)
        self._root = _Innovations(self.order, scales, carried)
        self.links = scales * carried
        diagonal = scales**2 + np.append(carried[1:], 0.0) ** 2
        self.weights = self._root.in_given_order(diagonal)
        self.largest = float((diagonal + self.links + np.append(self.links[1:], 0.0)).max())
        # K has no negative entry, so its largest row sum bounds its eigenvalues.
        self._root.magnification = self.largest * float(self.solve(np.ones((len(times), 1))).max())

    def apply(self, U: Array) -> Array:
        return self._root.transpose_solve(self._root.solve(U))

    def solve(self, Z: Array) -> Array:
        return self._root.times(self._root.transpose_times(Z))

    def root(self) -> Root:
        return self._root

    def gram(self, U: Array) -> Array:
        """U' Q U."""
        return gram(self.whitened(U))

    def column_costs(self, U: Array) -> Array:
        block = self.whitened(U)
        return column_products(block, block)


class _Innovations(Root):
    """R^-1 puts the rows in time order, and takes scales[t] U[t] - carried[t] U[t - 1]."""

    def __init__(self, order: Array | slice, scales: Array, carried: Array) -> None:
        self.order, self.scales, self.carried = order, scales[:, None], carried[1:, None]
        self.band = np.asfortranarray([scales, np.append(-carried[1:], 0.0)])

    def in_given_order(self, items: Array) -> Array:
        out = np.empty(items.shape)
        out[self.order] = items
        return out

    def times(self, block: Array) -> Array:
        return self.in_given_order(self._substituted(block, "N"))

    def transpose_times(self, block: Array) -> Array:
        return np.ascontiguousarray(self._substituted(block[self.order], "T"))

    def solve(self, block: Array) -> Array:
        rows = block[self.order]
        out = self.scales * rows
        out[1:] -= self.carried * rows[:-1]
        return out

    def transpose_solve(self, block: Array) -> Array:
        out = self.scales * block
        out[:-1] -= self.carried * block[1:]
        return self.in_given_order(out)

    def _substituted(self, block: Array, transposed: str) -> Array:
        return lapack.dtbtrs(self.band, block, "L", transposed)[0] if block.size else block
