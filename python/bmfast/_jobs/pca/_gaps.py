"""Keep a fit of fixed rank sane in the gaps, where least squares alone leaves it free to explode.

Each gap becomes a pseudo-observation: its value comes from a penalised fit that held-out cells have tuned,
and its weight is an observed cell's, or less where that value is much less certain than the data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution, Status, run
from ..._fitting._rows import Design
from ..._program import as_problem
from ..._program._bound import gap_of
from ..._storage._schema import stored
from ._auto import TooFewCells, choose_lam
from ._fit import fit
from ._separable import nearest_separable, truncate
from ._table import Table

# The columns' means serve as well, with no search, in a table of this size with at most this share of gaps
# and this many columns for each component.
_LARGE, _FEW_GAPS, _COLUMNS_PER_TERM = 50_000, 0.02, 20
# A gap's weight is at most the noise over its value's variance. On real tables, values from the search do
# best with this many times that.
_TRUST_IN_SEARCH = 10.0
# Where the search finds no structure, the components are noise, and the gaps must be held more firmly.
_NO_GAIN, _FIRM = 0.95, 10.0
_MOST_PARAMETERS = 0.5  # of the observed cells: a fit with more says little about the noise
_REFIT = 4  # fit again if a gap's weight would fall by this factor
_FILL_GAP = 1e-2  # to which the penalised fit is solved


@stored("gap rule")
@dataclass(frozen=True, eq=False)
class GapRule:
    """Gives the gaps of any rows their values and weights. Each array has one row for each column.

    The values are ``mean + design @ u``, where u is the row's ridge regression under weights that are
    multiplied by `precisions`. The weights are `typical` times the row's own level, and at most `limits`.
    """

    mean: Array
    design: Array
    lam: float
    precisions: Array
    typical: Array
    limits: Array
    firmness: float = 1.0

    def completed(self, values: Array, weights: Array) -> tuple[Array, Array]:
        """Copies with the pseudo-observations. Empty rows and columns stay empty."""
        gaps, size = weights == 0, self.design.shape[1]
        rows, cols = np.nonzero(gaps)
        fills = self.mean[cols]
        if size:
            cells, ridge = weights * self.precisions, np.full(size, self.lam)
            design = Design(self.design, ridge, self.typical * self.precisions)
            U, _ = design.least_squares(cells, (cells * (values - self.mean)) @ self.design)
            fills = (U @ self.design.T + self.mean)[gaps]
        levels = weights @ _inverse(self.typical) * _inverse(np.count_nonzero(weights, axis=1))
        values, weights = values.copy(), weights.copy()
        values[rows, cols] = fills
        weights[rows, cols] = np.minimum(self.firmness * levels[rows] * self.typical[cols], self.limits[cols])
        return values, weights


def fit_with_gaps(
    table: Table, values: Array, rank: int, starts: int | None, init: Any, session: Session
) -> tuple[Solution, GapRule | None]:
    """The fit, as a point of the table's own program, and its rule. An exact fit needs none."""
    try:
        rule, uncertainty = _first_rule(table, values, rank, session)
    except TooFewCells:
        if (plain := fit(table, 0.0, rank, starts, init, session)).certified:
            return plain, None
        rule, uncertainty = _means(table)
    rows, cols = np.count_nonzero(table.row_mass), np.count_nonzero(table.col_mass)
    observed = table.col_counts.sum()
    freedom = observed - rank * (rows + cols - rank - 1) - cols
    if freedom < (1 - _MOST_PARAMETERS) * observed:
        filled = Table(*rule.completed(values, table.weights), psd=False)
        return _restated(fit(filled, 0.0, rank, starts, init, session), filled, table), rule
    # The noise is measured first by an SVD, and then by each fit, for as long as that lowers the weights.
    program, tol = table.at(0.0), session.settings.tol
    filled = Table(*rule.completed(values, table.weights), psd=False) if rule.design.size else table
    start = truncate(filled, rank, *nearest_separable(filled), np.inf).factor
    objective, solution, has_gaps = program.at_canonical(start).objective, None, table.col_counts < rows
    while objective > tol * program.floor:
        limits = 2 * objective / freedom / uncertainty  # infinite in a constant column
        falls = (_REFIT * limits < np.minimum(rule.limits, rule.firmness * rule.typical))[has_gaps].any()
        if solution is not None and (not falls or session.limit()):
            return solution, rule
        rule = replace(rule, limits=limits)
        filled = Table(*rule.completed(values, table.weights), psd=False)
        solution = _restated(fit(filled, 0.0, rank, starts, solution or init, session), filled, table)
        objective = solution.objective
    return fit(table, 0.0, rank, starts, init, session), None


def _means(table: Table) -> tuple[GapRule, Array]:
    """The rule that fills each gap with its column's mean, and the columns' variances."""
    typical, variances = table.typical_weights, table.col_squares * _inverse(table.col_mass)
    precisions, size = _inverse(variances * typical), len(typical)
    rule = GapRule(table.center, np.zeros((size, 0)), 0.0, precisions, typical, np.full(size, np.inf))
    return rule, variances


def _first_rule(table: Table, values: Array, rank: int, session: Session) -> tuple[GapRule, Array]:
    """A rule with no limits yet, and the variance of its values over the trust in them."""
    rule, variances = _means(table)
    cells, cols = values.size, values.shape[1]
    if (
        cells >= _LARGE
        and table.col_counts.sum() >= (1 - _FEW_GAPS) * cells
        and cols >= _COLUMNS_PER_TERM * rank
    ):
        return rule, variances
    # In standard units every column counts, whatever its own unit and weights.
    scales = np.sqrt(np.where(variances > 0, variances, 1.0))
    precisions = _inverse(scales**2 * rule.typical)
    scaled = table.values / scales, table.weights * _inverse(rule.typical)
    path, start = choose_lam(*scaled, False, session)
    standard, lam = Table(*scaled, psd=False), float(path.lam[path.best])
    model = standard.model(run(standard.at(lam), session, session.plan(init=start, rough=_FILL_GAP)))
    mean, design = table.center + scales * model.col_offsets, scales[:, None] * model.V
    share = path.error[path.best] / path.error[0] if path.error[0] else 0.0
    rule = GapRule(
        mean, design, lam, precisions, rule.typical, rule.limits, _FIRM if share > _NO_GAIN else 1.0
    )
    return rule, (share * scales) ** 2 / _TRUST_IN_SEARCH


def _restated(solution: Solution, filled: Table, table: Table) -> Solution:
    """A fit of the filled table, with the objective of the observed cells alone. No bound carries over."""
    program, factor = table.at(0.0), solution.factor.copy()
    factor[len(solution.U) :, -1] += filled.center - table.center
    point = program.at(factor)
    figures = {"objective": float(point.objective), "lower_bound": 0.0, "gap": float(gap_of(point, 0.0))}
    status, message = solution.status, solution.message
    if status in (Status.CERTIFIED, Status.RANK_LIMIT):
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


def _inverse(values: Array) -> Array:
    """Reciprocals, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)
