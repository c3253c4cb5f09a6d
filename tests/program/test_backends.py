import numpy as np
import pymanopt
import pytest
from scipy.optimize import minimize

import bmfast as bm
from bmfast import ConstrainedProblem

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[bm.PSDProblem, bm.NuclearProblem])
def case(request):
    rng, operator = np.random.default_rng(0), bm.operators.Sensing.gaussian((8, 8), 100)
    y = operator.forward(rng.standard_normal((8, 2))) + 0.01 * rng.standard_normal(100)
    problem = request.param(bm.Objective(operator, y, loss="logcosh"), 0.5)
    return problem, rng.standard_normal((problem.size, 4))


@pytest.mark.parametrize("method", ["trust-ncg", "trust-krylov", "Newton-CG", "L-BFGS-B", "CG"])
def test_scipy_reaches_the_optimum(case, method):
    problem, start = case
    found = minimize(**problem.for_scipy(start, method))
    assert found.fun == pytest.approx(bm.solve(problem, tol=1e-7).objective, rel=1e-5)
    assert bm.certify(problem, found.x.reshape(start.shape), tol=1e-2).certified


@pytest.mark.parametrize(
    "optimizer", [pymanopt.optimizers.TrustRegions, pymanopt.optimizers.ConjugateGradient]
)
def test_pymanopt_reaches_the_optimum(case, optimizer):
    problem, start = case
    kept = start.copy()
    found = optimizer(verbosity=0).run(**problem.for_pymanopt(start))
    assert bm.certify(problem, found.point).certified
    np.testing.assert_array_equal(start, kept)


def test_a_factor_changed_in_place_is_evaluated_again(case):
    problem, start = case
    arguments = problem.for_scipy(start)
    x = arguments["x0"]
    for _ in range(2):
        x *= 2
        assert arguments["fun"](x) == problem.at(x.reshape(start.shape)).value


def test_constraints_are_not_dropped_in_silence(case):
    problem, start = case
    with pytest.raises(ValueError, match="constraints"):
        ConstrainedProblem(problem, bm.operators.Entries([0], [0], (8, 8)), [1.0]).for_scipy(start)
