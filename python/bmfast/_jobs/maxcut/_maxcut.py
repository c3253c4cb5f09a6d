"""`maxcut` and its result."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import scipy.sparse as sp

from ..._checks import Array, matrix_shape, whole_number
from ..._data._labels import show
from ..._data._square import labelled_square
from ..._engine import Settings, Solution, SolveOptions, extended, open_session, warn_unless_certified
from ..._engine._fixed_blocks import solve_unit_diagonal
from ..._memory import require_memory
from ..._objects import native
from ..._plot._relaxation import draw
from ..._program._graph_cost import Edges, GraphCost
from ..._program._linear import sparse_matrix

_AT_ONCE = 16  # hyperplanes
# The local search's passes, and how much worse a flip may make the cut in the first, as a share of the field.
_PASSES, _FIRST_ALLOWANCE = 30, 0.4


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class MaxCut(Solution):
    """A cut, and a bound on all cuts from minimising -<L, X> / 4 with diag X = 1, for the Laplacian L.

    Attributes
    ----------
    cut : ndarray
        Each vertex's side, +1 or -1.
    cut_value : float
        The total weight of the edges between the sides.
    upper_bound : float
        No cut has a larger value. `certified` says that this is within tol of the relaxation's optimum.
    vertices : ndarray
        The vertices' names in the file or the DataFrame, or their indices.
    edges : int
        The number of edges.
    """

    cut: Array
    cut_value: float
    vertices: Array
    edges: int

    @property
    def upper_bound(self) -> float:
        return 0.0 - self.lower_bound

    def plot(self) -> Any:
        title, objectives = (
            f"Max-cut of {len(self.cut):,} vertices, relaxed",
            [-each.objective for each in self.history],
        )
        return draw(self, title, objectives, self.upper_bound, maximised=True)

    def summary(self) -> dict[str, Any]:
        rest = {
            name: value
            for name, value in super().summary().items()
            if name not in ("shape", "lam", "infeasibility")
        }
        return {
            "vertices": len(self.cut),
            "cut_value": self.cut_value,
            "upper_bound": self.upper_bound,
            **rest,
        }


def maxcut(adjacency: Any, *, roundings: int = 64, **options: Unpack[SolveOptions]) -> MaxCut:
    """Find a large cut of a graph, and prove a bound on the largest.

    Parameters
    ----------
    adjacency : sparse matrix, array, DataFrame or path
        The edges' weights, which may be negative: a symmetric matrix, or one triangle of it. The diagonal is
        ignored. A DataFrame's rows and columns are vertices by label, and it may give an edge in either
        direction. A path names an edge list, or a Gset, DIMACS or Matrix Market file.
    roundings : int
        How many random hyperplanes to try. Local search then improves the best one's cut.
    **options
        As for `solve`.

    Returns
    -------
    MaxCut

    Examples
    --------
    >>> import bmfast as bm
    >>> triangle = bm.maxcut([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    >>> triangle.cut_value, round(triangle.upper_bound, 2), triangle.certified
    (2.0, 2.25, True)
    """
    settings, roundings, vertices = Settings.of(options), whole_number(roundings, "roundings", 1), None
    if isinstance(adjacency, str | os.PathLike):
        from ..._io._graph import read_graph

        adjacency, vertices, _ = read_graph(adjacency)
    elif hasattr(adjacency := native(adjacency), "columns"):
        vertices, adjacency = _from_table(adjacency)
    with open_session(settings) as session:
        quarters = _edges(adjacency)
        quarters.data /= 4
        cost = GraphCost(quarters, -quarters.sum(axis=1))
        solution = solve_unit_diagonal(cost, session, session.plan(init=settings.init))
        rng = np.random.default_rng([settings.seed, 1])
        cut = _best_cut(cost.matrix, solution.factor, roundings, rng, session.should_stop)
        crossing = np.repeat(cut, np.diff(quarters.indptr)) != cut[quarters.indices]
        result = extended(
            MaxCut,
            solution,
            cut=cut,
            cut_value=2 * float(quarters.data @ crossing),
            vertices=np.arange(len(cut)) if vertices is None else vertices,
            edges=quarters.nnz // 2,
            seconds=session.seconds,
        )
    warn_unless_certified(result, session)
    return result


def _from_table(table: Any) -> tuple[Array | None, Array]:
    """Labels have no order, so there is no triangle: a gap or a 0 opposite an edge is that edge."""
    vertices, weights = labelled_square(table, "adjacency", 0.0)
    weights = np.where(np.isnan(weights), 0.0, weights)
    if vertices is None:
        return None, weights
    weights = np.where(weights == 0, weights.T, weights)
    for i, j in np.argwhere(~np.isclose(weights, weights.T, rtol=1e-12, atol=0))[:1]:
        raise ValueError(
            f"The edge from {show(vertices[i])} to {show(vertices[j])} weighs {weights[i, j]:g}, but the "
            f"edge back weighs {weights[j, i]:g}. Give each edge one weight."
        )
    return vertices, weights


def _edges(adjacency: Any) -> sp.csr_array:
    """Both triangles, without the diagonal, as a new matrix."""
    entries = sparse_matrix(adjacency, "adjacency", may_be_complex=False)
    n = matrix_shape(entries.shape)[0]
    if entries.shape != (n, n):
        raise ValueError(
            f"adjacency must be square, not {entries.shape}. Give one row and one column per vertex."
        )
    require_memory(400 * n, f"A graph of {n:,} vertices")
    off = (entries.row != entries.col) & (entries.data != 0)
    if not off.all():
        entries = sp.coo_array((entries.data[off], (entries.row[off], entries.col[off])), shape=(n, n))
    row, col, edges = entries.row, entries.col, entries.tocsr(copy=True)
    if not np.abs(edges.data).sum() < 1e150:
        raise ValueError("The weights are too large to work with. Divide them by a constant.")
    if (row < col).all() or (row > col).all():
        return edges + edges.T
    difference = edges - edges.T
    if not difference.nnz:
        return edges
    worst = np.abs(difference.data).argmax()
    if abs(difference.data[worst]) > 1e-12 * np.abs(edges.data).max():  # more than rounding explains
        i, j = (int(index[worst]) for index in difference.tocoo().coords)
        raise ValueError(
            f"adjacency[{i}, {j}] is {edges[i, j]:g} but [{j}, {i}] is {edges[j, i]:g}, counting from 0. "
            "Give a symmetric matrix, or one triangle."
        )
    return (edges + edges.T) / 2


def _best_cut(
    edges: Edges, U: Array, roundings: int, rng: np.random.Generator, stop: Callable[[], bool]
) -> Array:
    """The signs x of the least x' C x found by Goemans and Williamson's hyperplanes and local search."""
    best, least = np.ones(len(U)), np.inf
    for done in range(0, roundings, _AT_ONCE):
        signs = U @ rng.standard_normal((U.shape[1], min(_AT_ONCE, roundings - done)))
        np.copysign(1.0, signs, out=signs)
        values = np.einsum("ij,ij->j", signs, edges.times(signs))
        if values.min() < least:
            best, least = signs[:, values.argmin()].copy(), values.min()
        if stop():
            break
    # A vertex's field is about its weights' 2-norm, and the allowance falls from a share of that to 0.
    field = np.linalg.norm(edges.edges.data / edges.unit) / np.sqrt(len(U))
    allowances = np.linspace(_FIRST_ALLOWANCE * field, 0, _PASSES)
    candidates = np.array([best, best, np.ones(len(U))])  # the last is the empty cut
    edges.graph.flip_signs(candidates[0], allowances)
    edges.graph.flip_signs(candidates[1], allowances[:0])
    best = candidates[np.einsum("ji,ij->j", candidates, edges.times(candidates.T)).argmin()]
    return (best * best[0]).astype(int)
