"""Accuracy and interval coverage on held-out cells of real data, with the default settings."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
from click.testing import CliRunner
from scipy import sparse, special

import bmfast as bm
from bmfast._cli import main


def held_out(shape):
    return np.random.default_rng(0).random(shape) < 0.2


def fit_wide(path, **options):
    """The fit, the held-out cells and their values."""
    table = pd.read_csv(path).select_dtypes("number").dropna(how="all").dropna(how="all", axis=1).to_numpy()
    hidden = held_out(table.shape) & ~np.isnan(table)
    return bm.complete(np.where(hidden, np.nan, table), **options), np.nonzero(hidden), table[hidden]


def assert_intervals_cover(fit, cells, values):
    for level in (0.8, 0.95):
        low, high = fit.interval(*cells, level=level)
        # They err on the wide side: the errors are those of a fit to fewer cells.
        assert -0.02 < np.mean((low <= values) & (values <= high)) - level < 0.05


@pytest.mark.filterwarnings("ignore:The fit never saw")
def test_movielens(data_dir):
    ratings = pd.read_csv(data_dir / "movielens-small" / "ratings.csv.gz")
    hidden = held_out(len(ratings))
    fit = bm.complete(ratings[~hidden], layout="long", clip=True)
    test = ratings[hidden]
    assert fit.certified
    assert np.sqrt(np.mean((fit.predict(test.userId, test.movieId) - test.rating) ** 2)) <= 0.82
    assert_intervals_cover(fit, (test.userId, test.movieId), test.rating)


@pytest.mark.filterwarnings("error", "ignore:Nothing is observed")
@pytest.mark.parametrize(
    ("name", "target"), [("pm10-germany/pm10.csv.gz", 5.7), ("worldbank-fertility/fertility.csv", 0.06)]
)
def test_wide_tables(data_dir, name, target):
    fit, cells, values = fit_wide(data_dir / name)
    assert fit.certified
    assert np.sqrt(np.mean((fit.predict(*cells) - values) ** 2)) <= target
    assert_intervals_cover(fit, cells, values)


def test_senate_votes(data_dir):
    fit, cells, votes = fit_wide(data_dir / "senate-109" / "votes.csv", loss="logistic")
    yes = fit.predict(*cells)
    given_to_the_truth = np.where(votes == 1, yes, 1 - yes)
    assert fit.certified
    assert np.mean(given_to_the_truth > 0.5) >= 0.918
    assert -np.mean(np.log(given_to_the_truth)) <= 0.21


@pytest.mark.parametrize(
    "name",
    ["movielens-small/ratings.csv.gz", "pm10-germany/pm10.csv.gz", "worldbank-fertility/fertility.csv"],
)
def test_the_command_certifies_with_no_option(data_dir, name):
    result = CliRunner().invoke(main, ["complete", str(data_dir / name), "--json"])
    assert json.loads(result.stdout)["certified"], result.output


def test_word_counts_beat_the_offsets_alone(data_dir):
    shape = 300, 600  # the first articles, and the commonest words
    counts = scipy.io.mmread(data_dir / "ap-news-counts" / "matrix.mtx.gz").toarray().astype(float)
    counts = counts[: shape[0], np.sort(np.argsort(-counts.sum(axis=0), kind="stable")[: shape[1]])]
    hidden = held_out(shape)
    data, y = sparse.csr_array(np.where(hidden, np.nan, counts)), counts[hidden]

    def deviance(**options):
        fit = bm.complete(data, loss="poisson", unlisted="zero", **options)
        assert fit.certified
        return 2 * special.kl_div(y, fit.predict(*np.nonzero(hidden))).mean()

    assert deviance() < 0.9 * deviance(lam=1e6)
