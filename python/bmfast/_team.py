"""The processes that share one solve. Every call to MPI is in this file."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ._warnings import warn

# Items in one call. Open MPI counts in 32 bits, and each call also holds buffers of this size.
_PIECE = 2**24
_LAST_WORDS = 0.2  # seconds for the launcher to pass a message on, before the job is killed
_SPIN = 1e-4  # seconds
_Summed = TypeVar("_Summed")


class Team:
    """Sums over the processes of an mpi4py communicator. Without one, there is this process alone.

    Every process gets the same bits, so all take the same branches and none waits for a call that never
    comes.
    """

    def __init__(self, comm: Any = None) -> None:
        if comm is not None and not hasattr(comm, "Get_rank"):
            raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}.")
        self.comm = comm
        self.index: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()

    @classmethod
    def world(cls) -> "Team":
        """Every process that the launcher started."""
        from mpi4py import MPI

        return cls(MPI.COMM_WORLD)

    def sum(self, values: _Summed) -> _Summed:
        """Of a number or an array."""
        return values if self.comm is None else self._reduce(values, "SUM")

    def max(self, values: _Summed) -> _Summed:
        return values if self.comm is None else self._reduce(values, "MAX")

    def gathered(self, item: Any) -> list[Any]:
        """Each process's object."""
        return [item] if self.size == 1 else self._for_objects().allgather(item)

    def broadcast(self, item: Any) -> Any:
        """Process 0's object."""
        return item if self.size == 1 else self._for_objects().bcast(item)

    def _for_objects(self) -> Any:
        """The communicator that takes pickles of any size."""
        from mpi4py.util.pkl5 import Intracomm

        return Intracomm(self.comm)

    def joined(self, own: np.ndarray) -> np.ndarray:
        """Every process's array, end to end."""
        if self.size == 1:
            return own
        lengths = self.gathered(len(own))
        whole = np.empty((sum(lengths), *own.shape[1:]), own.dtype)
        for index, part in enumerate(np.split(whole, np.cumsum(lengths)[:-1])):
            if index == self.index:
                part[:] = own
            for piece in _pieces(part):
                self.comm.Bcast(piece, root=index)
        return whole

    def dealt(self, items: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Send the next counts[k] items to process k, and return those that arrive, in the senders' order."""
        received = np.array(self.comm.alltoall(counts.tolist()))
        arrived = np.empty(received.sum(), items.dtype)
        outgoing, incoming = (
            np.split(items, np.cumsum(counts)[:-1]),
            np.split(arrived, np.cumsum(received)[:-1]),
        )
        step = max(_PIECE // self.size, 1)
        for start in range(0, self.max(int(counts.max())), step):
            sent, due = ([part[start : start + step] for part in parts] for parts in (outgoing, incoming))
            lengths = [len(part) for part in due]
            buffer = np.empty(sum(lengths), items.dtype)
            self.comm.Alltoallv((np.concatenate(sent), [len(part) for part in sent]), (buffer, lengths))
            for part, piece in zip(due, np.split(buffer, np.cumsum(lengths)[:-1]), strict=True):
                part[:] = piece
        return arrived

    def warn_of_idle_cores(self, threads: int | None) -> None:
        """Warn if the launcher has bound the processes to fewer cores than it has, and they want more.

        Open MPI does that by default. `threads` is the number that was asked for, if any was.
        """
        if self.comm is None or not hasattr(os, "sched_getaffinity"):
            return
        host, own = socket.gethostname(), os.sched_getaffinity(0)
        neighbours = [cores for name, cores in self.gathered((host, own)) if name == host]
        idle = os.sched_getaffinity(os.getppid()).difference(*neighbours)
        if (
            self.index == 0
            and idle
            and (threads > len(own) if threads else "OMP_NUM_THREADS" not in os.environ)
        ):
            warn(
                f"The launcher has bound this process to {len(own)} of the machine's cores, and left"
                f" {len(idle)} idle. With Open MPI, pass --bind-to none to mpiexec, or --map-by slot:PE=N for"
                " N cores each."
            )

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """End every process if this one fails, since the others would wait for it for ever."""
        try:
            yield
        except BaseException as error:
            if self.size == 1:
                raise
            print(
                f"Error in process {self.index} of {self.size}: {str(error) or repr(error)}",
                file=sys.stderr,
                flush=True,
            )
            time.sleep(_LAST_WORDS)
            self.comm.Abort(1)
            raise

    def _reduce(self, values: Any, operation: str) -> Any:
        from mpi4py import MPI

        own = np.require(values, requirements="C")
        total = np.empty_like(own)
        # MPI does not promise that an all-reduce rounds alike on every process, but a broadcast is exact.
        for piece, reduced in zip(_pieces(own), _pieces(total), strict=True):
            _wait(self.comm.Ireduce(piece, reduced, getattr(MPI, operation)))
            _wait(self.comm.Ibcast(reduced))
        return total if isinstance(values, np.ndarray) else total.item()


def _pieces(array: np.ndarray) -> list[np.ndarray]:
    """Views that cover a contiguous array."""
    flat = array.reshape(-1)
    return [flat[start : start + _PIECE] for start in range(0, len(flat), _PIECE)]


def _wait(request: Any) -> None:
    """A blocking call would spin, and where cores are short, starve the process that it waits for."""
    begun = time.perf_counter()
    while not request.Test():
        if time.perf_counter() - begun > _SPIN:
            time.sleep(1e-6)


ALONE = Team()
