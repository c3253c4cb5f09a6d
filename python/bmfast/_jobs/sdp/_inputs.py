"""A user's matrices, matched by label and checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._checks import Array, matrix_shape, real_array
from ..._data._square import in_order_of, labelled_square
from ..._memory import require_memory
from ..._objects import native
from ..._program._constrain import inequality_mask
from ..._program._linear import sparse_matrix
from ..._program._low_rank import LowRank, checked_terms, low_rank
from ..._program._sparse_constraints import SparseConstraints
from ._data import Data, dense_sizes, with_terms


@dataclass(frozen=True)
class Statement:
    """A program as it was given, real or complex. Entry j belongs to constraint index[j]."""

    cost: sp.coo_array
    cost_terms: LowRank | None
    index: Array
    row: Array
    col: Array
    value: Array
    terms: dict[int, LowRank]  # of the constraints that have any
    rhs: Array
    inequalities: Array
    blocks: tuple[int, ...]

    def data(self) -> Data:
        """Of a real one."""
        n, terms = self.cost.shape[0], self.cost_terms
        entries = SparseConstraints.of_entries(n, len(self.rhs), self.index, self.row, self.col, self.value)
        half = self.cost.tocsr(copy=True)
        half.data /= 2
        cost_terms = (
            low_rank(terms.factor, terms.weights, sp.csr_array((n, n)))
            if terms and terms.weights.size
            else None
        )
        operator = with_terms(entries, self.terms)
        return Data(half + half.T, operator, self.rhs, self.inequalities, self.blocks, cost_terms)


def checked_statement(cost: Any, constraints: Any, rhs: Any, inequalities: Any, blocks: Any) -> Statement:
    terms = checked_terms(cost, "cost") if isinstance(cost, LowRank) else None
    cost = sparse_matrix(terms.rest if terms else cost, "cost")
    n = matrix_shape(cost.shape)[0]
    if cost.shape != (n, n):
        raise ValueError(f"cost must be square, not {cost.shape}.")
    require_memory(400 * n, f"A matrix of {n:,} rows")
    if isinstance(constraints, LowRank):
        raise TypeError("constraints must be a list of matrices. Put a single LowRank in one.")
    products = (
        {}
        if sp.issparse(constraints)
        else {
            k: checked_terms(each, f"constraints[{k}]")
            for k, each in enumerate(constraints)
            if isinstance(each, LowRank)
        }
    )
    if products:
        constraints = [products[k].rest if k in products else each for k, each in enumerate(constraints)]
    count, index, row, col, value = _entries(constraints, n)
    rhs = np.atleast_1d(real_array(rhs, "rhs"))
    if rhs.shape != (count,):
        raise ValueError(
            f"rhs must have one value for each of the {count:,} constraints, not shape {rhs.shape}."
        )
    blocks = _block_sizes(blocks, n)
    sizes = dense_sizes(blocks)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    row, col, index, value = (part[value != 0] for part in (row, col, index, value))
    for k in np.flatnonzero((owner[cost.row] != owner[cost.col]) & (cost.data != 0))[:1]:
        raise ValueError(f"cost[{cost.row[k]}, {cost.col[k]}] is not 0, but lies outside the blocks.")
    for k in np.flatnonzero(owner[row] != owner[col])[:1]:
        raise ValueError(
            f"constraints[{index[k]}][{row[k]}, {col[k]}] is not 0, but lies outside the blocks."
        )
    named = {f"constraints[{k}]": each for k, each in products.items()} | ({"cost": terms} if terms else {})
    for name, matrix in named.items() if len(sizes) > 1 else ():
        if any(np.ptp(owner[column != 0]) for column in matrix.factor.T):
            raise ValueError(f"{name} is a LowRank whose factor has a column in more than one block.")
    if not max(np.abs(part).max(initial=0) for part in (cost.data, value, rhs)) < 1e100:
        raise ValueError(
            "The data holds a number of 1e100 or more. Leave out a constraint that has no limit."
        )
    mask = inequality_mask(inequalities, count)
    return Statement(cost, terms, index, row, col, value, products, rhs, mask, blocks)


def _block_sizes(blocks: Any, n: int) -> tuple[int, ...]:
    sizes = np.asarray([n] if blocks is None else blocks)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not sizes.all() or np.abs(sizes).sum() != n:
        raise ValueError(f"blocks must be whole numbers other than 0 whose sizes sum to {n}, not {blocks!r}.")
    return tuple(sizes.tolist())


def _entries(constraints: Any, n: int) -> tuple[int, Array, Array, Array, Array]:
    """The number of constraints, and each entry's constraint, row, column and value."""
    if sp.issparse(constraints) and constraints.ndim == 2:
        flat = sparse_matrix(constraints, "constraints")
        if flat.shape[1] != n * n:
            raise ValueError(
                f"constraints must be a list of matrices, or have one flattened {n} x {n} matrix in each row."
            )
        row, col = np.divmod(flat.col.astype(np.int64), n)
        return flat.shape[0], flat.row, row, col, flat.data
    parts = [sparse_matrix(matrix, f"constraints[{k}]") for k, matrix in enumerate(constraints)]
    for k, part in enumerate(parts):
        if part.shape != (n, n):
            raise ValueError(f"constraints[{k}] has shape {part.shape}, but the cost has {(n, n)}.")
    row, col, value = (
        np.concatenate([np.zeros(0, np.int64), *(getattr(part, name) for part in parts)])
        for name in ("row", "col", "data")
    )
    index = np.repeat(np.arange(len(parts)), np.array([part.nnz for part in parts], int))
    return len(parts), index, row, col, value.astype(np.result_type(value, float))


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
