import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp


def chain(rows, width, cols=45):
    rng = np.random.default_rng(width)
    weights = rng.random((rows, cols)) * (rng.random((rows, cols)) < 0.9) * (rng.random((rows, 1)) < 0.7)
    cells, design = sp.csr_array(weights), rng.normal(size=(cols, width)) * np.geomspace(1, 100, width)
    links, linked = rng.random(rows), rng.random(width)
    ridges = 2 + rng.random((rows, width))
    blocks = [design.T * w @ design + np.diag(ridge) for w, ridge in zip(weights, ridges, strict=True)]
    between = np.kron(np.diag(links[1:], 1) + np.diag(links[1:], -1), np.diag(linked))
    arguments = [cells.indptr.astype(np.int64), cells.indices, cells.data, design, ridges, links, linked]
    return arguments, scipy.linalg.block_diag(*blocks), between, rng.normal(size=(rows, width))


@pytest.mark.parametrize("width", [1, 3, 4, 7, 13, 22])
@pytest.mark.parametrize(("rows", "stretch"), [(1, 5), (12, 1), (12, 4), (12, 5), (12, 100)])
@pytest.mark.parametrize("is_linked", [True, False])
def test_the_chain_is_solved(kernels, rows, stretch, width, is_linked):
    arguments, blocks, between, x = chain(rows, width)
    arguments[5] = arguments[5] if is_linked else None
    expected = np.linalg.solve(blocks - is_linked * between, x.ravel()).reshape(x.shape)
    kernels.regressions.solve_chain(*arguments, x, stretch, 1)
    np.testing.assert_allclose(x, expected, atol=1e-10)


def test_rows_without_links_are_shared_among_threads(kernels, threads):
    arguments, blocks, _, x = chain(47, 29)
    arguments[5] = None
    expected = np.linalg.solve(blocks, x.ravel()).reshape(x.shape)
    kernels.regressions.solve_chain(*arguments, x, 1, threads)
    np.testing.assert_allclose(x, expected, atol=1e-10)


def test_cells_outside_the_design_are_refused(kernels):
    arguments, _, _, x = chain(6, 3)
    arguments[1][-1] = 45
    with pytest.raises(ValueError, match="outside the design"):
        kernels.regressions.solve_chain(*arguments, x, 2, 1)
