"""Whether one state can explain the data at all."""

import dataclasses
import math

import numpy as np

from ..._checks import Array
from ..._warnings import warn
from ._misfits import Counts


def pearson(data: Counts, probabilities: Array) -> float:
    """The sum of (count - expected)^2 / expected over all outcomes, which needs only those that were seen.

    Unlike the deviance, it keeps its mean when most outcomes are never seen.
    """
    if not _whole(data):
        return math.nan
    return max(0.0, float(data.counts @ (data.frequencies / probabilities - 1)))


def free_parameters(side: int, rank: int) -> int:
    """The number of real parameters of a state of this rank."""
    return 2 * side * rank - rank**2 - 1


def warn_if_reversed(data: Counts) -> None:
    """Bases that share a Pauli string must agree on it. Warn if that takes reversing the outcomes."""
    side = 2**data.qubits
    mirror = np.arange(side, dtype=np.int32).reshape((2,) * data.qubits).T.ravel()
    given, shared = _disagreement(data)
    # Shot noise adds at most 1 for each repeated estimate. Frequencies do not tell their noise.
    noise = (
        shared + 6 * math.sqrt(2 * shared * side)
        if _whole(data)
        else 0.01 * shared * data.shots.mean() / side
    )
    if shared and given > noise:
        mirrored, _ = _disagreement(dataclasses.replace(data, outcomes=mirror[data.outcomes]))
        if mirrored < given / 1.5:
            warn(
                "The bit order looks mixed up: the bases agree with each other far better if every outcome "
                "is reversed. The k-th character of a basis and of its outcomes must belong to the same "
                "qubit."
            )


def _disagreement(data: Counts) -> tuple[float, int]:
    """The squared deviations of the bases' estimates from the pooled means, and their degrees of freedom."""
    means, shots = data.means()
    total = len(means) * float(data.counts @ data.frequencies)  # by Parseval's identity
    shared = len(data.masks) * (len(means) - 1) - (int(np.count_nonzero(shots)) - 1)
    return total - float(np.vdot(shots, means**2)), shared


def _whole(data: Counts) -> bool:
    return not (data.counts % 1).any()
