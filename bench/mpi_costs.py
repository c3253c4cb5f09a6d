"""What a shared completion sends and stores. Run it as: mpiexec -n 2 python -m bench.mpi_costs

The figures are counts of bytes, so they do not depend on the machine's speed.
"""

import tracemalloc
from typing import Any

import numpy as np
from mpi4py import MPI

import bmfast as bm

SHAPE, OBSERVATIONS, RANK = (40_000, 1_000), 8_000_000, 10
# Python does not see the column that the kernels keep for each observation.
UNTRACED_BYTES = 4


class Counting(MPI.Intracomm):
    """Counts the bytes of this process's arrays that are summed over the processes."""

    summed = 0
    # The certificate's square matrix on the shorter side, if it forms one.
    square = 0

    def Ireduce(self, own: Any, *arguments: Any) -> Any:
        if own.shape == (SHAPE[1], SHAPE[1]):
            self.square += own.nbytes
        else:
            self.summed += own.nbytes
        return super().Ireduce(own, *arguments)


def part(index: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every `size`-th column of a noisy matrix, so that nearly all of it has to change hands."""
    U, V = (np.random.default_rng(side).normal(size=(side, RANK)) for side in SHAPE)
    rng, own = np.random.default_rng(index), np.arange(index, SHAPE[1], size)
    rows, cols = np.nonzero(rng.random((SHAPE[0], len(own))) < OBSERVATIONS / np.prod(SHAPE))
    return rows, own[cols], (U @ V[own].T)[rows, cols] + rng.normal(size=len(rows))


def main() -> None:
    comm = Counting(MPI.COMM_WORLD)
    data = part(comm.rank, comm.size)
    bm.complete(([comm.rank], [0], [1.0]), lam=1.0, comm=comm)  # imports are not the fit's memory
    comm.summed = 0
    tracemalloc.start()
    fit = bm.complete(data, lam=200.0, comm=comm)
    peak = comm.allreduce(tracemalloc.get_traced_memory()[1] + UNTRACED_BYTES * len(data[2]), MPI.MAX)
    if comm.rank == 0:
        sweeps = fit.history[-1].iterations
        print(f"{comm.size} processes, {fit.observed:,} observations, rank {fit.rank}, {fit.status}")
        print(
            f"{sweeps} sweeps; summed {comm.summed / 1e6:.2f} MB, {comm.summed / sweeps / 1e3:.0f} kB a sweep"
        )
        print(f"and for the certificate's matrix {comm.square / 1e6:.0f} MB")
        print(f"peak of a process beyond its input: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
