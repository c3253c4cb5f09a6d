import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bmfast as bm
from bmfast._jobs.interactions._judge import Judge, Quality

FIXED = {"lam": 8.0, "confidence": 2.0, "rank": None}


def listening(seed=0, users=240, items=120, tastes=6):
    """A shuffled log with repeats. User u mostly plays the items of taste u % tastes."""
    rng = np.random.default_rng(seed)
    user = rng.integers(users, size=14 * users)
    liked = tastes * rng.integers(items // tastes, size=len(user)) + user % tastes
    item = np.where(rng.random(len(user)) < 0.85, liked, rng.integers(items, size=len(user)))
    return pd.DataFrame(
        {"user": user, "item": [f"i{j:03}" for j in item], "plays": rng.integers(1, 9, len(user))}
    )


def taste(items):
    return np.array([int(item[1:]) % 6 for item in items])


@pytest.fixture(scope="module")
def log():
    return listening()


@pytest.fixture(scope="module")
def fit(log):
    return bm.interactions(log, **FIXED, tol=1e-8)


@pytest.fixture(scope="module")
def chosen(log):
    return bm.interactions(log)


def test_the_objective_is_cvxpy_s():
    cp = pytest.importorskip("cvxpy")
    log = listening(users=12, items=18)[:50]
    totals = log.pivot_table("plays", "user", "item", "sum", fill_value=0).to_numpy()
    weights = 1 + 3 * np.log2(1 + totals / np.median(totals[totals > 0]))
    rows, cols = (((n + 1) / (n.mean() + 1)) ** 0.25 for n in ((totals > 0).sum(1), (totals > 0).sum(0)))
    X = cp.Variable(totals.shape)
    loss = cp.sum_squares(cp.multiply(np.sqrt(weights), X - (totals > 0))) / 2
    optimum = cp.Problem(cp.Minimize(loss + 2 * cp.normNuc(np.diag(rows) @ X @ np.diag(cols)))).solve(
        "CLARABEL"
    )
    fit = bm.interactions(log, lam=2, confidence=3, rank=None, tol=1e-7)
    assert fit.certified and fit.path is None and fit.held_out_ranking is None
    assert fit.objective == pytest.approx(optimum, rel=1e-6)

    limited = bm.interactions(log, lam=2, confidence=3, rank=2)
    assert (limited.status, limited.rank) == ("rank_limit", 2)
    assert 0 < limited.lower_bound < optimum < limited.objective


def test_every_form_of_the_same_events_gives_the_same_fit(log, fit):
    once_a_play = log.loc[log.index.repeat(log.plays)]
    matrix = sparse.coo_array((log.plays, (log.user, log.item.str[1:].astype(int))))
    with_idle = pd.concat([log, log[:30].assign(item="i000", plays=0)]).assign(day=1)
    for events, columns in [
        (once_a_play[["user", "item"]], None),
        ((log.user.to_numpy(), log.item.tolist(), log.plays / 60), None),
        (matrix, None),
        (with_idle[::-1], ("user", "item", "plays")),
    ]:
        other = bm.interactions(events, columns=columns, **FIXED, tol=1e-7)
        assert other.objective == pytest.approx(fit.objective, rel=1e-6)


def test_the_defaults_find_the_tastes_and_beat_popularity(chosen):
    best, ranking = chosen.recommend(n=3), chosen.held_out_ranking
    assert np.mean(taste(best.column) == best.row % 6) > 0.95
    assert (
        ranking["ndcg"] > 3 * ranking["popularity_ndcg"]
        and ranking["recall"] > 3 * ranking["popularity_recall"]
    )
    assert chosen.path.lam[chosen.path.best] == chosen.lam
    assert chosen.held_out_error == pytest.approx(1 - ranking["ndcg"])
    assert {"ndcg", "popularity_ndcg", "confidence", "gap"} <= chosen.summary().keys()


def test_the_reported_ranking_is_that_of_the_validation_events(log):
    later = listening(seed=1)[:600]
    fit = bm.interactions(log, validation=later, lam=8, confidence=2, rank=6)
    seen = log.groupby("user").item.agg(set)
    popular = log.drop_duplicates(["user", "item"]).item.value_counts().sort_index()
    popular = popular.sort_values(ascending=False, kind="stable").index
    lists = fit.recommend().groupby("row").column.agg(list)
    figures = []
    for user, items in later.groupby("user").item.agg(set).items():
        if wanted := items - seen[user]:
            gains = 1 / np.log2(np.arange(2, 12))
            tops = lists[user], [item for item in popular if item not in seen[user]][:10]
            hits = [np.isin(top, list(wanted)) for top in tops]
            figures.append(
                [[hit @ gains / gains[: len(wanted)].sum(), hit.sum() / len(wanted)] for hit in hits]
            )
    (own, baseline), found = np.mean(figures, axis=0), list(fit.held_out_ranking.values())
    np.testing.assert_allclose(found[:2], own, rtol=0.05)  # the final fit goes a little further
    np.testing.assert_allclose(found[2:], baseline, rtol=1e-12)


def test_the_rank_rises_for_as_long_as_the_ranking_does():
    fit = bm.interactions(listening(users=1200, items=1200, tastes=200))
    assert 64 <= fit.rank <= 256
    assert fit.certified or "rank=None" in fit.message


def judging(monkeypatch, ndcgs):
    """Give the trials these figures in turn, and the later ones nothing."""
    figures = iter(ndcgs)
    monkeypatch.setattr(Judge, "of_factors", lambda *_: Quality(next(figures, 0.0), 0.0))


@pytest.mark.parametrize(
    ("ndcgs", "rank"),
    [
        ([0.1, 0.101, 0.2], 64),
        ([0.1, 0.102, 0.1045, 0.2], 128),
        ([0.1, 0.102, 0.107, 0.108], 256),
    ],
)
def test_a_dearer_doubling_must_be_earned_by_a_larger_gain(monkeypatch, ndcgs, rank):
    judging(monkeypatch, ndcgs)
    events = sparse.coo_array(np.random.default_rng(0).random((400, 400)) < 0.1)
    assert bm.interactions(events, lam=0.5, confidence=2).rank == rank


def test_a_gain_within_the_noise_does_not_lower_lam(monkeypatch, log):
    def chosen_lam(lower):
        judging(monkeypatch, [0.1, 0.09, lower])  # at the first lam, above it and below it
        return bm.interactions(log, confidence=2, rank=8).lam

    assert chosen_lam(0.09) == chosen_lam(0.1005) > chosen_lam(0.103)


def test_a_user_passed_again_as_new_gets_the_same_scores(log, fit):
    own = log[log.user == 5]
    expected = fit.recommend(5, include_seen=True)
    amounts = own.groupby("item").plays.sum()
    matrix = sparse.coo_array((amounts, (0 * amounts, fit.col_labels.get_indexer(amounts.index))), (1, 120))
    for new in (own, own.assign(day=1), amounts, amounts.to_dict(), tuple(own.T.to_numpy().tolist()), matrix):
        found = fit.recommend(new=new, include_seen=True)
        np.testing.assert_allclose(found.score, expected.score, atol=1e-4)
    pd.testing.assert_frame_equal(fit.recommend(amounts.to_dict(), 500), fit.recommend(new=amounts, n=500))
    assert not set(fit.recommend(new=own).column) & set(own.item)
    np.testing.assert_allclose(fit.recommend(new=log).score, fit.recommend().score, atol=1e-4)


def test_an_event_without_an_amount_counts_once_or_as_the_median(log, fit):
    median = log.groupby(["user", "item"]).plays.sum().median()
    clicks = bm.interactions(pd.concat([log, log])[["user", "item"]], **FIXED)
    for model, amount in ((fit, median), (clicks, 1)):
        listed = model.recommend(new=["i001", "i007", "i001"])
        np.testing.assert_allclose(listed.score, model.recommend({"i001": 2 * amount, "i007": amount}).score)


@pytest.mark.parametrize("asked", [{"new": ["gone"]}, {"new": {"gone": 2}}, {"new": []}, {"rows": 999}])
def test_a_stranger_gets_the_most_popular_items(log, fit, asked):
    shares = log.groupby("item").user.nunique().nlargest(3) / 240
    with pytest.warns(UserWarning) as said:
        found = fit.recommend(n=3, **asked)
    assert "popularity" in str(said[-1].message)
    np.testing.assert_allclose(found.score, shares)


def test_features_recommend_items_that_have_no_events(log):
    items = [f"i{j:03}" for j in range(120)]
    genres = pd.DataFrame({"genre": pd.Categorical(taste(items))}, items)
    known = log[log.item < "i108"]
    fit = bm.interactions(known, col_features=genres)
    best = fit.recommend(n=2, candidates=items[108:])
    assert np.mean(taste(best.column) == best.row % 6) > 0.95
    assert set(taste(fit.similar("i110", n=5).other)) == {110 % 6}


def test_features_of_users_draw_a_new_one_as_they_drew_the_old(log):
    ages = pd.DataFrame({"group": pd.Categorical(np.arange(241) % 6)})
    fit = bm.interactions(log, row_features=ages, **FIXED, tol=1e-8)
    np.testing.assert_allclose(fit.recommend(new=log[log.user == 5]).score, fit.recommend(5).score, atol=1e-4)
    assert set(taste(fit.recommend(240).column)) == {0}


def test_empty_items_change_nothing_and_are_not_offered(log):
    cells = log.plays, (log.user, log.item.str[1:].astype(int))
    plain, padded = (
        bm.interactions(sparse.coo_array(cells, (240, items)), **FIXED, count_weighting=0)
        for items in (120, 2000)
    )
    assert padded.objective == pytest.approx(plain.objective, rel=2e-4)
    assert not padded.V[120:].any() and padded.recommend(n=5).column.max() < 120


def test_a_refit_keeps_the_choices_and_can_keep_the_axes(log, chosen):
    more = pd.concat([log, listening(seed=2, users=250, items=126)[:200]])
    refit = bm.interactions(more, lam=chosen.lam, init=chosen)
    assert (refit.confidence, refit.path) == (chosen.confidence, None)
    turned = refit.aligned_to(chosen)
    np.testing.assert_allclose(turned.U @ turned.V.T, refit.U @ refit.V.T, atol=1e-10)
    assert np.linalg.norm(turned.V[:120, : chosen.rank] - chosen.V) < 0.25 * np.linalg.norm(chosen.V)


def test_it_survives_saving_and_pickling(chosen, tmp_path):
    expected = chosen.recommend(new=["i001"])
    chosen.save(tmp_path / "model")
    for copy in (bm.load(tmp_path / "model"), pickle.loads(pickle.dumps(chosen))):
        assert (copy.confidence, copy.held_out_ranking) == (chosen.confidence, chosen.held_out_ranking)
        np.testing.assert_allclose(copy.recommend(new=["i001"]).score, expected.score)


@pytest.mark.parametrize("events", [([1], ["a"]), ([1, 1, 2], ["a", "b", "a"]), ([1, 2, 3] * 20, range(60))])
def test_tiny_logs(events):
    assert bm.interactions(events).certified


def test_a_time_limit_ends_the_search_with_a_model(log):
    fit = bm.interactions(log, max_time=0)
    assert fit.status == "time_limit" and len(fit.recommend(0)) == 10


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log.assign(day=1), {}, r"4 columns .*columns=\("),
        (lambda log: log.assign(plays=1.7e9 + log.index), {}, "'plays' seems to hold times"),
        (lambda log: log.assign(plays=-log.plays), {}, "has the amount -"),
        (lambda log: log.assign(plays=np.nan), {}, "has the amount nan"),
        (lambda log: log.assign(plays=0), {}, "no events"),
        (lambda log: log[:0], {}, "no events"),
        (lambda log: log.to_numpy(), {}, "not this ndarray"),
        (lambda log: log, {"columns": ("user", "song")}, "no column 'song'"),
        (lambda log: log, {"lam": 0}, "lam must be"),
        (lambda log: log, {"rank": "all"}, "rank must be"),
        (lambda log: log, {"validation": listening()[:50]}, "nothing to judge by"),
        (lambda log: log, {"validation": sparse.eye_array(7)}, "In validation=: The matrix has 7 rows"),
    ],
)
def test_bad_input_is_named(log, change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bm.interactions(change(log), **options)


def test_what_makes_no_sense_for_events_is_refused(fit):
    with pytest.raises(ValueError, match="no intervals"):
        fit.interval(0, "i000")
    with pytest.raises(ValueError, match="Leave out weights="):
        fit.recommend(new=["i000"], weights=[2])


@pytest.mark.parametrize("kind", [int, str])
def test_a_visitor_may_be_a_column_of_the_log_or_a_series_of_amounts(log, kind):
    pairs = log.iloc[:, :2].set_axis(["user", "item"], axis=1)
    pairs = pairs.assign(item=pd.factorize(pairs.item)[0]).astype({"item": kind})
    fit, own = bm.interactions(pairs, **FIXED), pairs[pairs.user == pairs.user.iloc[-1]]
    for visitor in own.item, own.item.value_counts(), own.groupby("item").item.count():
        pd.testing.assert_frame_equal(fit.recommend(new=visitor), fit.recommend(new=own.item.tolist()))


def test_a_column_of_dates_is_named(log):
    with pytest.raises(ValueError, match=r"'when' holds dates.*columns="):
        bm.interactions(log.iloc[:, :2].assign(when=pd.Timestamp("2024-03-01")))
