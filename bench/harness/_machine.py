"""The hardware and versions that a result was measured on."""

import importlib.metadata
import os
import platform
import re
import tomllib
from pathlib import Path

from threadpoolctl import threadpool_info

from bmfast._native import build

from ._cases import ROOT


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {cores()} cores, {memory:.0f} GiB, {platform.system()}"
    )


def versions() -> dict[str, str]:
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    found = {"bmfast": f"{version} ({build} build)", "Python": platform.python_version()}
    found |= {name: importlib.metadata.version(name.lower()) for name in ("NumPy", "SciPy")}
    for library in sorted(threadpool_info(), key=lambda each: each["filepath"]):  # NumPy's before SciPy's
        if library["internal_api"] == "openblas":
            found.setdefault("OpenBLAS", f"{library['version']} ({library['architecture']} kernels)")
    return found
