"""The limits of docs/limits.md, in a process that really has little memory."""

import subprocess
import sys

import pytest

PROGRAM = """
import resource
import numpy as np, scipy.sparse as sp, bmfast as bm

resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
few = sp.coo_array(([1.0, 2.0, 3.0], ([0, 1, 1], [0, 0, 1])), shape=(100_000, 20_000))
f = bm.Objective(bm.operators.Entries(few.row, few.col, few.shape), few.data)
fit = bm.complete(few, lam=0.1)
assert fit.certified
for work in (
    fit.filled,
    lambda: bm.solve(bm.NuclearProblem(f, 1.0), rank=1000, solver=bm.solvers.LBFGS()),
    lambda: bm.complete(sp.coo_array(([1.0], ([0], [0])), shape=(10**9, 10**9))),
    lambda: bm.maxcut(sp.coo_array(([1.0, 1.0], ([0, 1], [1, 0])), shape=(10**8, 10**8))),
    lambda: bm.CustomObjective((10**4, 10**4), np.sum, np.ones_like),
    lambda: bm.tomography({"Z" * 20: {"0" * 20: 5}}),
):
    try:
        work()
    except (MemoryError, ValueError) as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # each thread reserves address space
        monkeypatch.setenv(name, "1")
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    messages = done.stdout.splitlines()
    assert len(messages) == 6
    assert [message for message in messages if " GB" not in message] == []
