"""Solve the program: once where it is convex, and from several starts where a limit on the rank binds.

Where each weight is its row's times its column's, the rescaled data's SVD is the best fit at any rank. So it
gives a bound, and under other weights a start.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ..._checks import Array
from ..._engine import Plan, Session, Solution, Status, run
from ..._program import Program
from ._solver import explodes
from ._table import Table, reciprocals

_ROUGH = 1e-3  # how far each start is taken
SAME = 1e-5  # objectives this close are one minimum
# If the first few starts agree, no more are tried. On the EPA tables, about one in four finds the best fit.
_AGREEING, _MOST_STARTS = 3, 16
# Where the limit binds, one round takes each start to this accuracy, which settles its objective well within
# SAME. The best is then taken to this share of tol.
_START_ACCURACY, _SHARE_OF_TOL = 1e-4, 1e-3
_EPS = np.finfo(float).eps
# Spectra have an evenness near 0.9, and their SVD usually leads to the same minimum as other starts. That of
# tables of pollutants, below 0.55, or of tables with a tenth missing, often leads to another.
_LEAST_EVENNESS, _MOST_GAPS = 0.8, 0.02
# The SVD takes a gap for its column's mean. Above this share of the tail, that error gets terms of its own.
_MOST_FILL_ERROR = 1 / 3


@dataclass(frozen=True, eq=False)
class Truncation:
    """The best factor under separable weights, and a floor under its chi squared with those weights."""

    factor: Array
    tail: float


def _is_good_start(table: Table, truncation: Truncation) -> bool:
    """Whether gaps matter little, and the weights are nearly separable.

    Their evenness is the squared mean of their ratios to the separable ones, over the mean square.
    """
    rows, cols = map(reciprocals, table.nearest_separable)
    cells = np.count_nonzero(rows) * np.count_nonzero(cols)
    gaps = 1 - table.col_counts.sum() / cells
    if gaps > _MOST_GAPS or gaps * table.col_squares.sum() > _MOST_FILL_ERROR * truncation.tail:
        return False
    ratios = table.weights * cols
    squares = np.einsum("ij,ij->i", ratios, ratios) @ rows**2
    return bool((rows @ ratios).sum() ** 2 > _LEAST_EVENNESS * cells * squares)


def truncate(table: Table, rank: int, rows: Array, cols: Array, tol: float) -> Truncation:
    """Solve with the weights rows[i] * cols[j], which must be 0 only where a row or a column is empty."""
    left, right = np.sqrt(rows)[:, None], np.sqrt(cols)[:, None]
    scaled = table.values - (0.0 if table.psd else rows @ table.values / rows.sum())
    scaled *= left
    scaled *= right.T
    U, V, tail = _eigen_terms(scaled, rank) if table.psd else _singular_terms(scaled, rank, tol)
    return Truncation(table.factor(U * reciprocals(left), V * reciprocals(right)), tail)


def _singular_terms(matrix: Array, rank: int, tol: float) -> tuple[Array, Array, float]:
    """Factors of the leading terms, and at most the sum of the other singular values' squares."""
    if len(matrix) < matrix.shape[1]:
        V, U, tail = _singular_terms(matrix.T, rank, tol)
        return U, V, tail
    gram, size = matrix.T @ matrix, matrix.shape[1]
    squares, V = scipy.linalg.eigh(gram, subset_by_index=(size - rank, size - 1))
    rounding = 4 * (len(matrix) + rank * (size + 8)) * _EPS * gram.trace()
    tail = gram.trace() - squares.sum() - rounding
    if rounding > tol / 10 * tail:  # the Gram matrix is several times quicker, but has half the digits
        _, values, Vt = np.linalg.svd(matrix, full_matrices=False)
        V, tail = Vt[:rank].T, _least_squares_sum(values[rank:], len(matrix), values[0])
    return matrix @ V, V, float(tail)


def _eigen_terms(matrix: Array, rank: int) -> tuple[Array, Array, float]:
    """Likewise for the nearest PSD matrix, which keeps only positive eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    kept = (values > 0) & (np.arange(len(values)) >= len(values) - rank)
    U = vectors[:, kept] * np.sqrt(values[kept])
    return U, U, _least_squares_sum(values[~kept], len(values), np.abs(values).max())


def _least_squares_sum(values: Array, size: int, largest: float) -> float:
    """The least that their squares can sum to, given the rounding errors of a decomposition."""
    return float(np.sum(np.maximum(np.abs(values) - 4 * (size + 8) * _EPS * largest, 0) ** 2))


def fit(
    table: Table, lam: float, rank: int | None, starts: int | None, init: object, session: Session
) -> Solution:
    program, plan, tol = table.at(lam), session.plan(max_rank=rank), session.settings.tol
    if rank is None:
        return run(program, session, replace(plan, init=init))
    separable = None if lam else truncate(table, rank, *table.nearest_separable, tol)
    lower_bound = table.least_multiple * separable.tail / 2 if separable else 0.0
    if init is None:
        init = start_of(table, lam, rank, starts, separable, session)
    accuracy = 0.0 if table.psd else _SHARE_OF_TOL * tol
    solution = run(program, session, replace(plan, init=init, accuracy_at_limit=accuracy))
    if not solution.certified and lower_bound > 0:
        solution = _with_bound(solution, lower_bound, rank, tol)
    if solution.status == Status.RANK_LIMIT:
        solution.message = (
            f"Not proven: this is the best fit found at rank {solution.rank}, and a better one may exist."
            " For a proof, give a lam and leave out the rank."
        )
    return solution


def start_of(
    table: Table, lam: float, rank: int, starts: int | None, separable: Truncation | None, session: Session
) -> Array:
    """The factor from which to finish. With no penalty, there is the truncation under `separable` weights."""
    program, plan = table.at(lam), session.plan(max_rank=rank)
    leads = bool(separable and not table.psd and _is_good_start(table, separable))
    if separable and ((leads and starts in (None, 1)) or _is_optimal(table, separable, session.settings.tol)):
        return separable.factor
    rough = replace(plan, rough=_ROUGH, accuracy_at_limit=0.0 if table.psd else _START_ACCURACY)
    return _best_start(program, _starts(table, program, rank, separable, leads, plan), starts, session, rough)


def _is_optimal(table: Table, separable: Truncation, tol: float) -> bool:
    """Whether the weights are separable, or the fit is exact."""
    return (1 - table.least_multiple) * separable.tail <= tol * max(separable.tail, table.floor)


def _starts(
    table: Table, program: Program, rank: int, separable: Truncation | None, leads: bool, plan: Plan
) -> Iterator[Array]:
    """Rank 0; the SVDs of the standardised, the plain and the whitened data; then random factors.

    Growing from rank 0 takes four times the sweeps, so the whitened SVD goes first if it `leads`.
    """
    if separable and leads:
        yield separable.factor
    yield program.origin()
    rows, cols = (table.row_mass > 0) * 1.0, (table.col_mass > 0) * 1.0
    if not table.psd:
        squares = np.einsum("ij,ij->j", table.values, table.values)
        yield truncate(table, rank, rows, cols / np.where(squares > 0, squares, 1), np.inf).factor
    yield truncate(table, rank, rows, cols, np.inf).factor
    if not leads:
        yield (separable or truncate(table, rank, *table.nearest_separable, plan.tol)).factor
    rng = np.random.default_rng(plan.seed)
    while True:
        yield program.random_start(rank, rng)


def _best_start(
    program: Program, factors: Iterator[Array], starts: int | None, session: Session, plan: Plan
) -> Array:
    if starts == 1:
        return next(factors)
    objectives: list[float] = []
    for factor in itertools.islice(factors, starts or _MOST_STARTS):
        trial = run(program, session, replace(plan, init=factor))
        if not objectives or trial.objective < min(objectives):
            best = trial
        objectives.append(trial.objective)
        agree = len(objectives) == _AGREEING and max(objectives) <= (1 + SAME) * min(objectives)
        # Once the best of the first few has exploded, more starts only find worse explosions.
        agree = agree or (len(objectives) >= _AGREEING and explodes(program, best.factor))
        convex = best.certified or best.rank < (plan.max_rank or 0)
        if convex or (agree and starts is None) or session.limit():
            break
    return best.factor


def _with_bound(solution: Solution, lower_bound: float, rank: int, tol: float) -> Solution:
    """The solution with a bound that holds among the matrices of at most this rank."""
    gap = (solution.objective - lower_bound) / max(solution.objective, solution.problem.program.floor)
    if gap >= solution.gap and gap > tol:
        return solution
    last = solution.history[-1]._replace(lower_bound=lower_bound, gap=gap)
    proof = "the SVD under separable weights, among fits of this rank"
    solution = replace(
        solution,
        lower_bound=lower_bound,
        gap=gap,
        proof=proof,
        bound_rank=rank,
        history=(*solution.history[:-1], last),
    )
    if abs(gap) <= tol:
        solution.status = Status.CERTIFIED
        solution.message = (
            f"Certified as the best fit of rank {rank} or less: the gap is {gap:.2g} and tol is {tol:g}."
            " Each weight is its row's times its column's, so the SVD gives the bound."
        )
    return solution
