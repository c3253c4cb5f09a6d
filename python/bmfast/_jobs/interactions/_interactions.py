"""The public call: read the events, choose what was left open, and fit them all."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import non_negative, number_or_auto, whole_number
from ..._data._cells import Cells, Confidence
from ..._data._events import read_events, read_validation
from ..._engine import Settings, SolveOptions, Status, open_session, warn_unless_certified
from ...losses import Squared
from ..complete._completion import Completion
from ..complete._options import Options
from ..complete._part import Part
from ..complete._prepare import prepare
from ..complete._programs import Recipe
from ..complete._solve import as_completion, gather, solve_final
from ._search import FIRST_CONFIDENCE, Given, search


def interactions(
    events: Any,
    *,
    columns: Any = None,
    lam: float | Literal["auto"] = "auto",
    confidence: float | Literal["auto"] = "auto",
    rank: int | Literal["auto"] | None = "auto",
    count_weighting: float = 0.5,
    row_features: Any = None,
    col_features: Any = None,
    validation: Any = None,
    **options: Unpack[SolveOptions],
) -> Completion:
    """Learn to recommend items from a log of clicks, plays or purchases.

    A user and an item with an event make a cell of value 1 and weight ``1 + confidence * log2(1 + amount /
    median amount)``. Every other cell is a 0 of weight 1. The fit minimises half the weighted squared error
    plus `lam` times the nuclear norm. Whatever is "auto" is chosen by NDCG at 10 on held-out events.

    Parameters
    ----------
    events : DataFrame, tuple or sparse matrix
        A table of two or three columns, ``(users, items)``, ``(users, items, amounts)``, or a matrix of
        amounts with one row for each user. The amounts of repeated events add up, and each is 1 by default.
    columns : (user, item) or (user, item, amount), optional
        The names of those columns in a DataFrame.
    lam : float or "auto"
    confidence : float or "auto"
    rank : int, "auto" or None
        The most terms. "auto" stops raising it once the ranking stops improving, and `gap` then says how far
        the convex optimum may be. With None there is no limit, and the fit is certified.
    count_weighting : float
        The power of its number of distinct items or users by which a user's or an item's penalty grows.
    row_features, col_features : DataFrame or array, optional
        Those of the users and of the items, as in `complete`.
    validation : optional
        Other events to judge by, such as later ones, instead of a held-out part of `events`.
    **options
        ``tol, max_rank, solver, init, seed, threads, max_time, progress, callback``, as in `bmfast.solve`.
        `init` may be an earlier fit. If `lam` is given too, its other choices are kept.

    Returns
    -------
    Completion

    Examples
    --------
    >>> import bmfast as bm
    >>> users = ["ann", "ann", "bob", "bob", "cy", "di"]
    >>> items = ["tea", "milk", "tea", "milk", "tea", "beer"]
    >>> bm.interactions((users, items), lam=1.0).recommend("cy", n=1)["column"].tolist()
    ['milk']
    """
    settings = Settings.of(options)
    given = Given(
        number_or_auto(confidence, "confidence"),
        number_or_auto(lam, "lam", zero=False),
        rank if rank is None or rank == "auto" else whole_number(rank, "rank", 1),
    )
    asked = Options(
        recipe=Recipe(Squared(), False, non_negative(count_weighting, "count_weighting")),
        settings=settings,
        lam=given.lam,
        missing=(),
        unlisted_zero=True,
        row_features=row_features,
        col_features=col_features,
    )
    amounts, form, has_amounts = read_events(events, columns)
    given, rule = _first_rule(amounts, has_amounts, given, asked.earlier)
    held = None if validation is None else read_validation(validation, amounts, form)
    with open_session(settings) as session:
        data = prepare(amounts.as_events(rule), Part.whole(amounts.shape), form, asked, held)
        choice, ranking = search(data, amounts, given, session)
        fit = as_completion(gather(solve_final(choice, None, session), data), choice, form)
    warn_unless_certified(fit, session)
    message = fit.message
    if given.rank == "auto" and fit.status == Status.RANK_LIMIT and fit.rank != settings.max_rank:
        message += " It would hardly rank better. To certify, pass rank=None."
    return replace(fit, held_out_ranking=ranking, message=message)


def _first_rule(
    amounts: Cells, has_amounts: bool, given: Given, earlier: Completion | None
) -> tuple[Given, Confidence]:
    """The confidence to start from. With lam given, an earlier fit's choices fill in for the caller's."""
    if not len(amounts):
        raise ValueError("The log has no events with an amount above 0.")
    if given.lam is not None and earlier and (rule := earlier.predictor.cells.confidence):
        confidence = rule.strength if given.confidence is None else given.confidence
        rank = earlier.choices.max_rank if given.rank == "auto" else given.rank
        return Given(confidence, given.lam, rank), replace(rule, strength=confidence)
    typical = float(np.median(amounts.values))
    strength = FIRST_CONFIDENCE if given.confidence is None else given.confidence
    return given, Confidence(strength, typical, typical if has_amounts else 1.0)
