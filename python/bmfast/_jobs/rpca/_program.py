"""The nuclear program with the log cosh loss, whose scale shrinks between rounds."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._program import Stage, Stages, Standing
from ..._program._cell_function import CellEvaluation, CellFunction
from ...losses import LogCosh
from ...operators import Identity
from ._reweighting import Probe

SCALES_TO_AN_OUTLIER = 3
# Noise of size s has singular values up to 2 s sqrt(max(shape)), and the penalty removes those below
# scale sqrt(max(shape)).
_NOISE_MARGIN = 2
_SHRINK = 0.25  # the most that one round takes off the scale
_CLOSE_ENOUGH = 0.8  # a scale this near its target stays
_NEAR = 0.05  # the residuals of a point within this gap show the noise


class LogCoshFunction(CellFunction):
    """The log cosh loss on a whole matrix."""

    loss: LogCosh

    @classmethod
    def of(cls, values: Array, weights: Array | None, scale: float) -> LogCoshFunction:
        cells = Identity(values.shape)
        return cls(
            cells,
            LogCosh(scale),
            cells.arrange(values),
            None if weights is None else cells.arrange(weights),
        )

    def at(self, U: Array, V: Array) -> CellEvaluation:
        return _Evaluation(self, U, V, stored=True)  # nearly every point is reviewed


class _Evaluation(CellEvaluation):
    def support(self, share: float) -> float:
        """Where outliers make up most of the loss, convexity alone is nearly as tight as the conjugate."""
        return share * self.value


class KnownRank(Stages):
    """For a start that has the right rank, where stopping early to look for more would waste passes."""

    knows_rank = True

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        return Stage(at.evaluation.function, Stages())


@dataclass(frozen=True)
class Shrinking(Stages):
    """A large scale makes the program easy but biased, so the scale falls for as long as the residuals do."""

    lam: float
    probe: Probe
    least: float  # the scale falls no further
    settled = False

    def advance(self, at: Standing, gap: float, tol: float) -> Stage | None:
        f, U, V = at.evaluation.function, at.evaluation.U, at.evaluation.V
        assert isinstance(f, LogCoshFunction)
        scale, least = f.loss.scale, self.least
        # The penalty takes about this off each singular value, and that part of the residuals is not noise.
        bias = self.lam * scale / self.probe.share
        noise = self.probe.noise(U, V * (1 + np.minimum(bias / np.einsum("jk,jk->k", V, V), 1)))
        target = max(least, _NOISE_MARGIN * noise)
        if target >= _CLOSE_ENOUGH * scale:
            return Stage(f, Stages()) if gap < _NEAR else None
        f = copy.copy(f)
        f.loss = LogCosh(max(target, _SHRINK * scale))
        return Stage(f, Stages() if f.loss.scale == least else self)
