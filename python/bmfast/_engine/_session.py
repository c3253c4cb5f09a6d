"""One public call: its options, the plan of each of its solves, and its threads, clock, Ctrl-C and bar."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from .._checks import Array, non_negative, positive, require_instance, whole_number
from .._native import thread_count, using_threads
from .._program import Program
from .._team import ALONE, Team
from ..solvers._base import Solver
from ._solution import LiveRound, Round, Status

_SAVING_SHARE = 0.05  # of the time may go on checkpoints
_LONGEST_UNSAVED = 60.0  # seconds, after which a round is cut short for one
_LAST_PROOF_SHARE = 0.1  # of max_time is left for the last proof
_AFTER_INTERRUPT = 1.0  # seconds that the last proof may take after Ctrl-C


class SolveOptions(TypedDict, total=False):
    tol: float
    max_rank: int | None
    solver: Solver | None
    init: Any
    seed: int
    threads: int | None
    max_time: float | None
    progress: bool
    callback: Callable[[Any], bool | None] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The same options, checked and with their defaults. `solve` documents them."""

    tol: float = 1e-4
    max_rank: int | None = None
    solver: Solver | None = None
    init: Any = None
    seed: int = 0
    threads: int | None = None
    max_time: float | None = None
    progress: bool = False
    callback: Callable[[Any], bool | None] | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Settings:
        known = SolveOptions.__annotations__
        if unknown := [name for name in options if name not in known]:
            raise TypeError(
                f"There is no option {unknown[0]!r}. The solver's options are: {', '.join(known)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        positive(self.tol, "tol")
        whole_number(self.seed, "seed")
        if self.max_rank is not None:
            whole_number(self.max_rank, "max_rank")
        if self.max_time is not None and self.max_time != math.inf:
            non_negative(self.max_time, "max_time")
        if self.solver is not None:
            require_instance(self.solver, Solver, "solver", "one such as bmfast.solvers.LBFGS()")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function that takes a Round, not {self.callback!r}.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that steers one solve. `Session.plan` fills in the user's options."""

    tol: float = 1e-4
    max_rank: int | None = None
    solver: Solver | None = None
    seed: int = 0
    init: Any = None
    # Never exceed this width. Without `init`, a named solver starts from a random factor this wide.
    rank: int | None = None
    # Stop as stationary once the gap is estimated to be this small, and prove nothing.
    rough: float | None = None
    # A limit for the default solver.
    iterations: int | None = None
    # Where the rank limit binds, no proof can come. A job may then settle for this accuracy.
    accuracy_at_limit: float = 0.0
    # Add columns in blocks even without a penalty, where no exact fit is expected.
    grows_in_blocks: bool = False
    # Of the first round, if it must be finer than usual.
    first_accuracy: float = math.inf
    # Whether side solves may try to prove infeasibility, or to find a bound, once the solve is stuck.
    rescues: bool = True
    # Whether the user's callback sees every iteration, besides every round.
    reports_iterations: bool = False
    # Saves a checkpoint of the program and the factor, whenever one is due.
    keep: Callable[[Program, Array], None] | None = None


class Session:
    def __init__(self, settings: Settings, team: Team = ALONE) -> None:
        self._settings, self.team = settings, team
        self.started = time.perf_counter()
        limit = math.inf if settings.max_time is None else settings.max_time
        self.deadline, self.end = self.started + (1 - _LAST_PROOF_SHARE) * limit, self.started + limit
        self.interrupted = False
        self.stopped_by_callback = False
        self.bar: Any = None
        self._saved_at, self._saving_took = self.started, 0.0

    @property
    def settings(self) -> Settings:
        """The user's options. Nobody changes them: a `Plan` steers each solve."""
        return self._settings

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def limit(self) -> Status | None:
        """The reason for every process to stop now, if there is one."""
        stopped, late = self.interrupted or self.stopped_by_callback, time.perf_counter() >= self.deadline
        return (None, Status.TIME_LIMIT, Status.INTERRUPTED)[self.team.max(2 if stopped else int(late))]

    def should_stop(self) -> bool:
        if self.bar is not None:
            self.bar.update(0)  # keeps the clock on the bar running
        return self.limit() is not None

    def out_of_time(self) -> bool:
        """Whether even the last proof must end."""
        return bool(self.team.max(int(time.perf_counter() >= self.end)))

    def plan(self, **changes: Any) -> Plan:
        """For one solve, with the user's tol, max_rank, solver and seed. A job passes `init` itself."""
        given = self.settings
        plan = Plan(tol=given.tol, max_rank=given.max_rank, solver=given.solver, seed=given.seed)
        return replace(plan, **changes)

    def aside(self) -> Session:
        """For a solve that serves another. It stops when this one must, and reports nothing."""
        return _Aside(self)

    def should_pause(self) -> bool:
        """Whether a solver should end its round, to stop or to save a checkpoint."""
        return self.should_stop() or self._checkpoint_is_due(_LONGEST_UNSAVED)

    def checkpoint(self, save: Callable[[], None], *, last: bool) -> None:
        """Save one if it is due."""
        if last or self._checkpoint_is_due(0.0):
            begun = time.perf_counter()
            save()
            self._saved_at = time.perf_counter()
            self._saving_took = self._saved_at - begun

    def _checkpoint_is_due(self, least: float) -> bool:
        waited = time.perf_counter() - self._saved_at
        return bool(self.team.max(int(waited >= max(least, self._saving_took / _SAVING_SHARE))))

    def report(self, record: Round, factor: Array | None = None) -> None:
        """Show a round on the bar, and to the callback."""
        if self.bar is not None:
            self.bar.set_description_str(
                f"lam {record.lam:.4g}, rank {record.rank}, gap {record.gap:.1e}", False
            )
            self.bar.update()
        self.tell(record, factor)

    def tell(self, record: Round, factor: Array | None) -> None:
        """Only True stops the solve, since a callback may end in a call that returns anything."""
        answer = self.settings.callback and self.settings.callback(LiveRound.of(record, factor))
        self.stopped_by_callback |= answer is True or answer is np.True_

    def interrupt(self, *_: object) -> None:
        if self.interrupted:  # a second Ctrl-C does not wait for the result
            raise KeyboardInterrupt
        self.interrupted, self.end = True, min(self.end, time.perf_counter() + _AFTER_INTERRUPT)


class _Aside(Session):
    def __init__(self, main: Session) -> None:
        super().__init__(replace(main.settings, callback=None), main.team)
        self.main = main

    def limit(self) -> Status | None:
        return self.main.limit()

    def should_stop(self) -> bool:
        return self.main.should_stop()

    def out_of_time(self) -> bool:
        return self.main.should_stop()


@contextmanager
def open_session(settings: Settings, team: Team = ALONE) -> Iterator[Session]:
    session = Session(settings, team)
    with ExitStack() as stack:
        stack.enter_context(using_threads(settings.threads))
        team.warn_of_idle_cores(settings.threads)
        if team.size > 1:
            # Each process repeats the sums on the shorter side, and only equal threads give them equal bits.
            stack.enter_context(using_threads(-team.max(-thread_count())))
        stack.enter_context(np.errstate(all="ignore"))  # trial steps may overflow; their values say so
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, session.interrupt)
            stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        if settings.progress and team.index == 0:
            from tqdm.auto import tqdm

            layout = "{elapsed}  round {n}  {desc}"
            session.bar = stack.enter_context(tqdm(bar_format=layout, leave=False, miniters=0))
        yield session
