import csv
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import bmfast as bm

PENTAGON = np.roll(np.eye(5), 1, axis=0) + np.roll(np.eye(5), -1, axis=0)
PENTAGON_BOUND = 2.5 * (1 + np.cos(np.pi / 5))


def value(A, x):
    return (A.sum() - x @ A @ x) / 4


def random_graph(size, edges):
    ends = np.random.default_rng(0).integers(size, size=(2, edges))
    return sp.triu(sp.coo_array((np.ones(edges), ends), shape=(size, size)), 1)


@given(st.integers(1, 9), st.integers(0, 999), st.sampled_from([1e-30, 1, 1e30]), st.sampled_from([-2, 0, 2]))
def test_the_largest_cut_lies_between_ours_and_the_bound(size, seed, unit, mean):
    rng = np.random.default_rng(seed)
    upper = np.triu(unit * rng.normal(mean, size=(size, size)) * (rng.random((size, size)) < 0.5), 1)
    A, fit = upper + upper.T, bm.maxcut(upper)
    largest = max(value(A, np.array(x)) for x in itertools.product([-1, 1], repeat=size))
    assert fit.certified and set(fit.cut) <= {-1, 1}
    assert fit.cut_value == pytest.approx(value(A, fit.cut), abs=1e-12 * unit)
    assert 0.8 * largest - 1e-12 * unit <= fit.cut_value <= fit.upper_bound
    assert largest <= fit.upper_bound + 1e-14 * unit
    np.testing.assert_allclose((fit.U**2).sum(axis=1), 1)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
def test_the_pentagon(tol):
    fit = bm.maxcut(sp.csr_matrix(PENTAGON + 7 * np.eye(5)), tol=tol)
    assert fit.certified and (fit.cut_value, fit.edges) == (4, 5)
    assert PENTAGON_BOUND <= fit.upper_bound <= PENTAGON_BOUND * (1 + tol)


@pytest.mark.parametrize("graph", [sp.csr_array((400, 400)), -random_graph(400, 2000)])
def test_a_graph_with_nothing_to_cut(graph):
    fit = bm.maxcut(graph)
    assert fit.certified and fit.cut_value == 0 <= fit.upper_bound < 1e-8


@pytest.mark.parametrize(
    "graph", [random_graph(300, 2000), random_graph(3000, 9000), sp.block_diag([PENTAGON] * 99)]
)
def test_the_rank_grows_out_of_a_saddle(graph):
    plain, grown = bm.maxcut(graph), bm.maxcut(graph, init=np.ones((graph.shape[0], 1)))
    assert plain.certified and grown.certified
    assert max(-plain.objective, -grown.objective) <= min(plain.upper_bound, grown.upper_bound)


@pytest.mark.parametrize(
    ("limit", "status"), [({"max_rank": 2}, "rank_limit"), ({"max_time": 0}, "time_limit")]
)
def test_a_limit_leaves_a_true_bound(limit, status):
    graph = random_graph(300, 2000)
    fit = bm.maxcut(graph, **limit)
    assert fit.status == status and fit.cut_value <= -bm.maxcut(graph).objective <= fit.upper_bound


@pytest.mark.parametrize("solver", [bm.solvers.LBFGS(), bm.solvers.TrustRegion()])
def test_other_solvers(solver):
    assert bm.maxcut(PENTAGON, solver=solver).upper_bound == pytest.approx(PENTAGON_BOUND, rel=1e-4)


def test_a_result_saves_and_repeats(tmp_path):
    fit = bm.maxcut(random_graph(50, 200))
    fit.save(tmp_path / "cut")
    for other in (
        bm.load(tmp_path / "cut"),
        pickle.loads(pickle.dumps(fit)),
        bm.maxcut(random_graph(50, 200)),
    ):
        assert (other.cut == fit.cut).all() and other.upper_bound == fit.upper_bound
    assert "upper bound" in repr(fit)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([[0, 1], [2, 0]], r"\[0, 1\] is 1 but \[1, 0\] is 2"),
        (np.ones((2, 3)), "square"),
        ([[0, np.nan], [0, 0]], "finite"),
        ([1, 2], "matrix"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises(ValueError, match=message):
        bm.maxcut(graph)


@pytest.mark.parametrize("name", ["G1", "G11", "G22", "G32", "G48", "G70"])
def test_gset(data_dir, name):
    rows = csv.DictReader((data_dir / "gset/reference_values.csv").read_text().splitlines())
    known = next(row for row in rows if row["graph"] == name)
    fit = bm.maxcut(data_dir / "gset" / name)
    assert fit.certified and fit.cut_value >= 0.96 * float(known["best_known_cut"])
    assert -1e-8 <= fit.upper_bound / float(known["sdp_feasible_computed"]) - 1 <= 1e-4
