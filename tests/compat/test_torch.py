"""The PyTorch function, against autograd."""

import pickle

import numpy as np
import pytest

import bmfast as bm
from sensing_cases import KINDS, make_operator

torch = pytest.importorskip("torch")
from bmfast.compat.torch import as_function  # noqa: E402


def small(kind, psd, dtype=np.float64):
    """A problem, the same objective for autograd, and a factor."""
    rng, shape = np.random.default_rng(0), (4, 4) if psd else (3, 5)
    operator, A = make_operator(kind, shape, 12, rng)
    y, weights = rng.standard_normal(len(A)), rng.random(len(A))
    f = bm.Objective(operator, y, loss="logcosh", weights=weights, dtype=dtype)
    A, y, weights = (torch.from_numpy(each.astype(dtype)) for each in (A, y, weights))

    def plain(W):
        x = A @ (W[: shape[0]] @ W[-shape[1] :].T).flatten()
        return weights @ (x - y).cosh().log() + (0.3 if psd else 0.15) * W.square().sum()

    W = torch.from_numpy(rng.standard_normal((4 if psd else 8, 2)).astype(dtype)).requires_grad_()
    return (bm.PSDProblem if psd else bm.NuclearProblem)(f, 0.3), plain, W


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("psd", [True, False])
def test_passes_torchs_checks(kind, psd):
    problem, _, W = small(kind, psd)
    assert torch.autograd.gradcheck(as_function(problem), W)
    assert torch.autograd.gradgradcheck(as_function(problem), W)


@pytest.mark.parametrize("kind", ["entries", "dense"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matches_autograd_inside_a_larger_model(kind, dtype):
    problem, plain, W = small(kind, False, dtype)

    def derivatives(function):
        def model(P):
            return function(P.T.tanh()) ** 2  # the factor is not contiguous

        P, functional = W.detach().T.contiguous(), torch.autograd.functional
        return *functional.hvp(model, P, P), functional.hessian(model, P), torch.func.grad(model)(P)

    for ours, theirs in zip(derivatives(as_function(problem)), derivatives(plain), strict=True):
        torch.testing.assert_close(
            ours, theirs, rtol=0, atol=300 * np.finfo(dtype).eps * float(theirs.abs().max())
        )


def test_reads_the_tensor_in_place_and_notices_a_change():
    seen = []

    class Watched(bm.operators.Operator):
        def apply(self, U, V):
            seen.append(U)
            return (U @ V.T).ravel()

        def apply_adjoint(self, z):
            return z.reshape(self.shape)

    W = torch.ones(2, 1, requires_grad=True)
    value = as_function(bm.PSDProblem(bm.Objective(Watched((2, 2), 4), np.zeros(4), dtype=np.float32)))(W)
    assert np.shares_memory(seen[-1], W.detach().numpy())
    with torch.no_grad():
        W += 1
    with pytest.raises(RuntimeError, match="inplace"):
        value.backward()


def test_a_third_derivative_is_refused_and_not_zero():
    problem, _, W = small("identity", True)
    (first,) = torch.autograd.grad(as_function(problem)(W), W, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), W, create_graph=True)
    with pytest.raises(NotImplementedError, match="no third"):
        torch.autograd.grad(second.sum(), W)


def test_refusals():
    problem, _, W = small("identity", True)
    for factor, words in [
        (W.float(), "float32, but the objective is float64"),
        ((W, W), "torch.cat"),
        (W[:3], r"shape \(4, rank\)"),
        (W.to("meta"), "CPU"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            as_function(problem)(factor)
    with pytest.raises(ValueError, match="constraints"):
        as_function(bm.ConstrainedProblem(problem, bm.operators.Entries([0], [0], (4, 4)), [1.0]))


@pytest.mark.parametrize("kind", ["identity", "dense"])
def test_derivatives_are_taken_at_the_saved_tensor(kind):
    problem, plain, W = small(kind, True)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        copy = W * 1
        value = as_function(problem)(copy)
        copy.mul_(3)
        value.backward()
    torch.testing.assert_close(W.grad, torch.autograd.grad(plain(W), W)[0])


@pytest.mark.parametrize("kind", ["identity", "entries", "dense"])
def test_the_function_can_be_pickled(kind):
    problem, plain, W = small(kind, False)
    function = as_function(problem)
    function(W).backward()
    torch.testing.assert_close(pickle.loads(pickle.dumps(function))(W), plain(W))
