"""What the rows of a group share: an effect on each coordinate, which is their mean, shrunk.

The shrinkage follows the covariances within and between groups, as in a model with random intercepts. The
cost is linear in the rows, whatever the number of levels. A row's code is its level, or -1 if it has none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ..._checks import Array
from ..._storage._schema import stored
from ._candidate import ROUGH, converge
from ._coding import column_means
from ._mixture import Mixture
from ._series import Autoregression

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


def effects_of(table: Array, groups: Sequence[Array], sizes: Sequence[int], timed: bool) -> list[Effects]:
    """The effects of each grouping, given the others. If `timed`, the last one's levels are times."""
    gaps, starts = np.isnan(table), np.full(len(table), np.inf)
    residuals, offsets = table - column_means(table), []
    used = [np.where(gaps.all(axis=1), -1, codes) for codes in groups]
    members = [_members(codes, size) for codes, size in zip(used, sizes, strict=True)]
    counts = [each @ (1.0 * ~gaps) for each in members]
    for each, count in zip(members, counts, strict=True):
        offsets.append(each.T @ (each @ np.nan_to_num(residuals) / np.maximum(count, 1)))
        residuals = residuals - offsets[-1]
    model = Autoregression.of(np.nan_to_num(residuals), starts, 0, 0.0)
    effects: list[Effects] = []
    for _ in range(_ROUNDS if groups else 0):
        filled, _, squares = model.conditioned(residuals, starts, np.ones(len(table)))
        effects = []
        for k, each in enumerate(members):
            filled += offsets[k]
            is_time = timed and k == len(members) - 1
            effects.append(_shrunk_means(filled, squares / len(table), each, counts[k], is_time))
            offsets[k] = each.T @ effects[k].means
            filled -= offsets[k]
        residuals = np.where(gaps, np.nan, filled)
        model = Autoregression.of(filled, starts, 0, 0.0)
        model = replace(model, moments=model.moments + squares / len(table))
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
    means, doubts = _bridged(means) if is_time else _regressed(means)
    means -= sizes @ means / rows
    # The analysis of variance, with the correlations shrunk by as many levels as there are coordinates.
    squares = (means.T * sizes) @ means + np.diag(sizes @ doubts) + levels * unknown
    between = (squares / (levels - 1) - within) * levels / rows
    between *= (levels + width * np.eye(width)) / (levels + width)
    ratios, basis = linalg.eigh(between, within)
    ratios, loadings = ratios.clip(0), basis.T @ within
    signals = ratios * np.maximum(sizes, is_time)[:, None]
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


def _bridged(means: Array) -> tuple[Array, Array]:
    """The same for times, whose gaps are interpolated."""
    filled, variances = np.zeros(means.shape), np.zeros(means.shape)
    for k, column in enumerate(means.T):
        if len(seen := np.flatnonzero(~np.isnan(column))) > 1:
            filled[:, k] = np.interp(np.arange(len(column)), seen, column[seen])
            variances[np.isnan(column), k] = np.square(np.diff(column[seen])).mean() / 2
    return filled, variances


def _members(codes: Array, levels: int) -> Any:
    """The matrix that sums the rows of each level."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape=(levels, len(codes)))
