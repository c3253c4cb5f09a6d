from typing import TypeAlias

from numpy import ndarray

LossSpec: TypeAlias = tuple[str, float, float]

def terms(loss: LossSpec, x: ndarray, y: ndarray, out: ndarray, threads: int, /) -> None: ...
def reach(loss: LossSpec, /) -> float: ...
