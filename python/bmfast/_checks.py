"""Checks of users' numbers and arrays, with errors that name the argument and the place."""

import math
import numbers
import reprlib
from typing import Any

import numpy as np

from ._objects import native

Array = np.ndarray[Any, Any]

_LONGEST_SIDE = 2**31 - 1  # the kernels index rows and columns with 32 bits
# The sizes of data that a job takes. Even their fourth powers stay inside float64's range.
LARGEST, SMALLEST = 1e60, 1e-60


def place(mask: Array) -> str:
    """The index of the first true entry, as a user would write it."""
    return str([int(k) for k in np.unravel_index(np.argmax(mask), mask.shape)])


def holds_complex(*arguments: Any) -> bool:
    """Whether any of these arrays, sparse matrices or lists of numbers has a complex type."""
    return any(np.iscomplexobj(native(each)) for each in arguments)


def advice_on(dtype: Any) -> str:
    """What to add to a job's refusal of data of this type."""
    way_out = " This job is for real data. For a complex matrix, pass an Objective's problem to bmfast.solve."
    return way_out if getattr(dtype, "kind", "") == "c" else ""


def real_array(values: Any, name: str, *, finite: bool = True, dtype: Any = np.float64) -> Array:
    """`values` as a C-contiguous array, copied only if need be. Complex ones need a complex `dtype`."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name}{place(np.ma.getmaskarray(values))} is masked, but a number is needed.")
    array = np.asarray(native(values))
    if array.dtype.kind not in "biuf" + np.dtype(dtype).kind:
        wanted = "real or complex" if np.dtype(dtype).kind == "c" else "real"
        raise TypeError(f"{name} must hold {wanted} numbers, not {array.dtype}.")
    array = np.require(array, dtype, ["C", "A"])
    if finite and not np.isfinite(array).all():
        bad = ~np.isfinite(array)
        raise ValueError(f"{name}{place(bad)} is {array[bad][0]}, but it must be finite.")
    return array


def real_matrix(
    values: Any, name: str, rows: int, cols: int | None = None, *, dtype: Any = np.float64
) -> Array:
    """A factor or a block with `rows` rows. A vector counts as one column."""
    array = real_array(values, name, finite=False, dtype=dtype)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or len(array) != rows or cols not in (None, array.shape[1]):
        wanted = f"({rows}, {'rank' if cols is None else cols})"
        raise ValueError(f"{name} must have shape {wanted}, not {np.shape(values)}.")
    return array


def refuse_tiny(largest: float, noun: str = "value") -> None:
    """Raise for data whose greatest magnitude is not 0, but too small to work with."""
    if 0 < largest < SMALLEST:
        raise ValueError(f"The largest {noun} is {largest:g}, which is below {SMALLEST:g}. Rescale the data.")


def matrix_shape(shape: Any) -> tuple[int, int]:
    """A matrix's shape, as two positive integers."""
    if np.shape(shape) != (2,) or not all(isinstance(side, numbers.Integral) for side in shape):
        raise ValueError(f"shape must be two whole numbers, not {reprlib.repr(shape)}.")
    if not all(1 <= side <= _LONGEST_SIDE for side in shape):
        raise ValueError(f"Each side of the shape must be from 1 to {_LONGEST_SIDE:,}, not {tuple(shape)}.")
    return int(shape[0]), int(shape[1])


def non_negative(value: Any, name: str, *, zero: bool = True) -> float:
    """A finite number that is at least 0, or above it if `zero` is false."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {reprlib.repr(value)}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise ValueError(f"{name} must be finite and {'at least' if zero else 'above'} 0, not {value}.")
    return number


def positive(value: Any, name: str) -> float:
    """A finite number above 0."""
    return non_negative(value, name, zero=False)


def number_or_auto(value: Any, name: str, *, zero: bool = True) -> float | None:
    """As `non_negative`, or None for "auto"."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f'{name} must be a number or "auto", not {reprlib.repr(value)}.')
    return None if isinstance(value, str) else non_negative(value, name, zero=zero)


def one_of(value: Any, name: str, *choices: Any) -> None:
    """Raise unless the value is among the choices."""
    if np.ndim(value) or value not in choices:
        *others, last = (f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {reprlib.repr(value)}.")


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """An integer that is at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def is_built_in(value: Any) -> bool:
    """Whether its class is the package's own, and so its derivatives need no checking."""
    return type(value).__module__.startswith("bmfast.")


def require_instance(value: Any, kind: Any, name: str, described: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {described}, not {type(value).__name__}.")
