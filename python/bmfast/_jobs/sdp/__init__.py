"""Linear semidefinite programs."""

from ._result import SDPSolution
from ._sdp import sdp

__all__ = ["SDPSolution", "sdp"]
