import os
import subprocess
import sys

import pytest

from bmfast._native import supported_builds

PROGRAM = """
import bmfast as bm
f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
print(bm._native.build, round(bm.solve(bm.NuclearProblem(f, 1.0)).objective, 3))
"""


def run(build):
    environment = os.environ | {"BMFAST_BUILD": build}
    return subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("build", supported_builds())
def test_the_environment_chooses_the_build(build):
    assert run(build).stdout.split() == [build, "4.0"]


def test_an_unknown_build_is_refused_by_name():
    assert "BMFAST_BUILD is 'avx9'" in run("avx9").stderr
