"""A lower bound on an operator's lowest eigenvalue, from Lanczos steps on a fresh random vector.

The k-th Lanczos vector is p_k(A) v and has unit length. So if v has component c along the lowest eigenvector,
of eigenvalue mu, then |p_k(mu)| <= 1 / |c|. Below its lowest root |p_k| only grows, so mu is above every t
there with |p_k(t)| > 1 / |c|. For a random unit v in n dimensions, |c| < e has probability at most e sqrt(2 n
/ pi).

This is the event on which Kuczynski and Wozniakowski's bound (1992) rests, with the run's own polynomial in
place of Chebyshev's. It is one event for all k, so stopping as soon as the bound is good enough costs
nothing. The argument needs only the three-term recurrence, not that the vectors stay orthogonal.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, norm
from scipy.linalg.lapack import dpttrf

from .._checks import Array
from ._search import Ritz, orthonormal, without

FAILURE_PROBABILITY = 1e-9
_EPS = np.finfo(float).eps


def _recurrence(
    apply: Callable[[Array], Array], deflated: Array, start: Array
) -> Iterator[tuple[Array, float, float]]:
    """Each vector, with its alpha and beta. As a method, it would keep the slack alive in a cycle."""
    vector, previous, beta = start, start, 0.0
    while True:
        image = apply(vector) - beta * previous
        alpha = float(np.vdot(vector, image).real)
        image -= alpha * vector
        if deflated.size:
            image = without(deflated, image)
        # NumPy's norm can underflow to 0, which would pass for an exhausted space.
        beta = float(norm(image.ravel(), check_finite=False))
        yield vector, alpha, beta
        vector, previous = image / beta, vector


class Lanczos:
    """Lanczos steps on A restricted to the space outside an orthonormal `deflated`, in constant memory."""

    def __init__(
        self, apply: Callable[[Array], Array], deflated: Array, start: Array, magnitude: float
    ) -> None:
        self.apply, self.deflated, self.magnitude = apply, deflated, magnitude
        start = without(deflated, without(deflated, start))
        self.start = start / np.linalg.norm(start)
        dimension = len(start) * (2 if np.iscomplexobj(start) else 1)
        self.log_growth = math.log(math.sqrt(2 * dimension / math.pi) / FAILURE_PROBABILITY)
        self.alphas: list[float] = []
        self.betas: list[float] = []
        self.exhausted = False
        self._steps = _recurrence(self.apply, self.deflated, self.start)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            if self.exhausted:
                return
            _, alpha, beta = next(self._steps)
            self.magnitude = max(self.magnitude, abs(alpha) + beta)
            self.exhausted = not beta > 1e-6 * _EPS * self.magnitude
            self.alphas.append(alpha)
            self.betas.append(max(beta, np.finfo(float).tiny))

    def lowest_ritz(self) -> float:
        """An upper bound on the lowest eigenvalue."""
        return float(eigvalsh_tridiagonal(self.alphas, self.betas[:-1], select="i", select_range=(0, 0))[0])

    def excludes(self, t: float) -> bool:
        """Whether the steps so far put every eigenvalue above t."""
        betas = np.array(self.betas)
        pivots, _, failed = dpttrf(np.array(self.alphas) - t, betas[: max(len(betas) - 1, 1)])
        return (
            not failed and pivots.min() > 0 and np.log(pivots).sum() - np.log(betas).sum() > self.log_growth
        )

    def floor(self) -> float:
        """The best lower bound from the steps so far."""
        ritz, rounding = self.lowest_ritz(), 64 * _EPS * self.magnitude
        near = far = float(max(rounding, np.finfo(float).tiny))
        while not self.excludes(ritz - far):
            near, far = far, 16 * far
            if not math.isfinite(far):
                return -math.inf
        for _ in range(12):
            middle = math.sqrt(near) * math.sqrt(far)
            near, far = (near, middle) if self.excludes(ritz - middle) else (middle, far)
        return ritz - far - rounding

    def below(self, t: float, most: int) -> Ritz:
        """The Ritz pairs below t, by running the same steps again."""
        count = min(most, len(self.alphas))
        values, weights = eigh_tridiagonal(
            self.alphas, self.betas[:-1], select="i", select_range=(0, count - 1)
        )
        weights = weights[:, values < t]
        block = np.zeros((len(self.start), weights.shape[1]), self.start.dtype)
        for row, (vector, _, _) in zip(
            weights if weights.size else (), _recurrence(self.apply, self.deflated, self.start), strict=False
        ):
            block += vector * row
        block = orthonormal(block, self.deflated)
        values, rotation = np.linalg.eigh(block.conj().T @ (self.apply(block) if block.size else block))
        return Ritz(values, block @ rotation)
