"""Choose the extension module for this CPU. The environment variable BMFAST_BUILD overrides the choice."""

import importlib
import importlib.util
import os
from types import ModuleType
from typing import TYPE_CHECKING

from ._threads import thread_count

_SPINS = "1000"  # about as long as waking a thread takes; more gained nothing on an idle machine


def load_build(name: str) -> ModuleType:
    """Import one build's extension module."""
    # By default GNU OpenMP's idle threads spin for milliseconds, starving their own team when the cores are
    # busy. It reads this setting once, as it loads.
    ours = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if ours:
        os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        return importlib.import_module(f"{__package__}._kernels_{name}")
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]


def supported_builds() -> list[str]:
    """The builds that are installed and that this CPU can run, slowest first."""
    if load_build("baseline").supports_avx2 and importlib.util.find_spec(f"{__package__}._kernels_avx2"):
        return ["baseline", "avx2"]
    return ["baseline"]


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


def describe() -> dict[str, str | int]:
    """The build in use and its settings."""
    return {
        "build": build,
        "supported builds": ", ".join(supported_builds()),
        "eigen": kernels.eigen,
        "openmp": "yes" if kernels.openmp else "no",
        "threads": thread_count() if kernels.openmp else 1,
    }
