"""The job: sketch, lift, project, anchor and refine."""

import dataclasses
import math
from typing import Any, Unpack

import numpy as np

from ..._checks import Array, real_matrix, whole_number
from ..._engine import (
    Session,
    Settings,
    Solution,
    SolveOptions,
    Status,
    extended,
    open_session,
    run,
    warn_unless_certified,
)
from ..._memory import require_memory
from ..._program import PSD, Program
from ..._warnings import warn
from ...solvers import LBFGS
from ._anchors import Anchors, loose_points
from ._graph import Graph, Whitening
from ._inputs import as_anchors, as_graph, as_start
from ._layout import SPARE_DIMENSIONS, errors, flatten, principal, refine, sketch
from ._lift import SquaredDistances
from ._result import Localization

_BRIEF_LIFT = 200  # iterations; more did not give better positions on a protein, sensors or cities


def localize(
    pairs: Any,
    distances: Any = None,
    *,
    dim: int,
    anchors: Any = None,
    weights: Any = None,
    certify: bool = False,
    **options: Unpack[SolveOptions],
) -> Localization:
    """Find the positions of points from some of the distances between them.

    The points are lifted to a convex program over their Gram matrix, projected to `dim` dimensions, moved
    onto the anchors and refined. The certificate covers only the lifted program, not the positions.

    Parameters
    ----------
    pairs : array or DataFrame
        Two points per row. Whole numbers in an array are row indices of the result's `positions`, and
        anything else is a label. Without `distances`, a square table of distances with NaN for those unknown.
    distances : array, optional
        One for each pair, not squared. A pair may be measured more than once.
    dim : int
        The number of coordinates.
    anchors : dict or DataFrame, optional
        ``{point: position}`` for the points whose position is known exactly.
    weights : array, optional
        Of the same shape as the distances: 1 / sigma^2.
    certify : bool, default False
        Solve the lifted program to `tol`, which can be slow. By default it stops after a few iterations. The
        positions are as good, and the bound is valid but may be loose.
    **options
        As for `solve`: tol, max_rank, solver, init, seed, threads, max_time, progress, callback.
        `init` is an earlier result, or rough positions.

    Returns
    -------
    Localization

    Examples
    --------
    >>> import bmfast as bm
    >>> corners = {"a": [0, 0], "b": [4, 0], "c": [0, 3]}
    >>> fit = bm.localize([("a", "d"), ("b", "d"), ("c", "d")], [5, 3, 4], dim=2, anchors=corners)
    >>> fit.labels[3], fit.positions[3].round(3).tolist()
    ('d', [4.0, 3.0])
    """
    settings, dim = Settings.of(options), whole_number(dim, "dim", 1)
    brief = not certify and settings.solver is None
    if brief:
        settings = dataclasses.replace(settings, solver=LBFGS(max_iterations=_BRIEF_LIFT))
    measured, labels = as_graph(pairs, distances, weights)
    settings = dataclasses.replace(settings, init=as_start(settings.init, labels))
    require_memory(
        32 * (len(measured.pairs) + 12 * measured.size) * (dim + 16), f"Placing points in {dim:,} dimensions"
    )
    known = Anchors(*as_anchors(anchors, labels, dim))
    loose = loose_points(measured, known, labels)
    with open_session(settings) as session:
        lift, positions = _place(known.linked(measured), known, session)
    warn_unless_certified(lift, session)
    residuals = errors(measured, positions)
    anchored = np.isin(np.arange(measured.size), known.points)
    positions[~anchored & (np.diff(measured.lengths.indptr) == 0)] = np.nan
    verdict = lift.message
    if brief and lift.status == Status.ITERATION_LIMIT:
        verdict = f"Not certified: it was solved only to a gap of {lift.gap:.2g}. Pass certify=True to go on."
        if "tol" in options:
            warn("tol= has had no effect: the lifted program is solved to it only with certify=True.")
    return extended(
        Localization,
        lift,
        message=f"Nothing is proven about the positions. Of the lifted program: {verdict}",
        seconds=session.seconds,
        positions=positions,
        labels=labels,
        anchored=anchored,
        loose=loose,
        pairs=measured.pairs,
        distances=measured.distances,
        residuals=residuals,
        rms_residual=math.sqrt(np.average(residuals**2, weights=measured.weights)),
    )


def _place(graph: Graph, anchors: Anchors, session: Session) -> tuple[Solution, Array]:
    """The lift, and the better of two layouts: the one that it started from, and the one that it gives."""
    f, dim, init = SquaredDistances(graph), anchors.places.shape[1], session.settings.init
    whitening, should_stop = f.whitening, session.should_stop
    if init is None:
        rough = sketch(graph, dim + SPARE_DIMENSIONS, np.random.default_rng(session.settings.seed))
        start = first = flatten(whitening, rough, dim, should_stop)
    else:
        if isinstance(init, tuple) and len(init) == 2 and np.ndim(init[0]) == 2 and np.array_equal(*init):
            init = init[0]
        start = real_matrix(init.U if isinstance(init, Solution) else init, "init", graph.size)
        if not np.isfinite(start).all():
            raise ValueError("init must be finite.")
        first = flatten(whitening, start, dim, should_stop)
    variable = PSD(whitening.size)
    lift = run(Program(f, variable), session, session.plan(init=whitening.factor(start)))
    U, V, values = variable.low_rank(variable.canonical(graph.centred(whitening.positions(lift.factor))))
    lift = dataclasses.replace(lift, U=U, V=V, singular_values=values)
    layouts = [first, flatten(whitening, lift.U, dim, should_stop)]
    if len(anchors.points):
        held = Whitening(graph, anchors.points)
        layouts = [refine(held, anchors.applied(graph, graph.centred(each)), should_stop) for each in layouts]
    best = min(layouts, key=lambda layout: graph.weights @ errors(graph, layout) ** 2)
    return lift, best if len(anchors.points) else principal(graph, best, dim)
