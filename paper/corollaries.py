"""Corollaries 1 to 3: how often a random start succeeds, inside the guarantee and past it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import bmfast as bm
from bmfast import geometry

from .claim import weighted
from .page import Section, panels

_ROWS, _ITERATIONS = 6, 500
_RECOVERED = 1e-2  # the relative distance to the true factor that counts as success

# A problem, its true factor, and the box that holds its optimum.
Instance = tuple[bm.PSDProblem, np.ndarray, float | None]


def _truth(rng: np.random.Generator) -> np.ndarray:
    u = rng.choice([-1, 1], _ROWS) * rng.uniform(0.5, 1, _ROWS)
    return u / np.abs(u).max()


def _weights(ratio: float, rng: np.random.Generator) -> Instance:
    u = _truth(rng)
    return bm.PSDProblem(weighted(np.outer(u, u), 1 + (ratio - 1) * np.eye(_ROWS))), u, None


def _sensing(count: float, rng: np.random.Generator) -> Instance:
    u, operator = (
        _truth(rng),
        bm.operators.Sensing.gaussian((_ROWS, _ROWS), int(count), seed=int(rng.integers(2**31))),
    )
    return bm.PSDProblem(bm.Objective(operator, operator.forward(u))), u, None


def _bits(box: float, rng: np.random.Generator) -> Instance:
    u = np.sqrt(box) * _truth(rng)
    f = bm.Objective(bm.operators.Identity((_ROWS, _ROWS)), expit(np.outer(u, u)), loss="logistic")
    return bm.PSDProblem(f), u, box


@dataclass(frozen=True)
class _Sweep:
    title: str
    label: str
    settings: tuple[float, ...]
    instance: Callable[[float, np.random.Generator], Instance]


_SWEEPS = (
    _Sweep("Corollary 1: weights", "weight ratio", (1, 1.5, 3, 6, 10, 20, 50), _weights),
    _Sweep("Corollary 2: sensing", "measurements", (4096, 512, 64, 32, 20, 14, 10, 8), _sensing),
    _Sweep("Corollary 3: one bit", "box", (0.5, 1.3169, 2, 4, 8, 12), _bits),
)
_VERDICTS = {True: ("holds", "tab:green"), None: ("not refuted", "tab:olive"), False: ("fails", "tab:red")}


def _succeeds(instance: Instance, rng: np.random.Generator) -> tuple[bool, bool]:
    """Whether a random start finds the true matrix at rank one, and with the rank left free."""
    problem, u, _ = instance
    start = rng.standard_normal(_ROWS) * np.linalg.norm(u) / np.sqrt(_ROWS)
    solver = bm.solvers.LBFGS(max_iterations=_ITERATIONS)
    fits = (bm.solve(problem, init=start, max_rank=rank, solver=solver) for rank in (1, None))
    fixed, free = (geometry.procrustes(fit.U, u).distance <= _RECOVERED * np.linalg.norm(u) for fit in fits)
    return bool(fixed), bool(free)


def success_rates(trials: int) -> Section:
    figure, axes = panels(3, 3.4, 3.3)
    rng, rows = np.random.default_rng(0), []
    for ax, sweep in zip(axes, _SWEEPS, strict=True):
        rates, colours = [], []
        for setting in sweep.settings:
            rates.append(
                100 * np.mean([_succeeds(sweep.instance(setting, rng), rng) for _ in range(trials)], axis=0)
            )
            problem, _, box = sweep.instance(setting, rng)
            condition = geometry.conditioning(problem, 1, box=box)
            verdict, colour = _VERDICTS[condition.holds]
            colours.append(colour)
            ratio = condition.ratio if condition.ratio < 1e6 else np.inf
            rows.append((sweep.title, f"{sweep.label} {setting:g}", ratio, verdict, *np.round(rates[-1])))
        fixed, free = np.transpose(rates)
        ax.semilogx(sweep.settings, free, "--", color="tab:blue", label="rank free")
        ax.plot(sweep.settings, fixed, color="black", lw=1, label="rank one")
        ax.scatter(sweep.settings, fixed, c=colours, zorder=3)
        ax.set(title=sweep.title, xlabel=sweep.label, ylim=(-4, 104))
        ax.xaxis.set_inverted(sweep.settings[0] > sweep.settings[-1])
    for verdict, colour in _VERDICTS.values():
        axes[-1].scatter([], [], c=colour, label=f"condition {verdict}")
    axes[-1].legend(frameon=False, fontsize="small", loc="lower left")
    axes[0].set(ylabel="starts that find the truth (%)")
    text = (
        f"Runs stop after {_ITERATIONS} steps of L-BFGS. "
        f"Each rate is over {trials} random {_ROWS} &times; {_ROWS} problems of rank one, with one random "
        f"start each, and success is a factor within {_RECOVERED:.0%} of the true one. The extra weight is "
        "on the diagonal, the measurements are Gaussian, and the one-bit labels are averaged. For sensing "
        "the ratio comes from a search on one operator. With the rank free, the solver adds columns until "
        "it has a convex optimum; that is the truth only if the measurements determine it."
    )
    columns = ["corollary", "setting", "beta / alpha", "condition", "rank one (%)", "rank free (%)"]
    return Section(
        "corollaries",
        "Corollaries 1 to 3: success from random starts",
        text,
        figure,
        pd.DataFrame(rows, columns=columns),
    )
