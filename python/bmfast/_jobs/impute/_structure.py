"""The model of what rows take from other rows: their groups' effects, and an autoregression of the rest.

Its predictions are blended with those of the order-blind candidates. Where the columns are the times, each
row is a series of its own, and all the rows share one model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._storage._schema import stored
from ._candidate import blended
from ._coding import Coding, column_means
from ._effects import Effects
from ._layout import Layout
from ._series import Autoregression, depths_of, interpolated

_PRIOR_CELLS = 0.1  # of the table's spread, in that of a row which is a series
_STEPS_PER_DRAW = 2  # of EM, on the reweighted rows


class View(NamedTuple):
    """Some coordinates of a coded table, as rows in order. They take the `places` among the layout's."""

    at: tuple[Array, ...]
    layout: Layout
    places: Array | slice
    width: int
    centres: Array | float = 0.0
    scales: Array | float = 1.0

    @classmethod
    def of(cls, coded: Array, coordinates: Array, layout: Layout, times: Array | None) -> "View":
        """By the rows' layout, or else by the `times` of these coordinates."""
        if times is None:
            return cls(np.ix_(layout.rows, coordinates), *layout.on_grid(), len(coordinates))
        at = np.ix_(np.flatnonzero(~np.isnan(coded[:, coordinates]).all(axis=1)), coordinates)
        table = coded[at]
        centres, counts = column_means(table.T)[:, None], (~np.isnan(table)).sum(axis=1, keepdims=True)
        squares = np.nansum(np.square(table - centres), axis=1, keepdims=True)
        scales = np.sqrt((squares + _PRIOR_CELLS) / (counts - 1 + _PRIOR_CELLS))
        series, periods = np.divmod(np.arange(table.size), len(times))
        layout = Layout(times[periods], series, (periods,), (len(times),), True)
        return cls(at, layout, slice(None), 1, centres, scales)

    def table(self, coded: Array) -> Array:
        return self.placed((coded[self.at] - self.centres) / self.scales)

    def placed(self, cells: Array | float) -> Array:
        table = np.full((len(self.layout.series), self.width), np.nan)
        shape = self.at[0].size, self.at[1].size
        table[self.places] = np.broadcast_to(cells, shape).reshape(-1, self.width)
        return table

    def put(self, coded: Array, table: Array, *, is_variance: bool = False) -> None:
        table = table[self.places].reshape(self.at[0].size, self.at[1].size)
        coded[self.at] = table * self.scales**2 if is_variance else table * self.scales + self.centres


@stored("structure block")
@dataclass(frozen=True, eq=False)
class Block:
    """The weighted models of some coordinates. Their held-out errors were `spread` times what they said."""

    coordinates: Array
    effects: tuple[Effects, ...]
    models: tuple[Autoregression, ...]
    weights: Array
    spread: float

    def moments(self, table: Array, layout: Layout) -> tuple[Array, Array]:
        """Each cell's mean and variance. The mean is NaN where a new group has nothing to go by."""
        offsets = Offsets.of(table, self.effects, layout)
        means, variances = blended(
            self.weights, [offsets.moments(model, table, layout) for model in self.models]
        )
        means[offsets.is_unknown] = np.nan
        return means, variances

    def draw(self, table: Array, layout: Layout, rng: np.random.Generator) -> Array:
        """Under one model, refitted to stretches of rows with random weights, and with drawn effects."""
        model, offsets = self.models[rng.choice(len(self.models), p=self.weights)], np.zeros(table.shape)
        for effects, codes in zip(self.effects, layout.groups, strict=False):
            offsets += effects.extended(table - offsets, codes).draw(rng)[codes]
        stretch = round(len(table) ** (1 / 3)) if model.lags else 1  # the usual length for a block bootstrap
        weights = np.repeat(rng.exponential(size=len(table) // stretch + 1), stretch)[: len(table)]
        for _ in range(_STEPS_PER_DRAW * (depths_of(layout.steps, model.lags) == model.lags).any()):
            model = model.step(table - offsets, layout.steps, weights / weights.mean())
        table = table - offsets
        spread = self.spread * np.sqrt(
            model.volatility(table, model.means(table, layout.steps), layout.steps)
        )
        return model.draw(table, layout.steps, spread, rng) + offsets


class Offsets(NamedTuple):
    """The sum of each cell's effects, its variance, and the part of that from groups with no cell."""

    means: Array
    variances: Array
    unseen: Array
    is_unknown: Array

    @classmethod
    def of(cls, table: Array, effects: Sequence[Effects], layout: Layout) -> "Offsets":
        means, variances, unseen = (np.zeros(table.shape) for _ in range(3))
        is_unknown = np.zeros(table.shape, dtype=bool)
        for known, codes in zip(effects, layout.groups, strict=False):
            own = known.extended(table - means, codes)
            means += own.means[codes]
            variances += own.variances[codes]
            unseen += np.where(own.counts == 0, own.variances, 0.0)[codes]
            is_unknown |= (own.counts == 0)[codes] & (codes >= len(known.means))[:, None]
        return cls(means, variances, unseen, is_unknown)

    def moments(self, model: Autoregression, table: Array, layout: Layout) -> tuple[Array, Array]:
        """Between neighbours in time, an error in their group's effect cancels."""
        means, variances, _ = model.conditioned(table - self.means, layout.steps)
        variances *= model.volatility(table, means, layout.steps)
        return means + self.means, variances + (self.unseen if model.lags else self.variances)


@stored("row structure")
@dataclass(frozen=True, eq=False)
class Structure:
    """`shares` has its weight beside the order-blind fill of each coordinate, for each of the `strata`.

    `times` are those of the first block's coordinates, if the columns are the times. In a series, the blend
    then keeps the share `trust` of its distance from the interpolated value.
    """

    coding: Coding
    blocks: tuple[Block, ...]
    shares: Array
    times: Array | None
    weight: float = 0.0  # its mean share at the held-out cells
    trust: Array | float = 1.0

    @property
    def coordinates(self) -> Array:
        return np.concatenate([block.coordinates for block in self.blocks])

    def weights_beside(self, blind: dict[str, float]) -> dict[str, float]:
        """Each model's mean share of a fill, from the shares of the order-blind ones among themselves."""
        kept = float(np.broadcast_to(self.trust, self.coding.width)[self.coordinates].mean())
        weights = {name: kept * (1 - self.weight) * weight for name, weight in blind.items()}
        for block in self.blocks:
            for model, weight in zip(block.models, block.weights.tolist(), strict=True):
                share = kept * self.weight * weight / len(self.blocks)
                weights[model.name] = weights.get(model.name, 0.0) + share
        return weights | {"interpolation": 1 - kept}

    def moments(self, values: Array, layout: Layout) -> tuple[Array, Array]:
        """Each coordinate's mean and variance in its column's units, or NaN where it has nothing to say."""
        coded = self.coding.encode(values)
        means, variances = np.full(coded.shape, np.nan), np.zeros(coded.shape)
        for block, view in self.views(coded, layout):
            own_means, own_variances = block.moments(view.table(coded), view.layout)
            view.put(means, own_means)
            view.put(variances, own_variances, is_variance=True)
        return self.coding.decode_moments(means, variances)

    def draw(self, values: Array, layout: Layout, rng: np.random.Generator) -> Array:
        """The numbers with their gaps drawn, where it has something to say."""
        coded = self.coding.encode(values)
        for block, view in self.views(coded, layout):
            view.put(coded, block.draw(view.table(coded), view.layout, rng))
        return self.coding.decode(coded)

    def interpolated(self, values: Array, layout: Layout) -> Array:
        """Each coordinate in its column's units, linear in its gaps, or NaN where its series is empty."""
        table = self.coding.expand(values)
        for _, view in self.views(table, layout):
            if np.isfinite(view.layout.steps).any():
                view.put(table, interpolated(view.table(table), view.layout.steps))
        return table

    def views(self, coded: Array, layout: Layout) -> Iterator[tuple[Block, View]]:
        """Each block with its view, unless no row has a place."""
        for block in self.blocks:
            if (view := View.of(coded, block.coordinates, layout, self.times)).at[0].size:
                yield block, view

    def strata(self, values: Array) -> Array:
        """1 for a row that is mostly gaps, about which its own cells say little, and 0 for any other."""
        gaps = np.isnan(values[:, np.unique(self.coding.sources[self.coordinates])])
        return (2 * gaps.sum(axis=1) > gaps.shape[1]).astype(np.intp)


def mixed(shares: Array, own: Sequence[Array], blind: Sequence[Array]) -> tuple[Array, Array]:
    """A structure's means and variances, blended with the order-blind ones, which stand where it has none."""
    is_said = ~np.isnan(own[0])
    means, variances = (np.where(is_said, b + shares * (a - b), b) for a, b in zip(own, blind, strict=True))
    return means, variances
