from dataclasses import dataclass

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator
from scipy.special import xlogy

import bmfast as bm

Y = np.diag([3.0, 2.0, 0.5])


def distance(**options):
    return bm.CustomObjective((3, 3), lambda X: np.sum((X - Y) ** 2) / 2, lambda X: X - Y, **options)


@pytest.mark.parametrize("hessian", [None, lambda X, K: K])
@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
def test_soft_thresholding(program, hessian):
    fit = bm.solve(program(distance(infimum=0.0, hessian_vector=hessian), 1.0), tol=1e-8)
    assert fit.certified and fit.lower_bound <= 4.125 <= fit.objective
    np.testing.assert_allclose(fit.singular_values, [2, 1], atol=1e-6)


def read_only(block):
    return np.broadcast_to(block, block.shape)


@pytest.mark.parametrize("form", [None, np.asfortranarray, read_only])
@pytest.mark.parametrize("shape", [(7, 5), (5, 7)])
def test_an_adjoint_may_return_any_kind_of_block_or_only_vectors(form, shape):
    class Whole(bm.operators.Operator):
        def apply(self, U, V):
            return (U @ V.T).ravel()

        def apply_adjoint(self, z):
            Z = z.reshape(shape)
            blocks = {"matmat": lambda X: form(Z @ X), "rmatmat": lambda X: form(Z.T @ X)} if form else {}
            return LinearOperator(shape, Z.dot, Z.T.dot, dtype=float, **blocks)

    data = np.random.default_rng(0).normal(size=shape)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(Whole(shape, data.size), data.ravel()), 1.0), tol=1e-8)
    values = np.linalg.svd(data, compute_uv=False)
    assert fit.certified
    np.testing.assert_allclose(fit.singular_values, values[values > 1] - 1, atol=1e-3)


def test_a_gradient_that_is_not_symmetric():
    target = np.array([[0.0, 2.0], [0.0, 0.0]])
    f = bm.CustomObjective((2, 2), lambda X: np.sum((X - target) ** 2) / 2, lambda X: X - target)
    point = bm.PSDProblem(f).at([1.0, 2.0])
    assert point.value == 10.5 and point.gradient.ravel().tolist() == [6, 18]
    np.testing.assert_allclose(point.hessian_vector([1.0, 0.0]).ravel(), [14, 6])


def test_a_certificate_needs_a_promise():
    with pytest.warns(bm.ConvergenceWarning, match="infimum"):
        assert not bm.solve(bm.NuclearProblem(distance(), 1.0), max_rank=3, tol=1e-300).certified
    assert bm.solve(bm.NuclearProblem(distance(), 1.0, trace_bound=10)).certified
    with pytest.warns(bm.ConvergenceWarning, match="not convex"):
        assert bm.solve(bm.NuclearProblem(distance(infimum=0.0, convex=False), 1.0)).lower_bound == -np.inf
    with pytest.raises(ValueError, match="below its declared infimum"):
        bm.solve(bm.NuclearProblem(distance(infimum=2.0), 1.0))


def test_a_domain_that_excludes_zero():
    f = bm.CustomObjective(
        (3, 3), lambda X: np.vdot(Y, X) - np.log(np.linalg.det(X)), lambda X: Y - np.linalg.inv(X).T
    )
    with pytest.raises(ValueError, match="inside the loss's domain"):
        bm.solve(bm.PSDProblem(f))
    fit = bm.solve(bm.PSDProblem(f, trace_bound=10), init=np.eye(3))
    assert fit.certified
    np.testing.assert_allclose(fit.U @ fit.U.T, np.linalg.inv(Y), atol=1e-2)


@pytest.mark.parametrize(
    ("value", "gradient", "message"),
    [
        (lambda X: X, lambda X: X, r"value\(X\) must be one number"),
        (np.sum, np.ravel, r"gradient\(X\) must have shape \(2, 2\)"),
        (np.sum, lambda X: X * np.nan, r"gradient\(X\)\[0, 0\] is nan"),
        (lambda X: X.fill(0), np.copy, "read-only"),
    ],
)
def test_faulty_functions_are_named(value, gradient, message):
    with pytest.raises(ValueError, match=message):
        bm.solve(bm.PSDProblem(bm.CustomObjective((2, 2), value, gradient)))


@pytest.mark.parametrize(
    ("adjoint", "complaint"),
    [(lambda G: G / 9, "adjoint is wrong"), (np.transpose, "adjoint is wrong"), (np.ravel, "of shape")],
)
def test_a_wrong_adjoint_is_refused(adjoint, complaint):
    class Wrong(bm.operators.Operator):
        def apply(self, U, V):
            return (U @ V.T).ravel()

        def apply_adjoint(self, z):
            return adjoint(z.reshape(self.shape))

    with pytest.raises(ValueError, match=complaint):
        bm.Objective(Wrong((3, 3), 9), Y.ravel())
    with pytest.raises(ValueError, match=complaint):
        bm.ConstrainedProblem(bm.PSDProblem(distance()), Wrong((3, 3), 9), Y.ravel())


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_a_loss_with_too_small_a_slope_does_not_certify_zero(unit):
    @dataclass(frozen=True)
    class Square(bm.losses.Loss):
        name, convex = "square", True
        slope: float

        def terms(self, x, y):
            return (x - y) ** 2 / 2, self.slope * (x - y), np.ones_like(x)

    def solve(slope, lam):
        f = bm.Objective(bm.operators.Identity((3, 3)), unit * Y, loss=Square(slope))
        return bm.solve(bm.NuclearProblem(f, unit * lam))

    assert solve(1.0, 1.0).objective == pytest.approx(4.125 * unit**2, rel=1e-4, abs=0)
    assert solve(1.0, 0.0).certified
    with pytest.raises(ValueError, match="below its tangent"):
        solve(0.1, 1.0)


class TestChecker:
    @staticmethod
    def quartic(slope=1.0, bend=1.0, unit=1.0):
        return bm.CustomObjective(
            (3, 4),
            lambda X: unit * np.sum(X**4),
            lambda X: unit * slope * 4 * X**3,
            hessian_vector=lambda X, K: unit * bend * 12 * X**2 * K,
        )

    @pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
    @pytest.mark.parametrize("seed", range(10))
    def test_small_errors_are_found_in_any_units(self, unit, seed):
        assert bm.check_derivatives(self.quartic(unit=unit), seed=seed) == pytest.approx((2, 3), abs=0.4)
        with pytest.raises(AssertionError, match="The gradient is wrong"):
            bm.check_derivatives(self.quartic(slope=1.001, unit=unit), seed=seed)
        with pytest.raises(AssertionError, match="The Hessian is wrong"):
            bm.check_derivatives(self.quartic(bend=1.02, unit=unit), seed=seed)

    def test_a_wrong_conjugate(self):
        @dataclass(frozen=True)
        class Wrong(bm.losses.Squared):
            def conjugate(self, z, y):
                return z * y

        with pytest.raises(AssertionError, match="The conjugate"):
            bm.check_derivatives(Wrong())

    def test_a_wrong_adjoint(self):
        class Transposed(bm.operators.Operator):
            def apply(self, U, V):
                return (U @ V.T).ravel()

            def apply_adjoint(self, z):
                return z.reshape(self.shape).T

        with pytest.raises(AssertionError, match="The adjoint is wrong"):
            bm.check_derivatives(Transposed((3, 3), 9))

    def test_a_point_outside_the_domain(self):
        with pytest.raises(ValueError, match="inside the domain"):
            bm.check_derivatives(bm.losses.Bernoulli(), at=(2.0, 1.0))


@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
@pytest.mark.parametrize("lam", [2.4, 1e-4])
@pytest.mark.parametrize(
    "slip", [lambda G: G / 2, lambda G: 2 * G, lambda G: G * [1, 1, 0], lambda G: G + 0.1]
)
def test_a_gradient_that_contradicts_the_values_is_named(program, lam, slip):
    Y = np.diag([5.0, 4.0, 3.0])
    f = bm.CustomObjective(Y.shape, lambda X: np.sum((X - Y) ** 2) / 2, lambda X: slip(X - Y), infimum=0.0)
    with pytest.raises(ValueError, match=r"gradient\(X\) does not match value\(X\)"):
        bm.solve(program(f, lam), solver=bm.solvers.LBFGS(max_iterations=200))


def test_values_in_single_precision_are_no_mismatch():
    Y = np.diag([5.0, 4.0, 3.0])
    f = bm.CustomObjective(
        Y.shape, lambda X: np.float32(np.sum((X - Y) ** 2) / 2), lambda X: X - Y, infimum=0.0
    )
    factor = np.sqrt(Y - 2.4 * np.eye(3))
    assert bm.certify(bm.NuclearProblem(f, 2.4), (factor, factor), tol=1e-6).certified


@pytest.mark.parametrize("size", [2, 3, 200])
def test_an_infinite_gradient_proves_nothing_and_asks_for_a_start(size):
    def gradient(X):
        return np.diag(np.log(X.diagonal()) + 1)

    entropy = bm.CustomObjective(
        (size, size), lambda X: xlogy(X.diagonal(), X.diagonal()).sum(), gradient, infimum=-size
    )
    problem, optimum = bm.PSDProblem(entropy, 0.5), -size * np.exp(-1.5)
    for factor in np.zeros((size, 0)), np.eye(size, 1):
        found = bm.certify(problem, factor)
        assert not found.certified and found.lower_bound <= optimum
    with pytest.raises(ValueError, match="gradient is not finite"):
        bm.solve(problem)
    fit = bm.solve(problem, init=np.ones(size))
    assert fit.certified and fit.objective == pytest.approx(optimum, rel=1e-4)
