"""Theorem 1: which optimisers leave a saddle. And what leaves a spurious minimum."""

import numpy as np
import pandas as pd

import bmfast as bm
from bmfast import geometry

from . import claim
from .page import Section, panels

_STEP, _ITERATIONS = 0.05, 200


def leaving_a_saddle() -> Section:
    problem, start = claim.problem(1), np.array([1.3, -1.3])
    solvers = {
        "gradient descent": lambda k: bm.solvers.GradientDescent(step=_STEP, max_iterations=k),
        "noisy gradient descent": lambda k: bm.solvers.NoisyGradientDescent(step=_STEP, max_iterations=k),
        "trust region": lambda k: bm.solvers.TrustRegion(max_iterations=k),
    }
    figure, (ax,) = panels(1, 6, 3.4)
    limits, rows = np.unique(np.geomspace(1, _ITERATIONS, 50).round().astype(int)), []
    for (name, solver), style in zip(solvers.items(), ("-", "--", "-."), strict=True):
        fits = [bm.solve(problem, rank=1, init=start, solver=solver(int(k))) for k in limits]
        ax.semilogx(limits, [fit.objective for fit in fits], style, label=name)
        last = fits[-1]
        kind = geometry.classify(problem, last.factor).kind.replace("_", " ")
        rows.append((name, last.history[-1].iterations, last.objective, kind))
    ax.set(xlabel="iterations allowed", ylabel="objective")
    ax.legend(frameon=False)
    text = (
        f"Claim 1's problem at a = 1 and rank one, from ({start[0]}, {start[1]}). On the line y = -x the "
        "gradient points along the line, so plain descent can only reach the saddle on it."
    )
    table = pd.DataFrame(rows, columns=["optimiser", "iterations", "objective", "ends at"])
    return Section("optimisers", "Theorem 1: leaving a saddle", text, figure, table)


def raising_the_rank() -> Section:
    problem, start = claim.problem(3), claim.opposite_point(3)
    wider = np.column_stack([start, np.zeros(2)])
    fit = bm.solve(problem, init=start)
    figure, (left, right) = panels(2)
    geometry.plot_slice(problem, wider, ax=left)
    geometry.plot_spectrum(problem, wider, ax=right)
    text = (
        f"At a = 3 and rank one: <i>{geometry.classify(problem, start)}</i> With a column of zeros beside "
        f"it: <i>{geometry.classify(problem, wider)}</i> The pictures are of that wider point, and the "
        "table is of <code>solve</code> started at the spurious minimum, which adds that column, drops it "
        f"once it is dead, and ends {fit.status}."
    )
    table = pd.DataFrame(fit.history)[["iterations", "rank", "objective", "lower_bound"]]
    return Section("rank", "Past the guarantee: one more column", text, figure, table)
