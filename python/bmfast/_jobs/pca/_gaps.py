"""Keep a fit of fixed rank sane in the gaps, where least squares alone leaves it free to explode.

Unless the data fixes them well, the gaps become pseudo-observations. Their values come from a penalised fit
that held-out cells have tuned. Their weights are an observed cell's, or less where the values are much less
certain than the data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution, Status, run
from ..._fitting._rows import Design
from ..._program import as_problem
from ..._program._bound import gap_of
from ..._storage._schema import stored
from ._auto import TooFewCells, choose_lam
from ._fit import SAME, fit, start_of, truncate
from ._solver import explodes
from ._table import Table, reciprocals

# The columns' means serve as well, with no search, in a table of this size with at most this share of gaps
# and this many columns for each component.
_LARGE, _FEW_GAPS, _COLUMNS_PER_TERM = 50_000, 0.02, 20
# A gap's weight is at most the noise over its value's variance. On real tables, values from the search do
# best with this many times that.
_TRUST_IN_SEARCH = 10.0
# Where the search finds no structure, the components are noise, and the gaps must be held more firmly.
_NO_GAIN, _FIRM = 0.95, 10.0
_MOST_PARAMETERS = 0.5  # of the observed cells: a fit with more says little about the noise
# Gaps stay free if noise would give them at most this share of their columns' variance, in a fit that has at
# least this many degrees of freedom for each observed cell.
_SAFE, _LEAST_FREEDOM = 0.02, 0.1
_CELLS_PER_TERM = 2  # a row's gaps together weigh no more than this many observed cells for each component
_REFIT = 4  # fit again if a gap's weight would fall by this factor
_FILL_GAP = 1e-2  # to which the penalised fit is solved


@stored("gap rule")
@dataclass(frozen=True, eq=False)
class GapRule:
    """Gives the gaps of any rows their values and weights. Each array has one row for each column.

    The values are ``mean + design @ u``, where u is the row's ridge regression under weights that are
    multiplied by `precisions`. A weight is `typical` times the row's own level and `firmness`, but a row's
    gaps count for at most `most_cells` cells, and none weighs more than `limits`.
    """

    mean: Array
    design: Array
    lam: float
    precisions: Array
    typical: Array
    limits: Array
    most_cells: float
    firmness: float = 1.0

    def completed(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """Copies with the pseudo-observations. Empty rows and columns stay empty."""
        gaps, size = weights == 0, self.design.shape[1]
        rows, cols = np.divmod(np.flatnonzero(gaps), gaps.shape[1])
        fills = self.mean[cols]
        if size:
            cells, ridge = weights * self.precisions, np.full(size, self.lam)
            design = Design(self.design, ridge, self.typical * self.precisions)
            U, _ = design.least_squares(cells, (cells * (values - self.mean)) @ self.design)
            fills = (U @ self.design.T + self.mean)[gaps]
        counts = np.bincount(rows, minlength=len(values))
        levels = weights @ reciprocals(self.typical) * reciprocals(values.shape[1] - counts)
        levels *= np.minimum(self.most_cells * reciprocals(counts), 1)
        values, weights = values.copy(), weights.copy()
        values[rows, cols] = fills
        weights[rows, cols] = np.minimum(self.firmness * levels[rows] * self.typical[cols], self.limits[cols])
        return values, weights


class FarthestGap(NamedTuple):
    """The gap whose fit lies farthest from the middle of the data, which runs from `low` to `high`."""

    row: int
    col: int
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, fitted: Array, values: Array, table: Table) -> FarthestGap:
        seen = table.weights > 0
        low, high = values.min(where=seen, initial=np.inf), values.max(where=seen, initial=-np.inf)
        middle = (low + high) / 2
        fills = np.where(~seen & (table.col_mass > 0), fitted, middle)
        row, col = divmod(int(np.abs(fills - middle).argmax()), fills.shape[1])
        return cls(row, col, fills[row, col], low, high)

    @property
    def strays(self) -> bool:
        """Whether it is outside the data's range by more than that range's width."""
        return bool(max(self.low - self.value, self.value - self.high) > self.high - self.low)


def fit_with_gaps(
    table: Table, rank: int, starts: int | None, init: Any, session: Session
) -> tuple[Solution, GapRule | None]:
    """The fit, as a point of the table's own program, and its rule if the gaps needed one."""
    rule, uncertainty = _means(table, rank), table.variances
    cells, cols = table.values.size, len(table.center)
    few_gaps = table.col_counts.sum() >= (1 - _FEW_GAPS) * cells
    if not (few_gaps and cells >= _LARGE and cols >= _COLUMNS_PER_TERM * rank):
        free = fit(table, 0.0, rank, 1, init, session)
        is_safe = _is_safe(free, table, rank, session)
        if is_safe and starts != 1 and init is None and not free.certified:
            free, first = fit(table, 0.0, rank, starts, None, session), free
            is_safe = free.objective >= (1 - SAME) * first.objective or _is_safe(free, table, rank, session)
        if is_safe:
            return free, None
        try:
            rule, uncertainty = _searched(table, rule, session)
        except TooFewCells:
            if free.certified:
                return free, None
    return _fit_held(table, rule, uncertainty, rank, starts, init, session)


def _fit_held(
    table: Table,
    rule: GapRule,
    uncertainty: Array,
    rank: int,
    starts: int | None,
    init: Any,
    session: Session,
) -> tuple[Solution, GapRule | None]:
    """The noise is measured first by an SVD, and then by each fit, for as long as that lowers the weights."""

    tol, freedom = session.settings.tol, _freedom(table, rank)
    of_means = truncate(table, rank, *table.nearest_separable, np.inf)

    def solved(rule: GapRule, init: Any) -> Solution:
        centred = replace(rule, mean=rule.mean - table.center)
        filled = Table(*centred.completed(table.values, table.weights), psd=False)
        if init is None:
            separable = (
                truncate(filled, rank, *filled.nearest_separable, tol) if rule.design.size else of_means
            )
            init = start_of(filled, 0.0, rank, starts, separable, session)
        # No bound would carry over, so none is proven.
        plan = session.plan(max_rank=rank, init=init, rough=tol, accuracy_at_limit=tol)
        return _restated(run(filled.at(0.0), session, plan), filled, table)

    if freedom < (1 - _MOST_PARAMETERS) * table.col_counts.sum():
        return solved(rule, init), rule
    solution, has_gaps = None, table.col_counts < np.count_nonzero(table.row_mass)
    chi_squared = of_means.tail
    while chi_squared > tol * table.floor:
        limits = chi_squared / freedom / uncertainty  # infinite in a constant column
        falls = (_REFIT * limits < np.minimum(rule.limits, rule.firmness * rule.typical))[has_gaps].any()
        if solution is not None and (not falls or session.limit()):
            return solution, rule
        rule = replace(rule, limits=limits)
        solution = solved(rule, solution or init)
        chi_squared = 2 * solution.objective
    return fit(table, 0.0, rank, starts, init, session), None


def _freedom(table: Table, rank: int) -> int:
    """The observed cells less the fit's parameters."""
    rows, cols = np.count_nonzero(table.row_mass), np.count_nonzero(table.col_mass)
    return int(table.col_counts.sum() - rank * (rows + cols - rank - 1) - cols)


def _is_safe(free: Solution, table: Table, rank: int, session: Session) -> bool:
    """Whether noise as large as the residuals, regressed on the factors, barely moves the gaps."""
    freedom, weights = _freedom(table, rank), table.weights
    if freedom < _LEAST_FREEDOM * table.col_counts.sum():
        return False
    # Where some rows are far noisier than the rest, the residuals understate their noise.
    model = table.model(free)
    if FarthestGap.of(model.U @ model.V.T + model.col_offsets, table.values + table.center, table).strays:
        return False
    rng = np.random.default_rng(session.settings.seed)
    weighted_noise = np.sqrt(2 * free.objective / freedom * weights) * rng.standard_normal(weights.shape)
    U, V = np.column_stack([free.U, np.ones(len(free.U))]), free.V
    of_rows, _ = Design(V, np.zeros(free.rank), table.col_mass).least_squares(weights, weighted_noise @ V)
    of_cols, _ = Design(U, np.zeros(free.rank + 1), table.row_mass).least_squares(
        weights.T, weighted_noise.T @ U
    )
    shares = np.square(of_rows @ V.T + U @ of_cols.T) * reciprocals(table.variances)
    return bool(shares.mean(where=weights == 0) <= _SAFE) and not explodes(free.problem.program, free.factor)


def _means(table: Table, rank: int) -> GapRule:
    """The rule that fills each gap with its column's mean."""
    typical, size = table.typical_weights, len(table.center)
    no_terms, no_limits = np.zeros((size, 0)), np.full(size, np.inf)
    return GapRule(table.center, no_terms, 0.0, np.ones(size), typical, no_limits, _CELLS_PER_TERM * rank)


def _searched(table: Table, means: GapRule, session: Session) -> tuple[GapRule, Array]:
    """The rule that fills gaps by a penalised fit, and its values' variances over the trust in them."""
    # In standard units every column counts, whatever its own unit and weights.
    scales = np.sqrt(np.where(table.variances > 0, table.variances, 1.0))
    scaled = table.values / scales, table.weights * reciprocals(means.typical)
    path, start = choose_lam(*scaled, False, session)
    standard, lam = Table(*scaled, psd=False), float(path.lam[path.best])
    model = standard.model(run(standard.at(lam), session, session.plan(init=start, rough=_FILL_GAP)))
    share = path.error[path.best] / path.error[0] if path.error[0] else 0.0
    rule = replace(
        means,
        mean=table.center + scales * model.col_offsets,
        design=scales[:, None] * model.V,
        lam=lam,
        precisions=reciprocals(scales**2 * means.typical),
        firmness=_FIRM if share > _NO_GAIN else 1.0,
    )
    return rule, (share * scales) ** 2 / _TRUST_IN_SEARCH


def _restated(solution: Solution, filled: Table, table: Table) -> Solution:
    """A fit of the filled table, with the objective of the observed cells alone."""
    program, factor = table.at(0.0), solution.factor.copy()
    factor[len(solution.U) :, -1] += filled.center
    point = program.at(factor)
    figures: dict[str, Any] = {
        "objective": float(point.objective),
        "lower_bound": 0.0,
        "gap": float(gap_of(point, 0.0)),
    }
    status, message = solution.status, solution.message
    if status in (Status.CERTIFIED, Status.STATIONARY, Status.RANK_LIMIT):
        status = Status.RANK_LIMIT
        message = (
            f"Not proven: this fit of rank {solution.rank} holds its gaps near plausible values, at some"
            " cost in chi squared. For a proof, give a lam and leave out the rank. lam=0 frees the gaps."
        )
    return replace(
        solution,
        **figures,
        status=status,
        message=message,
        proof="none",
        bound_rank=None,
        history=(*solution.history[:-1], solution.history[-1]._replace(**figures)),
        _problem=as_problem(program),
        _factor=factor,
    )
