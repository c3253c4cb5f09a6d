"""Claim 1 and Figure 1: uneven weights make a spurious minimum in two variables."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import bmfast as bm
from bmfast import geometry

from .page import Section, panels


def problem(a: float) -> bm.PSDProblem:
    return bm.PSDProblem(weighted(np.ones((2, 2)), 1 + a * np.eye(2)))


def weighted(Y: np.ndarray, weights: np.ndarray) -> bm.Objective:
    return bm.Objective(bm.operators.Identity(Y.shape), Y, weights=weights)


def opposite_point(a: float) -> np.ndarray:
    """The critical point (s, -s) with s > 0, found numerically."""
    program = problem(a)
    return np.array([1.0, -1.0]) * brentq(lambda s: program.at([s, -s]).gradient[0, 0], 1e-6, 1, xtol=1e-15)


def lowest_eigenvalue(a: float) -> float:
    return geometry.classify(problem(a), opposite_point(a)).min_eigenvalue


def critical_points() -> Section:
    rows, counts = [], []
    for a in (1, 2, 3):
        points = geometry.critical_points(problem(a))
        counts.append(f"{len(points)} at a = {a}")
        for point in points:
            found = geometry.classify(problem(a), point)
            figures = np.round([*point, problem(a).at(point).value, found.min_eigenvalue], 4) + 0
            rows.append((a, *figures, found.kind.replace("_", " ")))
    change = brentq(lowest_eigenvalue, 1, 4, xtol=1e-9)

    figure, (ax,) = panels(1, 5.5, 3.3)
    grid = np.linspace(0.1, 4, 27)
    ax.plot(grid, 4 * (grid - 2) * (grid + 1) / (grid + 2), label="4 (a - 2)(a + 1) / (a + 2)")
    ax.plot(grid, [lowest_eigenvalue(a) for a in grid], ".", color="black", label="measured")
    ax.axhline(0, color="grey", lw=0.8)
    ax.axvline(change, color="grey", ls=":")
    ax.set(xlabel="a", ylabel="lowest eigenvalue at (s, -s)")
    ax.legend(frameon=False)
    text = (
        "Fit the 2 &times; 2 matrix of ones at rank one, with weight 1 + a on the diagonal. Newton's "
        f"method from a grid of starts finds these critical points: {', '.join(counts)}. The lowest "
        f"eigenvalue at (s, -s) changes sign at a = {change:.6f}, where the saddle becomes a spurious "
        "minimum."
    )
    table = pd.DataFrame(rows, columns=["a", "x", "y", "objective", "lowest eigenvalue", "kind"])
    return Section("claim", "Claim 1: every critical point", text, figure, table)


def landscapes() -> Section:
    figure, axes = panels(2, height=4.1)
    verdicts = []
    for ax, a in zip(axes, (0, 5), strict=True):
        geometry.plot_landscape(problem(a), ax=ax)
        condition = geometry.conditioning(problem(a), 1)
        ax.set(xlabel="x", ylabel="y")
        ax.set_title(f"weight ratio {condition.ratio:g}", pad=24)
        verdicts.append(condition.message)
    return Section("landscapes", "Figure 1: two landscapes", "Left: {} Right: {}".format(*verdicts), figure)
