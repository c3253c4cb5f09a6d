"""Users' counts and expectation values, checked and put in arrays."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from numbers import Complex
from typing import Any

import numpy as np
import scipy.sparse

from ..._checks import SMALLEST, Array
from ..._data._errors import ObservationError
from ..._memory import require_memory
from ..._objects import native
from ._misfits import Counts, LeastSquares
from ._paulis import LETTERS, MOST_QUBITS, masks_of, numbers
from ._tables import by_pauli_string, count_lines

_BYTES_PER_PAULI = 160  # tables, gradients and the slack, at the peak of a solve
_LARGEST_EXPECTATION = 2.0  # noise and mitigation take a value a little beyond 1, but not this far


def require_room(qubits: int) -> None:
    if qubits > MOST_QUBITS:
        size = _BYTES_PER_PAULI * 4 ** min(qubits, 30) / 1e9
        raise ValueError(
            f"The data are of {qubits:,} qubits, which would need at least {size:,.0f} GB, and tomography"
            f" takes at most {MOST_QUBITS}. Fit a subsystem, by summing the counts over the other qubits."
        )
    require_memory(_BYTES_PER_PAULI * 4**qubits, f"A state of {qubits} qubits")


def as_counts(counts: Any) -> Counts:
    """From {basis: {outcome: count}}, or a table."""
    if hasattr(counts := native(counts), "iloc"):
        bases, outcomes, numbers_seen = count_lines(counts)
        position = {basis: k for k, basis in enumerate(dict.fromkeys(bases))}
        return listed_counts(
            list(position), np.array([position[basis] for basis in bases]), outcomes, numbers_seen
        )
    if not isinstance(counts, Mapping):
        raise TypeError(
            f"counts must be a dict of {{basis: {{outcome: count}}}} or a table, not {type(counts).__name__}."
        )
    for basis, seen in counts.items():
        if not hasattr(seen, "items"):
            raise TypeError(
                f"counts[{basis!r}] must be a dict of {{outcome: count}}, not {type(seen).__name__}. "
                "Pass expectation values as expectations=."
            )
    bases = list(counts)
    _letters(bases, "basis", "XYZ")  # too many qubits are refused before the outcomes are read
    rows = np.repeat(np.arange(len(bases)), [len(seen) for seen in counts.values()])
    outcomes = list(itertools.chain.from_iterable(seen.keys() for seen in counts.values()))
    values = [
        count for seen in counts.values() for count in (seen.values() if isinstance(seen, Mapping) else seen)
    ]
    return listed_counts(bases, rows, outcomes, values)


def listed_counts(bases: Sequence[Any], rows: Array, outcomes: Sequence[Any], values: Any) -> Counts:
    """Basis bases[rows[k]] saw outcomes[k] values[k] times. Repeats add up."""
    try:
        letters = _letters(bases, "basis", "XYZ")
    except ObservationError as error:
        raise ObservationError(
            error.cause, error.advice, (int(np.argmax(rows == error.positions[0])),)
        ) from None
    qubits = letters.shape[1]

    def called(k: int) -> str:
        return f"outcome {outcomes[k]!r} of basis {bases[rows[k]]!r}"

    bits = _symbols(
        outcomes, "01", qubits, called, "Outcomes are text, such as '01', with their leading zeros."
    )
    counts = _finite(values, lambda k: f"The count of {called(k)}")
    if (counts < 0).any():
        k = int(np.argmax(counts < 0))
        raise ObservationError(f"the count of {called(k)} is negative ({counts[k]:g})", "", (k,))
    return gathered(letters, rows, numbers(bits), counts)


def gathered(letters: Array, rows: Array, outcomes: Array, counts: Array) -> Counts:
    """In one order whatever the input's, with repeats summed, and zeros and unused bases left out."""
    seen, side = counts > 0, 2 ** letters.shape[1]
    if not seen.any():
        raise ValueError("There are no counts above 0.")
    masks = masks_of(letters)
    keys, rows = np.unique((masks[:, 0] * side + masks[:, 1])[rows[seen]], return_inverse=True)
    table = scipy.sparse.csr_array((counts[seen], (rows, outcomes[seen])), shape=(len(keys), side))
    starts, columns = table.indptr.astype(np.int64), table.indices.astype(np.int32)
    return Counts(letters.shape[1], np.column_stack(np.divmod(keys, side)), starts, columns, table.data)


def as_least_squares(expectations: Any, sigma: Any) -> LeastSquares:
    """From {string: value}, with one sigma for all or {string: sigma}. Either may be a Series or a table."""
    expectations, sigma = native(expectations), native(sigma)
    if not isinstance(expectations, Mapping) and not hasattr(expectations, "iloc"):
        raise TypeError(
            f"expectations must be {{string: value}} or a Series, not {type(expectations).__name__}."
        )
    items = (
        list(expectations.items())
        if isinstance(expectations, Mapping)
        else by_pauli_string(expectations, "expectation")
    )
    strings = [string for string, _ in items]
    if hasattr(sigma, "iloc"):
        sigma = dict(by_pauli_string(sigma, "sigma"))
    if isinstance(sigma, Mapping):
        if absent := [string for string in strings if string not in sigma]:
            raise ValueError(f"sigma has no value for {absent[0]!r}.")
        errors = [sigma[string] for string in strings]
    else:
        errors = [1.0 if sigma is None else sigma] * len(strings)
    return listed_least_squares(strings, [value for _, value in items], errors)


def listed_least_squares(strings: Sequence[Any], values: Any, errors: Any) -> LeastSquares:
    letters = _letters(strings, "Pauli string", "IXYZ")
    observed = _finite(values, lambda k: f"The expectation of {strings[k]!r}")
    sigmas = _finite(errors, lambda k: f"The sigma of {strings[k]!r}")
    masks, used = masks_of(letters), letters.any(axis=1)
    repeated = np.ones(len(masks), bool)
    repeated[np.unique(masks, axis=0, return_index=True)[1]] = False
    faults = {
        "is given twice. Average its values first": repeated,
        "has the value {value:g}, but an expectation lies from -1 to 1": abs(observed) > _LARGEST_EXPECTATION,
        "has the value {value:g}, but a state's trace is 1": ~used & (abs(observed - 1) > 1e-6),
        f"has a sigma of {{sigma:g}}, which must be at least {SMALLEST:g}": used & (sigmas < SMALLEST),
    }
    for fault, where in faults.items():
        if where.any():
            k = int(np.argmax(where))
            complaint = fault.format(value=observed[k], sigma=sigmas[k])
            raise ObservationError(f"{strings[k]!r} {complaint}", "", (k,))
    if not used.any():
        raise ValueError("The only expectation value given is the identity's, which is always 1.")
    return LeastSquares(letters.shape[1], masks[used], observed[used], sigmas[used] ** -2.0)


def _letters(strings: Sequence[Any], what: str, allowed: str) -> Array:
    """Each string's positions in LETTERS."""
    if not strings:
        raise ValueError(f"There is no {what} in the data.")
    qubits = max(1, len(str(strings[0]).replace(" ", "")))
    if set(str(strings[0]).upper()) <= set(LETTERS + " "):
        require_room(qubits)
    advice = f"Each has one of the letters {', '.join(allowed)} for each qubit."
    symbols = _symbols(strings, allowed, qubits, lambda k: f"{what} {strings[k]!r}", advice)
    return np.array([LETTERS.index(letter) for letter in allowed], np.int8)[symbols]


def _symbols(
    texts: Sequence[Any], allowed: str, length: int, called: Callable[[int], str], advice: str
) -> Array:
    """The position in `allowed` of each character of each text, whatever the case and spacing."""
    try:
        joined = ("\n".join(texts) + "\n" * bool(texts)).replace(" ", "").encode("ascii", "replace").upper()
    except TypeError:
        k = next(k for k, text in enumerate(texts) if not isinstance(text, str))
        raise TypeError(f"The {called(k)} is of type {type(texts[k]).__name__}. {advice}") from None
    positions = np.full(256, -1, np.int8)
    positions[list(allowed.encode())] = range(len(allowed))
    if len(joined) == len(texts) * (length + 1):
        symbols = positions[np.frombuffer(joined, np.uint8).reshape(-1, length + 1)[:, :length]]
        if (symbols >= 0).all():
            return symbols
    for k, text in enumerate(texts):
        if unknown := [letter for letter in text if letter not in f"{allowed}{allowed.lower()} "]:
            raise ObservationError(f"the {called(k)} has the unknown character {unknown[0]!r}", advice, (k,))
        if (found := len(text.replace(" ", ""))) != length:
            break
    raise ObservationError(
        f"the {called(k)} has length {found}, but the number of qubits is {length}", advice, (k,)
    )


def _finite(values: Any, called: Callable[[int], str]) -> Array:
    if not isinstance(values, np.ndarray) and not set(map(type, values)) <= {int, float}:
        # An expectation that was computed as a complex number keeps a rounding error as its imaginary part.
        for k, value in enumerate(values):
            if not (isinstance(value, Complex) and abs(complex(value).imag) < 1e-9):
                raise TypeError(f"{called(k)} must be a real number, not {value!r}.")
        values = np.real(values)
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        k = int(np.argmin(np.isfinite(array)))
        raise ObservationError(f"{called(k)} is {array[k]}, but it must be finite", "", (k,))
    return array
