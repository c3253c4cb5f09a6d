"""Which side of the matrix is in order, and where its rows or columns lie in time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._clock import Clock
from ..._data._frames import WideFrame
from ..._data._inputs import Form
from ..._data._labels import Labels, show
from ..._data._roles import Role, roles_of
from ..._data._times import could_be_times, timed_labels
from ..._program._smoothness import Smoothness
from ..._storage._schema import stored

_FEWEST_TIMES = 3
_DISTINCT = 0.9  # the share of a side that must have a time of its own. Otherwise it holds several series.
_APART = 1e9  # steps, at which no span links two times


@stored("order")
@dataclass(frozen=True, eq=False)
class Order:
    """The times of the rows (side 0) or the columns (1), with NaN for any that have none.

    Without a `clock`, the side is taken as it stands. `span` is that of the program's `Smoothness`. At 0 the
    program ignores the order.
    """

    side: int
    times: Array
    clock: Clock | None = None
    span: float = 0.0

    @cached_property
    def placed(self) -> Array:
        """The times, with those that are unknown far from all others."""
        unknown = np.isnan(self.times)
        return np.where(unknown, np.nanmax(self.times, initial=0) + _APART * np.cumsum(unknown), self.times)

    @cached_property
    def sequence(self) -> Array:
        """The side's positions, earliest first."""
        return np.argsort(self.placed, kind="stable")

    @cached_property
    def metric(self) -> Smoothness:
        return Smoothness(self.placed, self.span)

    @property
    def name(self) -> str:
        side = ("rows", "columns")[self.side]
        return f"{side}, as they stand" if self.clock is None else f"{side}, by {self.clock.name}"

    def with_span(self, span: float) -> "Order":
        return replace(self, span=span)

    def oriented(self, rows: Any, cols: Any) -> tuple[Any, Any]:
        """Swap a pair so that the ordered side's item comes first, or back."""
        return (cols, rows) if self.side else (rows, cols)

    def between(self, factor: Array, times: Array) -> Array:
        """The rows that a smooth side's factor would have at other times, had they been there as empty."""
        rows = self.sequence
        known = np.pad(self.placed[rows], 1, constant_values=(-np.inf, np.inf))
        after = np.searchsorted(known, times)
        a, b = (times - known[after - 1]) / self.span, (known[after] - times) / self.span
        shares = np.exp(-a) * np.expm1(-2 * b), np.exp(-b) * np.expm1(-2 * a)
        earlier, later = factor[rows[(after - 2).clip(0)]], factor[rows[(after - 1).clip(max=len(rows) - 1)]]
        return (shares[0][:, None] * earlier + shares[1][:, None] * later) / np.expm1(-2 * (a + b))[:, None]

    def of_new(self, labels: Labels, form: Form) -> "Order":
        """The order of other rows or columns, with their times on the same scale."""
        if (clock := self.clock) is None:
            return replace(self, times=np.arange(labels.size, dtype=float))
        if (level := -1 - int(clock.places[0])) >= 0:
            has_key = not labels.by_position and level < labels.index.nlevels
            keys = [labels.index.get_level_values(level) if has_key else None]
        else:
            import pandas as pd

            others = {} if form.wide is None else dict(_unfilled(form.wide).items())
            keys = [pd.Index(others[name]) if name in others else None for name in clock.keys.columns]
        return replace(self, times=clock.read(keys, labels.size))


def smooth_side(order: Order | None) -> int | None:
    """The side whose neighbours the program links, if any."""
    return order.side if order and order.span else None


def find_order(cells: Cells, form: Form, ordered: bool | str) -> Order | None:
    if ordered is False:
        return None
    if ordered != "auto":
        side = int(ordered == "columns")
        return Order(side, np.arange(cells.shape[side], dtype=float))
    for side, labels in enumerate((cells.row_labels, cells.col_labels)):
        if form.wide is None:
            found = _of_labels(labels)
        else:
            found = _of_wide_columns(labels) if side else _of_wide_rows(labels, form.wide)
        if found:
            clock, times = found
            if len(clock.times) >= max(_FEWEST_TIMES, _DISTINCT * np.count_nonzero(~np.isnan(times))):
                return Order(side, times, clock)
    return None


def _of_wide_rows(labels: Labels, wide: WideFrame) -> tuple[Clock, Array] | None:
    """A month is fitted as a count, but joins a year that passes through."""
    keys = wide.others
    roles = roles_of(keys) if keys.shape[1] else []
    if Role.TIME in roles:
        keys, others = _unfilled(wide), iter(roles)
        roles = [
            Role.COUNT if is_fitted else next(others) for is_fitted in wide.kept.columns.isin(wide.places)
        ]
    return Clock.of(keys.set_axis(labels.index), roles)


def _unfilled(wide: WideFrame) -> Any:
    """The columns that pass through, and those of whole numbers with no gap."""
    return wide.kept.set_axis(wide.columns[wide.kept.columns.to_numpy(dtype=np.intp)], axis=1)


def _of_wide_columns(labels: Labels) -> tuple[Clock, Array] | None:
    """Other columns may stand beside those of the times."""
    import pandas as pd

    if (found := timed_labels(labels.index)) is None:
        return None
    times, keys = np.full(labels.size, np.nan), pd.DataFrame(index=labels.index[found[0]].infer_objects())
    times[found[0]] = found[1]
    return Clock(np.array([-1]), keys, found[1], "their labels"), times


def _of_labels(labels: Labels) -> tuple[Clock, Array] | None:
    if labels.by_position or not could_be_times(labels.values, labels.name):
        return None
    import pandas as pd

    found, name = Clock.of(pd.DataFrame(index=labels.index), []), labels.index.name
    return found and (replace(found[0], name="their labels" if name is None else show(name)), found[1])
