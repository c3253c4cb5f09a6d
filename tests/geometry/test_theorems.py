"""Theorems 2 to 4, Propositions 2 to 6, Lemmas 6 and 9, the corollaries, and the remaining corrections."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import bmfast as bm
from bmfast import ConstrainedProblem
from bmfast.geometry import classify, conditioning, escape, imbalance, lipschitz
from geometry.cases import (
    cells,
    claim_1,
    hessian,
    norm,
    off_diagonal_point,
    orthogonal,
    seeds,
    weighted_saddles,
)

FIXED_RANK = [bm.solvers.GradientDescent(), bm.solvers.NoisyGradientDescent(), bm.solvers.TrustRegion()]


def product(problem, W):
    return W[: problem.shape[0]] @ W[-problem.shape[1] :].T


def test_correction_1_the_gradient_is_symmetrised():
    point = bm.PSDProblem(cells([[0.0, 2], [0, 0]])).at([1, 2])
    assert [point.value, *point.gradient.ravel()] == pytest.approx([10.5, 6, 18])
    assert [*point.hessian_vector([1, 0]).ravel(), point.hessian_form([1, 0])] == pytest.approx([14, 6, 14])


def test_the_balancing_regulariser():
    point = bm.NuclearProblem(cells([[0.0]], weights=0), 0, balance=1).at([2, 1])
    assert [point.value, *point.gradient.ravel(), *hessian(point).ravel()] == [9, 24, -12, 44, -16, -16, -4]


def test_known_escapes():
    way = escape(bm.PSDProblem(cells(np.diag([4.0, 1]))), np.diag([2.0, 0]))
    assert (norm(way.direction), way.curvature, way.bound) == pytest.approx((1, -2, -0.19), rel=1e-4)
    problem, U = bm.NuclearProblem(cells(np.diag([3.0, 2])), 1.0), np.diag([np.sqrt(2), 0])
    way = escape(problem, (U, U), optimum=bm.solve(problem, tol=1e-9))
    assert (norm(way.direction) ** 2, way.curvature, way.bound) == pytest.approx((2, -1, -0.099), rel=1e-4)
    assert way.guaranteed and problem.at(np.vstack([U, U]) - way.direction).value == pytest.approx(4)


def test_the_bound_in_each_case():
    psd, U = bm.PSDProblem(cells(np.diag([4.0, 1, 0]), weights=2)), np.diag([2.0, 0, 0])
    nuclear, W = bm.NuclearProblem(cells(np.diag([5.0, 2, 0]), weights=2), 2.0), np.vstack([U, U])
    for problem, F, rates in ((psd, U, (0.24, 0.19, 0.24)), (nuclear, W, (0.12, 0.099, 0.12))):
        ways = [escape(problem, factor) for factor in (0 * F, F[:, :2], F)]
        assert [way.case for way in ways] == ["zero", "exact_rank", "spare_rank"]
        assert [way.bound for way in ways] == pytest.approx(-2 * np.array(rates), rel=1e-4)
        assert escape(problem, F / 4).bound == pytest.approx(-2 * rates[2] / 4)


@settings(max_examples=15)
@given(seeds, st.booleans(), st.integers(0, 1))
def test_theorems_2_to_4_and_lemmas_6_and_9(seed, nuclear, spare):
    problem, weights, best, saddles = weighted_saddles(seed, nuclear, spare)
    alpha, delta = weights.min(), np.ptp(weights) / (weights.min() + weights.max())
    assert (
        classify(problem, best @ orthogonal(np.random.default_rng(seed), 2 + spare)).kind == "optimal"
    )  # Prop. 6
    for W in saddles:
        way, found = escape(problem, W, optimum=best), classify(problem, W)
        error = norm(product(problem, W) - product(problem, best))
        assert way.guaranteed and (found.kind, found.rank_too_small) == ("strict_saddle", False)
        assert found.min_eigenvalue - 1e-9 <= way.curvature <= way.bound < 0
        assert way.curvature * norm(way.direction) ** 2 <= -0.24 * alpha * error**2
        within = (W @ W.T - best @ best.T) @ W @ np.linalg.pinv(W, 1e-10)
        assert norm(within) <= (1 + nuclear) * delta * error
        assert not nuclear or imbalance(W[:4], W[4:]) < 1e-9  # Proposition 5


def test_no_guarantee_is_claimed_without_the_hypotheses():
    spurious = escape(claim_1(3), off_diagonal_point(3))
    assert spurious.curvature > 0 > spurious.bound and not spurious.guaranteed
    assert [escape(claim_1(0.4), x).guaranteed for x in ([0, 0], [1, 1], [1, 0.2])] == [True, False, False]
    with pytest.raises(ValueError, match="optimum has rank 2"):
        escape(bm.PSDProblem(cells(np.eye(2))), [1, 0])
    fit = bm.complete(np.arange(12.0).reshape(3, 4), lam=1.0)
    with pytest.raises(ValueError, match="offsets=False"):
        escape(fit.problem, fit.factor)


def test_the_saddles_of_pca():
    P, values = orthogonal(np.random.default_rng(0), 4)[:, :3], np.array([5.0, 3, 2])
    problem = bm.PSDProblem(cells(P * values @ P.T))
    for kept in itertools.product([0, 1], repeat=3):
        U = P * np.sqrt(values * kept)
        way, error = escape(problem, U, optimum=P * np.sqrt(values)), norm(values * (1 - np.array(kept)))
        assert norm(problem.at(U).gradient) < 1e-12 and norm(way.direction @ U.T) < 1e-12
        assert problem.at(U).hessian_form(way.direction) == pytest.approx(-2 * error**2)
        assert all(kept) or classify(problem, U).min_eigenvalue <= -2 * values.min() + 1e-9


@pytest.mark.parametrize("solver", FIXED_RANK, ids=lambda solver: type(solver).__name__)
@pytest.mark.parametrize("nuclear", [False, True])
def test_theorem_1_corollary_1_and_propositions_2_and_3_every_start_reaches_the_one_optimum(nuclear, solver):
    for seed in range(6):
        problem, _, best, _ = weighted_saddles(seed, nuclear, 0)
        assert conditioning(problem, 2).holds
        fit = bm.solve(problem, rank=2, solver=solver, seed=seed, tol=1e-6)
        assert norm(fit.U @ fit.V.T - product(problem, best)) < 1e-3


def test_corollary_2_sensing():
    operator, U = (
        bm.operators.Sensing.gaussian((4, 4), 2500),
        np.random.default_rng(0).standard_normal((4, 2)),
    )
    rows = np.array([operator.forward(a, b) for a in np.eye(4) for b in np.eye(4)])
    assert np.abs(np.linalg.eigvalsh(rows @ rows.T) - 1).max() <= 0.2
    problem = bm.PSDProblem(bm.Objective(operator, operator.forward(U)))
    for seed in range(5):
        assert bm.geometry.procrustes(bm.solve(problem, rank=2, seed=seed).U, U).distance < 1e-4
    narrow = np.pad(bm.solve(problem, rank=1).U, ((0, 0), (0, 1)))
    assert classify(problem, narrow).kind == "strict_saddle"


def test_corollary_3_averaged_bits():
    u = np.random.default_rng(0).uniform(-1.1, 1.1, 6)
    problem = bm.PSDProblem(cells(expit(np.outer(u, u)), loss="logistic"))
    condition = conditioning(problem, 1, box=1.3169)
    way = escape(problem, np.zeros(6), condition=condition)
    assert way.guaranteed and way.curvature <= way.bound
    for seed in range(5):
        assert bm.geometry.procrustes(bm.solve(problem, rank=1, seed=seed).U, u).distance < 1e-4


def test_correction_7_real_bits_have_a_spurious_minimum_inside_the_box():
    Y = [[int(bit) for bit in row] for row in ("11111", "10100", "11000", "10001", "10010")]
    problem, U = bm.PSDProblem(cells(Y, loss="logistic")), np.sqrt(np.log(3)) * np.array([0, 1, 1, -1, -1])
    found = classify(problem, U)
    assert conditioning(problem, 1, box=np.log(3)).holds and found.kind == "local_minimum"
    assert (problem.at(U).value, found.min_eigenvalue) == pytest.approx((15.235687, 0.0770), abs=5e-5)
    assert problem.at([8, 0.3, 0.3, 0.3, 0.3]).value == pytest.approx(12.16, abs=0.005)


def test_correction_5_proposition_4_has_no_root():
    problem = bm.PSDProblem(cells([[1.0]]))
    found, curvature = lipschitz(problem, [np.sqrt(2)]), problem.at([np.sqrt(2)]).hessian_form([1])
    assert (found.radius, found.bound, found.sharp_bound, curvature) == pytest.approx((1, 21.485281, 10, 10))
    assert np.sqrt(found.bound) < curvature


@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 0.5, 50]))
def test_proposition_4_holds_below_the_start(seed, lam):
    rng = np.random.default_rng(seed)
    problem = bm.PSDProblem(cells(rng.standard_normal((3, 3)), weights=rng.uniform(1, 3, (3, 3))), lam)
    start, best = rng.standard_normal((3, 3)), bm.solve(problem, tol=1e-9)
    found = lipschitz(problem, start)
    points = [problem.at(size * rng.standard_normal((3, 3))) for size in rng.random(20)] + [problem.at(start)]
    for point in (point for point in points if point.value <= points[-1].value):
        assert norm(point.factor @ point.factor.T - best.U @ best.U.T) <= found.radius
        assert norm(hessian(point), 2) <= found.sharp_bound <= found.bound


def test_correction_9_a_penalty_is_not_the_constraint_and_can_make_spurious_minima():
    def penalised(Y, mu):
        diagonal = bm.operators.Entries(range(len(Y)), range(len(Y)), np.shape(Y))
        return ConstrainedProblem(bm.PSDProblem(cells(Y)), diagonal, np.ones(len(Y)), penalty=mu)

    assert bm.solve(penalised([[0.0]], 3.0), tol=1e-8).singular_values == pytest.approx([0.75], rel=1e-3)
    assert bm.solve(penalised([[0.0]], None)).singular_values == pytest.approx([1], rel=1e-3)
    for x in (off_diagonal_point(3), [0.3, 2]):
        assert penalised(np.ones((2, 2)), 3.0).at(x).value == pytest.approx(claim_1(3).at(x).value)
