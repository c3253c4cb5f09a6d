import numpy as np
import pytest
import scipy.linalg

from pauli_reference import effect, pauli, random_state, words


def masks(string):
    return [int("".join("01"[letter in letters] for letter in string), 2) for letters in ("ZY", "XY")]


def table_of(kernels, K, threads):
    table = np.ascontiguousarray(K.real + K.imag)
    kernels.pauli.transform(table, False, threads)
    return table


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 9])
def test_the_table_holds_each_strings_trace(kernels, threads, qubits):
    rho, rng = random_state(qubits, 2), np.random.default_rng(0)
    table = table_of(kernels, rho, threads)
    strings = words("IXYZ", qubits) if qubits < 5 else map("".join, rng.choice(list("IXYZ"), (12, qubits)))
    for string in strings:
        assert table[tuple(masks(string))] == pytest.approx(np.vdot(pauli(string), rho).real, abs=1e-14)
    other = rng.normal(size=table.shape)
    pairing = np.vdot(other, table)
    kernels.pauli.transform(other, True, threads)
    assert np.vdot(other, rho.real + rho.imag) == pytest.approx(pairing)


@pytest.mark.parametrize("qubits", [1, 2, 3])
def test_probabilities_are_the_effects_traces(kernels, threads, qubits):
    rho, bases, side = random_state(qubits, 2), words("XYZ", qubits), 2**qubits
    listed = np.tile(np.arange(side, dtype=np.int32), len(bases))
    layout = np.array([masks(basis) for basis in bases], np.int32), np.arange(len(bases) + 1) * side, listed
    out = np.empty(len(listed))
    kernels.pauli.probabilities(*layout, table_of(kernels, rho, threads), out, threads)
    expected = [np.vdot(effect(basis, bits), rho).real for basis in bases for bits in words("01", qubits)]
    np.testing.assert_allclose(out, expected, atol=1e-15)


@pytest.mark.parametrize(("side", "count"), [(2, 1), (8, 6), (128, 403)])
def test_sparse_outcomes_and_the_transpose(kernels, threads, side, count):
    rng = np.random.default_rng(1)
    pairs, table = rng.integers(side, size=(count, 2), dtype=np.int32), rng.normal(size=(side, side))
    seen = rng.random((count, side)) < 0.6
    layout = pairs, np.r_[0, seen.sum(axis=1).cumsum()], np.nonzero(seen)[1].astype(np.int32)
    places = pairs[:, :1] & np.arange(side), pairs[:, 1:] & np.arange(side)
    hadamard = scipy.linalg.hadamard(side) / side
    out = np.empty(seen.sum())
    kernels.pauli.probabilities(*layout, table, out, threads)
    np.testing.assert_allclose(out, (table[places] @ hadamard)[seen], atol=1e-13)
    values, expected = seen * rng.normal(size=seen.shape), np.zeros_like(table)
    np.add.at(expected, places, values @ hadamard)
    kernels.pauli.spread(*layout, values[seen], table, threads)
    np.testing.assert_allclose(table, expected, atol=1e-12)


def test_bad_shapes_are_refused(kernels):
    with pytest.raises(ValueError, match="power of two"):
        kernels.pauli.transform(np.zeros((3, 3)), False, 1)
    layout = np.zeros((1, 2), np.int32), np.array([0, 5]), np.zeros(2, np.int32)
    with pytest.raises(ValueError, match="starts must rise"):
        kernels.pauli.probabilities(*layout, np.zeros((2, 2)), np.zeros(2), 1)
