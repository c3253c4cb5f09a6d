"""Features of the rows and columns: the user's own, the pattern, and reweighting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bmfast as bm
from bmfast._data._features import read_features
from bmfast._data._labels import Labels
from bmfast._jobs.complete._features import cold_loadings

NAMES = {"columns": ("user", "film", "stars")}


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


@pytest.fixture(scope="module")
def world():
    """Stars follow from a user's age and town and a film's genre and year. Ten of each are cold."""
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"age": rng.normal(40, 10, 90), "town": rng.choice(["Ely", "Rye"], 90)})
    films = pd.DataFrame(
        {"genre": rng.choice(["war", "noir", "war|noir"], 50), "year": rng.normal(2e3, 9, 50)}
    )
    users.index, films.index = "u" + users.index.astype(str), "f" + films.index.astype(str)
    U = np.c_[(users.age - 40) / 10, users.town == "Ely"]
    V = np.c_[films.genre.str.contains("war") - 0.5, (films.year - 2000) / 9]
    truth = pd.DataFrame(3 + U @ V.T + U[:, :1] / 2, users.index, films.index)
    lines = (
        truth.iloc[:80, :40].rename_axis(index="user", columns="film").stack().rename("stars").reset_index()
    )
    lines = lines.sample(frac=0.25, random_state=0)
    lines["stars"] += 0.3 * rng.normal(size=len(lines))
    return lines, users, films, truth


@pytest.fixture(scope="module")
def fit(world):
    lines, users, films, _ = world
    return bm.complete(lines, **NAMES, row_features=users[::-1], col_features=films)


def everywhere(fit, table, **options):
    return fit.predict(np.array(table.index)[:, None], np.array(table.columns)[None], **options)


def test_features_help_and_predict_labels_with_no_observation(world, fit):
    lines, _, _, truth = world
    assert fit.certified
    assert "row features" in fit.summary()["features"]
    errors = everywhere(fit, truth) - truth.to_numpy()
    warm = truth.iloc[:80, :40]
    assert rms(errors[:80, :40]) < 0.7 * rms(everywhere(bm.complete(lines, **NAMES), warm) - warm.to_numpy())
    assert max(rms(errors[80:]), rms(errors[:, 40:])) < 0.25 < truth.stack().std() / 3
    assert fit.filled().shape == (80, 40)
    assert set(fit.recommend("u85", n=50)["column"]) == set(truth.columns)
    low, high = fit.interval("u85", "f45")
    assert low < truth.loc["u85", "f45"] < high
    np.testing.assert_allclose(fit.U.T @ fit.U, np.diag(fit.singular_values), atol=1e-8)


def test_labels_may_arrive_after_the_fit_was_saved(world, fit, tmp_path):
    _, users, films, truth = world
    fit.save(tmp_path / "model")
    late = {
        "row_features": users[80:].rename(index=str.upper),
        "col_features": films[40:].rename(index=str.upper),
    }
    cold = truth.iloc[80:, 40:]
    predicted = everywhere(
        bm.load(tmp_path / "model"), cold.rename(index=str.upper, columns=str.upper), **late
    )
    np.testing.assert_allclose(predicted, everywhere(fit, cold))
    with pytest.raises(ValueError, match=r"lacks the 1 column \('age'\)"):
        fit.predict("U80", "f0", row_features=late["row_features"][["town"]])


def test_an_earlier_fit_carries_its_program_over(world, fit):
    lines, *_ = world
    again = bm.complete(lines[::-1], **NAMES, lam=fit.lam, init=fit)
    assert again.summary()["features"] == fit.summary()["features"]
    assert again.objective == pytest.approx(fit.objective, rel=2e-4)
    assert "features" not in bm.complete(lines, **NAMES, lam=fit.lam).summary()


def test_features_that_say_nothing_do_no_harm(matrix, truth):
    rng, gaps = np.random.default_rng(5), np.isnan(matrix)
    noise = {"row_features": rng.normal(size=(60, 20)), "col_features": rng.normal(size=(12, 5))}
    plain, burdened = (rms((bm.complete(matrix, **given).filled() - truth)[gaps]) for given in ({}, noise))
    assert burdened < 1.05 * plain


@pytest.mark.parametrize(
    "loss", ["squared", "logistic", "poisson", bm.losses.Huber(0.5), bm.losses.Subbotin(3)]
)
def test_a_fitted_row_passed_as_new_gets_its_own_answer(matrix, truth, loss):
    values = {"logistic": 1.0 * (matrix > 3), "poisson": np.abs(matrix).round()}.get(loss, matrix)
    data, rows = np.where(np.isnan(matrix), np.nan, values), truth[:, :2]
    fit = bm.complete(data, loss=loss, lam=3, row_features=rows, col_features=truth[:2].T, tol=1e-7)
    assert fit.certified
    np.testing.assert_allclose(fit.filled(data[:9], row_features=rows[:9]), fit.filled()[:9], atol=5e-3)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_pattern_is_found_where_who_rates_what_tells_how(transposed, tmp_path):
    rng = np.random.default_rng(0)
    taste, kind = rng.choice([-1.0, 1.0], 900), np.repeat([-1.0, 1.0, 0.0], [10, 10, 40])
    seen = rng.random((900, 60)) < 0.1 + (kind != 0) * 0.1 + 0.2 * np.outer(taste, kind)
    truth = np.outer(taste, rng.normal(size=60) * (kind == 0))
    data = np.where(seen, truth + rng.normal(size=truth.shape), np.nan)
    used = seen.any(axis=1)
    data, truth, seen = (each[used].T if transposed else each[used] for each in (data, truth, seen))
    bm.complete(data, tol=1e-6).save(tmp_path / "model")
    fit = bm.load(tmp_path / "model")
    assert "pattern" in fit.summary()["features"] == fit.path.features[fit.path.best]
    plain = min(rms((bm.complete(data, lam=lam).filled() - truth)[~seen]) for lam in (4, 7, 12))
    assert rms((fit.filled() - truth)[~seen]) < 0.9 * plain
    np.testing.assert_allclose(fit.filled(data[:20]), fit.filled()[:20], atol=2e-2)


def test_reweighting_keeps_the_true_rank_and_beats_every_plain_lam():
    rng = np.random.default_rng(0)
    truth, gaps = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 60)), rng.random((200, 60)) < 0.5
    data = np.where(gaps, np.nan, truth + 0.5 * rng.normal(size=truth.shape))
    fit = bm.complete(data, tol=1e-6)
    assert (fit.certified, fit.summary()["features"]) == (True, "reweighting")
    assert 3 <= fit.rank <= 8
    plain = min(rms((bm.complete(data, lam=lam).filled() - truth)[gaps]) for lam in (2, 3, 4, 6))
    assert rms((fit.filled() - truth)[gaps]) < 0.85 * plain
    np.testing.assert_allclose(fit.filled(data[:20]), fit.filled()[:20], atol=1e-2)


def test_a_stopped_search_with_features_resumes_and_other_features_are_refused(world, fit, tmp_path):
    lines, users, films, _ = world
    options, rounds = NAMES | {"col_features": films, "checkpoint": tmp_path / "progress"}, []
    stop = {"callback": lambda step: rounds.append(step) or len(rounds) == 14}
    assert not bm.complete(lines, **options, row_features=users, **stop).certified
    for other in (None, users.assign(age=users.age.to_numpy()[::-1])):
        with pytest.raises(ValueError, match="checkpoint with row_features set to"):
            bm.complete(lines, **options, row_features=other)
    resumed = bm.complete(lines, **options, row_features=users)
    assert (resumed.lam, resumed.summary()["features"]) == (fit.lam, fit.summary()["features"])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3), st.permutations(range(6)))
def test_coding_ignores_units_types_and_order(scale, shift, order):
    labels = Labels.of_index("row", pd.Index(list("abcdef")))
    size, kinds = np.array([1, 2, np.nan, 4, 8, 3]), ["x", "y", "x", None, "y", "x"]
    plain = pd.DataFrame(
        {"size": size, "kind": kinds, "new": [1, 0, 0, 1, 1, 0], "day": range(6)}, labels.index
    )
    dressed = plain.assign(
        size=pd.array((size + shift) * scale, "Float64"),
        kind=pd.Categorical(kinds),
        new=plain.new == 1,
        day=pd.date_range("2020-01-01", periods=6),
    )
    coded = read_features(dressed.iloc[list(order)], labels).of(labels)
    np.testing.assert_allclose(coded, read_features(plain, labels).of(labels), atol=1e-8)
    np.testing.assert_allclose(
        coded[:, 0], np.nan_to_num((size - np.nanmean(size)) / np.nanstd(size)), atol=1e-8
    )


def test_cold_lines_get_the_weighted_regression():
    rng = np.random.default_rng(0)
    features, counts, exact = (
        np.c_[rng.normal(size=(50, 3)), np.ones(50)],
        rng.poisson(3, 50),
        rng.normal(size=(4, 2)),
    )
    lines = np.where(counts[:, None] > 0, features @ exact, 99)
    np.testing.assert_allclose(cold_loadings(features, lines, counts, np.ones(2)), exact, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda users: users.reset_index(drop=True), "none is among the data's"),
        (lambda users: pd.concat([users, users[:1]]), "the label 'u0' more than once"),
        (lambda users: users.assign(age=np.inf), "column 'age' of row_features, 'u0' has the value inf"),
        (lambda users: users.assign(age=1, town="Ely"), "No column of row_features tells"),
        (lambda users: users[["age"]].to_numpy(), "has 90 rows, but the data has 80"),
        (lambda users: sparse.eye_array(3), "has 3 rows"),
        (lambda users: "users.csv", "must be a DataFrame, or an array"),
    ],
)
def test_bad_features_are_named(world, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bm.complete(world[0], **NAMES, row_features=change(world[1]))


def test_unused_and_lacking_features_are_named(world):
    lines, users, *_ = world
    table = users[1:].assign(name=users.index[1:]).rename_axis("user").reset_index()
    with (
        pytest.warns(UserWarning, match="lacks 1 row"),
        pytest.warns(UserWarning, match="no value recurs.*'name'"),
    ):
        fit = bm.complete(lines, **NAMES, lam=5, row_features=table)
    with pytest.raises(ValueError, match="had no col_features"):
        fit.predict("u1", "f1", col_features=users)
