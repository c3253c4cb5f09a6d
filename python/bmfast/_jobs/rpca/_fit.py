"""Solve the program. Very long or wild data gets its start and its scale from an easier version."""

import math

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution, run
from ..._program import Pair, Program, Schedule, Side
from ..._program._program import FLOOR_SHARE
from ._program import LogCoshFunction, Polishing, Probe, Shrinking

# A sample of the longer side has this share of it, and at least this many lines for each of the shorter's.
_SAMPLE_SHARE, _LEAST_ASPECT, _LEAST_LINES = 1 / 16, 8, 1000
# Values this many spreads out would make up all of the objective, and so hide the fit's progress.
_WILD = 1000
_ROUGH = 3e-2


def fit(
    values: Array, weights: Array | None, lam: float, scale: float | None, session: Session
) -> tuple[Solution, float]:
    """The solution, and the scale of the program that it solves."""
    rng, init = np.random.default_rng(session.settings.seed), session.settings.init
    probe = Probe.of(values, weights, rng)
    low, high = np.median(probe.values) + _WILD * probe.spread * np.array([-1, 1])
    wild = values.min() < low or values.max() > high
    tame = values.clip(low, high) if wild else values
    count = max(int(_SAMPLE_SHARE * max(values.shape)), _LEAST_ASPECT * min(values.shape), _LEAST_LINES)
    if init is None and 3 * count <= max(values.shape):
        init, scale = _from_sample(tame, weights, lam, scale, count, rng, session)
        if not wild:
            polishing = _scheduled(LogCoshFunction.of(values, weights, scale), lam, Polishing())
            return run(polishing, session, init=init), scale
    solution = run(_program(tame, weights, lam, scale, probe), session, init=init)
    if wild:
        solution = run(_program(values, weights, lam, _scale_of(solution), probe), session, init=solution)
    return solution, _scale_of(solution)


def _program(values: Array, weights: Array | None, lam: float, scale: float | None, probe: Probe) -> Program:
    if scale is not None:
        return _scheduled(LogCoshFunction.of(values, weights, scale), lam, Schedule())
    return _scheduled(LogCoshFunction.of(values, weights, probe.spread), lam, Shrinking(lam, probe))


def _scheduled(f: LogCoshFunction, lam: float, schedule: Schedule) -> Program:
    # No objective is below min(1, lam / sqrt(cells)) of that at X = 0, since the loss's slopes are at most 1.
    # So only a tiny lam needs a floor, which costs a pass.
    floor = 0.0 if lam > FLOOR_SHARE * math.sqrt(f.operator.size) else None
    return Program(f, Pair(*map(Side, f.shape)), lam, schedule=schedule, floor=floor)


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
    used = np.arange(len(values)) if weights is None else np.flatnonzero(weights.any(axis=1))
    lines = np.sort(rng.choice(used, min(count, len(used)), replace=False))
    share, sample = len(lines) / len(used), (values[lines], None if weights is None else weights[lines])
    program = _program(*sample, lam * math.sqrt(share), scale, Probe.of(*sample, rng))
    coarse = run(program, session, rough=_ROUGH)
    # The singular values grow as the root of the number of lines.
    scale, V, known = _scale_of(coarse), coarse.V / share**0.25, coarse.U * share**0.25
    # Outliers leak into the projections on V, so each is shrunk by what best predicts the sample's own U.
    U = (V.T @ values.T).T
    U *= (U[lines] * known).sum(axis=0) / np.maximum((U[lines] ** 2).sum(axis=0), np.finfo(float).tiny)
    return (V, U) if wide else (U, V), scale
