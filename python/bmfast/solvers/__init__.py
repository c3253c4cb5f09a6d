"""Solvers: frozen settings for the algorithms that improve a factor at its present rank."""

from ._alternating import Alternating
from ._lbfgs import LBFGS

__all__ = ["LBFGS", "Alternating"]
