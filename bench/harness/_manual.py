"""Write the manual's short page: one table for each job, against its best peer."""

from pathlib import Path
from typing import Any

import numpy as np

from ._tables import Record, duration, figure_value, markdown, of_kind, ratio, speed, won

_MOST_ROWS = 3  # of one case
_METHOD = """\
# Benchmarks

Each row sets bmfast against the fastest peer for that work, at the best settings that we found for the
peer, in the same run and on one thread. bmfast's time is the whole public call, with its search for the
rank and its proof. A time is the median of the number of runs in brackets. "More than" marks a run that
was stopped first. A comparison is won only if bmfast is faster and its result is as good as the case
asks. Where a case has more than {most} comparisons, its rows are spaced evenly from the best to the
worst, and the count below the table covers them all.

In completion, both PCAs and max-cut, bmfast's sweeps run in float32 while that is accurate enough. Its
objectives and proofs use float64, as the peers do unless a row says otherwise.

{machines} On a shared virtual machine, times of the same work can differ by half.

Each linked case states its own method. `make bench` measures everything again, and writes the full
tables, with the other peers, more threads and the plots, to `build/benchmarks.md`.
[bench/README.md](../bench/README.md) says how to run one case."""


def _against_best_peers(records: list[Record]) -> list[Record]:
    """The worst comparison of each work, from the best of them to the worst."""
    comparisons = [each for each in of_kind(records, "comparison") if each["threads"] == 1]
    ordered = sorted(comparisons, key=lambda each: (won(each), ratio(each)), reverse=True)
    worst = {each["work"]: each for each in ordered}
    return [each for each in ordered if worst[each["work"]] is each]


def _spread(records: list[Record]) -> list[Record]:
    places = np.linspace(0, len(records) - 1, min(len(records), _MOST_ROWS))
    return [records[round(place)] for place in places]


def _row(record: Record) -> dict[str, str]:
    row = dict.fromkeys(["Work", "bmfast", "Against", "Times as fast", "Note"], "")
    row |= {"Work": record["work"], "Note": record["note"]}
    if record["kind"] == "figure":
        return row | {"bmfast": f"{record['measure']}: {figure_value(record)}"}
    against = f"{record['peer']}, {duration(record['theirs'])}"
    return row | {"bmfast": duration(record["ours"]), "Against": against, "Times as fast": speed(record)}


def _section(job: str, results: dict[str, dict[str, Any]]) -> list[str]:
    rows, counts = [], []
    for name, result in results.items():
        comparisons = _against_best_peers(result["records"])
        figures = [each for each in of_kind(result["records"], "figure") if each.get("headline")]
        rows += [_row(each) for each in _spread(comparisons) + figures]
        tally = f" wins {sum(map(won, comparisons))} of {len(comparisons)}" if comparisons else ""
        counts.append(f"[{result['title']}](../bench/cases/{name}.py){tally}.")
    return [f"## {job}", markdown(rows), " ".join(counts)] if rows else []


def write_manual(results: dict[str, dict[str, Any]], page: Path) -> None:
    """`results` are in the order of the page. A case that names no job is left out."""
    shown = {name: result for name, result in results.items() if result.get("job")}
    settings = dict.fromkeys(f"{each['date']}, on {each['hardware']}" for each in shown.values())
    versions = {name: version for each in shown.values() for name, version in each["versions"].items()}
    libraries = ", ".join(" ".join(item) for item in versions.items())
    paragraphs = [
        _METHOD.format(
            most=_MOST_ROWS, machines=f"Measured on {'; and on '.join(settings)}, with {libraries}."
        )
    ]
    for job in dict.fromkeys(each["job"] for each in shown.values()):
        paragraphs += _section(job, {name: each for name, each in shown.items() if each["job"] == job})
    page.write_text("\n\n".join(paragraphs) + "\n")
