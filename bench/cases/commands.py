"""The command, from file to file

`bmfast complete FILE --lam X -o OUT`, against a script that reads the file with `pandas.read_csv`, calls
`bm.complete` and writes `filled()`. Each is a new process, and its whole life is timed. lam is given, so that
a search for it does not hide the cost of the files. The wide table is written back as CSV. The ratings have
a timestamp that neither uses, and their 40 million filled cells go to a .npy file.

The target is that the command takes at most 1.5 times as long, and holds only if both write the same numbers.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..harness import Trial

THREADS = ("one",)
JOB = "The command"
ORDER = 85

_WIDE = """
import sys, pandas as pd, bmfast as bm
table = pd.read_csv(sys.argv[1], index_col=0)
bm.complete(table, lam=float(sys.argv[3])).filled().to_csv(sys.argv[2])
"""
_LONG = """
import sys, numpy as np, pandas as pd, bmfast as bm
names = ["userId", "movieId", "rating"]
fit = bm.complete(pd.read_csv(sys.argv[1], usecols=names), columns=names, lam=float(sys.argv[3]))
np.save(sys.argv[2], fit.filled())
"""


def run(trial: Trial) -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.csv")
        width = trial.size(20_000, tiny=50)
        _write_wide(file, width, rng)
        _compare(trial, f"A 10 x {width:,} CSV", file, ".csv", _WIDE, lam=20.0)
        if not trial.tiny:  # each process takes a second to start
            count = _write_ratings(file, 40_000, 1000, rng)
            _compare(trial, f"{count / 1e6:.0f} million ratings", file, ".npy", _LONG, lam=100.0)


def _compare(trial: Trial, work: str, file: Path, suffix: str, script: str, lam: float) -> None:
    outputs = [file.with_name(name + suffix) for name in ("command", "script")]
    command = ["-m", "bmfast", "complete", file, "--lam", str(lam), "-o", outputs[0]]
    ours = trial.time(lambda: _python(*command), repeats=3, budget=19)
    theirs = trial.time(lambda: _python("-c", script, file, outputs[1], str(lam)), repeats=3, budget=19)
    first, second = (
        np.load(path) if suffix == ".npy" else pd.read_csv(path, index_col=0) for path in outputs
    )
    same = np.allclose(first, second, atol=0.01)
    trial.compare(work, ours, "pandas and the API", theirs, target=1 / 1.5, holds=same)


def _python(*words: Any) -> None:
    subprocess.run([sys.executable, *words], check=True, capture_output=True)


def _write_wide(file: Path, width: int, rng: np.random.Generator) -> None:
    X = rng.normal(size=(10, 2)) @ rng.normal(size=(2, width)) + 0.1 * rng.normal(size=(10, width))
    X[rng.random(X.shape) < 0.2] = np.nan
    pd.DataFrame(X.round(4), [f"sample {i}" for i in range(10)]).add_prefix("gene ").to_csv(file)


def _write_ratings(file: Path, users: int, films: int, rng: np.random.Generator) -> int:
    """Whole stars for a quarter of the films, each line with a time."""
    tastes, traits = rng.normal(size=(users, 5)), rng.normal(size=(films, 5))
    cells = np.array([[f"{film},{stars}.0" for stars in range(1, 6)] for film in range(films)], dtype=object)
    count = 0
    with file.open("w") as lines:
        lines.write("userId,movieId,rating,timestamp\n")
        for user, taste in enumerate(tastes):
            seen = np.flatnonzero(rng.random(films) < 0.25)
            stars = 2.5 + 0.4 * traits[seen] @ taste + 0.5 * rng.normal(size=len(seen))
            start, end = f"{user},", f",{1_400_000_000 + user}\n"
            lines.write(
                start + (end + start).join(cells[seen, np.clip(stars.round(), 0, 4).astype(int)]) + end
            )
            count += len(seen)
    return count
