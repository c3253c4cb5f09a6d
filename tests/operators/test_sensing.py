import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, svds

import bmfast as bm
from bmfast.operators import FastSensing, RankOne, Sensing
from sensing_cases import KINDS, make_operator

sides = st.integers(1, 13)


@pytest.mark.parametrize("kind", KINDS)
@given(n=sides, m=sides, size=st.integers(1, 70), rank=st.integers(0, 9))
def test_forward_and_adjoint_match_the_matrix(kind, n, m, size, rank):
    rng = np.random.default_rng(size)
    operator, A = make_operator(kind, (n, m), size, rng)
    U, V, z = rng.standard_normal((n, rank)), rng.standard_normal((m, rank)), rng.standard_normal(len(A))
    image, G = operator.forward(U, V), operator.adjoint(z)
    np.testing.assert_allclose(image, A @ (U @ V.T).ravel(), atol=1e-12)
    np.testing.assert_allclose(G @ np.eye(m), (A.T @ z).reshape(n, m), atol=1e-12)
    np.testing.assert_allclose(G.T @ np.eye(n), (A.T @ z).reshape(n, m).T, atol=1e-12)
    assert image @ z == pytest.approx(np.vdot(U @ V.T, G @ np.eye(m)), abs=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_scipy_takes_the_adjoint_and_operators_pickle(kind):
    rng = np.random.default_rng(0)
    operator, A = make_operator(kind, (7, 9), 40, rng)
    z = rng.standard_normal(len(A))
    G = pickle.loads(pickle.dumps(operator)).adjoint(z)
    assert isinstance(G, LinearOperator)
    assert svds(G, 1, v0=np.ones(7))[1][0] == pytest.approx(np.linalg.norm((A.T @ z).reshape(7, 9), 2))


@pytest.mark.parametrize("make", [Sensing.gaussian, Sensing.rademacher, FastSensing])
def test_random_operators_are_seeded_near_isometries(make):
    operator, rng = make((20, 15), 500, seed=0), np.random.default_rng(0)
    pairs = [(rng.standard_normal((20, 2)), rng.standard_normal((15, 2))) for _ in range(20)]
    pairs += [(np.ones((20, 1)), np.ones((15, 1))), (np.eye(20, 1), np.eye(15, 1))]
    gains = [np.sum(operator.forward(U, V) ** 2) / np.sum((U @ V.T) ** 2) for U, V in pairs]
    np.testing.assert_allclose(gains, 1, atol=0.25)
    image = operator.forward(*pairs[0])
    np.testing.assert_array_equal(image, make((20, 15), 500, seed=0).forward(*pairs[0]))
    assert not np.allclose(image, make((20, 15), 500, seed=1).forward(*pairs[0]))


def test_every_form_of_the_matrices_measures_alike():
    stack = np.random.default_rng(0).integers(-2, 3, (6, 3, 4))
    flat, U, V = stack.reshape(6, 12), np.arange(3.0), np.arange(4.0) - 1
    forms = [stack.tolist(), np.asfortranarray(stack), flat, scipy.sparse.csc_matrix(flat)]
    for form in [*forms, [scipy.sparse.csr_array(each) for each in stack]]:
        np.testing.assert_allclose(Sensing(form, (3, 4)).forward(U, V), stack @ V @ U)


def test_sparse_matrices_never_form_x():
    n = 200_000
    rows = scipy.sparse.coo_array(([2.0, 3.0], ([0, 1], [5, n * n - 1])), shape=(2, n * n))
    operator = Sensing(rows, (n, n))
    np.testing.assert_allclose(operator.forward(np.arange(n) + 1.0), [12, 3 * n * n])
    assert (operator.adjoint([1.0, 1.0]) @ np.ones(n))[[0, 1, -1]].tolist() == [2, 0, 3]


def test_quadratic_measurements_take_the_mirrored_pass_to_the_same_result():
    rng = np.random.default_rng(0)
    a, y, (U, D) = rng.standard_normal((71, 9)), rng.standard_normal(71), rng.standard_normal((2, 9, 3))
    one, both = (
        bm.PSDProblem(bm.Objective(RankOne(a, b), y, loss="logcosh")).at(U) for b in (None, a.copy())
    )
    np.testing.assert_allclose(one.gradient, both.gradient)
    np.testing.assert_allclose(one.hessian_vector(D), both.hessian_vector(D))
    assert one.hessian_form(D) == pytest.approx(both.hessian_form(D))


def test_phase_retrieval():
    rng = np.random.default_rng(0)
    a, x = rng.standard_normal((300, 50)), rng.standard_normal(50)
    fit = bm.solve(bm.PSDProblem(bm.Objective(RankOne(a), (a @ x) ** 2)))
    assert fit.certified and fit.rank == 1
    np.testing.assert_allclose(fit.U[:, 0] * np.sign(fit.U[:, 0] @ x), x, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Sensing(np.ones((3, 4))), ValueError, "pass shape="),
        (lambda: Sensing(np.ones((3, 4)), (2, 3)), ValueError, "6 cells, but a measurement has 4"),
        (lambda: Sensing(np.ones((3, 2, 3)), (3, 2)), ValueError, "each of the matrices has shape"),
        (lambda: Sensing(np.ones((0, 2, 2))), ValueError, "at least 1"),
        (lambda: Sensing(np.ones(4)), ValueError, r"shape \(k, n, m\)"),
        (lambda: Sensing([[[1.0, np.nan]]]), ValueError, r"matrices\[0, 0, 1\] is nan"),
        (lambda: Sensing(scipy.sparse.csr_array([[1, 0], [0, np.inf]]), (1, 2)), ValueError, "Measurement 1"),
        (lambda: Sensing([scipy.sparse.eye(2), scipy.sparse.eye(3)]), ValueError, r"matrices\[1\] has shape"),
        (lambda: Sensing(np.ones((1, 2, 2), str)), TypeError, "real numbers"),
        (lambda: Sensing(LinearOperator((4, 4), lambda x: x), (2, 2)), ValueError, "needs an rmatvec"),
        (
            lambda: Sensing(LinearOperator((4, 4), np.cumsum, np.cumsum), (2, 2)),
            ValueError,
            "not the adjoint",
        ),
        (lambda: Sensing.gaussian((10**4, 10**4), 10**6), MemoryError, "FastSensing"),
        (lambda: FastSensing((10**7, 10**7), 5), MemoryError, "Fast sensing"),
        (lambda: FastSensing((3, 3), 17), ValueError, "only 16 outputs"),
        (lambda: RankOne(np.ones((3, 2)), np.ones((4, 2))), ValueError, "one row for each measurement"),
    ],
)
def test_bad_input_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
