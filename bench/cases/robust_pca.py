"""Robust PCA

The video has 157 frames of 144 x 192 pixels, scaled to [0, 1]. bmfast runs with its defaults, to a
certificate. pyrpca runs principal component pursuit with the same penalty, and with one pixel per row, which
is its faster layout. `rpca` solves a different, non-convex problem, and is given the rank 2. A distance is a
Frobenius norm, relative to the background that pyrpca finds at its default tolerance.

Neither peer proves anything, and both can stop sooner than they do by default. So each is also timed when
stopped as early as leaves it within 2% of its own final answer: pyrpca at tolerances that fall by factors of
3, and `rpca` after 1, 2, 3 or more iterations.

On the planted matrix, pyrpca is also stopped as soon as it is as accurate as bmfast. `rpca` is given the rank
6, since with the true rank of 5 its error is ten times as large.
"""

import contextlib
import io
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Timing, Trial

PEERS = ["pyrpca", "rpca"]
ORDER = 40
_NEAR = 0.02
_TOLERANCES = 0.1 / 3.0 ** np.arange(12)


def _distance(found: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(found - reference) / np.linalg.norm(reference))


def _corrupted(shape: tuple[int, int], rank: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return truth, truth + (rng.random(shape) < 0.1) * rng.uniform(-50, 50, shape)


def _pursuit(trial: Trial, data: np.ndarray) -> Callable[..., np.ndarray]:
    solve = partial(trial.peer("pyrpca").rpca_pcp_ialm, data, len(data) ** -0.5, verbose=False)
    return lambda **options: solve(**options)[0]


def _projections(trial: Trial, data: np.ndarray, rank: int) -> Callable[..., np.ndarray]:
    model = partial(trial.peer("rpca").RobustPCA, n_components=rank, verbose=False)

    def low_rank(**options: Any) -> np.ndarray:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints even when it is not verbose
            fit = model(**options).fit(data)
        return fit.low_rank_ + fit.mean_

    return low_rank


def _stopped_early(
    trial: Trial,
    solve: Callable[..., np.ndarray],
    option: str,
    values: Iterable[Any],
    goal: np.ndarray,
    near: float,
) -> tuple[Timing, str]:
    """The time at the first value of the option that brings the peer near the goal, and that setting."""
    for value in values:
        call = partial(solve, **{option: value})
        timing = trial.time(call, repeats=1)
        if _distance(timing.value, goal) <= near:
            break
    return trial.time(call, repeats=3) if timing.seconds < 2 else timing, f"{option} {value:.2g}"


def run(trial: Trial) -> None:
    with trial.part("Video"):
        _video(trial)
    side = trial.size(500, tiny=60)
    work, (truth, data) = f"{side} x {side}, rank 5, 10% outliers", _corrupted((side, side), 5)
    ours = trial.time(lambda: bm.robust_pca(data), budget=3)
    error, holds = _distance(ours.value.low_rank(), truth), ours.value.certified
    trial.figure(work, "relative error", error, at_most=0.01)
    with trial.part(f"{work}, against pyrpca"):
        theirs, setting = _stopped_early(trial, _pursuit(trial, data), "tol", _TOLERANCES, truth, error)
        note = f"{setting}, its error {_distance(theirs.value, truth):.2g}"
        trial.compare(work, ours, "pyrpca, stopped early", theirs, holds=holds, note=note)
    with trial.part(f"{work}, against rpca"):
        theirs = trial.time(_projections(trial, data, 6), budget=3)
        note = f"its error {_distance(theirs.value, truth):.2g}"
        trial.compare(work, ours, "rpca, given the rank", theirs, holds=holds, note=note)


def _video(trial: Trial) -> None:
    if trial.size(False, tiny=True):
        frames = _corrupted((30, 200), 1)[1]
    else:
        frames = np.load(trial.data("video/shop.npz"))["frames"].reshape(157, -1) / 255
    pixels = np.ascontiguousarray(frames.T)
    pursuit = _pursuit(trial, pixels)
    theirs = trial.time(pursuit)
    background = theirs.value

    def away(found: np.ndarray) -> str:
        return f"{_distance(found, background):.1%} from pyrpca's background"

    ours = trial.time(lambda: bm.robust_pca(frames), budget=8)
    blunt = trial.time(lambda: bm.robust_pca(frames, scale=0.02), budget=5)
    for work, timing, target in (("Video", ours, 20), ("Video, scale=0.02", blunt, None)):
        fit = timing.value
        note = f"scale {fit.scale:.2g}, rank {fit.rank}, {away(fit.low_rank().T)}"
        holds = fit.certified and _distance(fit.low_rank().T, background) <= _NEAR
        trial.compare(work, timing, "pyrpca", theirs, target=target, holds=holds, note=note)

    compare = partial(trial.compare, "Video", ours, holds=ours.value.certified)
    early, setting = _stopped_early(trial, pursuit, "tol", _TOLERANCES, background, _NEAR)
    compare("pyrpca, stopped early", early, note=f"{setting}, {away(early.value)}")
    with trial.part("Video, against rpca"):
        projections = _projections(trial, pixels, 2)
        whole = trial.time(projections, budget=5)
        compare("rpca, given the rank", whole, target=5, note=away(whole.value))
        early, setting = _stopped_early(trial, projections, "max_iter", range(1, 100), whole.value, _NEAR)
        compare("rpca, given the rank, stopped early", early, note=f"{setting}, {away(early.value)}")
