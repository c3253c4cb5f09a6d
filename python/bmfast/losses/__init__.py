"""Losses: the cost of predicting x where y was observed."""

from ._base import Loss
from ._compiled import Huber, LogCosh, Logistic, Poisson, Squared

__all__ = ["Huber", "LogCosh", "Logistic", "Loss", "Poisson", "Squared"]
