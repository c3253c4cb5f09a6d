"""The state of the alternating solver, and one sweep.

Here U is the factor of the longer side, which the kernels stream, and V that of the shorter. With offsets a
and b they are [U a 1] and [V 1 b], and both are padded with zeros to whole vectors.

Where unlisted cells are zeros under the squared loss, the kernels see only the listed cells. The rest of the
loss is <U'U, V'V> / 2, whose Hessian in a row of either factor is the other factor's Gram matrix.
"""

import math

import numpy as np

from .._checks import Array
from .._native import kernels, thread_count
from .._native._tall import column_products, gram, mixed, place, plus_times, scaled_columns, times
from .._program import Pair, Program
from ._terms import Grams, Terms, best_gauge

# A term that moves by this many times its own size in a sweep has no motion worth keeping.
_UNSTABLE = 4.0
# Under a quadratic loss, the columns' line search is skipped in this many sweeps, once the last lengths would
# have lost only this share of its gain. Always skipping it can diverge on heavy-tailed weights.
_SKIPS, _STEADY = 2, 0.05


class Sweeps:
    tidy_every = 5  # sweeps between rebalancings

    def __init__(self, program: Program, factor: Array, dtype: type[np.floating]) -> None:
        cells, variable = program.on_cells, program.variable
        assert isinstance(variable, Pair)
        self.variable, self.lam, self.dtype = variable, program.lam, dtype
        # Each sum over the cells is one over the rows, of which U may hold only some.
        self.total, self.greatest = variable.metrics[0].total, variable.metrics[0].greatest
        self.layout, self.orient, self.data = cells.operator.layout, cells.operator.orient, cells.data(dtype)
        self.reach = kernels.losses.reach(self.data[0])
        self.quadratic = cells.facts.quadratic
        # Storing each cell's curvature saves evaluating the loss again, unless the cells are not stored
        # either.
        self.kept = None if cells.facts.quadratic or self.data[3] else np.empty(self.layout.cells, dtype)
        self.among_zeros = cells.squares_unlisted
        self.constant = self.total(cells.at_zero) if self.among_zeros else 0.0  # the kernels leave it out

        # Without a penalty the sweeps still balance U and V, under the same ridges.
        self.long, self.short = (ridge.astype(dtype) for ridge in self.orient(*variable.ridges))
        self.long_offsets, self.short_offsets = (
            r and r.astype(dtype) for r in self.orient(*variable.offsets)
        )
        self.center = self.orient(*variable.centers)[1]
        self.per_row = np.zeros((2, self.layout.rows), dtype)
        self.per_row[0] = self.lam * self.long.weights
        self.per_row[1] = self.long_offsets.weights if self.long_offsets else 0
        self.short_per_row = np.zeros((3, self.layout.cols), dtype)
        self.short_per_row[0] = self.lam * self.short.weights
        self.short_per_row[1] = self.short_offsets.weights if self.short_offsets else 0
        self.short_mass = self.short_per_row[2]
        self.short_mass[:] = np.maximum(self.total(cells.column_weights), 0)
        self.long_mass = np.ones(self.layout.rows, dtype)
        self.curvatures = np.empty((3, self.layout.cols), dtype)

        self._set_rank(variable.rank(factor))
        self.U, self.V = (np.zeros((count, self.width), dtype) for count in self.orient(*variable.shape))
        rank = self.rank
        for k, (own, half) in enumerate(zip((self.U, self.V), self._split(factor), strict=True)):
            place(half[:, :rank], own[:, :rank])
            if variable.extra_columns:
                own[:, rank : rank + 2] = 1
                own[:, rank + k] = half[:, rank] if (self.long_offsets, self.short_offsets)[k] else 0
        if self.among_zeros and cells.padding:
            self.U[-cells.padding :] = 0  # their ones too, so that they predict nothing and never move
        self.U_before, self.V_before = (place(F, np.empty_like(F)) for F in (self.U, self.V))
        self.long_profile: Array | None = None
        self.lengths, self.skips = np.zeros(self.layout.cols, dtype), 0

    def _split(self, stacked: Array) -> tuple[Array, Array]:
        return self.orient(*self.variable.halves(stacked))

    def _set_rank(self, rank: int, margins: Array | float = 0.0) -> None:
        self.lanes = lanes = max(2, kernels.vector_bytes // np.dtype(self.dtype).itemsize)
        self.rank, self.used = rank, rank + 2 * self.variable.extra_columns
        self.width = -(-max(self.used, 1) // lanes) * lanes
        self.per_column = np.zeros((3, self.width), self.dtype)
        self.per_column[0, :rank] = 1 - margins
        self.short_per_column = np.zeros((4, self.width), self.dtype)
        self.short_per_column[0] = self.per_column[0]
        if self.long_offsets:
            self.per_column[1, rank] = 1
        if self.short_offsets:
            self.short_per_column[1, rank + 1] = 1

    def _centres(self, block: Array, side: int) -> tuple[Array, float]:
        """What the features predict of the longer side's rows (0) or the shorter's (1), and what that costs.

        A step holds these centres fixed, and they follow the rows in the next sweep. A step of their own did
        not pay: its curvature is hard to estimate, and it needs another pass over the cells.
        """
        ridge, offsets = ((self.long, self.long_offsets), (self.short, self.short_offsets))[side]
        cost, column = 0.0, self.rank + side
        if ridge.has_features:
            A = ridge.coefficients(block)
            centres = times(ridge.features, A)
            cost += self.lam * float(((A * A) @ self.per_column[0]).sum())
        else:
            centres = np.zeros(block.shape, block.dtype)
        if offsets:
            center = self.center * side
            a = offsets.coefficients(block[:, column, None] - center)[:, 0]
            centres[:, column] = center + offsets.features @ a
            cost += float(offsets.priors @ (a * a))
        return centres, cost / 2

    def sweep(self, momentum: float) -> tuple[float, float, bool]:
        """Update U, then V. Returns the value in between, the decrement, and whether momentum overshot."""
        V, profile = np.empty_like(self.V), self.per_column[2]
        if momentum == 0:
            self.skips = 0
        kernels.column_steps.extrapolate(
            self.V, self.V_before, momentum, self.short_mass, V, profile, thread_count()
        )
        profile /= self.short_mass.sum() or 1
        GtU = np.empty_like(V)
        centres, cost = None, 0.0
        if self.long.has_features:
            centres, cost = self._centres(mixed(1 + momentum, self.U, -momentum, self.U_before), 0)
        UtU, VtV = None, gram(V) if self.among_zeros else None
        totals = self.layout.update_rows(
            self.data, self.per_row, self.per_column, momentum, self.U, self.U_before, V, GtU,
            self.long_mass, self.kept, thread_count(), centres, VtV,
        )  # fmt: skip
        self.U, self.U_before = self.U_before, self.U
        self.GtU, self.V_seen = self.total(GtU), V
        loss, penalty, decrement = self.total(np.array(totals)).tolist()
        if VtV is not None:
            UtU = self.total(gram(self.U))
            plus_times(self.GtU, V, UtU, out=self.GtU)
            loss += self.constant + float(np.sum(UtU * VtV, dtype=float)) / 2
        if self.long_profile is None:
            masses = np.maximum(self.long_mass, 0)  # among zeros, a gap has a negative weight
            squares = column_products(self.U, self.U, masses)
            self.long_profile = self.total(squares) / (self.total(float(masses.sum())) or 1)

        short_penalty, short_decrement, rise = self._step_columns(V, UtU)
        return loss + penalty + cost + short_penalty, decrement + short_decrement, rise > 0

    def _step_columns(self, V: Array, UtU: Array | None) -> tuple[float, float, float]:
        """Step on from V. Returns V's penalty, the decrement, and the slope along the whole of this move."""
        steps, threads = kernels.column_steps, thread_count()
        centres, cost = self._centres(V, 1) if self.short.has_features or self.short_offsets else (None, 0.0)
        self.short_per_column[2] = self.long_profile
        if UtU is not None:
            self.short_per_column[3] = UtU.diagonal()
        gradient, step, sums = np.empty_like(V), np.empty_like(V), np.empty((2, len(V)), self.dtype)
        model = self.short_per_row, self.short_per_column, centres
        penalty = steps.directions(*model, V, self.GtU, gradient, step, sums, threads)
        if self.skips:
            self.skips -= 1
        else:
            self._search_columns(V, step, sums[0], sums[1], UtU)
        length, decrement = self.lengths, float(self.lengths @ sums[0])
        if not self.quadratic:
            self.short_mass[:] = self.total(self.curvatures[1].copy())
            if self.reach < math.inf:
                length = np.minimum(length, self.reach / self.greatest(self.curvatures[2]))
        rise = steps.move(self.V, V, gradient, length, step, threads)
        self.V, self.V_before = step, self.V
        return cost + penalty, decrement, rise

    def _search_columns(
        self, V: Array, step: Array, slope: Array, curvature: Array, UtU: Array | None
    ) -> None:
        """Find the best length for each row of the step, along which the penalty has this curvature."""
        self.layout.column_curvature(self.data, self.U, V, step, self.kept, self.curvatures, thread_count())
        curvature = curvature + self.total(self.curvatures[0])
        if UtU is not None:
            curvature += np.einsum("ij,ij->i", times(step, UtU), step)
        lengths = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature > 0)
        if self.quadratic and curvature @ (lengths - self.lengths) ** 2 < _STEADY * (lengths @ slope):
            self.skips = _SKIPS
        self.lengths = lengths

    def undo(self) -> None:
        """Go back to before the last sweep, with no momentum."""
        self.U, self.V, self.long_profile = self.U_before.copy(), self.V_before.copy(), None
        np.nan_to_num(self.short_mass, copy=False, nan=1.0, posinf=1.0)

    def balance(self, *, project: bool) -> Terms:
        """Move to the best gauge, which leaves X as it is, and describe the terms."""
        used, lam = self.used, self.lam
        long = Grams.of(self.U, used, self.long, self.long_offsets)
        short = Grams.of(self.V_seen, used, self.short, self.short_offsets)
        lams = lam * self.per_column[0, : self.rank].astype(float)
        Tu, Tv, sizes = best_gauge(long, short, lams, self.center)
        rank, roots = len(sizes), np.sqrt(sizes)
        pairing = gram(*(place(F[:, :used], np.empty((len(F), used))) for F in (self.GtU, self.V_seen)))
        core = (Tu[:, :rank] / roots).T @ pairing @ (Tv[:, :rank] / roots)

        self._set_rank(rank)
        Tu, Tv = self._padded(Tu), self._padded(Tv)
        self._transform(Tu, Tv)
        self.long_profile = None
        self.V_seen = times(self.V_seen, Tv)
        self._damp_momentum(sizes, project)
        curvatures = self._term_curvatures() / sizes**2 if lam > 0 else np.zeros(rank)
        return Terms(lam, sizes, (core + core.T) / 2 + lam * np.eye(rank), curvatures)

    def _damp_momentum(self, sizes: Array, project: bool) -> None:
        """Stop faint terms whose motion a new gauge has magnified. `project` also stops idle motion."""
        rank, long, short, V_seen = self.rank, self.long, self.short, self.V_seen
        dU, dV = mixed(1, self.U, -1, self.U_before), mixed(1, self.V, -1, self.V_before)
        speeds = (
            long.column_costs(dU) + short.column_costs(dV) + short.column_costs(mixed(1, self.V, -1, V_seen))
        )
        unstable = np.flatnonzero(speeds[:rank] > _UNSTABLE * sizes)
        if unstable.size:
            self.V[:, unstable] = self.V_before[:, unstable] = V_seen[:, unstable]
            self.U_before[:, unstable] = self.U[:, unstable]
            dU[:, unstable] = dV[:, unstable] = 0
        if not project:
            return
        # Motion along (U E, -V E') leaves X as it is, so nothing damps it.
        weighted = dU if long.is_plain else long.apply(dU)
        along = self.total(gram(self.U, weighted)) - gram(short.apply(dV), self.V)
        E = np.zeros_like(along)
        E[:rank, :rank] = along[:rank, :rank] / (sizes + sizes[:, None])
        plus_times(self.U_before, self.U, E, out=self.U_before)
        plus_times(self.V_before, self.V, -E.T, out=self.V_before)

    def _transform(self, Tu: Array, Tv: Array) -> None:
        """Multiply both sides' factors and their earlier values, in place unless the width changes."""
        self.U, self.V, self.U_before, self.V_before = (
            times(F, T, F if F.shape[1] == self.width else None)
            for F, T in zip(self._factors(), (Tu, Tv, Tu, Tv), strict=True)
        )

    def _padded(self, T: Array) -> Array:
        out = np.zeros((self.U.shape[1], self.width), self.dtype)
        out[: T.shape[0], : T.shape[1]] = T
        return out

    def _term_curvatures(self) -> Array:
        """The loss's second derivative along each term."""
        out = np.empty(self.width)
        self.layout.term_curvature(self.data, self.U, self.V, self.kept, out, thread_count())
        if self.among_zeros:
            out += column_products(self.U, self.U) * column_products(self.V, self.V)
        return self.total(out)[: self.rank]

    def resize(self, scales: Array, margins: Array) -> None:
        """Multiply each term by its scale, dropping it if that is 0, and take a margin off its penalty."""
        rank, used, live = self.rank, self.used, np.flatnonzero(scales)
        self._set_rank(len(live), margins[live])
        if (scales == 1).all():
            return
        factors = np.ones(self.U.shape[1], self.dtype)
        factors[:rank] = np.sqrt(scales)
        if len(live) < rank:
            T = self._padded(np.diag(factors)[:, np.append(live, np.arange(rank, used))])
            self._transform(T, T)
        else:
            for F in self._factors():
                scaled_columns(F, factors, F)

    def _factors(self) -> tuple[Array, ...]:
        return self.U, self.V, self.U_before, self.V_before

    def factor(self) -> Array:
        rank = self.rank
        W = np.empty((self.variable.size, rank + self.variable.extra_columns))
        for own, half, column in zip((self.U, self.V), self._split(W), (rank, rank + 1), strict=True):
            place(own[:, :rank], half[:, :rank])
            if self.variable.extra_columns:
                half[:, rank] = own[:, column]
        return W
