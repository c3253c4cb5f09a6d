import numpy as np
import pytest

import bmfast as bm
from bmfast.operators import Entries


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_a_subset_measures_its_own_cells_in_their_order(shape, share):
    rng = np.random.default_rng(0)
    rows, cols = rng.integers(shape, size=(200, 2)).T
    mask, (U, V) = rng.random(200) < share, (rng.random((side, 2)) for side in shape)
    subset = Entries(rows, cols, shape).subset(mask)
    np.testing.assert_allclose(subset.forward(U, V), (U @ V.T)[rows[mask], cols[mask]])


def test_a_search_for_lam_sorts_the_cells_once(monkeypatch):
    sizes, sort = [], Entries.__init__
    monkeypatch.setattr(
        Entries, "__init__", lambda self, *cells: sizes.append(len(cells[0])) or sort(self, *cells)
    )
    rng = np.random.default_rng(0)
    data = np.where(rng.random((60, 40)) < 0.5, rng.random((60, 1)) * rng.random(40), np.nan)
    assert bm.complete(data).path is not None
    assert sizes == [np.isfinite(data).sum()]
