"""Write the benchmarks page, and its plots, from the stored results."""

import json
import re
from pathlib import Path
from typing import Any

from ._tables import Record, met, of_kind, tables

_METHOD = """\
# Benchmarks

`make bench` measures everything here and writes this page; [bench/README.md](../bench/README.md) says how
to rerun one case.

Each case runs in a fresh process, on one thread and on all, and a peer gets the same threads, the same
precision and the best settings that we found for it. bmfast's time is the whole public call, with
conversion, the search for the rank and the certificate, unless a case says otherwise. A time is the median
of the number of runs in brackets; slow runs are repeated less. "More than" marks a run that was stopped
before it reached the goal. On a shared virtual machine, times of the same work can differ by half."""


def _plot(title: str, curves: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    counts = sorted({curve["threads"] for curve in curves})
    labels = list(dict.fromkeys(curve["label"] for curve in curves))
    figure = Figure(figsize=(1 + 4.2 * len(counts), 3.6), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for curve in curves:
        points = [(t, error) for t, error in curve["points"] if error > 0 or not curve["log"]]
        panels[counts.index(curve["threads"])].plot(
            *zip(*points, strict=True), ".-", label=curve["label"], color=f"C{labels.index(curve['label'])}"
        )
    for panel, threads in zip(panels, counts, strict=True):
        panel.set(xscale="log", yscale="log" if curves[0]["log"] else "linear", xlabel="seconds")
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}", fontsize="medium")
        panel.grid(alpha=0.3)
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    panels[0].set_ylabel(curves[0]["measure"])
    panels[0].legend(fontsize="small")
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def _section(name: str, result: dict[str, Any], plots: Path) -> list[str]:
    paragraphs = [f"## {result['title']}", result["method"], *tables(result["records"])]
    curves = of_kind(result["records"], "curve")
    for title in dict.fromkeys(curve["plot"] for curve in curves):
        path = plots / f"{name}-{re.sub('[^a-z0-9]+', '-', title.lower()).strip('-')}.png"
        _plot(title, [curve for curve in curves if curve["plot"] == title], path)
        paragraphs.append(f"![{title}: error against time]({plots.name}/{path.name})")
    return paragraphs


def _setting(results: list[dict[str, Any]]) -> str:
    machines = sorted({result["hardware"] for result in results})
    dates = sorted({result["date"] for result in results})
    versions = dict.fromkeys(" ".join(item) for result in results for item in result["versions"].items())
    return f"Measured on {'; '.join(machines)} ({', '.join(dates)}), with {', '.join(versions)}."


def _overview(results: list[dict[str, Any]]) -> str:
    lines = ["| Case | Targets met |", "| --- | --- |"]
    for result in results:
        verdicts = [verdict for verdict in map(met, result["records"]) if verdict is not None]
        anchor = re.sub(r"[^\w\- ]", "", result["title"].lower()).replace(" ", "-")
        count = f"{sum(verdicts)} of {len(verdicts)}" if verdicts else "none measured"
        lines.append(f"| [{result['title']}](#{anchor}) | {count} |")
    return "\n".join(lines)


def write_page(stored: list[Path], page: Path) -> None:
    results = {path.stem: json.loads(path.read_text()) for path in stored}
    names = sorted(results, key=lambda name: (results[name]["order"], name))
    ordered = [results[name] for name in names]
    plots = page.with_suffix("")
    plots.mkdir(exist_ok=True)
    for old in plots.glob("*.png"):
        old.unlink()
    paragraphs = [_METHOD, _setting(ordered), _overview(ordered)]
    for name in names:
        paragraphs += _section(name, results[name], plots)
    page.write_text("\n\n".join(filter(None, paragraphs)) + "\n")
