"""Unlisted zeros, against the same matrix written out in full."""

import numpy as np
import pytest

import bmfast as bm
from bmfast._program import _unlisted
from bmfast.losses._base import as_loss


@pytest.mark.parametrize("shape", [(53, 11), (9, 40)])
@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_it_is_the_dense_function(monkeypatch, shape, loss):
    monkeypatch.setattr(_unlisted, "_BAND_CELLS", 1)
    rng = np.random.default_rng(0)
    listed = rng.random(shape) < 0.2
    y = listed * rng.integers(2 if loss == "logistic" else 5, size=shape)
    weights = np.where(listed, rng.choice([0, 0.5, 3], shape), 1.0)
    cells = tuple(rng.permutation(np.argwhere(listed)).T)
    f = _unlisted.UnlistedZeros(bm.operators.Entries(*cells, shape), as_loss(loss), y[cells], weights[cells])
    U, V = (rng.normal(size=(side, 3)) / 2 for side in shape)
    ours, dense = (
        f.at(U, V),
        bm.Objective(bm.operators.Identity(shape), y, loss=loss, weights=weights).at(U, V),
    )

    assert ours.value == pytest.approx(dense.value)
    x = U @ V.T
    G, expected = ours.gradient_matrix(), weights * (f.loss.mean(x) - y)
    np.testing.assert_allclose(G @ V, expected @ V, atol=1e-12)
    np.testing.assert_allclose(G.T @ U, expected.T @ U, atol=1e-12)
    tall, scale = expected if shape[0] > shape[1] else expected.T, rng.random(max(shape))
    gram = tall.T * scale @ tall
    np.testing.assert_allclose(G.gram_matrix(scale), gram, atol=1e-11)
    np.testing.assert_allclose(G.gram_product(scale, gram[:, :2]), gram @ gram[:, :2], atol=1e-9)

    # A lower bound is valid with any excess from the true one up.
    for share in (0.1, 0.9, 0.999):
        z = share * (f.loss.mean(x) - y)
        true = np.sum(weights * (f.loss.value(x, y) + f.loss.conjugate(z, y) - z * x))
        assert true * (1 - 1e-6) <= ours.value - ours.support(share) <= (1 - share) * ours.value
