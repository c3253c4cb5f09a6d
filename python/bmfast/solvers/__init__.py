"""Solvers: frozen settings for the algorithms that improve a factor at its present rank."""

from ._alternating import Alternating
from ._gradient_descent import GradientDescent, NoisyGradientDescent
from ._lbfgs import LBFGS
from ._trust_region import TrustRegion

__all__ = ["LBFGS", "Alternating", "GradientDescent", "NoisyGradientDescent", "TrustRegion"]
