"""Phase retrieval and synchronisation

The peer is what users write in place of the convex program: SciPy's L-BFGS on one complex vector, with its
value and gradient in NumPy. It is told that the rank is 1, proves nothing, and stops by SciPy's own tests.
bmfast gets no options, and is timed from the raw arrays until it has certified a gap of 1e-4. The aim is to
take at most three times as long.

**PhaseLift** minimises the squared error of the intensities over Hermitian PSD matrices, with no penalty.
They come from 8 coded diffraction patterns, through an `Operator` written with FFTs, or from 8 n Gaussian
vectors, through `RankOne`. The noise is 1% of the intensities' mean. The peer starts from 20 power steps on
the weighted covariance of the vectors. With noise the convex optimum has many small terms beside the signal,
all of which a proof needs, so the two then solve problems of very different sizes.

**Synchronisation** recovers n phases from all their differences, under Gaussian noise of deviation
0.2 sqrt(n), by `sdp` with a unit diagonal. The peer works on the angles, from 10 power steps on the data.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.fft import fft, ifft
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator

import bmfast as bm

from ..harness import Trial

JOB, ORDER, THREADS = "General programs", 62, ("one",)
_PEER, _TARGET = "rank-one L-BFGS in NumPy, uncertified", 1 / 3
_PATTERNS = 8

Map = Callable[[np.ndarray], np.ndarray]


def _normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


class _Diffraction(bm.operators.Operator):
    def __init__(self, masks: np.ndarray) -> None:
        super().__init__((masks.shape[1],) * 2, masks.size)
        self.masks = masks

    def _waves(self, block: np.ndarray) -> np.ndarray:
        return fft(block.T[:, None] * self.masks)

    def apply(self, U: np.ndarray, V: np.ndarray) -> np.ndarray:
        waves = self._waves(U)
        return (waves * (waves if V is U else self._waves(V)).conj()).real.sum(axis=0).ravel()

    def apply_adjoint(self, z: np.ndarray) -> LinearOperator:
        def times(block: np.ndarray) -> np.ndarray:
            waves = z.reshape(self.masks.shape) * self._waves(block.reshape(len(block), -1))
            return (self.masks.conj() * ifft(waves, norm="forward")).sum(axis=1).T

        return LinearOperator(self.shape, times, times, times, complex, times)


def _wirtinger(waves: Map, back: Map, y: np.ndarray, size: int) -> np.ndarray:
    x = _normal(np.random.default_rng(0), size)
    for _ in range(20):
        x = back(y * waves(x / np.linalg.norm(x)))
    x *= np.sqrt(y.sum()) / np.linalg.norm(waves(x))

    def evaluate(parts: np.ndarray) -> tuple[float, np.ndarray]:
        image = waves(parts.view(complex))
        residuals = image.real**2 + image.imag**2 - y
        return float(np.vdot(residuals, residuals)) / 2, 2 * back(residuals * image).view(float)

    return minimize(evaluate, x.view(float), jac=True, method="L-BFGS-B").x.view(complex)


def _error(found: np.ndarray, truth: np.ndarray) -> float:
    return bm.geometry.procrustes(found, truth).distance / float(np.linalg.norm(truth))


def _compare(
    trial: Trial,
    work: str,
    ours: Callable[[], bm.Solution],
    peer: Callable[[], np.ndarray],
    truth: np.ndarray,
) -> None:
    mine, theirs = trial.time(ours, budget=3), trial.time(peer, budget=2)
    fit = mine.value
    note = f"rank {fit.rank}; errors {_error(fit.U[:, 0], truth):.1e} and {_error(theirs.value, truth):.1e}"
    trial.compare(work, mine, _PEER, theirs, target=_TARGET, holds=fit.certified, note=note)


def _phaselift(trial: Trial, size: int, *, coded: bool, noise: float) -> None:
    rng = np.random.default_rng(size)
    signal, data = _normal(rng, size), _normal(rng, _PATTERNS * (1 if coded else size), size)
    conjugate = data.conj()

    def waves(x: np.ndarray) -> np.ndarray:
        return fft(data * x) if coded else conjugate @ x

    def back(z: np.ndarray) -> np.ndarray:
        return (conjugate * ifft(z, norm="forward")).sum(axis=0) if coded else (z.conj() @ conjugate).conj()

    y = np.abs(waves(signal)) ** 2
    y += noise * y.mean() * rng.standard_normal(y.shape)
    kind = _Diffraction if coded else bm.operators.RankOne
    vectors = "coded diffraction" if coded else "Gaussian"
    _compare(
        trial,
        f"PhaseLift, {vectors}, {'noisy' if noise else 'exact'}, n = {size:,}",
        lambda: bm.solve(bm.PSDProblem(bm.Objective(kind(data), y.ravel())), max_time=15),
        lambda: _wirtinger(waves, back, y, size),
        signal,
    )


def _angles(C: np.ndarray) -> np.ndarray:
    x = _normal(np.random.default_rng(0), len(C))
    for _ in range(10):
        x = C @ (x / np.linalg.norm(x))

    def evaluate(angles: np.ndarray) -> tuple[float, np.ndarray]:
        x = np.exp(1j * angles)
        terms = x.conj() * (C @ x)
        return -float(terms.real.sum()), -2 * terms.imag

    return np.exp(1j * minimize(evaluate, np.angle(x), jac=True, method="L-BFGS-B").x)


def _synchronisation(trial: Trial, size: int) -> None:
    rng = np.random.default_rng(size)
    phases, noise = np.exp(2j * np.pi * rng.random(size)), np.triu(_normal(rng, size, size), 1)
    C = np.outer(phases, phases.conj()) + 0.2 * np.sqrt(size) * (noise + noise.conj().T)
    cost, each = -C, np.arange(size)
    diagonal = sp.csr_array((np.ones(size), (each, each * (size + 1))), shape=(size, size**2))
    work = f"Dense synchronisation, n = {size:,}"
    _compare(trial, work, lambda: bm.sdp(cost, diagonal, np.ones(size)), lambda: _angles(C), phases)


def run(trial: Trial) -> None:
    for coded, size, noise in (True, 4096, 0.0), (False, 512, 0.0), (True, 256, 0.01), (False, 256, 0.01):
        _phaselift(trial, trial.size(size, tiny=8), coded=coded, noise=noise)
    for size in trial.size((500, 2000), tiny=(20,)):
        _synchronisation(trial, size)
