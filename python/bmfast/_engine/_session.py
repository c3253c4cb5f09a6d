"""What lasts for one public call, however many solves it makes: threads, the clock, Ctrl-C and progress."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .._native import using_threads
from ._options import Settings
from ._solution import Round, Status


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.started = time.perf_counter()
        self.deadline = math.inf if settings.max_time is None else self.started + settings.max_time
        self.interrupted = False
        self.stopped_by_callback = False
        self.bar: Any = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def limit(self) -> Status | None:
        """The reason to stop now, if there is one."""
        if self.interrupted or self.stopped_by_callback:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if time.perf_counter() >= self.deadline else None

    def should_stop(self) -> bool:
        if self.bar is not None:
            self.bar.update(0)  # keeps the clock on the bar running
        return self.limit() is not None

    def report(self, record: Round) -> None:
        if self.bar is not None:
            self.bar.set_description_str(
                f"lam {record.lam:.4g}, rank {record.rank}, gap {record.gap:.1e}", False
            )
            self.bar.update()
        if self.settings.callback and self.settings.callback(record) is True:
            self.stopped_by_callback = True

    def _on_interrupt(self, *_: object) -> None:
        if self.interrupted:  # a second Ctrl-C does not wait for the result
            raise KeyboardInterrupt
        self.interrupted = True


@contextmanager
def open_session(settings: Settings) -> Iterator[Session]:
    session = Session(settings)
    with ExitStack() as stack:
        stack.enter_context(using_threads(settings.threads))
        stack.enter_context(np.errstate(all="ignore"))  # trial steps may overflow; their values say so
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, session._on_interrupt)
            stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        if settings.progress:
            from tqdm.auto import tqdm

            layout = "{elapsed}  round {n}  {desc}"
            session.bar = stack.enter_context(tqdm(bar_format=layout, leave=False, miniters=0))
        yield session
