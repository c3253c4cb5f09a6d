"""Scale

The plain nuclear-norm program is solved to a certificate on skewed ratings of three sizes. lam is given: it
is 45 at 20,000 rows, and proportional to the square root of the number of rows. The largest size has the
shape of the Netflix prize data.

The time per observation and sweep is the time of the whole call, divided by both numbers. Memory is the peak
resident size during the call, minus the size before it (which includes the input) and minus the factors that
the call returns.
"""

import ctypes
import re
from functools import partial
from pathlib import Path

import bmfast as bm

from ..harness import Missing, Trial
from ._ratings import skewed

ORDER = 70
THREADS = ("all",)
# The draws allow for those that repeat a cell.
_SIZES = [(14_000, 3_500, 1_100_000), (70_000, 10_000, 10_800_000), (480_000, 18_000, 108_000_000)]
_MOST_SECONDS = 300
_PROCESS = Path("/proc/self")


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (_PROCESS / "status").read_text())[0])


def _reset_peak() -> int:
    if not (_PROCESS / "clear_refs").exists():
        raise Missing("peak memory is measured only on Linux")
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed memory unseen
    (_PROCESS / "clear_refs").write_text("5")
    return _peak_bytes()


def _measure(trial: Trial, n: int, m: int, draws: int) -> float:
    matrix = skewed(n, m, draws).matrix()
    lam = 45 * (n / 20_000) ** 0.5
    complete = partial(bm.complete, matrix, lam=lam, offsets=False, count_weighting=0, max_time=_MOST_SECONDS)
    before = _reset_peak()
    timing = trial.time(complete, repeats=1)
    fit, work = timing.value, f"{matrix.nnz / 1e6:.3g} million, {n:,} x {m:,}"
    extra = _peak_bytes() - before - fit.U.nbytes - fit.V.nbytes
    if timing.seconds < 10:
        timing = trial.time(complete, budget=20)
    sweeps = fit.history[-1].iterations
    nanoseconds = 1e9 * timing.seconds / matrix.nnz / sweeps
    note = f"rank {fit.rank}, {sweeps} sweeps, runs: {timing.repeats}"
    trial.figure(work, "seconds", timing.seconds, note=note)
    trial.figure(work, "proven gap", fit.gap, at_most=1e-4, note=fit.status)
    trial.figure(work, "nanoseconds for each observation and sweep", nanoseconds)
    trial.figure(work, "bytes for each observation", extra / matrix.nnz, at_most=40)
    return float(nanoseconds)


def run(trial: Trial) -> None:
    bm.complete(skewed(60, 30, 3000).matrix(), lam=3)  # so that no import is counted as a solve's memory
    costs = [_measure(trial, *size) for size in trial.size(_SIZES, tiny=[(60, 30, 3000), (90, 40, 6000)])]
    trial.figure("All sizes", "most nanoseconds over least", max(costs) / min(costs), at_most=2)
