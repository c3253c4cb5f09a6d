import numpy as np
import pytest

import bmfast as bm


@pytest.mark.slow
def test_the_videos_background_is_pyrpcas(data_dir):
    pyrpca = pytest.importorskip("pyrpca")
    frames = np.load(data_dir / "video" / "shop.npz")["frames"] / 255
    pixels = frames.reshape(len(frames), -1).T
    theirs = pyrpca.rpca_pcp_ialm(pixels, len(pixels) ** -0.5, verbose=False)[0].T.reshape(frames.shape)
    fit = bm.robust_pca(frames)
    assert fit.certified
    assert np.linalg.norm(fit.low_rank() - theirs) < 0.02 * np.linalg.norm(theirs)
