"""Recommendations from a log of clicks, plays or purchases."""

from ._interactions import interactions

__all__ = ["interactions"]
