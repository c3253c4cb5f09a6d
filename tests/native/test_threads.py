"""The default number of threads follows OpenMP's and threadpoolctl's conventions."""

import os
import subprocess
import sys

import pytest

from bmfast._native import kernels

pytestmark = pytest.mark.skipif(not kernels.openmp or sys.platform != "linux", reason="needs OpenMP on Linux")
STATE = "import os, bmfast; print(bmfast._native.thread_count(), len(os.sched_getaffinity(0)))"
LIMITED = """
import bmfast, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    from bmfast._native import thread_count, using_threads
    print(thread_count())
    with using_threads(2):
        print(thread_count())
print(thread_count())
"""


def printed(program, **settings):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("OMP_")
    } | settings
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split()


@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_binding_threads_to_cores_keeps_all_the_cores(setting):
    assert printed(STATE, **setting) == printed(STATE)


def test_places_limit_the_cores():
    assert printed(STATE, OMP_PLACES=f"{{{min(os.sched_getaffinity(0))}}}") == ["1", "1"]


def test_threadpoolctl_limits_the_default_but_not_an_explicit_choice():
    assert printed(LIMITED, OMP_NUM_THREADS="3") == ["1", "2", "3"]
