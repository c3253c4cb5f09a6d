"""One run of one case at one thread count: how it times, and what it records."""

import gc
import importlib
import importlib.metadata
import importlib.util
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from ._cases import ROOT
from ._peers import Missing

T = TypeVar("T")
_REST = 0.25  # seconds; after its last call, OpenBLAS keeps every core busy for about half as long


@dataclass(frozen=True)
class Timing:
    """A median time. `more_than` marks a run that was stopped before it reached the goal."""

    seconds: float
    repeats: int = 1
    value: Any = None
    more_than: bool = False


@dataclass
class Trial:
    tiny: bool
    threads: int
    records: list[dict[str, Any]] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    def size(self, full: T, tiny: T) -> T:
        return tiny if self.tiny else full

    def data(self, path: str) -> Path:
        """A real data file, under BMFAST_DATA or else in shared/data beside the project."""
        file = Path(os.environ.get("BMFAST_DATA", ROOT.parent / "shared" / "data")) / path
        if not file.exists():
            raise Missing(f"the data set {path} is absent")
        return file

    def peer(self, module: str, distribution: str | None = None) -> ModuleType:
        """Import a peer and note its version."""
        package = module.partition(".")[0]
        if importlib.util.find_spec(package) is None:
            raise Missing(f"{distribution or package} is not installed")
        self.versions[distribution or package] = importlib.metadata.version(distribution or package)
        return importlib.import_module(module)

    @contextmanager
    def part(self, work: str) -> Iterator[None]:
        """If the block needs something that is absent, report that and go on after it."""
        try:
            yield
        except Missing as absent:
            self._record("missing", work=work, reason=str(absent))

    def time(self, call: Callable[[], Any], *, repeats: int = 5, budget: float = 10.0) -> Timing:
        """The median of `repeats` calls, or of as many as fit in `budget` seconds, with the last result."""

        def timed() -> Timing:
            start = time.perf_counter()
            value = call()
            return Timing(time.perf_counter() - start, value=value)

        return self.repeat(timed, repeats=repeats, budget=budget)

    def repeat(self, call: Callable[[], Timing], *, repeats: int = 5, budget: float = 10.0) -> Timing:
        """As `time`, for a call that times itself, such as a peer in another process."""
        seconds: list[float] = []
        gc.collect()
        if self.threads > 1 and not self.tiny:
            time.sleep(_REST)
        start = time.perf_counter()
        while True:
            last = call()
            seconds.append(last.seconds)
            spent = time.perf_counter() - start
            if last.more_than:
                return last
            if self.tiny or len(seconds) == repeats or spent + spent / len(seconds) > budget:
                return Timing(statistics.median(seconds), len(seconds), last.value)

    def compare(
        self,
        work: str,
        ours: Timing,
        peer: str,
        theirs: Timing,
        *,
        target: float | None = None,
        holds: bool = True,
        note: str = "",
    ) -> None:
        """Record two times. The target is the least ratio of theirs to ours.

        `holds` says that our result is good enough. Otherwise the comparison is lost, whatever the times.
        """
        self._record(
            "comparison",
            work=work,
            ours=_stored(ours),
            peer=peer,
            theirs=_stored(theirs),
            target=target,
            holds=bool(holds),
            note=note,
        )

    def figure(
        self,
        work: str,
        measure: str,
        value: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        holds: bool = True,
        note: str = "",
        headline: bool = False,
    ) -> None:
        """Record any other measurement, with its unit in `measure`.

        It counts as a miss unless `holds`. A `headline` goes in the manual too.
        """
        self._record(
            "figure",
            work=work,
            measure=measure,
            value=float(value),
            at_least=at_least,
            at_most=at_most,
            headline=headline,
            holds=bool(holds),
            note=note,
        )

    def curve(
        self,
        plot: str,
        label: str,
        seconds: Iterable[float],
        errors: Iterable[float],
        *,
        measure: str = "relative error of the objective",
        log: bool = True,
    ) -> None:
        """Add one line to the time-against-error plot titled `plot`."""
        points = [[float(t), float(error)] for t, error in zip(seconds, errors, strict=True)]
        self._record("curve", plot=plot, label=label, points=points, measure=measure, log=log)

    def _record(self, kind: str, **fields: Any) -> None:
        self.records.append({"kind": kind, "threads": self.threads, **fields})


def _stored(timing: Timing) -> dict[str, Any]:
    return {"seconds": float(timing.seconds), "repeats": timing.repeats, "more_than": bool(timing.more_than)}
