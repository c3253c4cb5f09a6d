"""A vector autoregression over a table's coded rows, fitted by EM. With no lags it is one Gaussian.

Each row is a linear function of the rows before it, plus noise. Given the observed cells, the gaps are then
Gaussian with a banded precision. `steps` has each row's time since the one before, which is infinite where a
series starts.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._checks import Array
from ..._native import kernels
from ..._native._pieces import chunks
from ..._storage._schema import stored

_LEAST_VARIANCE = 1e-9
_SHORTEST_STEP = 0.05  # in usual steps. Rows that are closer than this still differ by their noise
_OWN_RIDGE = 4.0  # a series' coefficient at its own lag k > 1 has the prior variance 1 / (4 k)
_ROWS_PER_SERIES = 0.25  # the noise's correlations shrink as if there were so many more rows with none
# A series' noise near a gap is measured on so many cells to each side, and so many more of the usual size.
_NEARBY, _USUAL = 25, 8.0
_OVERLAP = 0.1  # a long series is conditioned in pieces, each of which sees this share of its neighbours


@stored("autoregression")
@dataclass(frozen=True, eq=False)
class Autoregression:
    """`moments` is the covariance of consecutive rows, end to end, and was taken from `count` such windows.

    `ridge` acts on what a series takes from the others' past. If it `walks`, a row is the last plus noise.
    """

    centre: Array
    moments: Array
    count: float
    ridge: float
    walks: bool = False

    @classmethod
    def of(cls, filled: Array, steps: Array, lags: int, ridge: float) -> "Autoregression":
        """From a table that has no gaps."""
        centre, counts = filled.mean(axis=0), 1.0 * (depths_of(steps, lags) == lags)
        return cls(centre, _squares(filled - centre, counts, lags) / counts.sum(), counts.sum(), ridge)

    @property
    def lags(self) -> int:
        return len(self.moments) // len(self.centre) - 1

    @property
    def name(self) -> str:
        if self.walks:
            return "random walk"
        return f"autoregression of order {self.lags}" if self.lags else "Gaussian within groups"

    def as_walk(self) -> "Autoregression":
        last_two = slice(-2 * len(self.centre), None)
        return replace(self, moments=self.moments[last_two, last_two], walks=True)

    def step(self, table: Array, steps: Array, weights: Array | float = 1.0) -> "Autoregression":
        """The model after a step of EM on these weighted rows."""
        weights = np.broadcast_to(weights, len(table))
        whole = weights * (depths_of(steps, self.lags) == self.lags)
        counts = whole * self._precisions(steps)
        filled, _, squares = self.conditioned(table, steps, counts)
        centre = weights @ filled / weights.sum()
        squares += _squares(filled - centre, counts, self.lags)
        return replace(self, centre=centre, moments=squares / whole.sum(), count=float(whole.sum()))

    def conditioned(self, table: Array, steps: Array, counts: Array | None = None) -> tuple[Array, ...]:
        """Each cell's mean and variance, and the sum of the windows' covariances times their `counts`."""
        means, variances, squares = np.zeros(table.shape), np.empty(table.shape), 0 * self.moments
        self._condition(table, steps, means, variances, counts, squares)
        return means, variances, squares + np.triu(squares, 1).T

    def means(self, table: Array, steps: Array) -> Array:
        """The same means, for a third of the work."""
        means = np.zeros(table.shape)
        self._condition(table, steps, means)
        return means

    def draw(self, table: Array, steps: Array, spread: Array, rng: np.random.Generator) -> Array:
        """The table with its gaps drawn, with `spread` times the model's noise."""
        drawn = spread * rng.standard_normal(table.shape)
        self._condition(table, steps, drawn)
        return drawn

    def volatility(self, table: Array, filled: Array, steps: Array) -> Array:
        """For each cell, the variance of its series' noise near it, as a multiple of the usual one."""
        factors, (difference, _) = np.ones(table.shape), self._regression(self.lags)
        if self.lags == 0 or len(table) <= self.lags:
            return factors
        windows, squares = _windows(filled - self.centre, self.lags), np.zeros(table.shape)
        for rows in chunks(*windows.shape):
            squares[self.lags :][rows] = np.square(windows[rows] @ difference.T)
        squares *= self._precisions(steps)[:, None]
        is_seen, series = ~np.isnan(table), np.cumsum(np.isinf(steps))
        is_known = is_seen & np.roll(is_seen, 1, axis=0) & (depths_of(steps, self.lags) == self.lags)[:, None]
        starts, ends = np.searchsorted(series, series), np.searchsorted(series, series, "right")
        for k in np.flatnonzero(is_known.any(axis=0) & ~is_seen.all(axis=0)):
            before, gaps = np.append(0, np.cumsum(is_known[:, k])), np.flatnonzero(~is_seen[:, k])
            totals = np.append(0.0, np.cumsum(squares[is_known[:, k], k]))
            first = np.maximum(before[gaps] - _NEARBY, before[starts[gaps]])
            last = np.minimum(before[gaps] + _NEARBY, before[ends[gaps]])
            near = (totals[last] - totals[first]) / (totals[-1] / before[-1] + _LEAST_VARIANCE)
            factors[gaps, k] = (near + _USUAL) / (last - first + _USUAL)
        return factors

    def _condition(
        self,
        table: Array,
        steps: Array,
        filled: Array,
        variances: Array | None = None,
        counts: Array | None = None,
        squares: Array | None = None,
    ) -> None:
        """`filled` comes with noise. Neighbouring pieces use the same, so that a draw has no seam."""
        grams, precisions, noise = self._grams(), self._precisions(steps), filled.copy()
        pieces = list(chunks(*table.shape))
        for own in pieces:
            margin = int(_OVERLAP * pieces[0].stop) + self.lags
            rows = slice(max(own.start - margin, 0), own.stop + margin)
            inside = slice(own.start - rows.start, own.stop - rows.start)
            piece = noise[rows].copy()
            spreads = None if variances is None else np.empty(piece.shape)
            counted = np.zeros(len(piece))
            counted[inside] = 0.0 if counts is None else counts[own]
            kernels.gaussians.condition_series(
                np.ascontiguousarray(table[rows] - self.centre),
                depths_of(steps[rows], self.lags),
                precisions[rows],
                grams,
                piece,
                spreads,
                counted,
                None if counts is None else squares,
            )
            filled[own] = piece[inside] + self.centre
            if variances is not None and spreads is not None:
                variances[own] = spreads[inside]

    def _grams(self) -> Array:
        """For each number of earlier rows, the quadratic form that gives a row's squared, whitened noise."""
        grams = np.zeros((self.lags + 1, *self.moments.shape))
        for lags, gram in enumerate(grams):
            difference, noise = self._regression(lags)
            # As a square, it stays positive where a series has next to no noise.
            whitened, size = np.linalg.solve(np.linalg.cholesky(noise), difference), difference.shape[1]
            gram[:size, :size] = whitened.T @ whitened
        return grams.reshape(len(grams), -1)

    def _regression(self, lags: int) -> tuple[Array, Array]:
        """The matrix that takes a row and so many before it to the row's noise, and its covariance."""
        width, past = len(self.centre), lags * len(self.centre)
        moments, identity = self.moments[-past - width :, -past - width :], np.eye(width)
        if self.walks or lags == 0:
            slopes = np.eye(past, width)
        else:
            slopes = _own_slopes(moments, width, self.count)
            gram, products = moments[:past, :past], moments[:past, past:]
            slopes += np.linalg.solve(
                gram + self.ridge * past / self.count * np.eye(past), products - gram @ slopes
            )
        difference = np.hstack([-slopes.T, identity])
        noise, extra = difference @ moments @ difference.T, 1 + _ROWS_PER_SERIES * width
        noise *= (self.count + extra * identity) / (self.count + extra)
        return difference, noise + _LEAST_VARIANCE * identity

    def _precisions(self, steps: Array) -> Array:
        """The noise of k steps is (1 - r^k) / (1 - r) times that of one, where the share r persists."""
        steps = np.where(np.isfinite(steps), steps, 1.0).clip(_SHORTEST_STEP)
        if self.walks or self.lags == 0 or (steps == 1).all():
            return 1 / steps if self.walks else np.ones(len(steps))
        fresh = np.trace(self._regression(self.lags)[1]) / np.trace(self._regression(0)[1])
        persisting = float(np.clip(1 - fresh, _SHORTEST_STEP, 1 - _LEAST_VARIANCE))
        return (1 - persisting) / (1 - persisting**steps)


def depths_of(steps: Array, lags: int) -> Array:
    """How many earlier rows of its series each row follows from."""
    places = np.arange(len(steps))
    starts = np.maximum.accumulate(np.where(np.isinf(steps), places, 0))
    return np.minimum(places - starts, lags).astype(np.int32)


def interpolated(table: Array, steps: Array) -> Array:
    """Each series linear in its gaps, level beyond its ends, and NaN if it is empty."""
    starts, filled = np.isinf(steps), np.full(table.shape, np.nan)
    series, times = np.cumsum(starts), np.cumsum(np.where(starts, 1.0, steps.clip(_SHORTEST_STEP)))
    for k, values in enumerate(table.T):
        if len(seen := np.flatnonzero(~np.isnan(values))) == 0:
            continue
        after = np.searchsorted(seen, np.arange(len(values)))
        before, after = seen[(after - 1).clip(0)], seen[after.clip(max=len(seen) - 1)]
        has_before, has_after = series[before] == series, series[after] == series
        filled[:, k] = np.select(
            [has_before & has_after, has_before, has_after],
            [np.interp(times, times[seen], values[seen]), values[before], values[after]],
            np.nan,
        )
    return filled


def best_order(filled: Array, steps: Array, most: int) -> int:
    """The number of its own lags that suits the typical series, by Akaike's criterion."""
    counts = 1.0 * (depths_of(steps, most) == most)
    logs = np.zeros(most + 1)
    for column in (filled - filled.mean(axis=0)).T:
        moments = _squares(column[:, None], counts, most) / counts.sum() + _LEAST_VARIANCE * np.eye(most + 1)
        # With the lags in order and the row itself last, the factor's last row has what each lag explains.
        order = [*range(most - 1, -1, -1), most]
        explained = np.square(np.linalg.cholesky(moments[np.ix_(order, order)])[-1])
        logs += np.log(np.cumsum(explained[::-1])[::-1])
    return int(np.argmin(logs / filled.shape[1] + 2 * np.arange(most + 1) / counts.sum()))


def _own_slopes(moments: Array, width: int, count: float) -> Array:
    """Each series' regression on its own past, as a matrix that acts on all the series' pasts."""
    size = len(moments) // width
    own = np.einsum("ajbj->jab", moments.reshape(size, width, size, width))
    own = own + _LEAST_VARIANCE * np.eye(size)
    noise = own[:, -1, -1] - own[:, -1, -2] ** 2 / own[:, -2, -2]
    penalties = _OWN_RIDGE / count * np.diag([*range(size - 1, 1, -1), 0])
    found = np.linalg.solve(own[:, :-1, :-1] + noise[:, None, None] * penalties, own[:, :-1, -1:])
    return (found.transpose(1, 0, 2) * np.eye(width)).reshape(-1, width)


def _windows(table: Array, lags: int) -> Array:
    """Each run of lags + 1 rows, end to end."""
    return sliding_window_view(np.ravel(table), (lags + 1) * table.shape[1])[:: table.shape[1]]


def _squares(table: Array, counts: Array, lags: int) -> Array:
    """The sum of counts[t] z z', where z is the rows from t - lags to t."""
    windows = _windows(table, lags)
    total = np.zeros((windows.shape[1],) * 2)
    for rows in chunks(*windows.shape):
        scaled = windows[rows] * np.sqrt(counts[lags:][rows, None])
        total += scaled.T @ scaled
    return total
