"""A program whose matrices are DataFrames, with every one of them in the same order."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._checks import Array
from ..._data._square import in_order_of, labelled_square
from ..._objects import native


def _parts(table: Any) -> list[Any]:
    """A real table itself, or a complex one's real and imaginary parts. A column of labels is in both."""
    if all(dtype.kind != "c" for dtype in table.dtypes):
        return [table]
    return [
        table.apply(lambda column, part=part: part(column) if column.dtype.kind in "biufc" else column)
        for part in (np.real, np.imag)
    ]


def by_label(cost: Any, constraints: Any) -> tuple[Array | None, Any, Any]:
    """The labels of the first matrix that has any, and the cost and the constraints in their order."""
    if sp.issparse(constraints := native(constraints)):
        labels, cost, _ = by_label(cost, [])
        return labels, cost, constraints
    labels, matrices = None, [native(matrix) for matrix in (cost, *constraints)]
    for k, matrix in enumerate(matrices):
        name = f"constraints[{k - 1}]" if k else "cost"
        if not hasattr(matrix, "columns"):
            continue
        parts = _parts(matrix)
        if labels is None:
            (labels, real), *others = (labelled_square(part, name, 0.0) for part in parts)
            matrices[k] = real + 1j * others[0][1] if others else real
        else:
            real, *imaginary = (in_order_of(labels, part, name, 0.0) for part in parts)
            matrices[k] = sp.coo_array(real + 1j * imaginary[0] if imaginary else real)
    return labels, matrices[0], matrices[1:]
