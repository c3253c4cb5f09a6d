"""The engine on several real processes. Run by mpiexec, this file is also the program that they execute."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bmfast as bm
from bmfast._engine import Settings, open_session, run
from bmfast._native import thread_count
from bmfast._program import Pair, Program, Side
from bmfast._program._shared import Shared, SharedSide
from bmfast._team import Team

TOL = 1e-7


def mine(count, team):
    """The last of three processes gets nothing."""
    return np.arange(count) % min(team.size, 2) == team.index


def by_measurement(team, program):
    rng = np.random.default_rng(0)
    matrices, U = rng.standard_normal((90, 8, 8)) / 9, rng.standard_normal((8, 2))
    y = np.einsum("kij,ij->k", matrices, U @ U.T) + 0.05 * rng.standard_normal(90)
    own = np.arange(90) % team.size == team.index
    f = bm.Objective(bm.operators.Sensing(matrices[own]), y[own], loss="logcosh")
    return bm.solve(program(f, 0.1), comm=team.comm, tol=TOL)


def by_rows(team, cols, loss):
    rng = np.random.default_rng(1)
    X = 1 + rng.standard_normal((500, 3)) @ rng.standard_normal((3, cols)) + rng.standard_normal((500, cols))
    seen, own = rng.random(X.shape) < 0.3, mine(500, team)
    shape = max(own.sum(), cols), cols
    penalties = np.resize(np.append(1 + seen.mean(axis=1)[own], np.ones(cols)), shape[0])
    y = X[own][seen[own]]
    part = bm.Objective(
        bm.operators.Entries(*seen[own].nonzero(), shape), y > 1 if loss == "logistic" else y, loss=loss
    )
    features = np.zeros((shape[0], 2))
    features[: own.sum()] = 0.1 * X[own, :2]
    rows = SharedSide.of(Side(shape[0], penalties, features, 2.0), team)
    sides = Pair(rows, Side(cols, features=0.1 * X[:2].T, ridge=2.0), intercept_ridge=1.0)
    program = Program(Shared(part, team, by_rows=True), sides, 5.0 if loss == "logistic" else 15.0)
    with open_session(Settings(tol=TOL, threads=1 + team.index), team) as session:
        assert thread_count() == 1
        return run(program, session, session.plan())


def outcomes(team):
    fits = [by_measurement(team, bm.PSDProblem), by_measurement(team, bm.NuclearProblem)]
    fits += [by_rows(team, 20, "logistic"), by_rows(team, 200, "squared")]
    return [[fit.certified, fit.objective, fit.lower_bound, float(fit.singular_values[0])] for fit in fits]


def launch(processes, *arguments):
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which(
        "mpiexec", path=f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    )
    command = [mpiexec, "-n", str(processes), sys.executable, __file__, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=240, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )


@pytest.mark.parametrize("processes", [2, 3])
def test_processes_agree_with_each_other_and_with_one_alone(processes):
    done = launch(processes)
    assert done.returncode == 0, done.stderr
    first, *others = json.loads(done.stdout)
    assert others == [first] * (processes - 1)
    for (certified, objective, bound, top), alone in zip(first, outcomes(Team()), strict=True):
        assert certified
        assert objective == pytest.approx(alone[1], rel=TOL)
        assert bound <= alone[1]
        assert top == pytest.approx(alone[3], rel=1e-3)


def test_an_error_in_one_process_ends_them_all():
    done = launch(2, "fail")
    assert done.returncode != 0
    assert "Error in process 1 of 2: tol must be" in done.stderr


if __name__ == "__main__":
    from mpi4py import MPI

    world = Team(MPI.COMM_WORLD)
    if sys.argv[1:]:
        problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), np.eye(2)))
        bm.solve(problem, comm=world.comm, tol=1e-4 - world.index)
    everyone = world.comm.gather(outcomes(world))
    if everyone:
        print(json.dumps(everyone))
