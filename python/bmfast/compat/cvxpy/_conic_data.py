"""CVXPY's data as a `ConeProgram`, and the way back."""

import math
from dataclasses import dataclass
from typing import Any

import cvxpy.settings as cvx
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Zero
from cvxpy.error import SolverError
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver

from ..._checks import Array
from ..._memory import require_memory
from ._cones import NOISE, ConeProgram, block_cells
from ._lone_norm import LoneNorm
from ._second_order import block_size, cones_reading, shortened


@dataclass(frozen=True)
class Translation:
    """The rows of `program` are `mixer` times those of CVXPY's `data`, or of its `norm`'s if it has one."""

    data: Any
    norm: LoneNorm | None
    program: ConeProgram
    mixer: sp.csr_array

    def restored(self, x: Array, y: Array) -> tuple[Array, Array]:
        """CVXPY's x and y."""
        variables, y = len(self.data[cvx.C]), y @ self.mixer
        if self.norm:
            return self.norm.restored(x[: len(self.norm.data[cvx.C])], y, variables)
        return x[:variables], y

    def their_value(self, value: float) -> float:
        return self.norm.value(value) if self.norm else value

    def our_value(self, value: float) -> float:
        return (value / self.norm.weight) ** 2 / 2 if self.norm else value


def translated(data: Any, imaginary_parts: dict[int, int]) -> Translation:
    norm = LoneNorm.of(data)
    return Translation(data, norm, *_cone_program(norm.data if norm else data, imaginary_parts))


def _cone_program(data: Any, imaginary_parts: dict[int, int]) -> tuple[ConeProgram, sp.csr_array]:
    dims, A, b = data[ConicSolver.DIMS], sp.csr_array(data[cvx.A]), data[cvx.B]
    _refuse_other_cones(dims)
    linear, blocks, variables = dims.zero + dims.nonneg, tuple(dims.psd), A.shape[1]
    if np.isinf(np.delete(b, np.s_[dims.zero : linear])).any() or (b == -np.inf).any():
        raise SolverError("A constraint holds an infinite number, so nothing can meet it.")
    if (void := (b == np.inf) | _rounding_parts(A, b, data[cvx.PARAM_PROB], imaginary_parts)).any():
        A, b = sp.csr_array(A.multiply(~void[:, None])), np.where(void, 0, b)

    first_psd = linear + sum(dims.soc)
    merger = _hermitian_merger(A[first_psd:], b[first_psd:], blocks)
    rows, cols = block_cells(blocks)
    reading = sp.csr_array(merger.multiply(np.where(rows == cols, 1, math.sqrt(2))))
    (old, new, fixed, cones), wholes = shortened(A[linear:first_psd], b[linear:first_psd], dims.soc)
    mixer = sp.block_diag([sp.eye_array(linear), old, merger], format="csr")
    A, R = mixer @ A, _square_root(data.get(cvx.P), variables)
    if cones:
        A = sp.hstack([A, _placed(-new, linear, 0, (A.shape[0], new.shape[1]))], "csr")
        mixer += _placed(fixed, linear, linear, mixer.shape)
        reading = sp.block_diag([cones_reading(cones), reading], "csr")
        R.resize((R.shape[0], A.shape[1]))
    c, blocks = np.pad(data[cvx.C], (0, new.shape[1])), (*map(block_size, cones), *blocks)
    sizes = dims.zero, dims.nonneg, tuple(cones), wholes, blocks
    return ConeProgram(R, c, float(data[cvx.OFFSET]), A, mixer @ b, *sizes, reading), mixer


def _placed(part: sp.coo_array, row: int, col: int, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((part.data, (row + part.row, col + part.col)), shape=shape)


def _rounding_parts(A: sp.csr_array, b: Array, conic: Any, imaginary_parts: dict[int, int]) -> Array:
    """The rows that are one part of a complex equality, and only rounding error beside the other part.

    The imaginary part of tr(A X) = b is one, for a computed Hermitian A. Scaled to norm 1, as every
    constraint is, it would enforce the noise.
    """
    noise = np.zeros(len(b), bool)
    if imaginary_parts:
        sizes, ends = abs(A).sum(axis=1) + abs(b), np.cumsum([each.size for each in conic.constraints])
        rows = {
            each.id: slice(end - each.size, end)
            for each, end in zip(conic.constraints, ends, strict=True)
            if isinstance(each, Zero)
        }
        for pair in imaginary_parts.items():
            if all(part in rows for part in pair):
                real, imaginary = (rows[part] for part in pair)
                noise[real] = sizes[real] < NOISE * sizes[imaginary]
                noise[imaginary] = sizes[imaginary] < NOISE * sizes[real]
    return noise


def _refuse_other_cones(dims: Any) -> None:
    if dims.exp or dims.p3d or dims.pnd:
        raise SolverError(
            "BMFAST takes no exponential or power cone, which CVXPY makes of log, exp, log_det, entr and the"
            " like. Use Clarabel or SCS."
        )
    if not dims.psd:
        raise SolverError(
            "This problem has no PSD constraint and no nuclear norm, so BMFAST has no matrix to factor. Use a"
            " solver for linear, quadratic or second-order cone programs, such as Clarabel."
        )


def _square_root(P: Any, size: int) -> sp.csr_array:
    """An R with R' R = P. Squares give a diagonal P, and only `quad_form` gives more."""
    P = sp.csr_array((size, size) if P is None else P)
    diagonal = P.diagonal()
    coupled = np.intersect1d(sp.triu(P, 1).nonzero(), np.flatnonzero(diagonal > 0))
    alone = np.setdiff1d(np.flatnonzero(diagonal > 0), coupled, assume_unique=True)
    require_memory(32 * len(coupled) ** 2, f"A quadratic form in {len(coupled):,} variables")
    # A unit diagonal keeps a variable in small units from passing for rounding error. If it makes P
    # indefinite, then some small entries are just that.
    for units in np.sqrt(diagonal[coupled]), np.ones(len(coupled)):
        values, vectors = np.linalg.eigh(P[coupled][:, coupled].toarray() / np.outer(units, units))
        if values.min(initial=0) >= -NOISE * values.max(initial=0):
            break
    kept = values > len(values) * np.finfo(float).eps * values.max(initial=0)
    select = sp.eye_array(size, format="csr")
    roots = (
        sp.diags_array(np.sqrt(diagonal[alone])),
        sp.csr_array((vectors[:, kept] * np.sqrt(values[kept])).T * units),
    )
    return sp.vstack([roots[0] @ select[alone], roots[1] @ select[coupled]], format="csr")


def _hermitian_merger(A: sp.csr_array, b: Array, blocks: tuple[int, ...]) -> sp.csr_array:
    """Orthonormal rows that merge the repeated entries of each block that has the form [P -Q; Q P].

    CVXPY writes a Hermitian matrix so. The mean of the repeated entries of any PSD block is PSD too, so no
    constraint is needed to keep them equal.
    """
    probe = A @ np.random.default_rng(0).standard_normal(A.shape[1]) - b
    parts, start = [], 0
    for size in blocks:
        rows = slice(start, start := start + size * (size + 1) // 2)
        half = size // 2
        part = sp.eye_array(rows.stop - rows.start, format="csr")
        if size % 2 == 0 and probe[rows][0] == probe[rows][_place(half, half)]:  # seldom by chance
            merger, data = _merger(half), sp.hstack([A[rows], sp.csr_array(b[rows, None])], format="csr")
            if not (abs(merger.T @ (merger @ data) - data) > 1e-14 * abs(data)).nnz:
                part = merger
        parts.append(part)
    return sp.block_diag(parts, format="csr")


def _merger(n: int) -> sp.csr_array:
    """A row for each entry of P on or above its diagonal, and for each entry of Q above it."""
    (i, j), (k, m) = np.triu_indices(n), np.triu_indices(n, 1)
    first = np.append(_place(i, j), _place(k, n + m))
    second = np.append(_place(n + i, n + j), _place(m, n + k))
    signs = np.append(np.ones(n * n + len(i)), -np.ones(len(k)))
    cells = np.tile(np.arange(n * n), 2), np.append(first, second)
    return sp.csr_array((signs / math.sqrt(2), cells), shape=(n * n, n * (2 * n + 1)))


def _place(row: Array | int, col: Array | int) -> Array | int:
    return col * (col + 1) // 2 + row
