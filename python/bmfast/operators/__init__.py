"""Operators: linear maps from a matrix X to measurements, applied to its factors."""

from ._base import Operator
from ._cells import Entries, Identity
from ._design import Design
from ._rank_one import RankOne
from ._sensing import FastSensing, Sensing

__all__ = ["Design", "Entries", "FastSensing", "Identity", "Operator", "RankOne", "Sensing"]
