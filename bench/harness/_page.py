"""Write the full tables, and their plots, from the stored results."""

import re
from pathlib import Path
from typing import Any

from ._tables import Record, met, number, of_kind, ratio, tables, won

_METHOD = """\
# Benchmarks

`make bench` measures everything here and writes this page; [bench/README.md](../bench/README.md) says how
to rerun one case.

Each case runs in a fresh process, on one thread and on all, unless it shows only one count. A peer gets the
same threads and the best settings that we found for it. bmfast's time is the whole public call, with
conversion, the search for the rank and the certificate, unless a case says otherwise. A time is the median
of the number of runs in brackets; slow runs are repeated less. "More than" marks a run that was stopped
before it reached the goal. On several threads, each set of runs begins with a pause, in which the other
side's idle threads stop spinning. On a shared virtual machine, times of the same work can differ by half.

Precisions are not always equal. In completion, both PCAs and max-cut, bmfast's sweeps run in float32 for as
long as that is accurate enough, which at the default tolerance is usually to the end. Its other solvers, and
every objective and certificate, use float64. A peer uses float64 unless its case says otherwise.

The summary counts every comparison, whether or not it has a target. One is won only if bmfast is faster and
its result is as good as the case asks; all others are lost. In some cases the comparison is with another of
bmfast's own settings. A run that fails counts as a missed target."""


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


def _section(name: str, result: dict[str, Any], common: dict[str, str], plots: Path) -> list[str]:
    own = {library: version for library, version in result["versions"].items() if library not in common}
    setting = f"Measured on {result['date']}, on {result['hardware']}{_with(own)}."
    paragraphs = [f"## {result['title']}", result["method"], setting, *tables(result["records"])]
    curves = of_kind(result["records"], "curve")
    for title in dict.fromkeys(curve["plot"] for curve in curves):
        path = plots / f"{name}-{re.sub('[^a-z0-9]+', '-', title.lower()).strip('-')}.png"
        _plot(title, [curve for curve in curves if curve["plot"] == title], path)
        paragraphs.append(f"![{title}: error against time]({plots.name}/{path.name})")
    return paragraphs


def _with(versions: dict[str, str]) -> str:
    return ", with " + ", ".join(" ".join(item) for item in versions.items()) if versions else ""


def _overview(results: list[dict[str, Any]]) -> str:
    lines = ["| Case | Won | Lost | Times as fast | Targets met | Parts not measured |", "| --- " * 6 + "|"]
    for result in results:
        records = result["records"]
        comparisons = of_kind(records, "comparison")
        wins = [won(record) for record in comparisons]
        ratios = sorted(ratio(record) for record in comparisons if not record["ours"]["more_than"])
        verdicts = [verdict for verdict in map(met, records) if verdict is not None]
        anchor = re.sub(r"[^\w\- ]", "", result["title"].lower()).replace(" ", "-")
        cells = [
            f"[{result['title']}](#{anchor})",
            *((wins.count(True), wins.count(False)) if wins else ("", "")),
            " to ".join(dict.fromkeys(map(number, ratios[:1] + ratios[-1:]))),
            f"{sum(verdicts)} of {len(verdicts)}" if verdicts else "",
            len({record["work"] for record in of_kind(records, "missing")}) or "",
        ]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def write_page(results: dict[str, dict[str, Any]], page: Path) -> None:
    ordered = list(results.values())
    plots = page.with_suffix("")
    plots.mkdir(parents=True, exist_ok=True)
    for old in plots.glob("*.png"):
        old.unlink()
    common = {
        library: version
        for library, version in ordered[0]["versions"].items()
        if all(result["versions"].get(library) == version for result in ordered)
    }
    setting = f"Each case was measured on the date and the machine that it names{_with(common)}."
    paragraphs = [_METHOD, _overview(ordered), setting]
    for name, result in results.items():
        paragraphs += _section(name, result, common, plots)
    page.write_text("\n\n".join(filter(None, paragraphs)) + "\n")
