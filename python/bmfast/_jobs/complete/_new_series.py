"""Times that a smooth fit never saw: new rows as a series of their own, and times among the fit's."""

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._data._cells import Cells
from ..._native._tall import paired_rows
from ..._program._factors import inner
from ...losses import Loss
from ...solvers._chains import ChainedRows
from ._order import Order

_MOST_STEPS, _ACCURACY = 100, 1e-12


def fit_series(cells: Cells, order: Order, loss: Loss, design: Array, levels: Array, lam: float) -> Array:
    """The rows X with the least loss of X design' + levels, plus their penalty, by damped Newton steps."""
    X, metric, weights = np.zeros((cells.shape[0], design.shape[1])), order.metric, cells.weights_or_ones()
    if not (X.size and len(cells)):
        return X
    places = sp.csr_array((np.arange(len(cells)), (cells.rows, cells.cols)), cells.shape)
    rows, linked = ChainedRows(places, metric), np.full(X.shape[1], lam)

    def at(X: Array) -> tuple[float, Array, Array]:
        x = paired_rows(X, design, np.zeros(len(X)), levels, cells.rows, cells.cols)
        values, slopes, curvatures = (weights * each for each in loss.terms(x, cells.values))
        G = sp.csr_array((slopes[places.data], places.indices, places.indptr), cells.shape)
        return values.sum() + lam * metric.cost(X) / 2, G @ design + lam * metric.apply(X), curvatures.clip(0)

    (value, gradient, curvatures), length = at(X), 1.0
    for _ in range(_MOST_STEPS):
        step = length * rows.solve(curvatures, design, np.outer(metric.weights, linked), linked, gradient)
        if not inner(gradient, step) > _ACCURACY * value:
            break
        if (trial := at(X - step))[0] < value:
            X, (value, gradient, curvatures), length = X - step, trial, min(2 * length, 1.0)
        else:
            length /= 2
    return X


def between(factor: Array, order: Order, times: Array) -> Array:
    """The rows that a smooth side's factor would have at other times, had they been there as empty ones."""
    known, rows = np.pad(order.placed[order.sequence], 1, constant_values=(-np.inf, np.inf)), order.sequence
    after = np.searchsorted(known, times)
    a, b = (times - known[after - 1]) / order.span, (known[after] - times) / order.span
    shares = np.exp(-a) * np.expm1(-2 * b), np.exp(-b) * np.expm1(-2 * a)
    earlier, later = factor[rows[(after - 2).clip(0)]], factor[rows[(after - 1).clip(max=len(rows) - 1)]]
    return (shares[0][:, None] * earlier + shares[1][:, None] * later) / np.expm1(-2 * (a + b))[:, None]
