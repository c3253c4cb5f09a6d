"""A semidefinite program as the loop takes it."""

import numpy as np
import scipy.sparse as sp

from ..._program import PSD, Program
from ..._program._constrain import constrained
from ..._program._linear import LinearObjective
from ..._program._sparse_constraints import eigenvalue_floor
from ._data import Data, dense_sizes


def program_of_data(data: Data, trace_bound: float | None) -> Program:
    """The blocks share the factor's columns. What U U' has outside the blocks is never read."""
    # A positive definite cost bounds the trace itself: it is a penalty on the trace, plus a PSD cost.
    terms_are_positive = not (data.cost_terms and (data.cost_terms.weights < 0).any())
    lam = max(eigenvalue_floor(data.cost), 0.0) if terms_are_positive else 0.0
    entries = data.cost - lam * sp.eye_array(data.size) if lam else data.cost
    f = LinearObjective(data.cost_terms + entries if data.cost_terms else entries)
    is_positive_diagonal = (data.cost.diagonal() > 0).sum() == data.cost.count_nonzero()  # it has no rounding
    if lam or (is_positive_diagonal and terms_are_positive):
        f = f.with_facts(infimum=0.0)
    sizes = dense_sizes(data.blocks)
    starts = np.cumsum(sizes) - sizes
    blocks = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
    free = Program(f, PSD(data.size, blocks=blocks if len(sizes) > 1 else ()), lam, trace_bound=trace_bound)
    return constrained(free, data.constraints, data.rhs, data.inequalities)
