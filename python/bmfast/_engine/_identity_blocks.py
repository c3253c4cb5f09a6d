"""Solve a linear cost over matrices whose diagonal blocks are the identity, as in rotation averaging."""

import dataclasses
from typing import Any

import numpy as np

from .._program import Program, Tied
from .._program._block_cost import BlockCost
from .._program._manifolds import IdentityBlocks
from .._program._starts import require_room
from ..solvers._blocks import LaplacianSteps
from ._session import Session
from ._solution import Solution
from ._solve import run

# Without a good start, columns beyond the blocks' side remove most local minima.
_SPARE_COLUMNS = 2


def solve_identity_blocks(f: BlockCost, session: Session, init: Any) -> Solution:
    settings, size = session.settings, f.shape[0]
    if settings.max_rank is not None and settings.max_rank < f.side:
        raise ValueError(f"max_rank must be at least {f.side}, since X has identity blocks of that size.")
    program = Program(f, Tied(size), manifold=IdentityBlocks(size, f.side), floor=f.floor)
    if settings.solver is None and f.laplacian_factor:
        session.settings = dataclasses.replace(settings, solver=LaplacianSteps(gap=settings.tol))
    require_room(program, f.side + _SPARE_COLUMNS)
    if init is None and (init := f.chordal_start()) is None:
        init = np.random.default_rng(settings.seed).standard_normal((size, f.side + _SPARE_COLUMNS))
    return run(program, session, init=init)
