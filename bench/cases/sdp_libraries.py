"""SDPLIB and Gset

Every file is solved with the default settings and a limit of 20 seconds. Times leave out reading the file.

For SDPLIB, the error is that of the objective, relative to the published optimum. The published values for
maxG51 and maxG55 are too low, since feasible points exceed them; those points' values, 4006.2555 and
12869.8667, are used instead. A file meets its target only if the answer is certified and its error is within
the limit, so a right answer without a proof is a miss. infp1 and infd1 have no solution, and must not be
reported as solved.

A Gset graph must be certified at 1e-4, with a cut of 96% of the best known, or 90% with negative weights.
"""

import csv
import warnings
from functools import partial

import bmfast as bm
from bmfast._io._graph import read_graph
from bmfast._io._sdpa import read_sdpa

from ..harness import Trial

ORDER = 61
THREADS = ("one",)
_SECONDS = 20
_CORRECTED = {"maxG51": 4006.2555, "maxG55": 12869.8667}


def _rows(trial: Trial, path: str) -> list[dict[str, str]]:
    rows = list(csv.DictReader(trial.data(path).read_text().splitlines()))
    return trial.size(rows, tiny=rows[:1])


def _outcome(fit: bm.Solution, seconds: float) -> str:
    verdict = "certified" if fit.certified else f"not certified ({fit.status.replace('_', ' ')})"
    return f"{verdict}, gap {fit.gap:.1e}, rank {fit.rank}, {seconds:.2g} s"


def _sdplib(trial: Trial) -> None:
    for row in _rows(trial, "sdplib/optimal_values.csv"):
        name = row["problem"]
        cost, constraints, rhs, blocks = read_sdpa(trial.data(f"sdplib/{name}.dat-s"))
        timing = trial.time(
            partial(bm.sdp, cost, constraints, rhs, blocks=blocks, max_time=_SECONDS), repeats=3, budget=3
        )
        fit, note = timing.value, _outcome(timing.value, timing.seconds)
        if not row["optimal_value"]:
            trial.figure(
                name, "reported as solved", fit.status in ("certified", "stationary"), at_most=0, note=note
            )
            continue
        error = abs(-fit.objective / _CORRECTED.get(name, float(row["optimal_value"])) - 1)
        limit = 2e-4 if name.startswith(("mcp", "maxG", "theta", "gpp")) else 1e-3
        trial.figure(name, "error", error, at_most=limit, holds=fit.certified, note=note)


def _gset(trial: Trial) -> None:
    for row in _rows(trial, "gset/reference_values.csv"):
        adjacency = read_graph(trial.data(f"gset/{row['graph']}")).adjacency
        timing = trial.time(partial(bm.maxcut, adjacency, max_time=_SECONDS), repeats=3, budget=3)
        fit = timing.value
        trial.figure(
            row["graph"],
            "certified run's cut, % of the best known",
            100 * fit.certified * fit.cut_value / float(row["best_known_cut"]),
            at_least=90 if adjacency.min() < 0 else 96,
            note=f"cut {fit.cut_value:,.0f}, bound {fit.upper_bound:,.1f}; {_outcome(fit, timing.seconds)}",
        )


def run(trial: Trial) -> None:
    with trial.part("SDPLIB"), warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        _sdplib(trial)
    with trial.part("Gset"):
        _gset(trial)
