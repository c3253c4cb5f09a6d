"""Features on one side of the matrix or on both, as in regression with many responses."""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array, holds_complex, real_array
from ._adjoint import Adjoint
from ._base import Operator
from ._embedding import complex_view, real_view
from ._gram import Gram


class Design(Operator):
    """The cells of left @ X @ right.T. Observations and weights may be given in that product's shape.

    The solver allows for the features' scales and correlations, so they need no standardising. With
    complex data, right.T is right.conj().T.

    Parameters
    ----------
    left : array or sparse matrix of shape (n, p)
        One row of features for each sample.
    right : array or sparse matrix of shape (s, q), optional
        By default the identity, and X then has one column for each column of the observations.

    Examples
    --------
    >>> Design([[1.0, 2.0], [0.0, 1.0]]).forward([[1.0], [1.0]], [[1.0], [10.0]])
    array([ 3., 30.,  1., 10.])
    """

    takes_complex = True

    def __init__(self, left: Any, right: Any = None) -> None:
        self.left, self.right = _checked(left, "left"), None if right is None else _checked(right, "right")
        self.is_complex = holds_complex(self.left, self.right)
        self._grams: list[Gram] = []  # made when first needed, and shared with copies of another width
        self._with_width(1 if self.right is None else self.right.shape[1])

    def _with_width(self, width: int) -> Operator:
        self._product_shape = self.left.shape[0], width if self.right is None else self.right.shape[0]
        super().__init__((self.left.shape[1], width), math.prod(self._product_shape))
        return self

    def sized_for(self, observed: Any) -> Operator:
        if self.right is not None or not np.ndim(observed):
            return self
        samples, shape = self.left.shape[0], np.shape(observed)
        if not (shape[0] == samples if len(shape) == 2 else shape[0] % samples == 0) or 0 in shape:
            raise ValueError(f"left has {samples} rows, so the data must too, but its shape is {shape}.")
        return Design._with_width(copy.copy(self), int(np.size(observed)) // samples)

    def forward(self, U: Any, V: Any = None, *, dtype: Any = "float64") -> Array:
        width = len(U if V is None else V)
        return Operator.forward(
            self.sized_for(np.empty((self.left.shape[0], width), bool)), U, V, dtype=dtype
        )

    def adjoint(self, z: Any, *, dtype: Any = "float64") -> Any:
        return Operator.adjoint(self.sized_for(z), z, dtype=dtype)

    def apply(self, U: Array, V: Array) -> Array:
        return (_times(self.left, U) @ _times(self.right, V).conj().T).ravel()

    def apply_adjoint(self, z: Array) -> Adjoint:
        return _Gradient(self, z.reshape(self._product_shape))

    def grams(self) -> tuple[Gram, Gram]:
        if not self._grams:
            self._grams += (Gram.of(side) for side in (self.left, self.right) if side is not None)
        return self._grams[0], Gram.identity(self.shape[1]) if self.right is None else self._grams[1]

    def _accepted_shapes(self) -> list[tuple[int, ...]]:
        return [self._product_shape, (self.size,)]


class _Gradient(Adjoint):
    """left' Z right."""

    def __init__(self, design: Design, Z: Array) -> None:
        super().__init__(design.shape, np.result_type(Z, 1j if design.is_complex else 1))
        self.left, self.Z, self.right = design.left, Z, design.right
        self._whole: Array | None = None

    def toarray(self) -> Array:
        if self._whole is None:
            left, Z, right = self.left, self.Z, self.right
            if (
                self.shape[0] * Z.shape[1] <= len(Z) * self.shape[1] or right is None
            ):  # the smaller half first
                self._whole = _times_features(_transpose_times(left, Z), right)
            else:
                self._whole = _transpose_times(left, _times_features(Z, right))
        return self._whole

    def _is_formed_for(self, X: Array) -> bool:
        """Forming G costs about one product with as many columns as Z has, and spares all later passes."""
        return self._whole is not None or 2 * X.shape[-1] >= max(self.Z.shape[1], self.shape[1])

    def times(self, X: Array) -> Array:
        if self._is_formed_for(X):
            return self.toarray() @ X
        return _transpose_times(self.left, self.Z @ _times(self.right, X))

    def transpose_times(self, X: Array) -> Array:
        if self._is_formed_for(X):
            return self.toarray().conj().T @ X
        return _transpose_times(self.right, self.Z.conj().T @ _times(self.left, X))


def _times(features: Any, block: Array) -> Array:
    """In the block's precision."""
    if features is None:
        return block
    if np.iscomplexobj(features):
        return (features @ block).astype(np.result_type(block, 1j), copy=False)
    if np.iscomplexobj(block):  # NumPy would make a complex copy of the features
        return complex_view(_times(features, real_view(block)))
    return (features @ block).astype(block.dtype, copy=False)


def _transpose_times(features: Any, block: Array) -> Array:
    return _times(None if features is None else features.T, block.conj()).conj()


def _times_features(block: Array, features: Any) -> Array:
    return _transpose_times(features, block.conj().T).conj().T


def _checked(features: Any, name: str) -> Any:
    dtype = complex if holds_complex(features) else float
    if sp.issparse(features):
        matrix = sp.csr_array(features)
        matrix.data = real_array(matrix.data, f"The stored values of {name}", dtype=dtype)
    else:
        matrix = real_array(features, name, dtype=dtype)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(
            f"{name} must be a matrix with one column for each feature, not of shape {matrix.shape}."
        )
    return matrix
