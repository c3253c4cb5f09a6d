"""Fills, intervals and draws against closed forms and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bmfast as bm
from bmfast._jobs.impute import _folds
from bmfast._jobs.impute._candidate import converge
from bmfast._jobs.impute._coding import Coding
from bmfast._jobs.impute._factors import Factors
from bmfast._jobs.impute._mixture import Mixture
from bmfast._jobs.impute._search import stacked

pytestmark = pytest.mark.filterwarnings("error")


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def conditional(table, mean, covariance):
    """The exact Gaussian means and variances."""
    means, variances = np.empty((2, *table.shape))
    for i, row in enumerate(table):
        seen = ~np.isnan(row)
        gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen]).T
        means[i] = mean + gain @ (row - mean)[seen]
        variances[i] = np.diag(covariance - gain @ covariance[seen])
    return means, variances


def factor_table(rows, cols, rank, seed=0):
    rng = np.random.default_rng(seed)
    V, noise = rng.normal(size=(cols, rank)), rng.uniform(0.2, 0.8, cols) ** 2
    X = rng.normal(size=(rows, rank)) @ V.T + np.sqrt(noise) * rng.normal(size=(rows, cols))
    gaps = rng.random(X.shape) < 0.2
    return X, gaps, np.where(gaps, np.nan, X), Factors(np.zeros(cols), V, noise, 1e-3)


def test_em_finds_the_closed_form_of_a_monotone_pattern():
    """With x complete, the likelihood factors into x's moments and y's regression on x (Anderson, 1957)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.where(x < 0.5, 1 + 2 * x + rng.normal(size=300), np.nan)
    table, seen = np.c_[x, y], x < 0.5
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    left = np.var(y[seen] - slope * x[seen])
    model = converge(Mixture.single(table, np.zeros(table.shape), 1e-9), table, 0, steps=150)
    assert_allclose(model.means[0], [x.mean(), intercept + slope * x.mean()], atol=1e-6)
    assert_allclose(
        model.covariances[0], x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, left]), 1e-6
    )


def test_the_factor_form_conditions_as_its_full_covariance_does():
    _, gaps, table, model = factor_table(12, 9, 3)
    covariance = model.loadings @ model.loadings.T + np.diag(model.noise)
    exact = conditional(table, model.means, covariance)
    for ours, theirs in zip(model.moments(table), exact, strict=True):
        assert_allclose(ours[gaps], theirs[gaps])
    densities = [
        stats.multivariate_normal(cov=covariance[seen][:, seen]).logpdf(row[seen])
        for row, seen in zip(table, ~gaps, strict=True)
    ]
    constant = (~gaps).sum() * np.log(2 * np.pi) / 2
    assert model.step(table, np.ones(12))[1] == pytest.approx(sum(densities) + constant)
    drawn = model.draw(np.tile(table, (3000, 1)), 1.0, np.random.default_rng(0)).reshape(3000, 12, 9)
    assert_allclose(drawn.mean(axis=0)[gaps], exact[0][gaps], atol=0.1)
    assert_allclose(drawn.var(axis=0)[gaps], exact[1][gaps], rtol=0.15)


@pytest.mark.parametrize("root", [2, 3])
def test_moments_of_powers(root):
    coding = Coding(np.zeros(1, int), np.array([root]), np.array([3.0]), np.array([0.5]), 1)
    nodes, weights = special.roots_hermitenorm(8)
    powers, weights = (3 + 0.5 * (0.4 + 0.7 * nodes)) ** root, weights / weights.sum()
    mean, variance = coding.decode_moments(np.array([[0.4]]), np.array([[0.49]]))
    assert (mean.item(), variance.item()) == pytest.approx(
        (weights @ powers, weights @ powers**2 - (weights @ powers) ** 2)
    )


def test_weights_go_by_inverse_variance_and_drop_the_useless():
    noise = np.random.default_rng(0).normal(size=(3, 50_000))
    assert_allclose(stacked([noise[0], np.sqrt(3) * noise[1], 10 * noise[2]]), [0.75, 0.25, 0], atol=0.02)


@pytest.mark.parametrize(
    ("rows", "cols", "excess"), [(1500, 8, 1.03), (80, 600, 1.12)], ids=["narrow", "wide"]
)
def test_gaussian_data_is_filled_nearly_as_well_as_by_the_true_model(rows, cols, excess, tmp_path):
    X, gaps, table, truth = factor_table(rows, cols, 3)
    bm.impute(table, clip=False).save(tmp_path / "fit")
    fit = bm.load(tmp_path / "fit")
    assert any("rank" in name for name in fit.summary()["models"]) == (cols > rows)
    means, variances = truth.moments(table)
    error = rmse((fit.filled() - X)[gaps])
    assert error < excess * rmse((means - X)[gaps])
    low, high = fit.interval(0.9)
    assert 0.87 < np.mean(((low <= X) & (high >= X))[gaps]) < 0.93
    assert np.corrcoef((high - low)[gaps], np.sqrt(variances[gaps]))[0, 1] > 0.7
    assert rmse((fit.draws(1)[0] - X)[gaps]) == pytest.approx(np.sqrt(2) * error, rel=0.1)


def test_mixtures_follow_a_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    y = x**2 - 2 + 0.1 * rng.normal(size=600)
    filled = bm.impute(np.c_[x, np.where(np.arange(600) < 100, np.nan, y)]).filled()
    assert rmse(filled[:100, 1] - y[:100]) < 0.4 * y.std()  # a straight line gains nothing here


def test_unrelated_columns_get_about_their_means():
    rng = np.random.default_rng(0)
    X, gaps = rng.normal(size=(400, 10)), rng.random((400, 10)) < 0.2
    table = np.where(gaps, np.nan, X)
    assert rmse((bm.impute(table).filled() - X)[gaps]) < 1.02 * rmse((np.nanmean(table, axis=0) - X)[gaps])


def test_a_sample_of_a_long_table_still_learns_a_rare_column(monkeypatch):
    monkeypatch.setattr(_folds, "_SAMPLED_ROWS", 200)
    monkeypatch.setattr(_folds, "_SAMPLED_PER_COLUMN", 100)
    X = np.random.default_rng(0).normal(size=(5000, 3)) @ [[1, 0, 1], [0, 1, 1], [0, 0, 0.1]]
    table = X.copy()
    table[80:, 2] = np.nan
    assert rmse(bm.impute(table, clip=False).filled()[80:, 2] - X[80:, 2]) < 0.25


def test_errors_foretell_those_on_the_gaps(people, fit):
    (full, gappy), errors, filled = people, fit.errors, fit.filled()
    assert errors.index.tolist() == full.columns.tolist()
    assert errors.gaps.tolist() == gappy.isna().sum().tolist()
    assert (errors.error < 0.75 * errors.baseline).all()
    for name in ("height", "percent"):
        assert errors.error[name] == pytest.approx(
            rmse((filled[name] - full[name])[gappy[name].isna()]), rel=0.4
        )
        assert errors.baseline[name] == pytest.approx(full[name].std(), rel=0.25)
    for name in ("tall", "team", "region"):
        assert errors.error[name] == pytest.approx(
            (filled[name] != full[name])[gappy[name].isna()].mean(), abs=0.15
        )
        assert errors.baseline[name] == pytest.approx(1 - full[name].value_counts(True).max(), abs=0.15)


def test_intervals_hold_in_every_kind_of_column(people, fit):
    (full, gappy), (low, high) = people, fit.interval(0.9)
    for name in full.columns.drop("team"):
        assert ((low[name] <= full[name]) & (full[name] <= high[name]))[gappy[name].isna()].mean() >= 0.8
    assert 0.1 < (low.tall != high.tall)[gappy.tall.isna()].mean() < 0.9
    sure = low.team.notna() & gappy.team.isna()
    assert 0 < sure.sum() < gappy.team.isna().sum()
    assert (low.team == full.team)[sure].mean() >= 0.85


def test_draws_depend_on_the_seed_alone(fit):
    first, second = fit.draws(2, seed=1)
    assert first.equals(fit.draws(1, seed=1)[0])
    assert not first.equals(second)
    assert not first.equals(fit.draws(1)[0])


def test_draws_include_the_model_s_own_uncertainty():
    """With 40 of 200 values known, their mean has the variance 1 / 40. Noise alone would say 1 / 110."""
    y = np.r_[stats.norm.ppf(np.linspace(0.0125, 0.9875, 40)), np.full(160, np.nan)]
    drawn = np.array(bm.impute(y[:, None], clip=False).draws(150))[..., 0]
    assert drawn.mean(axis=1).var() + drawn.var(axis=1).mean() / 200 == pytest.approx(1 / 40, rel=0.35)


def test_levels_that_are_missing_together_are_drawn_together():
    rng = np.random.default_rng(0)
    kind = rng.choice(["ant", "bee", "cod"], 900, p=[0.6, 0.3, 0.1])
    table = pd.DataFrame({"kind": kind, "flies": pd.array(kind == "bee"), "legs": 6.0 * (kind != "cod")})
    table.iloc[:400] = None
    drawn = pd.concat([each[:400] for each in bm.impute(table).draws(3)])
    assert_allclose(drawn.kind.value_counts(True), [0.6, 0.3, 0.1], atol=0.06)
    assert np.mean(drawn.flies == (drawn.kind == "bee")) > 0.95
    assert np.mean((drawn.legs > 3) == (drawn.kind != "cod")) > 0.95


def test_drawn_levels_keep_a_regression_unbiased():
    """Gaps are likelier where y is high. Linear probabilities alone would bias it."""
    rng, count = np.random.default_rng(0), 5000
    x = rng.normal(size=count)
    group = (np.c_[0 * x, x - 0.5, -x - 1.5] + rng.gumbel(size=(count, 3))).argmax(axis=1)
    y = 0.5 * x + (group == 1) - 1.0 * (group == 2) + rng.normal(size=count)
    gaps = rng.random((count, 2)) < special.expit(stats.zscore(y) - 1)[:, None]
    fit = bm.impute(np.c_[np.where(gaps, np.nan, np.c_[x, group]), y], categorical=[1])

    def coefficients(x, group, y):
        return np.linalg.lstsq(np.c_[x, group[:, None] == np.arange(3)], y)[0]

    pooled = np.mean([coefficients(*table.T) for table in fit.draws(4)], axis=0)
    assert_allclose(pooled, coefficients(x, group, y), atol=0.06)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("yeast-cell-cycle/expression.csv", 0.305),
        pytest.param("pm10-germany/pm10.csv.gz", 5.3, marks=pytest.mark.slow),
    ],
)
def test_real_panels(data_dir, name, target):
    X = pd.read_csv(data_dir / name).select_dtypes("number").dropna(how="all").to_numpy()
    hidden = (np.random.default_rng(0).random(X.shape) < 0.2) & ~np.isnan(X)
    assert rmse((bm.impute(np.where(hidden, np.nan, X)).filled() - X)[hidden]) <= target


def test_the_plot_shows_the_errors_and_both_kinds_of_value(people, fit):
    errors, first, *others = fit.plot().axes
    assert_allclose([bar.get_width() for bar in errors.patches], fit.errors.error / fit.errors.baseline)
    name = first.get_title().split()[0]
    observed, filled = (patch.get_data() for patch in first.patches)
    for shown, values in (
        (observed, people[1][name].dropna()),
        (filled, fit.filled()[name][people[1][name].isna()]),
    ):
        assert_allclose(shown.values, np.histogram(values.astype(float), shown.edges)[0] / len(values))
    assert len(others) == 8


def test_draws_extrapolate_where_the_gaps_lie_beyond_the_observed_range():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = np.rint(2 * x + 0.6 * rng.normal(size=1000))  # whole, so that it is matched to observed values
    fit = bm.impute(np.c_[x, np.where(x > 0.8, np.nan, y)])
    assert np.mean([np.polyfit(*table.T, 1)[0] for table in fit.draws(5)]) == pytest.approx(2, abs=0.1)
    low, high = (end[:, 1] for end in fit.interval(0.9))
    assert ((low <= y) & (y <= high))[x > 0.8].mean() > 0.8


def test_spikes_keep_their_shares_and_their_relations_in_draws():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    works = rng.random(2000) < special.expit(0.8 + x)
    hours, gaps = (
        works * np.where(rng.random(2000) < 0.5, 40, rng.uniform(10, 60, 2000)),
        rng.random(2000) < special.expit(x - 1),
    )
    drawn = np.array(bm.impute(np.c_[x, np.where(gaps, np.nan, hours)]).draws(5))[..., 1]
    for value in (0, 40):
        assert np.mean(drawn[:, gaps] == value) == pytest.approx(np.mean(hours[gaps] == value), abs=0.05)
    assert np.polyfit(x, drawn.mean(axis=0), 1)[0] == pytest.approx(np.polyfit(x, hours, 1)[0], rel=0.1)


def test_a_positive_column_has_positive_draws():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 5, 300)
    y = np.where(x < 1.5, np.nan, np.abs(x - 1 + 0.2 * rng.normal(size=300)))
    drawn = np.array(bm.impute(np.c_[x, y]).draws(2))[..., 1]
    assert 0 < drawn.min() < np.nanmin(y)


def test_duplicate_rows_are_held_out_together():
    X, gaps, table, _ = factor_table(60, 8, 2)
    low, high = (end[::5] for end in bm.impute(np.repeat(table, 5, axis=0)).interval(0.9))
    assert ((low <= X) & (high >= X))[gaps].mean() > 0.8


def test_held_out_cells_come_in_blocks_where_the_gaps_do():
    """Two near copies are missing together. A scattered cell of one would be given away by the other."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 600))
    table = np.c_[x, y, y + 0.05 * rng.normal(size=600)]
    table[rng.random(600) < 0.25, 1:] = np.nan
    assert bm.impute(table).errors.error[1] == pytest.approx(1, rel=0.2)
