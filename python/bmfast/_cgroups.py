"""The limits that Linux control groups, of version 1 or 2, put on this process.

Containers and batch schedulers set them. Groups nest and every ancestor's limit applies, so the least counts.
"""

import contextlib
import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def memory_allowance(root: Path = Path("/")) -> float:
    """The bytes that the groups allow, or infinity."""
    limits = [math.inf]
    for folder in _groups("memory", root):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


@cache
def cpu_allowance(root: Path = Path("/")) -> float:
    """The cores' worth of processor time that the groups allow, or infinity."""
    limits = [math.inf]
    for folder in _groups("cpu", root):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        match _numbers(folder / "cpu.max") or version_1:
            case [quota, period] if quota > 0 and period > 0:
                limits.append(quota / period)
    return min(limits)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's group and its ancestors. A container may show only the topmost."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """A file's numbers. There are none if it is absent or holds the word "max"."""
    with contextlib.suppress(ValueError):
        return [int(word) for word in _text(path).split()]
    return []


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    return ""
