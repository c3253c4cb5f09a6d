"""The public `solve`, and `run`, through which every job enters the loop."""

import math
from typing import Any, Unpack

import numpy as np

from .._checks import Array
from .._problems import Problem
from .._problems._problem import FLOOR_SHARE
from .._problems._shared import shared
from .._team import Team
from .._warnings import warn
from ..solvers import LBFGS
from ._loop import Loop
from ._options import Settings, SolveOptions
from ._rank import random_start, require_room
from ._session import Session, open_session
from ._solution import ConvergenceWarning, Solution, Status


def solve(
    problem: Problem, *, rank: int | None = None, comm: Any = None, **options: Unpack[SolveOptions]
) -> Solution:
    """Solve a convex program in factored form, and prove the answer.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    rank : int, optional
        Start from a random factor of this width, and never exceed it. By default the rank is found.
    comm : mpi4py communicator, optional
        Every process calls `solve` on its own share of the measurements, with the same lam and options. The
        objective is the sum of theirs, and all get the same answer.
    tol : float, default 1e-4
        The relative gap that counts as certified.
    max_rank : int, optional
        A limit on the rank that is found.
    solver : bmfast.solvers.*, optional
    init : array, (U, V) or Solution, optional
        Where to start.
    seed : int, default 0
        The same seed and threads give the same bits.
    threads : int, optional
        By default OMP_NUM_THREADS, or else every usable core.
    max_time : float, optional
        Seconds after which to return the point so far, with a valid bound. Ctrl-C does the same.
    progress : bool, default False
        Show progress on standard error.
    callback : callable, optional
        Called with each `Round`. Return True to stop.

    Returns
    -------
    Solution
        If it is not certified, a `ConvergenceWarning` says why, unless you asked for the limit that ended it.

    Examples
    --------
    >>> import bmfast as bm
    >>> cells = bm.operators.Entries([0, 0, 1], [0, 1, 0], (2, 2))
    >>> fit = bm.solve(bm.NuclearProblem(bm.Objective(cells, [1.0, 1.0, 1.0]), lam=0.1))
    >>> fit.rank, fit.certified
    (1, True)
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a PSDProblem or a NuclearProblem, not {type(problem).__name__}.")
    team = Team(comm)
    with team.ending_together(), open_session(Settings.of(options), team) as session:
        if comm is not None:
            problem = shared(problem, team)
        solution = run(problem, session, rank=rank, init=session.settings.init)
    warn_unless_certified(solution, session)
    return solution


def warn_unless_certified(solution: Solution, session: Session) -> None:
    solver = session.settings.solver
    asked_for = solution.status in (Status.CERTIFIED, Status.RANK_LIMIT, Status.TIME_LIMIT)
    if solution.status == Status.ITERATION_LIMIT and solver is not None:
        asked_for = solver.max_iterations != type(solver).max_iterations
    if not (asked_for or session.stopped_by_callback):
        warn(solution.message, ConvergenceWarning)


def run(
    problem: Problem,
    session: Session,
    *,
    rank: int | None = None,
    init: Any = None,
    rough: float | None = None,
) -> Solution:
    """`solve`, within a session and without the warning.

    With `rough`, stop as stationary once the gap is estimated to be that small, and prove nothing.
    """
    loop = Loop(problem._smoothed(), session, rank, rough)
    factor = _start(loop, init)
    factor = _inside_domain(loop.problem, factor, session, loop.max_rank)
    while True:
        outcome = loop.improve(factor)
        review = loop.truncate(loop.review(outcome))
        grown = loop.grow(review, outcome)
        status = loop.stopping_reason(review, outcome, grown is not None)
        session.offer(loop.problem, review.point.factor, last=status is not None)
        if status:
            return loop.finish(review, status)
        factor = review.point.factor if grown is None else grown
        loop.advance(review, outcome, grown is not None)
        del review, outcome, grown  # each holds arrays as large as the data or the factor


def _start(loop: Loop, init: Any) -> Array:
    problem = loop.problem
    if init is not None:
        factor = problem._as_factor((init.U, init.V) if isinstance(init, Solution) else init)
        if not np.isfinite(factor).all():
            raise ValueError("init must be finite.")
        if problem._rank(factor) > loop.max_rank:
            factor = problem._canonical(factor)
            factor = np.delete(factor, np.s_[loop.max_rank : problem._rank(factor)], axis=1)
        return problem._retract(factor)
    if loop.rank is not None or loop.solver._random_start:
        rank = loop.max_rank if loop.rank is not None else min(1, loop.max_rank)
        require_room(problem, rank)
        return random_start(problem, rank, loop.rng)
    require_room(problem, 0)
    return problem._origin()


def _inside_domain(problem: Problem, factor: Array, session: Session, max_rank: int) -> Array:
    """The factor, or if f is infinite there, one that minimises the distance to the inside of f's domain."""
    distance = problem.f._outside_domain()
    if distance is None or problem._at(factor).value < math.inf:
        return factor
    search = problem._with(distance)
    search.lam, search.trace_bound = 0.0, None
    search._floor = FLOOR_SHARE * search._at(search._origin()).value
    settings = Settings(max_rank=max_rank, seed=session.settings.seed, solver=LBFGS(max_iterations=100))
    for _ in range(100):
        found = run(search, Session(settings), init=factor)
        factor = found.factor
        if problem._at(factor).value < math.inf:
            return factor
        if found.status != Status.ITERATION_LIMIT or session.should_stop():
            break
    raise ValueError(
        f"No matrix of rank up to {max_rank} was found whose predictions are all inside the loss's domain,"
        " so the problem may be infeasible. If you know such a matrix, pass its factor as init."
    )
