"""Which tables are taken to have columns in different units."""

import numpy as np
import pytest

import bmfast as bm
from bmfast._data._inputs import read
from bmfast._data._scales import mismatch
from bmfast.sklearn import LowRankImputer

NOISE = np.random.default_rng(0).normal(size=(200, 8))
SPIKED = np.where(np.arange(1600).reshape(200, 8) == 11, 1e7, NOISE)


@pytest.mark.parametrize(
    ("table", "differs"),
    [
        (NOISE * [1, 1, 1, 1, 1, 1, 1, 100], True),
        (NOISE * [1, 1, 1, 1, 1, 2, 3, 8] + [0, 0, 0, 0, 0, 5, 9, 60], True),
        (np.c_[NOISE[:, :7] > 0, 50 * NOISE[:, 7]], True),
        (NOISE, False),
        (SPIKED, False),
        (np.exp(4 + 1.5 * NOISE + np.linspace(-1.5, 1.5, 8)).round(), False),
    ],
    ids=["spreads", "levels too", "beside yes and no", "alike", "an outlier", "play counts"],
)
def test_units_are_told_from_outliers_and_heavy_tails(table, differs):
    assert bool(mismatch(read(table)[0])) == differs


def test_the_imputer_standardises_unless_told_not_to(matrix, truth):
    units, gaps = np.array([1e4, 1, 1e-2] * 4), np.isnan(matrix)
    errors = [
        np.std((LowRankImputer(standardize=given).fit_transform(matrix * units) / units - truth)[gaps])
        for given in (None, False)
    ]
    assert errors[0] < 0.5 < errors[1]


def test_chosen_units_carry_over(matrix):
    units = np.array([1e4, 1, 1e-2] * 4)
    fit = bm.complete(matrix * units)
    np.testing.assert_allclose(fit.col_scales, np.nanstd(matrix * units, axis=0))
    assert bm.complete(matrix * units, lam=fit.lam, init=fit).objective == pytest.approx(
        fit.objective, rel=2e-4
    )


def test_without_offsets_the_scale_is_the_root_mean_square(matrix):
    fit = bm.complete(matrix, lam=1, standardize=True, offsets=False)
    np.testing.assert_allclose(fit.col_scales, np.sqrt(np.nanmean(matrix**2, axis=0)))


def test_a_checkpoint_in_the_data_s_own_units_goes_on_in_those(matrix, tmp_path):
    table, file = matrix * np.r_[1e3, np.ones(matrix.shape[1] - 1)], tmp_path / "progress"
    first = bm.complete(table, standardize=False, checkpoint=file)
    resumed = bm.complete(table, checkpoint=file)
    assert (resumed.lam, resumed.objective) == pytest.approx((first.lam, first.objective), rel=2e-4)


@pytest.mark.parametrize("options", [{"standardize": False}, {"unlisted": "zero"}])
def test_units_that_the_search_chose_do_not_bind_a_refit(matrix, options):
    table = matrix * np.r_[1e3, np.ones(matrix.shape[1] - 1)]
    first = bm.complete(table)
    assert first.summary()["standardized"]
    warm, cold = (bm.complete(table, lam=100, init=init, **options) for init in (first, None))
    assert warm.objective == pytest.approx(cold.objective, rel=2e-4)


@pytest.mark.parametrize("seed", [0, 5, 6])
def test_one_large_row_does_not_pass_for_units(seed):
    """A column's spread then only shows whether that row has a gap in it."""
    rng = np.random.default_rng(seed)
    panel = np.exp(0.5 * rng.normal(size=(80, 1))) * np.linspace(1, 2, 14)
    panel *= 1 + 0.03 * rng.normal(size=panel.shape)
    panel[3] *= 10
    gaps = np.random.default_rng(1 + seed).random(panel.shape) < 0.2
    gaps[3, :2] = True
    errors = [
        np.linalg.norm(bm.complete(np.where(gaps, np.nan, panel), standardize=given).filled() - panel)
        for given in (None, False)
    ]
    assert errors[0] < 1.2 * errors[1]
