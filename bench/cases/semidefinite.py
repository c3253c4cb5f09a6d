"""SDPLIB, beside CSDP and SDPA

Every file is solved with no options but a limit of 20 seconds, and must be certified. The error is that of
the objective, relative to the published optimum. The published values for maxG51 and maxG55 are too low,
since feasible points exceed them; those points' values, 4006.2555 and 12869.8667, are used instead. infp1
and infd1 have no solution, and must be found to have none.

The peers are Debian's interior-point solvers (`apt install coinor-csdp sdpa libopenblas0-pthread`), with
their tolerances at our 1e-4. Each is stopped after 4 seconds, and neither is run on more than 2,000 rows. The
faster of the two counts, whatever its answer. Times include reading the file, except ours for gpp and qpG.
Those are to be five times as fast as the peer. The others may take three times its time, or 50 ms.

The theta number of the hypercube with 65,536 vertices has a `LowRank` cost. The memory given for it is the
peak of the whole process.
"""

import csv
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import bmfast as bm
from bmfast._io._sdpa import read_sdpa

from ..harness import Missing, Timing, Trial

ORDER = 61
JOB = "Semidefinite programs"
THREADS = ("one",)
_SECONDS, _PEER_SECONDS, _MOST_PEER_ROWS, _NEGLIGIBLE_SECONDS = 20, 4, 2000, 0.05
_TIMES = 3  # the faster peer's time, which ours may take
_CORRECTED = {"maxG51": 4006.2555, "maxG55": 12869.8667}
_PARAMETERS = {
    "param.csdp": "axtol=1e-4\natytol=1e-4\nobjtol=1e-4\n",
    # SDPA's defaults, but for its two tolerances and the printing of the answer.
    "param.sdpa": "100\n1e-4\n1e2\n2\n-1e5\n1e5\n0.1\n0.2\n0.9\n1e-4\nNOPRINT\nNOPRINT\nNOPRINT\n%+10.16e\n",
}
_TINY = "1\n1\n2\n3\n0 1 1 2 1\n1 1 1 1 1\n1 1 2 2 1\n"


def _run_peer(command: list[str], folder: Path) -> Timing:
    start = time.perf_counter()
    try:
        subprocess.run(command, cwd=folder, capture_output=True, timeout=_PEER_SECONDS)
    except subprocess.TimeoutExpired:
        return Timing(_PEER_SECONDS, more_than=True)
    return Timing(time.perf_counter() - start)


def _faster_peer(trial: Trial, path: Path, folder: Path) -> tuple[str, Timing]:
    commands = {
        "CSDP": ["csdp", str(path)],
        "SDPA": ["sdpa", "-ds", str(path), "-o", "out", "-p", "param.sdpa", "-numThreads", "1"],
    }
    times = {
        name: trial.repeat(partial(_run_peer, command, folder), repeats=3, budget=0.5)
        for name, command in commands.items()
    }
    return min(times.items(), key=lambda each: each[1].seconds)


def _solve(trial: Trial, name: str, path: Path, optimum: str) -> tuple[Timing, bool]:
    """Our time, and whether the answer is right."""
    timing = trial.time(partial(bm.sdp, path, max_time=_SECONDS), repeats=3, budget=1)
    fit = timing.value
    note = f"{fit.status}, {fit.method}, gap {fit.gap:.1e}, rank {fit.rank}, {timing.seconds:.2g} s"
    if not optimum:
        trial.figure(name, "found to have no solution", fit.status == "diverged", at_least=1, note=note)
        return timing, fit.status == "diverged"
    error = abs(fit.objective / _CORRECTED.get(name, float(optimum)) - 1)
    limit = 1e-3 if name.startswith("qap") else 2e-4  # those optima are published to three digits
    trial.figure(name, "error", error, at_most=limit, holds=fit.certified, note=note)
    return timing, fit.certified and error <= limit


def _sdplib(trial: Trial, folder: Path) -> None:
    if trial.tiny:
        (folder / "tiny.dat-s").write_text(_TINY)
    table = (
        "problem,n,optimal_value\ntiny,2,3"
        if trial.tiny
        else trial.data("sdplib/optimal_values.csv").read_text()
    )
    has_peers, solved, slowdowns = shutil.which("csdp") and shutil.which("sdpa"), [], {}
    for row in csv.DictReader(table.splitlines()):
        name, optimum = row["problem"], row["optimal_value"]
        path = folder / "tiny.dat-s" if trial.tiny else trial.data(f"sdplib/{name}.dat-s").resolve()
        ours, is_right = _solve(trial, name, path, optimum)
        solved += [is_right] if optimum else []
        if not has_peers or int(row["n"]) > _MOST_PEER_ROWS:
            continue
        peer, theirs = _faster_peer(trial, path, folder)
        slowdowns[name] = ours.seconds / theirs.seconds, ours.seconds
        target = theirs.seconds / max(_TIMES * theirs.seconds, _NEGLIGIBLE_SECONDS)
        if name.startswith(("gpp", "qpG")):
            *program, blocks = read_sdpa(path)
            ours, target = trial.time(partial(bm.sdp, *program, blocks=blocks), repeats=3, budget=1), 5
        trial.compare(name, ours, peer, theirs, target=target, holds=is_right)
    measure = f"files certified, of {len(solved)}"
    trial.figure("SDPLIB", measure, sum(solved), at_least=trial.size(31, tiny=1), headline=True)
    if not has_peers:
        raise Missing("csdp and sdpa are not both installed (Debian: coinor-csdp sdpa libopenblas0-pthread)")
    ratios = {name: ratio for name, (ratio, seconds) in slowdowns.items() if seconds > _NEGLIGIBLE_SECONDS}
    worst, measure = (
        max(ratios, key=ratios.__getitem__, default=""),
        "our time over the faster of CSDP and SDPA",
    )
    trial.figure(
        "SDPLIB",
        f"{measure}: median",
        statistics.median(each[0] for each in slowdowns.values()),
        headline=True,
    )
    trial.figure(
        "SDPLIB",
        f"{measure}: worst beyond 50 ms",
        ratios.get(worst, 0),
        at_most=_TIMES,
        note=worst,
        headline=True,
    )


def _hypercube_theta(dimension: int) -> bm.SDPSolution:
    n = 2**dimension
    vertex, bit = np.nonzero(np.arange(n)[:, None] & 1 << np.arange(dimension) == 0)
    rows = np.append(np.zeros(n, int), 1 + np.arange(len(vertex)))
    cells = np.append(np.arange(n) * (n + 1), vertex * (n + 1) + (1 << bit))
    constraints = sp.coo_array((np.ones(len(rows)), (rows, cells)), shape=(len(vertex) + 1, n * n))
    return bm.sdp(-bm.LowRank(np.ones(n)), constraints, np.eye(1, len(vertex) + 1)[0])


def run(trial: Trial) -> None:
    with (
        trial.part("SDPLIB"),
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning),
    ):
        for name, text in _PARAMETERS.items():
            Path(folder, name).write_text(text)
        _sdplib(trial, Path(folder))
    dimension = trial.size(16, tiny=4)
    output = subprocess.check_output([sys.executable, "-m", __name__, str(dimension)], text=True)
    certified, theta, seconds, peak = map(float, output.split())
    holds, work = (
        bool(certified) and abs(theta / 2 ** (dimension - 1) - 1) <= 2e-4,
        "Theta of 65,536 vertices",
    )
    trial.figure(
        work, "peak memory, GB", peak / 1e9, at_most=1, holds=holds, note=f"{seconds:.2g} s", headline=True
    )


if __name__ == "__main__":
    import resource

    fit, unit = _hypercube_theta(int(sys.argv[1])), 1 if sys.platform == "darwin" else 1024
    print(
        int(fit.certified),
        -fit.objective,
        fit.seconds,
        unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
