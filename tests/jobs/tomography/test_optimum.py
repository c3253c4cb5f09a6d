import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bmfast as bm
from pauli_reference import effect, measure, pauli, random_state, words


def rows(matrices, rho):
    return cp.real(np.array([matrix.conj().ravel() for matrix in matrices]) @ cp.vec(rho, order="C"))


def optimum(objective, side):
    rho = cp.Variable((side, side), hermitian=True)
    problem = cp.Problem(cp.Minimize(objective(rho)), [rho >> 0, cp.real(cp.trace(rho)) == 1])
    return problem.solve("SCS", eps=1e-9)


def divergence(counts):
    seen = [
        (basis, bits, n, n / sum(row.values()))
        for basis, row in counts.items()
        for bits, n in row.items()
        if n
    ]
    bases, outcomes, n, frequencies = zip(*seen, strict=True)
    shares = np.array(n) / sum(n)
    return lambda rho: shares @ (np.log(frequencies) - cp.log(rows(map(effect, bases, outcomes), rho)))


def check_bounds(objective, side, **data):
    best = optimum(objective, side)
    fit = bm.tomography(**data)
    assert fit.certified
    assert fit.objective == pytest.approx(best, rel=1e-4)
    stops = [
        {"max_time": 0},
        {"max_rank": 1},
        {"init": np.exp(np.arange(side) * 1j), "callback": lambda _: True},
    ]
    stops += [{"solver": bm.solvers.LBFGS(max_iterations=k)} for k in (1, 3, 8)]
    fits = [fit, *(bm.tomography(**data, **stop) for stop in stops)]
    for each in fits:
        assert each.lower_bound - 1e-7 * (1 + best) <= best <= each.objective + 1e-7 * (1 + best)
        assert each.objective == pytest.approx(objective(cp.Constant(each.density_matrix())).value)
        assert np.trace(each.density_matrix()) == pytest.approx(1, abs=1e-12)
    assert any(0 < each.lower_bound < 0.999 * best for each in fits)


@pytest.mark.parametrize(("qubits", "rank", "shots", "step"), [(2, 3, 300, 1), (3, 1, 20, 1), (3, 2, 100, 2)])
def test_the_likelihood_and_its_bounds_against_cvxpy(qubits, rank, shots, step):
    counts = measure(random_state(qubits, rank), shots, words("XYZ", qubits)[::step])
    counts["X" * qubits] = {bits: 3 * n for bits, n in counts["X" * qubits].items()}
    check_bounds(divergence(counts), 2**qubits, counts=counts)


@pytest.mark.parametrize("step", [1, 2])
def test_least_squares_and_its_bounds_against_cvxpy(step):
    rng, rho, strings = np.random.default_rng(0), random_state(3, 1), words("IXYZ", 3)[1::step]
    sigma = rng.uniform(0.05, 0.3, len(strings))
    values = [np.vdot(pauli(string), rho).real for string in strings] + sigma * rng.normal(size=len(strings))
    check_bounds(
        lambda rho: cp.sum_squares((rows(map(pauli, strings), rho) - values) / sigma) / 2,
        8,
        expectations=dict(zip(strings, values, strict=True)),
        sigma=dict(zip(strings, sigma, strict=True)),
    )


def test_the_conventions_on_a_state_that_is_not_symmetric():
    # |1> |+> |-i>, with counts written by hand.
    certain = {0: ("Z", "1"), 1: ("X", "0"), 2: ("Y", "1")}
    counts = {
        basis: {
            bits: 10
            for bits in words("01", 3)
            if all(basis[k] != letter or bits[k] == bit for k, (letter, bit) in certain.items())
        }
        for basis in words("XYZ", 3)
    }
    assert counts["ZXY"] == {"101": 10}
    fit, psi = bm.tomography(counts), np.array([0, 0, 0, 0, 1, -1j, 1, -1j]) / 2
    np.testing.assert_allclose(fit.density_matrix(), np.outer(psi, psi.conj()), atol=1e-5)
    same = bm.tomography(expectations={"ZII": -1, "IXI": 1, "IIY": -1})
    assert fit.certified
    assert same.fidelity(psi) == pytest.approx(1, abs=1e-5)


@given(st.integers(1, 3), st.integers(1, 8), st.sampled_from([1, 7, 1000, 10**7, None]), st.integers(0, 999))
def test_any_counts_are_certified_and_no_less_likely_than_the_truth(qubits, rank, shots, seed):
    rho, rng = random_state(qubits, rank, seed), np.random.default_rng(seed)
    bases = rng.permutation(words("XYZ", qubits))[: rng.integers(1, 3**qubits + 1)].tolist()
    counts = measure(rho, shots, bases, seed)
    fit, truth = bm.tomography(counts), divergence(counts)(cp.Constant(rho)).value
    assert fit.certified
    assert fit.lower_bound <= truth + 1e-14
    assert fit.objective <= truth * (1 + 1e-4) + 1e-11


def test_uniform_data_give_the_maximally_mixed_state():
    for data in (
        {"counts": measure(np.eye(4) / 4, None)},
        {"expectations": dict.fromkeys(words("IXYZ", 2)[1:], 0)},
    ):
        fit = bm.tomography(**data)
        assert fit.certified
        np.testing.assert_allclose(fit.density_matrix(), np.eye(4) / 4, atol=1e-5)


def test_a_large_state_is_proven_without_an_eigendecomposition():
    rng, psi = np.random.default_rng(0), np.exp(1j * np.arange(256) ** 2) / 16
    strings = sorted(set(map("".join, rng.choice(list("IXYZ"), (2500, 8)))) - {"I" * 8})
    values = {}
    for string in strings:
        image = psi
        for k, letter in enumerate(string):
            image = pauli(letter) @ image.reshape(2**k, 2, -1)
        values[string] = np.vdot(psi, image).real + 0.003 * rng.normal()
    fit = bm.tomography(expectations=values)
    assert fit.certified
    assert fit.proof != "eigendecomposition"
    assert fit.fidelity(psi) > 0.9
    slack = fit.problem.program.at(fit.factor).slack().matrix()
    assert fit.lower_bound <= fit.objective + np.linalg.eigvalsh(slack)[0]


@pytest.mark.parametrize("counted", [True, False])
def test_derivatives_match_finite_differences(counted):
    data = (
        {"counts": measure(random_state(2, 2), 50)} if counted else {"expectations": {"XY": 0.3, "ZI": -0.6}}
    )
    problem = bm.tomography(**data).problem
    W, D = np.random.default_rng(0).normal(size=(2, 4, 6)).view(complex)
    point, ahead, behind = (problem.at(W + t * D) for t in (0, 1e-5, -1e-5))
    assert np.vdot(point.gradient, D).real == pytest.approx((ahead.value - behind.value) / 2e-5)
    np.testing.assert_allclose(point.hessian_vector(D), (ahead.gradient - behind.gradient) / 2e-5, atol=1e-8)


def test_other_solvers_and_certify_agree():
    counts = measure(random_state(2, 2), 200)
    fit = bm.tomography(counts)
    for solver in (bm.solvers.TrustRegion(), bm.solvers.GradientDescent()):
        other = bm.tomography(counts, solver=solver)
        assert other.certified
        assert other.objective == pytest.approx(fit.objective, rel=1e-4)
    assert bm.certify(fit.problem, fit.U).certified
    assert not bm.certify(fit.problem, np.eye(4)).certified
    assert bm.tomography(counts, init=fit).history[-1].iterations < fit.history[-1].iterations


@pytest.mark.parametrize(
    ("name", "likelihood", "fidelity"), [("ionq", 2.4889235, 0.8608), ("ibmq_manila_0", 2.5637141, 0.7133)]
)
def test_real_devices(data_dir, name, likelihood, fidelity):
    table = pd.read_csv(data_dir / "tomography" / f"{name}.csv", dtype={"outcome": str})
    fit = bm.tomography(
        {basis: dict(zip(part.outcome, part["count"], strict=True)) for basis, part in table.groupby("basis")}
    )
    singlet = np.zeros(16)
    singlet[[3, 12, 5, 6, 9, 10]] = np.array([2, 2, -1, -1, -1, -1]) / 12**0.5
    assert fit.certified
    assert fit.negative_log_likelihood == pytest.approx(likelihood, abs=1e-6)
    assert fit.fidelity(singlet) == pytest.approx(fidelity, abs=2e-4)
