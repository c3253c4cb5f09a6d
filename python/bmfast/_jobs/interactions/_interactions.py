"""The public call: read the events, choose what was left open, and fit them all."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import non_negative, number_or_auto, whole_number
from ..._data._cells import Cells
from ..._data._confidence import Confidence
from ..._data._events import read_events, read_validation
from ..._engine import Settings, SolveOptions, Status, open_session, warn_unless_certified
from ..._fitting._hold_out import FEWEST_HELD_OUT, cell_keys, hashed_split, share_of
from ..._team import ALONE
from ...losses import Squared
from ..complete._completion import Completion
from ..complete._features import Features
from ..complete._from_cells import fit_completion, given_features
from ..complete._programs import Recipe
from ._search import FIRST_CONFIDENCE, Given, Search, Setting, first_lam, widened

# Where the rank limit binds. On Last.fm, 600 further sweeps lower the objective by only 0.03%.
_ACCURACY_AT_LIMIT = 1e-2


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
    recipe = Recipe(Squared(), False, non_negative(count_weighting, "count_weighting"))
    amounts, form, has_amounts = read_events(events, columns)
    if not len(amounts):
        raise ValueError("The log has no events with an amount above 0.")
    typical = float(np.median(amounts.values))
    rule = Confidence(FIRST_CONFIDENCE, typical, typical if has_amounts else 1.0)
    features = given_features(amounts, row_features, col_features, ALONE)
    if given.lam is not None and isinstance(settings.init, Completion):
        given, rule, features = _carried_over(settings.init, given, rule, features)
    limit = min(each for each in (*amounts.shape, settings.max_rank, given.rank) if isinstance(each, int))
    rule = rule if given.confidence is None else replace(rule, strength=given.confidence)
    first = given.lam or first_lam(amounts, rule, recipe.count_weighting)
    setting = Setting(rule.strength, first, limit, features.strengths)

    with open_session(settings) as session:
        start = [np.empty((size, 0)) for size in amounts.shape]
        found: dict[str, Any] = {}
        if validation is not None:
            parts: tuple[Cells, Cells] | None = amounts, read_validation(validation, amounts, form)
        else:
            parts = _split(amounts, settings.seed) if given.leaves_a_choice else None
        if parts:
            search = Search(*parts, rule, recipe, features, session)
            best = search.run(setting, given)
            setting, start = best.setting, [best.U, best.V]
            found = {"held_out_ranking": search.ranking(), "path": None if given.lam else search.path()}

        cells, init = amounts.as_events(replace(rule, strength=setting.confidence)), settings.init
        if init is None and (parts or isinstance(given.rank, int)):
            init = widened(start, setting.rank, cells, settings.seed)
        max_rank = settings.max_rank if given.rank is None else setting.rank
        session.settings = replace(settings, max_rank=max_rank, init=init)
        session.accuracy_at_limit = _ACCURACY_AT_LIMIT
        features = replace(features, strengths=setting.strengths)
        fit = fit_completion(cells, form, recipe, session, lam=setting.lam, chosen_features=features)
    warn_unless_certified(fit, session)
    if given.rank == "auto" and fit.status == Status.RANK_LIMIT and fit.rank != settings.max_rank:
        found["message"] = f"{fit.message} It would hardly rank better. To certify, pass rank=None."
    return replace(fit, **found)


def _carried_over(
    earlier: Completion, given: Given, rule: Confidence, features: Features
) -> tuple[Given, Confidence, Features]:
    """The choices of an earlier fit to events, wherever the caller has made none."""
    if (own := earlier.predictor.cells.confidence) is None:
        return given, rule, features
    if earlier.predictor.features is not None:
        features = earlier.predictor.features.carried_to(features)
    confidence = own.strength if given.confidence is None else given.confidence
    rank = earlier.choices.max_rank if given.rank == "auto" else given.rank
    return Given(confidence, given.lam, rank), own, features


def _split(amounts: Cells, seed: int) -> tuple[Cells, Cells] | None:
    """The events to fit and those to judge by, unless there are too few."""
    kept, held = hashed_split(amounts, cell_keys(amounts.shape, seed), share_of(len(amounts)))
    return (kept, held) if len(kept) and len(held) >= FEWEST_HELD_OUT else None
