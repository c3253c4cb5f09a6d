"""Robust PCA

The video has 157 frames of 144 x 192 pixels, scaled to [0, 1]. bmfast runs with its defaults, to a
certificate. pyrpca runs principal component pursuit with the same penalty, and with one pixel per row, which
is its faster layout. `rpca` solves a different, non-convex problem, and is given the rank 2. A distance is a
Frobenius norm, relative to the background that pyrpca finds at its default tolerance.

Neither peer proves anything, and both can stop sooner than they do by default. So each is also timed when
stopped as early as leaves it within 2% of its own final answer: pyrpca at tolerances that fall by factors of
3, and `rpca` after 1, 2, 3 or more iterations.

The planted matrices have no noise, so bmfast polishes its answer after the proof. Their peer is accelerated
alternating projections (Cai, Cai and Wei, 2019) in NumPy. It is given the rank, and as many steps as bring it
within 1e-6 of the truth. On the first matrix, pyrpca is stopped at that error too. `rpca` is given the rank
6, since with the true rank of 5 its error is ten times as large.
"""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds

import bmfast as bm

from ..harness import Timing, Trial

PEERS = ["pyrpca", "rpca"]
JOB = "Robust PCA"
ORDER = 40
_NEAR = 0.02
_TOLERANCES = 0.1 / 3.0 ** np.arange(16)
_EXACT, _MOST_STEPS = 1e-6, 100
_INCOHERENCE, _DECAY = 5.0, 0.65  # the projections' mu and gamma


def _distance(found: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(found - reference) / np.linalg.norm(reference))


def _corrupted(shape: tuple[int, int], rank: int, share: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return truth, truth + (rng.random(shape) < share) * rng.uniform(-50, 50, shape)


def _accelerated_projections(data: np.ndarray, rank: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Factors after each step, which cuts large residuals and then projects within the tangent space."""
    beta = _INCOHERENCE * rank / (2 * np.sqrt(data.size))
    norm = svds(data, 1, tol=1e-2, random_state=0, return_singular_vectors=False)[0]
    left, sizes, right = svds(data * (np.abs(data) <= 2 * beta * norm), rank, tol=1e-2, random_state=0)
    right, threshold, small = right.T, beta * sizes.max(), np.empty_like(data)
    for step in itertools.count(1):
        scaled = left * sizes
        yield scaled, right
        np.subtract(data, np.matmul(scaled, right.T, out=small), out=small)
        small *= np.abs(small) <= threshold
        by_right, by_left = small @ right, (left.T @ small).T
        inside = left.T @ by_right
        new_left, below = np.linalg.qr(by_right - left @ inside)
        new_right, beside = np.linalg.qr(by_left - right @ inside.T)
        core = np.block([[np.diag(sizes) + inside, beside.T], [below, np.zeros((rank, rank))]])
        turn_left, spectrum, turn_right = np.linalg.svd(core)
        left = np.hstack([left, new_left]) @ turn_left[:, :rank]
        right = np.hstack([right, new_right]) @ turn_right[:rank].T
        sizes, threshold = spectrum[:rank], beta * (spectrum[rank] + _DECAY**step * spectrum[0])


def _against_projections(trial: Trial, work: str, truth: np.ndarray, data: np.ndarray, rank: int) -> Timing:
    ours = trial.time(lambda: bm.robust_pca(data), budget=2)
    error = _distance(ours.value.low_rank(), truth)
    holds = ours.value.certified and ours.value.rank == rank and error < _EXACT
    trial.figure(work, "relative error", error, at_most=_EXACT, holds=holds, note=f"rank {ours.value.rank}")
    for steps, (U, V) in enumerate(_accelerated_projections(data, rank)):
        if (reached := _distance(U @ V.T, truth)) < _EXACT or steps == _MOST_STEPS:
            break
    theirs = trial.time(
        lambda: next(itertools.islice(_accelerated_projections(data, rank), steps, None)), budget=2
    )
    note = f"{steps} steps, its error {reached:.2g}"
    trial.compare(work, ours, "accelerated projections", theirs, target=1 / 3, holds=holds, note=note)
    return ours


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
    side = trial.size(500, tiny=100)
    for size, rank, share in ((2 * side, 10, 0.2), (side, 5, 0.3), (side, 5, 0.1)):
        work = f"{size} x {size}, rank {rank}, {share:.0%} outliers"
        truth, data = _corrupted((size, size), rank, share)
        ours = _against_projections(trial, work, truth, data, rank)
    holds = ours.value.certified
    with trial.part(f"{work}, against pyrpca"):
        theirs, setting = _stopped_early(trial, _pursuit(trial, data), "tol", _TOLERANCES[10:], truth, _EXACT)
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
    fit = ours.value
    note = f"scale {fit.scale:.2g}, rank {fit.rank}, {away(fit.low_rank().T)}"
    holds = fit.certified and _distance(fit.low_rank().T, background) <= _NEAR
    trial.compare("Video", ours, "pyrpca", theirs, target=20, holds=holds, note=note)

    compare = partial(trial.compare, "Video", ours, holds=ours.value.certified)
    early, setting = _stopped_early(trial, pursuit, "tol", _TOLERANCES, background, _NEAR)
    compare("pyrpca, stopped early", early, note=f"{setting}, {away(early.value)}")
    with trial.part("Video, against rpca"):
        projections = _projections(trial, pixels, 2)
        whole = trial.time(projections, budget=5)
        compare("rpca, given the rank", whole, target=5, note=away(whole.value))
        early, setting = _stopped_early(trial, projections, "max_iter", range(1, 100), whole.value, _NEAR)
        compare("rpca, given the rank, stopped early", early, note=f"{setting}, {away(early.value)}")
