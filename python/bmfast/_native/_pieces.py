"""NumPy's work on long arrays, in pieces that fit in cache and on the kernels' number of threads.

NumPy releases the GIL in its loops. The pieces do not depend on the threads, so neither do their results.
"""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._checks import Array
from ._builds import kernels
from ._threads import thread_count, using_threads

_Result = TypeVar("_Result")
PIECE, _CHUNK = 1 << 16, 1 << 20  # numbers
_LEAST_PIECES = 4  # for each thread; fewer would not repay waking it
_FAR_READ = 4  # a number from a random place takes as long to read as this many in order

# The standard library's pool refuses work once the main thread has ended, though a user's thread may go on.
_jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
_workers: list[threading.Thread] = []


def _serve() -> None:
    while True:
        _jobs.get()()


def _settle(future: Future[_Result], job: Callable[[], _Result]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


def chunks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices over `count` items of `width` numbers each, for a loop whose temporaries must stay small."""
    step = max(1, _CHUNK // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def in_pieces(work: Callable[[slice], _Result], count: int, width: int = 1) -> list[_Result]:
    """The results of `work` on consecutive slices of `count` items, each of `width` numbers.

    There is at least one slice.
    """
    step = max(1, PIECE // max(1, width))
    pieces = [slice(start, min(start + step, count)) for start in range(0, max(count, 1), step)]
    parts = len(pieces) // _LEAST_PIECES
    if parts < 2 or (parts := min(parts, thread_count())) == 1:
        return [work(piece) for piece in pieces]

    def share(part: int) -> list[_Result]:
        return [
            work(piece) for piece in pieces[len(pieces) * part // parts : len(pieces) * (part + 1) // parts]
        ]

    return [result for results in in_parts(share, parts) for result in results]


def in_parts(work: Callable[[int], _Result], parts: int) -> list[_Result]:
    """The results of `work` on the numbers below `parts`, each on a thread of its own."""
    if parts == 1:
        return [work(0)]
    while len(_workers) < parts - 1:
        worker = threading.Thread(target=_serve, name="bmfast", daemon=True)
        worker.start()
        _workers.append(worker)
    futures: list[Future[_Result]] = [Future() for _ in range(1, parts)]
    with using_threads(1):  # so that `work` never waits for a worker
        for part, future in enumerate(futures, 1):
            _jobs.put(partial(_settle, future, partial(contextvars.copy_context().run, work, part)))
        return [work(0), *(future.result() for future in futures)]


def filled(out: Array, rows: Callable[[slice], Any], width: int | None = None) -> Array:
    """`out`, with rows(piece) written to each piece of its rows. A row takes `width` numbers to compute."""
    in_pieces(lambda piece: out.__setitem__(piece, rows(piece)), len(out), width or out[:1].size)
    return out


def copied(array: Array, dtype: Any = None) -> Array:
    """A copy in C order."""
    return filled(np.empty(array.shape, dtype or array.dtype), array.__getitem__)


def picked(values: Array, which: Array) -> Array:
    """values[which], for a vector and either positions or a mask."""
    if which.dtype != bool:
        return filled(np.empty(len(which), values.dtype), lambda piece: values[which[piece]], _FAR_READ)
    ends = np.cumsum(in_pieces(lambda piece: np.count_nonzero(which[piece]), len(which)))
    out = np.empty(ends[-1], values.dtype)

    def pick(piece: slice) -> None:
        chosen, end = values[piece].compress(which[piece]), ends[piece.start // PIECE]
        out[end - len(chosen) : end] = chosen

    in_pieces(pick, len(which))
    return out


def places_among(mask: Array, dtype: Any) -> Array:
    """For each true entry, the number of true entries before it; -1 for the others."""
    starts = np.cumsum([0, *in_pieces(lambda piece: np.count_nonzero(mask[piece]), len(mask))]).tolist()

    def places(piece: slice) -> Array:
        return (mask[piece].cumsum(dtype=dtype) + starts[piece.start // PIECE]) * mask[piece] - 1

    return filled(np.empty(len(mask), dtype), places)


def extremes(values: Array) -> tuple[float, float]:
    """The least and the greatest entry. They are NaN if any entry is, and inf and -inf if there is none."""
    if not values.size:
        return np.inf, -np.inf
    found = np.array(in_pieces(lambda k: (values[k].min(), values[k].max()), len(values), values[:1].size))
    return float(found.min()), float(found.max())


def magnitude(values: Array) -> float:
    """The largest absolute value, or 0 if there is none, without a copy."""
    low, high = extremes(values)
    return max(high, -low, 0.0)


_FEW_POSITIONS = 1000  # are counted sooner than the kernel is called


def tally(positions: Array, size: int) -> Array:
    """How often each position below `size` occurs."""
    if len(positions) < _FEW_POSITIONS:
        return np.bincount(positions, minlength=size)
    counts = np.empty(size, np.int64)
    kernels.cells.tally(as_indices(positions), counts, thread_count())
    return counts


def medians(groups: Array, values: Array, size: int) -> tuple[Array, Array]:
    """For each group below `size`, the lower median of its values (0 if it has none), and their number."""
    out, counts = np.empty(size), np.empty(size, np.int64)
    kernels.cells.medians(
        as_indices(groups), np.require(values, float, ["C", "A"]), out, counts, thread_count()
    )
    return out, counts


def sorted_cells(rows: Array, cols: Array, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    """In a stable order by row and then column: where each row starts, the columns, and the positions."""
    order = np.empty(len(rows), np.int32 if len(rows) < 2**31 else np.int64)
    layout = kernels.cells.Sparse(*shape, as_indices(rows), as_indices(cols), order, thread_count())
    return layout.starts, layout.columns, order


def as_indices(positions: Array) -> Array:
    """Positions as the kernels take them."""
    return np.require(positions, np.int32, ["C", "A"])
