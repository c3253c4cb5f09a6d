"""Fit candidates to most of the cells, and let the others weigh them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._data._scales import medians
from ..._engine import Session, run
from ..._program import NuclearProblem, Objective
from ._candidate import ROUGH, Candidate, Model, blended, converge
from ._coding import Coding, cells_of
from ._columns import TableColumns
from ._factors import Factors
from ._folds import Folds, informative
from ._mixture import Mixture, is_narrow

# The start's lam is not searched for, since EM soon forgets it. It is a share of the largest singular value
# that pure noise would have. A wide table takes all of that, which keeps its rank that of its signal.
_NARROW_SHARE = 0.5
_FIRST_RIDGE, _RIDGE_FACTOR = 2.0, 4.0
_RIDGES = (1e-3, 1e4)
LEAST_GAIN = 4e-3  # the share of the squared error that a step of the search must save
# The prior of equal weights counts as so many held-out cells. Chosen on 19 tables of 32 to 2,000 rows.
_EVEN_PRIOR = 50.0
DEVIATION = 0.3  # of the prior of a slope, which lies between 0 and 1
_HARDEST = 2.0  # a held-out cell counts as if its variance were at most so many times its column's median
_LEAST_WEIGHT = 0.05  # a candidate with less is not worth its time


@dataclass(frozen=True, eq=False)
class Attempt:
    """A model for each fold, and what they predict for the held-out cells."""

    coding: Coding
    models: list[Model]
    means: Array
    variances: Array
    residuals: Array  # in standard deviations

    @property
    def loss(self) -> float:
        return float(self.residuals @ self.residuals)


class Search:
    def __init__(
        self, columns: TableColumns, plain: Coding, values: Array, folds: Folds, session: Session
    ) -> None:
        self.columns, self.folds, self.session = columns, folds, session
        self.rng = np.random.default_rng(session.settings.seed)
        self.plain, self.rooted = plain, plain.with_roots(columns, values)
        codings = [self.plain, self.rooted] if self.rooted.takes_roots else [self.plain]
        self.emphasis: Array | None = None  # of each held-out cell, by the first attempt's variances
        self.tables = {coding: list(map(coding.encode, self.folds.values)) for coding in codings}

    def run(self) -> tuple[list[Candidate], Array, Array]:
        """The candidates that have weight, and their joint mean and variance at the held-out cells."""
        first, *others = sorted(self._first_attempts(), key=lambda attempt: attempt.loss)
        best = self._at_best_ridge(first)
        if best is not first and not self.session.limit():  # the other coding may be the better at this ridge
            others = [self._with_ridge(each, best.models[0].ridge) for each in others]
        attempts = sorted([best, *others], key=lambda attempt: attempt.loss)
        self._add_richer(attempts)
        weights = stacked([attempt.residuals for attempt in attempts])
        candidates = [
            Candidate(attempt.coding, attempt.models[0], float(weight), self._spread(attempt))
            for attempt, weight in zip(attempts, weights, strict=True)
            if weight > 0
        ]
        return candidates, *blended(weights, [(each.means, each.variances) for each in attempts])

    def trust(self, means: Array) -> Array:
        """For each coordinate, the share of a fill's distance from its mean that is worth keeping."""
        folds, plain = self.folds, self.plain
        said, found = (
            (each - folds.means) / plain.scales[folds.coordinates] for each in (means, folds.observed)
        )
        return slopes(said, found, plain.sources[folds.coordinates], plain.sources[-1] + 1)[plain.sources]

    def _first_attempts(self) -> list[Attempt]:
        """One Gaussian under each coding. The first fold's are kept, and start from its certified fit.

        That fit has seen the other folds' held-out cells, so those start from the column means.
        """
        starts: dict[Coding, list[Model]] = {coding: [] for coding in self.tables}
        narrow = is_narrow(first := self.tables[self.plain][0])
        low_rank, rank = _low_rank_fit(first, narrow, self.session)
        for fold in range(len(self.folds.values)):
            fitted = np.zeros(first.shape) if fold else low_rank
            # Both codings are standardised, so one's fit is close to the other's.
            for coding, tables in self.tables.items():
                starts[coding].append(
                    Mixture.single(tables[fold], fitted, _FIRST_RIDGE)
                    if narrow
                    else Factors.of(tables[fold], fitted, rank, _FIRST_RIDGE, self.rng)
                )
        return [self._attempt(coding, models) for coding, models in starts.items()]

    def _at_best_ridge(self, best: Attempt) -> Attempt:
        first = best
        for factor in (1 / _RIDGE_FACTOR, _RIDGE_FACTOR):
            while (
                _RIDGES[0] < (ridge := factor * best.models[0].ridge) < _RIDGES[1]
                and not self.session.limit()
            ):
                attempt = self._with_ridge(best, ridge)
                if not attempt.loss < (1 - LEAST_GAIN) * best.loss:
                    break
                best = attempt
            if best is not first:
                break
        return best

    def _with_ridge(self, attempt: Attempt, ridge: float) -> Attempt:
        return self._attempt(attempt.coding, [replace(model, ridge=ridge) for model in attempt.models])

    def _add_richer(self, attempts: list[Attempt]) -> None:
        best, failures = attempts[0], 0
        tables = self.tables[best.coding]
        ladders: list[Iterator[Model]] = [
            model.richer(informative(table), self.rng)
            for model, table in zip(best.models, tables, strict=True)
        ]
        loss = _joint_loss(attempts)
        while failures < best.models[0].patience and not self.session.limit():
            models = [model for ladder in ladders if (model := next(ladder, None))]
            if len(models) < len(ladders):
                break
            attempts.append(self._attempt(best.coding, models))
            before, loss = loss, _joint_loss(attempts)
            failures = 0 if loss < (1 - LEAST_GAIN) * before else failures + 1

    def _attempt(self, coding: Coding, starts: Sequence[Model]) -> Attempt:
        models, moments, folds = [], [], self.folds
        announce(self.session, f"trying a {starts[0].name}")
        for model, table, held in zip(starts, self.tables[coding], folds.held, strict=True):
            models.append(converge(model, informative(table), ROUGH, self.session.should_stop))
            moments.append([each[held] for each in models[-1].moments(table)])
        means, variances = np.hstack(moments)
        means, variances = coding.decode_moments(means, variances, folds.coordinates)
        indicators = coding.width - coding.numbers
        low = np.append(self.columns.low, np.zeros(indicators))[folds.coordinates]
        high = np.append(self.columns.high, np.ones(indicators))[folds.coordinates]
        residuals = (means.clip(low, high) - folds.observed) / self.plain.scales[folds.coordinates]
        if self.emphasis is None:
            self.emphasis = emphasis_of(variances, folds.coordinates)
        return Attempt(coding, models, means, variances, residuals * self.emphasis)

    def _spread(self, attempt: Attempt) -> float:
        """How much larger its held-out errors were than it said, if at all."""
        at, scales = self.folds.coordinates, self.plain.scales
        is_measured = np.zeros(len(scales), dtype=bool)
        is_measured[: self.plain.numbers] = ~(self.columns.binary | self.columns.constant)
        own = is_measured[at]
        said = (attempt.variances * np.square(self.emphasis / scales[at]))[own].sum()
        return max(1.0, float(np.sqrt(np.square(attempt.residuals[own]).sum() / said))) if said else 1.0


def _low_rank_fit(table: Array, narrow: bool, session: Session) -> tuple[Array, int]:
    """The certified start: its value at every cell of a coded table, and its rank."""
    cells, (rows, width) = cells_of(table), table.shape
    noise_edge = (math.sqrt(rows) + math.sqrt(width)) * math.sqrt(cells.values @ cells.values / table.size)
    if noise_edge == 0:
        return np.zeros(table.shape), 0
    lam = noise_edge * (_NARROW_SHARE if narrow else 1.0)
    fit = run(NuclearProblem(Objective(cells.entries(), cells.values), lam).program, session, session.plan())
    return fit.U @ fit.V.T, fit.rank


def emphasis_of(variances: Array, columns: Array) -> Array:
    """Factors for held-out errors, which keep a few very hard cells from choosing the model for all."""
    most = _HARDEST * medians(columns, variances, columns.max(initial=0) + 1)[0][columns]
    return np.sqrt(np.divide(most, variances, out=np.ones(len(most)), where=(variances > most) & (most > 0)))


def slopes(
    said: Array, found: Array, columns: Array, count: int, usual: float = 1.0, deviation: float = DEVIATION
) -> Array:
    """Each column's slope of `found` on `said`, from 0 to 1.

    It shrinks to the table's, and that to the `usual` one, under priors with this standard deviation.
    """
    cells, squares, products, misses = (
        np.bincount(columns, terms, count)
        for terms in (None, said * said, said * found, np.square(found - said))
    )
    priors = misses / np.maximum(cells, 1) / deviation**2 + np.finfo(float).eps
    pooled = (products.sum() + usual * priors.mean()) / (squares.sum() + priors.mean())
    return ((products + priors * min(pooled, 1)) / (squares + priors)).clip(0, 1)


def stacked(residuals: Sequence[Array], least: float = _LEAST_WEIGHT) -> Array:
    """Weights that sum to 1 and make the weighted residuals small (Breiman, 1996)."""
    R = np.array(residuals)
    gram = R @ R.T
    gram /= gram.diagonal().min() / max(R.shape[1], 1) or 1.0
    gram += _EVEN_PRIOR * np.eye(len(R))
    weights, alive = np.zeros(len(R)), np.ones(len(R), dtype=bool)
    while True:
        own = np.linalg.solve(gram[np.ix_(alive, alive)], np.ones(alive.sum()))
        own /= own.sum()
        if own.min() >= least:
            weights[alive] = own
            return weights
        alive[np.flatnonzero(alive)[own.argmin()]] = False


def announce(session: Session, activity: str) -> None:
    if session.bar is not None:
        session.bar.set_description_str(activity, False)
        session.bar.update()


def _joint_loss(attempts: list[Attempt]) -> float:
    residuals = [attempt.residuals for attempt in attempts]
    return float(np.square(stacked(residuals) @ residuals).sum())
