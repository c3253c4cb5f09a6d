"""Positions from some of the distances between points."""

from ._localize import localize
from ._result import Localization

__all__ = ["Localization", "localize"]
