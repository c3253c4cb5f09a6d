"""Save each case with the installed bmfast, and beside it the answers that it gave before it was saved.

    python -m frozen.freeze FOLDER [CASE...]      (from tests/)

Do this once for each new format or result type. A file that is already there is never replaced: it stands for
the files that users have.
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import bmfast as bm

from .answers import answer, plain
from .cases import CASES, CHECKPOINTS, MATRIX

SHARED = "completion_on_two_processes"


def write(path, answers):
    entries = (f"{json.dumps(question)}: {json.dumps(each)}" for question, each in answers.items())
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n")


def freeze_result(folder, name, fit):
    case = CASES[name]
    answers = {question: answer(question, fit, case.names) for question in case.tolerances}
    fit.save(folder / f"{name}.bmfast")
    write(folder / f"{name}.json", answers)


def freeze_shared(folder):
    from mpi4py.MPI import COMM_WORLD as comm

    if comm.size == 1:
        command = [shutil.which("mpiexec"), "-n", "2", sys.executable, "-m", __spec__.name, folder, SHARED]
        subprocess.run(command, check=True)
        return
    fit = bm.complete(np.where(np.arange(6) % 2 == comm.rank, MATRIX, np.nan), comm=comm)
    if comm.rank == 0:
        freeze_result(folder, SHARED, fit)


def freeze_checkpoint(folder, name):
    data, options, stop = CHECKPOINTS[name]
    path, copy, rounds = folder / f"{name}.checkpoint", folder / "copy", []

    def has_got_there(latest):
        rounds.append(latest)
        return {
            "third round": len(rounds) == 3,
            "fifth lam": len({each.lam for each in rounds}) == 5,
            "never": False,
        }[stop]

    stopped = bm.complete(data, checkpoint=path, callback=has_got_there, **options)
    resumed = bm.complete(data, checkpoint=shutil.copy(path, copy), **options)
    copy.unlink()
    answers = {
        "objective when stopped": stopped.objective,
        "objective": resumed.objective,
        "lam": resumed.lam,
    }
    if stopped.path is not None:
        answers["finished steps"] = sorted(steps_of(stopped) & steps_of(resumed), reverse=True)
        answers["interval"] = resumed.interval(0, 0)
    write(folder / f"{name}.json", plain(answers))


def steps_of(fit):
    return set(zip(fit.path.lam.tolist(), fit.path.rank.tolist(), fit.path.error.tolist(), strict=True))


def main(folder, *names):
    warnings.simplefilter("ignore", UserWarning)
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    for name in names or [*CASES, *CHECKPOINTS]:
        if (folder / f"{name}.json").exists():
            continue
        if name == SHARED:
            freeze_shared(folder)
        elif name in CHECKPOINTS:
            freeze_checkpoint(folder, name)
        else:
            freeze_result(folder, name, CASES[name].fit())


if __name__ == "__main__":
    main(*sys.argv[1:])
