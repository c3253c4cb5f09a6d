"""Imputing long and wide tables

Each table is a float64 matrix of rank 10 plus noise of deviation 0.5, with a fifth of its cells hidden. The
time is that of one run of `bm.impute(table).filled()`, with its defaults. Memory is the peak of what Python
and NumPy allocate in that run, the result included. Growth is the factor by which either rises when the
longer side is four times as long, so that 4 is linear; the target allows a quarter more.
"""

import tracemalloc

import numpy as np
import pandas as pd

import bmfast as bm

from ..harness import Trial

ORDER = 17
THREADS = ("all",)
_RANK, _NOISE = 10, 0.5


def _measure(trial: Trial, rows: int, cols: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    full = rng.normal(size=(rows, _RANK)) @ rng.normal(size=(_RANK, cols)) / 2
    full += _NOISE * rng.normal(size=full.shape)
    hidden = rng.random(full.shape) < 0.2
    table = np.where(hidden, np.nan, full)
    tracemalloc.start()
    timing = trial.time(lambda: bm.impute(table).filled(), repeats=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    error = np.sqrt(np.mean((timing.value[hidden] - full[hidden]) ** 2))
    note = f"RMSE {error:.3f}; {peak / 1e6:,.0f} MB, which is {peak / table.nbytes:.1f} times the table"
    trial.figure(f"{rows:,} x {cols:,}", "seconds", timing.seconds, note=note)
    return np.array([timing.seconds, peak])


def _many_levels(trial: Trial, rows: int, levels: int) -> None:
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, levels + 1)
    codes = rng.choice(levels, rows, p=frequencies / frequencies.sum())
    table = pd.DataFrame(rng.normal(size=(levels, 5))[codes] + _NOISE * rng.normal(size=(rows, 5)))
    table = table.assign(shop=pd.Categorical(codes))
    gappy = table.mask(rng.random(table.shape) < 0.2)
    timing, gaps = trial.time(lambda: bm.impute(gappy).filled(), repeats=1), gappy["shop"].isna()
    right, by_mode = np.mean((timing.value["shop"] == table["shop"])[gaps]), np.mean(codes[gaps] == 0)
    work, note = (
        f"{rows:,} x 6, with {len(set(codes)):,} levels",
        f"accuracy {right:.2f}; the mode's {by_mode:.2f}",
    )
    trial.figure(work, "seconds", timing.seconds, holds=timing.value.notna().all(axis=None), note=note)


def run(trial: Trial) -> None:
    rows, cols = trial.size((1_000_000, 20_000), tiny=(200, 1600))
    narrow, short = trial.size((50, 200), tiny=(5, 12))
    for work, smaller, larger in (
        ("Long", (rows // 4, narrow), (rows, narrow)),
        ("Wide", (short, cols // 4), (short, cols)),
    ):
        before = _measure(trial, *smaller)
        for measure, growth in zip(("time", "memory"), _measure(trial, *larger) / before, strict=True):
            trial.figure(work, f"growth of {measure}", growth, at_most=5)
    _many_levels(trial, *trial.size((30_000, 5000), tiny=(100, 10)))
