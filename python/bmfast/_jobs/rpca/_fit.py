"""Solve the program, from a reweighted fit. Very long data gets its start and its scale from a sample."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._checks import Array
from ..._engine import Session, Solution, run
from ..._program import Pair, Program, Side, Stages
from ..._program._factors import FLOOR_SHARE
from ._program import SCALES_TO_AN_OUTLIER, KnownRank, LogCoshFunction, Shrinking
from ._reweighting import Probe, Reweighted, reweighted_fit

# A sample of the longer side has this share of it, is this many times the shorter side, and has this length.
_SAMPLE_SHARE, _LEAST_ASPECT, _LEAST_SAMPLE = 1 / 16, 8, 1000
# Values this many spreads out would make up all of the objective, and so hide the fit's progress.
_WILD = 1000
_ROUGH = 3e-2  # the gap to which a sample is solved
_LEAST_SCALE = 0.02  # of the data's spread
_START_SCALE = 4  # times the noise of a reweighted fit, which is twice what the scale shrinks to
_OVER_OUTLIERS = 1.1  # lam stays this far above the spectral norm of the outliers' signs
_AGREEING = 0.9  # an exact fit must be near the convex optimum in this share of the cells


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to solve. With no `scale`, it is found, and an exact fit is looked for."""

    lam: float
    lam_may_rise: bool
    scale: float | None
    column_spread: float
    init: Any

    def least_scale(self, probe: Probe) -> float:
        return _LEAST_SCALE * min(probe.spread, self.column_spread)


class Split(NamedTuple):
    """The solution, the scale of the program that it solves, and the exact fit beside it, if there is one."""

    solution: Solution
    scale: float
    polished: Reweighted | None = None


def fit(values: Array, seen: Array | None, request: Request, session: Session) -> Split:
    rng = np.random.default_rng(session.settings.seed)
    probe = Probe.of(values, seen, rng)
    low, high = np.median(probe.values) + _WILD * probe.spread * np.array([-1, 1])
    tame = values if low <= values.min() and values.max() <= high else values.clip(low, high)
    count = max(int(_SAMPLE_SHARE * max(values.shape)), _LEAST_ASPECT * min(values.shape), _LEAST_SAMPLE)
    is_long = request.init is None and 3 * count <= max(values.shape)
    split = _from_sample(tame, seen, request, count, rng, session) if is_long else None
    split = split or _solve(tame, seen, probe, request, rng, session)
    if tame is values:
        return split
    program = _program(values, seen, split.solution.lam, split.scale, Stages())
    return split._replace(solution=run(program, session, session.plan(init=split.solution)))


def _solve(
    values: Array,
    seen: Array | None,
    probe: Probe,
    request: Request,
    rng: np.random.Generator,
    session: Session,
    rough: float | None = None,
) -> Split:
    lam, init = request.lam, request.init
    if request.scale is not None:
        program = _program(values, seen, lam, request.scale, Stages())
        return Split(run(program, session, session.plan(init=init, rough=rough)), request.scale)
    least, scale = request.least_scale(probe), probe.spread
    first = reweighted_fit(values, seen, probe, rng, session.settings.max_rank, session.should_stop)
    if first.exact:
        raised, start = _beside(first, probe, request)
        program = _program(values, seen, raised, least, KnownRank())
        solution = run(program, session, session.plan(init=start, rough=rough))
        apart = np.abs(probe.fitted(solution.U, solution.V) - probe.fitted(first.U, first.V))
        if np.mean(apart <= SCALES_TO_AN_OUTLIER * least) >= _AGREEING:
            return Split(solution, least, first)
    elif init is None and first.U.size:
        init, scale = (first.U, first.V), min(scale, max(least, _START_SCALE * probe.noise(first.U, first.V)))
    program = _program(values, seen, lam, scale, Shrinking(lam, probe, least))
    solution = run(program, session, session.plan(init=init, rough=rough))
    assert isinstance(solution.problem.f, LogCoshFunction)
    return Split(solution, solution.problem.f.loss.scale)


def _beside(exact: Reweighted, probe: Probe, request: Request) -> tuple[float, tuple[Array, Array]]:
    """A lam under which scattered outliers add no terms to the convex optimum, and a start near that."""
    (U, V), scale = exact[:2], request.least_scale(probe)
    residuals = probe.values - probe.fitted(U, V)
    signs = np.sign(residuals) * (np.abs(residuals) > scale)
    # Outliers that are mostly of one sign shift the optimum by a constant, until the rest balance them.
    share, side = float(np.mean(signs**2)), math.sqrt(len(U) * len(V))
    slope = max(abs(signs.mean()) - request.lam / (probe.share * side), 0) / (1 - share)
    if slope:
        shift = math.copysign(scale * slope, signs.mean())
        U, V = np.column_stack([U, np.ones(len(U))]), np.column_stack([V, np.full(len(V), shift)])
    norm = math.sqrt((share + (1 - share) * slope**2) * probe.share) * (len(U) ** 0.5 + len(V) ** 0.5)
    lam = max(request.lam, _OVER_OUTLIERS * norm) if request.lam_may_rise else request.lam
    return lam, (U, V)


def _program(values: Array, seen: Array | None, lam: float, scale: float, stages: Stages) -> Program:
    # No objective is below min(1, lam / sqrt(cells)) of that at X = 0, since the loss's slopes are at most 1.
    # So only a tiny lam needs a floor, which costs a pass.
    floor = 0.0 if lam > FLOOR_SHARE * math.sqrt(values.size) else None
    f = LogCoshFunction.of(values, seen, scale)
    return Program(f, Pair(*map(Side, f.shape)), lam, stages=stages, floor=floor)


def _from_sample(
    values: Array,
    seen: Array | None,
    request: Request,
    count: int,
    rng: np.random.Generator,
    session: Session,
) -> Split | None:
    """The whole, solved from the fit of a sample and at its scale. None if that fit is exact."""
    whole = values, seen
    wide = len(values) < values.shape[1]
    if wide:
        values, seen = values.T, None if seen is None else seen.T
    used = np.arange(len(values)) if seen is None else np.flatnonzero(seen.any(axis=1))
    rows = np.sort(rng.choice(used, min(count, len(used)), replace=False))
    share, sample = len(rows) / len(used), (values[rows], None if seen is None else seen[rows])
    smaller = replace(request, lam=request.lam * math.sqrt(share))
    coarse = _solve(*sample, Probe.of(*sample, rng), smaller, rng, session, _ROUGH)
    if coarse.polished is not None:
        return None
    # The singular values grow as the root of the number of rows.
    V, known = coarse.solution.V / share**0.25, coarse.solution.U * share**0.25
    # Outliers leak into the projections on V, so each is shrunk by what best predicts the sample's own U.
    U = (V.T @ values.T).T
    U *= (U[rows] * known).sum(axis=0) / np.maximum((U[rows] ** 2).sum(axis=0), np.finfo(float).tiny)
    program = _program(*whole, request.lam, coarse.scale, KnownRank())
    return Split(run(program, session, session.plan(init=(V, U) if wide else (U, V))), coarse.scale)
