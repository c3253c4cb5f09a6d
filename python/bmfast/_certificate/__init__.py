"""From a point to a lower bound on the convex optimum."""

from ._certify import Certificate, certify
from ._review import Review

__all__ = ["Certificate", "Review", "certify"]
