"""`complete` on several real processes. Run by mpiexec, this file is also the program that they execute."""

import json
import os
import shutil
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bmfast as bm

TOL = 1e-6


def table(shape, seed=0):
    """Shuffled lines of user, film, stars and trust."""
    rng = np.random.default_rng(seed)
    stars = 3 + rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) + 0.5 * rng.normal(size=shape)
    rows, cols = np.nonzero(rng.random(shape) < 0.5)
    films, trust = [f"film {j}" for j in cols], rng.uniform(0.5, 2, len(rows))
    lines = pd.DataFrame({"user": 7 * rows, "film": films, "stars": stars[rows, cols], "trust": trust})
    return lines.sample(frac=1, random_state=0)


def choosy():
    """Which of the first films a user rates shows a taste, which decides how they rate the others."""
    rng = np.random.default_rng(0)
    taste, kind = rng.choice([-1, 1], 600), np.repeat([-1, 1, 0], [6, 6, 28])
    rows, cols = np.nonzero(rng.random((600, 40)) < 0.15 + (kind != 0) * 0.1 + 0.25 * np.outer(taste, kind))
    stars = taste[rows] * (rng.normal(size=40) * (kind == 0))[cols] + rng.normal(size=len(rows))
    return pd.DataFrame({"user": rows, "film": cols, "stars": stars})


def untidy():
    """Long gaps and mixed units, among mostly empty rows. It is wide once those are left out."""
    lines = table((30, 40)).assign(film=lambda lines: lines.film.str[5:].astype(int))
    lines = lines[(lines.user % 3 > 0) | (lines.film < 22)]
    return lines.assign(stars=lines.stars * np.where(lines.film < 5, 1e3, 1))


def fits(comm):
    def mine(lines):
        """The last of three processes gets nothing."""
        return lines if comm is None else lines[np.arange(len(lines)) % 2 == comm.rank]

    options = {"comm": comm, "tol": TOL}
    tall, wide = mine(table((90, 20))), mine(table((25, 170)))
    votes = (tall.user, tall.film, np.where(tall.stars > 3, 1, -1)) if len(tall) else ([], [], [])
    stored = sparse.coo_array((wide.stars, (wide.user // 7, wide.film.str[5:].astype(int))), shape=(25, 170))
    clicks = mine(table((70, 50)).query("stars > 3.9"))
    traits, fans = np.random.default_rng(1).normal(size=(170, 2)), mine(choosy())
    rough = mine(untidy())
    rough = sparse.coo_array((rough.stars, (rough.user, rough.film)), shape=(210, 40))
    with warnings.catch_warnings(action="ignore"):  # of its empty rows
        tidied = bm.complete(rough, **options)
    first = bm.complete(tall, layout="long", clip=True, **options)
    return {
        "auto": first,
        "untidy": tidied,
        "wide": bm.complete(wide, layout="long", weights="trust", standardize=True, **options),
        "votes": bm.complete(votes, loss="logistic", lam=2.0, **options),
        "sparse": bm.complete(stored, lam=6.0, offsets=False, **options),
        "zeros": bm.complete(clicks, layout="long", weights="trust", unlisted="zero", **options),
        "zeros, wide": bm.complete(stored, unlisted="zero", lam=20.0, **options),
        "features": bm.complete(stored, lam=6.0, row_features=traits[:25], col_features=traits, **options),
        "pattern": bm.complete(fans, layout="long", validation=mine(choosy()[::10]), **options),
        "warm": bm.complete(tall, layout="long", lam=3.0, init=first, **options),
    }


def launch(processes, *arguments, folder):
    pytest.importorskip("mpi4py")
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    command = [shutil.which("mpiexec", path=path), "-n", str(processes), sys.executable, *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(command, capture_output=True, text=True, timeout=240, cwd=folder, env=environment)


@pytest.fixture(scope="module")
def alone():
    found = fits(None)
    assert "pattern" in found["pattern"].summary()["features"]
    assert found["untidy"].summary()["standardized"]
    assert found["untidy"].held_out.in_long_gap.any()
    return found


@pytest.mark.parametrize("processes", [2, 3])
def test_processes_reach_the_optimum_of_one(processes, alone, tmp_path):
    result = launch(processes, __file__, "fit", folder=tmp_path)
    assert result.returncode == 0, result.stderr
    for name, expected in alone.items():
        fit, last = (bm.load(tmp_path / f"{name}-{index}") for index in (0, processes - 1))
        np.testing.assert_array_equal(last.U, fit.U)
        assert fit.certified
        assert (fit.shape, fit.observed) == (expected.shape, expected.observed)
        assert fit.lam == pytest.approx(expected.lam, rel=1e-9)
        assert fit.summary().get("features") == expected.summary().get("features")
        # Reweighting takes its features from rough fits, so the programs themselves differ a little.
        slack = 1e-2 if "reweighting" in fit.summary().get("features", "") else 0.0
        assert fit.objective == pytest.approx(expected.objective, rel=2 * TOL + slack)
        assert fit.lower_bound <= expected.objective * (1 + slack)
        cells = np.array(expected.row_labels)[:, None], np.array(expected.col_labels)[None]
        if name == "untidy":  # its columns share no unit
            np.testing.assert_allclose(
                (fit.predict(*cells) - expected.predict(*cells)) / fit.col_scales, 0, atol=0.05
            )
            assert fit.held_out.in_long_gap.sum() == expected.held_out.in_long_gap.sum()
            continue
        np.testing.assert_allclose(fit.V[:, 0], expected.V[:, 0], atol=1e-2)
        np.testing.assert_allclose(fit.predict(*cells), expected.predict(*cells), atol=1e-2)
        new = np.where(np.arange(fit.shape[1]) % 3, np.nan, 1.0)
        np.testing.assert_allclose(fit.filled(new), expected.filled(new), atol=1e-2)
        if expected.path and name != "zeros":
            np.testing.assert_allclose(fit.interval(*cells), expected.interval(*cells), atol=0.05)
    with pytest.warns(UserWarning, match="holds no observations"):
        fit.recommend()
    with pytest.raises(ValueError, match='lam="auto"'):
        fit.interval(0, "film 0")


def write_parts(lines, folder):
    """Three parts, one with no line but its header, and their names."""
    for index, part in enumerate([lines[::2], lines[:0], lines[1::2]]):
        part.iloc[:, :3].to_csv(folder / f"part-{index}.csv", index=False)
    return [f"part-{index}.csv" for index in range(3)]


def test_a_killed_process_ends_the_job_and_the_command_resumes_on_more(alone, tmp_path):
    parts = write_parts(table((90, 20)), tmp_path)
    assert launch(2, __file__, "die", folder=tmp_path).returncode != 0
    assert (tmp_path / "progress").exists()
    line = ["-m", "bmfast", "complete", "--mpi", *parts, "--checkpoint", "progress", "--model", "m", "--json"]
    result = launch(3, *line, folder=tmp_path)
    assert result.returncode == 0, result.stderr
    facts = json.loads(result.stdout)
    assert (facts["certified"], facts["processes"], facts["shape"]) == (True, 3, [90, 20])
    assert facts["objective"] == pytest.approx(alone["auto"].objective, rel=1e-4)
    predicted = bm.load(tmp_path / "m").predict("14", "film 3")
    assert predicted == pytest.approx(alone["auto"].predict(14, "film 3"), abs=0.05)


def test_a_cell_in_two_parts_ends_the_job_with_its_name(tmp_path):
    for name, line in (("a.csv", "ann,Up,4"), ("b.csv", "ann,Up,5")):
        (tmp_path / name).write_text(f"user,film,stars\n{line}\n{name},Heat,1\n")
    result = launch(2, "-m", "bmfast", "complete", "--mpi", "a.csv", "b.csv", folder=tmp_path)
    assert result.returncode != 0
    assert "Row 'ann', column 'Up' is given more than once (4 and 5)" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_processes_refuse_an_order_and_warn_of_one_that_they_find(tmp_path):
    lines = table((40, 8))
    days = (pd.Timestamp("2024") + pd.to_timedelta(lines.user, "D")).rename("day")
    line = [
        "-m",
        "bmfast",
        "complete",
        "--mpi",
        *write_parts(pd.concat([days, lines.iloc[:, 1:]], axis=1), tmp_path),
    ]
    result = launch(2, *line, folder=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "cannot use the order of the rows" in result.stderr
    result = launch(2, *line, "--ordered", "rows", folder=tmp_path)
    assert result.returncode != 0
    assert "one process would need a whole series" in result.stderr


def die(comm):
    """The second process is killed during the search for lam."""
    # The checkpoint needs every bit of the values, and pandas 2's own parser loses the last.
    lines, rounds = pd.read_csv(f"part-{2 * comm.rank}.csv", converters={2: float}), []

    def callback(round_):
        rounds.append(round_.lam)
        if comm.rank == 1 and len(set(rounds)) == 4:
            os.kill(os.getpid(), signal.SIGKILL)

    bm.complete(lines, layout="long", comm=comm, checkpoint="progress", callback=callback)


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD

    if sys.argv[1] == "die":
        die(COMM_WORLD)
    for name, fit in fits(COMM_WORLD).items():
        fit.save(f"{name}-{COMM_WORLD.rank}")
