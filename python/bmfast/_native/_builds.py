"""Choose the extension module for this CPU. The environment variable BMFAST_BUILD overrides the choice."""

import importlib
import importlib.util
import os
from types import ModuleType
from typing import TYPE_CHECKING

_BUILDS = "baseline", "avx2"
_SPINS = "1000"  # about as long as waking a thread takes; more gained nothing on an idle machine


def load_build(name: str) -> ModuleType:
    """Import one build's extension module."""
    # By default GNU OpenMP's idle threads spin for milliseconds, starving their own team when the cores are
    # busy. It reads this setting once, as it loads.
    ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if ours:
        os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        module = importlib.import_module(f"{__package__}._kernels_{name}")
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]
    # With OMP_PROC_BIND or OMP_PLACES, it also pins this thread to one core as it loads. BLAS, Python's
    # threads and child processes would all inherit that one core.
    if hasattr(os, "sched_setaffinity") and (cores := module.bound_cores()):
        os.sched_setaffinity(0, cores)
    return module


def supported_builds() -> list[str]:
    """The builds that are installed and that this CPU can run, slowest first."""
    installed = [name for name in _BUILDS if importlib.util.find_spec(f"{__package__}._kernels_{name}")]
    if not installed:
        raise ImportError("bmfast's kernels are not compiled. Install the package: pip install .")
    return installed if load_build(installed[0]).supports_avx2 else installed[:1]


def _choose_build() -> str:
    supported = supported_builds()
    name = os.environ.get("BMFAST_BUILD", "").strip().lower() or supported[-1]
    if name not in supported:
        raise ImportError(f"BMFAST_BUILD is {name!r}, but this machine can run only: {', '.join(supported)}.")
    return name


build = _choose_build()
if TYPE_CHECKING:
    from . import _kernels as kernels
else:
    kernels = load_build(build)
