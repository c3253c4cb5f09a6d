"""Quantum state tomography from Pauli measurements."""

from ._result import Tomography
from ._tomography import tomography

__all__ = ["Tomography", "tomography"]
