import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bmfast._native import _pieces, _tall, using_threads


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(_pieces, "PIECE", 16)
    monkeypatch.setattr(_tall, "_TILE", 3)
    monkeypatch.setattr(_tall, "_WIDE", 5)


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize("count", [0, 1, 700])
@pytest.mark.parametrize(("width", "other"), [(0, 2), (1, 1), (3, 1), (3, 4), (6, 0), (10, 2)])
@pytest.mark.parametrize("shift", [0, 1j], ids=["real", "complex"])
def test_products_are_numpys_on_every_route(threads, count, width, other, shift):
    rng = np.random.default_rng(0)
    F, A, M = rng.random((width, count)).T + shift, rng.random((count, other)), rng.random((width, other))
    w = rng.random(count)
    with using_threads(threads):
        assert_allclose(_tall.times(F, M), F @ M)
        assert_allclose(_tall.plus_times(A, F, M, scales=w), w[:, None] * (A + F @ M))
        assert_allclose(_tall.gram(F), F.conj().T @ F)
        assert_allclose(_tall.gram(F, A, w), F.conj().T * w @ A)
        assert_allclose(_tall.gram(F.real, weights=w), F.real.T * w @ F.real)
        assert_array_equal(_tall.joined(A, F, A.astype(np.float32)), np.hstack([A, F, A.astype(np.float32)]))
        assert_array_equal(_tall.stacked(F, F.real), np.vstack([F, F.real]))


@pytest.mark.parametrize("count", [0, 1, 700])
def test_scalings_take_any_order_and_precision(count):
    rng = np.random.default_rng(0)
    F, G, w = (
        rng.random((3, count)).T,
        rng.random((count, 6), np.float32)[:, ::2],
        rng.random((count, 2))[:, 0],
    )
    assert_allclose(_tall.mixed(2, F, 0.5, G), 2 * F + 0.5 * G)
    assert_allclose(_tall.scaled(G, w), G * w[:, None])
    assert_array_equal(_tall.stacked(F.astype(">f8"), G), np.vstack([F, G]))
    assert_allclose(_tall.scaled_columns(F, np.arange(3)), F * np.arange(3))
    assert_allclose(_tall.column_products(F, G, w), w @ (F * G))
