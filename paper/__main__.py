"""Recompute the paper's results, and write them as one self-contained HTML page."""

import argparse
import warnings
from pathlib import Path

import bmfast as bm

from . import claim, corollaries, optimisers, recovery, saddles
from .page import render


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m paper", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/paper.html"), help="default: %(default)s")
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="also save each picture there")
    parser.add_argument("--trials", type=int, default=50, help="for each success rate (default: %(default)s)")
    arguments = parser.parse_args(argv)
    if arguments.trials < 1:
        parser.error("--trials must be at least 1")
    for folder in filter(None, [arguments.output.parent, arguments.pictures]):
        folder.mkdir(parents=True, exist_ok=True)

    # Runs at a fixed rank are meant to get stuck.
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        sections = [
            claim.critical_points(),
            claim.landscapes(),
            saddles.direction(),
            saddles.curvatures(arguments.trials),
            corollaries.success_rates(arguments.trials),
            optimisers.leaving_a_saddle(),
            optimisers.raising_the_rank(),
            recovery.phase_diagram(arguments.trials),
        ]
    arguments.output.write_text(render(sections), encoding="utf-8")
    for section in sections if arguments.pictures else []:
        (arguments.pictures / f"{section.name}.png").write_bytes(section.picture)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
