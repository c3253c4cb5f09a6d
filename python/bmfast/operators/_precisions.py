"""Data that serves in both precisions: float32 for a user's own solver, and float64 for proofs."""

from typing import Any

import numpy as np

from .._checks import Array, real_array
from .._memory import require_memory
from .._native._pieces import copied, magnitude


def checked_precision(dtype: Any) -> type[np.floating]:
    """complex64 goes with float32, and complex128 with float64."""
    try:
        kind = np.empty(0, dtype).real.dtype.type
    except TypeError:
        kind = None
    if kind not in (np.float32, np.float64):
        raise ValueError(
            f"dtype must be numpy.float32 or numpy.float64, or their complex types, not {dtype!r}."
        )
    return kind


def lossless_type(values: Any) -> type[np.floating]:
    return np.float32 if np.asarray(values).dtype == np.float32 else np.float64


def lossless(values: Any, name: str, *, finite: bool = True) -> Array:
    """`real_array`, except that float32 stays as it is."""
    return real_array(values, name, finite=finite, dtype=lossless_type(values))


def lossless_complex(values: Any, name: str) -> Array:
    """The same for numbers that may be complex."""
    single = np.asarray(values).dtype in (np.float32, np.complex64)
    return real_array(values, name, dtype=np.complex64 if single else np.complex128)


class Precisions:
    """The user's array, and its copy in the other precision once that is asked for.

    The copy is always made from the user's own numbers, so float64 work never sees rounded data.
    """

    def __init__(self, array: Array, name: str) -> None:
        self.given, self._name = array, name
        self._other: Array | None = None

    def of(self, dtype: Any) -> Array:
        if self.given.dtype == dtype:
            return self.given
        if self._other is None:
            limits, largest = np.finfo(dtype), magnitude(self.given)
            if largest and not float(limits.tiny) <= largest <= float(limits.max):
                raise ValueError(
                    f"The largest number in {self._name} is {largest:g}, outside float32's range. Rescale it,"
                    " or use float64."
                )
            require_memory(self.given.size * limits.bits // 8, f"A {limits.dtype} copy of {self._name}")
            self._other = copied(self.given, dtype)
        return self._other
