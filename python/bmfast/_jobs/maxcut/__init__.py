"""Max-cut: a proven upper bound, and a cut near it."""

from ._maxcut import MaxCut, maxcut

__all__ = ["MaxCut", "maxcut"]
