import numpy as np
import pytest

import bmfast as bm


@pytest.mark.parametrize("broken", [None, "observed", "weights"])
def test_the_psd_hessian_is_right_whether_or_not_the_data_is_symmetric(broken):
    rng = np.random.default_rng(0)
    Y, W = (each + each.T for each in rng.random((2, 300, 300)))
    Y[3, 290] += broken == "observed"
    W[299, 0] += broken == "weights"
    U, D = rng.standard_normal((2, 300, 3))
    f = bm.Objective(bm.operators.Identity(Y.shape), Y, weights=W)
    point = bm.PSDProblem(f).at(U)
    G, HK = W * (U @ U.T - Y), W * (U @ D.T + D @ U.T)
    expected = (G + G.T) @ D + (HK + HK.T) @ U
    np.testing.assert_allclose(point.hessian_vector(D), expected, atol=1e-9)
    assert point.hessian_form(D) == pytest.approx(np.vdot(D, expected), rel=1e-11)
    assert f.on_cells.symmetric == (broken is None)
