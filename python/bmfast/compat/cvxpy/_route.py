"""Give a program in standard form to the part of bmfast that suits it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from ..._checks import Array
from ..._engine import Solution, solve
from ..._jobs.sdp import sdp
from ..._program import Function, NuclearProblem, Problem, PSDProblem, weighted_sum
from ..._program._bound import bound_closes
from ..._program._linear import LinearObjective
from ..._program._problems import ConstrainedProblem
from ..._program._sparse_constraints import eigenvalue_floor
from ...operators import Entries
from ._squares import Cells
from ._standard import StandardForm

_MOST_LSQR_STEPS = 200  # a rough fit to the identity serves, since its lowest eigenvalue is then checked
# The squares and constraints that take the interior-point method hundredths of a second, and about a second,
# on blocks that are no larger than the next line says.
_FEW_ROWS, _SOME_ROWS = 100, 1000
_LARGEST_SIDE, _MOST_CELLS = 60, 10_000


class _Linear(NamedTuple):
    """Minimise cost' z with A z = rhs or <= rhs, where z is `cells` of a matrix of `blocks`."""

    cells: Cells
    cost: Array
    A: sp.csr_array
    rhs: Array
    inequalities: Array
    blocks: tuple[int, ...]

    def with_squares(self, R: sp.csr_array, y: Array) -> "_Linear":
        """Add |R z - y|^2 / 2. Each residual r gets a block [s r; r t], where the least s t is r^2."""
        cells, count, s = self.cells, len(y), float(np.sqrt(np.mean(y**2))) or 1.0
        first, one, size = (
            cells.shape[0] + 2 * np.arange(count),
            sp.eye_array(count),
            cells.shape[0] + 2 * count,
        )
        rows = np.concatenate([cells.rows, first, first, first + 1])
        cols = np.concatenate([cells.cols, first, first + 1, first + 1])
        A = sp.block_array([[self.A, None, None, None], [None, one, None, None], [R, None, -one, 0 * one]])
        return _Linear(
            Cells(rows, cols, (size, size), symmetric=True),
            np.concatenate([self.cost, np.zeros(2 * count), np.full(count, s / 2)]),
            sp.csr_array(A),
            np.concatenate([self.rhs, np.full(count, s), y]),
            np.pad(self.inequalities, (0, 2 * count)),
            self.blocks + (2,) * count,
        )

    def solve(self, options: dict[str, Any]) -> Solution:
        cost, constraints = self.cells.matrix(self.cost), self.cells.flattened(self.A)
        return sdp(cost, constraints, self.rhs, inequalities=self.inequalities, blocks=self.blocks, **options)


class Route:
    """`name` says which program is solved. Its objective is that of the standard form, less `constant`."""

    def __init__(self, form: StandardForm) -> None:
        self.form, self._split = form, _nuclear_split(form)
        rows, cols, size, split = form.rows, form.cols, form.size, self._split
        self._cells = (
            Cells(rows, cols - split, (split, size - split), symmetric=False)
            if split
            else Cells(rows, cols, (size, size), symmetric=True)
        )
        self._squares, rest = form.squares.objective(self._cells)
        self.constant = form.constant + rest
        # The sign makes an equality on one cell read that cell itself, which is the fastest operator.
        self._norms = np.sqrt((form.A**2).sum(axis=1))
        self._norms[~form.inequalities & (form.A.data[form.A.indptr[:-1]] < 0)] *= -1
        self._A, self._rhs = form.A.copy(), form.rhs / self._norms
        self._A.data /= np.repeat(self._norms, np.diff(form.A.indptr))

        self._linear: _Linear | None = None
        if not split and self._suits_sdp():
            linear = _Linear(self._cells, form.cost, self._A, self._rhs, form.inequalities, form.blocks)
            self._linear = linear.with_squares(*form.squares.merged()[:2]) if self._squares else linear
        self.name = "sdp" if self._linear else "NuclearProblem" if split else "PSDProblem"
        self.structure = self.name, (self._linear.cells if self._linear else self._cells).shape

    def solve(self, options: dict[str, Any]) -> Solution:
        return self._linear.solve(options) if self._linear else solve(self._problem, **options)

    def _suits_sdp(self) -> bool:
        """Whether any squares are better stated as blocks, for the other methods of `sdp`.

        The factored solver saves nothing on blocks of side 1 or 2. It is slow to balance several cones, and
        to prove a bound where nothing limits the trace.
        """
        form = self.form
        rows = form.squares.R.shape[0] + len(form.rhs)
        is_small = max(form.blocks) <= _LARGEST_SIDE and len(form.rows) <= _MOST_CELLS
        if not self._squares or (is_small and rows <= _FEW_ROWS):
            return True
        if form.slacks + 2 * form.blocks.count(2) > form.size / 2 and not form.squares.has_free_variables:
            return True
        is_affordable = is_small and rows <= _SOME_ROWS
        return is_affordable and (len(form.blocks) > 1 or not bound_closes(self._problem.program))

    @cached_property
    def _problem(self) -> Problem:
        problem = self._nuclear_problem() if self._split else self._psd_problem()
        if not len(self._rhs):
            return problem
        operator = self._cells.operator(self._A)
        return ConstrainedProblem(problem, operator, self._rhs, inequalities=self.form.inequalities)

    def _nuclear_problem(self) -> Problem:
        f = self._squares or LinearObjective(sp.csr_array(self._cells.shape))
        return NuclearProblem(f, 2 * self.form.cost[0])

    def _psd_problem(self) -> Problem:
        """A positive definite cost is a penalty on the trace, plus a cost that is never negative."""
        form, cells = self.form, self._cells
        assert self._squares
        f: Function = self._squares
        cost, identity = cells.matrix(form.cost), sp.eye_array(form.size, format="csr")
        lam = form.cost[0] if _is_trace(form) else eigenvalue_floor(cost)
        if (rest := cost - max(lam, 0) * identity).count_nonzero():
            linear = LinearObjective(rest).with_facts(infimum=0.0 if lam >= 0 else -np.inf)
            f = weighted_sum([(1.0, f), (1.0, linear)])
        unconstrained = lam == 0 and not len(self._rhs)
        return PSDProblem(f, max(lam, 0), trace_bound=self._trace_from_squares() if unconstrained else None)

    def _trace_from_squares(self) -> float | None:
        """An optimum fits as well as X = 0 does, so |R z| <= 2 |y|. If R' u >= d I, then d tr X <= u' R z."""
        squares, cells = self.form.squares, self._cells
        u = lsqr(squares.R.T, 1.0 * (cells.rows == cells.cols), iter_lim=_MOST_LSQR_STEPS)[0]
        u = squares.project(u)
        least = eigenvalue_floor(cells.matrix(u @ squares.R))
        return float(2 * np.linalg.norm(u) * np.linalg.norm(squares.y) / least) if least > 0 else None

    def read(self, fit: Any) -> tuple[Array, Array]:
        """The cells and the multipliers of the standard form."""
        form = self.form
        factor = np.vstack([fit.U, fit.V]) if self._split else fit.U
        z = Entries(form.rows, form.cols, (form.size, form.size)).forward(factor[: form.size])
        return z, fit.multipliers[: len(self._rhs)] / self._norms if len(self._rhs) else self._rhs


def _is_trace(form: StandardForm) -> bool:
    """Whether the cost is a multiple of the trace."""
    return bool((form.cost == form.cost[0] * (form.rows == form.cols)).all())


def _nuclear_split(form: StandardForm) -> int:
    """The number of rows of X, if the matrix is [P X; X' Q], the cost is its trace and only X is read; or 0.

    The least such trace is twice the nuclear norm of X.
    """
    read = np.append(form.A.indices, form.squares.R.indices)
    if len(form.blocks) > 1 or not (form.cost[0] > 0 and _is_trace(form) and len(read)):
        return 0
    split = int(form.rows[read].max()) + 1
    return split if split <= form.cols[read].min() else 0
