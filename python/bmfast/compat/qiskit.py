"""A fitter for qiskit-experiments' `StateTomography` and `MitigatedStateTomography`."""

import functools
import itertools
import time
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from .._checks import Array
from .._engine import Settings, SolveOptions
from .._jobs.tomography._inputs import gathered, require_room
from .._jobs.tomography._misfits import Likelihood
from .._jobs.tomography._paulis import LETTERS, MATRICES
from .._jobs.tomography._tomography import fit_state

__all__ = ["fitter"]

_SETTINGS = np.array([LETTERS.index(letter) for letter in "ZXY"])  # in the order of Qiskit's indices
_REPORTED = ("certified", "gap", "objective", "lower_bound", "rank", "reduced_chi_squared")


def fitter(
    outcome_data: Array,
    shot_data: Array,
    measurement_data: Array,
    preparation_data: Array,
    measurement_basis: Any = None,
    measurement_qubits: Sequence[int] | None = None,
    conditional_measurement_indices: Sequence[int] | None = None,
    preparation_basis: Any = None,
    preparation_qubits: Sequence[int] | None = None,
    conditional_preparation_indices: Sequence[int] | None = None,
    **options: Unpack[SolveOptions],
) -> tuple[Array | list[Array], dict[str, Any]]:
    """The certified maximum-likelihood state. Use it as ``experiment.analysis.set_options(fitter=fitter)``.

    qiskit-experiments supplies the arguments. Its `fitter_options` may hold those of `bmfast.solve`.
    The detectors are read from the measurement basis, so readout mitigation is part of the likelihood.

    Returns
    -------
    state : ndarray, or one for each outcome of a condition
    metadata : dict
        It becomes the result's "fitter_metadata", and has `certified`, `gap`, `objective`, `lower_bound`,
        `rank` and `reduced_chi_squared`. With conditions, each is a list: None for an outcome never seen.

    Examples
    --------
    >>> import numpy as np
    >>> from bmfast.compat.qiskit import fitter
    >>> counts = np.array([[[90, 10], [50, 50], [50, 50]]])  # in Z, X and Y
    >>> state, metadata = fitter(counts, [100] * 3, [[0], [1], [2]], [[], [], []])
    >>> state.diagonal().real.round(3), metadata["certified"]
    (array([0.9, 0.1]), True)
    """
    started, settings = time.perf_counter(), Settings.of(options)
    indices = np.asarray(measurement_data, dtype=int)
    if np.size(preparation_data):
        raise _refusal("bmfast fits states, not processes. Choose another fitter for process tomography.")
    qubits = tuple(range(indices.shape[1]) if measurement_qubits is None else measurement_qubits)
    given = list(conditional_measurement_indices or ())
    fitted = [
        k for k in reversed(range(len(qubits))) if k not in given
    ]  # Qiskit's first qubit is the last bit
    if not fitted:
        raise _refusal("Every qubit is a condition, so there is no state to fit.")
    try:
        require_room(len(fitted))
    except (ValueError, MemoryError) as error:
        raise _refusal(str(error)) from None
    if np.shape(outcome_data)[-1] != 2 ** len(qubits) or indices.max() > 2:
        raise _refusal("bmfast takes at most three settings of each qubit, each with two outcomes.")
    mixing = None if measurement_basis is None else _mixing(measurement_basis, qubits)[fitted]
    if mixing is not None and np.allclose(mixing, np.eye(4), rtol=0, atol=1e-14):
        mixing = None

    metadata: dict[str, Any] = {"fitter": "bmfast", "input_dims": (1,), "output_dims": (2,) * len(fitted)}
    side, states, fits, conditions = 2 ** len(fitted), [], [], []
    bits = np.reshape(outcome_data, (-1, len(indices), *(2,) * len(qubits)))
    axes = [len(qubits) + 1 - k for k in [*reversed(given), *fitted]]
    split = bits.transpose(0, 1, *axes).reshape(len(bits), len(indices), -1, side)
    for clbits, setting, outcome in itertools.product(
        range(len(split)), np.unique(indices[:, given], axis=0).tolist(), range(split.shape[2])
    ):
        chosen = (indices[:, given] == setting).all(axis=1)
        counts = split[clbits, chosen, outcome].astype(float)
        rows, outcomes = np.nonzero(counts)
        fit = None
        if len(rows):
            data = gathered(_SETTINGS[indices[chosen][:, fitted]], rows, outcomes, counts[rows, outcomes])
            fit = fit_state(Likelihood(data, mixing), settings)
        # Qiskit reads a condition's probability from the trace.
        share = counts.sum() / split[:, chosen].sum()
        states.append(share * fit.density_matrix() if fit else np.zeros((side, side), complex))
        fits.append(fit)
        conditions.append((clbits, tuple(setting), outcome))

    each_clbits, each_setting, each_outcome = map(list, zip(*conditions, strict=True))
    if len(split) > 1:
        metadata["conditional_circuit_outcome"] = each_clbits
    if given:
        metadata |= {
            "conditional_measurement_index": each_setting,
            "conditional_measurement_outcome": each_outcome,
        }
    for name in _REPORTED:
        figures = [fit and getattr(fit, name) for fit in fits]
        metadata[name] = figures if len(fits) > 1 else figures[0]
    metadata["fitter_time"] = time.perf_counter() - started
    return states if len(states) > 1 else states[0], metadata


def _mixing(basis: Any, qubits: tuple[int, ...]) -> Array:
    """For each qubit and setting, the difference of the two effects as a sum of Pauli matrices."""
    settings = min(3, *basis.index_shape(qubits))
    effects = np.array(
        [
            [[basis.matrix([index], bit, [qubit]) for bit in (0, 1)] for index in range(settings)]
            for qubit in qubits
        ]
    )
    separate = effects.shape[-1] == 2 and np.allclose(effects.sum(axis=2), np.eye(2), rtol=0, atol=1e-9)
    for index, bit in itertools.product(range(settings), (0, 1)):
        joint = basis.matrix([index] * len(qubits), bit * (2 ** len(qubits) - 1), qubits)
        separate = (
            separate and np.abs(joint - functools.reduce(np.kron, effects[::-1, index, bit])).max() < 1e-9
        )
    if not separate:
        raise _refusal("bmfast needs a two-outcome detector for each qubit. Use a local readout mitigator.")
    mixing = np.tile(np.eye(4), (len(qubits), 1, 1))
    differences = effects[:, :, 0] - effects[:, :, 1]
    mixing[:, _SETTINGS[:settings]] = np.einsum("qsij,pji->qsp", differences, MATRICES).real / 2
    return mixing


def _refusal(message: str) -> Exception:
    from qiskit_experiments.exceptions import AnalysisError

    return AnalysisError(message)
