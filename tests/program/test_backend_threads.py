"""BLAS is held to one thread beside the kernels, and left alone for a user's own function."""

import numpy as np
import pymanopt
import pytest
from scipy.optimize import Bounds, minimize
from threadpoolctl import threadpool_limits

import bmfast as bm
from bmfast.operators import Entries, RankOne
from thread_counts import blas_threads

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 2600
TALL = np.random.default_rng(0).normal(size=(ROWS, 4))  # enough for BLAS to share an inner product


@pytest.fixture
def usual():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        yield set(before)
        assert blas_threads() == before


@pytest.fixture
def seen(monkeypatch, usual):
    """BLAS's threads at each inner product."""
    counts = set()

    def watched(function):
        return lambda *arguments, **options: counts.update(blas_threads()) or function(*arguments, **options)

    for module, name in (np, "vdot"), (np, "tensordot"), (np.linalg, "norm"):
        monkeypatch.setattr(module, name, watched(getattr(module, name)))
    return counts


@pytest.fixture(scope="module", params=["cells", "sensing"])
def problem(request):
    rng = np.random.default_rng(1)
    cells = Entries(np.arange(40), rng.integers(ROWS, size=40), (ROWS, ROWS))
    operator = cells if request.param == "cells" else RankOne(rng.normal(size=(40, ROWS)))
    return bm.PSDProblem(bm.Objective(operator, rng.random(40)), 1.0)


def test_a_point_holds_blas(problem, seen):
    problem.at(TALL).hessian_form(TALL)
    assert seen == {1}


def test_pymanopt_takes_no_inner_product_on_blas_s_threads(problem, seen):
    found = pymanopt.optimizers.TrustRegions(max_iterations=2, verbosity=0).run(**problem.for_pymanopt(TALL))
    assert seen == {1}
    assert found.gradient_norm == pytest.approx(np.linalg.norm(problem.at(found.point).gradient))


@pytest.mark.parametrize("method", ["trust-ncg", "L-BFGS-B"])
def test_scipy_s_whole_run_holds_blas_even_if_it_fails(problem, usual, method):
    def callback(x):
        raise LookupError(set(blas_threads()))

    with pytest.raises(LookupError, match=r"^\{1\}$"):
        minimize(**problem.for_scipy(TALL, method), callback=callback)


def test_a_user_s_function_keeps_blas_s_threads(seen, usual):
    own = bm.PSDProblem(bm.CustomObjective((101, 101), lambda X: np.vdot(X, X), lambda X: 2 * X))
    minimize(**own.for_scipy(np.eye(101), "L-BFGS-B"), options={"maxiter": 1})
    assert seen == usual


@pytest.mark.parametrize(
    ("method", "extra"),
    [
        ("trust-ncg", {"tol": 10.0}),
        ("trust-krylov", {"options": {"maxiter": 2}}),
        ("L-BFGS-B", {"bounds": Bounds(0, 1), "tol": 1e-2, "options": {"maxcor": 2}}),
        ("SLSQP", {"constraints": {"type": "eq", "fun": lambda x: x[0] - 1}}),
    ],
)
def test_scipy_s_options_do_what_they_do_under_the_plain_name(method, extra):
    small = bm.PSDProblem(bm.Objective(bm.operators.Identity((6, 6)), TALL[:6] @ TALL[:6].T))
    arguments, paths = small.for_scipy(TALL[6:12], method), ([], [])
    assert arguments["method"] == method
    for name, path in zip((arguments["method"], method), paths, strict=True):
        minimize(**arguments | {"method": name}, **extra, callback=lambda x, path=path: path.append(x.copy()))
    assert paths[0]
    np.testing.assert_allclose(*paths, atol=1e-6)
