"""Distance and balance: Lemmas 2 to 5, 7, 8 and 10."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmfast.geometry import imbalance, procrustes, rebalance
from geometry.cases import norm, orthogonal, seeds

C = 2 * (np.sqrt(2) - 1)
ranks = st.integers(0, 3)


def of_rank(rng, rank, rows=5):
    return rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, 3))


def rho(U):
    values = np.linalg.svd(U, compute_uv=False)
    return values[values > 1e-9].min(initial=np.inf)


def difference(U1, U2):
    return U1 @ U1.T - U2 @ U2.T


def blocks(M, n):
    """The norms of the diagonal blocks, and of the other two."""
    return np.hypot(norm(M[:n, :n]), norm(M[n:, n:])), np.hypot(norm(M[:n, n:]), norm(M[n:, :n]))


def test_known_rotation():
    U1, U2 = np.eye(2), np.array([[0.0, 2], [3, 0]])
    found = procrustes(U1, U2)
    assert found.rotation == pytest.approx(np.array([[0, 1], [1, 0]]))
    assert (found.distance**2, norm(difference(U1, U2)) ** 2) == pytest.approx((5, 73))


@given(seeds, ranks, ranks)
def test_lemma_2_the_rotation_is_the_best(seed, first, second):
    rng = np.random.default_rng(seed)
    U1, U2 = of_rank(rng, first), of_rank(rng, second)
    found = procrustes(U1, U2)
    overlap = U1.T @ U2 @ found.rotation
    assert found.rotation.T @ found.rotation == pytest.approx(np.eye(3))
    assert overlap == pytest.approx(overlap.T, abs=1e-10) and np.linalg.eigvalsh(overlap)[0] > -1e-10
    assert found.distance**2 == pytest.approx(norm(U1) ** 2 + norm(U2) ** 2 - 2 * norm(U2.T @ U1, "nuc"))
    assert all(norm(U1 - U2 @ orthogonal(rng, 3)) >= found.distance - 1e-12 for _ in range(20))


def test_unequal_widths_pairs_and_complex_factors():
    rng = np.random.default_rng(0)
    U = rng.standard_normal((5, 2))
    wide = np.pad(U, ((0, 0), (0, 2))) @ orthogonal(rng, 4)
    assert procrustes(U, wide).distance < 1e-14 and procrustes(wide, (U[:2], U[2:])).distance < 1e-14
    assert procrustes(U, U[:, :0]).distance == pytest.approx(norm(U))
    assert procrustes(U[:, :0], U[:, :0]).distance == 0
    assert procrustes(U * [1j, np.exp(0.3j)], U).distance < 1e-14


@given(seeds, st.integers(1, 3), ranks)
def test_lemmas_3_4_5_and_10(seed, first, second):
    rng = np.random.default_rng(seed)
    U1 = of_rank(rng, first)
    for U2 in (of_rank(rng, second), U1 + 0.1 * of_rank(rng, second + 1)):
        found, change = procrustes(U1, U2), difference(U1, U2)
        assert norm(change) >= min(rho(U1), rho(U2)) * found.distance * (1 - 1e-9)
        assert first < 3 or norm(change) ** 2 >= C * (rho(U1) * found.distance) ** 2
        left = norm((U1 - U2 @ found.rotation) @ U1.T) ** 2
        assert (
            left <= norm(change) ** 2 / 8 + (3 + 1 / C) * norm(change @ U1 @ np.linalg.pinv(U1, 1e-10)) ** 2
        )
        assert left <= norm(change) ** 2 / C


def test_correction_3_lemma_4_is_sharp_when_squared_and_needs_full_rank():
    U1, U2 = np.array([[1.0], [0]]), np.array([[0], [np.sqrt(np.sqrt(2) - 1)]])
    assert procrustes(U1, U2).distance ** 2 == pytest.approx(np.sqrt(2))
    assert norm(difference(U1, U2)) ** 2 == pytest.approx(C * np.sqrt(2))
    assert 0.24 * C**2 < 0.19 < 0.24 * C and 0.12 * C**2 < 0.099 < 0.12 * C
    U1, U2 = np.diag([1.0, 0]), np.diag([1, 0.1])
    assert norm(difference(U1, U2)) < C * rho(U1) * procrustes(U1, U2).distance


@given(seeds, ranks)
def test_rebalancing_keeps_the_product_and_reaches_the_nuclear_norm(seed, rank):
    rng = np.random.default_rng(seed)
    U, V = 1e4 * of_rank(rng, rank), 1e-4 * of_rank(rng, 3, rows=2)
    A, B = rebalance(U, V)
    assert (A.shape, B.shape) == (U.shape, V.shape)
    assert norm(A @ B.T - U @ V.T) < 1e-9 and imbalance(A, B) < 1e-9
    assert (norm(A) ** 2 + norm(B) ** 2) / 2 == pytest.approx(norm(U @ V.T, "nuc"))
    assert imbalance(U, V) == pytest.approx(1)


@given(seeds)
def test_lemmas_7_and_8_and_correction_10(seed):
    rng = np.random.default_rng(seed)
    (U1, V1), (U2, V2) = (rebalance(of_rank(rng, 3), of_rank(rng, 2, rows=4)) for _ in range(2))
    W1, W2 = np.vstack([U1, V1]), np.vstack([U2, V2])
    on, off = blocks(rng.standard_normal(W1.shape) @ W1.T, 5)
    assert on == pytest.approx(off)
    on, off = blocks(difference(W1, W2), 5)
    assert on <= off and np.hypot(on, off) <= 2 * norm(U1 @ V1.T - U2 @ V2.T)
    off_blocks = (W1 @ W2.T - np.vstack([U1, -V1]) @ np.vstack([U2, -V2]).T) / 2
    assert blocks(off_blocks, 5)[0] < 1e-12 and off_blocks[:5, 5:] == pytest.approx(U1 @ V2.T)


def test_correction_4_lemma_8_cannot_be_reversed():
    (U1, V1), (U2, V2) = np.array([[[[1.0]], [[-1.0]]], [[[1.0]], [[1.0]]]])
    assert imbalance(U1, V1) == imbalance(U2, V2) == 0
    T = difference(np.vstack([U1, V1]), np.vstack([U2, V2]))
    assert (4 * norm(U1 @ V1.T - U2 @ V2.T) ** 2, norm(T) ** 2) == pytest.approx((16, 8))
    assert -2 + 1.5 / 2 + 4 * (3 + 1 / C) * 1.5 / 25 <= -0.24


def test_bad_factors_are_named():
    with pytest.raises(ValueError, match="U1 has 2 rows and U2 has 3"):
        procrustes(np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match=r"U2\[1\] is nan"):
        procrustes(np.ones(2), [1, np.nan])
    with pytest.raises(ValueError, match="U has 2 columns and V has 1"):
        rebalance(np.ones((3, 2)), np.ones(3))
