"""Recommending, similar columns, and a model without its observations."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import ortho_group

import bmfast as bm

FILMS = np.array([f"f{j:02}" for j in range(30)])


@pytest.fixture(scope="module")
def stars():
    rng = np.random.default_rng(0)
    whole = 3 + rng.normal(size=(50, 3)) @ rng.normal(size=(3, 30))
    return pd.DataFrame(
        np.where(rng.random(whole.shape) < np.linspace(0.8, 0.15, 30), whole, np.nan), None, FILMS
    )


@pytest.fixture(scope="module")
def fit(stars):
    return bm.complete(stars, lam=1.0, standardize=True)


def expected(fit, row, barred, n=5):
    scores = pd.Series(fit.predict(row, FILMS), FILMS).drop(barred, errors="ignore")
    return scores.nlargest(n)


@pytest.mark.parametrize("include_seen", [False, True])
def test_each_form_of_exclude(stars, fit, include_seen):
    own = {row: list(expected(fit, row, [], 12).index[::2]) for row in (3, 8)}
    pairs = pd.DataFrame([(row, film) for row, films in own.items() for film in films] + [(77, "gone")])
    for exclude, barred in [
        (None, {}),
        (own, own),
        (pairs, own),
        ([*own[3], "gone"], dict.fromkeys([3, 8, 9], own[3])),
    ]:
        found = fit.recommend([3, 8, 9, 3], 5, exclude=exclude, include_seen=include_seen)
        seen = {row: [] if include_seen else list(stars.loc[row].dropna().index) for row in (3, 8, 9)}
        wanted = pd.concat([expected(fit, row, seen[row] + barred.get(row, [])) for row in (3, 8, 9, 3)])
        assert found.column.tolist() == wanted.index.tolist()
        np.testing.assert_allclose(found.score, wanted)


def test_arrays_are_the_table_s_columns(fit):
    for array, (_, column) in zip(
        fit.recommend([1, 2], as_frame=False), fit.recommend([1, 2]).items(), strict=True
    ):
        assert type(array) is np.ndarray and array.tolist() == column.tolist()


def test_a_visitor_with_only_unknown_columns_gets_the_offsets(fit):
    with pytest.warns(UserWarning, match="never saw 1 column|Nothing is observed"):
        found = fit.recommend({"gone": 4.0}, n=3)
    np.testing.assert_allclose(found.score, np.sort(fit.col_offsets)[:-4:-1])


@pytest.mark.parametrize("shrinkage", [0, 10])
def test_similar_is_a_shrunken_cosine(stars, shrinkage):
    fit = bm.complete(stars, lam=1.0)
    unit, counts = fit.V / np.linalg.norm(fit.V, axis=1, keepdims=True), stars.count().to_numpy()
    scores = pd.DataFrame(unit @ unit.T * counts / (counts + shrinkage), FILMS, FILMS)
    found = fit.similar(n=4, shrinkage=shrinkage)
    for film, own in found.groupby("column"):
        wanted = scores.loc[film].drop(film).nlargest(4)
        assert own.other.tolist() == wanted.index.tolist()
        np.testing.assert_allclose(own.score, wanted)
    with pytest.warns(UserWarning, match="never saw 1 column"):
        few = fit.similar(["gone", "f01"], candidates=["f01", "f02"])
    assert few[["column", "other"]].to_numpy().tolist() == [["f01", "f02"]]


def test_at_rank_zero_nothing_is_similar(stars):
    assert bm.complete(stars, lam=1e6).similar().empty


def test_a_model_for_serving_holds_no_observation(stars, tmp_path):
    table = stars.assign(email="ann@example.org")
    fit = bm.complete(table)
    fit.save(tmp_path / "whole")
    fit.without_observations().save(tmp_path / "served")
    for name, holds in (("whole", True), ("served", False)):
        with zipfile.ZipFile(tmp_path / name) as archive:
            saved = b"".join(map(archive.read, archive.namelist()))
        assert any(value.tobytes() in saved for value in stars.stack().dropna().to_numpy()) == holds
        assert b"ann@example.org" not in saved
    served = bm.load(tmp_path / "served")
    np.testing.assert_array_equal(served.predict(3, FILMS), fit.predict(3, FILMS))
    pd.testing.assert_frame_equal(served.recommend(new=stars[:2]), fit.recommend(new=stars[:2]))
    pd.testing.assert_frame_equal(served.recommend(3, exclude=stars.loc[3].dropna().index), fit.recommend(3))
    with pytest.warns(UserWarning, match="holds no observations"):
        served.recommend(3)


def test_alignment_undoes_a_rotation_and_keeps_the_width(stars, tmp_path):
    first, narrow = (bm.complete(stars, lam=lam) for lam in (1.0, 14.0))
    turn = ortho_group.rvs(first.rank, random_state=0)
    first.V = first.V @ turn
    again = bm.complete(stars[FILMS[::-1]], lam=1.0, tol=1e-7).aligned_to(first)
    np.testing.assert_allclose(again.V[::-1], first.V, atol=0.05)
    narrow.aligned_to(first).save(tmp_path / "model")
    turned = bm.load(tmp_path / "model")
    assert 0 < turned.rank == narrow.rank < first.rank == turned.V.shape[1]
    np.testing.assert_allclose(turned.U @ turned.V.T, narrow.U @ narrow.V.T, atol=1e-10)
    with pytest.raises(ValueError, match="shares no column"):
        first.aligned_to(bm.complete(stars.add_prefix("x"), lam=9.0))


@pytest.mark.parametrize("offsets", [False, True])
def test_new_rows_among_zeros_solve_the_whole_row(offsets):
    """The rows are shorter and longer than the rank, with gaps and with weights on both sides of 1."""
    rng = np.random.default_rng(0)
    listed = rng.random((60, 40)) < np.linspace(0, 0.4, 60)[:, None]
    cells = np.nonzero(listed)
    data, weights = (
        sparse.coo_array((rng.choice(each, listed.sum()), cells), (60, 40)) for each in ([1, 3], [0, 0.5, 4])
    )
    fit = bm.complete(data, weights=weights, unlisted="zero", lam=18.0, offsets=offsets, tol=1e-10)
    every = np.arange(60)[:, None], np.arange(40)
    assert 2 < fit.rank < listed.sum(axis=1).max()
    np.testing.assert_allclose(fit.predict(*every, new=data, weights=weights), fit.predict(*every), atol=1e-4)
