"""Solve the program, from the solution on a sample of the longer side where that side is very long."""

import math

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution, run
from ..._problems import NuclearProblem
from ._program import LogCoshFunction, Probe, ShrinkingProblem

_SAMPLE_SHARE = 1 / 12
_LEAST_ASPECT = 8  # a sample needs this many lines for each of the shorter side's
_ROUGH = 1e-2


def fit(
    values: Array, weights: Array | None, lam: float, scale: float | None, session: Session
) -> tuple[Solution, float]:
    """The solution, and the scale of the program that it solves."""
    rng, init = np.random.default_rng(session.settings.seed), session.settings.init
    count = max(int(_SAMPLE_SHARE * max(values.shape)), _LEAST_ASPECT * min(values.shape), 1000)
    if init is None and 3 * count <= max(values.shape):
        init, scale = _from_sample(values, weights, lam, scale, count, rng, session)
    solution = run(_problem(values, weights, lam, scale, rng), session, init=init)
    return solution, _scale_of(solution)


def _problem(
    values: Array, weights: Array | None, lam: float, scale: float | None, rng: np.random.Generator
) -> NuclearProblem:
    if scale is not None:
        return NuclearProblem(LogCoshFunction.of(values, weights, scale), lam)
    probe = Probe.of(values, weights, rng)
    return ShrinkingProblem(LogCoshFunction.of(values, weights, probe.spread), lam, probe)


def _scale_of(solution: Solution) -> float:
    assert isinstance(solution.problem.f, LogCoshFunction)
    return solution.problem.f.loss.scale


def _from_sample(
    values: Array,
    weights: Array | None,
    lam: float,
    scale: float | None,
    count: int,
    rng: np.random.Generator,
    session: Session,
) -> tuple[tuple[Array, Array], float]:
    """A start (U, V), and the scale."""
    wide = len(values) < values.shape[1]
    if wide:
        values, weights = values.T, None if weights is None else weights.T
    lines, share = np.sort(rng.choice(len(values), count, replace=False)), count / len(values)
    problem = _problem(
        values[lines], None if weights is None else weights[lines], lam * math.sqrt(share), scale, rng
    )
    coarse = run(problem, session, rough=_ROUGH)
    scale, V = _scale_of(coarse), coarse.V / share**0.25
    U = values @ V / ((V * V).sum(axis=0) + lam * scale)
    return (V, U) if wide else (U, V), scale
