"""A candidate: a Gaussian model together with the coding of the columns under which it holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Array
from ..._storage._schema import stored
from ._coding import Coding
from ._factors import Factors
from ._mixture import Mixture

Model = Mixture | Factors

# Sampling noise is worth half a nat for each parameter. EM stops once a step gains this many for each.
CLOSE, ROUGH = 0.005, 0.03


@stored("candidate")
@dataclass(frozen=True, eq=False)
class Candidate:
    """`weight` is its share of a fill, and `spread` the factor by which held-out errors exceeded its own."""

    coding: Coding
    model: Model
    weight: float
    spread: float

    @property
    def name(self) -> str:
        return self.model.name + (" of roots" if self.coding.takes_roots else "")

    def moments(self, values: Array) -> tuple[Array, Array]:
        """Each gap's mean and variance in its column's units. An indicator's mean is a probability."""
        return self.coding.decode_moments(*self.model.moments(self.coding.encode(values)))


def converge(
    model: Model,
    table: Array,
    gain: float,
    should_stop: Callable[[], bool] = bool,
    weights: Array | None = None,
    steps: int | None = None,
) -> Model:
    """Take steps of EM until one gains less than `gain` for each parameter."""
    weights = np.ones(len(table)) if weights is None else weights
    ahead, before, rises = model, -math.inf, 0
    for _ in range(steps or model.most_steps):
        if should_stop():
            break
        earlier, (model, likelihood) = model, ahead.step(table, weights)
        if abs(likelihood - before) < gain * model.parameters:
            break
        # EM is slow where much is missing. Nesterov's momentum, restarted when the likelihood falls, helps.
        rises, before, ahead = rises + 1 if likelihood > before else 0, likelihood, model
        if rises > 1 and isinstance(model, Mixture) and isinstance(earlier, Mixture):
            ahead = model.beyond(earlier, (rises - 1) / (rises + 2))
    return model


def blended(weights: Sequence[float] | Array, moments: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The mean and variance of a mixture of predictions."""
    pairs = list(zip(weights, moments, strict=True))
    mean: Any = sum(weight * means for weight, (means, _) in pairs)
    variance: Any = sum(weight * (own + np.square(means - mean)) for weight, (means, own) in pairs)
    return mean, variance


def shrunk(means: Array, variances: Array, centres: Array, trust: Array | float) -> tuple[Array, Array]:
    """The means drawn towards the centres that are not NaN, and the mean squares about the new means."""
    moves = np.nan_to_num((1 - trust) * (centres - means))
    return means + moves, variances + np.square(moves)
