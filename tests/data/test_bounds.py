"""`clip` with a bound for each column is NumPy's clip of the plain predictions."""

import numpy as np
import pandas as pd
import pytest

import bmfast as bm

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    rng.normal(size=(200, 1)) * [1, 2, 3] + 0.1 * rng.normal(size=(200, 3)), columns=list("abc")
)
TABLE = TABLE.mask(np.eye(3, dtype=bool)[rng.integers(3, size=200)] & (rng.random((200, 1)) < 0.5))
LOW, HIGH = np.array([0, -np.inf, -1]), np.array([0.5, 0.5, 0.5])


@pytest.fixture(scope="module")
def plain():
    return bm.complete(TABLE, lam=1)


@pytest.mark.parametrize(
    "low", [LOW, [0, None, -1], {"c": -1, "a": 0}, pd.Series({"c": -1, "name": "ann", "b": np.nan, "a": 0})]
)
def test_each_column_has_its_bounds(plain, low, tmp_path):
    bm.complete(TABLE, lam=1, clip=(low, 0.5)).save(tmp_path / "fit")
    fit, rows, cols = bm.load(tmp_path / "fit"), np.arange(200)[:, None], np.array([list("abc")])
    np.testing.assert_allclose(fit.filled(), TABLE.fillna(plain.filled().clip(LOW, HIGH, axis=1)))
    np.testing.assert_allclose(
        fit.filled(TABLE[:9]), TABLE[:9].fillna(plain.filled(TABLE[:9]).clip(LOW, HIGH, axis=1))
    )
    np.testing.assert_allclose(fit.predict(rows, cols), plain.predict(rows, cols).clip(LOW, HIGH))
    best = fit.recommend(None, 1)
    np.testing.assert_allclose(best.score, fit.predict(best.row, best.column))


def test_intervals_keep_within_them():
    ends = bm.complete(TABLE, clip=(LOW, HIGH)).interval(np.arange(200)[:, None], np.array([list("abc")]))
    assert np.min(ends, axis=(0, 1))[[0, 2]].tolist() == [0, -1] and np.max(ends) == 0.5


@pytest.mark.parametrize(
    ("clip", "message"),
    [
        (([0, 1], None), "there are 3 columns"),
        (({"z": 0}, None), "'z'"),
        (([0, 2, 0], 1), r"low above its high in 1 column \('b'\)"),
        ({"a": 0, "b": 1}, r"\(low, high\)"),
    ],
)
def test_wrong_bounds(clip, message):
    with pytest.raises(ValueError, match=message):
        bm.complete(TABLE, lam=1, clip=clip)
