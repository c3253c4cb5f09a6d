import importlib.util
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from bmfast._native import supported_builds
from bmfast._native._builds import load_build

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


@pytest.mark.parametrize("build", supported_builds())
def test_each_build_has_its_own_namespace_so_that_the_loader_cannot_mix_their_constants(build):
    binary = Path(load_build(build).__file__).read_bytes()
    assert f"bmfast_{build}".encode() in binary
    assert b"N6bmfast" not in binary  # the mangled name of a plain `bmfast`


def test_every_module_is_installed_so_that_the_kernel_tests_cover_it():
    expected = ["baseline", "avx2"] if platform.machine() in ("x86_64", "AMD64") else ["baseline"]
    assert all(importlib.util.find_spec(f"bmfast._native._kernels_{build}") for build in expected)


def test_an_unknown_build_is_refused_by_name():
    assert "BMFAST_BUILD is 'avx9'" in run("avx9").stderr
