"""Losses: the cost of predicting x where y was observed."""

from ._base import Loss
from ._chernoff import Chernoff
from ._compiled import Huber, LogCosh, Logistic, Poisson, Squared
from ._laplace import Laplace
from ._noise import Bernoulli, Cauchy, Subbotin, Weibull

__all__ = [
    "Bernoulli",
    "Cauchy",
    "Chernoff",
    "Huber",
    "Laplace",
    "LogCosh",
    "Logistic",
    "Loss",
    "Poisson",
    "Squared",
    "Subbotin",
    "Weibull",
]
