"""Data that cannot mean what it says is named with the way out, and honest data is not."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_digits

import bmfast as bm
from bmfast._data._arrays import from_array
from bmfast._data._gap_codes import checked_missing, refuse_gap_codes, with_gaps
from bmfast._data._suspects import find_wild, warn_of_blocks
from bmfast.compat.fancyimpute import SoftImpute

rng = np.random.default_rng(0)
SHAPE = 60, 8
SIGNAL = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 8)) + 0.05 * rng.normal(size=SHAPE)
GAPS = rng.random(SHAPE) < 0.14
STARS = rng.integers(1, 6, SHAPE)
JOBS = {
    "complete": lambda X: bm.complete(X, lam=50),
    "weighted_pca": lambda X: bm.weighted_pca(X, lam=50),
    "robust_pca": lambda X: bm.robust_pca(X, tol=0.1),
    "SoftImpute": lambda X: SoftImpute(verbose=False).fit_transform(X),
}


def said(call, *args):
    with warnings.catch_warnings(record=True, action="always") as seen:
        try:
            call(*args)
        except ValueError as error:
            return f"Refused: {error}"
    return " ".join(str(each.message) for each in seen)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (20 + SIGNAL, -200),
        (50 + 5 * SIGNAL, -1),
        (np.abs(SIGNAL), -1),
        (1e6 * np.exp(SIGNAL), -999),
        (SIGNAL, 99),
        (SIGNAL, -999.9),
        (SIGNAL, 1e36),
        (STARS, 9),
        (np.where(np.eye(*SHAPE), 98, STARS), 99),
        (25 + SIGNAL, 0),
        (25 + SIGNAL, 6999),
        (SIGNAL, -1111),
        (1e6 * rng.lognormal(size=(600, 8)), 0),
    ],
)
def test_a_code_is_named_with_its_flag(values, code):
    data = np.where(np.resize(GAPS, values.shape), code, values)
    for form in (data.astype(np.float32), from_array(data)):
        with pytest.raises(ValueError, match=re.escape(f"pass missing={code:g}.")):
            refuse_gap_codes(form)


def test_several_codes_are_named_at_once():
    data = np.where(GAPS, 9999, np.where(GAPS[::-1], -999, 20 + SIGNAL))
    assert re.search("value 9999 .* The same goes for -999", said(refuse_gap_codes, data))


def test_zero_among_ratings():
    assert "missing=0" in said(refuse_gap_codes, from_array(STARS * (rng.random(SHAPE) < 0.3)))


@pytest.mark.parametrize("code", [999, 0, -1, -9])
def test_a_code_in_one_column_of_mixed_units(code):
    frame = pd.DataFrame(
        {"age": np.where(GAPS[:, 0], code, 40 + 5 * SIGNAL[:, 0]), "gain": 2000 * SIGNAL[:, 1]}
    )
    message = said(lambda: bm.complete(frame, lam=1, standardize=True, layout="wide"))
    assert "column 'age'" in message and f"value {code} " in message


@pytest.mark.parametrize(
    "values",
    [
        *(rng.poisson(mean * rng.lognormal(size=(300, 1)), (300, 30)) for mean in (0.05, 0.5, 5, 50)),
        rng.integers(-1, 2, SHAPE),
        rng.integers(0, 6, SHAPE),
        *(np.random.default_rng(top).integers(1, top + 1, SHAPE) for top in (7, 8, 9, 10)),
        np.column_stack([np.resize([87, 88], 60), SIGNAL]),
        np.column_stack([np.resize([92, 95, 99], 60), 50 * SIGNAL]),
        rng.integers(0, 100, (500, 40)),
        rng.binomial(2, 0.2, SHAPE),
        np.column_stack([np.resize(np.arange(-1, 14), 90), np.resize([-2, 0, 1], 90)]),
        np.maximum(SIGNAL, 0),
        (rng.gamma(0.7, 8, SHAPE) * GAPS).round(1),
        (1 - np.eye(30)) * (5 + rng.random((30, 30))),
        load_digits().data,
        load_breast_cancer().data,
        np.column_stack([np.resize(np.arange(73, 93), 200), rng.random(200)]),
    ],
)
def test_honest_data_has_no_code(values):
    assert said(refuse_gap_codes, from_array(values)) == ""
    assert len(find_wild(values.astype(float))) == 0


def test_zeros_are_refused_among_measurements_and_are_data_where_they_are_a_spike():
    g = np.random.default_rng(0)
    (a, b), chance = g.normal(size=(2, 300)), g.random(300)
    table = pd.DataFrame(
        {
            "hours": np.rint(40 + 6 * a) * (chance > 0.3),
            "contract": np.where(b > 0, 40, g.integers(20, 60, 300)) * (chance > 0.1),
            "spent": 50 * np.exp(a) * (chance > 0.1),
            "area": np.repeat([*range(1, 30), 900], 10),
            "pressure": np.rint(72 + 12 * b),
            "bmi": np.where(chance > 0.9, np.nan, 32 + 5 * a),
        }
    )
    fit = bm.impute(table)
    coded = table.assign(pressure=table.pressure * (chance > 0.05), bmi=table.bmi.fillna(0))
    for call in (bm.impute, fit.filled):
        assert re.search("column 'bmi' .* goes for column 'pressure'\\. .*missing=0", said(call, coded))
    assert said(fit.filled, table[chance > 0.2]) == ""


def test_named_codes_become_gaps_but_not_in_identifiers():
    frame = pd.DataFrame(
        {"id": [99, 1, 2], "n": [99, 1, 2], "x": np.float32([-99.9, 1, 2]), "said": ["refused", "a", "a"]}
    )
    before, found = frame.copy(), with_gaps(frame, checked_missing([99, -99.9, "refused"]))
    assert found.isna().to_numpy().tolist() == [[False, True, True, True], [False] * 4, [False] * 4]
    assert frame.equals(before) and with_gaps(frame, checked_missing(())) is frame
    with pytest.raises(TypeError, match="missing="):
        checked_missing({"n": 99})


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 60), st.booleans(), st.booleans())
def test_wild_cells_are_found_however_many(seed, count, mixed_units, as_cells):
    g = np.random.default_rng(seed)
    truth = 20 + g.normal(size=(300, 1)) * g.choice([-1, 1], 8) + 0.2 * g.normal(size=(300, 8))
    data = np.where(g.random(truth.shape) < 0.1, np.nan, truth)
    wild = np.sort(g.choice(data.size, count, replace=False))
    data.flat[wild] = g.choice([-1, 1], count) * 10 ** g.uniform(2.5, 6, count)
    units = 10.0 ** np.arange(8) if mixed_units else np.ones(8)
    cells = from_array(data * units)
    found = find_wild(cells if as_cells else data * units)
    # Several wild cells in one row explain each other.
    places, is_alone = found.rows * 8 + found.cols, np.bincount(wild // 8)[wild // 8] == 1
    assert set(wild[is_alone]) <= set(places) <= set(wild)
    np.testing.assert_allclose(found.expected / units[found.cols], truth.flat[places], atol=1.5)
    np.testing.assert_array_equal(cells.values[found.among(cells)], found.values)


@pytest.mark.parametrize(("shape", "share"), [((6, 400), 1), ((12, 5), 1), ((2000, 1000), 0.005)])
def test_a_wild_cell_in_a_short_column(shape, share):
    g = np.random.default_rng(0)
    data = np.where(g.random(shape) < share, g.integers(1, 6, shape), np.nan)
    data[3, 4] = 455
    cells = from_array(data)
    table = find_wild(cells).table(cells.row_labels, cells.col_labels)
    assert table[["row", "column", "value"]].to_numpy().tolist() == [[3, 4, 455]]


def test_heavy_tails_and_rows_that_are_far_out_as_a_whole_are_data():
    g = np.random.default_rng(0)
    tails = [g.lognormal(0, 2, (500, 10)), g.pareto(1, (500, 10)), g.standard_t(2, (500, 10))]
    giant = np.vstack([SIGNAL, 20 * SIGNAL[:1]])
    assert [len(find_wild(data)) for data in (*tails, giant)] == [0, 0, 0, 0]


@pytest.mark.parametrize("form", [np.asarray, from_array])
def test_a_flipped_sign_and_a_row_in_another_unit_are_wild(form):
    data = 50 + 3 * SIGNAL
    data[5] *= 1000
    data[9, 2] *= -1
    found = find_wild(form(data))
    assert [*zip(found.rows, found.cols, strict=True)] == [*((5, col) for col in range(8)), (9, 2)]


def test_zeros_are_counts_under_the_poisson_loss():
    assert said(lambda: bm.complete(STARS * GAPS, loss="poisson", lam=20)) == ""


@pytest.mark.parametrize("job", JOBS)
def test_every_job_names_a_code_and_not_the_units(job):
    data = 20 + SIGNAL
    data[:, :2][GAPS[:, :2]], data[0, 5] = -999, np.nan
    message = said(JOBS[job], data)
    assert "value -999" in message and "different units" not in message


@pytest.mark.parametrize("job", JOBS)
def test_every_job_names_blocks(job):
    data = SIGNAL.copy()
    data[:40, :3] = data[40:, 3:] = np.nan
    assert "2 blocks that share no row or column, with 23% of them" in said(JOBS[job], data)


def test_a_long_chain_is_one_block_and_a_small_island_is_no_matter():
    band = np.where(np.abs(np.subtract.outer(np.arange(300), np.arange(300))) < 5, 1.0, np.nan)
    band[0], band[:, 0], band[0, 0] = np.nan, np.nan, 1
    assert said(warn_of_blocks, from_array(band)) == ""


def test_only_ones_point_to_interactions():
    events = (*np.nonzero(~GAPS), np.ones(np.count_nonzero(~GAPS)))
    assert "interactions" in said(lambda: bm.complete(events, lam=1))
    assert said(lambda: bm.complete(events, lam=1, unlisted="zero")) == ""


def test_a_drop_in_names_what_it_cannot_fill():
    data = 10 + SIGNAL[:6]
    data[:, 2] = data[4] = np.nan
    message = said(JOBS["SoftImpute"], data)
    assert "1 column (2)" in message and "1 row (4)" in message
