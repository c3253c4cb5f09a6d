"""Events at a fixed rank, and serving

Both packages get the same rank, penalty and weights on the logs of the case above, and sweep in float32. The
goal is the objective after implicit's 15 iterations. The drop-in is timed for the fewest sweeps that reach
it. `bm.interactions` goes further, and also proves a bound on the convex optimum in float64.

Padding adds 15 empty items for each real one. The limit on its cost is the factor by which it enlarges the
factors.

A top ten is the mean over 100 users, after a first call. A new user is solved for and then ranked. implicit
is given its row of the sparse matrix ready made, and scores in float32. bmfast looks up labels, and its
scores are float64.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import bmfast as bm
from bmfast.compat.implicit import AlternatingLeastSquares

from ..harness import Timing, Trial
from . import _events

ORDER = 18
PEERS = _events.PEERS
_SETTINGS = {"Last.fm": (128, 35.0, 6.0), "Groceries": (64, 45.0, 1.0)}  # rank, penalty and confidence
_SWEEPS = (8, 10, 12, 13, 14, 15, 17, 20, 25, 30)


def _fitted(kind: Any, trial: Trial, weights: Any, rank: int, lam: float, iterations: int = 15) -> Any:
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = kind(rank, lam, iterations=iterations, num_threads=trial.threads, random_state=0)
        model.fit(weights, show_progress=False)
    return model


def _objective(model: Any, weights: Any) -> float:
    U, V, cells = model.user_factors.astype(float), model.item_factors.astype(float), weights.tocoo()
    x = bm.operators.Entries(cells.row, cells.col, cells.shape).forward(U, V)
    loss = np.vdot(U.T @ U, V.T @ V) - x @ x + cells.data @ (x - 1) ** 2
    return float(loss + model.regularization * (np.vdot(U, U) + np.vdot(V, V))) / 2


def _each(trial: Trial, call: Callable[[Any], Any], arguments: Any) -> Timing:
    call(arguments[0])
    whole = trial.time(lambda: [call(each) for each in arguments], repeats=7, budget=1)
    return Timing(whole.seconds / len(arguments), whole.repeats)


def _serve(trial: Trial, name: str, fit: Any, model: Any, amounts: Any, weights: Any) -> None:
    users = list(range(0, amounts.shape[0], max(amounts.shape[0] // 100, 1)))[:100]
    users = [user for user in users if amounts[user].nnz]
    rows, everyone = [(user, weights[user]) for user in users], np.arange(amounts.shape[0])
    visitors = [dict(zip(amounts[k].indices.tolist(), amounts[k].data.tolist(), strict=True)) for k in users]
    for work, ours, own, theirs, others in [
        ("one user", fit.recommend, users, lambda row: model.recommend(*row), rows),
        (
            "a new user",
            fit.recommend,
            visitors,
            lambda row: model.recommend(*row, recalculate_user=True),
            rows,
        ),
        ("all users", fit.recommend, [None], lambda ids: model.recommend(ids, weights), [everyone]),
    ]:
        peer = _each(trial, theirs, others)
        arrays = _each(trial, partial(ours, as_frame=False), own)
        trial.compare(f"{name}, top ten of {work}", arrays, "implicit", peer, target=1)
        if name == "Last.fm":
            trial.compare(
                f"{name}, top ten of {work}, as a DataFrame", _each(trial, ours, own), "implicit", peer
            )


def run(trial: Trial) -> None:
    for name, load in _events.logs(trial).items():
        with trial.part(name):
            (rank, lam, confidence), amounts = _SETTINGS[name], load(trial).train
            rank, weights = trial.size(rank, tiny=4), amounts.astype(np.float32)
            weights.data = 1 + confidence * np.log2(1 + weights.data / np.median(weights.data))
            peer = trial.peer("implicit.cpu.als").AlternatingLeastSquares
            theirs = trial.time(partial(_fitted, peer, trial, weights, rank, lam), budget=6)
            goal = _objective(theirs.value, weights)

            drop_in = partial(_fitted, AlternatingLeastSquares, trial)
            for sweeps in _SWEEPS:
                if reached := _objective(drop_in(weights, rank, lam, sweeps), weights) <= goal:
                    break
            ours = trial.time(partial(drop_in, weights, rank, lam, sweeps), budget=3)
            note = f"rank {rank}, {sweeps} sweeps"
            trial.compare(
                f"{name}, the drop-in", ours, "implicit", theirs, target=3, holds=reached, note=note
            )

            options: dict[str, Any] = {
                "lam": lam,
                "confidence": confidence,
                "rank": rank,
                "count_weighting": 0,
            }
            proven = trial.time(partial(bm.interactions, amounts, **options), budget=3)
            fit, work = proven.value, f"{name}, with a proven gap"
            trial.compare(
                work, proven, "implicit", theirs, holds=fit.objective <= goal, note=f"gap {fit.gap:.2g}"
            )

            (users, items), padded = weights.shape, sparse.csr_matrix(weights, copy=True)
            padded.resize(users, 16 * items)
            growth = trial.time(partial(drop_in, padded, rank, lam, sweeps), repeats=1).seconds / ours.seconds
            limit = round((users + 16 * items) / (users + items), 1)
            trial.figure(f"{name}, the drop-in", "time with padding over time without", growth, at_most=limit)
            _serve(trial, name, fit, theirs.value, amounts, weights)
