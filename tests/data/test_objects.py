"""Arrow, Polars and torch objects give what pandas' and NumPy's give. The last two are tried if installed."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bmfast as bm
from bmfast.compat.fancyimpute import SoftImpute
from bmfast.sklearn import LowRankImputer, RobustPCA, WeightedPCA

rng = np.random.default_rng(0)
X = np.where(
    rng.random((20, 4)) < 0.15, np.nan, rng.normal(size=(20, 1)) * [1, 2, 3, 4] + rng.random((20, 4))
)
W = rng.uniform(0.1, 10, X.shape)
FRAME, WEIGHTS = (pd.DataFrame(each, columns=list("abcd")) for each in (X, W))
ROWS, COLS = np.nonzero(~np.isnan(X))
JOBS = [bm.complete, bm.weighted_pca]


@pytest.fixture(params=["arrow", "polars"])
def table(request):
    if request.param == "arrow":
        return lambda frame: pa.Table.from_pandas(frame, preserve_index=False)
    return pytest.importorskip("polars").from_pandas


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("job", JOBS)
def test_weights_go_by_the_columns_names_and_the_rows_positions(table, job):
    expected = job(X, weights=W, lam=2).objective
    for data in (table(FRAME), FRAME.set_axis(rng.permutation(20))):
        assert job(data, weights=table(WEIGHTS[list("dbca")]), lam=2).objective == pytest.approx(expected)


def test_features_with_no_labels_go_by_position(table):
    data = FRAME.set_axis(rng.permutation(20))
    expected = bm.complete(X, row_features=W, lam=2).objective
    assert bm.complete(data, row_features=table(WEIGHTS), lam=2).objective == pytest.approx(expected)


def test_long_tables_and_their_columns(table):
    frame = pd.DataFrame({"u": ROWS, "i": COLS, "x": X[ROWS, COLS], "w": W[ROWS, COLS]})
    long, names, expected = table(frame), ("u", "i", "x"), bm.complete(X, weights=W, lam=2)
    for fit in (
        bm.complete(long, columns=names, weights="w", lam=2),
        bm.complete(tuple(long[name] for name in names), weights=long["w"], lam=2),
        bm.complete(frame.set_axis(rng.permutation(len(frame))), columns=names, weights=long["w"], lam=2),
    ):
        np.testing.assert_allclose(fit.predict(long["u"], long["i"]), expected.predict(ROWS, COLS), atol=1e-6)


def test_tables_in_the_other_jobs(table):
    assert bm.robust_pca(table(FRAME)).low_rank().equals(bm.robust_pca(FRAME).low_rank())
    for imputer in (SoftImpute(verbose=False), LowRankImputer(lam=1)):
        np.testing.assert_allclose(imputer.fit_transform(table(FRAME)), imputer.fit_transform(X))


@pytest.mark.parametrize("job", [bm.impute, lambda table: bm.complete(table, lam=2)])
def test_polars_gets_its_own_types_back(job):
    pl = pytest.importorskip("polars")
    kept = {
        "day": [datetime.date(1500, 1, 1 + k) for k in range(19)] + [None],
        "clock": [datetime.time(8, k) for k in range(20)],
        "order_id": [decimal.Decimal(10**25 + k) for k in range(20)],
    }
    table = pl.from_pandas(FRAME).hstack(pl.DataFrame(kept))
    back = pl.from_pandas(job(table).filled())
    assert back.schema == table.schema and back.select(*kept).equals(table.select(*kept))


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        bm.complete(pytest.importorskip("polars").from_pandas(FRAME).lazy())


@pytest.mark.parametrize("job", JOBS)
def test_tensors(torch, job):
    data, weights = torch.tensor(X, requires_grad=True), torch.tensor(W).bfloat16()
    expected = job(X, weights=weights.double().numpy(), lam=2).objective
    assert job(data, weights=weights, lam=2).objective == pytest.approx(expected)


def test_tensors_as_labels_and_as_sparse_matrices(torch):
    rows, cols, values = map(torch.tensor, (ROWS, COLS, X[ROWS, COLS]))
    expected = bm.complete(X, lam=2).predict(ROWS, COLS)
    for data in ((rows, cols, values), torch.tensor(np.nan_to_num(X)).to_sparse()):
        np.testing.assert_allclose(bm.complete(data, lam=2).predict(rows, cols), expected, atol=1e-6)


@pytest.mark.parametrize("estimator", [LowRankImputer(lam=1), WeightedPCA(1), RobustPCA()])
def test_estimators_honour_a_mask(estimator):
    masked = np.ma.masked_array(np.nan_to_num(X, nan=1e6), np.isnan(X))
    np.testing.assert_allclose(estimator.fit_transform(masked), estimator.fit_transform(X))
    np.testing.assert_allclose(estimator.transform(masked), estimator.transform(X))
