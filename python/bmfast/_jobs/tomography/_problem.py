"""Minimise a misfit over states: complex PSD matrices of trace 1."""

from functools import partial

import numpy as np

from ..._certificate._search import orthonormal
from ..._checks import Array
from ..._program import PSD, Program, UnitTrace
from ..._program._factors import FLOOR_SHARE, gaussian
from ._misfits import Misfit
from ._paulis import PauliSum

# A rough start is enough, since the loop adds any direction that it lacks.
_WIDEST_START, _POWER_STEPS = 64, 6
_NEGLIGIBLE = 1e-9  # an eigenvalue of the start
_JITTER = 1e-3  # of each column


def state_program(f: Misfit) -> Program:
    state = PSD(f.shape[0], manifold=UnitTrace(), dtype=np.complex128)
    return Program(f, state, floor=FLOOR_SHARE * f.reference, origin=partial(_first_state, f))


def _first_state(f: Misfit) -> Array:
    """The state nearest to the linear estimate, within the span of its leading eigenvectors."""
    size = f.shape[0]
    estimate, rng = PauliSum(f.estimate() / size), np.random.default_rng(0)
    basis = np.eye(size, min(size, _WIDEST_START), dtype=complex)
    if size > _WIDEST_START:
        basis = gaussian(rng, basis.shape, basis)
        for _ in range(_POWER_STEPS):
            basis = orthonormal(estimate.times(basis) + estimate.spread * basis, basis[:, :0])
    values, vectors = np.linalg.eigh(basis.conj().T @ estimate.times(basis))
    falling = values[::-1]
    values -= ((np.cumsum(falling) - 1) / np.arange(1, len(values) + 1)).max()  # onto the simplex
    kept = values > _NEGLIGIBLE
    W = basis @ vectors[:, kept] * np.sqrt(values[kept])
    # A symmetric start can give an observed outcome no probability at all, even after it is truncated.
    return UnitTrace().retract(W + _JITTER * gaussian(rng, W.shape, W) * np.sqrt(values[kept] / size))
