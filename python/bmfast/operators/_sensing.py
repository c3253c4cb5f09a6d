"""Inner products with given matrices: dense, sparse, or known only through a transform."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._checks import Array, holds_complex, matrix_shape, real_array, whole_number
from .._memory import require_memory
from .._native import kernels, thread_count
from ._adjoint import Adjoint, Stored
from ._cells import Entries
from ._embedding import Embedding, RealForm, as_complex, complex_view, real_view
from ._fused import OnCells, Pair, precision_of
from ._precisions import Precisions, lossless, lossless_complex
from ._quantised import QuantisedNormal, quantising_pays

if TYPE_CHECKING:
    from .._native._kernels.sensing import Middle


class Sensing(OnCells):
    """Measurement k is the inner product of X with the matrix A[k]: tr(A[k]' X), which conjugates A[k].

    Parameters
    ----------
    matrices : array, sparse matrix, list of sparse matrices, or scipy.sparse.linalg.LinearOperator
        A stack of shape (k, n, m), or a k x nm matrix or operator that acts on X flattened row by row. A
        C-contiguous array in single or double precision is not copied. With sparse matrices, X is never
        formed. A linear operator is applied as it is, with no conjugate.
    shape : (int, int), optional
        The shape of X. A k x nm matrix or operator needs it.

    Examples
    --------
    >>> Sensing([[[1.0, 0.0], [0.0, 1.0]], [[0.0, 1.0], [0.0, 0.0]]]).forward([[1.0], [2.0]])
    array([5., 2.])
    >>> Sensing.gaussian((30, 20), 300, seed=1)
    <Sensing: 300 measurements of a 30 x 20 matrix>
    """

    def __init__(self, matrices: Any, shape: tuple[int, int] | None = None) -> None:
        rows, shape = _as_rows(matrices, None if shape is None else matrix_shape(shape))
        if np.iscomplexobj(rows):  # Re tr(A' X) is the inner product of view(A) and view(X)
            real = Sensing(_real_rows(rows), (shape[0], 2 * shape[1]))
            self._take_form(RealForm(real, Embedding((1,), (1, 1j))))
            return
        super().__init__(shape, whole_number(rows.shape[0], "The number of measurements", 1))
        kind = _Linear if isinstance(rows, LinearOperator) else _Sparse if sparse.issparse(rows) else _Dense
        self._rows = kind(rows, self.shape)
        self.fuses_losses = kind is not _Linear

    @classmethod
    def gaussian(cls, shape: tuple[int, int], size: int, *, seed: int = 0) -> Self:
        """`size` matrices of independent N(0, 1 / size) entries, so that E |A(X)|^2 = |X|^2."""
        stack = _generator(shape, size, seed).standard_normal((size, *shape))
        stack /= math.sqrt(size)
        return cls(stack)

    @classmethod
    def rademacher(cls, shape: tuple[int, int], size: int, *, seed: int = 0) -> Self:
        """`size` matrices whose entries are independent signs over sqrt(size)."""
        heads = _generator(shape, size, seed).integers(2, size=(size, *shape), dtype=bool)
        return cls(np.where(heads, 1 / math.sqrt(size), -1 / math.sqrt(size)))

    def stored_rows(self) -> Array | sparse.csr_array | None:
        """The k x nm matrix, unless it is complex or known only as a linear operator."""
        if self.real_form:
            return None
        if isinstance(self._rows, _Dense):
            return self._rows.rows.of(np.dtype(float))
        return self._rows.rows if isinstance(self._rows, _Sparse) else None

    def approximate_normal(self, weights: Array, symmetric: bool) -> QuantisedNormal | None:
        if isinstance(self._rows, _Dense) and quantising_pays(self._rows.rows.given, self.shape, symmetric):
            return QuantisedNormal(self._rows.rows.given, self.shape, weights, symmetric)
        return None

    def _sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        return self._rows.sense(factors, middle, adjoint)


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
        rng = _own_stream(seed)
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


def _generator(shape: tuple[int, int], size: int, seed: int) -> np.random.Generator:
    rows, cols = matrix_shape(shape)
    require_memory(
        9 * whole_number(size, "size", 1) * rows * cols,
        f"A stack of {size:,} matrices of {rows:,} x {cols:,}",
        "Use bmfast.operators.FastSensing, which stores none.",
    )
    return _own_stream(seed)


def _own_stream(seed: int) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`, from which a user may draw the matrix to be measured."""
    return np.random.default_rng(np.random.SeedSequence(whole_number(seed, "seed"), spawn_key=(0xA,)))


def _as_rows(matrices: Any, shape: tuple[int, int] | None) -> tuple[Any, tuple[int, int]]:
    """The k x nm matrix or operator, and the shape of X."""
    found = None
    if isinstance(matrices, list | tuple) and any(map(sparse.issparse, matrices)):
        each = [sparse.coo_array(matrix) for matrix in matrices]
        found = each[0].shape
        for k, matrix in enumerate(each):
            if matrix.shape != found:
                raise ValueError(f"matrices[{k}] has shape {matrix.shape}, but matrices[0] has {found}.")
        matrices = sparse.vstack([matrix.reshape(1, -1) for matrix in each], format="csr")
    elif not (sparse.issparse(matrices) or isinstance(matrices, LinearOperator)):
        matrices = (lossless_complex if holds_complex(matrices) else lossless)(matrices, "matrices")
    if len(matrices.shape) == 3:
        found = matrices.shape[1:]
        matrices = matrices.reshape(matrices.shape[0], math.prod(found))
    if len(matrices.shape) != 2:
        raise ValueError(f"matrices must have shape (k, n, m) or (k, n * m), not {matrices.shape}.")
    if found and shape and found != shape:
        raise ValueError(f"shape is {shape}, but each of the matrices has shape {found}.")
    if (shape := found or shape) is None:
        raise ValueError(f"With a {matrices.shape} matrix of flattened measurements, pass shape=(n, m) too.")
    if math.prod(shape) != matrices.shape[1]:
        raise ValueError(
            f"shape {shape} has {math.prod(shape)} cells, but a measurement has {matrices.shape[1]}."
        )
    return matrices, shape


def _real_rows(rows: Any) -> Any:
    """For complex rows, those that take the real parts of the measurements from view(X)."""
    shape = rows.shape[0], 2 * rows.shape[1]
    if isinstance(rows, LinearOperator):
        return LinearOperator(
            shape,
            lambda x: rows.matvec(complex_view(x.ravel())).real,
            lambda z: real_view(rows.rmatvec(as_complex(z.ravel()))),
            dtype=float,
        )
    if not sparse.issparse(rows):
        return real_view(rows)
    rows = sparse.csr_array(rows)
    columns = (2 * rows.indices.astype(np.int64)[:, None] + [0, 1]).ravel()
    real = sparse.csr_array((real_view(rows.data).copy(), columns, 2 * rows.indptr.astype(np.int64)), shape)
    real.eliminate_zeros()
    return real


class _Dense:
    def __init__(self, rows: Array, shape: tuple[int, int]) -> None:
        self.rows, self.shape = Precisions(rows, "matrices"), shape

    def sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        dtype = precision_of(factors, middle)
        rows = self.rows.of(dtype) if dtype == np.float32 else self.rows.given  # the kernel widens float32
        x = (factors[0] @ factors[1].T).ravel() if factors else None
        g = np.empty(rows.shape[1], dtype) if adjoint else None
        kernels.sensing.dense(rows, x, middle, g, thread_count())
        return None if g is None else Stored(g.reshape(self.shape), g.dtype)


class _Sparse:
    """The cells that any measurement touches, and then a sparse matrix on those cells alone."""

    def __init__(self, rows: Any, shape: tuple[int, int]) -> None:
        self.rows, self.shape = sparse.csr_array(rows, copy=True), shape
        self.rows.check_format(full_check=True)
        values = lossless(self.rows.data, "matrices", finite=False)
        if not np.isfinite(values).all():
            stored = int(np.argmin(np.isfinite(values)))
            k = np.searchsorted(self.rows.indptr, stored, side="right") - 1
            raise ValueError(f"Measurement {k} of matrices holds {values[stored]}, but it must be finite.")
        touched, columns = np.unique(self.rows.indices.astype(np.int64), return_inverse=True)
        self.cells = Entries(touched // shape[1], touched % shape[1], shape)
        self.columns, self.values = columns.astype(np.int32), Precisions(values, "matrices")
        self.kernels: dict[np.dtype, kernels.sensing.Sparse] = {}

    def sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        if (dtype := precision_of(factors, middle)) not in self.kernels:
            starts, values = self.rows.indptr.astype(np.int64), self.values.of(dtype)
            self.kernels[dtype] = kernels.sensing.Sparse(starts, self.columns, values, self.cells.size)
        g = np.empty(self.cells.size, dtype) if adjoint else None
        self.kernels[dtype].sense(self.cells.apply(*factors) if factors else None, middle, g, thread_count())
        return None if g is None else self.cells.apply_adjoint(g)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sparse, (self.rows, self.shape)


class _Linear:
    def __init__(self, rows: LinearOperator, shape: tuple[int, int]) -> None:
        require_memory(
            24 * math.prod(shape), f"A linear operator on a dense {shape[0]:,} x {shape[1]:,} matrix"
        )
        self.rows, self.shape = rows, shape
        # A wrong adjoint would give a wrong gradient, and so a false certificate.
        rng = np.random.default_rng(0)
        x, z = rng.standard_normal(rows.shape[1]), rng.standard_normal(rows.shape[0])
        try:
            image, back = self._checked(rows.matvec(x.copy())), self._checked(rows.rmatvec(z.copy()))
        except NotImplementedError:
            raise ValueError("The linear operator needs an rmatvec, which applies its adjoint.") from None
        if not abs(image @ z - back @ x) <= 1e-5 * (np.linalg.norm(image) + np.linalg.norm(back)):
            raise ValueError(
                f"The linear operator's rmatvec is not the adjoint of its matvec: <A x, z> is {image @ z:g},"
                f" but <x, A' z> is {back @ x:g}."
            )

    @staticmethod
    def _checked(result: Any, dtype: Any = np.float64) -> Array:
        return real_array(result, "The linear operator's result", finite=False, dtype=dtype).flatten()

    def sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        _, _, weights, terms = middle
        z = np.ones(self.rows.shape[0], precision_of(factors, middle)) if weights is None else weights.copy()
        if factors and terms is not None:
            terms[0] = self._checked(self.rows.matvec((factors[0] @ factors[1].T).ravel()), z.dtype)
            z *= terms[0]
        return (
            Stored(self._checked(self.rows.rmatvec(z), z.dtype).reshape(self.shape), z.dtype)
            if adjoint
            else None
        )
