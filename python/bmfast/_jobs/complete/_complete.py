"""The public call: read the data, check it, fit it, and wrap the answer."""

import os
from dataclasses import replace
from typing import Any, Literal, Unpack

from ..._checks import non_negative, number_or_auto, one_of
from ..._data._inputs import read
from ..._engine import Settings, SolveOptions, open_session, warn_unless_certified
from ..._team import Team
from ..._warnings import warn
from ...losses._base import Loss, as_loss
from ._completion import Completion
from ._from_cells import fit_completion
from ._programs import Recipe


def complete(
    data: Any,
    *,
    lam: float | Literal["auto"] = "auto",
    loss: str | Loss = "squared",
    weights: Any = None,
    offsets: bool = True,
    count_weighting: float = 0.5,
    columns: Any = None,
    layout: Literal["long", "wide"] | None = None,
    duplicates: Literal["error", "mean", "first", "last"] = "error",
    unlisted: Literal["missing", "zero"] = "missing",
    empty: Literal["fill", "keep"] = "fill",
    clip: bool | tuple[Any, Any] | None = False,
    standardize: bool | None = None,
    row_features: Any = None,
    col_features: Any = None,
    validation: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    comm: Any = None,
    **options: Unpack[SolveOptions],
) -> Completion:
    """Fill the gaps of a matrix with the proven optimum of a nuclear-norm program.

    The model of cell (i, j) is ``intercept + row_offsets[i] + col_offsets[j] + U[i] @ V[j]``.

    Parameters
    ----------
    data : array, masked array, sparse matrix, DataFrame or tuple
        An array has NaN for its gaps. A sparse matrix's stored cells, zeros included, are its observations.
        Both are addressed by position. A DataFrame and the tuple ``(rows, cols, values)`` are addressed by
        label. A wide DataFrame's columns that are not numeric pass through.
    lam : float or "auto"
        The weight of the nuclear norm. "auto" picks it by the error on held-out cells, and with it the
        features: the strength of yours, the pattern of observed cells, and reweighting.
    loss : str or loss
        "squared"; "logistic" for 0/1, -1/+1 or booleans; "poisson" for counts; or one of `bmfast.losses`.
    weights : array, sparse matrix, DataFrame or str, optional
        They multiply each cell's loss, and 0 makes the cell a gap. Give them in the data's form. A DataFrame
        is aligned by label, and a string names a column of a long table.
    offsets : bool
        Whether to fit the intercept and the row and column offsets.
    count_weighting : float
        The power of its number of observations by which a row's or a column's penalty grows.
    columns : (row, column, value), optional
        The names of those three columns in a long DataFrame.
    layout : {"long", "wide"}, optional
        "long" reads the first three columns as row, column and value. "wide" accepts a table with no gaps.
    duplicates : {"error", "mean", "first", "last"}
        What to do with a cell that is given more than once.
    unlisted : {"missing", "zero"}
        Whether the cells that the data does not list are gaps or observed zeros.
    empty : {"fill", "keep"}
        Whether rows and columns with no observation get the offsets, with a warning, or stay NaN.
    clip : bool or (low, high)
        Bounds on the predictions, not on the fit. True takes the observed range, and None leaves an end open.
        An end may have a bound for each column: an array, or a Series or a dict by label.
    standardize : bool, optional
        Whether to fit each column in units of its own standard deviation. If the columns seem to have
        different units, the default does so with ``lam="auto"``, and otherwise warns.
    row_features, col_features : DataFrame or array, optional
        What is known about each row or column: numbers, booleans, dates and categories, with gaps. A
        DataFrame is aligned by label, and an array by position. They predict labels with no observation.
    validation : optional
        Cells in the data's form that judge the search, in place of a tenth of the data. The final fit uses
        only those that are in `data` too.
    checkpoint : path, optional
        A file in which to save the progress. If it exists, the fit resumes from it.
    comm : mpi4py communicator, optional
        Fit together with its other processes. Each passes its own observations, split in any way, and gets
        the whole model.
    **options
        ``tol, max_rank, solver, init, seed, threads, max_time, progress, callback``, as in `bmfast.solve`.
        `init` may also be an earlier `Completion`, which is matched to this data by label. With
        `lam` given, the features and units that it chose carry over.

    Returns
    -------
    Completion

    Examples
    --------
    >>> import bmfast as bm
    >>> users, films = ["ann", "ann", "bob", "bob", "cy"], ["Heat", "Up", "Heat", "Up", "Heat"]
    >>> fit = bm.complete((users, films, [4, 2, 6, 3, 2]), lam=0.001, offsets=False)
    >>> fit.certified, fit.rank
    (True, 1)
    >>> fit.filled().round(1)
         Heat   Up
    ann   4.0  2.0
    bob   6.0  3.0
    cy    2.0  1.0
    """
    team = Team(comm)
    with team.ending_together():
        one_of(layout, "layout", "long", "wide", None)
        one_of(duplicates, "duplicates", "error", "mean", "first", "last")
        one_of(unlisted, "unlisted", "missing", "zero")
        one_of(empty, "empty", "fill", "keep")
        one_of(offsets, "offsets", True, False)
        one_of(standardize, "standardize", True, False, None)
        given_lam, settings = number_or_auto(lam, "lam"), Settings.of(options)
        recipe = Recipe(as_loss(loss), bool(offsets), non_negative(count_weighting, "count_weighting"))
        if recipe.loss.binary and duplicates == "mean":
            raise ValueError(
                "1-bit data cannot be averaged, since the mean of a yes and a no is neither. Pass "
                'duplicates="first" or duplicates="last".'
            )
        if empty == "keep" and unlisted == "zero":
            warn('empty="keep" has no effect with unlisted="zero": a row that lists nothing is all zeros.')
        if validation is not None and given_lam is not None:
            warn('validation= has no effect when lam is given: it judges the search of lam="auto".')
        if team.size > 1:
            others = duplicates, standardize, repr(clip), checkpoint is None, validation is None
            _check_shareable(team, recipe, given_lam, unlisted, settings, *others)

        cells, form = read(data, weights=weights, columns=columns, layout=layout)
        with open_session(settings, team) as session:
            fit = fit_completion(
                replace(cells, unlisted_zero=unlisted == "zero"),
                form,
                recipe,
                session,
                lam=given_lam,
                duplicates=duplicates,
                keep_empty=empty == "keep" and unlisted != "zero",
                clip=clip,
                standardize=standardize,
                checkpoint=checkpoint,
                row_features=row_features,
                col_features=col_features,
                validation=validation if given_lam is None else None,
            )
    warn_unless_certified(fit, session)
    predictor = fit.predictor
    tables = (None, None) if predictor.features is None else predictor.features.tables
    predictor.warn_of_empty(predictor.cells.row_labels, predictor.row_counts, tables[0])
    predictor.warn_of_empty(predictor.cells.col_labels, predictor.col_counts, tables[1])
    return fit


def _check_shareable(
    team: Team, recipe: Recipe, lam: float | None, unlisted: str, settings: Settings, *others: Any
) -> None:
    """Refuse what cannot be shared, and settings that would send the processes different ways."""
    refused = {
        "lam=0": lam == 0,
        f'unlisted="zero" under the {recipe.loss.name} loss': unlisted == "zero"
        and not recipe.loss.quadratic,
        f"the {recipe.loss.name} loss": not recipe.loss.kernel_spec(),
        "solver=": settings.solver is not None,
        "an init= that is not an earlier fit": not isinstance(settings.init, Completion | None),
    }
    if name := next((name for name, asked in refused.items() if asked), None):
        raise ValueError(f"A fit that is shared between processes cannot take {name}.")
    own = (
        recipe,
        lam,
        unlisted,
        settings.tol,
        settings.seed,
        settings.max_rank,
        settings.init is None,
        *others,
    )
    if any(other != own for other in team.gathered(own)):
        raise ValueError("The processes were given different options. Only their data may differ.")
