"""Operators: linear maps from a matrix X to measurements, applied to its factors."""

from ._base import Operator
from ._cells import Entries, Identity

__all__ = ["Entries", "Identity", "Operator"]
