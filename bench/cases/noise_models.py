"""Noise models

Each cell of a 20 x 20 matrix of rank 2 is observed ten times under one noise model. The matrix is fitted with
that model's own loss, and with the squared loss. The figure is the first fit's error in the cells' means
divided by the second's, so a value below 1 favours the model's own loss. Errors are pooled over 20 draws.

Fits have lam = 0 and a rank of at most 2. The exceptions are the logistic and Poisson models, whose means are
not of rank 2: there the squared loss gets whichever rank up to 5 suits it best. For the log cosh, Huber and
Chernoff losses, the noise is drawn from the density exp(-loss). Cauchy noise has no mean, so its median is
used instead. The Weibull fit starts from the squared-loss fit, because at a fixed rank a poor start gets
stuck at the edge of its domain.
"""

import warnings
from collections.abc import Callable

import numpy as np

import bmfast as bm
from bmfast import losses

from ..harness import Trial

ORDER = 64
THREADS = ("one",)
_SIDE, _REPEATS = 20, 10
Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def _from_density(loss: losses.Loss) -> tuple[losses.Loss, Draw]:
    def draw(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
        grid = np.linspace(-30, 30, 60_001)
        density = np.exp(-loss.value(grid, np.zeros(len(grid))))
        return x + rng.choice(grid, len(x), p=density / density.sum())

    return loss, draw


MODELS: dict[str, tuple[losses.Loss, Draw]] = {
    "log cosh": _from_density(losses.LogCosh(0.3)),
    "Huber": _from_density(losses.Huber(0.7)),
    "Laplace": (losses.Laplace(), lambda rng, x: rng.laplace(x)),
    "logistic": (losses.Logistic(), lambda rng, x: rng.logistic(x) > 0),
    "Poisson": (losses.Poisson(), lambda rng, x: rng.poisson(np.exp(x))),
    "Bernoulli": (losses.Bernoulli(), lambda rng, x: rng.random(len(x)) < x),
    "Cauchy": (losses.Cauchy(), lambda rng, x: x + rng.standard_cauchy(len(x))),
    "Subbotin": _from_density(losses.Subbotin()),
    "Weibull": (losses.Weibull(), lambda rng, x: x + rng.weibull(2, len(x))),
    "Chernoff": _from_density(losses.Chernoff()),
}


def error_ratio(model: str, draws: int) -> float:
    loss, draw = MODELS[model]
    rows, cols = np.indices((_SIDE, _SIDE)).reshape(2, -1).repeat(_REPEATS, axis=1)
    cells = bm.operators.Entries(rows, cols, (_SIDE, _SIDE))
    linked = model in ("logistic", "Poisson")
    shift = 0.0 if linked else float(loss.mean(np.zeros(1))[0])  # the noise's own mean

    def fit(y: np.ndarray, chosen: losses.Loss, rank: int) -> bm.Solution:
        init = fit(y - shift, losses.Squared(), rank) if chosen.name == "weibull" else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", bm.ConvergenceWarning)
            return bm.solve(
                bm.NuclearProblem(bm.Objective(cells, y, loss=chosen), 0.0),
                max_rank=rank,
                tol=1e-3,
                init=init,
            )

    def fitted(y: np.ndarray, chosen: losses.Loss, rank: int) -> np.ndarray:
        found = fit(y, chosen, rank)
        return chosen.mean(cells.forward(found.U, found.V))

    own = squared = 0.0
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        U, V = rng.standard_normal((2, _SIDE, 2))
        if model == "Bernoulli":  # each row mixes two profiles of probabilities
            share = rng.beta(0.3, 0.3, _SIDE)
            U, V = np.column_stack([share, 1 - share]), 0.03 + 0.94 * rng.beta(0.3, 0.3, (_SIDE, 2))
        x = cells.forward(U, V) * (0.7 if linked else 1)
        y, truth = draw(rng, x) + 0.0, loss.mean(x)
        own += np.sum((fitted(y, loss, 2) - truth) ** 2)
        ranks = range(1, 6) if linked else [2]
        squared += min(np.sum((fitted(y - shift, losses.Squared(), r) + shift - truth) ** 2) for r in ranks)
    return float(np.sqrt(own / squared))


def run(trial: Trial) -> None:
    for model in trial.size(list(MODELS), tiny=["Huber", "Poisson"]):
        ratio = error_ratio(model, trial.size(20, tiny=1))
        trial.figure(f"{model} noise", "error over the squared loss's", ratio, at_most=1)
