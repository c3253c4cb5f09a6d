import numpy as np
import pandas as pd
import pytest
from bench.cases.weighted_pca import alternating_least_squares

import bmfast as bm


def spectra(data_dir):
    with np.load(data_dir / "sdss-spectra" / "spectra.npz") as arrays:
        return arrays["flux"].astype(float), arrays["ivar"].astype(float)


def pollutants(data_dir, pattern, separator):
    paths = (data_dir / "epa-pmf-uncertainty" / pattern.format(kind) for kind in ("con", "unc"))
    data, sigma = (
        pd.read_csv(path, sep=separator, index_col=0).dropna(how="all").to_numpy() for path in paths
    )
    return data, sigma**-2.0


TABLES = {
    "sdss": spectra,
    "baltimore": lambda folder: pollutants(folder, "Dataset-Baltimore_{}.txt", "\t"),
    "st louis": lambda folder: pollutants(folder, "Dataset-StLouis-{}.csv", ","),
}


@pytest.mark.filterwarnings("ignore:The fit explodes")
@pytest.mark.parametrize(
    ("name", "rank"),
    [
        ("sdss", 3),
        ("baltimore", 5),
        ("st louis", 4),
        *(pytest.param(name, rank, marks=pytest.mark.slow) for name in TABLES for rank in (1, 2, 6, 8, 10)),
    ],
)
def test_no_worse_than_alternating_least_squares(data_dir, name, rank):
    data, weights = TABLES[name](data_dir)
    fit = bm.weighted_pca(data, weights=weights, rank=rank, lam=0)
    assert fit.chi_squared == pytest.approx(np.sum(weights * (fit.low_rank() - data) ** 2))
    theirs = alternating_least_squares(data, weights, rank)
    if (name, rank) == ("sdss", 10):  # the one start of nearly separable weights finds another minimum
        assert fit.chi_squared <= 1.01 * theirs
        fit = bm.weighted_pca(data, weights=weights, rank=rank, lam=0, starts=16)
    assert fit.chi_squared <= theirs * (1 + 1e-8)


def test_the_spectras_gaps_explode_only_if_left_free(data_dir):
    flux, ivar = spectra(data_dir)
    with pytest.warns(UserWarning, match='explodes in the gaps.*lam="auto"'):
        free = bm.weighted_pca(flux, weights=ivar, rank=2, lam=0)
    fit = bm.weighted_pca(flux, weights=ivar, rank=2)
    assert np.abs(fit.low_rank()).max() < flux.max()
    assert free.chi_squared < fit.chi_squared < 1.002 * free.chi_squared


def test_weights_over_fifteen_orders_of_magnitude_are_certified(data_dir):
    data, weights = TABLES["st louis"](data_dir)
    fit = bm.weighted_pca(data, weights=weights, lam=0.5, standardize=False)
    assert fit.certified
    assert fit.history[-1].iterations < 100
