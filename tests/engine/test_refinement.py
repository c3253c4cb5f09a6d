"""Solves that iterate on a 16-bit copy of a dense sensing operator end where plain solves do."""

import tracemalloc

import numpy as np
import pytest

import bmfast as bm
from bmfast._native import kernels
from bmfast.operators import _quantised

SIDE, COUNT = 16, 300


@pytest.fixture
def exact_passes(monkeypatch):
    """A list that gains an item for each pass over the operator itself."""
    passes, dense = [], kernels.sensing.dense
    monkeypatch.setattr(kernels.sensing, "dense", lambda *arguments: passes.append(dense(*arguments)))
    return passes


def sensing(psd, noise, scales=1.0, dtype=float, weights=None):
    rng = np.random.default_rng(0)
    U, V = rng.standard_normal((2, SIDE, 2))
    stack = (scales * rng.standard_normal((COUNT, SIDE, SIDE)) / COUNT**0.5).astype(dtype)
    y = np.tensordot(stack, U @ (U if psd else V).T)
    y += noise * y.std() * rng.standard_normal(COUNT)
    f = bm.Objective(bm.operators.Sensing(stack), y, weights=weights)
    return (bm.PSDProblem if psd else bm.NuclearProblem)(f, 10 * noise * np.median(scales) ** 2)


def both_ways(monkeypatch, passes, problem, **options):
    """The plain solution, the refined one, and the second's exact passes as a share of the first's."""
    plain = bm.solve(problem, **options)
    plain_passes = len(passes)
    monkeypatch.setattr(_quantised, "_LEAST_BYTES", 0)
    return plain, bm.solve(problem, **options), len(passes) / plain_passes - 1


@pytest.mark.parametrize("psd", [True, False])
@pytest.mark.parametrize(
    ("noise", "settings", "options"),
    [
        (0, {}, {}),
        (1e-5, {}, {}),
        (0.03, {}, {"tol": 1e-9}),
        (0.03, {"scales": 1e-40}, {}),
        (0.03, {"scales": 1e40}, {"solver": bm.solvers.TrustRegion()}),
        (0.03, {"weights": np.arange(COUNT) % 4}, {"init": "random"}),
    ],
)
def test_the_same_optimum_is_certified_with_fewer_passes(
    monkeypatch, exact_passes, psd, noise, settings, options
):
    problem = sensing(psd, noise, **settings)
    if "init" in options:
        options = {"init": np.random.default_rng(1).standard_normal((SIDE if psd else 2 * SIDE, 3))}
    plain, refined, share = both_ways(monkeypatch, exact_passes, problem, **options)
    assert plain.certified and refined.certified and share < 0.5
    assert noise or refined.rank == 2
    assert refined.objective == pytest.approx(problem.at(refined.factor).value, rel=1e-6)
    assert max(plain.lower_bound, refined.lower_bound) <= min(plain.objective, refined.objective)
    np.testing.assert_allclose(refined.U @ refined.V.T, plain.U @ plain.V.T, atol=1e-2)


@pytest.mark.parametrize("psd", [True, False])
def test_a_round_takes_few_more_passes_than_iterations(monkeypatch, exact_passes, psd):
    passes, normal = [], kernels.sensing.quantised_normal
    monkeypatch.setattr(kernels.sensing, "quantised_normal", lambda *given: passes.append(normal(*given)))
    monkeypatch.setattr(_quantised, "_LEAST_BYTES", 0)
    history = bm.solve(sensing(psd, 0.03)).history
    assert len(passes) <= history[-1].iterations + 3 * len(history) and len(exact_passes) <= 2 * len(history)


@pytest.mark.parametrize("psd", [True, False])
def test_an_operator_that_16_bits_cannot_hold_is_solved_all_the_same(monkeypatch, exact_passes, psd):
    """Measurements see X[0, 0] alone in 16 bits."""
    quantise = kernels.sensing.quantise

    def coarsely(rows, *others):
        quantise(rows * (np.arange(SIDE**2) == 0), *others)

    monkeypatch.setattr(kernels.sensing, "quantise", coarsely)
    plain, refined, _ = both_ways(monkeypatch, exact_passes, sensing(psd, 0.03))
    assert refined.certified and refined.objective == pytest.approx(plain.objective, rel=2e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", [bm.PSDProblem, bm.NuclearProblem])
def test_a_solve_adds_less_than_a_third_to_the_operators_memory(kind, dtype):
    stack = np.random.default_rng(0).standard_normal((1500, 40, 40), dtype)
    problem = kind(bm.Objective(bm.operators.Sensing(stack), stack.sum(axis=(1, 2))), 1e4)
    tracemalloc.start()
    try:
        assert bm.solve(problem).certified
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < stack.nbytes / 3
