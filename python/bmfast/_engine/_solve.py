"""The public `solve`, and `run`, through which every job enters the loop."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .._checks import Array, whole_number
from .._program import Problem, Program
from .._program._bound import doubt_promise
from .._program._constrain import resumed
from .._program._problems import as_factor, program_of
from .._program._shared import shared
from .._team import Team
from .._warnings import warn
from ..solvers import LBFGS
from ._falling_lam import has_small_lam, settling_lam, solve_with_falling_lam
from ._least_rank import may_be_undetermined, solve_for_least_rank, without_spare_terms
from ._loop import Course, rank_limit
from ._session import Plan, Session, Settings, SolveOptions, open_session
from ._solution import ConvergenceWarning, Solution, Status

# The search for a start inside the domain looks whether it is there after each run of this many iterations.
_DOMAIN_RUNS, _DOMAIN_ITERATIONS = 100, 100


def solve(
    problem: Problem, *, rank: int | None = None, comm: Any = None, **options: Unpack[SolveOptions]
) -> Solution:
    """Solve a convex program in factored form, and prove the answer.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    rank : int, optional
        Never exceed this rank. A solver that you name starts from a random factor of this width.
    comm : mpi4py communicator, optional
        Every process calls `solve` on its own share of the measurements, with the same lam and options. The
        objective is the sum of theirs, and all get the same answer.
    tol : float, default 1e-4
        The relative gap that counts as certified.
    max_rank : int, optional
        A limit on the rank that is found.
    solver : bmfast.solvers.*, optional
    init : array, (U, V) or Solution, optional
        Where to start. A result also brings its multipliers and penalties, if it has constraints.
    seed : int, default 0
        The same seed and threads give the same bits.
    threads : int, optional
        By default OMP_NUM_THREADS, or else every usable core.
    max_time : float, optional
        Seconds after which to return the point so far, with a valid bound. The last tenth is kept for
        proving that bound. Ctrl-C also returns the point so far.
    progress : bool, default False
        Show progress on standard error.
    callback : callable, optional
        Called with each `Round`, which has the `factor` too, and after every iteration of a solver that you
        name. Return True to stop.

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
    program, team = program_of(problem), Team(comm)
    rank = None if rank is None else whole_number(rank, "rank")
    with team.ending_together(), open_session(Settings.of(options), team) as session:
        whole = program if comm is None else shared(program, team)
        given = session.settings
        plan = session.plan(
            rank=rank, init=given.init, reports_iterations=bool(given.solver and given.callback)
        )
        solution = run(whole, session, plan)
    warn_unless_certified(solution, session)
    warn_of_promise(solution, program.promise, session)
    return replace(solution, _problem=problem) if solution.problem.program is program else solution


def warn_unless_certified(solution: Solution, session: Session) -> None:
    solver = session.settings.solver
    asked_for = solution.status in (Status.CERTIFIED, Status.RANK_LIMIT, Status.TIME_LIMIT)
    if solution.status == Status.ITERATION_LIMIT and solver is not None:
        asked_for = solver.max_iterations != type(solver).max_iterations
    if not (asked_for or session.stopped_by_callback):
        warn(solution.message, ConvergenceWarning)


def warn_of_promise(solution: Solution, trace_bound: float | None, session: Session) -> None:
    """The trace of a point that was stopped early says little about an optimum's."""
    if solution.status in (Status.CERTIFIED, Status.STATIONARY):
        doubt_promise(trace_bound, float(solution.singular_values.sum()), session.settings.tol)


def run(program: Program, session: Session, plan: Plan) -> Solution:
    """`solve`, within a session and without the warning."""
    program, init = program.entering(program.stages.start(program.f)), plan.init
    if isinstance(init, Solution):
        plan = replace(plan, init=(init.U, init.V))
        if init.status != Status.DIVERGED and program.enforced:
            earlier = getattr(init, "problem", None)
            factor = as_factor(program, plan.init)
            program = resumed(program, factor, earlier and earlier.program, init.multipliers)
    course = Course(program, session, plan)
    # The start is not kept in a variable, so that the loop can free it.
    loop = course.begin(program, _inside_domain(course, program, _start(course, program)))
    if has_small_lam(loop):
        factor, lam = loop.review.point.factor, settling_lam(loop)
        del loop
        return solve_with_falling_lam(course, program, factor, lam)
    uses_defaults = plan.solver is None and plan.init is None and not plan.rough
    solution = solve_for_least_rank(loop) if uses_defaults and may_be_undetermined(loop) else loop.solve()
    may_narrow = loop.ranks.grows_singly and not plan.rough and (plan.rank is None or plan.solver is None)
    return without_spare_terms(course, solution) if may_narrow else solution


def _start(course: Course, program: Program) -> Array:
    plan, variable = course.plan, program.variable
    init, limit = plan.init, rank_limit(program, plan)
    if init is not None:
        factor = as_factor(program, init)
        if not np.isfinite(factor).all():
            raise ValueError("init must be finite.")
        if variable.rank(factor) > limit:
            factor = variable.canonical(factor)
            factor = variable.with_terms(factor, variable.terms(factor)[:, :limit])
        return variable.retract(factor)
    if plan.solver and (plan.rank is not None or plan.solver.starts_at_random):
        width = min(1, limit) if plan.rank is None else limit
        return program.random_start(width, course.rng)
    variable.require_room(0)
    return program.origin()


def _inside_domain(course: Course, program: Program, factor: Array) -> Array:
    """The factor, or if f is infinite there, one that minimises the distance to the inside of f's domain."""
    distance = program.f.domain_distance()
    if distance is None or program.at(factor).value < math.inf:
        return factor
    search = Program(distance, program.variable, balance=program.balance)
    max_rank = rank_limit(program, course.plan)
    plan = Plan(max_rank=max_rank, seed=course.plan.seed, solver=LBFGS(max_iterations=_DOMAIN_ITERATIONS))
    for _ in range(_DOMAIN_RUNS):
        found = run(search, Session(Settings()), replace(plan, init=factor))
        factor = found.factor
        if program.at(factor).value < math.inf:
            return factor
        if found.status != Status.ITERATION_LIMIT or course.session.should_stop():
            break
    raise ValueError(
        f"No matrix of rank up to {max_rank} was found whose predictions are all inside the loss's domain,"
        " so the problem may be infeasible. If you know such a matrix, pass its factor as init."
    )
