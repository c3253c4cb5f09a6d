"""The processes that share one solve. Every call to MPI is in this file."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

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
        self.bytes_reduced = 0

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
        """Each process's small object."""
        return [item] if self.size == 1 else self.comm.allgather(item)

    def broadcast(self, item: Any) -> Any:
        """Process 0's object, however large."""
        if self.size == 1:
            return item
        from mpi4py.util.pkl5 import Intracomm

        return Intracomm(self.comm).bcast(item)

    def joined(self, own: np.ndarray) -> np.ndarray:
        """Every process's array, end to end."""
        if self.size == 1:
            return own
        lengths = self.gathered(len(own))
        whole = np.empty((sum(lengths), *own.shape[1:]), own.dtype)
        for index, piece in enumerate(np.split(whole, np.cumsum(lengths)[:-1])):
            if index == self.index:
                piece[:] = own
            self.comm.Bcast(piece, root=index)
        return whole

    def dealt(self, items: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Send the next counts[k] items to process k, and return those that arrive, in the senders' order."""
        received = np.array(self.comm.alltoall(counts.tolist()))
        arrived = np.empty(received.sum(), items.dtype)
        self.comm.Alltoallv((items, counts), (arrived, received))
        return arrived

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
        _wait(self.comm.Ireduce(own, total, getattr(MPI, operation)))
        _wait(self.comm.Ibcast(total))
        self.bytes_reduced += total.nbytes
        return total if isinstance(values, np.ndarray) else total.item()


def _wait(request: Any) -> None:
    """A blocking call would spin, and where cores are short, starve the process that it waits for."""
    begun = time.perf_counter()
    while not request.Test():
        if time.perf_counter() - begun > _SPIN:
            time.sleep(1e-6)


ALONE = Team()
