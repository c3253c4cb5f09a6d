"""Max-cut

bmfast's time is the whole of `bm.maxcut(adjacency)`: the solve, the certificate at a gap of 1e-4, and the
cut. Its sweeps are in float32, while both peers work in float64.

pymanopt is the faster peer. It runs its trust-region method on the oblique manifold, with an explicit
gradient and Hessian on a SciPy sparse matrix. It is given whichever of the ranks 8, 12, 16, 24 and 32 is
fastest for the graph. Its time ends at its first iterate whose gap is within 1e-4. That gap is computed
afterwards, and the time for it is not counted.

CSDP, an interior-point solver, runs once on SDPLIB's maxG32, on OpenBLAS and with its three tolerances at
1e-4. In that row, both times include reading the file.

The large graph has a million vertices and three million random edges. The memory given for it is the peak of
the whole process.
"""

import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import bmfast as bm
from bmfast._io._graph import read_graph

from ..harness import Missing, Timing, Trial

JOB = "Semidefinite programs"
ORDER = 60
PEERS = ["pymanopt"]
THREADS = ("one",)
_TOL = 1e-4
_PEER_SECONDS = 4


def random_graph(vertices: int, edges: int) -> sp.csr_array:
    ends = np.sort(np.random.default_rng(0).integers(vertices, size=(2, edges), dtype=np.int32), axis=0)
    return sp.csr_array(sp.triu(sp.coo_array((np.ones(edges), ends), shape=(vertices, vertices)), 1))


def _trust_region(pymanopt: Any, fit: Any, rank: int, limit: float, iterations: int = 1000) -> Timing:
    """The time of the first iterate within the gap. Its value is a number of iterations that suffices."""
    C, manifold = fit.problem.f.edges, pymanopt.manifolds.Oblique(rank, fit.problem.size)
    wrap, steps = pymanopt.function.numpy(manifold), 0
    iterates: list[tuple[float, int, np.ndarray, np.ndarray]] = []

    def cost(Y: np.ndarray) -> float:
        nonlocal steps
        steps += 1
        return float(np.vdot(C @ Y.T, Y.T))

    def gradient(Y: np.ndarray) -> np.ndarray:
        if not iterates or iterates[-1][2] is not Y:  # pymanopt asks again for each Hessian product
            iterates.append((time.perf_counter(), steps, Y, 2 * (C @ Y.T).T))
        return iterates[-1][3]

    problem = pymanopt.Problem(
        manifold,
        wrap(cost),
        euclidean_gradient=wrap(gradient),
        euclidean_hessian=wrap(lambda _, D: 2 * (C @ D.T).T),
    )
    start = np.random.default_rng(0).standard_normal((fit.problem.size, rank)).T
    optimizer = pymanopt.optimizers.TrustRegions(
        verbosity=0, max_time=limit, max_iterations=iterations, min_gradient_norm=1e-4
    )
    began = time.perf_counter()
    optimizer.run(problem, initial_point=start / np.linalg.norm(start, axis=0))
    for moment, count, Y, _ in iterates:
        near = fit.problem.at(Y.T).value - fit.objective <= _TOL * abs(fit.objective)
        if near and bm.certify(fit.problem, Y.T, tol=_TOL).certified:
            return Timing(moment - began, value=count)
    return Timing(limit, more_than=True)


def _against_pymanopt(trial: Trial) -> None:
    pymanopt, ratios = trial.peer("pymanopt"), []
    for name in trial.size(["G1", "G11", "G22", "G32", "G55"], tiny=["Random"]):
        upper = random_graph(30, 90) if trial.tiny else read_graph(trial.data(f"gset/{name}")).adjacency
        ours = trial.time(partial(bm.maxcut, sp.csr_array(upper + upper.T)), repeats=9)
        theirs, best = Timing(_PEER_SECONDS, more_than=True), 0
        for rank in (24, 32, 16, 12, 8):
            tried = _trust_region(pymanopt, ours.value, rank, theirs.seconds)
            if not tried.more_than and (theirs.more_than or tried.seconds < theirs.seconds):
                theirs, best = tried, rank
        if best:
            again = partial(_trust_region, pymanopt, ours.value, best, _PEER_SECONDS, theirs.value)
            theirs = trial.repeat(again, repeats=3, budget=8)
        trial.compare(
            name, ours, "pymanopt", theirs, target=3, holds=ours.value.certified, note=f"its rank: {best}"
        )
        ratios.append(theirs.seconds / ours.seconds)
    trial.figure(
        "Against pymanopt", "geometric mean of the ratios", statistics.geometric_mean(ratios), at_least=5
    )


def _against_csdp(trial: Trial) -> None:
    # On the reference BLAS, which Debian installs with it, CSDP is several times slower.
    csdp = shutil.which("csdp")
    if not csdp or "openblas" not in subprocess.getoutput(f"ldd {shlex.quote(csdp)}"):
        raise Missing("csdp on OpenBLAS is not installed (Debian: coinor-csdp libopenblas0-pthread)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edge.dat-s") if trial.tiny else trial.data("sdplib/maxG32.dat-s").resolve()
        Path(folder, "edge.dat-s").write_text("2\n1\n2\n1 1\n0 1 1 2 -1\n1 1 1 1 1\n2 1 2 2 1\n")
        Path(folder, "param.csdp").write_text(
            "".join(f"{key}={_TOL}\n" for key in ("axtol", "atytol", "objtol"))
        )
        ours = trial.time(lambda: bm.sdp(path))
        call = partial(subprocess.run, ["csdp", path], cwd=folder, capture_output=True, text=True, check=True)
        theirs = trial.time(call, repeats=1)
    trial.versions["CSDP"] = theirs.value.stdout.split()[1]
    trial.compare("maxG32", ours, "CSDP", theirs, target=50, holds=ours.value.certified)


def _large(trial: Trial) -> None:
    size = trial.size(10**6, tiny=10**3)
    output = subprocess.check_output([sys.executable, "-m", __name__, str(size)], text=True)
    seconds, gap, peak = map(float, output.split())
    trial.figure("A million vertices", "certified gap", gap, at_most=1e-2)
    trial.figure("A million vertices", "seconds", seconds)
    trial.figure("A million vertices", "peak memory, GB", peak / 1e9, at_most=4)


def run(trial: Trial) -> None:
    with trial.part("Against pymanopt"):
        _against_pymanopt(trial)
    with trial.part("Against CSDP"):
        _against_csdp(trial)
    _large(trial)


if __name__ == "__main__":
    import resource

    large = bm.maxcut(random_graph(int(sys.argv[1]), 3 * int(sys.argv[1])), tol=1e-2)
    unit = 1 if sys.platform == "darwin" else 1024
    print(large.seconds, large.gap, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
