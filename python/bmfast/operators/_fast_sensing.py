"""A near-isometry on low-rank matrices that stores no matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._checks import whole_number
from .._memory import require_memory
from .._native import kernels, thread_count
from ._adjoint import Adjoint, Stored
from ._fused import OnCells, Pair, precision_of
from ._sensing import sensing_generator

if TYPE_CHECKING:
    from .._native._kernels.sensing import Middle


class FastSensing(OnCells):
    """Random signs on the cells, a Walsh-Hadamard transform, and `size` of its outputs chosen at random.

    It is scaled so that E |A(X)|^2 = |X|^2. One application takes about nm (r + log nm) operations and the
    memory of a few n x m matrices, however many measurements there are.

    Parameters
    ----------
    shape : (int, int)
    size : int
        The number of measurements, at most nm rounded up to a power of two.
    seed : int

    Examples
    --------
    >>> y = FastSensing((2, 2), 4).forward([[1.0], [2.0]])  # with every output, it is an isometry
    >>> float(y @ y)
    25.0
    """

    def __init__(self, shape: tuple[int, int], size: int, *, seed: int = 0) -> None:
        super().__init__(shape, whole_number(size, "size", 1))
        rows, cols = self.shape
        self._length = 1 << (rows * cols - 1).bit_length()
        if self.size > self._length:
            raise ValueError(
                f"size is {size:,}, but the transform of this shape has only {self._length:,} outputs."
            )
        require_memory(40 * self._length, f"Fast sensing of a {rows:,} x {cols:,} matrix")
        rng = sensing_generator(seed)
        self._signs = 2 * rng.integers(2, size=rows * cols, dtype=np.int8) - 1
        self._chosen = np.sort(rng.choice(self._length, self.size, replace=False)).astype(np.int64)

    def _sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        work = np.empty(self._length, precision_of(factors, middle))
        x = work[: len(self._signs)]  # X goes in here, and the adjoint comes out
        if factors:
            np.matmul(factors[0], factors[1].T, out=x.reshape(self.shape))
        kernels.sensing.subsampled(
            self._signs, self._chosen, x if factors else None, middle, adjoint, work, thread_count()
        )
        return Stored(x.reshape(self.shape), x.dtype) if adjoint else None
