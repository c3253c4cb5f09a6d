"""Try seeded small problems against their known optima: python tests/soak/run.py --count 10000.

A bound above the optimum, a false certificate, a false verdict of divergence, a message that its figures
belie, a misreported objective or an exception is a fault, and fails the run. A solve that had no limit and
still ends without a certificate, or without showing an infeasible program to be so, is listed too, as a miss.
"""

import argparse
import itertools
import re
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

import bmfast as bm
from bmfast._certificate._review import ProofLimits, Review
from bmfast._program import _constraints, _sparse_cholesky
from bmfast._program._factors import gaussian

sys.path.insert(0, str(Path(__file__).parents[1]))
from soak.planted import pick, plant
from soak.planted_complex import plant_complex, plant_hermitian
from soak.planted_constraints import plant_constraints
from soak.planted_jobs import plant_job

# Size limits that send even a small problem to each method of proof.
PROOFS = {
    "dense": ProofLimits(),
    "cholesky": ProofLimits(eigendecomposition=0),
    "lanczos": ProofLimits(eigendecomposition=0, cholesky=0),
}
JOB_PROOFS = {"dense": "dense", "cholesky": "cholesky", "sparse": "cholesky", "lanczos": "lanczos"}
STOPS = ["end"] * 4 + [
    "warm",
    "iterations",
    "rank",
    "round",
    "time",
    "nudged",
    "nudged",
    "truncated",
    "random",
]
SOLVERS = [
    bm.solvers.LBFGS,
    bm.solvers.TrustRegion,
    bm.solvers.GradientDescent,
    bm.solvers.NoisyGradientDescent,
]
SLOW = 2.0  # seconds of CPU, about a hundred times the usual, after which a solve is stopped
MOST_ITERATIONS = 6000  # the same for a job, where a round counts as ten more
JOBS_SHARE = 16  # one seed in this many is a semidefinite program, a cut or a state, and one has
# nearly dependent or tiny constraints. Two are complex.
# Times tol. That a nearly feasible point is not far below the optimum is a first-order estimate, and no
# proof.
UNDERCUT = 3
ROUNDING = 1e-11  # of the planted optimum, as a share of the objective
MIXING_ROUNDING = 1e-6  # the same, where nearly dependent constraints magnify their data's rounding


@dataclass
class Trial:
    traits: dict
    certified: bool = False
    refuted: bool = False  # shown to be infeasible
    fault: str = ""
    miss: str = ""


def someones_factor(rng, planted, stop):
    W = planted.factor
    size = np.abs(W).max(axis=0, initial=0)
    if stop == "truncated" and planted.problem.program.variable.rank(W):
        return np.delete(W, rng.integers(planted.problem.program.variable.rank(W)), axis=1)
    noise = gaussian(rng, W.shape, W) * size
    return noise if stop == "random" else W + noise * 10 ** rng.uniform(-8, -1)


def attempt(rng, planted, stop, tol):
    """A solve's or certify's result, its factor, and every bound that it reported."""
    problem = planted.problem
    if stop in ("nudged", "truncated", "random"):
        W = someones_factor(rng, planted, stop)
        result = bm.certify(problem, W, tol=tol)
        return result, W, [result.lower_bound]
    rounds = iter(range(rng.integers(4)))
    options = {
        "end": {},
        "warm": {"init": someones_factor(rng, planted, pick(rng, ["nudged", "truncated"]))},
        "iterations": {"solver": pick(rng, SOLVERS)(max_iterations=int(rng.integers(1, 40)))},
        "rank": {"max_rank": int(rng.integers(max(problem.program.variable.rank(planted.factor), 1)))},
        "round": {"callback": lambda _: next(rounds, None) is None},
        "time": {"max_time": 0},
    }[stop]
    deadline = time.process_time() + SLOW
    options.setdefault("callback", lambda _: time.process_time() > deadline)
    fit = bm.solve(problem, tol=tol, seed=int(rng.integers(100)), **options)
    return fit, fit.factor, [fit.lower_bound, *(each.lower_bound for each in fit.history)]


def belied(fit, tol):
    """Whether the message misstates the gap, or its figures do not bear out its verdict."""
    stated = re.search(r"the gap is (\S+) and tol is ([^ ,]+\d|\d)(, )?", getattr(fit, "message", ""))
    if not stated:
        return False
    gap = float(stated[1])
    return not np.isclose(gap, fit.gap, rtol=0.06, atol=0) or fit.certified != (
        abs(gap) <= tol and not stated[3]
    )


def attempt_job(rng, planted, stop, tol, most_iterations):
    """A result, its objective without bmfast, and every bound that it reported."""
    if stop == "judge":
        result, objective = planted.judge(rng, tol)
        return result, objective, [result.lower_bound]
    rounds, count = iter(range(rng.integers(12))), itertools.count()
    options = {
        "tol": tol,
        "seed": int(rng.integers(100)),
        "callback": lambda each: bool(each.iterations + 10 * next(count) > most_iterations),
    }
    limit = {
        "end": {},
        "time": {"max_time": 0},
        "iterations": {"solver": pick(rng, SOLVERS[:2])(max_iterations=int(rng.integers(1, 100)))},
    }.get(stop, {"callback": lambda _: next(rounds, None) is None})
    fit = planted.solve(**options | limit)
    fit = planted.solve(**options, init=fit) if stop == "resumed" else fit
    return fit, planted.objective(fit), [fit.lower_bound, *(each.lower_bound for each in fit.history)]


def job_trial(seed, plant_job=plant_job, most_iterations=MOST_ITERATIONS):
    planted, rng = plant_job(seed), np.random.default_rng([seed, 1])
    stop = pick(
        rng, ["end"] * 4 + ["resumed", "round", "iterations", "time"] + ["judge"] * 3 * bool(planted.judge)
    )
    proof, tol = pick(rng, list(JOB_PROOFS)), pick(rng, [1e-2, 1e-4, 1e-4, 1e-4, 1e-6])
    if planted.solve.func is bm.sdp and stop != "judge":
        methods = ["auto", "factored"] + ["interior"] * 2 * (stop not in ("iterations", "resumed"))
        methods += ["splitting"] * 4 * (stop != "iterations" and proof == "sparse")  # it needs that kernel
        planted.solve.keywords["method"] = planted.traits["method"] = pick(rng, methods)
    found = Trial({**planted.traits, "stop": stop, "proof": proof, "tol": tol})
    with (
        mock.patch.object(Review, "limits", replace(PROOFS[JOB_PROOFS[proof]], last_resort=0)),
        mock.patch.object(_sparse_cholesky, "_MOST_BLOCKS", np.inf if proof == "sparse" else 0),
        mock.patch.multiple(_constraints, _SPARSE_SHARE=1),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        try:
            result, objective, bounds = attempt_job(rng, planted, stop, tol, most_iterations)
        except Exception as error:
            found.fault = f"exception: {error!r}"
            return found
    # The floor plays no part here, so that it cannot hide an error.
    optimum, noise, status = planted.optimum, planted.noise, getattr(result, "status", "")
    error, allowed = objective - optimum, tol * abs(objective) + noise
    allowed += tol * 1e6 * noise * (optimum == 0)  # then only a floor, 1e-8 of the terms, can certify
    found.certified, found.refuted = result.certified, status == "diverged" and "infeasible" in result.message
    if not np.max(bounds) <= optimum + noise:
        found.fault = f"bound above the optimum: {np.max(bounds)} > {optimum}"
    elif result.certified and planted.contradiction > 10 * tol:
        found.fault = f"false certificate: infeasible by {planted.contradiction:.2g}"
    elif result.certified and not planted.contradiction and not -UNDERCUT * allowed <= error <= allowed:
        found.fault = f"false certificate: {objective} against {optimum}"
    elif status == "diverged" and not planted.contradiction:
        found.fault = f"false verdict: {result.message}"
    elif not abs(result.objective - objective) <= 1e-9 * abs(objective) + noise and status != "diverged":
        found.fault = f"wrong objective: {result.objective} for {objective}"
    elif belied(result, tol):
        found.fault = f"wrong message: {result.message}"
    elif planted.contradiction and found.traits.get("method") == "splitting":
        pass  # it proves no infeasibility
    elif stop in ("end", "resumed") and not (result.certified or found.refuted):
        found.miss = f"{status}, gap {result.gap:.2g}, true error {error / abs(objective or 1):.2g}"
    return found


def constraints_trial(seed, most_iterations=MOST_ITERATIONS):
    (problem, optimum, objective), rng = (planted := plant_constraints(seed))[:3], np.random.default_rng(seed)
    tol = pick(rng, [1e-2, 1e-4, 1e-4, 1e-6])
    found = Trial({**planted[3], "stop": "end", "tol": tol})
    with warnings.catch_warnings(action="ignore"):
        fit = bm.solve(problem, tol=tol, solver=bm.solvers.LBFGS(max_iterations=most_iterations))
    error, found.certified = objective(fit) / optimum - 1, fit.certified
    if fit.lower_bound > optimum * (1 + MIXING_ROUNDING):
        found.fault = f"bound above the optimum: {fit.lower_bound} > {optimum}"
    elif fit.certified and not -UNDERCUT * tol <= error <= tol + MIXING_ROUNDING:
        found.fault = f"false certificate: {objective(fit)} against {optimum}"
    elif fit.status == "diverged":
        found.fault = f"false verdict: {fit.message}"
    elif not fit.certified and found.traits["constraints"] == "tiny":
        found.miss = f"{fit.status}, gap {fit.gap:.2g}, true error {error:.2g}"
    return found


def trial(seed, plant=plant):
    planted, rng = plant(seed), np.random.default_rng([seed, 1])
    stop, proof, tol = pick(rng, STOPS), pick(rng, list(PROOFS)), pick(rng, [1e-2, 1e-4, 1e-4, 1e-4, 1e-6])
    found = Trial({**planted.traits, "stop": stop, "proof": proof, "tol": tol})
    with (
        mock.patch.object(Review, "limits", PROOFS[proof]),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore", bm.ConvergenceWarning)
        warnings.filterwarnings("ignore", "trace_bound is")  # an optimum need not be the planted one
        try:
            result, factor, bounds = attempt(rng, planted, stop, tol)
        except Exception as error:
            found.fault = f"exception: {error!r}"
            return found
        optimum, objective = planted.objective(planted.factor), planted.objective(factor)
    rounding = ROUNDING * abs(optimum) + planted.noise
    scale = max(abs(objective), planted.problem.program.floor)
    found.certified = result.certified
    if not np.max(bounds) <= optimum + rounding:
        found.fault = f"bound above the optimum: {np.max(bounds)} > {optimum}"
    elif result.certified and not objective - optimum <= tol * scale + rounding:
        found.fault = f"false certificate: {objective} against {optimum}"
    elif objective < 1e100 and not abs(result.objective - objective) <= 1e-9 * abs(objective) + rounding:
        found.fault = f"wrong objective: {result.objective} for {objective}"
    elif belied(result, tol):
        found.fault = f"wrong message: {result.message}"
    elif stop in ("end", "warm") and not result.certified:
        found.miss = (
            f"{result.status}, gap {result.gap:.2g}, true error {(objective - optimum) / (scale or 1):.2g}"
        )
    return found


def complex_trial(seed, most_iterations=MOST_ITERATIONS):
    return trial(seed, plant_complex) if seed % 5 else job_trial(seed, plant_hermitian, most_iterations)


def cvxpy_trial(seed):
    from soak.random_cvxpy import cvxpy_verdicts

    traits, status, fault, miss = cvxpy_verdicts(seed, max_time=10 * SLOW)
    return Trial(traits, status == "optimal", status == "infeasible", fault, miss)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", action="store_true", help="only semidefinite programs, cuts and states")
    parser.add_argument(
        "--constraints", action="store_true", help="only nearly dependent or tiny constraints"
    )
    parser.add_argument("--complex", action="store_true", help="only complex data, and sums")
    parser.add_argument("--cvxpy", action="store_true", help="only problems written in CVXPY")
    arguments = parser.parse_args()
    totals, start = Counter(), time.process_time()
    for seed in range(arguments.first, arguments.first + arguments.count):
        usual = {0: job_trial, 1: constraints_trial, 2: complex_trial, 3: complex_trial}.get(
            seed % JOBS_SHARE, trial
        )
        usual = complex_trial if arguments.complex else cvxpy_trial if arguments.cvxpy else usual
        found = (job_trial if arguments.jobs else constraints_trial if arguments.constraints else usual)(seed)
        unlimited = found.traits["stop"] in ("end", "warm", "resumed")
        totals.update(
            certified=int(found.certified),
            refuted=int(found.refuted),
            faults=bool(found.fault),
            misses=bool(found.miss),
            unlimited=unlimited,
        )
        if found.fault or found.miss:
            traits = "; ".join(map(str, found.traits.values()))
            print(
                f"seed {seed}: {'FAULT ' + found.fault if found.fault else 'miss: ' + found.miss} [{traits}]",
                flush=True,
            )
    print(f"{arguments.count:,} problems in {time.process_time() - start:.0f} s of CPU")
    print(", ".join(f"{name}: {count:,}" for name, count in totals.items()))
    return int(totals["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
