import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bmfast as bm
from bmfast.sklearn import TableImputer

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
Y = RNG.normal(size=150)
X = Y[:, None] + 0.3 * RNG.normal(size=(150, 3))
GAPS = (RNG.random(X.shape) < 0.2) & [False, True, True]
MIXED = pd.DataFrame(
    {
        "x": X[:, 0],
        "count": pd.array(np.rint(5 * X[:, 1]), "Int64"),
        "side": np.where(X[:, 2] > 0, "up", "down"),
    }
).mask(GAPS)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_mask_marks_gaps_and_the_precision_is_kept(dtype):
    masked = np.ma.array(np.where(GAPS, 999, X).astype(dtype), mask=GAPS)
    filled = TableImputer().fit_transform(masked)
    assert filled.dtype == dtype
    assert_array_equal(filled, bm.impute(masked.filled(np.nan)).filled())


def test_masked_integers_get_whole_numbers():
    filled = TableImputer().fit_transform(np.ma.array(np.rint(5 * X).astype(int), mask=GAPS))
    assert_array_equal(filled, np.rint(filled))


def test_a_table_keeps_its_dtypes_and_gains_indicators():
    imputer = TableImputer(add_indicator=True).set_output(transform="pandas")
    indicators = {f"missingindicator_{name}": MIXED[name].isna() * 1.0 for name in ("count", "side")}
    assert_frame_equal(imputer.fit_transform(MIXED), bm.impute(MIXED).filled().assign(**indicators))


def test_the_default_output_is_an_array():
    assert TableImputer().fit_transform(MIXED).tolist() == bm.impute(MIXED).filled().to_numpy().tolist()
    assert TableImputer().fit_transform(MIXED[["x", "count"]]).dtype == np.float64


def test_a_pipeline_takes_categories():
    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    pipeline = make_pipeline(TableImputer().set_output(transform="pandas"), encoder, Ridge())
    assert cross_val_score(pipeline, MIXED, Y, cv=2).min() > 0.9


def test_a_column_that_was_empty_becomes_zeros():
    imputer = TableImputer().fit(np.c_[X, np.full(150, np.nan)])
    assert imputer.transform([[0, 0, 0, np.nan], [0, 0, 0, 5]])[:, 3].tolist() == [0, 5]


def test_a_pickle_holds_no_training_row_and_no_unused_level():
    table = MIXED.assign(mail=pd.Categorical([f"secret{k % 3}" for k in range(150)]))
    imputer = TableImputer(exclude=["mail"]).fit(table.rename("secret{}".format))
    content = pickle.dumps(imputer)
    assert b"secret" not in content
    assert sum(value.tobytes() in content for value in X[:, 0]) <= 2  # the ends of its range
    assert_array_equal(pickle.loads(content).transform(table), imputer.transform(table))
    assert imputer.result_.filled().shape == table.shape


def test_there_is_no_order_unless_told():
    series = pd.DataFrame({"y": np.cumsum(Y)}, pd.date_range("2024", periods=150)).mask(GAPS[:, 1:2])
    assert np.ptp(TableImputer().fit_transform(series)[GAPS[:, 1]]) == pytest.approx(0, abs=1e-9)
    assert_allclose(TableImputer(ordered="auto").fit_transform(series), bm.impute(series).filled())


def test_codes_and_nullable_arrays_mark_gaps():
    expected = TableImputer(add_indicator=True).fit_transform(np.where(GAPS, np.nan, X))
    coded = TableImputer(add_indicator=True, missing=-999).fit_transform(np.where(GAPS, -999, X))
    assert_array_equal(coded, expected)
    assert_array_equal(TableImputer(add_indicator=True).fit_transform(np.where(GAPS, pd.NA, X)), expected)


def test_polars_output_keeps_each_column_s_type():
    polars = pytest.importorskip("polars")
    filled = TableImputer().set_output(transform="polars").fit_transform(polars.from_pandas(MIXED))
    assert filled.dtypes == [polars.Float64, polars.Int64, polars.String]


def test_a_row_has_its_group_s_effect_whatever_its_batch():
    who = np.arange(150) // 5
    table = pd.DataFrame(
        {"y": 9 * Y[who] + X[:, 1] - Y}, pd.MultiIndex.from_arrays([range(150), who], names=["k", "who"])
    )
    gappy = table.mask(GAPS[:, 1:2])
    imputer = pickle.loads(pickle.dumps(TableImputer().fit(gappy)))
    assert imputer.result_.summary()["groups"] == {"who": 30}
    assert_allclose(imputer.transform(gappy), table, atol=1.5)
    assert_allclose(imputer.transform(gappy[GAPS[:, 1]]), imputer.transform(gappy)[GAPS[:, 1]])
