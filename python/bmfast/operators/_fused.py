"""Operators whose kernel measures, applies a compiled loss and accumulates the adjoint in one pass."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from .._checks import Array
from ._adjoint import Adjoint
from ._base import Operator
from ._quantised import QuantisedNormal

if TYPE_CHECKING:
    from .._native._kernels.sensing import Middle

Pair = tuple[Array, Array]


def precision_of(factors: Pair | None, middle: Middle) -> np.dtype:
    """That of a pass, which has factors to measure or else a z in place of its weights."""
    array = factors[0] if factors else middle[2]
    assert array is not None
    return array.dtype


class Fused(Operator):
    """`Middle` is described in cpp/kernels/sensing.h."""

    fuses_losses, is_complex = True, False

    @abstractmethod
    def fused_gradients(self, factors: Pair, middle: Middle) -> tuple[Adjoint, Pair | None]:
        """G for the middle's loss, and G V and G' U if the same pass yields them."""

    @abstractmethod
    def fused_hessian_vector(self, factors: Pair, along: Pair, G: Adjoint, second: Array) -> Pair:
        """G B + H[K] V and G' A + H[K]' U, with K = A V' + U B'."""

    def approximate_normal(self, weights: Array, symmetric: bool) -> QuantisedNormal | None:
        """A' diag(weights) A to a few digits, if that is much cheaper to apply."""
        return None


class OnCells(Fused):
    """A fused operator that works on the cells of U V'. A subclass writes `_sense`."""

    @abstractmethod
    def _sense(self, factors: Pair | None, middle: Middle, adjoint: bool) -> Adjoint | None:
        """Measure the factors, if given, into the middle's terms; and return the adjoint, if asked for."""

    def _adjoint_after(self, factors: Pair | None, middle: Middle) -> Adjoint:
        result = self._sense(factors, middle, True)
        assert result is not None
        return result

    def apply(self, U: Array, V: Array) -> Array:
        terms = np.empty((1, self.size), U.dtype)
        self._sense((U, V), (None, None, None, terms), False)
        return terms[0]

    def apply_adjoint(self, z: Array) -> Adjoint:
        return self._adjoint_after(None, (None, None, z, None))

    def fused_gradients(self, factors: Pair, middle: Middle) -> tuple[Adjoint, Pair | None]:
        return self._adjoint_after(factors, middle), None

    def fused_hessian_vector(self, factors: Pair, along: Pair, G: Adjoint, second: Array) -> Pair:
        (U, V), (A, B) = factors, along
        middle = None, None, second, np.empty((1, self.size), U.dtype)
        HK = self._adjoint_after((np.hstack([A, U]), np.hstack([V, B])), middle)
        return G.times(B) + HK.times(V), G.transpose_times(A) + HK.transpose_times(U)
