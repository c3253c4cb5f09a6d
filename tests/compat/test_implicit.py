"""The drop-in, against the real package."""

import io
import pickle

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from bmfast.compat.implicit import AlternatingLeastSquares

implicit = pytest.importorskip("implicit")
evaluation = pytest.importorskip("implicit.evaluation")
SETTINGS = {"factors": 6, "regularization": 2.0, "alpha": 1.5, "random_state": 0, "num_threads": 1}


def original(**settings):
    with threadpool_limits(1, "blas"):
        return implicit.cpu.als.AlternatingLeastSquares(**SETTINGS | settings)


@pytest.fixture(scope="module")
def plays():
    """Five tastes, with a few dislikes, a user with no plays and an item with none."""
    rng = np.random.default_rng(0)
    chances = np.where(np.arange(150)[:, None] % 5 == np.arange(90) % 5, 0.5, 0.02)
    amounts = rng.choice([-2, 0.4, 1, 3, 8], chances.shape, p=[0.04, 0.06, 0.4, 0.3, 0.2])
    amounts[7] = amounts[:, 11] = 0
    return sparse.csr_matrix(amounts * (rng.random(chances.shape) < chances), dtype=np.float32)


def fitted(model, plays):
    model.fit(plays, show_progress=False)
    return model


@pytest.fixture
def twins(plays):
    """Both packages' models, with the same factors."""
    theirs, ours = fitted(original(), plays), AlternatingLeastSquares(**SETTINGS)
    ours.user_factors, ours.item_factors = theirs.user_factors.copy(), theirs.item_factors.copy()
    return ours, theirs


def objective(model, plays):
    C, U, V = (
        model.alpha * plays.toarray(),
        model.user_factors.astype(float),
        model.item_factors.astype(float),
    )
    loss = np.sum(np.where(C, abs(C), 1) * (U @ V.T - (C > 0)) ** 2)
    return loss + model.regularization * (np.sum(U**2) + np.sum(V**2))


@pytest.mark.parametrize("settings", [{"factors": 5}, {"factors": 100, "regularization": 20.0}])
def test_both_reach_the_same_minimum(plays, settings):
    ours = fitted(AlternatingLeastSquares(**SETTINGS | settings, iterations=80), plays)
    theirs = fitted(original(**settings, iterations=80), plays)
    assert objective(ours, plays) == pytest.approx(objective(theirs, plays), rel=1e-4)
    for name in ("user_factors", "item_factors"):
        own, other = getattr(ours, name), getattr(theirs, name)
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
    assert not ours.user_factors[7].any() and not ours.item_factors[11].any()


def test_its_evaluation_takes_the_drop_in(plays):
    train, test = evaluation.train_test_split(plays.maximum(0), 0.8, random_state=0)
    ours, theirs = (
        evaluation.ranking_metrics_at_k(fitted(model, train), train, test, show_progress=False)
        for model in (AlternatingLeastSquares(**SETTINGS | {"factors": 5}), original(factors=5))
    )
    assert ours["ndcg"] > 0.3
    assert ours == pytest.approx(theirs, abs=0.03)


CALLS = [
    lambda model, C: model.recommend(3, C[3]),
    lambda model, C: model.recommend([3, 9, 3], C[[3, 9, 3]], N=4, filter_items=[0, 8, 13]),
    lambda model, C: model.recommend(np.arange(5), None, filter_already_liked_items=False),
    lambda model, C: model.recommend(0, C[20], recalculate_user=True),
    lambda model, C: model.recommend([1, 2], C[1:3], N=3, items=np.arange(80, 20, -2)),
    lambda model, C: model.recommend(1, None, filter_already_liked_items=False, items=[5, 2, 40]),
    lambda model, C: model.recommend(3, C[3], filter_items=np.arange(90) % 2 == 0),
    lambda model, C: model.rank_items(3, C[3], [50, 3, 8]),
    lambda model, C: model.similar_items(4),
    lambda model, C: model.similar_items([4, 5], N=3, filter_items=[4]),
    lambda model, C: model.similar_items(0, N=5, recalculate_item=True, item_users=C.T.tocsr()[6]),
    lambda model, C: model.similar_items(4, N=3, items=[9, 1, 14, 30]),
    lambda model, C: model.similar_users([0, 1], filter_users=[5]),
    lambda model, C: model.similar_users(2, N=2, users=[12, 3, 17]),
]


@pytest.mark.filterwarnings("ignore:rank_items is deprecated")
@pytest.mark.parametrize("call", CALLS)
def test_the_same_factors_give_the_same_answers(twins, plays, call):
    (ids, scores), (their_ids, their_scores) = (call(model, plays) for model in twins)
    np.testing.assert_allclose(scores, their_scores, atol=1e-4)
    assert (ids.dtype, scores.dtype, ids.shape) == (np.int32, np.float32, their_ids.shape)
    # Rounding may swap two that are nearly tied, or the last with the next.
    apart = np.abs(np.diff(scores, prepend=np.inf)) > 1e-4
    clear = (apart & np.roll(apart, -1, axis=-1))[..., :-1]
    np.testing.assert_array_equal(ids[..., :-1][clear], their_ids[..., :-1][clear])


def test_partial_fits_add_and_replace_rows(twins, plays):
    for model in twins:
        model.recommend(0, plays[0], recalculate_user=True)
        model.partial_fit_items([2, 92], plays.T.tocsr()[[30, 31]])
        model.partial_fit_users([152, 0, 5], plays[[8, 7, 9]])
    ours, theirs = twins
    np.testing.assert_allclose(ours.user_factors, theirs.user_factors, atol=1e-4)
    np.testing.assert_allclose(ours.item_factors, theirs.item_factors, atol=1e-4)
    assert ours.recalculate_user(0, plays[8]).shape == (6,)


def test_a_change_to_the_factors_is_seen(twins, plays):
    ours, _ = twins
    first = ours.recommend(3, plays[3])[0]
    ours.item_factors[first[0]] = 0
    assert ours.recommend(3, plays[3])[0][0] == first[1]


def test_too_few_items_are_padded(twins, plays):
    ids, scores = twins[0].recommend(3, plays[3], N=100)
    left = 90 - plays[3].nnz
    assert (ids[:left] >= 0).all() and (ids[left:] == -1).all() and len(ids) == 100
    assert (scores[left:] == -np.finfo(np.float32).max).all()


def test_a_callback_sees_each_iteration_and_the_same_loss(plays):
    losses = {}
    for model in (AlternatingLeastSquares(**SETTINGS | {"factors": 5}), original(factors=5)):
        model.calculate_training_loss, calls = True, []
        model.fit(plays.maximum(0), False, lambda *arguments, calls=calls: calls.append(arguments))
        assert [call[0] for call in calls] == list(range(15))
        losses[model] = calls[-1][2]
    assert min(losses.values()) == pytest.approx(max(losses.values()), rel=2e-3)


def test_a_fit_starts_from_the_present_factors(twins, plays):
    ours, theirs = twins
    ours.iterations = 1
    assert objective(fitted(ours, plays), plays) <= objective(theirs, plays) * (1 + 1e-5)


def test_files_and_pickles_go_both_ways(twins, plays, tmp_path):
    (ours, theirs), buffer = twins, io.BytesIO()
    expected = ours.recommend(3, plays[3], recalculate_user=True)[1]
    ours.save(tmp_path / "model")
    theirs.save(buffer)
    buffer.seek(0)
    copies = (
        type(theirs).load(str(tmp_path / "model")),
        type(ours).load(buffer),
        pickle.loads(pickle.dumps(ours)),
    )
    for model in copies:
        np.testing.assert_allclose(
            model.recommend(3, plays[3], recalculate_user=True)[1], expected, atol=1e-4
        )


def test_mistakes_are_named(twins, plays):
    ours, _ = twins
    with pytest.raises(ValueError, match="Call fit first"):
        AlternatingLeastSquares().recommend(0, plays[0])
    with pytest.raises(ValueError, match="1 row for every id"):
        ours.recommend(0, plays)
    with pytest.raises(IndexError, match="not in the model"):
        ours.recommend(0, plays[0], items=[90])
    with pytest.raises(ValueError, match="column 1 has the confidence nan"):
        ours.fit(sparse.csr_matrix([[1, np.nan]]))
    with pytest.raises(ValueError, match=r"user_factors must have shape \(3, 6\)"):
        ours.fit(plays[:3], show_progress=False)


@pytest.mark.parametrize("name", ["user_norms", "item_norms", "XtX", "YtY"])
def test_norms_and_gram_matrices(twins, name):
    np.testing.assert_allclose(*(getattr(model, name) for model in twins), rtol=1e-4, atol=1e-4)


def test_progress_shows_the_loss_and_calls_the_models_own_callback(plays, capsys):
    model, calls = AlternatingLeastSquares(**SETTINGS, calculate_training_loss=True), []
    model.fit(plays)
    assert "loss=" in capsys.readouterr().err
    model.fit_callback = lambda *arguments: calls.append(arguments)
    model.fit(plays, show_progress=False)
    assert len(calls) == model.iterations


def test_the_dtype_and_the_seed_are_kept(plays, tmp_path):
    model = fitted(AlternatingLeastSquares(**SETTINGS | {"random_state": 7}, dtype=np.float64), plays)
    assert model.recommend(0, plays[0])[1].dtype == np.float64
    model.save(tmp_path / "ours")
    assert model.load(tmp_path / "ours").random_state == 7
    fitted(original(random_state=np.random.default_rng(0)), plays).save(str(tmp_path / "theirs"))
    assert model.load(tmp_path / "theirs").random_state is None
