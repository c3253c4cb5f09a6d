"""The result of `impute`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._checks import Array, positive, whole_number
from ..._engine import Result
from ..._memory import require_memory
from ..._native import using_threads
from ..._plot._imputation import draw as draw_figure
from ._draws import draw
from ._ensemble import Ensemble
from ._tables import as_frame, as_given, as_new_frame

_ENDINGS = {"time_limit": " The time ran out.", "interrupted": " It was interrupted."}
_MOST_LISTED = 8  # columns on one line of the printed summary


@dataclass(kw_only=True, eq=False, repr=False)
class Imputation(Result):
    """A table's fitted model, which fills its gaps and says how uncertain they are.

    Tables come back in the form, labels and dtypes in which they were given. Observed cells never change.

    Attributes
    ----------
    status : {"finished", "time_limit", "interrupted"}
    seconds : float
    """

    status: str
    seconds: float
    table: Any
    array_dtype: str | None
    ensemble: Ensemble
    threads: int | None

    def __post_init__(self) -> None:
        self.message = f"This is a likelihood fit, which has no certificate.{_ENDINGS.get(self.status, '')}"

    def filled(self, new: Any = None) -> Any:
        """The table with each gap's expected value, or its likeliest level.

        `new` is a table of other rows with the same columns, to be filled instead. Each row is filled from
        its own observed cells.
        """
        frame, dtype = self._rows(new)
        with using_threads(self.threads):
            return self._like(frame, dtype, self.ensemble.fills(self.ensemble.columns.read(frame)))

    def interval(self, level: float = 0.9, new: Any = None) -> tuple[Any, Any]:
        """Two tables, between which each gap's true value lies with this probability.

        An observed cell is its own interval. Categories with three or more levels and no order have no
        range, so such a gap has its fill in both tables if that is so probable, and stays empty otherwise.
        """
        if not positive(level, "level") < 1:
            raise ValueError(f"level is a probability between 0 and 1, such as 0.9, not {level!r}.")
        frame, dtype = self._rows(new)
        with using_threads(self.threads):
            low, high = self.ensemble.ends(self.ensemble.columns.read(frame), level)
        return self._like(frame, dtype, low), self._like(frame, dtype, high)

    def draws(self, count: int, seed: int = 0) -> list[Any]:
        """Proper multiple imputations: tables whose gaps are drawn, each under a model that is drawn too.

        Analyse each, and pool the answers by Rubin's rules. The first tables do not depend on `count`.
        """
        count, (frame, dtype) = whole_number(count, "count", 1), self._rows(None)
        require_memory(8 * count * frame.size, f"A list of {count:,} draws", "Take a few with each seed.")
        values = self.ensemble.columns.read(frame)
        with using_threads(self.threads):
            generators = np.random.default_rng(whole_number(seed, "seed")).spawn(count)
            return [self._like(frame, dtype, draw(self.ensemble, values, rng)) for rng in generators]

    @property
    def errors(self) -> Any:
        """A DataFrame with each modelled column's error on held-out cells, beside its mean's or mode's.

        The `measure` is the RMSE, in the column's units or in steps of an ordered category, or else the share
        of wrong levels. `baseline` is the same measure of a fill with the mean or the mode.
        """
        columns, errors = self.ensemble.columns, self.ensemble.errors
        is_measured = np.zeros(len(columns.places), dtype=bool)
        is_measured[: columns.numbers] = ~columns.binary
        table = {
            "kind": np.array(columns.kinds)[columns.places],
            "gaps": self._gap_counts()[columns.places],
            "held_out": errors.counts,
            "measure": np.where(is_measured, "RMSE", "share wrong"),
            "error": errors.errors,
            "baseline": errors.baselines,
        }
        return pd.DataFrame(table, columns.used_names).iloc[np.argsort(columns.places)]

    def plot(self) -> Any:
        return draw_figure(self.errors, self.table, as_frame(self.filled())[0], self.ensemble.columns.places)

    def summary(self) -> dict[str, Any]:
        """The main figures, by name. `passed_through` says of each unused column what it was taken for."""
        columns, gaps = self.ensemble.columns, self._gap_counts()
        return {
            "shape": self.table.shape,
            "gaps_filled": int(gaps[columns.places].sum()),
            "passed_through": {columns.names[place]: columns.kinds[place] for place in columns.passed},
            "gaps_left": {columns.names[place]: int(gaps[place]) for place in columns.passed if gaps[place]},
            "models": {each.name: round(each.weight, 2) for each in self.ensemble.candidates},
            "status": self.status,
            "seconds": self.seconds,
        }

    def _lines(self) -> list[tuple[str, str]]:
        lines = zip(super()._lines(), self.summary().values(), strict=True)
        return [(name, listed(value) if isinstance(value, dict) else text) for (name, text), value in lines]

    def _gap_counts(self) -> Array:
        return self.table.isna().to_numpy().sum(axis=0)

    def _rows(self, new: Any) -> tuple[Any, str | None]:
        return (self.table, self.array_dtype) if new is None else as_new_frame(new, self.table.columns)

    def _like(self, frame: Any, dtype: str | None, values: Array) -> Any:
        return as_given(self.ensemble.columns.write(frame, values), dtype)


def listed(items: dict[Any, Any]) -> str:
    """Such as "name (text), when (date)"."""
    first = ", ".join(f"{name} ({value})" for name, value in list(items.items())[:_MOST_LISTED])
    return f"{first} and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else first or "none"
