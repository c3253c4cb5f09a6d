import math
import os

import pytest

from bmfast import _memory
from bmfast._cgroups import cpu_allowance, memory_allowance
from bmfast._native import _threads

NO_LIMIT_V1 = 9223372036854771712
# The process's lines in /proc/self/cgroup, the files under /sys/fs/cgroup, and the bytes and cores allowed.
MACHINES = {
    "no control groups": (None, {}, math.inf, math.inf),
    "version 2 without limits": ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, math.inf, math.inf),
    "version 2 container": ("0::/", {"memory.max": 4000, "cpu.max": "250000 100000"}, 4000, 2.5),
    "version 2 under Slurm": (
        "0::/slurm/job_7/step:0",
        {
            "slurm/memory.max": 9000,
            "slurm/job_7/memory.max": 3000,
            "slurm/job_7/step:0/memory.max": "max",
            "slurm/job_8/memory.max": 10,
            "slurm/cpu.max": "400000 100000",
            "slurm/job_7/step:0/cpu.max": "800000 100000",
        },
        3000,
        4,
    ),
    "version 1 under Slurm": (
        "5:cpuset:/other\n4:memory:/slurm/job_7/task\n3:cpu,cpuacct:/slurm\n0::/",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT_V1,
            "memory/slurm/job_7/memory.limit_in_bytes": 2000,
            "memory/slurm/job_7/task/memory.limit_in_bytes": NO_LIMIT_V1,
            "cpu/slurm/cpu.cfs_quota_us": -1,
            "cpu/slurm/cpu.cfs_period_us": 100000,
            "cpu/other/cpu.cfs_quota_us": 100000,
            "cpu/other/cpu.cfs_period_us": 100000,
        },
        2000,
        math.inf,
    ),
    "version 1 container, which sees its own group as the top": (
        "4:memory:/docker/3f\n3:cpu,cpuacct:/docker/3f",
        {"memory/memory.limit_in_bytes": 500, "cpu/cpu.cfs_quota_us": 25000, "cpu/cpu.cfs_period_us": 50000},
        500,
        0.5,
    ),
}


@pytest.mark.skipif(os.name == "nt", reason="a group's name may hold a colon")
@pytest.mark.parametrize("machine", MACHINES)
def test_the_least_limit_of_the_group_and_its_ancestors_is_found(tmp_path, machine):
    groups, files, memory, cores = MACHINES[machine]
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (memory_allowance(tmp_path), cpu_allowance(tmp_path)) == (memory, cores)


@pytest.mark.parametrize(("quota", "threads"), [(0.5, 1), (2.5, 2), (8, 8), (100, 64), (math.inf, 64)])
def test_the_default_thread_count_keeps_to_the_quota(monkeypatch, quota, threads):
    monkeypatch.setattr(_threads, "cpu_allowance", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(_threads.kernels, "thread_limit", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert _threads.thread_count() == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "12")
    assert _threads.thread_count() == 12


def test_the_memory_guard_keeps_to_the_allowance(monkeypatch):
    monkeypatch.setattr(_memory, "memory_allowance", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"at most 0\.1 GB"):
        _memory.require_memory(2e8, "This")
