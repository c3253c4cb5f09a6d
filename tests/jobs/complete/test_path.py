"""The search for lam."""

import numpy as np
import pytest

import bmfast as bm


def sample(rank, noise, shape=(200, 60)):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    gaps = rng.random(shape) < 0.5
    return np.where(gaps, np.nan, truth + noise * rng.normal(size=shape)), truth, gaps


def error(fit, truth, gaps):
    return np.sqrt(np.mean((fit.filled() - truth)[gaps] ** 2))


@pytest.mark.parametrize("noise", [0.1, 2.0])
def test_the_chosen_lam_is_about_the_best(noise):
    data, truth, gaps = sample(3, noise)
    fit = bm.complete(data)
    path = fit.path
    assert (np.diff(path.lam) < 0).all()
    assert (path.rank[0], path.best, fit.lam) == (0, path.error.argmin(), path.lam[path.best])
    assert len(path.lam) <= 14
    others = [error(bm.complete(data, lam=fit.lam * by), truth, gaps) for by in (0.5, 0.7, 1.4, 2)]
    assert error(fit, truth, gaps) < 1.05 * min(others)


def test_noise_alone_gets_rank_0_without_a_large_rank_on_the_way():
    fit = bm.complete(sample(0, 1.0, (300, 200))[0])
    assert (fit.certified, fit.rank) == (True, 0)
    assert fit.path.rank.max() <= 16


def test_an_exact_matrix_is_recovered():
    data, truth, gaps = sample(2, 0.0)
    fit = bm.complete(data)
    assert fit.certified
    assert error(fit, truth, gaps) < 0.005


def test_the_seed_picks_the_held_out_cells_and_the_order_does_not(long):
    fits = [
        bm.complete(lines, layout="long", seed=seed)
        for lines, seed in [(long, 0), (long[::-1], 0), (long, 1)]
    ]
    np.testing.assert_array_equal(fits[0].path.error, fits[1].path.error)
    assert fits[0].path.error[0] != fits[2].path.error[0]


def test_limits_hold_through_the_search(matrix):
    assert bm.complete(matrix, max_rank=1).path.rank.max() == 1
    early = bm.complete(matrix, max_time=0)
    assert (early.status, len(early.path.lam)) in [("time_limit", 1), ("certified", 1)]
    assert early.lower_bound <= bm.complete(matrix, lam=early.lam).objective
