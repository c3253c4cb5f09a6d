"""What the rows of a group share: an effect on each coordinate, which is their mean, shrunk.

The shrinkage follows the covariances within and between groups, as in a model with random intercepts. The
cost is linear in the rows, whatever the number of levels. A row's code is its level, or -1 if it has none.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..._checks import Array
from ..._storage._schema import stored
from ._candidate import ROUGH, converge
from ._coding import column_means
from ._layout import Layout
from ._mixture import Mixture
from ._series import Autoregression, interpolated

_ROUNDS = 3  # of EM. The groups' observed means are a close start
_LEAST_VARIANCE = 1e-9
_RIDGE = 1.0  # in levels, of the covariance that fills a level's unobserved coordinates


@stored("group effects")
@dataclass(frozen=True, eq=False)
class Effects:
    """Each level's effects, their variances, and its counts of observed cells.

    The covariance within groups is L' L, and that between them L' diag(ratios) L, where L is the `loadings`.
    """

    means: Array
    variances: Array
    counts: Array
    ratios: Array
    loadings: Array

    def draw(self, rng: np.random.Generator) -> Array:
        """Each level's effects. Their errors are correlated as for whole rows, and gaps add to them."""
        whole = _uncertain(self.ratios, self.counts.max(axis=1))
        extra = (self.variances - whole @ np.square(self.loadings)).clip(0)
        shared, own = rng.standard_normal((2, *self.means.shape))
        return self.means + (shared * np.sqrt(whole)) @ self.loadings + own * np.sqrt(extra)

    def extended(self, table: Array, codes: Array) -> "Effects":
        """With the levels that only these rows have, each from its own cells, and a last one for code -1."""
        known, squares = len(self.means), np.square(self.loadings)
        between, within = self.ratios @ squares + _LEAST_VARIANCE, squares.sum(axis=0)
        members = _members(np.maximum(codes - known, -1), max(codes.max(initial=0) - known + 1, 0) + 1)
        counts, sums = members @ (1.0 * ~np.isnan(table)), members @ np.nan_to_num(table)
        variances = 1 / (1 / between + counts / within)
        return replace(
            self,
            means=np.vstack([self.means, sums * variances / within]),
            variances=np.vstack([self.variances, variances]),
            counts=np.vstack([self.counts, counts]),
        )


def effects_of(table: Array, layout: Layout, groupings: int) -> list[Effects]:
    """The effects of the layout's first groupings, each given the others."""
    gaps, starts = np.isnan(table), np.full(len(table), np.inf)
    has_periods = layout.has_periods and groupings == len(layout.groups)
    # A time's effect would jump with the series that it lacks, unless their neighbours filled those.
    interpolates = has_periods and np.isfinite(layout.steps).any()
    is_idle = gaps.all(axis=1) & ~interpolates  # such rows would only slow EM
    members = [_members(np.where(is_idle, -1, layout.groups[k]), layout.sizes[k]) for k in range(groupings)]
    counts = [each @ (1.0 * ~gaps) for each in members]
    residuals, offsets = table - column_means(table), []
    for each, count in zip(members, counts, strict=True):
        offsets.append(each.T @ (each @ np.nan_to_num(residuals) / np.maximum(count, 1)))
        residuals = residuals - offsets[-1]
    filled, unknown = np.nan_to_num(residuals), np.zeros((table.shape[1],) * 2)
    effects: list[Effects] = []
    for _ in range(_ROUNDS if groupings else 0):
        if interpolates:
            filled = np.nan_to_num(interpolated(residuals, layout.steps))
        else:
            model = Autoregression.of(filled, starts, 0, 0.0)
            model = replace(model, moments=model.moments + unknown)
            filled, _, unknown = model.conditioned(residuals, starts, np.full(len(table), 1 / len(table)))
        effects = []
        for k, each in enumerate(members):
            filled += offsets[k]
            effects.append(
                _shrunk_means(filled, unknown, each, counts[k], has_periods and k == groupings - 1)
            )
            offsets[k] = each.T @ effects[k].means
            filled -= offsets[k]
        residuals = np.where(gaps, np.nan, filled)
    return effects


def _shrunk_means(filled: Array, unknown: Array, members: Any, counts: Array, is_time: bool) -> Effects:
    """From rows whose gaps are filled, and the mean covariance `unknown` that those fills leave out."""
    sizes, width = members.sum(axis=1), filled.shape[1]
    rows, levels = max(int(sizes.sum()), 1), max(int(np.count_nonzero(sizes)), 2)
    means = members @ filled / np.maximum(sizes, 1)[:, None]
    deviations = (filled - members.T @ means)[members.sum(axis=0) > 0]
    within = deviations.T @ deviations / max(rows - levels, 1) + unknown
    within += np.diag(within.diagonal() * width / rows + _LEAST_VARIANCE)

    means[counts == 0] = np.nan
    means, doubts = _interpolated(means) if is_time else _regressed(means)
    means -= sizes @ means / rows
    # The analysis of variance, with the correlations shrunk by as many levels as there are coordinates.
    squares = (means.T * sizes) @ means + np.diag(sizes @ doubts) + levels * unknown
    between = (squares / (levels - 1) - within) * levels / rows
    between *= (levels + width * np.eye(width)) / (levels + width)
    ratios, basis = linalg.eigh(between, within)
    ratios, loadings = ratios.clip(0), basis.T @ within
    sizes = np.where(sizes > 0, sizes, is_time * rows / levels)  # an empty time is shrunk like its neighbours
    signals = ratios * sizes[:, None]
    whole = _uncertain(ratios, sizes) @ np.square(loadings)
    variances = np.where(counts > 0, whole * sizes[:, None] / np.maximum(counts, 1), whole + doubts)
    variances = np.minimum(variances, ratios @ np.square(loadings))
    return Effects((means @ basis * signals / (signals + 1)) @ loadings, variances, counts, ratios, loadings)


def _uncertain(ratios: Array, sizes: Array) -> Array:
    """The variance of each level's effect along each loading, given so many whole rows."""
    return ratios / (1 + ratios * sizes[:, None])


def _regressed(means: Array) -> tuple[Array, Array]:
    """The levels' means with each gap filled from the level's other coordinates, and their variances."""
    some = means[~np.isnan(means).all(axis=1)]
    if len(some) == 0 or not np.isnan(means).any():
        return np.nan_to_num(means), np.zeros(means.shape)
    scales = np.sqrt(column_means(np.square(some)) + _LEAST_VARIANCE)
    model = converge(Mixture.single(some / scales, np.zeros(some.shape), _RIDGE), some / scales, ROUGH)
    filled, variances = model.moments(means / scales)
    return filled * scales, variances * scales**2


def _interpolated(means: Array) -> tuple[Array, Array]:
    """The same for times, whose gaps are interpolated."""
    filled = np.nan_to_num(interpolated(means, np.append(np.inf, np.ones(len(means) - 1))))
    changes = [np.diff(column[~np.isnan(column)]) for column in means.T]
    return filled, np.isnan(means) * [each @ each / max(len(each), 1) / 2 for each in changes]


def _members(codes: Array, levels: int) -> Any:
    """The matrix that sums the rows of each level."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape=(levels, len(codes)))
