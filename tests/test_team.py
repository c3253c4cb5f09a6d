"""`Team` on real processes. Run by mpiexec, this file is also the program that they execute."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import bmfast as bm
from bmfast import _team


def launch(processes, task, *flags):
    pytest.importorskip("mpi4py")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    command = [
        shutil.which("mpiexec", path=path),
        *flags,
        "-n",
        str(processes),
        sys.executable,
        __file__,
        task,
    ]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stderr


def in_pieces(team):
    _team._PIECE = 7
    everyone = [100 * k + np.arange(20 * k).reshape(-1, 2) for k in range(team.size)]
    assert np.array_equal(team.joined(everyone[team.index]), np.vstack(everyone))
    assert np.array_equal(team.sum(np.arange(30.0).reshape(5, 6)), team.size * np.arange(30).reshape(5, 6))
    assert team.max(team.index) == team.size - 1

    def message(sender, receiver):
        return 1000 * sender + 100 * receiver + np.arange(sender * (9 - 4 * receiver))

    sent = [message(team.index, k) for k in range(team.size)]
    arrived = team.dealt(np.concatenate(sent), np.array([len(each) for each in sent]))
    assert np.array_equal(arrived, np.concatenate([message(k, team.index) for k in range(team.size)]))


def past_32_bits(team):
    count = 2**31 + 5
    own = np.zeros(count if team.index == 0 else 0, np.uint8)
    own[-3:] = 7
    assert team.joined(own)[-4:].tolist() == [0, 7, 7, 7]
    arrived = team.dealt(own, np.array([0, len(own)]))
    assert (len(arrived), arrived[-4:].tolist()) == ((count, [0, 7, 7, 7]) if team.index else (0, []))
    assert team.sum(arrived if team.index else own)[-4:].tolist() == [0, 14, 14, 14]


def solved(team, **options):
    bm.solve(bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), np.eye(2))), comm=team.comm, **options)


def solved_on_one_thread(team):
    solved(team, threads=1)


def test_arrays_arrive_whole_when_sent_in_pieces():
    launch(3, "in_pieces")


@pytest.mark.slow
def test_counts_may_pass_32_bits():
    launch(2, "past_32_bits")


@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)
@pytest.mark.parametrize(
    ("task", "binding", "warns"),
    [("solved", "hwthread", True), ("solved", "none", False), ("solved_on_one_thread", "hwthread", False)],
)
def test_a_binding_that_leaves_cores_idle_is_named(task, binding, warns):
    assert ("--bind-to none" in launch(1, task, "--bind-to", binding)) == warns


if __name__ == "__main__":
    with (world := _team.Team.world()).ending_together():
        globals()[sys.argv[1]](world)
