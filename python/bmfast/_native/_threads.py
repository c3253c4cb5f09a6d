"""How many threads the kernels use, and holding BLAS to one thread while they work."""

import math
import operator
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from .._cgroups import cpu_allowance
from ._builds import kernels

_MOST_THREADS = 256
_chosen: ContextVar[int | None] = ContextVar("bmfast_threads", default=None)


class _BlasHold:
    """BLAS's thread count is the process's, so the first solve in lowers it and the last out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.counts: list[int] = []

    @cached_property
    def libraries(self) -> Any:
        """Finding them takes milliseconds. NumPy's and SciPy's are loaded before the first solve."""
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries.lib_controllers, counts, strict=True):
            library.set_num_threads(count)
        # threadpoolctl ignores every other thread from now on, until this one has left such a block.
        with self.libraries.limit():
            pass

    def __enter__(self) -> None:
        with self.lock:
            if self.holders == 0:
                self.counts = [library.num_threads for library in self.libraries.lib_controllers]
                self._set([1] * len(self.counts))
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self._set(self.counts)


_blas = _BlasHold()
_forked = False


def _after_fork() -> None:
    global _forked
    _forked = True
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count() -> int:
    """The threads for a kernel call: the present choice, else the default within threadpoolctl's limit."""
    if _forked:  # GNU OpenMP hangs in a forked child that uses more than one thread
        return 1
    return _chosen.get() or min(_default_count(), kernels.thread_limit(), _MOST_THREADS)


def blas_is_held() -> bool:
    """Whether the caller is inside `using_threads`."""
    return _chosen.get() is not None


def _default_count() -> int:
    """OMP_NUM_THREADS, else the usable cores."""
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A quota is rounded down, because threads that outrun it are all stopped until its next period.
    return max(1, math.floor(min(cores or 1, cpu_allowance())))


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run kernels on this many threads (None keeps the present choice), with BLAS held to one."""
    if threads is not None and not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {_MOST_THREADS}, not {threads}.")
    token = _chosen.set(threads or thread_count())
    try:
        with _blas:
            yield
    finally:
        _chosen.reset(token)
