"""What every operator provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._checks import Array, matrix_shape, real_array, real_matrix
from ._adjoint import as_adjoint
from ._gram import Gram
from ._precisions import checked_precision


class Operator(ABC):
    """A linear map from an n x m matrix to `size` measurements.

    A subclass calls this constructor and writes `apply` and `apply_adjoint`, whose arguments are checked.
    They are float64, unless a caller has asked for `dtype=np.float32`.
    """

    def __init__(self, shape: tuple[int, int], size: int) -> None:
        self.shape = matrix_shape(shape)
        self.size = size

    @abstractmethod
    def apply(self, U: Array, V: Array) -> Array:
        """The measurements of U V', for factors of equal width."""

    @abstractmethod
    def apply_adjoint(self, z: Array) -> Any:
        """The adjoint at a vector z, as an array, a sparse matrix or a SciPy linear operator."""

    def forward(self, U: Any, V: Any = None, *, dtype: Any = "float64") -> Array:
        """The measurements of U V', or of U U' without V, as a vector."""
        U = real_matrix(U, "U", self.shape[0], dtype=checked_precision(dtype))
        return self.apply(
            U, real_matrix(U if V is None else V, "V", self.shape[1], U.shape[1], dtype=U.dtype)
        )

    def adjoint(self, z: Any, *, dtype: Any = "float64") -> LinearOperator:
        """The n x m matrix sum of z[k] A[k], as a SciPy linear operator."""
        return as_adjoint(
            self.apply_adjoint(self.checked_measurements(z, "z", dtype=checked_precision(dtype)))
        )

    def checked_measurements(
        self, values: Any, name: str, *, finite: bool = False, dtype: Any = np.float64
    ) -> Array:
        """One value for each measurement, as a vector."""
        array = real_array(values, name, finite=finite, dtype=dtype)
        if array.shape not in self._accepted_shapes():
            raise ValueError(f"{name} must have shape {self._accepted_shapes()[0]}, not {array.shape}.")
        return array.ravel()

    def stored_rows(self) -> Any:
        """The `size` x nm matrix that measures X flattened row by row, if it is stored."""
        return None

    def grams(self) -> tuple[Gram, Gram] | None:
        """L and R, if the adjoint of the measurements of X is L X R."""
        return None

    def sized_for(self, observed: Any) -> Operator:
        """The same operator, with any side that it leaves open taken from the shape of its data."""
        return self

    def count_distinct(self, counted: Array, symmetric: bool) -> int:
        """How many of the measurements where `counted` is true are not known to repeat another."""
        return int(np.count_nonzero(counted))

    def _accepted_shapes(self) -> list[tuple[int, ...]]:
        return [(self.size,)]

    def __repr__(self) -> str:
        rows, cols = self.shape
        return f"<{type(self).__name__}: {self.size:,} measurements of a {rows} x {cols} matrix>"
