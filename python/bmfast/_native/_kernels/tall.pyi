from typing import TypeAlias

from numpy import ndarray

_Optional: TypeAlias = ndarray | None

def copy(source: ndarray, out: ndarray, threads: int, /) -> None: ...
def combine(
    A: _Optional,
    column_scales: _Optional,
    B: _Optional,
    weight: float,
    F: _Optional,
    M: _Optional,
    row_scales: _Optional,
    out: ndarray,
    threads: int,
    /,
) -> None: ...
def gram(F: ndarray, G: ndarray, weights: _Optional, out: ndarray, threads: int, /) -> None: ...
def column_products(F: ndarray, G: ndarray, weights: _Optional, out: ndarray, threads: int, /) -> None: ...
def paired_rows(
    U: ndarray,
    V: ndarray,
    a: ndarray,
    b: ndarray,
    rows: ndarray,
    cols: ndarray,
    out: ndarray,
    threads: int,
    /,
) -> None: ...
