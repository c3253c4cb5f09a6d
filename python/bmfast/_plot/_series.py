"""A few series in time, with their fills and intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._figures import blank_figure, literal

LEVEL = 0.9
_MOST_SERIES, _MOST_TIMES = 4, 200
_FILLED = "tab:blue"


class Series(NamedTuple):
    """A stretch of one series. `observed` has NaN for its gaps, and the last three are whole."""

    title: str
    times: Any
    observed: np.ndarray
    filled: np.ndarray
    low: np.ndarray
    high: np.ndarray


def around_longest_gaps(gaps: np.ndarray, starts: np.ndarray) -> list[slice]:
    """The stretches to show, of series that lie end to end and begin at `starts`."""
    ends, places = np.append(starts[1:], len(gaps)), np.arange(len(gaps))
    # Each gap's place in its run. A series that is mostly gaps shows little.
    is_break = ~gaps
    is_break[starts] = True
    runs = places - np.maximum.accumulate(np.where(is_break, places, 0)) + gaps
    shares = np.add.reduceat(gaps, starts, dtype=float) / (ends - starts)
    scores = np.maximum.reduceat(runs, starts) * np.where(shares < 0.5, 1.0, (1 - shares) / _MOST_TIMES)
    stretches = []
    for k in np.sort(np.argsort(-scores, kind="stable")[: min(_MOST_SERIES, np.count_nonzero(shares))]):
        run = runs[starts[k] : ends[k]]
        size = max(_MOST_TIMES, 3 * run.max())
        first = starts[k] + max(min(run.argmax() - (run.max() + size) // 2, len(run) - size), 0)
        stretches.append(slice(first, min(first + size, ends[k])))
    return stretches


def draw_series(series: Sequence[Series], title: str) -> Any:
    """The figure of a table in time."""
    figure = blank_figure(9, 1 + 1.9 * len(series), title)
    for k, each in enumerate(series):
        panel, is_gap = figure.add_subplot(len(series), 1, k + 1), np.isnan(each.observed)
        panel.fill_between(
            each.times, each.low, each.high, color=_FILLED, alpha=0.2, lw=0, label="90% interval"
        )
        panel.plot(
            each.times,
            each.filled,
            color=_FILLED,
            lw=1,
            marker=".",
            markevery=is_gap.tolist(),
            ms=4,
            label="filled",
        )
        panel.plot(each.times, each.observed, color="0.25", lw=1.2, marker=".", ms=2, label="observed")
        panel.set_title(literal(each.title), fontsize="medium", loc="left")
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower right", ncols=3, frameon=False
    )
    return figure
