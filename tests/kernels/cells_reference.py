"""Random problems on a layout's cells, and the slow, obvious NumPy version of what the kernels compute."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit, xlogy

LAYOUTS = ["sparse", "dense", "listed"]
LOSSES = ["squared", "logcosh", "huber", "logistic", "poisson"]
SCALE, FACTOR = 0.7, 1.3
TOLERANCE = {np.float64: 1e-11, np.float32: 1e-4}


class Shape(NamedTuple):
    rows: int
    cols: int
    rank: int
    density: float = 0.4


# Around the vector width, the register blocks (10 vectors; 4 rows by 3 vectors), a batch's 64 rows and 1024
# cells, and the dense depth of 128. The last two are large enough for three threads.
AWKWARD = [
    Shape(0, 3, 30),
    Shape(1, 1, 1, 1.0),
    Shape(5, 3, 0),
    Shape(6, 4, 3, 0.0),
    Shape(7, 13, 5),
    Shape(67, 2, 16),
    Shape(3, 1301, 4, 0.9),
    Shape(2, 3700, 71),  # a factor so large that its rows are prefetched
    Shape(35, 25, 41),
    Shape(9, 11, 83),
    Shape(30, 205, 7),  # dense strips, cut by both edges
    Shape(331, 67, 70),
    Shape(1103, 131, 1, 0.7),
]
shapes = st.builds(Shape, st.integers(0, 140), st.integers(1, 80), st.integers(0, 90), st.floats(0, 1))


def loss_terms(name, x, y):
    """The value, two derivatives, and the curvature that row updates step by."""
    t, one = x - y, np.ones_like(x)
    if name == "squared":
        return t * t / 2, t, one, one
    if name == "logcosh":
        slope = np.tanh(t / SCALE)
        secant = np.divide(slope, t, out=one / SCALE, where=t != 0)
        return SCALE * np.log(np.cosh(t / SCALE)), slope, (1 - slope**2) / SCALE, secant
    if name == "huber":
        inside = abs(t) <= SCALE
        value = np.where(inside, t * t / 2, SCALE * (abs(t) - SCALE / 2))
        secant = SCALE / np.maximum(abs(t), SCALE)
        return FACTOR * value, FACTOR * t.clip(-SCALE, SCALE), FACTOR * inside, FACTOR * secant
    if name == "logistic":
        p = expit(x)
        return np.logaddexp(0, x) - y * x, p - y, p * (1 - p), p * (1 - p)
    return np.exp(x) - y * x - y + xlogy(y, y), np.exp(x) - y, np.exp(x), np.exp(x)


@dataclass
class Cells:
    """A layout, the tuple that the kernels take as data, and the same problem as whole matrices."""

    layout: object
    data: tuple
    mask: np.ndarray
    Y: np.ndarray
    W: np.ndarray
    rng: np.random.Generator

    @classmethod
    def random(cls, kernels, kind, shape, loss="squared", weighted=False, dtype=np.float64):
        rng, size = np.random.default_rng(shape[:3]), shape[:2]
        # Rows differ in length, and some are empty.
        chosen = rng.random(size) < shape.density * rng.choice([0, 0.2, 1, 1, 2], (shape.rows, 1))
        chosen[:1] = rng.random(shape.cols) < shape.density
        draws = {"logistic": rng.integers(0, 2, size), "poisson": rng.poisson(1, size)}
        Y = draws.get(loss, rng.standard_normal(size)).astype(dtype)
        W = (rng.random(size) * (rng.random(size) < 0.9) if weighted else np.ones(size)).astype(dtype)
        i, j = (index.astype(np.int32) for index in np.nonzero(chosen))
        sparse = kernels.cells.Sparse(*size, i, j, np.empty_like(i))
        everywhere = np.ones(size, bool)
        stored = everywhere if kind == "dense" else chosen
        listed = sparse if kind == "listed" else None
        data = ((loss, SCALE, FACTOR), Y[stored], W[stored] if weighted else None, listed)
        if kind == "sparse":
            return cls(sparse, data, chosen, Y, W * chosen, rng)
        return cls(kernels.cells.Dense(*size), data, everywhere, Y * stored, np.where(stored, W, 1), rng)

    def factors(self, rank, dtype=np.float64):
        """A pair whose product has entries of about 1."""
        scale = max(rank, 1) ** -0.25
        return [(scale * self.rng.standard_normal((size, rank))).astype(dtype) for size in self.mask.shape]

    def terms(self, X):
        return [self.W * term for term in loss_terms(self.data[0][0], X, self.Y.astype(float))]


def unwritten(*arrays):
    """Outputs like these, in which any entry that a kernel skips will show."""
    return [np.full_like(array, np.nan) for array in arrays]


def assert_close(found, expected, tolerance=1e-11):
    assert np.shape(found) == np.shape(expected)
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=False)
