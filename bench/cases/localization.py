"""Localisation

The points are the 602 atoms of ubiquitin (PDB 1UBQ, by Vijay-Kumar, Bugg and Cook). The data are the
distances under 6 Å, either exact or with 5% of Gaussian noise. The error is the root mean square deviation
(RMSD) from the true positions, after the best rotation or reflection.

The lifted convex program is also solved to a relative gap of 1e-4, on the first 100 atoms with noise. The
peer is cvxpy with SCS. It runs at the loosest of the tolerances 1e-3, 1e-4 and so on that brings its
objective within 1e-4 of the proven optimum. bmfast's time includes making a first layout and refining the
positions, which the peer does not do.
"""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree

import bmfast as bm

from ..harness import Timing, Trial

PEERS = ["cvxpy"]
JOB = "Localisation"
ORDER = 56
THREADS = ("one",)
_LIMIT = 30  # seconds for the peer


def _atoms(trial: Trial) -> np.ndarray:
    if trial.size(False, tiny=True):
        return 6 * np.random.default_rng(0).random((15, 3))
    lines = trial.data("coordinates/1ubq.pdb").read_text().splitlines()
    return np.array([line[30:54].split() for line in lines if line.startswith("ATOM")], float)


def _measured(atoms: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    pairs = KDTree(atoms).query_pairs(6, output_type="ndarray")
    distances = np.linalg.norm(atoms[pairs[:, 0]] - atoms[pairs[:, 1]], axis=1)
    return pairs, distances * (1 + noise * np.random.default_rng(0).standard_normal(len(pairs)))


def _rmsd(found: np.ndarray, atoms: np.ndarray) -> float:
    truth = atoms - atoms.mean(axis=0)
    return float(np.linalg.norm(found @ orthogonal_procrustes(found, truth)[0] - truth)) / len(truth) ** 0.5


def _lifted(cp: Any, pairs: np.ndarray, distances: np.ndarray, eps: float) -> float:
    size, (i, j) = pairs.max() + 1, pairs.T
    places = np.tile(np.arange(len(pairs)), 3), np.concatenate([i * size + i, j * size + j, i * size + j])
    squares = scipy.sparse.csr_array((np.repeat([1.0, 1.0, -2.0], len(pairs)), places))
    X = cp.Variable((size, size), PSD=True)
    objective = cp.sum_squares(squares @ cp.vec(X, order="C") - distances**2) / 2
    return cp.Problem(cp.Minimize(objective), [cp.sum(X) == 0]).solve("SCS", eps=eps, time_limit_secs=_LIMIT)


def run(trial: Trial) -> None:
    with trial.part("Ubiquitin"):
        atoms = _atoms(trial)
        for work, noise, most in [("Ubiquitin, exact", 0.0, 0.01), ("Ubiquitin, 5% noise", 0.05, 0.35)]:
            ours = trial.time(partial(bm.localize, *_measured(atoms, noise), dim=3), repeats=3)
            trial.figure(work, "seconds", ours.seconds)
            trial.figure(work, "RMSD, Å", _rmsd(ours.value.positions, atoms), at_most=most)
    with trial.part("The lifted program, against cvxpy"):
        cp, data = trial.peer("cvxpy"), _measured(_atoms(trial)[:100], 0.05)
        ours = trial.time(partial(bm.localize, *data, dim=3, certify=True), repeats=3)
        for eps in (1e-3, 1e-4, 1e-5, 1e-6):
            theirs = trial.time(partial(_lifted, cp, *data, eps), repeats=3)
            if (error := abs(theirs.value / ours.value.objective - 1)) <= 1e-4:
                break
            if theirs.seconds >= _LIMIT:
                theirs = Timing(theirs.seconds, more_than=True)
                break
        note = f"{ours.value.status}; SCS at eps {eps:g}, whose objective differs by {error:.1g}"
        trial.compare("The lifted program, 100 atoms", ours, "cvxpy and SCS", theirs, note=note)
