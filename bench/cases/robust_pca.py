"""Robust PCA

The video has 157 frames of 144 x 192 pixels, scaled to [0, 1]. bmfast runs with its defaults, to a
certificate. pyrpca runs principal component pursuit with the same penalty, at its default tolerance, with a
pixel in each row, which is its faster layout. Distances are Frobenius norms, relative to that background.

Neither peer proves anything, and both can stop sooner. So pyrpca is also timed at the loosest tolerance, in
steps of 3, that keeps it within 2% of its own answer. `rpca` solves another, non-convex problem, and is given
the rank 2.
"""

from functools import partial

import numpy as np

import bmfast as bm

from ..harness import Trial

PEERS = ["pyrpca", "rpca"]
ORDER = 40
_NEAR = 0.02


def _distance(found: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(found - reference) / np.linalg.norm(reference))


def _corrupted(shape: tuple[int, int], rank: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return truth, truth + (rng.random(shape) < 0.1) * rng.uniform(-50, 50, shape)


def run(trial: Trial) -> None:
    with trial.part("Video"):
        _video(trial)
    side = trial.size(500, tiny=60)
    work, (truth, data) = f"{side} x {side}, rank 5, 10% outliers", _corrupted((side, side), 5)
    ours = trial.time(lambda: bm.robust_pca(data), budget=3)
    trial.figure(work, "relative error", _distance(ours.value.low_rank(), truth), at_most=0.01)
    with trial.part(work):
        pyrpca = trial.peer("pyrpca")
        theirs = trial.time(lambda: pyrpca.rpca_pcp_ialm(data, side**-0.5, verbose=False), budget=3)
        note = f"pyrpca's error is {_distance(theirs.value[0], truth):.1g}"
        trial.compare(work, ours, "pyrpca", theirs, note=note)


def _video(trial: Trial) -> None:
    if trial.size(False, tiny=True):
        frames = _corrupted((30, 200), 1)[1]
    else:
        frames = np.load(trial.data("video/shop.npz"))["frames"].reshape(157, -1) / 255
    pixels = np.ascontiguousarray(frames.T)
    pursuit = partial(trial.peer("pyrpca").rpca_pcp_ialm, pixels, len(pixels) ** -0.5, verbose=False)
    theirs = trial.time(pursuit)
    background = theirs.value[0]

    ours = trial.time(lambda: bm.robust_pca(frames), budget=8)
    blunt = trial.time(lambda: bm.robust_pca(frames, scale=0.02), budget=5)
    for work, timing, target in (("Video", ours, 20), ("Video, scale=0.02", blunt, None)):
        fit = timing.value
        distance = _distance(fit.low_rank().T, background)
        note = f"scale {fit.scale:.2g}, rank {fit.rank}, {distance:.1%} from pyrpca's background"
        holds = fit.certified and distance <= _NEAR
        trial.compare(work, timing, "pyrpca", theirs, target=target, holds=holds, note=note)

    for tol in 0.1 / 3.0 ** np.arange(12):
        loose = trial.time(partial(pursuit, tol=tol), budget=1)
        if _distance(loose.value[0], background) <= _NEAR:
            break
    note = f"tol {tol:.1g}, {_distance(loose.value[0], background):.1%} from its own background"
    trial.compare("Video", ours, "pyrpca, stopped early", loose, note=note)

    with trial.part("Video, against rpca"):
        rpca = trial.peer("rpca")
        other = trial.time(lambda: rpca.RobustPCA(n_components=2, verbose=False).fit(pixels), budget=5)
        low_rank = other.value.low_rank_ + other.value.mean_
        note = f"{_distance(low_rank, background):.1%} from pyrpca's background"
        trial.compare("Video", ours, "rpca, given the rank", other, note=note)
