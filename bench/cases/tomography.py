"""Quantum state tomography

The state is a random pure one with 5% of white noise, measured 1,000 times in every Pauli basis. Every fitter
gets the same arrays, as qiskit-experiments hands them over, and only the fitter is timed. bmfast finds the
certified maximum-likelihood state, and its fidelity to the true state may be at most 0.01 below a peer's.

The fastest peer is `linear_inversion`, Qiskit's default, which optimises nothing. Its answer is then made
positive, as Qiskit does. The other two minimise a least-squares misfit with cvxpy and SCS, at their defaults,
since a tolerance of 1e-3 saves them no time. The target is judged against the faster of those two.

The large state has rank 2, and is measured 1,000 times in each of 2,000 random bases. Its memory is the peak
of the whole process, the counts included, taken before any peer is loaded.
"""

import itertools
import resource
import sys
from dataclasses import replace
from functools import partial

import numpy as np

import bmfast as bm
from bmfast.compat.qiskit import fitter

from ..harness import Trial

PEERS = ["qiskit-experiments", "cvxpy"]
JOB = "Tomography"
ORDER = 55
_SHOTS = 1000
# Each setting's eigenvectors, conjugated, in the order of Qiskit's indices.
_TURNS = {
    "Z": np.eye(2),
    "X": np.array([[1, 1], [1, -1]]) / 2**0.5,
    "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5,
}


def _factor(qubits: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    W = rng.standard_normal((2**qubits, 2 * rank)).view(complex)
    return W / np.linalg.norm(W)


def _measure(W: np.ndarray, basis: str, noise: float, rng: np.random.Generator) -> np.ndarray:
    turned = W
    for k, letter in enumerate(basis):
        turned = _TURNS[letter] @ turned.reshape(2**k, 2, -1)
    probabilities = (np.abs(turned.reshape(W.shape)) ** 2).sum(axis=1)
    return rng.multinomial(_SHOTS, (1 - noise) * probabilities + noise / len(W))


def _bases(qubits: int) -> list[str]:
    return ["".join(letters) for letters in itertools.product(_TURNS, repeat=qubits)]


def _large(trial: Trial, rng: np.random.Generator) -> None:
    qubits, count = trial.size((10, 2000), tiny=(4, 40))
    W, names = _factor(qubits, 2, rng), [f"{k:0{qubits}b}" for k in range(2**qubits)]
    counts = {
        basis: dict(zip(names, _measure(W, basis, 0, rng).tolist(), strict=True))
        for basis in rng.choice(_bases(qubits), count, replace=False).tolist()
    }
    ours = trial.time(lambda: bm.tomography(counts), repeats=3, budget=13)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    work = f"{qubits} qubits, {count:,} bases"
    trial.figure(work, "seconds", ours.seconds, note=f"{ours.value.status}, at rank {ours.value.rank}")
    trial.figure(work, "peak memory, GB", peak / 1e9, at_most=2)
    trial.figure(work, "fidelity to the true state", ours.value.fidelity(W @ W.conj().T))


def _against_qiskit(trial: Trial, rng: np.random.Generator) -> None:
    qubits = trial.size(5, tiny=2)
    psi, bases = _factor(qubits, 1, rng), _bases(qubits)
    truth = 0.95 * psi @ psi.conj().T + 0.05 * np.eye(len(psi)) / len(psi)
    work = f"{qubits} qubits, every basis"
    with trial.part(f"{work}, against qiskit-experiments"):
        trial.peer("cvxpy")
        library = trial.peer("qiskit_experiments.library.tomography", "qiskit-experiments")
        information = trial.peer("qiskit.quantum_info", "qiskit")
        data = (
            np.array([[_measure(psi, basis, 0.05, rng) for basis in bases]]),
            np.full(len(bases), _SHOTS),
            np.array([["ZXY".index(letter) for letter in reversed(basis)] for basis in bases]),
            np.empty((len(bases), 0), int),
        )
        given = {
            "measurement_basis": library.basis.PauliMeasurementBasis(),
            "measurement_qubits": tuple(range(qubits)),
        }

        def fidelity(state: np.ndarray) -> float:
            return information.state_fidelity(np.reshape(state, truth.shape), truth, validate=False)

        ours = trial.time(partial(fitter, *data, **given), repeats=15)
        peers = {
            name: trial.time(partial(getattr(library.fitters, name), *data, **given), repeats=3, budget=15)
            for name in ("cvxpy_gaussian_lstsq", "cvxpy_linear_lstsq")
        }
        fastest = min(peers, key=lambda name: peers[name].seconds)
        inverted = trial.time(partial(library.fitters.linear_inversion, *data, **given), repeats=3)
        [repaired], _ = library.fitters.postprocess_fitter(*inverted.value, make_positive=True)
        peers["linear_inversion"] = replace(inverted, value=(repaired.data,))
        for name, theirs in peers.items():
            mine, other = fidelity(ours.value[0]), fidelity(theirs.value[0])
            trial.compare(
                work,
                ours,
                name,
                theirs,
                target=100 if name == fastest else None,
                holds=ours.value[1]["certified"] and mine > other - 0.01,
                note=f"fidelity {mine:.3f} against {other:.3f}",
            )


def run(trial: Trial) -> None:
    _large(trial, np.random.default_rng(0))
    _against_qiskit(trial, np.random.default_rng(1))
