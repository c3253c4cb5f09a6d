"""The program as the dense methods take it: equalities on a cone, with data of size 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, solve_triangular

from ...._checks import Array
from ...._program._constraints import Constraints
from ._cone import Cone, Definite
from ._schur import Factors, dense_if_full, plans

_DEPENDENT = 1e-14  # a constraint's squared distance from the span of the others
_DWARFS = 1e4
DATA_ROUNDING = 1e-7  # right-hand sides that agree to this many digits were meant to


class Stopped(Exception):
    """The session ended in the middle of a step."""


class Form:
    """Minimise cost' x with A x = b, for x in `cone`, but for what the `free` variables add to A x.

    Those have no cost left. Each inequality has a slack among the cone's first numbers, at `slacks`.
    """

    A: Any
    b: Array

    def __init__(self, constraints: Constraints) -> None:
        assert constraints.blocks
        self.blocks, self.free = constraints.blocks, constraints.blocks.free
        self._lay_out(constraints.ceiling == 0)
        self._normalise(constraints.rhs, constraints.ceiling == 0)

    def stated(self, objective: float) -> float:
        """An objective in the user's units."""
        return objective * self.cost_unit * self.size_unit + self._offset

    def multipliers(self, w: Array, *, direction: bool = False) -> Array:
        """In the user's units. A direction belongs to a cost of zeros."""
        return self.free.corrected(w * (self.cost_unit / self.norms), 0.0 if direction else self.free.costs)

    def has_room(self, x: Array, z: Array) -> Array:
        """Which of the user's constraints are inequalities whose slack dwarfs their multiplier."""
        found = np.zeros(len(self.b), bool)
        found[self._slack_rows] = x[self.slacks] > _DWARFS * z[self.slacks]
        return found

    def factor(self, roots: list[Array]) -> Array:
        """U in the user's units, from a root of each of the cone's blocks."""
        layout, free, width = self.blocks.layout, self.free, max(root.shape[2] for root in roots)
        U = np.zeros((sum(table.size for table in layout.groups), max(width, 1)))
        U[layout.groups[0][self._scalars, 0], 0] = roots[0].ravel()[: len(self._scalars)]
        for table, root in zip(layout.groups[::-1], roots[::-1], strict=False):
            if table.shape[1] > 1:
                U[table, : root.shape[2]] = root
        if free.count:
            values = free.values((self.b - self.A @ self.cone.squared(roots)) * self.norms)
            U[layout.groups[0][free.plus, 0], 0] = np.sqrt(np.maximum(values, 0))
            U[layout.groups[0][free.minus, 0], 0] = np.sqrt(np.maximum(-values, 0) * free.ratios)
        return U.compress(U.any(axis=0), axis=1) * np.sqrt(self.size_unit)

    def flat(self, U: Array) -> Array:
        """The x of a user's factor."""
        x = self.cone.squared([U[table] for table in self.blocks.layout.groups])[self._cells] / self.size_unit
        x = np.insert(x, len(self._scalars), np.zeros(self._added))
        x[self.slacks] = np.maximum(self.b - self.A @ x, 0)[self._slack_rows]
        return x

    def _lay_out(self, inequalities: Array) -> None:
        """The cone's numbers are the blocks of side 1 and the slacks, or one spare if it would be empty."""
        blocks, shapes = self.blocks, self.blocks.layout.shapes
        scalars = shapes[0][0] if shapes[0][1] == 1 else 0
        needed = (np.bincount(blocks.A.indices, minlength=scalars)[:scalars] > 0) | (
            blocks.cost[:scalars] < 0
        )
        needed[self.free.cells] = False
        self._scalars, self._slack_rows = np.flatnonzero(needed), np.flatnonzero(inequalities)
        self._cells = np.append(self._scalars, np.arange(scalars, blocks.layout.length))
        matrices = shapes[bool(scalars) :]
        numbers = max(len(self._scalars) + len(self._slack_rows), int(not matrices))
        self._added = numbers - len(self._scalars)
        self.cone = Cone([(numbers, 1), *matrices] if numbers else matrices)

    def _normalise(self, rhs: Array, inequalities: Array) -> None:
        blocks, free, rows, before = self.blocks, self.free, self._slack_rows, len(self._scalars)
        origin = free.corrected(np.zeros(len(rhs)), free.costs)
        cost = np.insert((blocks.cost - origin @ blocks.A)[self._cells], before, np.zeros(self._added))
        A = blocks.A[:, self._cells].tocoo()
        norms = np.sqrt(np.bincount(A.row, A.data**2, len(rhs)))
        norms = np.where(norms > 0, norms, np.linalg.norm(free.F, axis=1))
        self.norms = norms = np.where(norms > 0, norms, np.where(rhs != 0, np.abs(rhs), 1))
        self.slacks = slacks = before + np.arange(len(rows))
        cost[slacks] = -(origin * norms)[rows]
        cells = np.append(A.row, rows), np.append(A.col + self._added * (A.col >= before), slacks)
        values = np.append(A.data / norms[A.row], np.ones(len(rows)))
        self.A = sp.csr_array((values, cells), shape=(len(rhs), len(cost)))

        # A limit with room to spare says nothing about the size of X, and only its own slack starts large.
        sizes = np.abs(rhs) / norms
        self.size_unit = float(
            sizes[~inequalities | (rhs < 0)].max(initial=0) or min(sizes[sizes > 0], default=1)
        )
        self.cost_unit = float(np.linalg.norm(cost)) or 1.0
        self.cost, self.b = cost / self.cost_unit, rhs / norms / self.size_unit
        self._offset = float(origin @ rhs)
        self.room = np.zeros(len(cost))
        self.room[slacks] = self.b[rows]
        self.has_free_ray = not np.isfinite(free.correction_limit(origin)).all()


class ReducedForm(Form):
    """The same with independent constraints and no free variables: apply(x) = rhs.

    Free variables are eliminated, with as many constraints, and so are constraints that others imply. The
    multipliers w of those in `kept` determine the rest: y[kept] = w, and y[pivots] = `coupling` w.
    """

    def __init__(self, constraints: Constraints, stop: Callable[[], bool]) -> None:
        super().__init__(constraints)
        self._stop, self._parts = stop, [list(plan.parts()) for plan in plans(self.A, self.cone.shapes)]
        self.A = dense_if_full(self.A)
        self._transpose, self._half_schur = self.A.T, np.empty((len(self.b),) * 2)
        self._eliminate_free_variables()
        self.contradiction = self._drop_dependent_constraints()
        self.rhs = self._reduced(self.b)

    def apply(self, x: Array) -> Array:
        return self._reduced(self.A @ x)

    def adjoint(self, w: Array) -> Array:
        return self._transpose @ self._expanded(w)

    def schur(self, X: Definite, Z: Definite) -> Array:
        """An H such that the Schur complement is H + H'. The next call overwrites it."""
        H, stacks = self._half_schur, self.cone.stacks
        H.fill(0)
        factors = map(Factors, stacks(X.flat), stacks(Z.inverse), X.roots, Z.inverse_roots)
        for at, parts in zip(factors, self._parts, strict=True):
            for part in parts:
                self.check_time()
                part.add_to(H, at)
        return self._reduced(self._reduced(H).T).T

    def check_time(self) -> None:
        if self._stop():
            raise Stopped

    def multipliers(self, w: Array, *, direction: bool = False) -> Array:
        return super().multipliers(self._expanded(w), direction=direction)

    def _eliminate_free_variables(self) -> None:
        free, norms = self.free, self.norms
        self._kept, self._pivots = np.setdiff1d(np.arange(len(norms)), free.pivots), free.pivots
        self._coupling = (
            -norms[self._pivots, None] * (free.inverse @ free.F[self._kept].T) / norms[self._kept]
        )

    def _drop_dependent_constraints(self) -> Array | None:
        """Return the user's multipliers for a combination that reads 0 = 1, if there is one."""
        if not len(self._kept):
            return None
        gram, scales = self.A @ self._transpose, np.sqrt(1 + (self._coupling**2).sum(axis=0))
        gram = self._reduced(self._reduced(gram.toarray() if sp.issparse(gram) else gram).T)
        gram /= scales
        gram /= scales[:, None]
        root, failed = lapack.dpotrf(gram, lower=True, clean=False)
        if not failed and root.diagonal().min() ** 2 > np.sqrt(_DEPENDENT):
            return None
        root, order, rank, _ = lapack.dpstrf(gram, tol=_DEPENDENT, lower=True)
        rank *= gram.diagonal().max() > _DEPENDENT
        null = np.zeros((len(gram), len(gram) - rank))
        null[order[rank:] - 1] = np.eye(len(gram) - rank)
        if rank:
            null[order[:rank] - 1] = -solve_triangular(
                root[:rank, :rank], root[rank:, :rank].T, trans=1, lower=True
            )
        null /= scales[:, None]
        missed = self._reduced(self.b) @ null
        sizes = np.abs(self.b) @ np.abs(self._expanded(null)) + np.abs(null).max(axis=0, initial=0)
        unmet = np.flatnonzero(np.abs(missed) > DATA_ROUNDING * sizes)
        found = self.multipliers(null[:, unmet] @ missed[unmet], direction=True) if len(unmet) else None
        independent = np.sort(order[:rank] - 1)
        self._kept, self._coupling = self._kept[independent], self._coupling[:, independent]
        return found

    def _reduced(self, values: Array) -> Array:
        """The adjoint of `_expanded`."""
        if len(self._kept) == len(values):
            return values
        return values[self._kept] + self._coupling.T @ values[self._pivots]

    def _expanded(self, w: Array) -> Array:
        if len(w) == len(self.b):
            return w
        y = np.zeros((len(self.b), *w.shape[1:]))
        y[self._kept], y[self._pivots] = w, self._coupling @ w
        return y
