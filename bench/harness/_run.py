"""Run a case in fresh processes, one for each thread count, and gather what they record."""

import datetime
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import _machine
from ._cases import ROOT, Case, load_case
from ._trial import Trial


def _environment(threads: int) -> dict[str, str]:
    # These two would hold OpenBLAS, and so the peers, to kernels slower than the CPU's best.
    kept = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    return kept | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))


def run_case(case: Case, tiny: bool) -> dict[str, Any] | None:
    """The case's result, or None if it failed."""
    counts = sorted({1 if choice == "one" else _machine.cores() for choice in case.threads})
    result: dict[str, Any] = {"method": case.method}
    result |= {
        "date": str(datetime.date.today()),
        "hardware": _machine.hardware(),
        "versions": {},
        "records": [],
    }
    for threads in counts[-1:] if tiny else counts:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "trial.json"
            command = [sys.executable, "-m", __name__, case.name, str(threads), str(int(tiny)), str(out)]
            if subprocess.run(command, cwd=ROOT, env=_environment(threads)).returncode != 0:
                return None
            trial = json.loads(out.read_text())
        result["versions"] |= trial["versions"]
        result["records"] += trial["records"]
    return result


def _run_trial(name: str, threads: str, tiny: str, out: str) -> None:
    case = load_case(name)
    trial = Trial(tiny=tiny == "1", threads=int(threads), versions=_machine.versions())
    with trial.part(case.title):
        case.run(trial)
    Path(out).write_text(json.dumps({"versions": trial.versions, "records": trial.records}))


if __name__ == "__main__":
    _run_trial(*sys.argv[1:])
