"""An objective that is one norm has the minimisers of its square, which needs no cone."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

import cvxpy.settings as cvx
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver

from ..._checks import Array


@dataclass(frozen=True)
class LoneNorm:
    """The objective is `weight` t, where (t, u) is a cone's slack and t is `slope` times its own variable.

    In `data` it is |u|^2 / 2, with u as new variables. Its rows are CVXPY's in the order `order`: the cone's
    have joined the equalities.
    """

    data: dict[str, Any]
    order: Array
    head: int
    variable: int
    slope: float
    weight: float

    @classmethod
    def of(cls, data: Any) -> Self | None:
        dims, c, b = copy.copy(data[ConicSolver.DIMS]), data[cvx.C], data[cvx.B]
        if not dims.soc or np.count_nonzero(c) != 1 or data[cvx.OFFSET] or data.get(cvx.P) is not None:
            return None
        A, variable = sp.csr_array(data[cvx.A]), int(np.flatnonzero(c)[0])
        rows, heads = A[:, [variable]].nonzero()[0], dims.zero + dims.nonneg + np.cumsum([0, *dims.soc[:-1]])
        if len(rows) != 1 or (head := rows[0]) not in heads or b[head] or A[[head]].count_nonzero() != 1:
            return None
        if (slope := -A[head, variable]) * c[variable] < 0:
            return None
        dims.soc = list(dims.soc)
        length = dims.soc.pop(heads.tolist().index(head))
        cone = np.arange(head, head + length)
        order = np.insert(np.delete(np.arange(len(b)), cone), dims.zero, cone)
        entries = sp.eye_array(len(b), length - 1, k=-head - 1)
        dims.zero += length
        squared = {
            ConicSolver.DIMS: dims,
            cvx.A: sp.hstack([A, entries], format="csr")[order],
            cvx.B: b[order],
            cvx.C: np.zeros(len(c) + length - 1),
            cvx.P: sp.diags_array(1.0 * (np.arange(len(c) + length - 1) >= len(c))),
        }
        return cls(data | squared, order, head, variable, slope, c[variable] / slope)

    def value(self, squares: float) -> float:
        return self.weight * math.sqrt(2 * max(squares, 0))

    def restored(self, x: Array, y: Array, variables: int) -> tuple[Array, Array]:
        """CVXPY's x and y, from those of `data`."""
        x, norm, duals = x[:variables].copy(), np.linalg.norm(x[variables:]), np.empty(len(y))
        x[self.variable] = norm / self.slope
        duals[self.order] = y * (self.weight / norm if norm else 0.0)
        duals[self.head] = self.weight
        return x, duals
