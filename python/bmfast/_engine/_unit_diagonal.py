"""Solve a linear cost over matrices with a unit diagonal, as max-cut and many semidefinite programs need."""

import dataclasses
import math
from typing import Any

import numpy as np

from .._program import Program, Tied, UnitRows
from .._program._graph_cost import GraphCost
from .._program._starts import require_room
from ..solvers._rows import RowUpdates
from ._session import Session
from ._solution import Solution
from ._solve import run

# Lanczos steps, unlike a factorisation, are fewer the further the point is inside the tolerance.
_INSIDE_TOL_TO_FACTORISE, _INSIDE_TOL_FOR_LANCZOS = 2, 8
# Spare columns cost less than finding out that they are missing. Gset optima have ranks up to 20, and lower
# for a small graph or a loose tol.
_NARROW_START, _WIDE_START = 16, 24
_SMALL_GRAPH, _LOOSE_TOL = 1000, 3e-3


def solve_unit_diagonal(f: GraphCost, session: Session, init: Any) -> Solution:
    """Run the loop with row updates, from a random factor that is usually wide enough."""
    settings, size, edges = session.settings, f.shape[0], f.matrix
    if settings.max_rank == 0:
        raise ValueError("max_rank must be at least 1, since X has a unit diagonal.")
    program = Program(f, Tied(size), manifold=UnitRows(size), floor=f.floor)
    inside = _INSIDE_TOL_TO_FACTORISE if edges.dense_cost() == 0 or edges.band else _INSIDE_TOL_FOR_LANCZOS
    session.settings = dataclasses.replace(
        settings, solver=settings.solver or RowUpdates(gap=settings.tol / inside)
    )
    if init is None:
        rank = _NARROW_START if size <= _SMALL_GRAPH or settings.tol > _LOOSE_TOL else _WIDE_START
        rank = min(rank, math.isqrt(2 * size) + 1, size, settings.max_rank or rank)
        require_room(program, rank)
        init = np.random.default_rng(settings.seed).random((size, rank)) - 0.5
    return run(program, session, init=init)
