"""From a point to a lower bound on the convex optimum."""

from ._review import Certificate, Review, certify

__all__ = ["Certificate", "Review", "certify"]
