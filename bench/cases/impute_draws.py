"""Multiple imputation

Each simulated table has 300 rows of three predictors and an outcome, which is linear in them with unit
Gaussian noise. Of the predictors' cells, 30% are hidden: at random, or with a probability that rises with
the outcome. `bm.impute` runs with its defaults, a regression is fitted to each of 20 draws, and Rubin's rules
pool them. The figure is how often a coefficient's 95% interval holds its true value, for the coefficient
that does worst. Its standard error is about 0.01 with 500 tables, and 0.015 with 200.

The predictors are Gaussian with correlation 0.5, or else a Gaussian, a category of three levels and a rare
yes/no column, of which the last two depend on the first.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

import bmfast as bm

from ..harness import Trial

ORDER = 16
THREADS = ("one",)
_ROWS, _DRAWS = 300, 20
_LOG_ODDS = -1.02  # which hides 30% when the standardised outcome is added


def _gaussian(rng: np.random.Generator) -> np.ndarray:
    return np.sqrt(0.5) * (rng.normal(size=(_ROWS, 3)) + rng.normal(size=(_ROWS, 1)))


def _mixed(rng: np.random.Generator) -> np.ndarray:
    x = rng.normal(size=_ROWS)
    group = (np.c_[0 * x, x - 0.5, -x - 1.5] + rng.gumbel(size=(_ROWS, 3))).argmax(axis=1)
    return np.c_[x, group, rng.random(_ROWS) < special.expit(x - 2)]


def _design(table: np.ndarray, categorical: bool) -> np.ndarray:
    middle = table[:, 1:2] == [1, 2] if categorical else table[:, 1]
    return np.c_[table[:, 0], middle, table[:, 2], np.ones(len(table))]


def _holds(tables: list[np.ndarray], truth: np.ndarray, categorical: bool) -> np.ndarray:
    """Whether each coefficient's pooled interval holds. With one table, it is the usual interval."""
    estimates, variances = [], []
    for table in tables:
        design, y = _design(table, categorical), table[:, 3]
        estimate, squares = np.linalg.lstsq(design, y)[:2]
        estimates.append(estimate)
        variances.append(np.linalg.inv(design.T @ design).diagonal() * squares / (len(y) - len(truth)))
    total, freedom = np.mean(variances, axis=0), _ROWS - len(truth)
    if len(tables) > 1:
        between = (1 + 1 / len(tables)) * np.var(estimates, axis=0, ddof=1)
        total = total + between
        freedom = (len(tables) - 1) * (total / between) ** 2
    return (np.abs(np.mean(estimates, axis=0) - truth) <= stats.t.ppf(0.975, freedom) * np.sqrt(total))[:-1]


def _simulate(
    trial: Trial,
    work: str,
    predictors: Callable[[np.random.Generator], np.ndarray],
    depends: bool,
    count: int,
) -> None:
    categorical, pooled, single = predictors is _mixed, [], []
    truth = np.array([0.5, 1, -1, 1, 0] if categorical else [1, 0.5, -0.5, 0])
    for seed in range(trial.size(count, tiny=1)):
        rng = np.random.default_rng([seed, depends, categorical])
        X = predictors(rng)
        y = _design(X, categorical) @ truth + rng.normal(size=_ROWS)
        X[rng.random(X.shape) < (special.expit(_LOG_ODDS + stats.zscore(y))[:, None] if depends else 0.3)] = (
            np.nan
        )
        fit = bm.impute(np.c_[X, y], categorical=[1] if categorical else [])
        pooled.append(_holds(fit.draws(_DRAWS), truth, categorical))
        single.append(_holds([fit.filled()], truth, categorical))
    shares = np.mean(pooled, axis=0)
    note = f"{len(pooled)} tables; each coefficient: {', '.join(f'{share:.3f}' for share in shares)}"
    trial.figure(work, "coverage with 20 draws", shares.min(), at_least=0.92, note=note)
    trial.figure(work, "coverage with one fill taken as data", np.mean(single, axis=0).min())


def run(trial: Trial) -> None:
    _simulate(trial, "Gaussian, missing at random", _gaussian, False, 500)
    _simulate(trial, "Gaussian, missing with the outcome", _gaussian, True, 500)
    _simulate(trial, "Mixed, missing with the outcome", _mixed, True, 200)
