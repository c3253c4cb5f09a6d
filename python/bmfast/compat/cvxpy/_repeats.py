"""What CVXPY states twice. An elementwise constraint or `abs` of a symmetric matrix repeats each cell."""

import numpy as np
import scipy.sparse as sp

from ..._checks import Array


def first_alike(matrix: sp.csr_array, *more: Array) -> Array:
    """For each row, the first that equals it, in the matrix and in each of the further columns."""
    rows = sp.hstack([matrix, sp.csr_array(np.column_stack(more))], format="csr").sorted_indices()
    probes = rows @ np.random.default_rng(0).standard_normal(rows.shape[1])
    _, first, group = np.unique(probes, return_index=True, return_inverse=True)
    differs = np.diff((rows - rows[first[group]]).indptr) > 0
    return np.where(differs, np.arange(len(probes)), first[group])


def first_twins(forms: sp.csr_array, equations: int, slacks: int, *more: Array) -> Array:
    """For each of the last `slacks` columns, the first that it can be swapped with.

    Twins have one cost, and each occurs in just one of two equations that are otherwise equal. A convex
    program that a swap leaves as it is has an optimum at which they are equal. The last form is the cost.
    """
    twins, start = np.arange(slacks), forms.shape[1] - slacks
    columns = sp.csc_array(forms[:-1, start:])
    lone = np.flatnonzero(np.diff(columns.indptr) == 1)
    lone = lone[columns.indices[columns.indptr[lone]] < equations]
    rows, coefficients = columns.indices[columns.indptr[lone]], columns.data[columns.indptr[lone]]
    own = sp.csr_array(
        (coefficients, (np.arange(len(lone)), start + lone)), shape=(len(lone), forms.shape[1])
    )
    costs = forms[[-1]].toarray().ravel()[start + lone]
    twins[lone] = lone[first_alike(forms[rows] - own, coefficients, costs, *(each[rows] for each in more))]
    return twins
