"""Memory is linear in the observations, with a small constant."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import bmfast as bm
from bmfast._native import _pieces
from bmfast._program import _unlisted


def peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_takes_under_40_bytes_an_observation(monkeypatch, dtype):
    # As for a far larger table.
    monkeypatch.setattr(_pieces, "_CHUNK", 1 << 14)
    monkeypatch.setattr("bmfast._jobs.complete._programs._LARGEST_DENSE", 1 << 14)
    rng = np.random.default_rng(0)
    rows, cols = np.nonzero(rng.random((20_000, 150)) < 0.8)
    values = (rng.normal(size=20_000)[rows] * rng.normal(size=150)[cols]).astype(dtype)
    fit, used = peak(lambda: bm.complete((rows, cols, values), lam=300.0, max_rank=2))
    assert (fit.certified, fit.rank) == (True, 1)
    # The kernels keep 4 more, which Python does not see.
    assert used / len(values) + 4 < 40


def test_unlisted_zeros_are_never_stored(monkeypatch):
    monkeypatch.setattr(_unlisted, "_BAND_CELLS", 1 << 14)
    counts = sparse.coo_array(1.0 * (np.random.default_rng(0).random((10_000, 150)) < 0.01))
    fit, used = peak(lambda: bm.complete(counts, loss="poisson", unlisted="zero", lam=100.0))
    assert fit.certified
    assert used < 8 * 10_000 * 150 / 2
