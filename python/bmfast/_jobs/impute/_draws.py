"""Proper multiple imputations: each draws its model first, and then the gaps under that model.

The model is one candidate, picked by its weight and refitted to rows with random weights, which is the
Bayesian bootstrap (Rubin, 1981). Gaps that follow from other rows are drawn first, by the structure.
"""

from dataclasses import replace

import numpy as np

from ..._checks import Array
from ._bounds import single_one
from ._candidate import CLOSE, Model, converge
from ._coding import column_means
from ._ensemble import Ensemble
from ._layout import Layout
from ._levels import draw_levels, pick_levels
from ._matching import has_spikes, match
from ._structure import Structure

# The ridge that predicts best may be larger, but it would weaken the relations that analysts estimate.
# For each column it is at most width / rows, within these bounds. With few rows, less understates the noise.
_RIDGE_PER_COLUMN = (0.1, 0.5)
_LEAST_SHARE = 0.3  # of a column's fills, for the structure to draw it
_CALIBRATING = 40  # cells at the least, by which a column's draws are given its spikes


def draw(ensemble: Ensemble, values: Array, layout: Layout, rng: np.random.Generator) -> Array:
    """The values with their gaps drawn."""
    values = layout.with_constants(values)
    drawn, gaps = values.copy(), np.isnan(values)
    if not gaps[:, ensemble.columns.is_filled].any():
        return drawn
    if ensemble.structure is not None:
        _draw_by_structure(ensemble, ensemble.structure, drawn, layout, rng)
        layout.unify(drawn, gaps & ~np.isnan(drawn), drawn=True)
    if np.isnan(drawn).any():
        _draw_by_rows(ensemble, drawn, rng)
    for members, is_whole in ensemble.exclusive:
        # Ties are broken by the levels' frequencies (Efraimidis and Spirakis, 2006).
        ranks = rng.random((len(values), len(members))) ** (1 / column_means(values[:, members]).clip(1e-9))
        drawn[:, members] = single_one(
            values[:, members], 2 * drawn[:, members] + ranks, -1.0 if is_whole else 1.5
        )
    layout.unify(drawn, gaps, drawn=True)
    return drawn


def _draw_by_rows(ensemble: Ensemble, drawn: Array, rng: np.random.Generator) -> None:
    columns, gaps = ensemble.columns, np.isnan(drawn)
    chances = [candidate.weight for candidate in ensemble.candidates]
    candidate = ensemble.candidates[rng.choice(len(chances), p=chances)]
    coding, informative = candidate.coding, ~gaps.all(axis=1)
    weights = rng.exponential(size=len(drawn)) * informative
    weights /= weights[informative].mean()
    most_ridge = coding.width * float(np.clip(coding.width / len(drawn), *_RIDGE_PER_COLUMN))

    def refitted(model: Model) -> Model:
        model = replace(model, ridge=min(model.ridge, most_ridge))
        return converge(model, coding.encode(drawn), CLOSE, weights=weights)

    numbers = slice(columns.numbers)
    of_numbers, of_levels = gaps[:, numbers] & ~columns.binary, gaps.copy()
    of_levels[:, numbers] &= columns.binary
    matched = of_numbers & ~columns.constant
    for column in np.flatnonzero(matched.any(axis=0)):
        matched[:, column] &= has_spikes(drawn[:, column])
    # A mixture picks the likeliest level well, but it would draw rare levels too seldom.
    is_pooled = of_levels.any() or matched.any()
    gaussian = replace(candidate, model=refitted(candidate.model.pooled())) if is_pooled else None
    if gaussian is not None and of_levels.any():
        draw_levels(columns, gaussian, drawn, of_levels, weights, rng)
    if of_numbers.any():
        table = refitted(candidate.model).draw(coding.encode(drawn), candidate.spread, rng)
        drawn[:, numbers][of_numbers] = coding.decode(table)[of_numbers]
        if gaussian is not None and matched.any():
            match(gaussian, drawn, matched, weights, rng)
        drawn[:, numbers][of_numbers] = ensemble.possible_draws(drawn[:, numbers])[of_numbers]


def _draw_by_structure(
    ensemble: Ensemble, structure: Structure, drawn: Array, layout: Layout, rng: np.random.Generator
) -> None:
    columns, values = ensemble.columns, drawn.copy()
    is_due = (structure.shares >= _LEAST_SHARE)[structure.strata(values)]
    is_due &= np.isnan(values)[:, structure.coding.sources]
    numbers = _with_spikes(structure, structure.draw(values, layout, rng), values, layout, rng)
    own = is_due[:, : columns.numbers]
    drawn[:, : columns.numbers][own] = ensemble.possible_draws(numbers)[own]
    if is_due[:, columns.numbers :].any():
        chances = structure.moments(drawn, layout)[0]
        for column, block in structure.coding.categories():
            rows = np.flatnonzero(is_due[:, block.start] & ~np.isnan(chances[:, block]).any(axis=1))
            drawn[rows, column] = pick_levels(columns, column, chances[rows, block], rng)


def _with_spikes(
    structure: Structure, numbers: Array, values: Array, layout: Layout, rng: np.random.Generator
) -> Array:
    """By the rising map that takes draws of some observed cells to their values. Paths keep their shape."""
    gaps, order = np.isnan(values), layout.rows if layout.links_rows else np.arange(len(values))
    spiked = [k for k in range(numbers.shape[1]) if gaps[:, k].any() and has_spikes(values[:, k])]
    if not spiked:
        return numbers
    # Those cells are as hard to draw as the gaps, since they are the gaps' pattern, moved, in a whole table.
    hidden, whole = rng.random(gaps.shape) < _CALIBRATING / len(gaps), values.copy()
    hidden[order] |= np.roll(gaps[order], rng.integers(len(order) // 4, 3 * len(order) // 4 + 1), axis=0)
    np.copyto(whole[:, : numbers.shape[1]], numbers, where=gaps[:, : numbers.shape[1]])
    replicas, hidden = structure.draw(np.where(hidden, np.nan, whole), layout, rng), hidden & ~gaps
    for k in spiked:
        if (own := hidden[:, k] & ~np.isnan(replicas[:, k])).sum() >= _CALIBRATING / 4:
            said, found = np.sort(replicas[own, k]), np.sort(values[own, k])
            beyond = numbers[:, k] - numbers[:, k].clip(said[0], said[-1])
            numbers[:, k] = np.interp(numbers[:, k], said, found) + beyond
    return numbers
