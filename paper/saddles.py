"""Figure 2 and Theorems 3 and 4: the way out of a saddle, and how steeply it curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import root

import bmfast as bm
from bmfast import geometry

from . import claim
from .claim import weighted
from .page import Section, panels

_ROWS, _RANK, _LAM = 6, 3, 0.3
_FIGURE_2_A = 3
_CASES = {"zero": "at 0", "exact_rank": "r = r*", "spare_rank": "r > r*"}


def critical_near(problem: bm.PSDProblem | bm.NuclearProblem, W: np.ndarray) -> np.ndarray:
    """Where the gradient vanishes, by a method that saddles attract as much as minima do."""
    if not W.size:
        return W
    found = root(lambda x: problem.at(x.reshape(W.shape)).gradient.ravel(), W.ravel(), method="lm", tol=1e-13)
    return found.x.reshape(W.shape)


def direction() -> Section:
    problem = claim.problem(_FIGURE_2_A)
    point = critical_near(problem, np.array([[-0.9], [0.3]]))
    nearest = point - geometry.escape(problem, point).direction

    figure, (left, right) = panels(2, height=4.1)
    geometry.plot_landscape(problem, ax=left)
    steps, rows = np.linspace(-0.3, 1.1, 60), []
    for target, name, colour in ((nearest, "nearer", "tab:red"), (-nearest, "farther", "tab:orange")):
        D = point - target
        left.annotate(
            "", target.ravel(), point.ravel(), arrowprops={"color": colour, "arrowstyle": "->", "lw": 2}
        )
        right.plot(
            steps, [problem.at(point - t * D).value for t in steps], color=colour, label=f"to the {name}"
        )
        rows.append((name, np.linalg.norm(D), problem.at(point).hessian_form(D) / np.sum(D**2)))
    right.set(xlabel="share of the way from the saddle", ylabel="objective")
    right.legend(frameon=False)
    text = (
        f"Claim 1's problem at a = {_FIGURE_2_A} has two optimal factors, U* and -U*. The direction U - U*R "
        "joins a saddle U to the nearer one, and the table gives the curvature towards each."
    )
    table = pd.DataFrame(rows, columns=["optimum", "distance", "curvature towards it"])
    return Section("direction", "Figure 2: the direction to the nearest optimum", text, figure, table)


def _escapes(nuclear: bool, rng: np.random.Generator) -> Iterator[tuple[geometry.Escape, float]]:
    """The escape and the lowest eigenvalue at saddles of one random problem, for each of the three cases."""
    P, Q = (np.linalg.qr(rng.standard_normal((_ROWS, _RANK)))[0] for _ in range(2))
    values, weights = (
        rng.uniform(0.5, 1, _RANK) * [9, 3, 1] * 10 ** rng.uniform(-0.2, 1),
        rng.uniform(1, 1.5, (_ROWS, _ROWS)),
    )
    problem: bm.PSDProblem | bm.NuclearProblem
    if nuclear:
        problem = bm.NuclearProblem(weighted(P * (values + _LAM) @ Q.T, weights), _LAM)
    else:
        problem = bm.PSDProblem(weighted(P * values @ P.T, (weights + weights.T) / 2))
    best = bm.solve(problem, tol=1e-8)
    some = rng.permutation(best.rank)[: rng.integers(1, best.rank)]
    saddle = critical_near(problem, best.factor[:, some])
    for W, width in ((saddle[:, :0], best.rank), (saddle, best.rank), (saddle, best.rank + 1)):
        W = np.pad(W, ((0, 0), (0, width - W.shape[1])))
        way = geometry.escape(problem, W, optimum=best)
        if way.guaranteed:
            yield way, geometry.classify(problem, W).min_eigenvalue


def curvatures(trials: int) -> Section:
    figure, axes = panels(2)
    rng, rows = np.random.default_rng(0), []
    for ax, theorem in zip(axes, (3, 4), strict=True):
        found = [each for _ in range(1 + trials // 2) for each in _escapes(theorem == 4, rng)]
        for (case, label), marker in zip(_CASES.items(), "o+x", strict=True):
            figures = [(way.bound, way.curvature, lowest) for way, lowest in found if way.case == case]
            bound, curvature, lowest = np.array(figures).T
            ax.loglog(-bound, -curvature, marker, ms=5, label=label)
            counts = len(bound), int(np.sum(curvature > bound))
            rows.append((theorem, label, *counts, np.min(curvature / bound), np.median(curvature / lowest)))
        ax.minorticks_off()
        ends = ax.get_xlim()
        ax.plot(ends, ends, color="black", lw=1, label="the bound")
        ax.set(xlabel="promised negative curvature", ylabel="measured", title=f"Theorem {theorem}")
        ax.legend(frameon=False, fontsize="small")
    columns = [
        "theorem",
        "case",
        "saddles",
        "violations",
        "least measured / bound",
        "median measured / lowest",
    ]
    table = pd.DataFrame(rows, columns=columns)
    text = (
        f"Saddles of random {_ROWS} &times; {_ROWS} weighted problems, with weights from 1 to 1.5, found by "
        f"solving for a zero gradient. Of {table['saddles'].sum()}, {table['violations'].sum()} violate the "
        "bound. The last column compares the curvature along U - U*R with the Hessian's lowest eigenvalue."
    )
    return Section("curvature", "Theorems 3 and 4: curvature against its bound", text, figure, table)
