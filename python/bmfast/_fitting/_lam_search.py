"""Choose lam and the features' strengths: rough, warm-started fits, each judged on held-out cells.

The search follows lam down from rank 0. Where the error levels off, it tries each kind of feature, and
another count weighting. Where the rank runs away or the error stops falling, it tries reweighting. Every
decision depends only on the steps so far, so a search that is given its earlier steps comes to the same place
without fitting them again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._engine import Session, Solution, run
from .._program import Program
from .._storage._schema import stored

ROUGH = 3e-2  # the gap to which each fit is taken
# The first lam is this far above the estimate of the least that gives rank 0, so that it does so on all the
# data too, where the gradient is larger.
_MARGIN = 1.25
_GRID_POINTS = 8  # of the first lam, for each doubling
_FIRST_STEP = 0.6 / _MARGIN
# Stop at 1e-7 times the first lam, which is ten times the gap's floor. Try features only above 1e-4 times it.
_LOWEST, _NEARLY_EXACT = 1e-7, 1e-4
_LONG_STEP = 0.1  # while the error falls as fast as lam
# lam falls by a factor that suits the last step's gain, the share by which it lowered the error.
_SHORT_STEP, _STEEP, _LEVEL = 0.7, 0.2, 0.04
_STEPS = ((_STEEP, 0.35), (_LEVEL, 0.5), (-math.inf, _SHORT_STEP))
_LEAST_GAIN = 2e-3
_LARGEST_MARGIN = 1e-2  # the most that twice the rank must gain, however noisy the held-out error
_TRUSTED = 2000  # with fewer held-out cells, one rise in the error may be chance
_FIRST_RANKS = 16
# From this rank, and this many cells times the rank, reweighting is tried before lam falls further.
_HIGH_RANK, _HIGH_WORK = 12, 5e6
_NOISY = 0.8  # a step that leaves this share of the error has come near the noise
# With learned features the rank leaps once lam is too low, and the error levels off within a step or two.
_FINE_STEP, _FINE_GAIN = 0.8, 1e-2
_STEPS_FROM_ZERO = 3  # steps to take while nothing beats rank 0
_STRONGER, _MOST_CHANGES = 4.0, 4  # a strength changes by this factor, at most so often


class Pace(NamedTuple):
    """How finely lam is searched. Each factor multiplies lam as it falls, or divides it as it rises."""

    least_fall: float  # from one plain fit to the next
    reweights_below: float  # the gain of such a step under which reweighting comes next
    rise: float  # from one round of reweighting to the next
    fall: float
    rounds: int  # and more while the error falls steeply


FINE = Pace(1.0, -math.inf, _SHORT_STEP, _FINE_STEP, 8)
# For so few held-out cells that their error cannot tell short steps apart. On small tables, real and
# synthetic, it takes two thirds of the fits and predicts as well.
COARSE = Pace(0.3, _STEEP, 0.5, 0.6, 5)


@stored("strengths")
class Strengths(NamedTuple):
    """Of the user's features on each side, and of the pattern. 0 leaves a kind out."""

    rows: float = 0.0
    cols: float = 0.0
    pattern: float = 0.0

    def name(self, reweighted: bool) -> str:
        kinds = zip(("row features", "column features", "pattern"), self, strict=True)
        named = [f"{kind} (strength {strength:g})" for kind, strength in kinds if strength]
        return ", ".join(named + ["reweighting"] * reweighted) or "none"


class Candidate(NamedTuple):
    """What a step fits. `rounds` counts the times that the best fit's components have become features.

    A `count_weighting` replaces the job's own.
    """

    lam: float
    strengths: Strengths = Strengths()
    rounds: int = 0
    count_weighting: float | None = None


@stored("search step")
class Step(NamedTuple):
    """One fit of the search. `noise` is the standard error of its gain over the best so far."""

    lam: float
    rank: int
    error: float
    strengths: Strengths = Strengths()
    rounds: int = 0
    noise: float = 0.0
    needs_more_rank: bool = False
    count_weighting: float | None = None
    span: float = 0.0  # of a smooth side

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.lam, self.strengths, self.rounds, self.count_weighting)


@stored("search")
@dataclass(frozen=True, eq=False)
class Path:
    """For each lam, the rank, held-out error and features of its best step; and the chosen position."""

    lam: Array
    rank: Array
    error: Array
    best: int
    features: tuple[str, ...] = ()

    @classmethod
    def of(cls, steps: list[Step], best: Step) -> "Path":
        """From steps with different lams."""
        steps = sorted(steps, reverse=True)
        lams, ranks, errors = np.array([step[:3] for step in steps]).T
        names = tuple(step.strengths.name(step.rounds > 0) for step in steps)
        return cls(lams.copy(), ranks.astype(int), errors.copy(), steps.index(best), names)


class Trials(ABC):
    """What a job gives the search. `noise` and `accept` concern the fit that `error` saw last."""

    count: int  # of held-out cells
    cells = 0  # that a sweep visits
    kinds: tuple[str, ...] = ()  # the strengths that may be changed
    reweights = False
    pace = FINE
    other_weighting: float | None = None  # a count weighting to try in place of the job's own
    most_sweeps: int | None = None  # in a round of reweighting

    @abstractmethod
    def program(self, candidate: Candidate) -> Program: ...

    @abstractmethod
    def error(self, solution: Solution) -> float: ...

    def first_lam_under_other_weighting(self) -> float:
        raise NotImplementedError

    def noise(self) -> float:
        """The standard error of the share by which it improves on the best."""
        return 0.0

    def accept(self) -> None:  # noqa: B027
        """It is the new best."""


def rank_zero(program: Program, session: Session) -> tuple[float, Solution]:
    """A lam just large enough for rank 0, and the fit there. The program's own lam must be far below."""
    # One round then suffices, and each would cost a search of the slack.
    plan = session.plan(rank=0, init=program.origin(), rough=ROUGH, first_accuracy=ROUGH / 4)
    solution = run(program, session, plan)
    review = Review(
        solution.problem.program.at(solution.factor), ROUGH, np.random.default_rng(session.settings.seed)
    )
    review.search(8, None)
    # On a grid, so that rounding errors, which differ with the threads and processes, seldom move it.
    points = round(_GRID_POINTS * math.log2(1 - review.lowest / program.lam))
    return _MARGIN * program.lam * 2 ** (points / _GRID_POINTS), solution


class Stopped(Exception):
    """The session has reached a limit."""


class Search:
    """`steps` are those done so far, from rank 0. `factors` belong to the last of them and to the best.

    `keep` saves a checkpoint.
    """

    def __init__(
        self,
        trials: Trials,
        steps: list[Step],
        factors: tuple[Array, Array],
        session: Session,
        keep: Callable[[Program, Array], None] | None = None,
    ) -> None:
        self.trials, self.steps, self.session, self.keep = trials, steps, session, keep
        self.factor, self.best_factor = factors
        self.best = self.latest = steps[0]
        self._earlier = steps[1:]
        self._descent = steps[:1]  # the steps that share the best one's features, as lam falls

    def run(self) -> Path:
        with suppress(Stopped):
            if self.trials.kinds or self.trials.other_weighting is not None:
                self._descend(pause_when_level=True, pause_to_reweight=True)
            is_level = self._is_level()
            for kind in self.trials.kinds:
                # While the error still falls steeply, the cells say far more than their pattern.
                if (kind != "pattern" or is_level) and not self._is_nearly_exact():
                    self._tune(kind, is_level)
            if self.trials.other_weighting is not None and not self._is_nearly_exact():
                self._try_other_weighting()
            # Where the pattern helps, reweighting adds nothing to it.
            reweights = self.trials.reweights and not self.best.strengths.pattern
            self._descend(pause_to_reweight=reweights)
            if not (reweights and self.best.rank and not self._is_nearly_exact() and self._reweight()):
                self._descend()
                if self._only_shrinks():
                    self._turn_back()
                elif between := _between(self._descent):
                    self._attempt(self.best.candidate._replace(lam=between))
        return self._path()

    def _descend(self, *, pause_when_level: bool = False, pause_to_reweight: bool = False) -> None:
        """Lower lam for as long as that helps. A best step that needs more rank is taken again first."""
        descent = self._descent
        while True:
            last = descent[-1]
            if pause_to_reweight and self._should_reweight_first():
                return
            if pause_when_level and self._is_level():
                return
            if last.needs_more_rank and last is self.best:
                descent[-1] = self._attempt(last.candidate, last)
            elif fall := self._next_factor():
                lam = min(fall, self.trials.pace.least_fall) * last.lam
                descent.append(self._attempt(last.candidate._replace(lam=lam), last))
            else:
                return

    def _is_level(self) -> bool:
        steps = self._descent
        return len(steps) > 1 and steps[-1].error > (1 - _LEVEL) * steps[-2].error

    def _is_nearly_exact(self) -> bool:
        return self.best.lam < _NEARLY_EXACT * self.steps[0].lam

    def _only_shrinks(self) -> bool:
        """Whether the error has fallen as fast as lam, so that no other term has come into sight."""
        if len(self._descent) < 2 or not self._is_nearly_exact():
            return False
        before, last = self._descent[-2:]
        return (
            last is self.best
            and last.rank == before.rank
            and last.error / last.lam < 1.2 * before.error / before.lam
        )

    def _has_high_rank(self, step: Step) -> bool:
        return step.rank >= _HIGH_RANK and step.rank * self.trials.cells >= _HIGH_WORK

    def _should_reweight_first(self) -> bool:
        """Whether a lower lam would gain little, or be costly: the rank is high, or only noise is left."""
        last, least = self._descent[-1], self.trials.pace.reweights_below
        if len(self._descent) > 2 and self.best.rank and last.error > (1 - least) * self._descent[-2].error:
            return True
        has_settled = any(
            step.rank == last.rank and _NOISY * step.error < last.error for step in self._descent[-2:-1]
        )
        is_costly = self._has_high_rank(last) or (has_settled and last.rank * self.trials.cells >= _HIGH_WORK)
        return last is self.best and (last.needs_more_rank or is_costly)

    def _next_factor(self) -> float | None:
        """By what to multiply lam, or None once a lower one is of no use."""
        steps, first = self._descent, self.steps[0]
        if steps[-1].error == 0 or steps[-1].lam < _LOWEST * first.lam:
            return None
        if len(steps) == 1:
            if steps[0] is first:
                return _FIRST_STEP
            return _FINE_STEP if steps[0].strengths.pattern else _SHORT_STEP
        if self._only_shrinks():
            return _LONG_STEP
        if steps[-1].strengths.pattern and self._is_level():
            return _FINE_STEP if steps[-1].error < (1 - _FINE_GAIN) * steps[-2].error else None
        errors = np.array([step.error for step in steps])
        gains = 1 - errors[1:] / np.minimum.accumulate(errors)[:-1]
        # The first terms may fit a few heavy rows or a lone outlier, and a fall in the error come only later.
        if self.best is first and (len(steps) <= _STEPS_FROM_ZERO or errors[-1] < errors[-2]):
            return _FIRST_STEP
        if gains[-1] > -_LEAST_GAIN and gains[-1] < _LEAST_GAIN and steps[-1].rank <= 2:
            return _FIRST_STEP
        patience = 1 if self.trials.count >= _TRUSTED or gains[-1] >= 0 else 2
        if len(gains) >= patience and not (gains >= _LEAST_GAIN)[-patience:].any():
            return None
        return next((factor for gain, factor in _STEPS if gains[-1] > gain), None)

    def _turn_back(self) -> None:
        """The data is exact. So low a lam gains only digits, and is hard to solve without a good start."""
        while self._only_shrinks():
            last, self.best = self._descent.pop(), self._descent[-1]
        self._descent.append(last)
        self.best = last
        self._attempt(last.candidate, last)

    def _tune(self, kind: str, is_level: bool) -> None:
        """Add a kind of feature, and look for its strength. Stronger features call for a higher lam."""
        before = self.best
        lam = before.lam if before.rank else self._descent[min(1, len(self._descent) - 1)].lam
        lam /= _SHORT_STEP if is_level and not any(before.strengths) else 1.0

        def helps(changes: int) -> bool:
            strengths = before.strengths._replace(**{kind: _STRONGER**changes})
            return self._attempt(Candidate(lam / _SHORT_STEP ** max(changes, 0), strengths)) is self.best

        if not helps(0):
            helps(-1)
        elif kind != "pattern":  # the pattern gains nothing from a strength above 1
            all(helps(changes) for changes in range(1, _MOST_CHANGES + 1))
        if self.best is not before:
            self._descent = [self.best]

    def _try_other_weighting(self) -> None:
        """Repeat the step of least error, at the same share of the lam that gives rank 0."""
        done = [step for step in self.steps[1:] if step not in self._earlier]
        if not done:
            return
        base = min(done, key=lambda step: step.error)
        lam = base.lam * self.trials.first_lam_under_other_weighting() / self.steps[0].lam
        if self._attempt(Candidate(lam, base.strengths, 0, self.trials.other_weighting)) is self.best:
            self._descent = [self.best]

    def _reweight(self) -> bool:
        """Make the best fit's components features, again and again. Returns whether that helped at all."""
        before, pace, gains = self.best, self.trials.pace, [0.0]

        def gain_at(lam: float) -> float | None:
            last = self.best
            if not last.error or (
                last.rounds >= pace.rounds and (gains[-1] < _STEEP or self._is_nearly_exact())
            ):
                return None
            step = self._attempt(last.candidate._replace(lam=lam, rounds=last.rounds + 1))
            gains.append(1 - step.error / last.error)
            return gains[-1] if step is self.best else None

        # A descent that paused early has not let the noise in. Any other has, and a higher lam drives it out.
        is_early = self._descent[-1] is before and self._has_high_rank(before) and not before.needs_more_rank
        lam = before.lam / (1.0 if is_early else pace.rise)
        gain = gain_at(lam)
        while not is_early and (lam := lam / pace.rise) < self.steps[0].lam and gain_at(lam) is not None:
            pass
        if self.best is before:
            return False
        if gain and gain > _LEVEL and pace is FINE:
            gain_at(self.best.lam)
        while (gain_at(pace.fall * self.best.lam) or 0.0) > _LEAST_GAIN:
            pass
        return True

    def _attempt(self, candidate: Candidate, base: Step | None = None) -> Step:
        """Judge a candidate, fitting it unless an earlier run has. `base` is the step before it."""
        step = next((step for step in self._earlier if step.candidate == candidate), None)
        if step is None:
            step = self._fitted(candidate, base)
        else:
            self._earlier.remove(step)
        self.latest, self.best = step, step if self._beats_best(step) else self.best
        return step

    def _fitted(self, candidate: Candidate, base: Step | None) -> Step:
        if self.session.limit():
            raise Stopped
        trials, limit = self.trials, rank_limit(self.best.rank, candidate)
        program = trials.program(candidate)
        plan = self.session.plan(
            # Where the error is all shrinkage, spare terms would never be shrunk away.
            rank=self.best.rank if base and self._only_shrinks() else limit,
            init=program.variable.canonical(self.factor if base is self.latest else self.best_factor),
            rough=ROUGH,
            iterations=trials.most_sweeps if candidate.rounds else None,
            keep=self.keep,
        )
        solution = run(program, self.session, plan)
        if self.session.limit():
            raise Stopped
        error, needs_more_rank = trials.error(solution), solution.rank >= limit
        step = Step(
            rank=solution.rank,
            error=error,
            noise=trials.noise(),
            needs_more_rank=needs_more_rank,
            **candidate._asdict(),
        )
        self.steps.append(step)
        self.factor = solution.factor
        if self._beats_best(step):
            self.best_factor = self.factor
            trials.accept()
        return step

    def _beats_best(self, step: Step) -> bool:
        """A fit must earn a higher rank, or another kind of feature, by more than its error's noise."""
        best = self.best
        if step.candidate == best.candidate:  # the same program, with a higher rank limit
            return True
        kinds = _kinds_in(step) - _kinds_in(best)
        new, old = (each.rank * (1 + each.needs_more_rank) + _FIRST_RANKS / 2 for each in (step, best))
        doublings = math.log2(new / old)
        margin = (kinds > 0) * step.noise + doublings * min(max(step.noise, _LEAST_GAIN), _LARGEST_MARGIN)
        if step.lam < best.lam and step.candidate == Candidate(step.lam):  # a lower lam is slower to certify
            margin = max(margin, _LEAST_GAIN)
        return bool(step.error < best.error * (1 - margin))

    def _path(self) -> Path:
        """Under another count weighting, lam is on another scale, so those steps are left out."""
        kept: dict[str, Step] = {}
        alike = [step for step in self.steps if step.count_weighting == self.best.count_weighting]
        for step in sorted(alike, key=lambda step: (step is not self.best, step.error)):
            kept.setdefault(f"{step.lam:.9g}", step)
        return Path.of(list(kept.values()), self.best)


def _kinds_in(step: Step) -> int:
    """The number of ways in which it departs from the plain program."""
    return int(np.count_nonzero([*step.strengths, step.rounds, step.count_weighting is not None]))


def rank_limit(rank: int, candidate: Candidate) -> int:
    """Too low a lam can call for a huge rank, so it may only double. Reweighting is meant to keep it low."""
    return rank * 5 // 4 + _FIRST_RANKS // 2 if candidate.rounds else 2 * rank + _FIRST_RANKS


def _between(steps: list[Step]) -> float | None:
    """Halfway from the best step to a neighbour, if a parabola in log lam promises enough of a gain."""
    lams, _, errors = np.array([step[:3] for step in steps]).T
    best = int(np.nanargmin(errors))
    around = slice(best - 1, best + 2)
    if not (0 < best < len(steps) - 1 and errors[best] > 0 and np.isfinite(errors[around]).all()):
        return None
    curvature, slope, _ = np.polyfit(np.log(lams[around] / lams[best]), errors[around] / errors[best], 2)
    if not slope**2 > 4 * curvature * _LEAST_GAIN > 0:
        return None
    return math.sqrt(lams[best] * lams[best + 1 if slope > 0 else best - 1])
