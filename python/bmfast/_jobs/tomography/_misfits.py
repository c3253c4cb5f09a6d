"""How badly a state explains the data: by the likelihood of counts, or by squared errors of expectations."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._checks import Array
from ..._native import kernels, thread_count
from ..._program import Evaluation, Facts, Function
from ._paulis import PauliSum, mixed, table_of


@dataclass(frozen=True)
class Counts:
    """Basis b has masks[b], and saw outcomes[k] counts[k] > 0 times, for k in starts[b] : starts[b + 1]."""

    qubits: int
    masks: Array
    starts: Array
    outcomes: Array
    counts: Array

    @cached_property
    def shots(self) -> Array:
        """The number of shots of each basis."""
        return np.add.reduceat(self.counts, self.starts[:-1])

    @cached_property
    def frequencies(self) -> Array:
        return self.counts / np.repeat(self.shots, np.diff(self.starts))

    def probabilities(self, table: Array) -> Array:
        out = np.empty(len(self.outcomes))
        kernels.pauli.probabilities(self.masks, self.starts, self.outcomes, table, out, thread_count())
        return out

    def spread(self, values: Array) -> Array:
        """The transpose of `probabilities`."""
        table = np.empty((2**self.qubits,) * 2)
        kernels.pauli.spread(self.masks, self.starts, self.outcomes, values, table, thread_count())
        return table

    def coverage(self, weights: Array) -> Array:
        """For each Pauli string, the sum of the weights of the bases that measure it."""
        first = np.arange(len(weights) + 1, dtype=np.int64)
        zeros = Counts(self.qubits, self.masks, first, np.zeros(len(weights), np.int32), weights)
        return zeros.spread(weights * 2.0**self.qubits)

    def means(self) -> tuple[Array, Array]:
        """Each Pauli string's mean over the shots that measure it, or 0, and the number of those shots."""
        sums, shots = self.spread(self.counts * 2.0**self.qubits), self.coverage(self.shots)
        return np.divide(sums, shots, out=sums, where=shots > 0), shots


class Misfit(Function):
    """A convex function of a state, through measurements x that are linear in its table."""

    facts = Facts(convex=True, infimum=0.0)
    observed: Array  # the x of a perfect fit
    gain: float  # roughly the curvature along a matrix of unit norm
    reference: float  # the size of a poor fit's value

    def __init__(self, qubits: int) -> None:
        self.qubits, self.shape = qubits, (2**qubits, 2**qubits)

    def at(self, U: Array, V: Array) -> Fitted:
        return Fitted(self, U, V)

    @abstractmethod
    def measure(self, table: Array) -> Array: ...

    @abstractmethod
    def spread(self, z: Array) -> Array:
        """The transpose of `measure`."""

    @abstractmethod
    def value(self, x: Array) -> float: ...

    @abstractmethod
    def first(self, x: Array) -> Array:
        """The derivatives in x."""

    @abstractmethod
    def second(self, x: Array) -> Array: ...

    @abstractmethod
    def most_descent(self, slope: float) -> float:
        """How far the value can fall on the way to another state, if it starts to fall at this rate."""

    @abstractmethod
    def estimate(self) -> Array:
        """The table that the data suggest by themselves. It need not be a state's."""


class Likelihood(Misfit):
    """The negative log-likelihood of one shot, less that of the observed frequencies themselves.

    Row a of mixing[k] is what qubit k's detector really measures for letter a, as a sum of the four letters.
    """

    gain = 1.0

    def __init__(self, data: Counts, mixing: Array | None = None) -> None:
        super().__init__(data.qubits)
        self.data, self.mixing, self.observed = data, mixing, data.frequencies
        self.shares = data.counts / data.counts.sum()
        self.reference = data.qubits * math.log(2)  # the negative log-likelihood of I / 2^n

    def measure(self, table: Array) -> Array:
        return self.data.probabilities(table if self.mixing is None else mixed(table, self.mixing))

    def spread(self, z: Array) -> Array:
        table = self.data.spread(z)
        return table if self.mixing is None else mixed(table, self.mixing.swapaxes(1, 2))

    def value(self, x: Array) -> float:
        return float(self.shares @ np.log(self.observed / x)) if x.min() > 0 else math.inf

    def first(self, x: Array) -> Array:
        return -self.shares / x

    def second(self, x: Array) -> Array:
        return self.shares / x**2

    def most_descent(self, slope: float) -> float:
        return math.log1p(slope)  # Jensen: the mean of log(y / x) is at most the log of the mean of y / x

    def estimate(self) -> Array:
        means = self.data.means()[0]
        return means if self.mixing is None else mixed(means, np.linalg.pinv(self.mixing, 1e-2))


class LeastSquares(Misfit):
    """Half the weighted sum of squared errors in the expectation values of distinct Pauli strings."""

    facts = Facts(convex=True, quadratic=True, infimum=0.0)

    def __init__(self, qubits: int, masks: Array, observed: Array, weights: Array) -> None:
        super().__init__(qubits)
        self.places, self.observed, self.weights = tuple(masks.T), observed, weights
        self.gain = float(weights.sum()) / 2**qubits
        self.reference = max(self.value(np.zeros(len(observed))), float(weights.min()) / 2)

    def measure(self, table: Array) -> Array:
        return table[self.places]

    def spread(self, z: Array) -> Array:
        table = np.zeros(self.shape)
        table[self.places] = z
        return table

    def value(self, x: Array) -> float:
        return float(self.weights @ (x - self.observed) ** 2) / 2

    def first(self, x: Array) -> Array:
        return self.weights * (x - self.observed)

    def second(self, x: Array) -> Array:
        return self.weights

    def most_descent(self, slope: float) -> float:
        return slope

    def estimate(self) -> Array:
        table = self.spread(self.observed * (4**self.qubits - 1) / len(self.observed))
        table[0, 0] = 1
        return table


class Fitted(Evaluation):
    """A misfit at the Hermitian matrix U V*."""

    function: Misfit

    def __init__(self, function: Misfit, U: Array, V: Array) -> None:
        self.function, self.U, self.V = function, U, V
        self.x = function.measure(table_of(U, V))
        self.value = function.value(self.x)

    @cached_property
    def _gradient(self) -> tuple[PauliSum, float]:
        z = self.function.first(self.x)
        return PauliSum(self.function.spread(z)), float(z @ self.x)

    def gradient_matrix(self) -> PauliSum:
        return self._gradient[0]

    @property
    def cancelled(self) -> float:
        """|<G, U V*>|."""
        return abs(self._gradient[1])

    def diagonal(self) -> tuple[Array, Array]:
        return (np.broadcast_to(self.function.gain * np.linalg.norm(self.U, axis=0) ** 2, self.U.shape),) * 2

    def slack_diagonal(self, lam: float) -> float:
        return self.gradient_matrix().spread / 2

    def dual_value(self, lowest: float) -> float:
        """Every state has trace 1, so the way to any of them starts no more steeply than `lowest`."""
        return self.value - self.function.most_descent(-lowest)

    def hessian_matrix(self, L: Array, R: Array) -> PauliSum:
        f = self.function
        return PauliSum(f.spread(f.second(self.x) * f.measure(table_of(L, R))))

    def curvature(self, L: Array, R: Array) -> float:
        return float(self.function.second(self.x) @ self.function.measure(table_of(L, R)) ** 2)
