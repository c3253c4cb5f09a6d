import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st


def solved(kernels, Y, W, by_columns, D, penalty, start, single=False):
    table, x = [np.ascontiguousarray(M.T if by_columns else M) for M in (Y, W)], start.copy()
    table += [M.astype(np.float32) if single else None for M in table]
    return x, *kernels.regressions.solve(*table, by_columns, D, W.mean(axis=0), penalty, 1e-13, x, 3)


@pytest.mark.parametrize(("single", "error"), [(False, 1e-10), (True, 1e-4)])
@given(
    count=st.integers(1, 120), length=st.integers(1, 140), size=st.integers(0, 10), by_columns=st.booleans()
)
@example(count=331, length=70, size=9, by_columns=True)  # large enough for three threads
def test_each_line_gets_its_ridge_regression(kernels, single, error, count, length, size, by_columns):
    rng = np.random.default_rng([count, length, size])
    Y, W = rng.normal(size=(count, length)), rng.random((count, length)).round(1)
    D, start = rng.normal(size=(length, size + 1)), rng.normal(size=(count, size + 1))
    penalty = 1 + rng.random(size)

    def squares(x):
        return np.sum(W * (x @ D.T - Y) ** 2) + np.sum(penalty * x[:, :size] ** 2)

    x, before, fall, doubles = solved(kernels, Y, W, by_columns, D, penalty, start, single)
    assert doubles == (0 if single else count)
    free, rest = D[:, :size], Y - np.outer(start[:, size], D[:, size])
    normal = np.einsum("ij,ja,jb->iab", W, free, free) + np.diag(penalty)
    np.testing.assert_allclose(
        x[:, :size], np.linalg.solve(normal, (W * rest @ free)[..., None])[..., 0], atol=10 * error
    )
    np.testing.assert_array_equal(x[:, size], start[:, size])
    assert (before, before - fall) == pytest.approx((squares(start), squares(x)), abs=error * before)


def test_weights_of_any_range_and_an_empty_line(kernels):
    rng = np.random.default_rng(0)
    D, truth, start = rng.normal(size=(30, 4)), rng.normal(size=(9, 4)), np.ones((9, 4))
    W = rng.uniform(1, 2, (9, 30)) * np.append([1e16, 1e8], np.ones(28))
    W[5], truth[5] = 0, 1
    np.testing.assert_allclose(
        solved(kernels, truth @ D.T, W, False, D, np.zeros(4), start)[0], truth, atol=1e-5
    )


@pytest.mark.parametrize("by_columns", [False, True])
def test_ill_conditioned_lines_are_left_to_float64(kernels, by_columns):
    rng = np.random.default_rng(0)
    D, Y, W = rng.normal(size=(30, 4)), rng.normal(size=(130, 30)), rng.uniform(1, 2, (130, 30))
    W[[3, 129], 1:] *= 1e-7  # float32 would lose all but the first cell
    x, before, fall, doubles = solved(kernels, Y, W, by_columns, D, np.zeros(4), np.zeros((130, 4)), True)
    best = [np.linalg.lstsq(D * w[:, None], y * w, rcond=None)[0] for y, w in zip(Y, np.sqrt(W), strict=True)]
    np.testing.assert_allclose(x, best, atol=1e-4)
    assert 2 <= doubles < 50
    squares = np.sum(W * Y**2), np.sum(W * (x @ D.T - Y) ** 2)
    assert (before, before - fall) == pytest.approx(squares, rel=1e-5)


@pytest.mark.parametrize("place", range(8))
def test_each_shape_is_checked(kernels, place):
    shapes = [(3, 5), (3, 5), (3, 5), (3, 5), (5, 2), (5,), (2,), (3, 2)]
    Y, W, *single, D, mass, penalty, x = (
        np.ones((n + (k == place), *rest)) for k, (n, *rest) in enumerate(shapes)
    )
    with pytest.raises(ValueError, match="wrong"):
        kernels.regressions.solve(Y, W, *map(np.float32, single), False, D, mass, penalty, 0.0, x, 1)
