"""The compiled kernels: the build that suits this CPU, and the threads that they may use."""

from ._builds import build, kernels, load_build, supported_builds
from ._threads import thread_count, using_threads

__all__ = ["build", "describe", "kernels", "load_build", "supported_builds", "thread_count", "using_threads"]


def describe() -> dict[str, str | int]:
    """The build in use and its settings."""
    return {
        "build": build,
        "supported builds": ", ".join(supported_builds()),
        "eigen": kernels.eigen,
        "openmp": "yes" if kernels.openmp else "no",
        "threads": thread_count() if kernels.openmp else 1,
    }
