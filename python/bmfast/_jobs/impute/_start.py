"""The certified low-rank fit from which a covariance is learned."""

import math

import numpy as np

from ..._checks import Array
from ..._engine import Session, run
from ..._program import NuclearProblem, Objective
from ._coding import cells_of

# lam is not searched for, since EM soon forgets it. It is a share of the largest singular value that pure
# noise would have. A wide table takes all of that, so that its rank stays that of its signal.
_NARROW_SHARE = 0.5


def low_rank_fit(table: Array, narrow: bool, session: Session) -> tuple[Array, int]:
    """The fit's value at every cell of a coded table, and its rank."""
    cells, (rows, width) = cells_of(table), table.shape
    noise_edge = (math.sqrt(rows) + math.sqrt(width)) * math.sqrt(cells.values @ cells.values / table.size)
    if noise_edge == 0:
        return np.zeros(table.shape), 0
    lam = noise_edge * (_NARROW_SHARE if narrow else 1.0)
    fit = run(NuclearProblem(Objective(cells.entries(), cells.values), lam).program, session, session.plan())
    return fit.U @ fit.V.T, fit.rank
