"""Sweeps for a program with a smooth side, whose rows cannot move one at a time.

Each side takes a whole Newton step. A cheaper step would need about as many sweeps as a gap is long, since
only the penalty carries the neighbours' values into it.
"""

import math

import numpy as np
import scipy.sparse as sp

from .._checks import Array
from .._native import kernels, thread_count
from .._native._tall import column_products, mixed
from .._program import Program
from .._program._factors import ROUNDING, inner
from .._program._metrics import Metric, Ridge
from ._sweeps import Sweeps

_HELD_ENTRIES = 2**24  # of the rows' inverse Hessians: 128 MB
_HALVINGS = 30


def has_chain(program: Program) -> bool:
    """Whether `ChainSweeps` can take the program."""
    variable, cells = program.variable, program.on_cells
    if not (variable.is_chain and cells and program.lam > 0 and variable.is_whole):
        return False
    return not cells.squares_unlisted and cells.observed.size == cells.operator.size


class ChainedRows:
    """Each row's regression on the other side's factor, under a ridge or a chain.

    `places` is a sparse matrix with this side down its rows, which holds each cell's place in the layout.
    """

    def __init__(self, places: sp.csr_array, metric: Metric) -> None:
        self.order, self.links = metric.order, metric.links
        if self.links is not None:
            places = places[self.order]
        self.starts, self.columns = places.indptr.astype(np.int64), places.indices.astype(np.int32)
        self.places = places.data

    def solve(
        self, weights: Array | None, design: Array, ridges: Array, linked: Array, right: Array
    ) -> Array:
        """The inverse Hessian times a block. The penalty adds `ridges`, and links each column by `linked`."""
        x, width = np.array(right[self.order], order="C"), design.shape[1]
        kernels.regressions.solve_chain(
            self.starts,
            self.columns,
            np.ones(len(self.places)) if weights is None else weights[self.places],
            np.ascontiguousarray(design),
            np.ascontiguousarray(ridges[self.order]),
            self.links,
            linked,
            x,
            max(_HELD_ENTRIES // width**2, math.isqrt(len(x))),
            thread_count(),
        )
        out = np.empty_like(x)
        out[self.order] = x
        return out


class ChainSweeps(Sweeps):
    """Side 0 is the longer, whose factor is U. Either may be the smooth one."""

    tidy_every = 2  # a sweep costs more than a rebalancing

    def __init__(self, program: Program, factor: Array) -> None:
        super().__init__(program, factor, np.float64)
        self.cells, layout = program.on_cells, self.layout
        self.long, self.short = self.orient(*self.variable.metrics)
        starts, columns = self.cells.operator.pattern()
        places = sp.csr_array((np.arange(layout.cells), columns, starts), (layout.rows, layout.cols))
        if (weights := self.cells.weights) is not None and not weights.all():  # a table's gaps
            listed = np.flatnonzero(weights)
            places = sp.csr_array((listed, columns[listed], np.searchsorted(listed, starts)), places.shape)
        self.regressions = ChainedRows(places, self.long), ChainedRows(places.T.tocsr(), self.short)

    def sweep(self, momentum: float) -> tuple[float, float, bool]:
        U = mixed(1 + momentum, self.U, -momentum, self.U_before)
        V = self.V_seen = mixed(1 + momentum, self.V, -momentum, self.V_before)
        self.U_before, self.V_before = self.U, self.V
        self.U, _, _, decrement = self._step(0, U, V)
        self.V, value, gradient, more = self._step(1, V, self.U)
        rise = inner(gradient, (self.V - self.V_before)[:, self._free(1)])
        return value + self._penalty(0, self.U)[0], decrement + more, rise > 0

    def _offsets(self, side: int) -> Ridge | None:
        return (self.long_offsets, self.short_offsets)[side]

    def _free(self, side: int) -> Array | slice:
        """The columns of a side's factor that are variables."""
        return np.append(np.arange(self.rank), self.rank + side) if self._offsets(side) else slice(self.rank)

    def _penalty(self, side: int, own: Array) -> tuple[float, Array]:
        """A side's penalty, and its gradient in the free columns."""
        terms = np.ascontiguousarray(own[:, : self.rank])
        gradient = (self.long, self.short)[side].apply(terms) * (self.lam * self.per_column[0, : self.rank])
        if offsets := self._offsets(side):
            levels = own[:, self.rank + side, None] - self.center * side
            terms, gradient = np.hstack([terms, levels]), np.hstack([gradient, offsets.apply(levels)])
        return float(column_products(terms, gradient).sum()) / 2, gradient

    def _step(self, side: int, own: Array, other: Array) -> tuple[Array, float, Array, float]:
        """A side's new factor; the loss plus its penalty, and their gradient, before; the decrement."""
        U, V = (other, own) if side else (own, other)
        GV, self.GtU = np.empty_like(U), np.empty_like(V)
        value = self.layout.value_gradient(self.data, U, V, GV, self.GtU, None, thread_count())
        (penalty, gradient), free = self._penalty(side, own), self._free(side)
        value += penalty
        gradient += (GV, self.GtU)[side][:, free]
        if not (gradient.size and math.isfinite(value)):
            return own, value, gradient, 0.0 if math.isfinite(value) else math.inf
        step = self._newton_step(side, self._curvatures(U, V), other[:, free], gradient)
        moved, decrement = own.copy(), inner(gradient, step)
        for _ in range(_HALVINGS):
            moved[:, free] = own[:, free] - step
            if self.quadratic or self._value(side, moved, other) <= value * (1 + ROUNDING):
                return moved, value, gradient, decrement
            step /= 2
        return own, value, gradient, decrement

    def _newton_step(self, side: int, curvatures: Array | None, design: Array, gradient: Array) -> Array:
        """What features predict is held fixed, as in the plain sweeps."""
        linked = self.lam * self.per_column[0, : design.shape[1]]
        ridges = np.outer((self.long, self.short)[side].weights, linked)
        if offsets := self._offsets(side):
            ridges[:, -1] = offsets.weights
        return self.regressions[side].solve(curvatures, design, ridges, linked, gradient)

    def _curvatures(self, U: Array, V: Array) -> Array | None:
        """Each cell's, or None if all are 1."""
        _, observed, weights, _ = self.data
        if self.kept is None:
            return weights
        self.layout.products(U, V, self.kept, thread_count())
        if weights is not None:
            self.kept[weights == 0] = 0
        curvatures = np.maximum(self.cells.loss.terms(self.kept, observed)[2], 0)
        self.kept[:] = curvatures if weights is None else weights * curvatures
        return self.kept

    def _value(self, side: int, own: Array, other: Array) -> float:
        U, V = (other, own) if side else (own, other)
        loss = self.layout.value_gradient(self.data, U, V, None, None, None, thread_count())
        return loss + self._penalty(side, own)[0]
