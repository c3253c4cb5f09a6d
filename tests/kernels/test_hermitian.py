import numpy as np
import pytest


@pytest.mark.parametrize("width", [0, 1, 3])
@pytest.mark.parametrize("size", [1, 2, 4, 7, 13, 405])
def test_a_triangle_multiplies_as_its_hermitian_matrix(kernels, threads, size, width):
    rng = np.random.default_rng(size)
    L, X = (rng.standard_normal((size, 2 * cols)).view(complex) for cols in (size, width))
    L, out = np.tril(L), np.full((size, 2 * width), np.nan)
    padded = np.pad(L, (0, -size % kernels.maxcut.hermitian_rows))
    kernels.maxcut.hermitian_multiply(padded.view(float), X.view(float), out, threads)
    np.testing.assert_allclose(out.view(complex), (L + L.conj().T) @ X, atol=1e-11)


@pytest.mark.parametrize(
    ("L", "X"), [((5, 10), (5, 2)), ((4, 8), (5, 2)), ((8, 8), (5, 2)), ((8, 16), (5, 3))]
)
def test_sizes_that_do_not_match_are_refused(kernels, L, X):
    with pytest.raises(ValueError, match=r"^(L|X) "):
        kernels.maxcut.hermitian_multiply(np.zeros(L), np.zeros(X), np.zeros(X), 1)
