"""Stiff and high-rank programs through CVXPY

Each time is that of `problem.solve` on a newly built problem, with CVXPY's compilation. bmfast runs at its
defaults, and must end `optimal`. The peer is the faster of Clarabel and SCS at an `eps` of 1e-4, among those
whose value is within 1e-3 of the proven optimum. A peer is stopped after 5 seconds. The target is at most
three times the peer's time, plus 50 ms.
"""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..harness import Trial
from .through_cvxpy import timed_solve

JOB = "Through CVXPY"
ORDER = 63
THREADS = ("one",)
PEERS = ["cvxpy"]
_SETTINGS: dict[str, dict[str, float]] = {
    "CLARABEL": {"time_limit": 5},
    "SCS": {"eps": 1e-4, "time_limit_secs": 5},
}
_TIMES, _GRACE = 3, 0.05


def _lyapunov(cp: Any, n: int, margin: float = 0.01) -> Any:
    A = np.random.default_rng(0).standard_normal((n, n)) / n**0.5
    A -= (np.linalg.eigvals(A).real.max() + margin) * np.eye(n)
    P = cp.Variable((n, n), symmetric=True)
    return cp.Problem(cp.Minimize(cp.trace(P)), [P >> np.eye(n), -(A.T @ P + P @ A) >> np.eye(n)])


def _sum_of_squares(cp: Any, n: int) -> Any:
    """The least value of a quartic in n variables."""
    basis = list(itertools.combinations_with_replacement(range(n + 1), 2))
    names = [tuple(sorted(a + b)) for a in basis for b in basis]
    terms, term = np.unique(names, axis=0, return_inverse=True)
    fourth_power = (terms[:, 0] == terms[:, 3]) & (terms[:, 0] > 0)
    coefficients = np.where(
        terms[:, 0] == 0, np.random.default_rng(0).standard_normal(len(terms)), fourth_power
    )
    Q, least = cp.Variable((len(basis), len(basis)), PSD=True), cp.Variable()
    sums = (term.ravel() == np.arange(len(terms))[:, None]) @ cp.vec(Q, order="C")
    return cp.Problem(cp.Maximize(least), [sums == coefficients - least * np.eye(len(terms))[0]])


def _k_means(cp: Any, n: int) -> Any:
    rng = np.random.default_rng(0)
    points = 2 * rng.standard_normal((3, 4))[np.arange(n) % 3] + rng.standard_normal((n, 4))
    X, squares = cp.Variable((n, n), PSD=True), ((points[:, None] - points) ** 2).sum(axis=2)
    constraints = [X >= 0, cp.sum(X, axis=1) == 1, cp.trace(X) == 3]
    return cp.Problem(cp.Minimize(cp.sum(cp.multiply(squares, X))), constraints)


def _power_flow(cp: Any, n: int) -> Any:
    """A ring of buses, with a generator at every third, and limits on voltages and on the lines' power."""
    rng, bus = np.random.default_rng(0), np.arange(n)
    admittance = 1 / (rng.uniform(0.01, 0.03, n) + 1j * rng.uniform(0.05, 0.15, n))
    incidence = np.eye(n) - np.roll(np.eye(n), 1, axis=1)
    W, generates = cp.Variable((n, n), hermitian=True), bus % 3 == 0
    power = cp.sum(cp.multiply((incidence.T * admittance @ incidence).conj(), W), axis=1)
    made = power + rng.uniform(0.1, 0.3, n) * (1 + 0.3j)
    flows = cp.multiply(admittance.conj(), W[bus, bus] - W[bus, (bus + 1) % n])
    active, voltages = cp.real(made[generates]), cp.real(cp.diag(W))
    limits = [active >= 0, active <= 1.2, voltages >= 0.9, voltages <= 1.1, cp.abs(flows) <= 0.6]
    return cp.Problem(
        cp.Minimize(rng.uniform(1, 2, generates.sum()) @ active), [W >> 0, made[~generates] == 0, *limits]
    )


def _sparse_component(cp: Any, n: int) -> Any:
    X, A = cp.Variable((n, n), PSD=True), np.random.default_rng(0).standard_normal((n, n))
    return cp.Problem(cp.Maximize(cp.trace(A.T @ A / n @ X) - 0.1 * cp.sum(cp.abs(X))), [cp.trace(X) == 1])


def _sparse_covariance(cp: Any, n: int) -> Any:
    X, A = cp.Variable((n, n), PSD=True), np.random.default_rng(0).standard_normal((n // 2, n))
    return cp.Problem(cp.Minimize(cp.sum_squares(X - A.T @ A / len(A)) + 0.1 * cp.sum(cp.abs(X))))


def _nearest_correlation(cp: Any, n: int, distance: str) -> Any:
    X, A = (
        cp.Variable((n, n), PSD=True),
        np.random.default_rng(0).uniform(-0.5, 0.5, (n, n)) * (10 / n) ** 0.5,
    )
    return cp.Problem(
        cp.Minimize(getattr(cp, distance)(cp.vec(X - np.eye(n) - A - A.T, order="F"))), [cp.diag(X) == 1]
    )


_PROGRAMS: list[tuple[str, Callable[..., Any], tuple[int, ...]]] = [
    ("Lyapunov inequality, {} states", _lyapunov, (10, 30)),
    ("Sum of squares, a quartic in {} variables", _sum_of_squares, (4, 8)),
    ("k-means, {} points", _k_means, (20, 60)),
    ("Power flow, {} buses", _power_flow, (9, 30)),
    ("Sparse principal component, {} rows", _sparse_component, (15, 50, 100)),
    ("Sparse covariance matrix, {} rows", _sparse_covariance, (10, 50)),
    ("Nearest correlation matrix, {} rows", partial(_nearest_correlation, distance="sum_squares"), (10, 100)),
    ("The same under a norm, {} rows", partial(_nearest_correlation, distance="norm"), (10, 30)),
]


def _compare(trial: Trial, work: str, build: Callable[[], Any]) -> None:
    from bmfast.compat.cvxpy import BMFAST

    ours = trial.repeat(partial(timed_solve, build, solver=BMFAST(), max_time=20), budget=1)
    peers = {
        name: trial.repeat(partial(timed_solve, build, solver=name, **settings), budget=1)
        for name, settings in _SETTINGS.items()
    }
    right = [name for name, each in peers.items() if np.isclose(each.value.value, ours.value.value, 1e-3)]
    best = min(right or peers, key=lambda name: peers[name].seconds)
    target = peers[best].seconds / (_TIMES * peers[best].seconds + _GRACE)
    status, note = ours.value.status, "" if right else "no peer has the same value"
    name = best if best == "SCS" else best.title()
    trial.compare(work, ours, name, peers[best], target=target, holds=status == "optimal", note=note)


def run(trial: Trial) -> None:
    with trial.part("Through CVXPY"), warnings.catch_warnings(action="ignore"):
        cp = trial.peer("cvxpy")
        trial.peer("scs")
        trial.peer("clarabel")
        for name, build, sizes in _PROGRAMS:
            for size in trial.size(sizes, tiny=(3,)):
                _compare(trial, name.format(size), partial(build, cp, size))
