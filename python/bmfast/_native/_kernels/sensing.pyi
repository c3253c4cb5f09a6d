from typing import TypeAlias

from numpy import ndarray

from .losses import LossSpec

_Optional: TypeAlias = ndarray | None
# The loss, the observations, the weights and the terms to write; see Middle in cpp/kernels/sensing.h.
Middle: TypeAlias = tuple[LossSpec | None, _Optional, _Optional, _Optional]

# fmt: off
def dense(rows: ndarray, x: _Optional, middle: Middle, g: _Optional, threads: int, /) -> None: ...
def coefficients(middle: Middle, z: ndarray, /) -> None: ...
def quantise(rows: ndarray, side: int, words: ndarray, scales: ndarray, threads: int, /) -> None: ...
def quantised_normal(
    words: ndarray, x: ndarray, weights: ndarray, products: ndarray, g: _Optional, threads: int, /
) -> None: ...
def rank_one(
    left: ndarray, right: _Optional, Lt: ndarray, Rt: _Optional, middle: Middle, first: _Optional,
    out: _Optional, threads: int, /
) -> None: ...
def subsampled(
    signs: ndarray, chosen: ndarray, x: _Optional, middle: Middle, adjoint: bool, work: ndarray,
    threads: int, /
) -> None: ...
# fmt: on

class Sparse:
    def __init__(self, starts: ndarray, columns: ndarray, values: ndarray, cols: int, /) -> None: ...
    def sense(self, x: _Optional, middle: Middle, g: _Optional, threads: int, /) -> None: ...
