"""Proper multiple imputations: each draws its model first, and then the gaps under that model.

The model is one candidate, picked by its weight and refitted to rows with random weights, which is the
Bayesian bootstrap (Rubin, 1981).
"""

from dataclasses import replace

import numpy as np

from ..._checks import Array
from ._candidate import CLOSE, Model, converge
from ._ensemble import Ensemble
from ._levels import draw_levels

# The ridge that predicts best may be larger, but it would weaken the relations that analysts estimate.
# For each column it is at most width / rows, within these bounds. With few rows, less understates the noise.
_RIDGE_PER_COLUMN = (0.1, 0.5)


def draw(ensemble: Ensemble, values: Array, rng: np.random.Generator) -> Array:
    """The values with their gaps drawn."""
    drawn, gaps = values.copy(), np.isnan(values)
    if not gaps.any():
        return drawn
    chances = [candidate.weight for candidate in ensemble.candidates]
    candidate = ensemble.candidates[rng.choice(len(chances), p=chances)]
    coding, informative = candidate.coding, ~gaps.all(axis=1)
    weights = rng.exponential(size=len(values)) * informative
    weights /= weights[informative].mean()
    most_ridge = coding.width * float(np.clip(coding.width / len(values), *_RIDGE_PER_COLUMN))

    def refitted(model: Model) -> Model:
        model = replace(model, ridge=min(model.ridge, most_ridge))
        return converge(model, coding.encode(drawn), CLOSE, weights=weights)

    numbers = slice(coding.numbers)
    gaps[:, numbers] &= ensemble.columns.binary
    if gaps.any():
        # A mixture picks the likeliest level well, but it would draw rare levels too seldom.
        gaussian = replace(candidate, model=refitted(candidate.model.pooled()))
        draw_levels(ensemble.columns, gaussian, drawn, gaps, weights, rng)
    if (gaps := np.isnan(drawn[:, numbers])).any():
        table = refitted(candidate.model).draw(coding.encode(drawn), candidate.spread, rng)
        drawn[:, numbers][gaps] = ensemble.possible(coding.decode(table))[gaps]
    return drawn
