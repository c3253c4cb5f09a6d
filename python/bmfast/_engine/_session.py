"""What lasts for one public call, however many solves it makes: threads, the clock, Ctrl-C and progress."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import Array
from .._native import thread_count, using_threads
from .._team import ALONE, Team
from ._options import Plan, Settings
from ._solution import LiveRound, Round, Status

_SAVING_SHARE = 0.05  # of the time may go on checkpoints
_LONGEST_UNSAVED = 60.0  # seconds, after which a round is cut short for one
_LAST_PROOF_SHARE = 0.1  # of max_time is left for the last proof
_AFTER_INTERRUPT = 1.0  # seconds that the last proof may take after Ctrl-C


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
        if self.settings.callback and self.settings.callback(LiveRound.of(record, factor)) is True:
            self.stopped_by_callback = True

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
