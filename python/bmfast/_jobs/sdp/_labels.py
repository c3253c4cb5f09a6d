"""A program whose matrices are DataFrames, with every one of them in the same order."""

from typing import Any

import scipy.sparse as sp

from ..._checks import Array
from ..._data._square import in_order_of, labelled_square
from ..._objects import native


def by_label(cost: Any, constraints: Any) -> tuple[Array | None, Any, Any]:
    """The labels of the first matrix that has any, and the cost and the constraints in their order."""
    if sp.issparse(constraints := native(constraints)):
        labels, cost, _ = by_label(cost, [])
        return labels, cost, constraints
    labels, matrices = None, [native(matrix) for matrix in (cost, *constraints)]
    for k, matrix in enumerate(matrices):
        name = f"constraints[{k - 1}]" if k else "cost"
        if hasattr(matrix, "columns") and labels is None:
            labels, matrices[k] = labelled_square(matrix, name, 0.0)
        elif hasattr(matrix, "columns") and labels is not None:
            matrices[k] = sp.coo_array(in_order_of(labels, matrix, name, 0.0))
    return labels, matrices[0], matrices[1:]
