"""Run benchmarks, store their results, and write docs/benchmarks.md from all the stored results."""

import argparse
import json
import sys
import time

from .harness._cases import ROOT, case_names, load_case
from .harness._page import write_page
from .harness._peers import install
from .harness._run import run_case
from .harness._tables import tables

RESULTS = ROOT / "bench" / "results"


def _measure(name: str, tiny: bool) -> bool:
    start = time.perf_counter()
    result = run_case(load_case(name), tiny)
    print(f"\n## {name} ({time.perf_counter() - start:.0f} s)\n", flush=True)
    if result is None:
        return False
    print(*tables(result["records"]), sep="\n\n", flush=True)
    if not tiny:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(result) + "\n")
    return True


def main() -> None:
    known = case_names()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(known)}; all by default")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--tiny", action="store_true", help="run once at a tiny size, and write nothing")
    mode.add_argument("--install", action="store_true", help="only install the peers")
    mode.add_argument("--render", action="store_true", help="only write the page")
    options = parser.parse_args()
    if unknown := sorted(set(options.cases) - set(known)):
        parser.error(f"no case is called {', '.join(unknown)}. The cases are {', '.join(known)}.")
    names = options.cases or known
    if options.install:
        return install([load_case(name) for name in names])
    failed = [] if options.render else [name for name in names if not _measure(name, options.tiny)]
    stored = [path for path in RESULTS.glob("*.json") if path.stem in known]
    if stored and not options.tiny:
        write_page(stored, ROOT / "docs" / "benchmarks.md")
    if failed:
        sys.exit(f"These cases failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
