"""Through PyTorch

One call gives the weighted squared residual of U V' and, by `backward`, its gradient in the factor. The
Hessian rows add one Hessian product by a second `grad`. Both sides use the same precision and threads.

The dense matrix is 4,000 x 2,000, with a weight on each cell. Autograd gets the faster of two ways to write
it. The sparse cells are the skewed 2M ratings, where it gets the faster of gathering rows and sampling a
dense product. `torch.compile` is not tried. torch is large, so `make bench` does not install it.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import bmfast as bm

from ..harness import Trial
from ._ratings import skewed

ORDER = 81
Function = Callable[[Any], Any]


def _gradient(torch: Any, function: Function, W: Any) -> Any:
    return torch.autograd.grad(function(W), W)[0]


def _hessian_product(torch: Any, function: Function, W: Any) -> Any:
    (gradient,) = torch.autograd.grad(function(W), W, create_graph=True)
    return torch.autograd.grad(gradient, W, W.detach())[0]


def _compare(
    trial: Trial, work: str, f: bm.Objective, rank: int, ways: list[Function], call: Any = _gradient
) -> None:
    from bmfast.compat.torch import as_function

    torch = trial.peer("torch")
    start = np.random.default_rng(1).standard_normal((sum(f.shape), rank)).astype(f.facts.dtype)
    W, function = (
        torch.from_numpy(start).requires_grad_(),
        as_function(bm.NuclearProblem(f, 0.0, balance=0.0)),
    )
    call(torch, function, W)  # the first `grad` of a gradient imports more of torch
    ours = trial.time(partial(call, torch, function, W), repeats=15, budget=0.7)
    best = min(ways, key=lambda way: trial.time(partial(call, torch, way, W), repeats=1).seconds)
    theirs = trial.time(partial(call, torch, best, W), budget=1)
    agree = bool((ours.value - theirs.value).norm() < 1e-3 * theirs.value.norm())
    trial.compare(f"{work}, rank {rank}, {start.dtype}", ours, "autograd", theirs, target=2, holds=agree)


def _dense(trial: Trial, torch: Any, dtype: type[np.floating]) -> None:
    n, m = trial.size((4000, 2000), tiny=(40, 20))
    rng = np.random.default_rng(0)
    observed, weights = rng.standard_normal((n, m)).astype(dtype), rng.random((n, m)).astype(dtype)
    f = bm.Objective(bm.operators.Identity((n, m)), observed, weights=weights, dtype=dtype)
    Y, w = torch.from_numpy(observed), torch.from_numpy(weights).flatten()

    def by_square(W: Any) -> Any:
        return w @ torch.addmm(Y, W[:n], W[n:].T, beta=-1).flatten().square() / 2

    def by_loss(W: Any) -> Any:
        return w @ torch.nn.functional.mse_loss(W[:n] @ W[n:].T, Y, reduction="none").flatten() / 2

    for rank in (16, 128):
        _compare(trial, "Dense", f, rank, [by_square, by_loss])
    _compare(trial, "Dense with Hessian", f, 16, [by_square, by_loss], _hessian_product)


def _sparse(trial: Trial, torch: Any, dtype: type[np.floating]) -> None:
    ratings = skewed(*trial.size((20_000, 5_000, 2_000_000), tiny=(200, 50, 2_000)))
    n, observed = ratings.shape[0], ratings.values.astype(dtype)
    weights = np.random.default_rng(0).random(len(observed)).astype(dtype)
    cells = bm.operators.Entries(ratings.rows, ratings.cols, ratings.shape)
    f = bm.Objective(cells, observed, weights=weights, dtype=dtype)
    y, w = torch.from_numpy(observed), torch.from_numpy(weights)
    rows, cols = torch.from_numpy(ratings.rows).long(), torch.from_numpy(ratings.cols).long()
    pattern = torch.sparse_coo_tensor(torch.stack([rows, cols]), y, ratings.shape).to_sparse_csr()

    def gathered(W: Any) -> Any:
        return w @ ((W.index_select(0, rows) * W[n:].index_select(0, cols)).sum(1) - y).square() / 2

    def sampled(W: Any) -> Any:
        return w @ torch.sparse.sampled_addmm(pattern, W[:n], W[n:].T, beta=-1).values().square() / 2

    _compare(trial, "Sparse", f, 16, [gathered, sampled])


def run(trial: Trial) -> None:
    with trial.part("Through PyTorch"), warnings.catch_warnings(action="ignore"):  # of sparse tensors' status
        torch = trial.peer("torch")
        torch.set_num_threads(trial.threads)
        for dtype in (np.float32, np.float64):
            _dense(trial, torch, dtype)
            _sparse(trial, torch, dtype)
