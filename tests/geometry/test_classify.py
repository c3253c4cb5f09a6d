import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import bmfast as bm
from bmfast import ConstrainedProblem
from bmfast._program import Point
from bmfast.geometry import classify, critical_points
from geometry.cases import cells, claim_1, hessian, norm, off_diagonal_point, orthogonal, seeds


@pytest.mark.parametrize(("unit", "weight"), [(1, 1), (1e-12, 1), (1e12, 1e-9), (1, 1e9)])
@pytest.mark.parametrize(("a", "kind"), [(1, "strict_saddle"), (2, "degenerate"), (3, "local_minimum")])
def test_claim_1_in_any_units(a, kind, unit, weight):
    problem = claim_1(a, unit, weight)
    found = classify(problem, np.sqrt(unit) * off_diagonal_point(a))
    assert (found.kind, found.rank_too_small) == (kind, False)
    assert found.min_eigenvalue / (unit * weight) == pytest.approx(4 * (a - 2) * (a + 1) / (a + 2), abs=1e-9)
    assert abs(found.direction.ravel()) == pytest.approx([0.5**0.5] * 2)
    assert ("spurious" in found.message) == (a == 3)
    others = [classify(problem, np.sqrt(unit) * np.array(x)).kind for x in ([1, 1], [0, 0], [1, 0.9])]
    assert others == ["optimal", "strict_saddle", "not_critical"]


def test_solve_leaves_the_spurious_minimum_by_raising_the_rank():
    problem, start = claim_1(3), off_diagonal_point(3)
    assert bm.solve(problem, init=start, rank=1).objective == pytest.approx(3.2)
    fit = bm.solve(problem, init=start)
    assert fit.certified and norm(fit.U @ fit.V.T - 1) < 1e-4
    assert fit.history[0].objective == pytest.approx(3.2) and fit.history[-1].objective < 1e-9
    assert classify(problem, np.column_stack([start, [0, 0]])).kind == "strict_saddle"


@pytest.mark.parametrize("a", [0, 1, 2, 2.5, 6])
def test_claim_1_lists_every_critical_point(a):
    expected = [((1, 1), 0, (4 * (a + 1), 4 * (a + 2)))]
    if a > 0:
        expected += [(off_diagonal_point(a), 4 * (a + 1) / (a + 2), (4 * (a - 2) * (a + 1) / (a + 2), 4 * a))]
    if a > 2:
        p, q = np.sqrt((1 + np.array([1, -1]) * np.sqrt(1 - 4 / a**2)) / 2)
        roots = np.sort(np.roots([1, -2 * (a + 2), -8 * (a - 2) * (a + 1) * (a + 2) / a]))
        expected += [(x, (a + 1) * (a + 2) / (2 * a), roots) for x in ((p, -q), (q, -p))]
    expected += [(-np.array(x), *rest) for x, *rest in expected] + [((0, 0), a + 2, (-2 * (a + 2), -2 * a))]
    problem = claim_1(a)
    found = critical_points(problem)
    assert len(found) == len(expected)
    for x, value, eigenvalues in expected:
        assert norm(found - x, axis=1).min() < 1e-4
        assert problem.at(np.array(x)).value == pytest.approx(value)
        assert np.linalg.eigvalsh(hessian(problem.at(np.array(x)))) == pytest.approx(eigenvalues, abs=1e-9)


def test_correction_6_the_degenerate_point_is_a_saddle():
    for angle in -np.pi / 4 + np.array([-0.1, 0.05, 1]):
        x = np.array([np.cos(angle), np.sin(angle)])
        assert claim_1(2).at(x).value == pytest.approx(3 - x.sum() ** 4 / 2)


def test_known_saddles_of_both_programs():
    psd, U = bm.PSDProblem(cells(np.diag([4.0, 1]))), np.diag([2.0, 0])
    assert np.linalg.eigvalsh(hessian(psd.at(U))) == pytest.approx([-2, 0, 6, 16])
    nuclear, V = bm.NuclearProblem(cells(np.diag([3.0, 2])), 1.0), np.diag([np.sqrt(2), 0])
    for problem, factor, lowest in ((psd, U, -2), (nuclear, (V, V), -1)):
        found, point = classify(problem, factor), problem.at(factor)
        assert (found.kind, found.min_eigenvalue) == ("strict_saddle", pytest.approx(lowest))
        assert problem.at(point.factor + 0.1 * found.direction).value < point.value


@pytest.mark.parametrize("size", [6, 150])
@pytest.mark.parametrize("program", ["psd", "nuclear", "balanced", "unbalanced"])
def test_rotations_are_not_degeneracy(program, size):
    """Size 150 takes the path that forms no Hessian."""
    rng = np.random.default_rng(size)
    P, values = orthogonal(rng, size)[:, :5], np.array([9.0, 7, 5, 3, 2])
    f, lam = cells(P * values @ P.T), float(program == "nuclear")
    problem = bm.PSDProblem(f)
    if program != "psd":
        problem = bm.NuclearProblem(f, lam, balance=0 if program == "unbalanced" else None)

    def at(columns):
        U = (P * np.sqrt(values - lam))[:, columns] @ orthogonal(rng, len(columns))
        T = np.eye(len(columns)) + (program == "unbalanced") * np.tri(len(columns))
        return classify(problem, U if program == "psd" else (U @ T, U @ np.linalg.inv(T).T))

    short, wrong, whole = at([0, 1, 2]), at([0, 1, 3]), at([0, 1, 2, 3, 4])
    assert (short.kind, short.rank_too_small) == ("local_minimum", True)
    assert (wrong.kind, wrong.rank_too_small) == ("strict_saddle", True)
    assert (whole.kind, whole.rank_too_small) == ("optimal", False) and whole.min_eigenvalue > 0.01
    if program in ("psd", "nuclear"):
        twice = 1 + (program == "psd")
        assert wrong.min_eigenvalue == pytest.approx(-2 * twice, rel=1e-4)
        assert short.min_eigenvalue == pytest.approx(2 * twice, rel=1e-4)


def test_a_small_term_is_not_lost_beside_a_large_one():
    problem, turn = bm.PSDProblem(cells(np.diag([1e4, 2, 1]))), orthogonal(np.random.default_rng(0), 2)
    kinds = [
        classify(problem, np.array(U) @ turn).kind
        for U in ([[1e2, 0], [0, 0], [0, 1]], np.eye(3, 2) * [1e2, 2**0.5])
    ]
    assert kinds == ["strict_saddle", "local_minimum"]


def test_a_negligible_missing_term_is_no_spurious_minimum():
    problem, U = bm.NuclearProblem(cells(np.diag([3.0, 1.002])), 1.0), [np.sqrt(2), 0]
    assert not bm.certify(problem, (U, U)).certified and classify(problem, (U, U)).kind == "optimal"


def test_a_nearly_dead_column_hides_no_saddle():
    problem = bm.PSDProblem(cells(np.diag([4.0, 1])))
    assert (
        classify(problem, np.diag([2, 1e-6])).kind == classify(problem, [1e-9, 1e-9]).kind == "strict_saddle"
    )


@settings(max_examples=5)
@given(seeds)
def test_a_point_near_the_optimum_is_never_called_spurious(seed):
    rng = np.random.default_rng(seed)
    f = cells(rng.standard_normal((6, 6)), weights=rng.uniform(0.1, 2, (6, 6)))
    for problem in (bm.NuclearProblem(f, 0.5), bm.PSDProblem(f), bm.PSDProblem(f, 0.01)):
        W = bm.solve(problem, tol=1e-8).factor
        kinds = [
            classify(problem, W + noise * rng.standard_normal(W.shape)).kind
            for noise in np.logspace(-9, -1, 17)
        ]
        assert set(kinds) == {"optimal", "not_critical"} or not W.size


def test_an_optimum_is_recognised_where_no_bound_closes():
    Y = np.diag([4.0, 1, -2])
    f = bm.CustomObjective((3, 3), lambda X: np.sum((X - Y) ** 2) / 2 + 7, lambda X: X - Y)
    assert classify(bm.PSDProblem(f), np.eye(3, 2) * [2, 1]).kind == "optimal"
    assert classify(bm.PSDProblem(f), np.zeros(3)).kind == "strict_saddle"
    found = classify(bm.PSDProblem(f), [2, 0, 0])
    assert (found.kind, found.rank_too_small) == ("local_minimum", True)


def test_nothing_is_claimed_of_a_function_that_is_not_convex():
    f = bm.CustomObjective((1, 1), lambda X: np.cos(X[0, 0]), lambda X: -np.sin(X), convex=False)
    found = classify(bm.PSDProblem(f), [np.sqrt(np.pi)])
    assert (found.kind, found.rank_too_small) == ("local_minimum", None)


def test_the_rank_is_not_blamed_when_the_optimum_is_not_unique():
    """All ones fits these cells at rank 1, but so do matrices of rank 2."""
    ring = np.arange(8)
    rows, cols = np.r_[ring, ring, (ring + 1) % 8], np.r_[ring, (ring + 1) % 8, ring]
    f = bm.Objective(
        bm.operators.Entries(rows, cols, (8, 8)), np.ones(24), weights=np.where(rows == cols, 20, 1)
    )
    stuck = bm.solve(bm.PSDProblem(f), rank=1, init=np.repeat([1.0, -1], 4))
    found = classify(stuck.problem, stuck.factor)
    assert found.kind == "local_minimum" and found.rank_too_small is not True


@pytest.mark.parametrize(("shape", "unit"), [((12, 9), 1e-6), ((12, 9), 1e6), ((120, 70), 1)])
def test_completions_with_offsets_and_weighted_penalties(shape, unit):
    rng = np.random.default_rng(1)
    table = rng.standard_normal((shape[0], 4)) * [4, 3, 2, 1.5] @ rng.standard_normal((4, shape[1])) + 5
    table = unit * np.where(rng.random(shape) < 0.7, table, np.nan)
    whole, short = (bm.complete(table, lam=unit, max_rank=rank) for rank in (None, 2))
    assert classify(whole.problem, whole.factor).kind == "optimal"
    found = classify(short.problem, short.factor)
    assert (found.kind, found.rank_too_small) == ("local_minimum", True)
    assert short.problem.at(short.factor).hessian_form(found.direction) == pytest.approx(
        found.min_eigenvalue, rel=1e-3
    )


def test_a_free_mean_is_not_degeneracy():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((20, 6)) * [9, 5, 1, 1, 1, 1] + 3
    fit = bm.weighted_pca(table, weights=rng.uniform(0.5, 2, table.shape), rank=2)
    found = classify(fit.problem, fit.factor)
    assert (found.kind, found.rank_too_small) == ("local_minimum", True)


def test_a_factor_without_columns():
    f = cells(np.diag([3.0, 2]))
    assert classify(bm.NuclearProblem(f, 5.0), np.zeros((4, 0))).kind == "optimal"
    assert classify(bm.NuclearProblem(f, 1.0), np.zeros((4, 0))).rank_too_small


def test_movielens(data_dir):
    ratings = pd.read_csv(data_dir / "movielens-small" / "ratings.csv.gz")
    fit = bm.complete(ratings, columns=tuple(ratings.columns[:3]), lam=18.0)
    found = classify(fit.problem, fit.factor)
    assert fit.rank > 2 and found.kind == "optimal" and found.min_eigenvalue > 0


def test_refusals():
    problem = claim_1(1)
    with pytest.raises(TypeError, match="needs a factor"):
        classify(problem)
    with pytest.raises(ValueError, match=r"factor\[1, 0\] is not finite"):
        classify(problem, [1, np.nan])
    with pytest.raises(ValueError, match="objective is"):
        classify(problem, [1e200, 1])
    with pytest.raises(NotImplementedError, match="certify"):
        classify(ConstrainedProblem(problem, bm.operators.Entries([0], [0], (2, 2)), [1.0]), [1, 1])
    with pytest.raises(ValueError, match="plot_slice"):
        critical_points(bm.PSDProblem(cells(np.eye(3))))


def test_it_takes_a_result():
    problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]]))
    fit = bm.solve(problem)
    assert bm.geometry.classify(fit).kind == bm.geometry.classify(problem, fit).kind == "optimal"


@pytest.mark.parametrize("size", [0, 1e-5])
@pytest.mark.parametrize("program", [bm.PSDProblem, bm.NuclearProblem])
def test_spare_columns_cost_few_hessian_products(program, size, monkeypatch):
    rng, products = np.random.default_rng(0), []
    U = np.linalg.qr(rng.normal(size=(150, 3)))[0] * [3, 2, 1]
    problem = program(bm.Objective(bm.operators.Identity((150, 150)), U @ U.T), 0.0)
    wide, multiply = np.column_stack([U, size * rng.normal(size=150)]), Point.hessian_vector
    monkeypatch.setattr(Point, "hessian_vector", lambda point, D: products.append(1) or multiply(point, D))
    assert bm.geometry.classify(problem, (wide, wide)).kind == "optimal" and 0 < len(products) < 60
