"""Choosing among the three methods, and going on to another when one fails.

The choice counts work and never reads the clock, so the same call always takes the same path.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..._checks import one_of
from ..._engine import Session, Settings, Solution, Status
from ..._memory import memory_limit, require_memory
from ..._program import Program
from ._data import FORMED_BYTES, Data
from ._dense import Effort, Splitting, least_seconds, solve_interior
from ._factored import Factored, continued
from ._structure import compacted

METHODS = "auto", "factored", "interior", "splitting"
# Unasked, the interior-point method may take this many estimated seconds, and this share of the memory.
_LONGEST, _MEMORY_SHARE = 1800.0, 0.5
# The shares of its estimated time that the factored solver may use first. Without a bound on the trace,
# that solver needs a second solve for its proof, and the program is usually stiff.
_SHARE_IF_BOUNDED, _SHARE_OTHERWISE = 0.4, 0.1
_FEWEST_ITERATIONS = 300  # in which the factored solver often finishes
_FEWEST_SPLITTING_STEPS = 130  # in which splitting often finishes
_USUAL_RANK = 10
_SECOND_OPINION = 3000  # iterations, after the interior-point method has failed
# Rough seconds for one iteration of the factored solver: its calls, and each entry or row of each column.
_CALL_SECONDS, _ENTRY_SECONDS, _ROW_SECONDS = 3e-4, 2e-9, 3e-8
# Entries of LowRank matrices that may be formed unasked: before the factored solver has failed, and after.
_SOON_FORMED, _MOST_FORMED = 2e5, 2e6
_FAILED = Status.STATIONARY, Status.ITERATION_LIMIT
_USE_FACTORED = 'Use method="factored", whose memory is linear in the data.'


def check_method(method: str, settings: Settings) -> None:
    one_of(method, "method", *METHODS)
    refused = {"interior": ("solver", "max_rank", "init"), "splitting": ("solver", "max_rank")}
    for name in refused.get(method, ()):
        if getattr(settings, name) is not None:
            raise ValueError(f'{name} belongs to the factored solver. Leave it out, or method="{method}".')


class Chooser:
    def __init__(self, data: Data, promise: float | None, session: Session, init: Any) -> None:
        self.data, self.promise, self.session, self.init = data, promise, session, init

    def solve(self, method: str) -> tuple[Solution, str]:
        """The solution, and the method that gave it."""
        settings = self.session.settings
        if method == "interior":
            return self._interior()
        if method == "splitting":
            require_memory(self._effort.splitting_memory, "The splitting method", _USE_FACTORED)
            if found := self._splitting(math.inf):
                return found
            raise ValueError(
                'method="splitting" takes no free variables, and needs constraints that seldom share cells.'
                " Leave method out."
            )
        if method == "factored" or settings.solver is not None or settings.max_rank is not None:
            return self._factored(None)
        # Where the factored solver keeps every constraint exactly, it is seldom slower or stuck.
        if self._solver.keeps_everything or self.data.formed_entries > _SOON_FORMED:
            return self._factored_or_interior(None)
        first = self._splitting(steps) if (steps := self._splitting_budget()) else None
        if first and first[0].status not in _FAILED:
            return first
        last = self._factored_or_interior(self._budget() if self._interior_is_affordable else None)
        return _better(first, last) if first else last

    def _factored_or_interior(self, iterations: int | None) -> tuple[Solution, str]:
        """The factored solver goes first, unless it would get too few iterations."""
        if iterations is not None and iterations < _FEWEST_ITERATIONS:
            first = self._interior()
            return _better(first, self._factored(_SECOND_OPINION)) if first[0].status in _FAILED else first
        first = self._factored(iterations)
        if first[0].status not in _FAILED or not self._interior_is_affordable:
            return first
        return _better(first, self._interior())

    def _factored(self, iterations: int | None) -> tuple[Solution, str]:
        plan = self.session.plan(init=self.init, iterations=iterations)
        return self._solver.solve(plan), "factored"

    def _interior(self) -> tuple[Solution, str]:
        require_memory(self._effort.memory, "The interior-point method", _USE_FACTORED)
        return solve_interior(self._program, self.session), "interior"

    def _splitting(self, steps: float) -> tuple[Solution, str] | None:
        method = Splitting.of(self._program, self.session)
        return (method.solve(self.init, steps), "splitting") if method else None

    @cached_property
    def _solver(self) -> Factored:
        return Factored(compacted(self.data), self.promise, self.session)

    @cached_property
    def _program(self) -> Program:
        """For the dense methods."""
        if self._solver.data.has_terms:
            return self.data.formed().program(self.promise)
        return self._solver.program

    @cached_property
    def _effort(self) -> Effort:
        return Effort(self._program)

    @property
    def _interior_is_affordable(self) -> bool:
        """The estimates that cost least come first."""
        max_time, memory = self.session.settings.max_time, _MEMORY_SHARE * memory_limit()
        longest = _LONGEST if max_time is None else min(max_time, _LONGEST)
        return (
            least_seconds(len(self.data.rhs)) <= longest
            and self.data.formed_entries <= min(_MOST_FORMED, memory / FORMED_BYTES)
            and self._effort.memory <= memory
            and self._effort.least_seconds <= longest
            and self._effort.seconds <= longest
        )

    def _splitting_budget(self) -> float:
        """As many steps as take the interior-point method's time, or 0 where a factor saves memory.

        A factor saves none if most blocks are single numbers, as those of an entrywise norm are.
        """
        if self._effort.cells > _USUAL_RANK * self.data.size:
            return 0
        if self._interior_is_affordable:
            steps = self._effort.seconds / self._effort.splitting_step
            return steps if steps >= _FEWEST_SPLITTING_STEPS else 0
        return math.inf if self._effort.splitting_memory <= _MEMORY_SHARE * memory_limit() else 0

    def _budget(self) -> int:
        """The factored solver's iterations, at half the rank that always suffices."""
        data = self._solver.data
        rank = min(math.sqrt(len(data.rhs) / 2), max(data.blocks), data.size) + 1
        each = _CALL_SECONDS + rank * (_ENTRY_SECONDS * data.entries + _ROW_SECONDS * data.size)
        share = _SHARE_IF_BOUNDED if self._solver.fixes_trace or self._program.lam else _SHARE_OTHERWISE
        iterations = int(share * self._effort.seconds / each)
        return iterations if self.init is None else max(iterations, _FEWEST_ITERATIONS)


def _better(first: tuple[Solution, str], second: tuple[Solution, str]) -> tuple[Solution, str]:
    """After a failure and a second attempt: the better result, with the rounds of both."""
    failed, last = first[0], second[0]

    def error(each: tuple[Solution, str]) -> tuple[bool, float, float]:
        """A solve that only ran out of its budget comes last, unless time cut the other short."""
        fit, infeasibility = each[0], each[0].infeasibility or 0.0
        is_unfinished = fit.status == Status.ITERATION_LIMIT and last.status in _FAILED
        return is_unfinished, max(abs(fit.gap), infeasibility), infeasibility

    is_decided = last.status in (Status.CERTIFIED, Status.DIVERGED)
    solution, method = second if is_decided else min(second, first, key=error)
    history = continued(failed, last).history
    if solution is failed:
        history += (failed.history[-1]._replace(seconds=last.seconds, iterations=history[-1].iterations),)
    if solution is failed and last.status not in _FAILED:
        cause = "the time ran out" if last.status == Status.TIME_LIMIT else "the solve was interrupted"
        message = f"Not certified: {cause} in the {second[1]} method. This is the {method} method's point."
        solution = replace(solution, status=last.status, message=message)
    return replace(solution, history=history, seconds=last.seconds), method
