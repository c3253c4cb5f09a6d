"""Refuse work that cannot fit in memory, before any of it is taken."""

import os
import sys

from ._cgroups import memory_allowance


def require_memory(size: float, what: str, advice: str = "") -> None:
    """Raise MemoryError if `what`, the subject of a sentence, needs more bytes than this process may have."""
    limit = memory_limit()
    if size > limit:
        needs = f"{what} needs {size / 1e9:,.1f} GB of memory, and at most {limit / 1e9:,.1f} GB can be had."
        raise MemoryError(f"{needs} {advice}".rstrip())


def memory_limit() -> float:
    """The least of the machine's memory, its control groups' and the process's own limit, in bytes."""
    limits = [memory_allowance()]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        own = resource.getrlimit(resource.RLIMIT_AS)[0]
        if own != resource.RLIM_INFINITY:
            limits.append(own)
    return min(limits)
