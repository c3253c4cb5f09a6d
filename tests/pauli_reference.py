"""Pauli measurements the slow, obvious way, with Kronecker products."""

import functools
import itertools

import numpy as np

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


def words(letters, qubits):
    return ["".join(word) for word in itertools.product(letters, repeat=qubits)]


def pauli(string):
    return functools.reduce(np.kron, [PAULI[letter] for letter in string])


def effect(basis, outcome):
    halves = [
        (PAULI["I"] + (-1) ** int(bit) * PAULI[letter]) / 2
        for letter, bit in zip(basis, outcome, strict=True)
    ]
    return functools.reduce(np.kron, halves)


def random_state(qubits, rank, seed=0):
    W = np.random.default_rng(seed).normal(size=(2**qubits, 2 * rank)).view(complex)
    return W @ W.conj().T / np.vdot(W, W).real


def measure(rho, shots, bases=None, seed=0):
    """Counts, or the exact probabilities if `shots` is None."""
    qubits, rng, counts = len(rho).bit_length() - 1, np.random.default_rng(seed), {}
    outcomes = words("01", qubits)
    for basis in bases or words("XYZ", qubits):
        p = np.clip([np.vdot(effect(basis, outcome), rho).real for outcome in outcomes], 0, 1)
        seen = p if shots is None else rng.multinomial(shots, p / p.sum())
        counts[basis] = dict(zip(outcomes, seen.tolist(), strict=True))
    return counts
