"""Fit the structure to each fold, and let the held-out cells weigh its models, and it against the others."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._engine import Session
from ._candidate import blended, shrunk
from ._coding import column_means
from ._effects import Effects, effects_of
from ._folds import Folds
from ._layout import Layout
from ._search import DEVIATION, LEAST_GAIN, announce, emphasis_of, slopes, stacked
from ._series import Autoregression, best_order, depths_of, interpolated
from ._structure import Block, Offsets, Structure, View, mixed

# A gap's cost is quadratic in the gaps near it. A wider table is cut into blocks of the second width.
_WIDEST, _BLOCK_WIDTH = 64, 24
_LAGS = 2
_MOST_LAGS, _LONGEST_WINDOW = 50, 170  # for seasons: the rows, and the cells, that a row may follow from
_WINDOWS_PER_LAG = 4  # at the least
_FIRST_RIDGE, _RIDGE_FACTOR, _RIDGE_TRIALS = 1.0, 12.0, 3
_STEPS, _FURTHER_STEPS = 3, 1  # of EM
_LEAST_WEIGHT = 0.15  # a model with less is not worth its time
_LEAST_SHARE = 0.2  # which some column must give the structure, for it to be kept
# From these shares on, in each stratum, the order-blind fill adds more variance than it takes away. For a
# row that is mostly gaps it is little more than the mean, to which an autoregression returns by itself.
_WHOLE_SHARES = (0.9, 0.6)
# Of the prior, around 0, of the share of a fill's departure from interpolation that is kept. On real series,
# twice as much gives 2% less error on average, but loses a tenth to interpolation eight times as often.
_DEPARTURE_DEVIATION = 0.15


class _Fold(NamedTuple):
    """A view's table and effects, and its held-out cells' places, values, and factors for their errors."""

    table: Array
    layout: Layout
    effects: Sequence[Effects]
    offsets: Offsets
    held: Array
    truth: Array
    emphasis: Array

    @classmethod
    def of(cls, view: View, coded: Array, whole: Array, groupings: int) -> "_Fold":
        """From the fold's coded table and the `whole` one, with the effects of the first groupings."""
        table, truth, layout = view.table(coded), view.table(whole), view.layout
        held, effects = np.isnan(table) & ~np.isnan(truth), effects_of(table, layout, groupings)
        offsets, scales = Offsets.of(table, effects, layout), view.placed(view.scales)
        return cls(table, layout, effects, offsets, held, truth[held], scales[held])

    def fitted(self, model: Autoregression, steps: int) -> Autoregression:
        for _ in range(steps):
            model = model.step(self.table - self.offsets.means, self.layout.steps)
        return model

    def residuals(self, means: Array) -> Array:
        return (means[self.held] - self.truth) * self.emphasis

    def loss(self, model: Autoregression) -> float:
        means = model.means(self.table - self.offsets.means, self.layout.steps) + self.offsets.means
        return float(np.square(self.residuals(means)).sum())

    def tempered(self, variances: Array) -> "_Fold":
        own = emphasis_of(variances[self.held] * self.emphasis**2, np.nonzero(self.held)[1])
        return self._replace(emphasis=self.emphasis * own)

    def start(self, lags: int) -> Autoregression:
        filled = np.nan_to_num(interpolated(self.table - self.offsets.means, self.layout.steps))
        return Autoregression.of(filled, self.layout.steps, lags, _FIRST_RIDGE)


class _Attempt(NamedTuple):
    """A model for each fold, its moments there, and its errors and variances at all the held-out cells."""

    models: list[Autoregression]
    moments: list[tuple[Array, Array]]
    residuals: Array
    variances: Array

    @classmethod
    def of(cls, folds: Sequence[_Fold], models: Sequence[Autoregression], steps: int) -> "_Attempt":
        models = [fold.fitted(model, steps) for fold, model in zip(folds, models, strict=True)]
        moments = [
            fold.offsets.moments(model, fold.table, fold.layout)
            for fold, model in zip(folds, models, strict=True)
        ]
        return cls.judged(folds, models, moments)

    @classmethod
    def judged(
        cls, folds: Sequence[_Fold], models: list[Autoregression], moments: list[tuple[Array, Array]]
    ) -> "_Attempt":
        pairs = list(zip(folds, moments, strict=True))
        residuals = np.concatenate([fold.residuals(means) for fold, (means, _) in pairs])
        variances = np.concatenate([own[fold.held] * fold.emphasis**2 for fold, (_, own) in pairs])
        return cls(models, moments, residuals, variances)

    @property
    def loss(self) -> float:
        return float(self.residuals @ self.residuals)


def search_structure(
    draft: Structure, coordinates: Array, values: Array, layout: Layout, folds: Folds, session: Session
) -> tuple[Structure, tuple[Array, Array]]:
    """The draft with its blocks, and its means and variances at the held-out cells."""
    coding, blocks = draft.coding, []
    whole, tables = coding.encode(values), [coding.encode(each) for each in folds.values]
    means, variances = np.full((len(tables), *whole.shape), np.nan), np.zeros((len(tables), *whole.shape))
    is_cut = draft.times is None and len(coordinates) > _WIDEST
    for own in np.array_split(coordinates, -(-len(coordinates) // _BLOCK_WIDTH) if is_cut else 1):
        announce(session, "trying the order and the groups")
        views = [View.of(table, own, layout, draft.times) for table in tables]
        block, moments = _search_block(own, views, tables, whole, session)
        blocks.append(block)
        for k, view in enumerate(views):
            view.put(means[k], moments[k][0])
            view.put(variances[k], moments[k][1], is_variance=True)
    said = coding.decode_moments(folds.at_held(means), folds.at_held(variances), folds.coordinates)
    return replace(draft, blocks=tuple(blocks)), said


def weighed(
    structure: Structure, folds: Folds, said: tuple[Array, Array], blind: tuple[Array, Array], scales: Array
) -> tuple[Structure | None, tuple[Array, Array]]:
    """The structure with its shares, if it helps, and what it `said`, blended with the `blind` moments."""
    sources, covered = structure.coding.sources, structure.coordinates
    strata = np.concatenate(
        [structure.strata(each)[held[0]] for each, held in zip(folds.values, folds.held, strict=True)]
    )
    moves, misses = ((each - blind[0]) / scales[folds.coordinates] for each in (said[0], folds.observed))
    is_said, shares = ~np.isnan(moves), structure.shares.copy()
    deviation = DEVIATION * _independence((misses - moves)[is_said], folds.coordinates[is_said])
    for stratum in range(len(shares)):
        own = is_said & (strata == stratum)
        own = own if own.any() else is_said
        at = sources[folds.coordinates[own]]
        found = slopes(moves[own], misses[own], at, sources[-1] + 1, deviation=deviation)
        found[found > _WHOLE_SHARES[stratum]] = 1.0
        shares[stratum, covered] = np.maximum(shares[stratum, covered], found[sources[covered]])
    if shares.max() < _LEAST_SHARE:
        return None, blind
    own = shares[strata, folds.coordinates]
    cells = 1 / np.bincount(sources)[sources[folds.coordinates]]  # a category's indicators make one cell
    weight = float(np.average(own, weights=cells)) if len(own) else 1.0
    return replace(structure, shares=shares, weight=weight), mixed(own, said, blind)


def beside_interpolation(
    structure: Structure, folds: Folds, layout: Layout, moments: tuple[Array, Array], scales: Array
) -> tuple[Structure, tuple[Array, Array]]:
    """The structure with its trust, and the held-out `moments` drawn towards interpolation by that.

    Few cells choose the models of a short series, so a fill departs from interpolation only as they justify.
    """
    lines = folds.at_held([structure.interpolated(each, layout) for each in folds.values])
    own, sources = ~np.isnan(lines), structure.coding.sources
    if not own.any():
        return structure, moments
    at = folds.coordinates[own]
    moves, misses = ((each - lines)[own] / scales[at] for each in (moments[0], folds.observed))
    deviation = _DEPARTURE_DEVIATION * _independence(misses - moves, at)
    trust = slopes(moves, misses, sources[at], sources[-1] + 1, 0.0, deviation)[sources]
    return replace(structure, trust=trust), shrunk(*moments, lines, trust[folds.coordinates])


def _independence(errors: Array, coordinates: Array) -> float:
    """The root of the share of held-out cells that count as independent. The errors along a run are alike."""
    errors = errors[np.argsort(coordinates, kind="stable")]
    correlation = max(errors[1:] @ errors[:-1] / (errors @ errors or 1.0), 0.0)
    return float(np.sqrt((1 - correlation) / (1 + correlation)))


def refitted(
    structure: Structure, values: Array, layout: Layout, is_sampled: bool, session: Session
) -> Structure:
    """With the effects of all the cells. The models follow too, unless they had a long table's sample."""
    coded, blocks = structure.coding.encode(values), []
    for block, view in structure.views(coded, layout):
        announce(session, "refitting the order and the groups")
        fold = _Fold.of(view, coded, coded, len(block.effects))
        steps = 0 if is_sampled or session.limit() else _FURTHER_STEPS
        models = block.models
        if block.effects:  # they have another centre now, and a column with no noise would magnify the shift
            centre = column_means(fold.table - fold.offsets.means)
            models = tuple(replace(model, centre=centre) for model in models)
        models = tuple(fold.fitted(model, steps) for model in models)
        blocks.append(replace(block, effects=tuple(fold.effects), models=models))
    return replace(structure, blocks=tuple(blocks))


def _search_block(
    coordinates: Array, views: Sequence[View], tables: Sequence[Array], whole: Array, session: Session
) -> tuple[Block, list[tuple[Array, Array]]]:
    """The block, and its moments in each fold."""
    layout, trials = views[0].layout, []
    lags, groupings = min(_most_lags(view.layout.steps, _LAGS) for view in views), len(layout.groups)
    counts = [groupings]
    if lags and layout.has_periods:  # where few rows share each time, its effect can add only noise
        counts.append(groupings - 1)
    elif lags and groupings:  # groups that follow each other in time can break a smooth series into steps
        counts.append(0)
    for count in counts:
        folds = [_Fold.of(view, table, whole, count) for view, table in zip(views, tables, strict=True)]
        trials.append((folds, _Attempt.of(folds, [fold.start(lags) for fold in folds], _STEPS)))
    folds, first = min(trials, key=lambda trial: trial[1].loss)
    folds = [fold.tempered(variances) for fold, (_, variances) in zip(folds, first.moments, strict=True)]
    attempts = [_Attempt.judged(folds, first.models, first.moments)]
    if lags and not session.limit():
        if views[0].width > 1:
            attempts[0] = _at_best_ridge(folds, attempts[0])
        attempts += _other_orders(folds, attempts[0])
    weights = stacked([each.residuals for each in attempts], _LEAST_WEIGHT)
    attempts, weights = list(itertools.compress(attempts, weights)), weights[weights > 0]
    said = weights @ [each.variances.sum() for each in attempts]
    spread = max(1.0, float(np.sqrt(weights @ [each.loss for each in attempts] / said))) if said else 1.0
    models = tuple(each.models[0] for each in attempts)
    moments = [blended(weights, [each.moments[k] for each in attempts]) for k in range(len(folds))]
    return Block(coordinates, tuple(folds[0].effects), models, weights, spread), moments


def _at_best_ridge(folds: Sequence[_Fold], first: _Attempt) -> _Attempt:
    """Each ridge is tried on the moments that the first one found."""
    models, least = first.models, first.loss
    for factor in (_RIDGE_FACTOR, 1 / _RIDGE_FACTOR):
        for _ in range(_RIDGE_TRIALS):
            others = [replace(each, ridge=factor * each.ridge) for each in models]
            loss = sum(fold.loss(model) for fold, model in zip(folds, others, strict=True))
            if not loss < (1 - LEAST_GAIN) * least:
                break
            models, least = others, loss
        if models is not first.models:
            return _Attempt.of(folds, models, 0)
    return first


def _other_orders(folds: Sequence[_Fold], best: _Attempt) -> list[_Attempt]:
    """A random walk, which interpolates, and a longer memory if the series show one, such as a season."""
    is_even = all(np.isin(fold.layout.steps, [1, np.inf]).all() for fold in folds)
    attempts = [_Attempt.of(folds, [model.as_walk() for model in best.models], 0 if is_even else 1)]
    filled = [means - fold.offsets.means for fold, (means, _) in zip(folds, best.moments, strict=True)]
    most = min(_MOST_LAGS, _LONGEST_WINDOW // filled[0].shape[1] - 1)
    most = min(_most_lags(fold.layout.steps, most) for fold in folds)
    if most > _LAGS and (lags := best_order(filled[0], folds[0].layout.steps, most)) > _LAGS:
        ridge = best.models[0].ridge
        starts = [
            Autoregression.of(each, fold.layout.steps, lags, ridge)
            for each, fold in zip(filled, folds, strict=True)
        ]
        attempts.append(_Attempt.of(folds, starts, _FURTHER_STEPS))
    return attempts


def _most_lags(steps: Array, most: int) -> int:
    """Up to `most`, while enough rows have so many before them."""
    windows = np.cumsum(np.bincount(depths_of(steps, most), minlength=most + 1)[::-1])[::-1]
    is_enough = (windows >= _WINDOWS_PER_LAG * np.arange(most + 1) - 1) & (
        windows >= len(steps) / _WINDOWS_PER_LAG
    )
    return int(is_enough.sum()) - 1
