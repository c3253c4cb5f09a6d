"""What every operator provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._checks import (
    Array,
    holds_complex,
    is_built_in,
    matrix_shape,
    real_array,
    real_matrix,
    require_instance,
)
from ._adjoint import as_adjoint
from ._embedding import RealForm
from ._gram import Gram
from ._precisions import checked_precision

_ADJOINT_ERROR = 1e-5  # allows for an operator that works in single precision


class Operator(ABC):
    """A linear map from an n x m matrix to `size` measurements.

    A subclass calls this constructor and writes `apply` and `apply_adjoint`, whose arguments are checked.
    They are float64, unless a caller has asked for `dtype=np.float32`. If either gives complex numbers,
    X is complex: it is U @ V.conj().T, and the adjoint at z is the G with Re tr(G' X) = Re z' apply(U, V).
    """

    # How the real kernels take the measurements of a built-in operator that has complex data.
    real_form: RealForm | None = None
    reads_cells = False  # whether each measurement is one cell of a real X

    def __init__(self, shape: tuple[int, int], size: int) -> None:
        self.shape = matrix_shape(shape)
        self.size = size

    def _take_form(self, form: RealForm) -> None:
        """In place of the constructor."""
        Operator.__init__(self, form.shape, form.operator.size)
        vars(self).update(real_form=form, is_complex=True, apply=form.apply, apply_adjoint=form.apply_adjoint)

    @cached_property
    def is_complex(self) -> bool:
        """Whether the operator's own matrices are complex, and so X is. A subclass may simply set it."""
        U, V = (np.ones((side, 1)) for side in self.shape)
        return holds_complex(self.apply(U, V), as_adjoint(self.apply_adjoint(np.ones(self.size))).times(V))

    @property
    def takes_complex(self) -> bool:
        """Whether `apply` takes complex factors. If not, it measures the two parts of X one at a time."""
        return self.is_complex

    @abstractmethod
    def apply(self, U: Array, V: Array) -> Array:
        """The measurements of U V', for factors of equal width."""

    @abstractmethod
    def apply_adjoint(self, z: Array) -> Any:
        """The adjoint at a vector z, as an array, a sparse matrix or a SciPy linear operator."""

    def forward(self, U: Any, V: Any = None, *, dtype: Any = "float64") -> Array:
        """The measurements of U V', or of U U' without V, as a vector."""
        whole, dtype = self._in_numbers(dtype, U, V)
        U = real_matrix(U, "U", self.shape[0], dtype=dtype)
        return whole.apply(U, real_matrix(U if V is None else V, "V", self.shape[1], U.shape[1], dtype=dtype))

    def adjoint(self, z: Any, *, dtype: Any = "float64") -> LinearOperator:
        """The n x m matrix sum of z[k] A[k], as a SciPy linear operator."""
        whole, kind = self._in_numbers(dtype, z)
        kind = kind if holds_complex(z) else checked_precision(dtype)
        return as_adjoint(whole.apply_adjoint(self.checked_measurements(z, "z", dtype=kind)))

    def _in_numbers(self, dtype: Any, *arguments: Any) -> tuple[Operator | RealForm, Any]:
        """What takes these arguments, and the type in which it does."""
        precision = checked_precision(dtype)
        if not (self.is_complex or np.dtype(dtype).kind == "c" or holds_complex(*arguments)):
            return self, precision
        return self if self.takes_complex else RealForm(self), np.result_type(precision, np.complex64)

    def checked_measurements(
        self, values: Any, name: str, *, finite: bool = False, dtype: Any = np.float64
    ) -> Array:
        """One value for each measurement, as a vector."""
        array = real_array(values, name, finite=finite, dtype=dtype)
        if array.shape not in self._accepted_shapes():
            raise ValueError(f"{name} must have shape {self._accepted_shapes()[0]}, not {array.shape}.")
        return array.ravel()

    def as_stated(self, values: Array) -> Array:
        """One real number for each measurement, as the user counts the measurements."""
        return values

    def from_stated(self, values: Any, name: str) -> Array:
        """The inverse of `as_stated`, for a user's finite numbers."""
        return self.checked_measurements(values, name, finite=True)

    def stored_rows(self) -> Any:
        """The `size` x nm matrix that measures X flattened row by row, if it is stored."""
        return None

    def with_real_matrices(self) -> tuple[Operator, Array] | None:
        """For a complex X, a real operator that takes some measurements from Re X alone, and their places."""
        return None

    def grams(self) -> tuple[Gram, Gram] | None:
        """L and R, if the adjoint of the measurements of X is L X R."""
        return None

    def rough_grams(self) -> tuple[Gram, Gram] | None:
        """L and R for which that holds roughly, if a preconditioner would gain by them."""
        return self.grams()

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


def checked_operator(operator: Any, data: Any) -> Operator:
    """A user's argument, sized for its data. A wrong adjoint would give a false certificate."""
    require_instance(operator, Operator, "operator", "a bmfast.operators.Operator")
    if not is_built_in(operator) and (fault := adjoint_fault(operator)):
        raise ValueError(fault)
    return operator.sized_for(data)


def adjoint_fault(operator: Operator) -> str | None:
    """What is wrong with the adjoint, if anything. By linearity, one random X and z show it."""
    if (shape := getattr(operator.apply_adjoint(np.ones(operator.size)), "shape", None)) != operator.shape:
        return f"apply_adjoint must return a matrix of shape {operator.shape}, not {shape}."
    rng = np.random.default_rng(0)

    def random(count: int, is_complex: bool) -> Array:
        return rng.standard_normal(2 * count).view(complex) if is_complex else rng.standard_normal(count)

    U, V = (random(side, operator.is_complex)[:, None] for side in operator.shape)
    values = np.array(operator.apply(U, V))
    if values.shape != (operator.size,):
        return f"apply must return a vector of {operator.size} numbers, not shape {values.shape}."
    z = random(operator.size, np.iscomplexobj(values))
    G, measured = as_adjoint(operator.apply_adjoint(z.copy())), np.vdot(z, values).real
    for paired in np.vdot(U, G.times(V)).real, np.vdot(V, G.transpose_times(U)).real:
        if not abs(measured - paired) <= _ADJOINT_ERROR * np.linalg.norm(values):
            hint = (
                "X is U @ V.conj().T, so look for a missing conjugate. If X is real, return the real and "
                "imaginary parts as separate, real measurements."
                if operator.is_complex
                else "They must agree for every X = U @ V.T, so look for a missing scale or transpose."
            )
            return f"The adjoint is wrong: <A(X), z> is {measured:g}, but <X, A'(z)> is {paired:g}. {hint}"
    return None
