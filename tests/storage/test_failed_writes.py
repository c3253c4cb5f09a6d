"""Every kind of output survives a disk that fills up at any byte, and a signal that ends the process."""

import contextlib
import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bmfast as bm
from bmfast import _figures
from bmfast._cli import main
from bmfast._io import write_matrix, write_table

resource = pytest.importorskip("resource")

VALUES = np.random.default_rng(0).normal(size=(150, 10))
TABLES = ["csv", "csv.gz", "parquet", "xlsx"]
MATRICES = ["npy", "npy.gz", "npz", "mtx", "mtx.gz"]
FIGURES = ["png", "svg", "pdf", "jpg", "eps"]


@contextlib.contextmanager
def room_for(size):
    """No file may grow past this size. Python ignores the signal, so the write fails as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def writer_of(suffix):
    if suffix in TABLES:
        # A short table is smaller than the workbook around it, so both can be what fails.
        return lambda path: write_table(path, pd.DataFrame(VALUES[: 5 if suffix == "xlsx" else None]))
    if suffix in MATRICES:
        return lambda path: write_matrix(path, VALUES)
    if suffix in FIGURES:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(1, 1))
        figure.figimage(VALUES)
        return lambda path: _figures.save(figure, path)
    return bm.complete(VALUES, lam=10.0).save


# openpyxl complains as a half-written workbook is collected, which the command line hides.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", [*TABLES, *MATRICES, *FIGURES, "bmfast"])
def test_a_full_disk_keeps_the_earlier_file(tmp_path, suffix):
    path, write = tmp_path / f"out.{suffix}", writer_of(suffix)
    write(path)
    # A workbook holds the time, so its packed size varies a little.
    last = path.stat().st_size - (20 if suffix == "xlsx" else 1)
    path.write_bytes(b"earlier")
    for size in np.linspace(0, last, 12).astype(int):
        with pytest.raises(OSError, match=f"cannot write .*{path.name}: File too large"), room_for(size):
            write(path)
        assert path.read_bytes() == b"earlier"
        assert os.listdir(tmp_path) == [path.name]
    if suffix == "xlsx":
        gc.collect()


def test_a_full_disk_keeps_the_earlier_checkpoint(tmp_path):
    path = tmp_path / "progress"
    expected = bm.complete(VALUES, lam=10.0, checkpoint=path)
    earlier = path.read_bytes()
    with pytest.raises(OSError, match=r"cannot write .*progress: File too large"), room_for(2000):
        bm.complete(VALUES, lam=10.0, checkpoint=path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["progress"], earlier)
    assert bm.complete(VALUES, lam=10.0, checkpoint=path).objective == pytest.approx(expected.objective, 2e-4)


def test_a_command_says_which_of_its_outputs_were_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.where(VALUES > -1, np.nan, VALUES).repeat(3, axis=1))
    for name in ("model", "out.csv", "plot.png"):
        (tmp_path / name).write_bytes(b"earlier")
    with room_for(40_000):
        done = CliRunner().invoke(main, "complete in.npy --lam 50 --model model -o out.csv --plot plot.png")
    assert done.exit_code == 1
    assert "cannot write out.csv: File too large" in done.stderr
    assert "Wrote only model." in done.stderr
    assert bm.load("model").shape == (150, 30)
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "plot.png").read_bytes() == b"earlier"
    assert len(os.listdir()) == 4


PROGRAM = """
import runpy, signal, sys
number, path = int(sys.argv[2]), sys.argv[3]
signal.signal(number, getattr(signal, sys.argv[4]))
with runpy.run_path(sys.argv[1])["atomic_write"](path) as file:
    file.write(b"new")
    signal.raise_signal(number)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("handler", ["SIG_DFL", "SIG_IGN"])
def test_a_signal_leaves_no_part_file_and_acts_as_it_would_have(tmp_path, number, handler):
    path = tmp_path / "out"
    path.write_bytes(b"earlier")
    module = sys.modules["bmfast._storage._atomic"].__file__  # alone, it starts in a moment
    done = subprocess.run([sys.executable, "-c", PROGRAM, module, str(number.value), path, handler])
    expected = (-number, b"earlier") if handler == "SIG_DFL" else (0, b"new")
    assert (done.returncode, path.read_bytes()) == expected
    assert os.listdir(tmp_path) == ["out"]


def test_the_handlers_are_put_back(tmp_path):
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)
    write_matrix(tmp_path / "out.npy", VALUES)
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)) == before
