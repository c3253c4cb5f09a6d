"""New rows are fitted as the fit's own were: the same loss, penalty and weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import bmfast as bm
from bmfast import losses
from bmfast._fitting._rows import Design

NAMES = ("user", "film", "stars")


@pytest.mark.parametrize(
    "loss",
    [losses.Squared(), losses.Huber(0.3), losses.Poisson(), losses.Laplace(), losses.Weibull(scale=2.0)],
    ids=lambda loss: loss.name,
)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), listed=st.booleans())
def test_no_general_minimiser_improves_on_a_fitted_row(loss, seed, listed):
    rng = np.random.default_rng(seed)
    D, penalties = np.c_[rng.normal(size=(9, 2)), np.ones(9)], rng.uniform(0.1, 2, (4, 3))
    cols = rng.integers(9, size=(4, 6)) if listed else np.tile(np.arange(9), (4, 1))
    y, levels = rng.poisson(2, cols.shape), rng.normal(size=cols.shape)
    weights = rng.choice([0, 0.5, 3], cols.shape)
    found = Design(D, penalties[0]).fit(loss, y, weights, cols if listed else None, penalties, levels)
    for i, used in enumerate(weights > 0):

        def value(u, i=i, used=used):
            each = loss.value(levels[i] + D[cols[i]] @ u, 1.0 * y[i])
            return weights[i, used] @ each[used] + penalties[i] @ u**2 / 2

        assert value(found[i]) <= minimize(value, found[i], method="Nelder-Mead").fun + 1e-5 < np.inf


@pytest.mark.parametrize("unlisted", ["missing", "zero"])
def test_a_long_table_brings_its_column_of_weights(long, unlisted):
    long = long.assign(trust=np.random.default_rng(0).uniform(0.1, 10, len(long)))
    fit = bm.complete(long, columns=NAMES, weights="trust", unlisted=unlisted, lam=5, tol=1e-9)
    own, lines = fit.predict("r03", fit.col_labels), long[long.user == "r03"]
    np.testing.assert_allclose(fit.predict("r03", fit.col_labels, new=lines), own, atol=1e-3)
    triple = lines.user, lines.film, lines.stars
    again = fit.predict("r03", fit.col_labels, new=triple, weights=lines.trust[::-1])
    np.testing.assert_allclose(again, own, atol=1e-3)


def test_weights_by_column_are_kept_and_a_series_is_read_by_label(frame):
    weights = pd.Series(np.arange(1.0, 13), frame.columns)
    fit = bm.complete(frame, weights=weights[::-1], lam=5, tol=1e-9)
    by_position = bm.complete(frame, weights=weights.to_numpy()[None], lam=5, tol=1e-9).filled()
    np.testing.assert_allclose(fit.filled(), by_position)
    np.testing.assert_allclose(fit.filled(frame), by_position, atol=1e-3)
    np.testing.assert_allclose(
        fit.filled(frame.iloc[3], weights=weights[::-1]), by_position.iloc[3], atol=1e-3
    )
    assert not np.allclose(fit.filled(frame, weights=np.ones((1, 12))), by_position, atol=1e-2)
    with pytest.raises(ValueError, match="all the labels of neither"):
        bm.complete(frame, weights=weights[1:])
    with pytest.raises(ValueError, match="only to new rows"):
        fit.filled(weights=weights)


@pytest.mark.filterwarnings("ignore:Nothing is observed")
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"unlisted": "zero"}])
def test_a_column_that_was_never_observed_moves_nothing(matrix, options):
    matrix[:, 0] = np.nan
    new = np.repeat(matrix[:1], 2, axis=0)
    new[1, 0] = 100
    filled = bm.complete(matrix, lam=1, **options).filled(new)
    assert filled[1, 0] == 100
    np.testing.assert_allclose(filled[0, 1:], filled[1, 1:], atol=1e-9)


def test_an_empty_table_of_new_rows_is_named(long):
    with pytest.raises(ValueError, match="new rows has no lines"):
        bm.complete(long, columns=NAMES, lam=5).predict("r00", "c00", new=long[:0])


def test_keeping_empty_rows_among_unlisted_zeros_says_that_it_cannot(long):
    with pytest.warns(UserWarning, match='empty="keep" has no effect'):
        bm.complete(long, columns=NAMES, lam=50, unlisted="zero", empty="keep")
