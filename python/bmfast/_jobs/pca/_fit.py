"""Solve the program: once where it is convex, and from several starts where a limit on the rank binds."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._checks import Array
from ..._engine import Plan, Session, Solution, Status, run
from ..._program import Program
from ._separable import Truncation, is_good_start, least_multiple, nearest_separable, truncate
from ._solver import explodes
from ._table import Table

_ROUGH = 1e-3  # how far each start is taken
SAME = 1e-5  # objectives this close are one minimum
# If the first few starts agree, no more are tried. On the EPA tables, about one in four finds the best fit.
_AGREEING, _MOST_STARTS = 3, 16
# Where the limit binds, one round takes each start to this accuracy, which settles its objective well within
# SAME. The best is then taken to this share of tol.
_START_ACCURACY, _SHARE_OF_TOL = 1e-4, 1e-3


def fit(
    table: Table, lam: float, rank: int | None, starts: int | None, init: object, session: Session
) -> Solution:
    program, plan, tol = table.at(lam), session.plan(max_rank=rank), session.settings.tol
    if rank is None:
        return run(program, session, replace(plan, init=init))
    separable = None if lam else truncate(table, rank, *nearest_separable(table), tol)
    lower_bound = least_multiple(table) * separable.tail / 2 if separable else 0.0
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
    # With nearly separable weights, other starts reach the same minimum as the SVD.
    leads = bool(separable and not table.psd and is_good_start(table, separable))
    if separable and ((leads and starts in (None, 1)) or _is_optimal(table, separable, session.settings.tol)):
        return separable.factor
    rough = replace(plan, rough=_ROUGH, accuracy_at_limit=0.0 if table.psd else _START_ACCURACY)
    return _best_start(program, _starts(table, program, rank, separable, leads, plan), starts, session, rough)


def _is_optimal(table: Table, separable: Truncation, tol: float) -> bool:
    """Whether the weights are separable, or the fit is exact."""
    return (1 - least_multiple(table)) * separable.tail <= tol * max(separable.tail, table.floor)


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
        yield (separable or truncate(table, rank, *nearest_separable(table), plan.tol)).factor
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
