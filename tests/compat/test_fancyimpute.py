"""The drop-ins against the textbook iterations, run until they stop moving, and against cvxpy."""

import inspect

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from bmfast.compat.fancyimpute import BiScaler, IterativeSVD, NuclearNormMinimization, SoftImpute

IMPUTERS = [SoftImpute, IterativeSVD, NuclearNormMinimization]


def sample(n=30, m=20, rank=2, seen=0.7, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    truth = random.normal(size=(n, rank)) @ random.normal(size=(rank, m))
    return truth, np.where(random.random((n, m)) < seen, truth + noise * random.normal(size=(n, m)), np.nan)


def fixed_point(X, lam, rank=None, low=-np.inf, high=np.inf):
    filled, low = np.nan_to_num(X), -np.inf if low is None else low
    for _ in range(5000):
        U, values, Vt = np.linalg.svd(filled, full_matrices=False)
        Z = U[:, :rank] * np.maximum(values[:rank] - lam, 0) @ Vt[:rank]
        filled, before = np.where(np.isnan(X), Z.clip(low, high), X), filled
        if np.abs(filled - before).max() < 1e-9:
            return filled
    raise AssertionError("the reference did not converge")


@pytest.mark.parametrize(
    ("kind", "signature"),
    [
        (
            SoftImpute,
            "shrinkage_value=None convergence_threshold=0.001 max_iters=100 max_rank=None "
            "n_power_iterations=1 init_fill_method=zero min_value=None max_value=None "
            "normalizer=None verbose=True",
        ),
        (
            IterativeSVD,
            "rank=10 convergence_threshold=1e-05 max_iters=200 gradual_rank_increase=True "
            "svd_algorithm=arpack init_fill_method=zero min_value=None max_value=None verbose=True",
        ),
        (
            NuclearNormMinimization,
            "require_symmetric_solution=False min_value=None max_value=None error_tolerance=0.0001 "
            "max_iters=50000 verbose=True",
        ),
        (
            BiScaler,
            "center_rows=True center_columns=True scale_rows=True scale_columns=True min_value=None "
            "max_value=None max_iters=100 tolerance=0.001 verbose=True",
        ),
    ],
)
def test_arguments_are_those_of_fancyimpute(kind, signature):
    parameters = inspect.signature(kind).parameters.values()
    assert [f"{each.name}={each.default}" for each in parameters] == signature.split()


@pytest.mark.parametrize(("low", "high"), [(None, None), (-1, 2), (0, None), (-99, 99)])
@pytest.mark.parametrize("rank", [None, 2])
def test_soft_impute_reaches_the_fixed_point(low, high, rank):
    _, X = sample()
    imputer = SoftImpute(0.7, 1e-6, max_rank=rank, min_value=low, max_value=high)
    np.testing.assert_allclose(imputer.fit_transform(X), fixed_point(X, 0.7, rank, low, high), atol=1e-3)
    assert imputer.solution_.certified or rank


@pytest.mark.parametrize("method", ["zero", "mean", "median", "min"])
@pytest.mark.parametrize("shrinkage", [None, 0])
def test_default_shrinkage_follows_the_first_fill(method, shrinkage):
    X = sample()[1] + 3
    guess = 0 if method == "zero" else getattr(np, f"nan{method}")(X, axis=0)
    imputer = SoftImpute(shrinkage, init_fill_method=method)
    imputer.fit_transform(X)
    assert imputer.solution_.lam == pytest.approx(np.linalg.norm(np.where(np.isnan(X), guess, X), 2) / 50)


def test_a_normalizer_is_undone_before_the_bounds_apply():
    X = 5 * sample()[1] + 100
    scaler = BiScaler()
    expected = scaler.inverse_transform(fixed_point(scaler.fit_transform(X), 0.5)).clip(95, 105)
    filled = SoftImpute(0.5, 1e-6, min_value=95, max_value=105, normalizer=BiScaler()).fit_transform(X)
    np.testing.assert_allclose(filled, np.where(np.isnan(X), expected, X), atol=1e-2)


@pytest.mark.parametrize(
    "options", [{}, {"gradual_rank_increase": False, "init_fill_method": "random"}, {"min_value": -1}]
)
def test_iterative_svd_reaches_the_fixed_point(options):
    _, X = sample()
    expected = fixed_point(X, 0, 2, options.get("min_value"))
    np.testing.assert_allclose(IterativeSVD(2, **options).fit_transform(X), expected, atol=1e-3)


@pytest.mark.parametrize(("shape", "shift"), [((40, 25), 0), ((60, 8), 0), ((40, 25), 100)])
def test_too_much_rank_does_not_run_away(shape, shift):
    truth, X = sample(*shape)
    error = (IterativeSVD().fit_transform(X + shift) - shift - truth)[np.isnan(X)]
    assert np.sqrt(np.mean(error**2)) < 0.4 * truth.std()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"error_tolerance": 0.3},
        {"min_value": -1.0, "max_value": 1.5},
        {"require_symmetric_solution": True},
    ],
)
def test_least_nuclear_norm_agrees_with_cvxpy(options):
    truth, X = sample(8, 8, seen=0.5)
    X = np.where(np.isnan(X), np.nan, (truth + truth.T).clip(-1, 1.5))
    imputer, seen, Z = NuclearNormMinimization(**options), ~np.isnan(X), cp.Variable(X.shape)
    rules = [cp.abs(Z[seen] - X[seen]) <= imputer.error_tolerance]
    rules += [Z >= -1, Z <= 1.5] * ("min_value" in options) + [Z == Z.T] * imputer.require_symmetric_solution
    optimum = cp.Problem(cp.Minimize(cp.normNuc(Z)), rules).solve(cp.CLARABEL)
    filled = imputer.fit_transform(X)
    assert imputer.solution_.certified and imputer.solution_.lower_bound <= optimum * (1 + 1e-7)
    assert imputer.solution_.objective == pytest.approx(optimum, rel=1e-4)
    # The optimum is not unique, so the answer is checked for feasibility.
    Z.value = imputer._values(imputer.solution_)
    assert max(np.max(rule.violation()) for rule in rules) < 1e-3
    np.testing.assert_allclose(filled[~seen], Z.value[~seen], atol=1e-3)


@pytest.mark.parametrize("kind", IMPUTERS)
@pytest.mark.filterwarnings("ignore:Nothing is observed")
def test_input_and_output_conventions(kind, capsys):
    X = sample(12, 6)[1].round()
    X[3] = np.nan
    original, gaps = X.copy(), np.isnan(X)
    filled = kind(verbose=False).fit_transform(X)
    assert capsys.readouterr().out == ""
    np.testing.assert_array_equal(X, original)
    np.testing.assert_array_equal(filled[~gaps], X[~gaps])
    np.testing.assert_allclose(filled[3], 0, atol=1e-2)
    for form in X.tolist(), pd.DataFrame(X).astype("Int64"), np.ma.masked_array(np.nan_to_num(X), gaps):
        result = kind().fit_transform(form)
        assert type(result) is np.ndarray
        np.testing.assert_allclose(result, filled, atol=1e-2)
    assert kind().fit_transform(X.astype(np.float32)).dtype == np.float32
    assert capsys.readouterr().out.startswith(f"[{kind.__name__}]")


@pytest.mark.parametrize("kind", IMPUTERS)
@pytest.mark.parametrize("X", [[[0, np.nan], [0, 0]], [[1, np.nan, 2]], [[1], [np.nan]]])
@pytest.mark.filterwarnings("ignore:Nothing is observed")
def test_a_gap_that_nothing_informs_is_zero(kind, X):
    np.testing.assert_allclose(kind().fit_transform(X), np.nan_to_num(X), atol=1e-2)


@pytest.mark.parametrize("kind", IMPUTERS)
def test_no_gap_warns_and_changes_nothing(kind):
    with pytest.warns(UserWarning, match="not missing any values"):
        np.testing.assert_array_equal(kind().fit_transform([[1, 2], [3, 5]]), [[1, 2], [3, 5]])


@pytest.mark.parametrize(
    ("imputer", "X", "error", "message"),
    [
        (SoftImpute(), [[np.nan]], ValueError, "must have some non-missing"),
        (SoftImpute(), [1, np.nan], ValueError, "must be a matrix"),
        (SoftImpute(), [[np.nan, np.inf]], ValueError, r"X\[0, 1\] is infinite"),
        (SoftImpute(), scipy.sparse.eye_array(2), TypeError, "sparse"),
        (SoftImpute(-1), [[1, np.nan]], ValueError, "shrinkage_value"),
        (SoftImpute(init_fill_method="mode"), [[1, np.nan]], ValueError, "Invalid fill method: 'mode'"),
        (SoftImpute(min_value=2, max_value=1), [[1, np.nan]], ValueError, "min_value"),
        (IterativeSVD(0), [[1, np.nan]], ValueError, "rank"),
        (NuclearNormMinimization(max_value=0), [[1, np.nan]], ValueError, r"X\[0, 0\] is outside"),
        (NuclearNormMinimization(True), [[1, np.nan]], ValueError, "square"),
        (NuclearNormMinimization(True), [[1, 2], [3, np.nan]], ValueError, "mirror"),
        (BiScaler(), [[1, 2], [np.nan, np.nan]], ValueError, "1 rows have no observed values"),
        (BiScaler(), [[1, np.nan], [2, np.nan]], ValueError, "1 columns have no observed values"),
    ],
)
@pytest.mark.filterwarnings("ignore:Nothing is observed")
def test_bad_input_is_named(imputer, X, error, message):
    with pytest.raises(error, match=message):
        imputer.fit_transform(X)


def test_there_is_no_separate_fit():
    for method in SoftImpute().fit, SoftImpute().transform:
        with pytest.raises(ValueError, match="only fit_transform"):
            method([[1, np.nan]])


def test_the_biscaler_standardises_both_ways():
    X = sample(rank=6, seen=0.9)[1] * np.linspace(1, 5, 20) + np.arange(30)[:, None]
    Z = BiScaler(tolerance=-np.inf, max_iters=200).fit_transform(X)
    for axis in (0, 1):
        np.testing.assert_allclose(np.nanmean(Z, axis), 0, atol=1e-6)
        np.testing.assert_allclose(np.nanvar(Z, axis), 1, atol=1e-6)


@given(st.lists(st.booleans(), min_size=4, max_size=4), st.integers(0, 99))
def test_the_biscaler_inverts(switches, seed):
    X = sample(seed=seed)[1]
    scaler = BiScaler(*switches, verbose=False)
    np.testing.assert_allclose(scaler.inverse_transform(scaler.fit_transform(X)), X, atol=1e-9)
    vectors = scaler.row_means, scaler.column_means, scaler.row_scales - 1, scaler.column_scales - 1
    assert [bool(vector.any()) for vector in vectors] == switches
