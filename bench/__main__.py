"""Run benchmarks, store their results, and write the manual's page and the full tables from them all."""

import argparse
import json
import sys
import time
from dataclasses import replace

from .harness._cases import ROOT, case_names, load_case
from .harness._manual import write_manual
from .harness._page import write_page
from .harness._peers import install
from .harness._run import run_case
from .harness._tables import tables

RESULTS = ROOT / "bench" / "results"


def _measure(name: str, tiny: bool, one_thread: bool) -> bool:
    start = time.perf_counter()
    case = load_case(name)
    result = run_case(replace(case, threads=("one",)) if one_thread else case, tiny)
    print(f"\n## {name} ({time.perf_counter() - start:.0f} s)\n", flush=True)
    if result is None:
        return False
    print(*tables(result["records"]), sep="\n\n", flush=True)
    if not tiny:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(result) + "\n")
    return True


def _write_pages(names: list[str]) -> None:
    results = {}
    for case in sorted(map(load_case, names), key=lambda case: (case.order, case.name)):
        if (path := RESULTS / f"{case.name}.json").exists():
            results[case.name] = json.loads(path.read_text()) | {"title": case.title, "job": case.job}
    if results:
        write_page(results, ROOT / "build" / "benchmarks.md")
        write_manual(results, ROOT / "docs" / "benchmarks.md")


def main() -> None:
    known = case_names()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--one-thread", action="store_true", help="skip the runs on more threads")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tiny", action="store_true", help="run once at a tiny size, and write nothing")
    mode.add_argument("--install", action="store_true", help="only install the peers")
    mode.add_argument("--render", action="store_true", help="only write the pages")
    options = parser.parse_args()
    if unknown := sorted(set(options.cases) - set(known)):
        parser.error(f"no case is called {', '.join(unknown)}. The cases are {', '.join(known)}.")
    names = options.cases or known
    if options.install:
        return install([load_case(name) for name in names])
    failed = (
        []
        if options.render
        else [name for name in names if not _measure(name, options.tiny, options.one_thread)]
    )
    if not options.tiny:
        _write_pages(known)
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
