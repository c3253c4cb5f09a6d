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


def test_the_search_does_not_give_up_at_rank_0():
    n, rng = 600, np.random.default_rng(2)
    rows, cols = np.divmod(np.unique(rng.integers(0, n * n, 8 * n)), n)
    u, v = rng.normal(size=(2, n))
    fit = bm.complete((rows, cols, u[rows] * v[cols]), standardize=False)
    truth = np.outer(u[fit.row_labels], v[fit.col_labels])
    assert np.linalg.norm(fit.filled() - truth) < 0.5 * np.linalg.norm(truth)


@pytest.mark.parametrize("size", [1e4, 1e6])
def test_one_huge_term_does_not_hide_the_others(size):
    data, truth, gaps = sample(3, 0.1)
    rng = np.random.default_rng(3)
    huge = size * np.outer(rng.normal(size=200), rng.normal(size=60))
    assert error(bm.complete(data + huge, standardize=False), truth + huge, gaps) < 0.3


def test_validation_cells_judge_the_search_and_are_fitted_only_if_in_the_data(long):
    early, late = long[:400], long[400:]
    apart, within = (bm.complete(data, layout="long", validation=late) for data in (early, long))
    np.testing.assert_allclose(apart.path.error, within.path.error)
    assert (apart.observed, within.observed) == (len(early), len(long))
    missed = np.sqrt(np.mean((apart.predict(late.user, late.film) - late.stars) ** 2))
    assert apart.held_out_error == pytest.approx(missed, rel=0.2)
    with pytest.warns(UserWarning, match="validation= has no effect"):
        bm.complete(early, layout="long", validation=late, lam=1)
    for bad, message in [
        (late[:2], "has 2 cells"),
        (late.assign(stars=np.inf), "In validation="),
        (0.2, "validation= takes held-out cells"),
        (late.rename(columns={"stars": "score"}), "validation= takes held-out cells"),
        (long, "nothing to fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.complete(early, layout="long", validation=bad)


def test_validation_takes_every_form_of_data(matrix, frame):
    held = np.random.default_rng(0).random(matrix.shape) < 0.2
    by_label = bm.complete(frame, validation=frame.where(held).iloc[::-1, ::-1])
    by_position = bm.complete(matrix, validation=np.where(held, matrix, np.nan))
    np.testing.assert_allclose(by_label.path.error, by_position.path.error)
    with pytest.raises(ValueError, match="has 10 rows, but the data has 60"):
        bm.complete(matrix, validation=matrix[:10])
