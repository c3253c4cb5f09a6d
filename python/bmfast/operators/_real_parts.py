"""Measurements of a complex matrix as real numbers, which is all that losses, constraints and bounds see."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._checks import Array, place
from ._adjoint import Adjoint, Mirrored, as_adjoint
from ._base import Operator
from ._embedding import RealForm, as_complex
from ._gram import Gram

_ROUNDING = 1e-11  # of a measurement: an imaginary part below this is rounding error


def real_within_rounding(values: Array, name: str, reason: str) -> Array:
    """The real parts of numbers that should be real, though they may have been computed as complex ones."""
    if not np.iscomplexobj(values):
        return values
    rounding = np.finfo(values.dtype).eps ** (2 / 3) * np.abs(values).max(initial=0)
    if (outside := np.abs(values.imag) > rounding).any():
        where = place(outside) if values.ndim else ""
        raise ValueError(f"{name}{where} is {values[outside][0]:g}, but it must be real: {reason}.")
    return values.real.copy()


class RealParts(Operator):
    """The real parts of an operator's measurements, and then the imaginary parts of those in `split`."""

    is_complex = takes_complex = True

    def __init__(self, given: Operator) -> None:
        super().__init__(given.shape, given.size)
        self.given, self.split = given, np.zeros(given.size, bool)
        self.form = given.real_form or (None if given.takes_complex else RealForm(given))
        self._whole = self.form or given

    def splitting(self, split: Array | bool) -> RealParts:
        other = copy.copy(self)
        other.split = np.broadcast_to(split, self.given.size)
        other.size = self.given.size + int(np.count_nonzero(other.split))
        return other

    def parted(self, values: Array) -> Array:
        """One real number for each of this operator's measurements, from one number for each given one."""
        return np.concatenate([values.real, values.imag[self.split]])

    def repeated(self, values: Array) -> Array:
        """The same for what both parts share, such as a weight."""
        return np.concatenate([values, values[self.split]])

    def as_stated(self, values: Array) -> Array:
        count = self.given.size
        if self.size == count:
            return values
        whole = as_complex(values[:count])
        whole.imag[self.split] = values[count:]
        return whole

    def from_stated(self, values: Any, name: str) -> Array:
        return self.parted(self.given.checked_measurements(values, name, finite=True, dtype=np.complex128))

    def apply(self, U: Array, V: Array) -> Array:
        if self.form and (self.size == self.given.size or (U is V and self.is_hermitian)):
            real = self.form.real_part(U, V)
        else:
            left = as_complex(U)
            values = np.asarray(self._whole.apply(left, left if U is V else as_complex(V)), left.dtype)
            if not (U is V and self.is_hermitian):
                return self.parted(values)
            real = values.real
        return np.concatenate([real, np.zeros(self.size - len(real), real.dtype)])

    def apply_adjoint(self, z: Array) -> Adjoint:
        count = self.given.size
        values = self.as_stated(z) if z[count:].any() else z[:count]
        G = as_adjoint(self._whole.apply_adjoint(values if self.form or self.is_real else as_complex(values)))
        return Mirrored(G) if np.isrealobj(values) and self.is_hermitian else G

    def grams(self) -> tuple[Gram, Gram] | None:
        return self.given.grams() if self.split.all() else None

    def rough_grams(self) -> tuple[Gram, Gram] | None:
        return self.given.rough_grams()

    def count_distinct(self, counted: Array, symmetric: bool) -> int:
        """On a Hermitian matrix, the imaginary part of a Hermitian measurement says nothing."""
        real = counted[: self.given.size]
        imaginary = real & self.split & ~self.hermitian if symmetric else real & self.split
        return sum(self.given.count_distinct(each, symmetric) for each in (real, imaginary))

    def with_real_matrices(self) -> tuple[Operator, Array] | None:
        if not self.given.is_complex:
            return self.given, np.arange(self.given.size)
        if not self.form or (stored := self.form.operator.stored_rows()) is None:
            return None
        rows = sp.csr_array(stored)  # its columns are the cells' real and imaginary parts, in turn
        places = np.flatnonzero(abs(rows[:, 1::2]).sum(axis=1) == 0)
        return (type(self.form.operator)(rows[places][:, ::2], self.shape), places) if len(places) else None

    # The operator is linear, so what holds at random factors holds at all, with probability 1.

    @cached_property
    def is_real(self) -> bool:
        """Whether the given measurements are real numbers for every X."""
        return not self.form and bool(np.isrealobj(self._probe[2]))

    @cached_property
    def hermitian(self) -> Array:
        """Which measurements have Hermitian matrices, and so are real wherever X is Hermitian."""
        if self.shape[0] != self.shape[1]:
            return np.zeros(self.given.size, bool)
        U, V, values = self._probe
        sizes = np.abs(values) + np.abs(self._whole.apply(*self._random_factors(1)))
        return np.asarray(np.abs(values - np.conj(self._whole.apply(V, U))) <= _ROUNDING * sizes)

    @cached_property
    def is_hermitian(self) -> bool:
        return bool(self.hermitian.all())

    def _random_factors(self, seed: int) -> list[Array]:
        rng = np.random.default_rng(seed)
        return [rng.standard_normal((side, 2)).view(complex) for side in self.shape]

    @cached_property
    def _probe(self) -> tuple[Array, Array, Array]:
        U, V = self._random_factors(0)
        return U, V, np.asarray(self._whole.apply(U, V))


def for_loss(parts: RealParts, observed: Array, *, is_squared: bool) -> RealParts:
    """Both parts of complex measurements count in the squared loss. Other losses need real ones."""
    if is_squared and not parts.is_real:
        return parts.splitting(True)
    if not (parts.is_real or parts.is_hermitian):
        raise ValueError('These measurements are complex numbers, so loss must be "squared".')
    real_within_rounding(observed, "observed", "these measurements are real")
    return parts


def for_constraints(parts: RealParts, rhs: Array, inequalities: Array, *, symmetric: bool) -> RealParts:
    """Each constraint whose measurement can be complex becomes two."""
    real = parts.hermitian if symmetric and not parts.is_real else np.full(parts.size, parts.is_real)
    for k in np.flatnonzero(inequalities & ~real)[:1]:
        raise ValueError(f"inequalities marks constraint {k}, whose measurement is complex and has no order.")
    real_within_rounding(np.where(real, rhs, np.abs(rhs)), "rhs", "that measurement is real")
    return parts.splitting(~real)
