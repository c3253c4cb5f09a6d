"""The result of `tomography`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import Array
from ..._engine import Solution
from ..._plot._tomography import draw

_TYPING_ERROR = 1e-3  # of a state's norm or trace, as when 0.707 stands for the root of a half


@dataclass(kw_only=True, eq=False, repr=False)
class Tomography(Solution):
    """A quantum state U U*, of trace 1. Its eigenvalues are `singular_values`.

    Attributes
    ----------
    measured : int
        The number of bases, or of expectation values.
    shots : float or None
        The sum of the counts.
    negative_log_likelihood : float or None
        The negative log-likelihood of the counts, in nats per shot. `objective` is this minus the value that
        the observed frequencies themselves would give.
    chi_squared : float
        Pearson's statistic for counts, or the sum of (error / sigma)^2 for expectations. It is NaN where
        the noise is unknown: for counts that are not whole numbers, and for expectations without `sigma`.
    degrees_of_freedom : int
        The number of independent values in the data, minus the number of parameters of a state of this rank.
    """

    measured: int
    shots: float | None
    negative_log_likelihood: float | None
    chi_squared: float
    degrees_of_freedom: int

    @property
    def qubits(self) -> int:
        return len(self.U).bit_length() - 1

    @property
    def purity(self) -> float:
        """tr(rho^2): 1 for a pure state."""
        return float(self.singular_values @ self.singular_values)

    @property
    def reduced_chi_squared(self) -> float:
        """The goodness of fit: about 1 or less if noise explains the misfit, NaN if it is unknown."""
        return self.chi_squared / self.degrees_of_freedom if self.degrees_of_freedom > 0 else math.nan

    def density_matrix(self) -> Array:
        """The state, with the leftmost qubit as the most significant bit of a row's number."""
        rho = self.U @ self.U.conj().T
        return (rho + rho.conj().T) / 2

    def fidelity(self, state: Any) -> float:
        """The squared fidelity with another state: <psi| rho |psi> if that one is pure.

        Parameters
        ----------
        state : array or Tomography
            A vector of norm 1, a density matrix, or another fit.

        Examples
        --------
        >>> import bmfast as bm
        >>> fit = bm.tomography({"Z": {"0": 90, "1": 10}, "X": {"0": 50, "1": 50}, "Y": {"0": 50, "1": 50}})
        >>> round(fit.fidelity([1, 0]), 3)
        0.9
        """
        overlap = self.U.conj().T @ root_of(state, self.qubits)
        return min(1.0, float(np.linalg.norm(overlap, "nuc")) ** 2)

    def plot(self) -> Any:
        return draw(self)

    def summary(self) -> dict[str, Any]:
        common = {name: value for name, value in super().summary().items() if name not in ("shape", "lam")}
        own = {"qubits": self.qubits, "purity": self.purity, "reduced_chi_squared": self.reduced_chi_squared}
        return {**own, **common}


def root_of(state: Any, qubits: int) -> Array:
    """A factor of a user's state, which is checked to be one."""
    side = 2**qubits
    array = np.asarray(state.density_matrix() if isinstance(state, Tomography) else state, dtype=complex)
    if array.shape not in ((side,), (side, 1), (1, side), (side, side)):
        raise ValueError(
            f"A state of {qubits} qubits has shape ({side},) or ({side}, {side}), not {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError("The state must be finite.")
    root = array.reshape(side, -1)
    if array.shape == (side, side):
        values, vectors = np.linalg.eigh(array)
        if np.abs(array - array.conj().T).max() > _TYPING_ERROR or values[0] < -_TYPING_ERROR:
            raise ValueError("A density matrix must be Hermitian, with no negative eigenvalue.")
        root = vectors[:, values > 1e-14] * np.sqrt(values[values > 1e-14])
    trace = float(np.vdot(root, root).real)
    if abs(trace - 1) > 10 * _TYPING_ERROR:
        raise ValueError(f"The state's trace, or squared norm, is {trace:.4g}. Normalise it to 1.")
    return root / math.sqrt(trace)
