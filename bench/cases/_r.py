"""Run the R peers, on the scripts beside this file."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ..harness import Missing, Trial, rscript
from ._ratings import Ratings


def run_r(trial: Trial, package: str, sets: list[Ratings], *settings: float) -> np.ndarray:
    """The table of numbers that the package's script prints, given these ratings and settings."""
    version = subprocess.run(
        [rscript(), "-e", f"cat(format(packageVersion('{package}')))"], capture_output=True, text=True
    )
    if version.returncode != 0:
        raise Missing(f"the R package {package} is not installed")
    trial.versions[package] = version.stdout
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        for number, ratings in enumerate(sets, 1):
            with open(Path(folder) / str(number), "wb") as file:
                for array in ([len(ratings), *ratings.shape], ratings.rows, ratings.cols):
                    np.asarray(array, np.int32).tofile(file)
                ratings.values.astype(float).tofile(file)
        command = [rscript(), str(here / f"_{package}.R"), str(here / "_ratings.R"), *map(str, settings)]
        printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return np.loadtxt(printed.splitlines(), ndmin=2)
