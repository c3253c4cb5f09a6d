"""Past the guarantee: how few cells recover a matrix, at each condition number."""

import itertools

import numpy as np
import pandas as pd

import bmfast as bm

from .methods import METHODS, Planted, iterations_to
from .page import Section, panels

_SIZE, _RANK, _RECOVERED = 60, 3, 1e-3
_OVERSAMPLINGS, _CONDITIONS = (1.4, 1.7, 2, 2.5, 3.5), (1, 10, 100)
_MOST_ITERATIONS = {"ScaledGD": 1000, "Gauss-Newton": 60, "ridge ALS": 300}
_TRIALS_PER_PROBLEM = 5  # the page's trials, for each problem at one point of the diagram


def _recovers(planted: Planted) -> list[bool]:
    fit = bm.solve(planted.problem())
    counts = (
        iterations_to(_RECOVERED, planted, method(planted), _MOST_ITERATIONS[name])
        for name, method in METHODS.items()
    )
    return [planted.error(fit.U, fit.V) <= _RECOVERED, *(count is not None for count in counts)]


def phase_diagram(trials: int) -> Section:
    names, problems, rows = ["bmfast", *METHODS], max(trials // _TRIALS_PER_PROBLEM, 1), []
    for condition, oversampling in itertools.product(_CONDITIONS, _OVERSAMPLINGS):
        planted = (
            Planted.of("completion", _SIZE, _RANK, condition, oversampling, seed) for seed in range(problems)
        )
        rows.append(
            (condition, oversampling, *np.round(100 * np.mean([_recovers(each) for each in planted], axis=0)))
        )
    table = pd.DataFrame(rows, columns=["condition number", "cells per degree of freedom", *names])
    figure, axes = panels(len(names), 2.7, 2.7)
    for ax, name in zip(axes, names, strict=True):
        rates = table[name].to_numpy().reshape(len(_CONDITIONS), -1)
        ax.imshow(rates, cmap="Blues", vmin=0, vmax=100, origin="lower", aspect="auto")
        for (row, col), rate in np.ndenumerate(rates):
            ax.text(
                col, row, f"{rate:.0f}", ha="center", va="center", color="white" if rate > 50 else "black"
            )
        ax.set_xticks(range(len(_OVERSAMPLINGS)), map(str, _OVERSAMPLINGS))
        ax.set_yticks(range(len(_CONDITIONS)), map(str, _CONDITIONS))
        ax.set(title=name, xlabel="cells per degree of freedom")
    axes[0].set(ylabel="condition number")
    limits = ", ".join(f"{name} after {most:,}" for name, most in _MOST_ITERATIONS.items())
    text = (
        f"The percentage of {problems} random {_SIZE} &times; {_SIZE} matrices of rank {_RANK} that each "
        f"method recovers to a relative error of {_RECOVERED:g}. Every row and column has at least "
        f"{_RANK + 1} cells. bmfast is <code>solve</code> at lam = 0, with no options. The others are given "
        f"the rank, start from the SVD, and are stopped: {limits} iterations."
    )
    return Section("recovery", "Past the guarantee: recovery near the sampling limit", text, figure, table)
