"""The processes that share one solve. This all-reduce is the only seam between the engine and MPI."""

from typing import Any, TypeVar

import numpy as np

_Summed = TypeVar("_Summed")


class Team:
    """Sums over the processes of an mpi4py communicator. Without one, there is this process alone.

    Every process gets the same bits, so all take the same branches and none waits for a call that never comes.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.index, self.size = (0, 1) if comm is None else (comm.Get_rank(), comm.Get_size())
        self.bytes_reduced = 0

    def sum(self, values: _Summed) -> _Summed:
        """Of a number or an array."""
        return values if self.comm is None else self._reduce(values, "SUM")

    def max(self, values: _Summed) -> _Summed:
        return values if self.comm is None else self._reduce(values, "MAX")

    def _reduce(self, values: Any, operation: str) -> Any:
        from mpi4py import MPI

        own = np.require(values, requirements="C")
        total = np.empty_like(own)
        # MPI does not promise that an all-reduce rounds alike on every process, but a broadcast is exact.
        self.comm.Reduce(own, total, getattr(MPI, operation))
        self.comm.Bcast(total)
        self.bytes_reduced += total.nbytes
        return total if isinstance(values, np.ndarray) else total.item()


ALONE = Team()
