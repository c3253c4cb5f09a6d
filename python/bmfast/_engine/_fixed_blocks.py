"""Linear costs over matrices whose diagonal, or whose diagonal blocks, are the identity.

Max-cut, rotation averaging and many other semidefinite programs have this form.
"""

import math
from dataclasses import replace

import numpy as np

from .._checks import Array
from .._program import PSD, Program, UnitRows
from .._program._block_cost import BlockCost
from .._program._graph_cost import GraphCost
from .._program._manifolds import IdentityBlocks
from .._program._spheres import Spheres
from ..solvers._blocks import LaplacianSteps
from ..solvers._rows import RowUpdates
from ._session import Plan, Session
from ._solution import Solution
from ._solve import run

# Without a good start, columns beyond the blocks' side remove most local minima.
_SPARE_COLUMNS = 2
# Lanczos steps, unlike a factorisation, are fewer the further the point is inside the tolerance.
_INSIDE_TOL_TO_FACTORISE, _INSIDE_TOL_FOR_LANCZOS = 2, 8
# Spare columns cost less than finding out that they are missing. Gset optima have ranks up to 20, and lower
# for a small graph or a loose tol.
_NARROW_START, _WIDE_START = 16, 24
_SMALL_GRAPH, _LOOSE_TOL = 1000, 3e-3


def solve_unit_diagonal(f: GraphCost, session: Session, plan: Plan, null: Array | None = None) -> Solution:
    """Run the loop with row updates, from a random factor that is usually wide enough.

    The factor is also kept orthogonal to the columns of `null`, which are orthonormal. That couples
    all the rows, so the default solver takes the place of the updates.
    """
    size, edges = f.shape[0], f.matrix
    if plan.max_rank == 0:
        raise ValueError("max_rank must be at least 1, since X has a unit diagonal.")
    manifold = UnitRows(size) if null is None else Spheres(np.arange(size), np.ones(size), null)
    program, init = Program(f, PSD(size, manifold=manifold), floor=f.floor), plan.init
    inside = _INSIDE_TOL_TO_FACTORISE if edges.dense_cost() == 0 or edges.band else _INSIDE_TOL_FOR_LANCZOS
    solver = plan.solver or (RowUpdates(cost=f, gap=plan.tol / inside) if null is None else None)
    if null is not None:  # the start is wide enough, so rough rounds would only add reviews
        plan = replace(plan, first_accuracy=plan.tol)
    if init is None:
        rank = _NARROW_START if size <= _SMALL_GRAPH or plan.tol > _LOOSE_TOL else _WIDE_START
        rank = min(rank, math.isqrt(2 * size) + 1, size, plan.max_rank or rank)
        program.variable.require_room(rank)
        init = np.random.default_rng(plan.seed).random((size, rank)) - 0.5
    return run(program, session, replace(plan, init=init, solver=solver))


def solve_identity_blocks(f: BlockCost, session: Session, plan: Plan) -> Solution:
    size, init = f.shape[0], plan.init
    if plan.max_rank is not None and plan.max_rank < f.side:
        raise ValueError(f"max_rank must be at least {f.side}, since X has identity blocks of that size.")
    program = Program(f, PSD(size, manifold=IdentityBlocks(size, f.side)), floor=f.floor)
    solver = plan.solver
    if not solver and (laplacian := f.laplacian_factor):
        solver = LaplacianSteps(laplacian=laplacian, side=f.side, gap=plan.tol)
    program.variable.require_room(f.side + _SPARE_COLUMNS)
    if init is None and (init := f.chordal_start()) is None:
        init = np.random.default_rng(plan.seed).standard_normal((size, f.side + _SPARE_COLUMNS))
    return run(program, session, replace(plan, init=init, solver=solver))
