"""Linear semidefinite programs."""

from ._sdp import SDPSolution, sdp

__all__ = ["SDPSolution", "sdp"]
