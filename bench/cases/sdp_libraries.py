"""Gset

Every graph is solved with the default settings and a limit of 20 seconds. Times leave out reading the file.
It must be certified at 1e-4, with a cut of 96% of the best known, or 90% with negative weights.
"""

import csv
from functools import partial

import bmfast as bm
from bmfast._io._graph import read_graph

from ..harness import Trial

ORDER = 61
THREADS = ("one",)
_SECONDS = 20


def _rows(trial: Trial, path: str) -> list[dict[str, str]]:
    rows = list(csv.DictReader(trial.data(path).read_text().splitlines()))
    return trial.size(rows, tiny=rows[:1])


def _outcome(fit: bm.Solution, seconds: float) -> str:
    verdict = "certified" if fit.certified else f"not certified ({fit.status.replace('_', ' ')})"
    return f"{verdict}, gap {fit.gap:.1e}, rank {fit.rank}, {seconds:.2g} s"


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
    with trial.part("Gset"):
        _gset(trial)
