import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp

import bmfast as bm
from bmfast._certificate._review import ProofLimits, Review
from bmfast.operators import Entries, Identity, RankOne, Sensing
from complex_cases import COMPLEX_KINDS, HERMITIAN_KINDS, Own, complex_operator, measured, normal


def slow(*kinds):
    return [pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


def product(fit):
    return fit.U @ fit.V.conj().T


def case(kind, *, square=False, count=40, noise=0.3):
    rng = np.random.default_rng(len(kind))
    n, m = (5, 5) if square or kind in HERMITIAN_KINDS else (4, 6)
    operator, stack = complex_operator(rng, kind, n, m, count)
    U = normal(rng, n, 2)
    y = measured(stack, U @ (U if n == m else normal(rng, m, 2)).conj().T) + noise * normal(rng, len(stack))
    return operator, stack, y.real if kind in HERMITIAN_KINDS else y, rng


def proximal_optimum(stack, y, weights, lam, psd):
    """Accelerated proximal gradient steps, in plain NumPy."""
    A = stack.reshape(len(stack), -1).conj()
    step, X = 1 / np.linalg.norm(np.sqrt(weights)[:, None] * A, 2) ** 2, np.zeros(stack.shape[1:], complex)
    Z = X
    for k in range(1500):
        Y = Z - step * (A.conj().T @ (weights * (A @ Z.ravel() - y))).reshape(X.shape)
        if psd:
            sizes, P = np.linalg.eigh((Y + Y.conj().T) / 2)
            Qt = P.conj().T
        else:
            P, sizes, Qt = np.linalg.svd(Y, full_matrices=False)
        sizes, before = np.maximum(sizes - step * lam, 0), X
        X = P * sizes @ Qt
        Z = X + k % 100 / (k % 100 + 3) * (X - before)
        if k > 20 and np.abs(X - before).max() < 1e-11:
            break
    return weights @ np.abs(A @ X.ravel() - y) ** 2 / 2 + lam * sizes.sum()


@pytest.mark.parametrize("kind", COMPLEX_KINDS + HERMITIAN_KINDS)
@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_an_operator_and_its_adjoint_are_those_of_its_matrices(kind, dtype):
    operator, stack, y, rng = case(kind)
    (n, m), close = operator.shape, {"atol": 1e-11 if dtype is np.complex128 else 1e-4, "rtol": 0}
    U, V = normal(rng, n, 3), normal(rng, m, 3)
    x, z = measured(stack, U @ V.conj().T), normal(rng, len(y))
    x, z = (x.real, z.real) if kind == "intensities" else (x, z)
    G, expected = operator.adjoint(z, dtype=dtype), np.tensordot(z, stack, 1)
    np.testing.assert_allclose(operator.forward(U, V, dtype=dtype), x, **close)
    np.testing.assert_allclose(G @ V, expected @ V, **close)
    np.testing.assert_allclose(G.H @ U, expected.conj().T @ U, **close)
    np.testing.assert_allclose(G.toarray(), expected, **close)
    if kind != "linear":
        np.testing.assert_allclose(pickle.loads(pickle.dumps(operator)).forward(U, V), x, atol=1e-11)


@pytest.mark.parametrize("kind", COMPLEX_KINDS + HERMITIAN_KINDS)
def test_derivatives_pass_the_taylor_test(kind):
    operator, _, y, rng = case(kind, square=True)
    f = bm.Objective(operator, y, weights=rng.random(len(y)))
    for subject in operator, f, bm.PSDProblem(f, 0.3), bm.NuclearProblem(f, 0.3), bm.NuclearProblem(f, 0.0):
        slopes = bm.check_derivatives(subject)
        assert slopes.gradient > 1.7 and slopes.hessian > 2.7


@pytest.mark.parametrize("kind", [*COMPLEX_KINDS, "quadratic", "hermitian", "own_quadratic"])
@pytest.mark.parametrize("psd", [True, False])
def test_the_bound_and_the_objective_enclose_the_optimum(kind, psd):
    operator, stack, y, rng = case(kind, square=psd)
    weights = rng.uniform(0.5, 2, len(y)) * (rng.random(len(y)) < 0.9)
    f = bm.Objective(operator, np.where(weights > 0, y, np.nan), weights=weights)
    problem, optimum = (
        (bm.PSDProblem if psd else bm.NuclearProblem)(f, 1.0),
        proximal_optimum(stack, y, weights, 1, psd),
    )
    fit = bm.solve(problem, tol=1e-6)
    assert fit.certified and fit.U.dtype == np.complex128
    assert fit.lower_bound <= optimum * (1 + 1e-9) and fit.objective == pytest.approx(optimum, rel=2e-6)
    residuals = (measured(stack, product(fit)) - y) * (weights > 0)
    np.testing.assert_allclose(problem.at(fit.factor).residuals, residuals, atol=1e-9)
    assert bm.certify(problem, (fit.U, fit.V), tol=1e-5).certified
    for wrong in fit.factor.conj(), fit.factor.real, fit.factor[:, :1]:
        verdict = bm.certify(problem, wrong)
        assert not verdict.certified and verdict.lower_bound <= optimum * (1 + 1e-9)


@pytest.mark.parametrize("limits", [{}, {"cholesky": 0}])
@pytest.mark.parametrize("shape", [(30, 20), (20, 30), (25, 25)])
def test_denoising_shrinks_the_spectrum_under_every_proof(shape, limits, monkeypatch):
    monkeypatch.setattr(Review, "limits", ProofLimits(eigendecomposition=0, **limits))
    Y, psd = normal(np.random.default_rng(0), *shape), shape[0] == shape[1]
    values = np.linalg.eigvalsh((Y + Y.conj().T) / 2)[::-1] if psd else np.linalg.svd(Y, compute_uv=False)
    lam = values[2:4].mean()
    optimum = (np.linalg.norm(Y) ** 2 - np.sum((values[:3] - lam) ** 2)) / 2
    problem = (bm.PSDProblem if psd else bm.NuclearProblem)(bm.Objective(Identity(shape), Y), lam)
    fit = bm.solve(problem, tol=1e-8)
    assert fit.certified and fit.lower_bound <= optimum * (1 + 1e-12)
    np.testing.assert_allclose(fit.singular_values, values[:3] - lam, atol=2e-3)
    saddle = bm.certify(problem, fit.factor[:, 1:])
    assert not saddle.certified and saddle.lower_bound <= optimum


@pytest.mark.parametrize("kind", ["quadratic", "intensities", *slow("hermitian", "own_quadratic")])
@pytest.mark.parametrize("loss", ["huber", "laplace"])
def test_real_measurements_take_any_loss(kind, loss):
    cp = pytest.importorskip("cvxpy")
    operator, stack, y, _ = case(kind, noise=2)
    X = cp.Variable((5, 5), hermitian=True)
    t = cp.real(stack.reshape(len(y), -1).conj() @ cp.vec(X, order="C")) - y
    misfit = cp.sum(cp.huber(t, 1)) / 2 if loss == "huber" else cp.norm1(t)
    optimum = cp.Problem(cp.Minimize(misfit + cp.real(cp.trace(X))), [X >> 0]).solve(cp.SCS, eps=1e-8)
    fit = bm.solve(bm.PSDProblem(bm.Objective(operator, y + 0j, loss=loss), 1.0))
    assert fit.certified and fit.lower_bound <= optimum * (1 + 1e-6)
    assert fit.objective == pytest.approx(optimum, rel=2e-4)


@pytest.mark.parametrize("solver", [None, bm.solvers.TrustRegion(), bm.solvers.NoisyGradientDescent()])
def test_phase_retrieval_finds_the_signal(solver):
    rng = np.random.default_rng(0)
    a, signal = normal(rng, 120, 12), normal(rng, 12)
    fit = bm.solve(bm.PSDProblem(bm.Objective(RankOne(a), np.abs(a.conj() @ signal) ** 2)), solver=solver)
    assert fit.certified and fit.rank == 1 and bm.geometry.procrustes(fit.U, signal).distance < 1e-3


def test_a_regression_on_raw_complex_features_takes_few_steps():
    rng = np.random.default_rng(0)
    D = normal(rng, 50, 8) @ normal(rng, 8, 8) * np.geomspace(1e-2, 1e2, 8)
    Y = normal(rng, 50, 5)
    fit = bm.solve(bm.NuclearProblem(bm.Objective(bm.operators.Design(D), Y), 1.0), tol=1e-6)
    assert fit.certified and fit.history[-1].iterations < 200
    assert np.linalg.norm(D.conj().T @ (D @ product(fit) - Y), 2) == pytest.approx(1, rel=1e-3)


def test_an_exact_completion_counts_both_parts_of_each_cell():
    rng = np.random.default_rng(0)
    X, seen = normal(rng, 20, 2) @ normal(rng, 2, 15), rng.random((20, 15)) < 0.5
    problem = bm.NuclearProblem(bm.Objective(Entries(*np.nonzero(seen), X.shape), X[seen]), 0.0)
    assert (problem.program.measurements, problem.program.degrees_of_freedom(2)) == (2 * seen.sum(), 132)
    fit = bm.solve(problem)
    assert fit.certified and fit.rank == 2 and np.abs(product(fit) - X).max() < 1e-3


def test_a_loss_with_a_domain_starts_inside_it():
    rng = np.random.default_rng(0)
    a = normal(rng, 60, 4) / 4
    chances = np.abs(a.conj() @ normal(rng, 4)) ** 2
    f = bm.Objective(RankOne(a), np.minimum(chances, 0.9), loss="bernoulli")
    assert bm.solve(bm.PSDProblem(f, 0.1)).certified


@pytest.mark.parametrize("kind", ["entries", "dense", "quadratic", *slow("rank_one", "own", "intensities")])
@pytest.mark.parametrize("psd", [True, False])
def test_constraints_against_cvxpy(kind, psd):
    cp = pytest.importorskip("cvxpy")
    operator, stack, y, _ = case(kind, square=psd, count=8, noise=0)
    X = cp.Variable(operator.shape, hermitian=psd, complex=not psd)
    x = stack.reshape(len(y), -1).conj() @ cp.vec(X, order="C")
    met = [(cp.real(x) if kind == "intensities" else x) == y]
    size = cp.real(cp.trace(X)) if psd else cp.normNuc(X)
    optimum = cp.Problem(cp.Minimize(size), met + ([X >> 0] if psd else [])).solve(cp.SCS, eps=1e-8)
    free = (bm.PSDProblem if psd else bm.NuclearProblem)(bm.LinearObjective(np.zeros(operator.shape)), 1.0)
    problem = bm.ConstrainedProblem(free, operator, y)
    fit = bm.solve(problem)
    assert fit.certified and fit.lower_bound <= optimum * (1 + 1e-6)
    assert fit.objective == pytest.approx(optimum, rel=3e-4)
    G = np.tensordot(fit.multipliers, stack, 1)
    assert (np.linalg.eigvalsh((G + G.conj().T) / 2)[-1] if psd else np.linalg.norm(G, 2)) < 1 + 1e-3
    assert np.vdot(fit.multipliers, y).real == pytest.approx(optimum, rel=1e-3)
    assert bm.certify(problem, fit.factor, multipliers=fit.multipliers, tol=3e-4).certified
    assert bm.certify(problem, fit.factor).lower_bound <= optimum * (1 + 1e-6)
    assert bm.solve(problem, init=fit).history[-1].iterations <= fit.history[-1].iterations / 2


@pytest.mark.parametrize("matrices", [np.eye(6)[None], np.eye(6)[None] + 0j])
def test_a_real_constraint_bounds_a_complex_trace(matrices):
    C = normal(np.random.default_rng(0), 6, 6)
    free = bm.PSDProblem(bm.LinearObjective(C))
    problem = bm.ConstrainedProblem(free, Sensing(matrices), [2.0], inequalities=True)
    fit, optimum = bm.solve(problem), np.linalg.eigvalsh(C + C.conj().T)[0]
    assert problem.trace_bound == pytest.approx(2) and fit.multipliers.dtype == float
    assert fit.certified and fit.lower_bound <= optimum and fit.objective == pytest.approx(optimum, rel=3e-4)


def test_contradictory_imaginary_parts_are_infeasible():
    free = bm.PSDProblem(bm.LinearObjective(np.zeros((2, 2))), 1.0)
    with pytest.warns(bm.ConvergenceWarning, match="infeasible"):
        fit = bm.solve(bm.ConstrainedProblem(free, Entries([0, 1], [1, 0], (2, 2)), [1j, 1j]))
    assert fit.status == "diverged" and np.vdot(fit.multipliers, [1j, 1j]).real > 0


def test_a_custom_objective_is_complex_if_its_gradient_is():
    Y = normal(np.random.default_rng(0), 5, 4)
    value, sizes = (lambda X: np.vdot(X - Y, X - Y) / 2), np.linalg.svd(Y, compute_uv=False)
    f = bm.CustomObjective(Y.shape, value, lambda X: X - Y, infimum=0.0)
    bm.check_derivatives(f)
    fit = bm.solve(bm.NuclearProblem(f, 1.0), tol=1e-8)
    assert fit.certified and np.allclose(fit.singular_values, sizes[sizes > 1] - 1, atol=1e-3)
    conjugated = bm.CustomObjective(Y.shape, value, lambda X: X - Y.conj(), infimum=0.0)
    with pytest.raises(ValueError, match="does not match"):
        bm.certify(bm.NuclearProblem(conjugated, 1.0), fit.factor.conj())
    with pytest.raises(AssertionError, match="gradient is wrong"):
        bm.check_derivatives(conjugated)


class Unconjugated(Own):
    def apply(self, U, V):
        return measured(self.stack, U @ V.T)


class Transposed(Own):
    def apply_adjoint(self, z):
        return np.tensordot(z, self.stack.conj(), 1)


STACK = normal(np.random.default_rng(0), 3, 2, 2)
REAL = bm.Objective(Identity((2, 2)), np.eye(2))
COMPLEX = bm.Objective(Identity((2, 2)), STACK[0])
CUSTOM = bm.CustomObjective((2, 2), np.sum, np.ones_like)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bm.Objective(Unconjugated(STACK), np.ones(3)), ValueError, "missing conjugate"),
        (lambda: bm.Objective(Transposed(STACK, real=True), np.ones(3)), ValueError, "missing conjugate"),
        (lambda: bm.Objective(Sensing(STACK), np.ones(3), loss="huber"), ValueError, "loss must be"),
        (lambda: bm.Objective(RankOne(STACK[0]), [1, 1j], loss="huber"), ValueError, r"observed\[1\]"),
        (lambda: bm.Objective(Own(STACK, real=True), [1, 1, 1j]), ValueError, r"observed\[2\]"),
        (lambda: bm.Objective(Sensing(STACK), [1, np.nan * 1j, 1]), ValueError, r"observed\[1\]"),
        (lambda: bm.Objective(Sensing(STACK), np.ones(3), weights=[1, 1j, 1]), TypeError, "weights must"),
        (
            lambda: bm.NuclearProblem(bm.Objective(RankOne(STACK[0]), [1, 1], loss="huber"), 1),
            ValueError,
            "PSD",
        ),
        (lambda: bm.PSDProblem(REAL).at(STACK[0]), TypeError, "The factor must hold real"),
        (
            lambda: bm.certify(bm.NuclearProblem(REAL, 1), (np.eye(2), STACK[0])),
            TypeError,
            "V must hold real",
        ),
        (lambda: bm.PSDProblem(COMPLEX, 1j), TypeError, "lam must"),
        (lambda: RankOne(STACK[0], [["a"]]), TypeError, "right must"),
        (lambda: Sensing([sp.csr_array([[np.inf * 1j]])]), ValueError, "Measurement 0"),
        (lambda: COMPLEX + CUSTOM, TypeError, "dtype=complex"),
        (
            lambda: bm.ConstrainedProblem(bm.PSDProblem(REAL), Entries([0], [0], (2, 2)), [1j]),
            ValueError,
            r"rhs\[0\]",
        ),
        (
            lambda: bm.ConstrainedProblem(bm.PSDProblem(REAL), Sensing(STACK), [1, 1, 1], inequalities=True),
            ValueError,
            "inequalities",
        ),
        (
            lambda: bm.solve(bm.NuclearProblem(COMPLEX, 0.1), solver=bm.solvers.Alternating()),
            ValueError,
            "a real NuclearProblem",
        ),
        (lambda: bm.maxcut([[0, 1j], [1j, 0]]), TypeError, "adjacency must hold real"),
        (lambda: bm.localize(np.array([[0, 1 + 1j], [1 + 1j, 0]]), dim=1), TypeError, "real numbers"),
        (lambda: bm.complete(STACK[0]), TypeError, "bmfast.solve"),
        (lambda: bm.weighted_pca(STACK[0], rank=1), TypeError, "bmfast.solve"),
        (lambda: bm.robust_pca(STACK[0]), TypeError, "bmfast.solve"),
        (lambda: bm.impute(STACK[0]), TypeError, "bmfast.solve"),
    ],
)
def test_a_wrong_type_is_refused_by_name(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("kind", ["entries", "rank_one", "dense", "own", "design"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_complex64_goes_with_float32(kind, dtype):
    operator, _, y, rng = case(kind)
    single, double = (bm.NuclearProblem(bm.Objective(operator, y, dtype=each), 1) for each in (dtype, float))
    W, D = normal(rng, 2, 10, 2)
    for part in (lambda at: at.gradient), (lambda at: at.hessian_vector(D)):
        assert part(single.at(W)).dtype == np.complex64
        np.testing.assert_allclose(part(single.at(W)), part(double.at(W)), atol=2e-3)
    assert bm.solve(single).objective == pytest.approx(bm.solve(double).objective, rel=1e-9)


def test_a_result_is_saved_and_resumed(tmp_path):
    problem = bm.NuclearProblem(bm.Objective(*case("dense")[:3:2]), 1.0)
    fit = bm.solve(problem)
    fit.save(tmp_path / "fit")
    loaded = bm.load(tmp_path / "fit")
    np.testing.assert_array_equal(product(loaded), product(fit))
    assert bm.solve(problem, init=loaded).certified


@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-ncg", "pymanopt"])
def test_other_optimisers_reach_the_optimum(method):
    operator, _, y, rng = case("rank_one")
    problem, start = bm.NuclearProblem(bm.Objective(operator, y), 3.0), normal(rng, 10, 4)
    if method == "pymanopt":
        optimiser = pytest.importorskip("pymanopt").optimizers.TrustRegions(verbosity=0)
        found = optimiser.run(**problem.for_pymanopt(start)).point
    else:
        found = scipy.optimize.minimize(**problem.for_scipy(start, method)).x.view(complex).reshape(10, 4)
    assert bm.certify(problem, found, tol=1e-2).certified


@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
def test_torch_differentiates_twice_as_it_would_itself(dtype):
    torch = pytest.importorskip("torch")
    from bmfast.compat.torch import as_function

    operator, stack, y, rng = case("dense", square=True)
    W, D, A, y_tensor = (torch.tensor(each.astype(dtype)) for each in (*normal(rng, 2, 5, 2), stack, y))
    ours = as_function(bm.PSDProblem(bm.Objective(operator, y, dtype=dtype)))

    def derivatives(f):
        factor = W.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(value := f(factor), factor, create_graph=True)
        return value.detach(), gradient.detach(), *torch.autograd.grad(gradient, factor, D)

    def plain(U):
        return ((A.conj() * (U @ U.mH)).sum(dim=(1, 2)) - y_tensor).abs().square().sum() / 2

    torch.testing.assert_close(derivatives(ours), derivatives(plain), rtol=1e-4, atol=1e-3)
    with pytest.raises(TypeError, match=f"objective is {dtype}"):
        ours(W.real)
