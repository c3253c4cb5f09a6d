"""Every operator on a complex matrix, beside the plain NumPy matrices A[k] that it stands for."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from bmfast import operators as ops

COMPLEX_KINDS = [
    "identity",
    "entries",
    "dense",
    "sparse",
    "linear",
    "rank_one",
    "own",
    "real_dense",
    "real_own",
    "design",
    "real_design",
    "wide_design",
]
HERMITIAN_KINDS = ["quadratic", "hermitian", "intensities", "own_quadratic"]  # real on a Hermitian matrix


def normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


class Own(ops.Operator):
    def __init__(self, stack, *, real=False):
        super().__init__(stack.shape[1:], len(stack))
        self.stack, self.real = stack, real

    def apply(self, U, V):
        values = np.tensordot(self.stack.conj(), U @ V.conj().T)
        return values.real if self.real else values

    def apply_adjoint(self, z):
        return aslinearoperator(np.tensordot(z, self.stack, 1))


class OwnReal(Own):
    """Written for real matrices only, with no conjugate."""

    def apply(self, U, V):
        return np.tensordot(self.stack, U @ V.T)


def complex_operator(rng, kind, n, m, count):
    """An operator, and the stack whose matrices give its measurements as tr(A[k]' X)."""
    stack, cells = normal(rng, count, n, m), np.eye(n * m).reshape(-1, n, m)
    left, right = normal(rng, count, n), normal(rng, count, m)
    if kind == "identity":
        return ops.Identity((n, m)), cells
    if kind == "entries":
        chosen = rng.integers(n * m, size=count)
        return ops.Entries(*np.divmod(chosen, m), (n, m)), cells[chosen]
    if kind == "sparse":
        stack *= rng.random(stack.shape) < 0.4
        return ops.Sensing([sp.csr_array(each) for each in stack]), stack
    if kind == "linear":
        return ops.Sensing(aslinearoperator(stack.reshape(count, -1).conj()), (n, m)), stack
    if kind == "rank_one":
        return ops.RankOne(left, right), left[:, :, None] * right[:, None].conj()
    if kind.endswith("design"):
        left = normal(rng, n - 1 if kind == "wide_design" else n + 3, n) * np.geomspace(0.7, 1.5, n)
        left, right = (
            (left.real, sp.csr_array(normal(rng, m + 2, m).real))
            if kind == "real_design"
            else (left, normal(rng, m + 2, m))
        )
        stack = np.einsum("ai,bj->abij", left.conj(), sp.csr_array(right).toarray())
        return ops.Design(left, right), stack.reshape(-1, n, m)
    if kind.startswith("real_"):
        stack = stack.real.copy()
        return (ops.Sensing if kind == "real_dense" else OwnReal)(stack), stack
    if kind in ("quadratic", "intensities", "own_quadratic"):
        stack = left[:, :, None] * left[:, None].conj()
        return ops.RankOne(left) if kind == "quadratic" else Own(stack, real=kind == "intensities"), stack
    if kind == "hermitian":
        stack = stack + stack.conj().swapaxes(1, 2)
    return (Own if kind == "own" else ops.Sensing)(stack), stack


def measured(stack, X):
    return np.tensordot(stack.conj(), X)
