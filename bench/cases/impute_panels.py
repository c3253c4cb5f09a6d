"""Imputing panels

`bm.impute` runs with its defaults on three real panels, from which a fifth of the observed cells is hidden at
random. For long runs, each PM10 station instead loses a fifth of its stretches of 90 days. The RMSE is in the
data's own units, and coverage is that of the 90% intervals.
"""

from typing import Any

import numpy as np
import pandas as pd

import bmfast as bm

from ..harness import Trial
from ._coverage import covered_cells, hidden_fifth, report_coverage

ORDER = 15
THREADS = ("one",)
_PANELS = {
    "PM10": ("pm10-germany/pm10.csv.gz", 5.3),
    "Yeast": ("yeast-cell-cycle/expression.csv", 0.305),
    "Fertility": ("worldbank-fertility/fertility.csv", None),
}
_RUN_DAYS = 90


def _panel(
    trial: Trial, work: str, table: Any, hidden: Any, target: float | None, *, at_random: bool
) -> None:
    gappy = table.mask(hidden)
    fit = bm.impute(gappy)
    ours, means = (
        np.sqrt(np.mean((fill - table).to_numpy()[hidden] ** 2))
        for fill in (fit.filled(), gappy.fillna(gappy.mean()))
    )
    note = f"the column means' is {means:.3g}"
    trial.figure(work, "RMSE", ours, at_most=target, holds=ours <= means, note=note)
    report_coverage(trial, work, covered_cells(fit, table, hidden), targets=at_random)


def run(trial: Trial) -> None:
    if trial.tiny:
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5)).cumsum(axis=1))
        return _panel(trial, "Random walks", table, hidden_fifth(table), None, at_random=True)
    for work, (path, target) in _PANELS.items():
        with trial.part(work):
            table = (
                pd.read_csv(trial.data(path))
                .select_dtypes("number")
                .dropna(how="all")
                .dropna(how="all", axis=1)
            )
            _panel(trial, work, table, hidden_fifth(table), target, at_random=True)
            if work == "PM10":
                runs = np.random.default_rng(0).random((len(table) // _RUN_DAYS + 1, table.shape[1])) < 0.2
                hidden = table.notna() & runs[np.arange(len(table)) // _RUN_DAYS]
                hidden &= (table.notna() & ~hidden).any()  # a station that would be left empty keeps its days
                _panel(trial, "PM10, long runs", table, hidden, None, at_random=False)
