from typing import TypeAlias

from numpy import ndarray

from .losses import LossSpec

# The loss, the observations, the weights, and the listed cells when the others are observed zeros.
Data: TypeAlias = tuple[LossSpec, ndarray, ndarray | None, Sparse | None]
_Optional: TypeAlias = ndarray | None

class Layout:
    @property
    def rows(self) -> int: ...
    @property
    def cols(self) -> int: ...
    @property
    def cells(self) -> int: ...
    def products(self, U: ndarray, V: ndarray, out: ndarray, threads: int, /) -> None: ...
    def multiply(
        self, z: ndarray, U: _Optional, V: _Optional, ZV: _Optional, ZtU: _Optional, threads: int, /
    ) -> None: ...
    def gram_product(self, z: ndarray, scale: ndarray, X: ndarray, out: ndarray, threads: int, /) -> None: ...
    def value_gradient(
        self, data: Data, U: ndarray, V: ndarray, GV: _Optional, GtU: _Optional, z: _Optional, threads: int, /
    ) -> float: ...
    def hessian_vector(
        self,
        data: Data,
        U: ndarray,
        V: ndarray,
        A: ndarray,
        B: ndarray,
        left: ndarray,
        right: ndarray,
        threads: int,
        /,
    ) -> None: ...
    def hessian_form(
        self, data: Data, U: ndarray, V: ndarray, A: ndarray, B: ndarray, threads: int, /
    ) -> float: ...
    def curvature(
        self, data: Data, U: ndarray, V: ndarray, L: ndarray, R: ndarray, threads: int, /
    ) -> float: ...
    def hessian_diagonal(
        self, data: Data, U: ndarray, V: ndarray, left: ndarray, right: ndarray, threads: int, /
    ) -> None: ...
    def update_rows(
        self,
        data: Data,
        per_row: ndarray,
        per_column: ndarray,
        momentum: float,
        U: ndarray,
        previous: ndarray,
        V: ndarray,
        GtU: ndarray,
        mass: ndarray,
        kept: _Optional,
        threads: int,
        /,
        centre: _Optional = None,
        gram: _Optional = None,
    ) -> tuple[float, float, float]: ...
    def column_curvature(
        self, data: Data, U: ndarray, V: ndarray, D: ndarray, kept: _Optional, out: ndarray, threads: int, /
    ) -> None: ...
    def term_curvature(
        self, data: Data, U: ndarray, V: ndarray, kept: _Optional, out: ndarray, threads: int, /
    ) -> None: ...

class Dense(Layout):
    def __init__(self, rows: int, cols: int, /) -> None: ...
    def symmetric_value_gradient(self, data: Data, U: ndarray, GU: ndarray, threads: int, /) -> float: ...
    def symmetric_hessian_vector(
        self, data: Data, U: ndarray, D: ndarray, out: ndarray, threads: int, /
    ) -> None: ...
    def symmetric_hessian_form(self, data: Data, U: ndarray, D: ndarray, threads: int, /) -> float: ...

class Sparse(Layout):
    def __init__(
        self, rows: int, cols: int, row_of: ndarray, col_of: ndarray, order: ndarray, threads: int = 1, /
    ) -> None: ...
    def subset(self, keep: ndarray, threads: int, /) -> Sparse: ...
    @property
    def starts(self) -> ndarray: ...
    @property
    def columns(self) -> ndarray: ...
    def first_repeat(self, threads: int = 1, /) -> int: ...
    def gram_matrix(self, z: ndarray, scale: ndarray, out: ndarray, threads: int, /) -> None: ...

def tally(positions: ndarray, counts: ndarray, threads: int, /) -> None: ...
def medians(groups: ndarray, values: ndarray, out: ndarray, counts: ndarray, threads: int, /) -> None: ...
