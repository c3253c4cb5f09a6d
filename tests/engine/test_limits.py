"""Limits, interruptions, threads, forks and bad options."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import bmfast as bm
from bmfast._engine import Settings, open_session, run
from small_programs import ratings
from thread_counts import blas_threads

pytestmark = pytest.mark.filterwarnings("error::bmfast.ConvergenceWarning")


@pytest.fixture(scope="module")
def optimum():
    return bm.solve(ratings(), tol=1e-6).objective


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_rank": 2}, "rank_limit"),
        ({"rank": 2}, "rank_limit"),
        ({"max_time": 0}, "time_limit"),
        ({"solver": bm.solvers.Alternating(max_iterations=3)}, "iteration_limit"),
        ({"callback": lambda each: each.rank > 0}, "interrupted"),
        ({"callback": lambda each: np.linalg.norm(each.factor) > 0}, "interrupted"),
    ],
)
def test_a_limit_that_was_asked_for_gives_a_valid_bound_and_no_warning(optimum, options, status):
    fit = bm.solve(ratings(), **options)
    assert (fit.status, fit.certified) == (status, False)
    assert 0 < fit.lower_bound <= optimum < fit.objective
    assert fit.gap == pytest.approx(1 - fit.lower_bound / fit.objective)
    assert bm.solve(ratings(), init=fit).objective == pytest.approx(optimum, rel=1e-4)


def test_ctrl_c_returns_the_point_so_far_and_restores_the_handler(optimum):
    with pytest.warns(bm.ConvergenceWarning, match="interrupted"):
        fit = bm.solve(ratings(), callback=lambda each: each.rank > 0 and signal.raise_signal(signal.SIGINT))
    assert fit.status == "interrupted"
    assert fit.rank > 0
    assert 0 < fit.lower_bound <= optimum
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_does_not_wait():
    with pytest.raises(KeyboardInterrupt):
        bm.solve(ratings(), callback=lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])


def test_a_tolerance_below_rounding_ends_uncertified():
    with pytest.warns(bm.ConvergenceWarning, match="Raise tol"):
        fit = bm.solve(ratings(30, 20, lam=2), tol=1e-18)
    assert fit.status == "stationary"
    assert 0 < fit.gap < 1e-8


def test_solves_in_several_threads_agree_and_restore_the_thread_settings():
    """The first solve in is not the last out, and its thread lives on."""
    problems = [ratings(seed=seed, lam=10) for seed in range(2)]
    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def solve(index, arrived, wait_for):
        def meet(_):
            arrived.set()
            assert wait_for.wait(60)
            during.extend(blas_threads())

        return bm.solve(problems[index], threads=2, callback=meet).objective

    with ThreadPoolExecutor(1) as once:  # a thread that has ended no longer owns the setting
        limits = once.submit(threadpool_limits, 2, "blas").result()
    before, during = blas_threads(), []
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(solve, 0, first_is_in, second_is_in)
        first.add_done_callback(lambda _: first_is_out.set())
        assert first_is_in.wait(60)
        together = [pool.submit(solve, 1, second_is_in, first_is_out).result(), first.result()][::-1]
        after = blas_threads()
    with limits:  # leaving it puts the settings back
        pass
    assert (set(during), after) == ({1}, before)
    assert together == [bm.solve(problem, threads=2).objective for problem in problems]


def threaded_objective():
    return bm.solve(ratings(1000, 200, lam=20), threads=2).objective


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_solve_after_its_parent_used_threads():
    expected = threaded_objective()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_objective).get(timeout=120) == pytest.approx(expected, rel=1e-4)


def test_a_rank_that_cannot_fit_in_memory_is_refused_at_once():
    f = bm.Objective(bm.operators.Entries([0], [0], (10**6, 10**6)), [1.0])
    with pytest.raises(MemoryError, match=r"Rank 500,000.* 64,000.1 GB"):
        bm.solve(bm.NuclearProblem(f, 1.0), rank=500_000, solver=bm.solvers.LBFGS())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tol": 0}, "tol must be"),
        ({"tolerance": 1}, "no option 'tolerance'"),
        ({"threads": 0}, "threads must be"),
        ({"rank": -1}, "rank must be"),
        ({"solver": "lbfgs"}, "solver must be"),
        ({"init": np.ones((3, 1))}, r"shape \(50, rank\)"),
        ({"init": np.full((50, 1), np.nan)}, "init must be finite"),
        ({"comm": 4}, "communicator"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        bm.solve(ratings(30, 20), **options)


def test_inputs_are_left_as_they_were():
    Y, start = np.random.default_rng(0).standard_normal((2, 8, 4))
    copies = Y.copy(), start.copy()
    bm.solve(bm.NuclearProblem(bm.Objective(bm.operators.Identity(Y.shape), Y), 1.0), init=(start, start[:4]))
    np.testing.assert_array_equal((Y, start), copies)


@pytest.mark.parametrize(("rank", "status"), [(3, "rank_limit"), (20, "certified")])
def test_a_job_may_settle_for_less_only_where_the_rank_limit_binds(rank, status):
    rng = np.random.default_rng(0)
    f = bm.Objective(bm.operators.Identity((30, 20)), rng.normal(size=(30, 20)))
    program, solutions = bm.NuclearProblem(f, 5.0).program, []
    for accuracy in (0.0, 1e-2):
        with open_session(Settings()) as session:
            solutions.append(run(program, session, session.plan(rank=rank, accuracy_at_limit=accuracy)))
    full, early = solutions
    assert full.status == early.status == status
    assert early.lower_bound <= full.objective <= early.objective * (1 + 1e-4) <= 1.01 * full.objective
    assert early.certified or early.history[-1].iterations < full.history[-1].iterations / 2
