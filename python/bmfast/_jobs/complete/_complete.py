"""The public call. Each of its steps returns a value, and calls no earlier step."""

import os
from dataclasses import replace
from typing import Any, Literal, Unpack

from ..._checks import one_of
from ..._data._cells import Cells
from ..._data._gap_codes import with_gaps, with_table_gaps
from ..._data._inputs import Form, read
from ..._engine import Settings, SolveOptions, open_session, warn_unless_certified
from ..._team import Team
from ...losses._base import Loss
from ._checkpoint import Keeper
from ._completion import Completion
from ._options import Options
from ._part import Part
from ._prepare import prepare
from ._search import search
from ._sharing import share_out
from ._smoothing import choose_smoothing
from ._solve import as_completion, gather, solve_final


def complete(
    data: Any,
    *,
    lam: float | Literal["auto"] = "auto",
    loss: str | Loss = "squared",
    weights: Any = None,
    offsets: bool = True,
    count_weighting: float | Literal["auto"] = "auto",
    columns: Any = None,
    layout: Literal["long", "wide"] | None = None,
    missing: Any = None,
    ordered: bool | Literal["auto", "columns"] = "auto",
    duplicates: Literal["error", "mean", "first", "last"] = "error",
    unlisted: Literal["missing", "zero"] = "missing",
    empty: Literal["fill", "keep"] = "fill",
    clip: Literal["auto"] | bool | tuple[Any, Any] | None = "auto",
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
    count_weighting : float or "auto"
        The power of its number of observations by which a row's or a column's penalty grows. "auto" is 0.5,
        unless the search for lam finds 0 better.
    columns : (row, column, value), optional
        The names of those three columns in a long DataFrame.
    layout : {"long", "wide"}, optional
        "long" reads the first three columns as row, column and value. "wide" accepts a table with no gaps.
    missing : number or sequence, optional
        Values that stand for a gap, such as -999. By default, a repeated value that looks like such a code
        is refused, and ``()`` says that there is none.
    ordered : {"auto", True, "columns", False}
        "auto" uses the order of the rows or the columns if their labels, or a column, are times. True takes
        the rows as they stand, and "columns" the columns. Held-out cells choose how far that side is
        smoothed, if at all. A smooth side has no offsets, count weighting or features.
    duplicates : {"error", "mean", "first", "last"}
        What to do with a cell that is given more than once.
    unlisted : {"missing", "zero"}
        Whether the cells that the data does not list are gaps or observed zeros.
    empty : {"fill", "keep"}
        Whether rows and columns with no observation get the offsets, with a warning, or stay NaN.
    clip : "auto", bool or (low, high)
        Bounds on the predictions, not on the fit. "auto" keeps to the ends of a scale such as stars, and True
        to the observed range. None leaves an end open. An end may have a bound for each column: an array, or
        a Series or a dict by label.
    standardize : bool, optional
        Whether to fit each column in units of its own standard deviation. By default held-out cells decide,
        and a given `lam` is refused if they leave its units in doubt.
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
        `lam` given, the features, units, count weighting and smoothing that it chose carry over.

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
        asked = Options.checked(
            settings=Settings.of(options),
            lam=lam,
            loss=loss,
            offsets=offsets,
            count_weighting=count_weighting,
            missing=missing,
            ordered=ordered,
            duplicates=duplicates,
            unlisted=unlisted,
            empty=empty,
            clip=clip,
            standardize=standardize,
            row_features=row_features,
            col_features=col_features,
            validation=validation,
            checkpoint=checkpoint,
        )
        cells, form = _read(data, weights, columns, layout, asked)
        with open_session(asked.settings, team) as session:
            cells, part = share_out(cells, asked, team) if team.size > 1 else (cells, Part.whole(cells.shape))
            prepared = prepare(cells, part, form, asked)
            del cells  # a large fit needs the room
            keeper = None if checkpoint is None else Keeper(checkpoint, prepared)
            choice = search(prepared, keeper, session)
            if choice.data.order:
                choice = choose_smoothing(choice, keeper, session)
            fit = solve_final(choice, keeper, session)
            result = as_completion(gather(fit, choice.data), choice, form)
    warn_unless_certified(result, session)
    result.predictor.warn_of_empty_sides()
    return result


def _read(data: Any, weights: Any, columns: Any, layout: str | None, options: Options) -> tuple[Cells, Form]:
    one_of(layout, "layout", "long", "wide", None)
    data = with_table_gaps(data, options.missing, columns is None and layout != "long")
    cells, form = read(data, weights=weights, columns=columns, layout=layout)
    return replace(with_gaps(cells, options.missing), unlisted_zero=options.unlisted_zero), form
