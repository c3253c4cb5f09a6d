import numpy as np
import pytest

import bmfast as bm


@pytest.fixture(scope="module")
def sample():
    """A signal of rank 2, and which of its cells are hidden."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 2)) @ rng.normal(size=(2, 40)), rng.random((300, 40)) < 0.3


def coverage(fit, truth, hidden, level):
    low, high = fit.interval(*np.nonzero(hidden), level=level)
    return np.mean((low <= truth[hidden]) & (truth[hidden] <= high))


@pytest.mark.parametrize("options", [{}, {"lam": 5.0}, {"standardize": True}], ids=str)
def test_intervals_cover_skewed_noise(sample, options, tmp_path):
    signal, hidden = sample
    truth = signal + np.random.default_rng(1).exponential(0.5, signal.shape)
    if options.get("standardize"):
        truth = truth * np.logspace(-3, 3, 40)
    bm.complete(np.where(hidden, np.nan, truth), **options).save(tmp_path / "model")
    fit = bm.load(tmp_path / "model")
    for level in (0.5, 0.9):
        # They err on the wide side: the errors are those of a fit to fewer cells.
        assert -0.03 < coverage(fit, truth, hidden, level) - level < 0.07


def test_rows_without_data_get_wider_intervals(sample):
    signal, hidden = sample
    truth = signal + np.random.default_rng(1).normal(0, 0.2, signal.shape)
    empty = np.broadcast_to(np.arange(300)[:, None] < 100, signal.shape)
    with pytest.warns(UserWarning, match="Nothing is observed"):
        fit = bm.complete(np.where(hidden | empty, np.nan, truth))
    assert coverage(fit, truth, empty, 0.9) == pytest.approx(0.9, abs=0.05)
    low, high = fit.interval([0, 200], 0)
    assert high[0] - low[0] > 3 * (high[1] - low[1])


def test_intervals_for_counts_are_whole_numbers_that_grow_with_the_mean(sample):
    signal, hidden = sample
    truth = np.random.default_rng(1).poisson(np.exp(2 + 0.4 * signal))
    fit = bm.complete(np.where(hidden, np.nan, truth), loss="poisson")
    assert 0.87 < coverage(fit, truth, hidden, 0.9) < 0.96
    cells = np.nonzero(hidden)
    low, high = fit.interval(*cells)
    assert low.min() == 0
    assert (high == high.round()).all()
    assert np.corrcoef(high - low, fit.predict(*cells))[0, 1] > 0.8


def test_a_level_that_cannot_be_met_is_refused(matrix):
    fit = bm.complete(matrix)
    with pytest.raises(ValueError, match="at least 1,999 held-out cells"):
        fit.interval(0, 0, level=0.999)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.interval(0, 0, level=90)
    with pytest.raises(ValueError, match="1-bit"):
        bm.complete(matrix > 3, loss="logistic", lam=1.0).interval(0, 0)
