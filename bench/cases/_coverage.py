"""Hide a table's cells, and count how many of them the 90% intervals of an imputation hold."""

from typing import Any

import numpy as np
import pandas as pd

from ..harness import Trial


def hidden_fifth(table: Any) -> Any:
    return table.notna() & (np.random.default_rng(0).random(table.shape) < 0.2)


def covered_cells(fit: Any, table: Any, hidden: Any) -> Any:
    """For each column of numbers, how many hidden cells the intervals hold, and how many there are."""
    numbers = table.select_dtypes(float)
    low, high = (end[numbers.columns] for end in fit.interval(0.9))
    hidden = hidden[numbers.columns]
    return pd.DataFrame({"held": ((low <= numbers) & (numbers <= high) & hidden).sum(), "of": hidden.sum()})


def report_coverage(trial: Trial, work: str, covered: Any, *, targets: bool = True) -> None:
    share, large = covered["held"].sum() / covered["of"].sum(), covered[covered["of"] >= 100]
    least, most, floor = (0.87, 0.93, 0.8) if targets else (None, None, None)
    trial.figure(work, "coverage", share, at_least=least, at_most=most)
    if len(large):
        lowest, note = (large["held"] / large["of"]).min(), f"of {len(large)} columns with 100 hidden cells"
        trial.figure(work, "lowest coverage of a column", lowest, at_least=floor, note=note)
