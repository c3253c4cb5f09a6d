"""A conic program with its variables eliminated, so that only the cells of one PSD matrix are unknown."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..._checks import Array
from ._cones import ConeProgram, block_cells
from ._elimination import Elimination, first_alike
from ._squares import Squares

_PSD, _SECOND_ORDER, _EQUALITY, _INEQUALITY = range(4)


class StandardForm:
    """Minimise squares(z) + cost' z + constant, where A z = rhs or <= rhs, over a PSD matrix of `blocks`.

    z is the matrix at (`rows`, `cols`). A variable is solved for by a PSD cone's row if it can be, then by a
    second-order cone's, then by an equality, and last by an inequality, whose slack joins a diagonal block.
    """

    def __init__(self, program: ConeProgram) -> None:
        self.program = program
        unknowns, equations, linear = len(program.c), len(program.b), program.linear_rows
        counts = np.diff([0, program.equalities, linear, program.first_psd_row, equations])
        reluctance = np.repeat([_EQUALITY, _INEQUALITY, _SECOND_ORDER, _PSD], counts)
        self._elimination = Elimination(_affine_forms(program), unknowns, reluctance)
        forms, used = self._elimination.matrix, self._elimination.used

        rows, cols = block_cells(program.blocks)
        slacks = np.flatnonzero(used[program.equalities : linear])
        self._columns = unknowns + np.append(program.inequalities + np.arange(len(rows)), slacks)
        on_cells, offsets = forms[:, self._columns], forms[:, [-1]].toarray().ravel()
        self._cell_of = np.arange(len(self._columns))  # for each of those columns
        if len(slacks):
            twins = _first_twins(on_cells, equations, len(slacks), offsets, reluctance)
            slacks, self._cell_of[len(rows) :] = np.unique(twins, return_inverse=True)
            self._cell_of[len(rows) :] += len(rows)
            on_cells = on_cells @ sp.eye_array(len(rows) + len(slacks), format="csr")[self._cell_of]
        diagonal = sum(program.blocks) + np.arange(len(slacks))
        self.rows, self.cols = np.append(rows, diagonal), np.append(cols, diagonal)
        self.blocks = program.blocks + ((-len(slacks),) if len(slacks) else ())
        self.slacks, self.size = len(slacks), sum(program.blocks) + len(slacks)

        on_free = forms[equations:][:, self._elimination.left]
        self.squares = Squares(
            on_cells[equations:-1], -offsets[equations:-1], on_free[:-1], on_free[[-1]].toarray().ravel()
        )
        self.cost = on_cells[[-1]].toarray().ravel() + self.squares.cost
        self.constant = program.constant + offsets[-1] + self.squares.constant

        empty, rhs = np.diff(on_cells.indptr)[:equations] == 0, -offsets[:equations]
        misfits = np.where(reluctance == _INEQUALITY, -rhs, np.abs(rhs))
        self.contradictory = bool((empty & (misfits > program.rounding_errors())).any())
        self.nearly_dependent = bool((empty & ~used & self._elimination.doubtful[:equations]).any())
        self._stated = stated = np.flatnonzero(~empty)
        # An elementwise constraint or `abs` of a symmetric matrix states each cell twice.
        alike = first_alike(on_cells[stated], rhs[stated], reluctance[stated] == _INEQUALITY)
        first, self._row_of, self._repeats = np.unique(alike, return_inverse=True, return_counts=True)
        kept = stated[first]
        self.A, self.rhs, self.inequalities = on_cells[kept], rhs[kept], reluctance[kept] == _INEQUALITY

    def misfits(self, z: Array) -> Array:
        """How far each row of the conic program is from holding."""
        misfits, residual = np.zeros(len(self.program.b)), self.A @ z - self.rhs
        misfits[self._stated] = np.where(self.inequalities, np.maximum(residual, 0), np.abs(residual))[
            self._row_of
        ]
        return misfits

    def recover(self, z: Array, multipliers: Array) -> tuple[Array, Array]:
        """The conic program's x and dual y, from the cells and the multipliers in bmfast's sign."""
        program, elimination = self.program, self._elimination
        values = np.zeros(elimination.matrix.shape[1])
        values[self._columns], values[-1] = z[self._cell_of], 1
        values[elimination.left] = self.squares.best_free(z)
        x = elimination.with_unknowns(values)[: len(program.c)]
        if self.squares.has_idle_variables:
            x = _least_norm(sp.vstack([program.A, program.R], format="csr"), x)
        weights = np.concatenate([np.zeros(len(program.b)), program.R @ x, [1]])
        weights[self._stated] = -(multipliers / self._repeats)[self._row_of]
        return x, elimination.with_multipliers(weights)[: len(program.b)]


def _affine_forms(program: ConeProgram) -> sp.csr_array:
    """The rows A x + s - b, R x and c' x, in the columns x, the inequalities' slacks, the cells and 1."""
    slacks = sp.eye_array(program.linear_rows, program.inequalities, k=-program.equalities, format="csr")
    cone = sp.block_diag([slacks, program.reading], format="csr")
    equations = sp.hstack([program.A, cone, sp.csr_array(-program.b[:, None])], format="csr")
    objective = sp.vstack([program.R, sp.csr_array(program.c[None])], format="csr")
    objective.resize((objective.shape[0], equations.shape[1]))
    forms = sp.vstack([equations, objective], format="csr")
    forms.eliminate_zeros()
    return forms


def _least_norm(matrix: sp.csr_array, x: Array) -> Array:
    """Drop the part of x that nothing sees, such as the skew part of an X in `X >> 0`, if that is easy."""
    image = matrix @ x
    shorter = lsqr(matrix, image, atol=1e-14, btol=1e-14, iter_lim=100)[0]
    return shorter if (abs(matrix @ shorter - image) <= 1e-10 * (abs(matrix) @ abs(x))).all() else x


def _first_twins(forms: sp.csr_array, equations: int, slacks: int, *more: Array) -> Array:
    """For each of the last `slacks` columns, the first that it can be swapped with.

    Twins have one cost, and each occurs in just one of two equations that are otherwise equal. A convex
    program that a swap leaves as it is has an optimum at which they are equal. The last form is the cost.
    """
    twins, start = np.arange(slacks), forms.shape[1] - slacks
    columns = sp.csc_array(forms[:-1, start:])
    lone = np.flatnonzero(np.diff(columns.indptr) == 1)
    lone = lone[columns.indices[columns.indptr[lone]] < equations]
    rows, coefficients = columns.indices[columns.indptr[lone]], columns.data[columns.indptr[lone]]
    own = sp.csr_array(
        (coefficients, (np.arange(len(lone)), start + lone)), shape=(len(lone), forms.shape[1])
    )
    costs = forms[[-1]].toarray().ravel()[start + lone]
    twins[lone] = lone[first_alike(forms[rows] - own, coefficients, costs, *(each[rows] for each in more))]
    return twins
