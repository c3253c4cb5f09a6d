import numpy as np
import pytest

from bmfast._certificate import _proof
from bmfast._native import using_threads


@pytest.mark.parametrize("size", [10, 11, 57])
@pytest.mark.parametrize("shift", [0, 1j], ids=["real", "complex"])
def test_threads_prove_a_floor_just_below_the_lowest_eigenvalue_and_none_above(monkeypatch, size, shift):
    monkeypatch.setattr(_proof, "_SHARED_SIZE", 1)
    monkeypatch.setattr(_proof, "_BAND", 5)
    rng = np.random.default_rng(size)
    half = rng.normal(size=(size, size)) + shift * rng.normal(size=(size, size))
    A = half + half.conj().T
    lowest = np.linalg.eigvalsh(A)[0]
    with using_threads(3):
        assert _proof.by_cholesky(A.copy(), 1.0, lowest - 1e-8).value == pytest.approx(lowest, abs=2e-8)
        assert _proof.by_cholesky(A.copy(), 1.0, lowest + 1e-8) is None
        A[-1, 0] = A[0, -1] = np.nan
        assert _proof.by_cholesky(A, 1.0, lowest - 1) is None
