"""The compiled kernels: the build that suits this CPU, and the threads that they may use."""

from ._builds import build, describe, kernels, load_build, supported_builds
from ._threads import thread_count, using_threads

__all__ = ["build", "describe", "kernels", "load_build", "supported_builds", "thread_count", "using_threads"]
