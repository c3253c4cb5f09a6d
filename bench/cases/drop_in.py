"""The fancyimpute drop-in

Each package runs `SoftImpute().fit_transform(X)` with its defaults. X is a matrix of rank 10 plus noise of
0.1, with a fifth of its cells observed. fancyimpute runs in its own environment with scikit-learn 1.7, the
last version that it works with.

Both answers are scored in the same way: the singular values of the filled matrix are soft-thresholded once,
and the objective is computed at the result. The comparison is won only if bmfast's objective is no higher.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bmfast.compat.fancyimpute import SoftImpute

from ..harness import Timing, Trial, isolated_python

ISOLATED = {"fancyimpute": ["fancyimpute==0.7.0", "scikit-learn==1.7.*"]}

_PEER = """
import sys, time, warnings
import numpy as np
from fancyimpute import SoftImpute, __version__
warnings.simplefilter("ignore")
X = np.load(sys.argv[1])
start = time.perf_counter()
filled = SoftImpute(verbose=False).fit_transform(X)
print(time.perf_counter() - start, __version__)
np.save(sys.argv[1], filled)
"""


def run(trial: Trial) -> None:
    n, m = trial.size((2000, 1000), tiny=(120, 100))
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n, 10)) @ rng.normal(size=(10, m))
    X = np.where(rng.random((n, m)) < 0.2, truth + 0.1 * rng.normal(size=(n, m)), np.nan)
    work = f"SoftImpute, {n:,} x {m:,}"
    imputer = SoftImpute(verbose=False)
    ours = trial.time(lambda: imputer.fit_transform(X))
    with trial.part(f"{work}, against fancyimpute"):
        theirs = _fancyimpute(trial, X)
        objectives = [_objective(X, each.value, imputer.solution_.lam) for each in (ours, theirs)]
        errors = [np.sqrt(np.mean((each.value - truth)[np.isnan(X)] ** 2)) for each in (ours, theirs)]
        trial.compare(
            work,
            ours,
            "fancyimpute",
            theirs,
            target=100,
            holds=imputer.solution_.certified and objectives[0] <= objectives[1],
            note="objective {:,.1f} against {:,.1f}; RMSE in the gaps {:.3f} against {:.3f}".format(
                *objectives, *errors
            ),
        )


def _fancyimpute(trial: Trial, X: np.ndarray) -> Timing:
    python = isolated_python("fancyimpute")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "X.npy")
        np.save(file, X)
        seconds, version = subprocess.check_output([python, "-c", _PEER, file], text=True).split()
        trial.versions["fancyimpute"] = version
        return Timing(float(seconds), value=np.load(file))


def _objective(X: np.ndarray, filled: np.ndarray, lam: float) -> float:
    U, values, Vt = np.linalg.svd(filled, full_matrices=False)
    values = np.maximum(values - lam, 0)
    return float(np.nansum((U * values @ Vt - X) ** 2) / 2 + lam * values.sum())
