"""The factored solver, on the manifold that keeps most of the constraints exactly."""

from collections.abc import Callable

import scipy.sparse as sp

from ..._engine import Plan, Session, Solution, run
from ..._engine._fixed_blocks import solve_identity_blocks, solve_unit_diagonal
from ..._program import Program
from ..._program._block_cost import BlockCost
from ..._program._graph_cost import GraphCost
from ._data import Data


def solve_factored(data: Data, program: Callable[[], Program], session: Session, plan: Plan) -> Solution:
    """Any diagonal blocks that the constraints fix must be the identity."""
    if not data.fixed_blocks:
        return run(program(), session, plan)
    if (side := data.fixed_blocks[0]) > 1:
        return solve_identity_blocks(BlockCost(data.cost, side, data.constraints), session, plan.init)
    upper = sp.triu(data.cost, 1)
    f = GraphCost(sp.csr_array(upper + upper.T), data.cost.diagonal(), data.constraints)
    return solve_unit_diagonal(f, session, plan.init)
