"""The result of `impute`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._checks import Array, positive, whole_number
from ..._data._gap_codes import with_gaps
from ..._data._suspects import NO_SUSPECTS, Suspects
from ..._engine import Result
from ..._memory import require_memory
from ..._native import using_threads
from ..._plot import _imputation as figures
from ..._plot._series import draw_series
from ._columns import as_frame, as_given, as_new_frame
from ._draws import draw
from ._ensemble import Ensemble
from ._layout import Layout
from ._shown import shown_series

_ENDINGS = {"time_limit": " The time ran out.", "interrupted": " It was interrupted."}
_MOST_LISTED = 8  # columns on one line of the printed summary
_CONTEXT = 500  # usual steps. The fit's rows that lie further from every new row are left out


class _Rows(NamedTuple):
    """A table to be filled. `values` has gaps for its `wild` cells, and the fit's rows may follow its own."""

    frame: Any
    dtype: str | None
    values: Array
    layout: Layout
    wild: tuple[Array, ...]
    typed: Array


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
    missing: tuple[Any, ...] | None = None
    wild: Suspects = NO_SUSPECTS
    gap_counts: Array | None = None
    _given: Any = None  # `table`, which is what is saved, lacks the columns that the fit did not use
    _alone: bool = False  # whether new rows of one group are kept from informing each other

    def __post_init__(self) -> None:
        self.message = f"This is a likelihood fit, which has no certificate.{_ENDINGS.get(self.status, '')}"

    def filled(self, new: Any = None) -> Any:
        """The table with each gap's expected value, or its likeliest level.

        `new` is a table of other rows with the same columns, to be filled instead. Each row is filled from
        its own observed cells, its group, and the fit's and the new rows that are near it in time.
        """
        rows = self._rows(new)
        with using_threads(self.threads):
            return self._like(rows, self.ensemble.fills(rows.values, rows.layout))

    def interval(self, level: float = 0.9, new: Any = None) -> tuple[Any, Any]:
        """Two tables, between which each gap's true value lies with this probability.

        An observed cell is its own interval. Categories with three or more levels and no order have no
        range, so such a gap has its fill in both tables if that is so probable, and stays empty otherwise.
        """
        if not positive(level, "level") < 1:
            raise ValueError(f"level is a probability between 0 and 1, such as 0.9, not {level!r}.")
        rows = self._rows(new)
        with using_threads(self.threads):
            low, high = self.ensemble.ends(rows.values, rows.layout, level)
        return self._like(rows, low), self._like(rows, high)

    def draws(self, count: int, seed: int = 0) -> list[Any]:
        """Proper multiple imputations: tables whose gaps are drawn, each under a model that is drawn too.

        Analyse each, and pool the answers by Rubin's rules. The first tables do not depend on `count`.
        """
        count, rows = whole_number(count, "count", 1), self._rows(None)
        require_memory(
            8 * count * rows.frame.size, f"A list of {count:,} draws", "Take a few with each seed."
        )
        with using_threads(self.threads):
            generators = np.random.default_rng(whole_number(seed, "seed")).spawn(count)
            return [
                self._like(rows, draw(self.ensemble, rows.values, rows.layout, rng)) for rng in generators
            ]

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
        order = np.argsort(columns.places)
        return pd.DataFrame(table, columns.used_names).iloc[order[columns.is_filled[order]]]

    @property
    def suspects(self) -> Any:
        """A DataFrame of the wild cells that the fit set aside: row, column, value, and the value expected.

        They come back as typed, and move no fill.
        """
        wild, expected = self.wild, self.wild.expected
        if len(wild):
            rows = self._rows(None)
            with using_threads(self.threads):
                expected = self.ensemble.fills(rows.values, rows.layout)[rows.wild]
        labels = self.table.index[wild.rows], self.ensemble.columns.used_names[wild.cols]
        return pd.DataFrame(
            {
                "row": labels[0].to_flat_index(),
                "column": labels[1].to_flat_index(),
                "value": wild.values,
                "expected": expected,
            }
        )[self._is_suspect].reset_index(drop=True)

    @property
    def _is_suspect(self) -> Array:
        """A wild date is not used as a value, but it may well be true, and still places its row."""
        return self.ensemble.columns.is_filled[self.wild.cols]

    def plot(self) -> Any:
        """Each column's held-out error beside its fills, or a few series with their fills and intervals."""
        rows, ensemble, columns = self._rows(None), self.ensemble, self.ensemble.columns
        with using_threads(self.threads):
            if series := shown_series(ensemble, rows.frame, rows.values, rows.layout):
                return draw_series(series, f"{self.errors['gaps'].sum():,} gaps filled")
        places = columns.places_in(rows.frame)[columns.is_filled]
        return figures.draw(self.errors, rows.frame, as_frame(self.filled())[0], places)

    def summary(self) -> dict[str, Any]:
        """The main figures, by name. `passed_through` says of each unused column what it was taken for."""
        columns, keys, gaps = self.ensemble.columns, self.ensemble.keys, self._gap_counts()
        filled = columns.places[columns.is_filled]
        left = np.setdiff1d(np.flatnonzero(gaps), filled)
        weights = {name: round(weight, 2) for name, weight in self.ensemble.weights().items()}
        return {
            "shape": (len(self.table), len(columns.names)),
            "gaps_filled": int(gaps[filled].sum()),
            "passed_through": {columns.names[place]: columns.kinds[place] for place in columns.passed},
            "gaps_left": {columns.names[place]: int(gaps[place]) for place in left},
            "suspects": int(self._is_suspect.sum()),
            "order": self._order(),
            "groups": {self._called(each.sources): len(each.levels) for each in keys.groupings},
            "models": {name: weight for name, weight in weights.items() if weight},
            "status": self.status,
            "seconds": self.seconds,
        }

    def _lines(self) -> list[tuple[str, str]]:
        lines = zip(super()._lines(), self.summary().values(), strict=True)
        return [(name, listed(value) if isinstance(value, dict) else text) for (name, text), value in lines]

    def _order(self) -> str:
        keys, structure = self.ensemble.keys, self.ensemble.structure
        if structure is not None and structure.times is not None:
            return "columns"
        if structure is None or keys.step is None:
            return "none"
        within = f", within each {self._called(keys.groupings[0].sources)}" if keys.is_panel else ""
        return f"rows, {'as they stand' if keys.clock is None else f'by {keys.clock.name}'}{within}"

    def _called(self, sources: tuple[int, ...]) -> str:
        names = [
            self.ensemble.columns.names[k] if k >= 0 else self.table.index.names[-1 - k] for k in sources
        ]
        return " and ".join("row label" if name is None else str(name) for name in names)

    def _gap_counts(self) -> Array:
        return self.table.isna().to_numpy().sum(axis=0) if self.gap_counts is None else self.gap_counts

    def _rows(self, new: Any) -> _Rows:
        columns, keys = self.ensemble.columns, self.ensemble.keys
        if new is None:
            frame, dtype = self.table if self._given is None else self._given, self.array_dtype
        else:
            frame, dtype = as_new_frame(new, columns.names)
            own = set(columns.places_in(frame)[columns.is_filled].tolist())
            frame = with_gaps(frame, self.missing, also=own, but=set(range(frame.shape[1])) - own)
        values = columns.read(frame)
        if new is not None and self.missing is None:
            columns.refuse_codes(values)
        wild = (self.wild.rows, self.wild.cols) if new is None else columns.wild_in(values)
        typed, values[wild] = values[wild], np.nan
        rows = _Rows(frame, dtype, values, keys.read(frame, columns, alone=self._alone), wild, typed)
        has_context = new is not None and keys.clock is not None and len(self.table) > 0
        return self._with_context(rows) if has_context else rows

    def _with_context(self, rows: _Rows) -> _Rows:
        """New rows, and the fit's that are near them in time. A new row replaces the fit's of its time."""
        new, fitted = rows.layout, self._rows(None)
        if new.times is None or fitted.layout.times is None or len(new.rows) == 0:
            return rows
        times, series = fitted.layout.times, fitted.layout.series
        is_near = (times >= np.nanmin(new.times) - _CONTEXT) & (times <= np.nanmax(new.times) + _CONTEXT)
        is_replaced = pd.MultiIndex.from_arrays([series, times]).isin(
            pd.MultiIndex.from_arrays([new.series, new.times])
        )
        kept = np.flatnonzero(is_near & np.isin(series, new.series) & ~is_replaced)
        values = np.vstack([rows.values, fitted.values[kept]])
        return rows._replace(values=values, layout=new.followed_by(fitted.layout.take(kept)))

    def _like(self, rows: _Rows, values: Array) -> Any:
        values[rows.wild] = rows.typed
        return as_given(self.ensemble.columns.write(rows.frame, values[: len(rows.frame)]), rows.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_given": None}


def without_rows(fit: Imputation, *, alone: bool = False) -> Imputation:
    """The model, which still fills new rows. If they stand `alone`, none depends on the others."""
    names = fit.table.index.names
    empty = pd.DataFrame(
        None, pd.MultiIndex.from_arrays([[]] * len(names), names=names), fit.table.columns, float
    )
    return replace(fit, table=empty, wild=NO_SUSPECTS, _given=None, _alone=alone)


def listed(items: dict[Any, Any]) -> str:
    """Such as "name (text), when (date)"."""
    first = ", ".join(f"{name} ({value})" for name, value in list(items.items())[:_MOST_LISTED])
    return f"{first} and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else first or "none"
