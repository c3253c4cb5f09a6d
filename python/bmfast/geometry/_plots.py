"""Pictures of the landscape. Each function returns a matplotlib figure, and draws on `ax` if one is given."""

from typing import Any

import numpy as np

from .._checks import Array, positive, whole_number
from .._engine import Solution
from .._figures import new_figure
from .._program import Point, Problem
from .._program._problems import as_direction
from ._classify import Kind, classify
from ._critical import critical_points, window
from ._local import Local, checked_point

_MARKS = {
    Kind.OPTIMAL: ("*", 15, "gold"),
    Kind.STRICT_SADDLE: ("X", 9, "white"),
    Kind.LOCAL_MINIMUM: ("o", 9, "tab:red"),
    Kind.DEGENERATE: ("D", 7, "tab:orange"),
}
_LEVELS = 18
_TOL = 1e-4


def plot_landscape(problem: Problem, *, limit: float | None = None, ax: Any = None) -> Any:
    """Contours of a problem in two variables, with its critical points marked by kind.

    `problem` and `limit` are as for `critical_points`.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[1, 1], [1, 1]], weights=[[4, 1], [1, 4]])
    >>> plot_landscape(bm.PSDProblem(f)).axes[0].get_legend_handles_labels()[1]
    ['optimal', 'strict saddle', 'local minimum']
    """
    limit, ax = window(problem, limit), _axes(ax)
    _contours(ax, problem.program.at(np.zeros((2, 1))), np.eye(2)[:, :, None], limit, 81)
    points = critical_points(problem, limit=limit)
    kinds = np.array([classify(problem, point).kind for point in points])
    for kind, (marker, size, colour) in _MARKS.items():
        if kind in kinds:
            style = {"ms": size, "mfc": colour, "mec": "black", "label": kind.replace("_", " ")}
            ax.plot(*points[kinds == kind].T, marker, **style)
    ax.set(xlabel="first entry", ylabel="second entry")
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        columnspacing=0.6,
        handletextpad=0.1,
    )
    return ax.figure


def plot_slice(
    problem: Problem, factor: Any, *, directions: Any = None, limit: float | None = None, ax: Any = None
) -> Any:
    """Contours of the objective on a plane through a point.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
    factor : array or (U, V)
    directions : two arrays of the factor's shape, optional
        Each is scaled to unit length. By default they are the two of lowest curvature, rotations aside.
    limit : float, optional
        How far to go along each. By default the length of the factor's longest column, or 1 at the origin.
    ax : matplotlib axes, optional

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]]))
    >>> plot_slice(problem, [[2.0, 0.0], [0.0, 0.0]]).axes[0].get_xlabel()
    'first direction (curvature -2)'
    """
    point, ax = checked_point(problem, factor), _axes(ax)
    if directions is None:
        directions = Local(point, np.random.default_rng(0)).eigenpairs(10 * _TOL, 2)[0].vectors[:2]
    plane = [as_direction(D, point.factor) for D in directions]
    if len(plane) != 2 or not all(0 < np.linalg.norm(D) < np.inf for D in plane):
        raise ValueError("A slice needs two directions, each finite and not 0.")
    plane = [D / np.linalg.norm(D) for D in plane]
    if limit is None:
        terms = point.program.variable.terms(point.factor)
        limit = float(np.linalg.norm(terms, axis=0).max(initial=0)) or 1.0
    _contours(ax, point, np.array(plane), positive(limit, "limit"), 41 if point.factor.size < 10_000 else 15)
    ax.plot(0, 0, "o", mfc="white", mec="black")
    first, second = (f"direction (curvature {point.hessian_form(D):.3g})" for D in plane)
    ax.set(xlabel=f"first {first}", ylabel=f"second {second}")
    return ax.figure


def plot_spectrum(problem: Problem, factor: Any, *, count: int = 8, ax: Any = None) -> Any:
    """The Hessian's eigenvalues, without the zeros that rotations cause.

    All are shown for a factor of up to 400 entries, and the lowest `count` for a larger one.

    Examples
    --------
    >>> import bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]]))
    >>> plot_spectrum(problem, [[2.0, 0.0], [0.0, 0.0]]).axes[0].get_title()
    '1 of these 3 is negative'
    """
    local, ax = Local(checked_point(problem, factor), np.random.default_rng(0)), _axes(ax)
    pairs, zero = local.eigenpairs(10 * _TOL, whole_number(count, "count", 1))
    places, negative = np.arange(1, len(pairs.values) + 1), pairs.values < -zero / 10
    ax.axhline(0, color="grey", lw=0.8)
    for chosen, colour in ((negative, "tab:red"), (~negative, "tab:blue")):
        ax.plot(places[chosen], pairs.values[chosen], ".", color=colour)
    title = f"{negative.sum()} of these {len(places)} {'is' if negative.sum() == 1 else 'are'} negative"
    ax.set(xlabel="place, from the lowest", ylabel="eigenvalue of the Hessian", title=title)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax.figure


def plot_history(solution: Solution) -> Any:
    """The objective with its proven lower bound, the gap and the rank, against time.

    Where a job tried several values of lam, only the rounds at the last are shown.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[3.0, 0.0], [0.0, 2.0]])
    >>> [ax.get_ylabel() for ax in plot_history(bm.solve(bm.NuclearProblem(f, lam=1.0))).axes]
    ['objective', 'relative gap (estimated until the end)', 'rank']
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"solution must be the result of a solve or a job, not {type(solution).__name__}.")
    rounds = [each for each in solution.history if each.lam == solution.history[-1].lam]
    seconds, _, _, ranks, objectives, bounds, gaps = np.array(rounds, float).reshape(-1, 7).T
    figure, (values, gap, rank) = new_figure(
        3, f"{solution.status.replace('_', ' ')} at rank {solution.rank}"
    )
    values.plot(seconds, objectives, marker=".", label="objective")
    values.step(seconds, bounds, marker=".", where="post", label="proven lower bound")
    values.set(xlabel="seconds", ylabel="objective")
    values.legend(frameon=False, loc="center left")
    gap.semilogy(seconds, np.maximum(gaps, np.finfo(float).eps), marker=".")
    gap.set(xlabel="seconds", ylabel="relative gap (estimated until the end)")
    rank.step(seconds, ranks, marker=".", where="post")
    rank.set(xlabel="seconds", ylabel="rank")
    rank.locator_params(axis="y", integer=True, min_n_ticks=1)
    for panel in figure.axes:
        panel.locator_params(axis="x", nbins=5)
    return figure


def _axes(ax: Any) -> Any:
    return new_figure(1, "")[1][0] if ax is None else ax


def _contours(ax: Any, point: Point, plane: Array, limit: float, steps: int) -> None:
    from matplotlib.colors import BoundaryNorm

    ticks, (A, B) = np.linspace(-limit, limit, steps), plane
    with np.errstate(all="ignore"):
        heights = [[point.program.at(point.factor + s * A + t * B).value for s in ticks] for t in ticks]
    values = np.ma.masked_invalid(heights)
    # A quartic's far slopes would take all of evenly spaced levels, so each band covers an equal area.
    levels = np.unique(np.quantile(values.compressed(), np.linspace(0, 1, _LEVELS)))
    if len(levels) > 1:
        bands = ax.contourf(ticks, ticks, values, levels, cmap="viridis", norm=BoundaryNorm(levels, 256))
        marks = levels[::4]
        bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label="objective")
        places = 1 - int(np.floor(np.log10(np.diff(marks, append=np.inf).min(initial=np.ptp(levels)))))
        bar.set_ticks(marks, labels=[f"{mark + 0:.12g}" for mark in marks.round(places)])
    ax.set(aspect="equal", xlim=(-limit, limit), ylim=(-limit, limit))
