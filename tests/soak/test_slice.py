import numpy as np

from bmfast._program._bound import Bound
from soak.planted import plant
from soak.planted_jobs import plant_job
from soak.random_cvxpy import cvxpy_verdicts
from soak.run import complex_trial, constraints_trial, cvxpy_trial, job_trial, trial


def test_a_slice_of_the_soak_run():
    trials = [trial(seed) for seed in range(400)]
    assert [(seed, each.fault) for seed, each in enumerate(trials) if each.fault] == []
    assert sum(bool(each.miss) for each in trials) <= 2 and sum(each.certified for each in trials) > 200


def test_a_slice_of_the_semidefinite_programs_cuts_and_states():
    trials = [job_trial(seed, most_iterations=300) for seed in range(40)]
    assert [(seed, each.fault) for seed, each in enumerate(trials) if each.fault] == []
    assert sum(each.certified for each in trials) > 12


def test_a_slice_of_the_nearly_dependent_and_tiny_constraints():
    trials = [constraints_trial(seed, most_iterations=400) for seed in range(24)]
    assert [(seed, each.fault) for seed, each in enumerate(trials) if each.fault] == []
    assert sum(each.certified for each in trials) > 6


def test_a_slice_of_the_complex_problems():
    trials = [complex_trial(seed, most_iterations=300) for seed in range(30)]
    assert [(seed, each.fault) for seed, each in enumerate(trials) if each.fault] == []
    assert sum(each.certified for each in trials) > 10


def test_a_slice_of_the_problems_written_in_cvxpy():
    trials = [cvxpy_trial(seed) for seed in range(10, 22)]
    assert [(seed, each.fault) for seed, each in enumerate(trials, 10) if each.fault] == []
    assert sum(each.certified or each.refuted for each in trials) > 9


def test_a_contradiction_is_found_though_the_cost_stalls_the_steps(monkeypatch):
    """Whether the proof covers every X, or only those up to a huge size, turns on rounding."""
    monkeypatch.setattr("soak.random_cvxpy.SIDES", (13, 19))
    _, status, fault, _ = cvxpy_verdicts(440, max_time=60)
    assert status in ("infeasible", "infeasible_inaccurate") and not fault


def test_the_run_catches_a_floor_that_hides_an_error(monkeypatch):
    monkeypatch.setattr("bmfast._program._graph_cost.linear_floor", lambda size, _: 1e-3 * size)
    cuts = (seed for seed in range(300) if plant_job(seed).traits == {"job": "maxcut", "scales": "one large"})
    assert any("false certificate" in job_trial(seed).fault for seed in cuts)


def test_nothing_near_a_planted_optimum_is_lower():
    rng = np.random.default_rng(0)
    for planted in map(plant, range(60)):
        if planted.traits["terms"] != "constraints":
            W = np.pad(planted.factor, ((0, 0), (1, 0)))
            nearby = (W + 1e-3 * np.abs(W).max() * rng.standard_normal(W.shape) for _ in range(5))
            assert min(map(planted.objective, nearby)) >= planted.objective(W) - planted.noise


def test_the_run_catches_a_bound_that_understates_the_slack(monkeypatch):
    sound = Bound.given
    monkeypatch.setattr(Bound, "given", lambda bound, lowest: sound(bound, lowest / 2))
    assert any("above the optimum" in trial(seed).fault for seed in range(100))
