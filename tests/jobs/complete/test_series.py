import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bmfast as bm


def sensors(length=240, count=6, seed=0, noise=0.2):
    """Hourly series with scattered gaps, runs and blackouts, and their true values."""
    rng = np.random.default_rng(seed)
    truth = np.cumsum(rng.normal(size=(length, 2)), 0) @ rng.normal(size=(2, count))
    truth += noise * rng.normal(size=truth.shape)
    gaps = rng.random(truth.shape) < 0.05
    for start in rng.integers(2, length - 12, length // 20):
        gaps[start : start + rng.integers(1, 4)] = True
    for start in rng.integers(2, length - 12, length // 20):
        gaps[start : start + 10, rng.integers(count)] = True
    index = pd.date_range("2024", periods=length, freq="h", name="hour")
    truth = pd.DataFrame(truth, index, [f"s{k}" for k in range(count)])
    return truth.mask(gaps), truth


def error(filled, truth):
    return float(np.sqrt(np.mean((np.asarray(filled, float) - np.asarray(truth)) ** 2)))


@pytest.fixture(scope="module")
def panel():
    table, truth = sensors()
    return table, truth, bm.complete(table)


def test_blackouts_are_filled_from_their_neighbours(panel):
    table, truth, fit = panel
    assert fit.certified
    assert error(fit.filled(), truth) < error(table.interpolate(limit_direction="both"), truth)
    assert fit.summary()["order"] == "rows, by the index"
    assert fit.summary()["span"] > 1
    assert fit.path.lam[fit.path.best] == fit.lam
    assert not fit.row_offsets.any()


def test_the_fit_is_the_optimum_of_the_documented_program():
    cp = pytest.importorskip("cvxpy")
    table = sensors(24, 3)[0].iloc[np.r_[0:9, 12:24]]
    fit = bm.complete(table.to_numpy(), lam=0.5, offsets=False, count_weighting=0, ordered=True, tol=1e-7)
    span, steps, seen = fit.summary()["span"], np.arange(len(table)), table.notna().to_numpy()
    K = np.exp(-np.abs(steps[:, None] - steps) / span) / (1 - np.exp(-2 / span))
    Z = cp.Variable(table.shape)
    misses = cp.multiply(seen, np.linalg.cholesky(K) @ Z - table.fillna(0).to_numpy())
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(misses) / 2 + 0.5 * cp.normNuc(Z))).solve("CLARABEL")
    assert fit.objective == pytest.approx(optimum, rel=1e-5)
    assert fit.lower_bound <= optimum * (1 + 1e-6)


def long_table(table):
    return table.reset_index().melt("hour", var_name="sensor").sample(frac=1, random_state=0)


FORMS = {
    "newest first": lambda t: bm.complete(t[::-1]).filled()[::-1],
    "shuffled": lambda t: bm.complete(t.sample(frac=1, random_state=0)).filled().sort_index(),
    "periods": lambda t: bm.complete(t.to_period()).filled(),
    "text": lambda t: bm.complete(t.reset_index().astype({"hour": str})).filled()[t.columns],
    "years": lambda t: bm.complete(t.set_axis(np.arange(len(t)) + 1700)).filled(),
    "year and month": lambda t: bm.complete(
        t.reset_index(drop=True).assign(year=2000 + np.arange(len(t)) // 12, month=1 + np.arange(len(t)) % 12)
    ).filled()[t.columns],
    "columns": lambda t: bm.complete(t.T).filled().T,
    "long": lambda t: bm.complete(long_table(t), columns=("hour", "sensor", "value")).filled(),
    "long, turned": lambda t: bm.complete(long_table(t), columns=("sensor", "hour", "value")).filled().T,
    "array": lambda t: bm.complete(t.to_numpy(), ordered=True).filled(),
    "array, turned": lambda t: bm.complete(t.to_numpy().T, ordered="columns").filled().T,
    "weights": lambda t: bm.complete(t, weights=np.tile([1.0, 2.0], (len(t), 3))).filled(),
    "no offsets": lambda t: bm.complete(t, offsets=False).filled(),
    "lam": lambda t: bm.complete(t, lam=0.5, standardize=False).filled(),
    "features": lambda t: bm.complete(t, col_features=t.corr().iloc[:, :2]).filled(),
    "features of the times": lambda t: bm.complete(t, row_features=t.index.hour.to_numpy()[:, None]).filled(),
    "validation": lambda t: bm.complete(t, validation=t.iloc[5::9]).filled(),
}


QUICK = ("newest first", "text", "columns", "long", "weights", "features")


@pytest.mark.parametrize(
    "form", [pytest.param(k, marks=[] if k in QUICK else pytest.mark.slow) for k in FORMS]
)
def test_every_form_of_a_series_uses_its_order(panel, form):
    table, truth, fit = panel
    assert error(FORMS[form](table), truth) < 1.1 * error(fit.filled(), truth)


def test_uneven_times_weigh_the_nearer_neighbour_more():
    days = np.cumsum(np.tile([1, 9], 40))
    truth = np.column_stack([np.sin(days / 90), np.cos(days / 70)])
    table = pd.DataFrame(truth.copy(), pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    table.iloc[3:-3:7] = np.nan
    assert error(bm.complete(table).filled(), truth) < error(table.interpolate(), truth) / 5


def test_mostly_empty_times_are_kept():
    truth = sensors(noise=0.01)[1]
    table = truth.copy()
    table.iloc[np.arange(len(table)) % 3 > 0] = np.nan
    assert error(bm.complete(table).filled(), truth) < 1.1 * error(table.interpolate(), truth)


def test_an_order_that_says_nothing_changes_nothing():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(300, 2)) @ rng.normal(size=(2, 12)), pd.date_range("2020", periods=300)
    )
    table += rng.normal(size=(300, 1))
    table = (table + 0.3 * rng.normal(size=table.shape)).mask(rng.random(table.shape) < 0.2)
    fit = bm.complete(table)
    assert fit.summary()["span"] == 0
    assert_array_equal(fit.filled(), bm.complete(table, ordered=False).filled())


def test_what_has_no_order_unless_told(panel):
    table = panel[0].dropna(how="all")
    ratings = long_table(table.set_axis(pd.RangeIndex(len(table), name="hour"))).dropna()
    ratings = ratings.set_axis(["user", "item", "rating"], axis=1).assign(timestamp=10**9 + ratings.index)
    explicit = {"lam": 1.0, "offsets": False, "count_weighting": 0}
    repeated = table.set_axis(table.index.floor("D"))
    for data, options in [(table.to_numpy(), {}), (ratings, {}), (repeated, {}), (table, explicit)]:
        assert "order" not in bm.complete(data, **options).summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordered": "rows"}, "ordered must be"),
        ({"ordered": True, "lam": 0}, "no penalty"),
        ({"ordered": True, "unlisted": "zero"}, "no gaps"),
    ],
)
def test_refusals(panel, options, message):
    with pytest.raises(ValueError, match=message):
        bm.complete(panel[0], **options)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_counts_and_bits(loss):
    rng, (table, truth) = np.random.default_rng(0), sensors(120)
    levels = (truth - truth.mean()) / truth.std()
    means = np.exp(2 + levels) if loss == "poisson" else 1 / (1 + np.exp(-3 * levels))
    drawn = rng.poisson(means) if loss == "poisson" else rng.random(means.shape) < means
    data = 0 * table + drawn
    rows, cols = np.nonzero(data.isna().to_numpy())
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fits = [bm.complete(data, loss=loss, ordered=ordered) for ordered in ("auto", False)]
    smooth, blind = (
        error(f.predict(data.index[rows], data.columns[cols]), means.values[rows, cols]) for f in fits
    )
    assert fits[0].certified
    assert smooth < 0.8 * blind


def test_intervals_hold_and_widen_in_blackouts():
    table, truth = sensors(1200, seed=1)
    rows, cols = np.nonzero(table.isna().to_numpy())
    low, high = bm.complete(table).interval(table.index[rows], table.columns[cols])
    inside = (low <= truth.values[rows, cols]) & (truth.values[rows, cols] <= high)
    in_blackout = table.isna().all(axis=1).to_numpy()[rows]
    assert 0.85 < inside[in_blackout].mean() < 0.99
    assert 0.85 < inside[~in_blackout].mean() < 0.99
    assert np.median((high - low)[in_blackout]) > 1.5 * np.median((high - low)[~in_blackout])


def test_a_time_that_the_table_lacks_is_as_good_as_an_empty_row(panel):
    table, _, fit = panel
    options = {"lam": fit.lam, "init": fit, "tol": 1e-9, "count_weighting": 0}
    whole, short = (bm.complete(each, **options) for each in (table, table.dropna(how="all")))
    absent = table.index[table.isna().all(axis=1)]
    assert short.summary()["span"] == fit.summary()["span"]
    assert_allclose(short.predict(absent, "s0"), whole.predict(absent, "s0"), atol=1e-3)
    ahead = table.index[-1] + pd.to_timedelta([1, 30], "h")
    low, high = fit.interval(ahead, "s0")
    assert low[0] < table["s0"].iloc[-1] < high[0]
    assert high[1] - low[1] > 2 * (high[0] - low[0])


def test_a_closing_blackout_is_filled_from_the_last_values():
    truth = sensors()[1]
    table = truth.copy()
    table.iloc[-12:] = np.nan
    assert error(bm.complete(table).filled(), truth) < 1.1 * error(table.ffill(), truth)


@pytest.mark.parametrize("as_column", [False, True])
def test_new_rows_are_a_series_on_the_fits_clock(panel, as_column):
    table = panel[0].reset_index() if as_column else panel[0]
    fit, series = bm.complete(table, tol=1e-8), panel[0].columns
    assert_allclose(fit.filled(table[::-1])[::-1][series], fit.filled()[series], atol=1e-2)
    # A row that is years away says nothing of the others.
    rows = panel[0][panel[0].isna().sum(axis=1) == 1].iloc[[0, -1]]
    rows.index = pd.to_datetime(["2030", "2060"]).rename("hour")
    rows = rows.reset_index() if as_column else rows
    assert_allclose(fit.filled(rows)[series].iloc[:1], fit.filled(rows.iloc[:1])[series], atol=1e-6)


def test_a_saved_fit_answers_alike(panel, tmp_path):
    table, _, fit = panel
    fit.save(tmp_path / "fit.bmfast")
    loaded = bm.load(tmp_path / "fit.bmfast")
    assert loaded.summary()["span"] == fit.summary()["span"]
    assert_array_equal(loaded.filled(table[:50]), fit.filled(table[:50]))
    assert_array_equal(loaded.interval(table.index, "s1"), fit.interval(table.index, "s1"))


@pytest.mark.slow
def test_a_checkpoint_resumes_from_any_stage(tmp_path):
    table, truth = sensors(500)
    rounds = []
    whole = bm.complete(table, callback=rounds.append)
    for share in (0.3, 0.8, 0.95, 2):
        path, left = tmp_path / f"{share}.bmfast", iter(range(int(share * len(rounds))))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            bm.complete(table, checkpoint=path, callback=lambda _, left=left: next(left, None) is None)
        fit = bm.complete(table, checkpoint=path)
        assert fit.certified
        assert error(fit.filled(), truth) == pytest.approx(error(whole.filled(), truth), rel=0.02)
    assert fit.summary()["span"] == whole.summary()["span"]
    with pytest.raises(ValueError, match="with ordered set to"):
        bm.complete(table, checkpoint=path, ordered=False)


def test_the_transformer_has_no_order_unless_told(panel):
    LowRankImputer = pytest.importorskip("bmfast.sklearn").LowRankImputer
    table, truth, fit = panel
    assert "order" not in LowRankImputer().fit(table.dropna(how="all")).result_.summary()
    imputer = pickle.loads(pickle.dumps(LowRankImputer(ordered=True).fit(table)))
    assert error(imputer.transform(table), truth) < 1.1 * error(fit.filled(), truth)


def test_the_figure_shows_fills_and_intervals(panel):
    pytest.importorskip("matplotlib")
    fit = panel[2]
    figure = fit.plot()
    assert len(figure.axes) == 4
    for axes in figure.axes:
        times, filled = axes.lines[0].get_data()
        assert_allclose(filled, fit.filled()[axes.get_title("left")].reindex(times, method="nearest"))
        assert axes.collections


@pytest.mark.parametrize("length", [3, 5, 9, 19])
def test_a_short_series(length):
    table = pd.DataFrame(
        {"a": np.arange(length) ** 1.2, "b": 50.0 - np.arange(length)}, np.arange(length) + 2000
    )
    truth, table.iloc[1] = table.copy(), np.nan
    assert_allclose(bm.complete(table).filled(), truth, atol=0.4)


def test_an_empty_time_in_the_columns_is_filled_at_its_neighbours_scale():
    sizes = np.random.default_rng(0).lognormal(size=(20, 1))
    truth = pd.DataFrame(sizes * 1.2 ** np.arange(30), columns=range(1990, 2020))
    table = truth.copy()
    table[2015] = np.nan
    assert_allclose(bm.complete(table).filled()[2015].sum(), truth[2015].sum(), rtol=0.1)
