"""Rotation averaging

Minimise <L, X> over positive semidefinite X whose diagonal blocks are the identity, where L is the connection
Laplacian of a pose graph from robot mapping. `sdp` is given L and the constraints as sparse matrices, and its
time includes recognising the blocks. Both sides must prove a gap of 1e-4.

The peer is a solver written for this one problem with SciPy, which the case's file holds: a least-squares
start, Riemannian gradient steps preconditioned by a SuperLU factorisation of L, and a second factorisation
that shows the slack to be nearly positive semidefinite. It makes no allowance for rounding, and cannot leave
a local minimum.
"""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial.transform import Rotation

import bmfast as bm

from ..harness import Trial

ORDER = 62
THREADS = ("one",)
OPTIMA = {
    "smallGrid3D": 484.9761,
    "CSAIL": 22.31315,
    "intel": 3.639646,
    "sphere2500": 885.3627,
    "parking-garage": 0.001732578,
}
_TOL = 1e-4


def laplacian(pairs: np.ndarray, rotations: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    side, count = rotations.shape[1], pairs.max() + 1
    a, b = np.indices((side, side))
    rows, cols = (side * pairs[:, k, None, None] + within for k, within in enumerate((a, b)))
    values = -weights[:, None, None] * rotations
    half = sp.csr_array((values.ravel(), (rows.ravel(), cols.ravel())), shape=(side * count,) * 2)
    degrees = np.bincount(pairs.ravel(), np.repeat(weights, 2), count)
    return sp.csr_array(half + half.T + sp.diags_array(np.repeat(degrees, side)))


def read_pose_graph(path: Path) -> tuple[sp.csr_array, int]:
    """The connection Laplacian of a gzipped g2o file, and the side of its blocks."""
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    edges = np.array([line.split()[1:] for line in lines if line.startswith("EDGE")], float)
    pairs = edges[:, :2].astype(int)
    if edges.shape[1] == 11:
        cos, sin = np.cos(edges[:, 4]), np.sin(edges[:, 4])
        return laplacian(pairs, np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2), edges[:, -1]), 2
    information = edges[:, -6:][:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    weights = 1.5 / np.einsum("kii->k", np.linalg.inv(information))
    return laplacian(pairs, Rotation.from_quat(edges[:, 5:9]).as_matrix(), weights), 3


def identity_blocks(size: int, side: int) -> tuple[sp.csr_array, np.ndarray]:
    """One constraint for each cell in the upper triangle of each diagonal block, and its right-hand side."""
    rows, cols = (np.add.outer(np.arange(0, size, side), each).ravel() for each in np.triu_indices(side))
    entries = np.ones(len(rows)), (np.arange(len(rows)), rows * size + cols)
    return sp.csr_array(entries, shape=(len(rows), size**2)), (rows == cols).astype(float)


def _factorise(matrix: sp.sparray) -> SuperLU:
    """Without pivoting, so that U's diagonal has the signs of the eigenvalues."""
    options = {"SymmetricMode": True}
    return splu(sp.csc_array(matrix), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def _nearest_orthogonal(blocks: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(blocks)
    return left @ right


def reference(L: sp.csr_array, side: int) -> tuple[np.ndarray, float, bool]:
    """The stacked rotations, their objective, and whether it is proven to be within the tolerance."""
    size = L.shape[0]
    factor = _factorise(L[side:, side:])  # the first pose is held at the identity
    start = np.vstack([np.eye(side), factor.solve(-L[side:, :side].toarray())])
    R = _nearest_orthogonal(start.reshape(-1, side, side))
    for _ in range(100):
        image = (L @ R.reshape(size, side)).reshape(R.shape)
        multipliers = image @ R.mT
        multipliers, value = (multipliers + multipliers.mT) / 2, float(np.vdot(image, R))
        gradient = (image - multipliers @ R)[1:]
        step = factor.solve(gradient.reshape(-1, side)).reshape(gradient.shape)
        if np.vdot(step, gradient) < _TOL / 10 * value:
            break
        R[1:] = _nearest_orthogonal(R[1:] - step)
    count = np.arange(len(R) + 1)
    shifted = sp.bsr_array((multipliers - _TOL * value / size * np.eye(side), count[:-1], count))
    return R.reshape(size, side), value, bool((_factorise(L - shifted).U.diagonal() > 0).all())


def _ring(count: int) -> tuple[sp.csr_array, int]:
    rng = np.random.default_rng(0)
    pairs = np.column_stack([np.arange(count), np.roll(np.arange(count), -1)])
    return laplacian(
        pairs, Rotation.from_rotvec(rng.normal(0, 0.1, (count, 3))).as_matrix(), np.ones(count)
    ), 3


def run(trial: Trial) -> None:
    with trial.part("Pose graphs"):
        for name in trial.size(list(OPTIMA), tiny=["ring"]):
            L, side = (
                read_pose_graph(trial.data(f"pose-graphs/{name}.g2o.gz")) if name in OPTIMA else _ring(20)
            )
            ours = trial.time(partial(bm.sdp, L, *identity_blocks(L.shape[0], side)), repeats=9)
            theirs = trial.time(partial(reference, L, side), repeats=9)
            fit, (_, value, proven) = ours.value, theirs.value
            error = abs(fit.objective / OPTIMA.get(name, value) - 1)
            trial.compare(
                f"{name}, {L.shape[0] // side:,} poses in {side}-D",
                ours,
                "SciPy",
                theirs,
                target=1,
                holds=fit.certified and error <= _TOL,
                note=f"objective {fit.objective:.7g}, gap {fit.gap:.1e}; the peer's {value:.7g}, "
                + ("proven" if proven else "not proven"),
            )
