"""The public call: read the data, check it, fit it, and wrap the answer."""

import os
from dataclasses import asdict, replace
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import magnitude, non_negative, refuse_tiny
from ..._data._cells import Cells, cleaned
from ..._data._chunks import tally
from ..._data._inputs import Form, read
from ..._data._units import choose_units, extremes
from ..._engine import Settings, SolveOptions, open_session, warn_unless_certified
from ..._model import _exchange
from ..._model._checkpoint import Keeper
from ..._model._completion import Choices, Completion
from ..._model._fit import Fitter
from ..._model._part import Part
from ..._model._predictor import Predictor
from ..._model._program import Recipe
from ..._model._warm_start import start_from
from ..._team import Team
from ...losses._base import Loss, as_loss
from ...operators import Entries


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
    clip: bool | tuple[float | None, float | None] | None = False,
    standardize: bool | None = None,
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
        The weight of the nuclear norm. "auto" picks it by the error on held-out cells.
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
    standardize : bool, optional
        Whether to fit each column in units of its own standard deviation. The default does not, and warns if
        the columns seem to have different units.
    checkpoint : path, optional
        A file in which to keep the progress. If it exists, the fit goes on from it.
    comm : mpi4py communicator, optional
        Fit together with its other processes. Each passes its own observations, split in any way, and gets
        the whole model.
    **options
        ``tol, max_rank, solver, init, seed, threads, max_time, progress, callback``, as in `bmfast.solve`.
        `init` may also be an earlier `Completion`, which is matched to this data by label.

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
        _check_choice("layout", layout, "long", "wide", None)
        _check_choice("duplicates", duplicates, "error", "mean", "first", "last")
        _check_choice("unlisted", unlisted, "missing", "zero")
        _check_choice("empty", empty, "fill", "keep")
        _check_choice("offsets", offsets, True, False)
        _check_choice("standardize", standardize, True, False, None)
        if isinstance(lam, str) and lam != "auto":
            raise ValueError(f'lam must be a number or "auto", not {lam!r}.')
        given_lam = None if isinstance(lam, str) else non_negative(lam, "lam")
        settings, loss = Settings.of(options), as_loss(loss)
        if loss.name == "logistic" and duplicates == "mean":
            raise ValueError(
                'The mean of a yes and a no is neither. Pass duplicates="first" or duplicates="last".'
            )
        unlisted_zero = unlisted == "zero"
        recipe = Recipe(loss, bool(offsets), non_negative(count_weighting, "count_weighting"), unlisted_zero)

        cells, form = read(data, weights=weights, columns=columns, layout=layout)
        part = Part.whole(cells.shape)
        if team.size > 1:
            others = duplicates, standardize, clip, checkpoint is None
            _exchange.check_shareable(team, recipe, given_lam, settings, *others)
            cells, part = _exchange.exchanged(cells, team)
        entries: Entries | None = None
        if len(cells):
            cells, entries = cleaned(cells, duplicates=duplicates, unlisted_zero=unlisted_zero)
        if team.sum(len(cells)) == 0:
            raise _nothing_observed(cells, unlisted_zero, weights is not None)
        refuse_tiny(team.max(magnitude(cells.values)))
        if given_lam is None or part.is_shared:
            entries = None  # the fit starts on another operator, and needs the room
        units = choose_units(
            cells,
            loss,
            team,
            standardize=standardize,
            offsets=offsets,
            clip=clip,
            unlisted_zero=unlisted_zero,
        )
        own = part.own_cells(replace(cells, values=units.targets(cells), origins=None))
        if offsets and not unlisted_zero:
            _refuse_one_outcome(cells, loss, team)
        cells, start, keeper = replace(cells, origins=None), None, None
        if isinstance(settings.init, Completion):
            start, settings = start_from(settings.init._predictor, cells, units), replace(settings, init=None)
        if checkpoint is not None:
            program = asdict(recipe) | {
                "loss": loss,
                "standardize": bool(standardize),
                "lam": given_lam or lam,
            }
            keeper = Keeper(
                checkpoint, cells, part, **program, seed=settings.seed, max_rank=settings.max_rank
            )
        row_counts, col_counts = _counts(cells, unlisted_zero, team)
        if part.is_shared:
            cells, form = cells.at(np.arange(0)), Form(form.long_columns)

        with open_session(settings, team) as session:
            fit = Fitter(own, part, recipe, session, keeper).fit(given_lam, entries, start)
    warn_unless_certified(fit.solution, session)
    predictor = Predictor(
        cells=cells.owned(),
        form=form,
        model=fit.model,
        units=units,
        row_counts=row_counts,
        col_counts=col_counts,
        unlisted_zero=unlisted_zero,
        keep_empty=empty == "keep" and not unlisted_zero,
        has_cells=not part.is_shared,
    )
    predictor.warn_of_empty(cells.row_labels, row_counts)
    predictor.warn_of_empty(cells.col_labels, col_counts)
    return Completion._of(fit, predictor, Choices(recipe, duplicates, settings.seed, settings.max_rank))


def _counts(cells: Cells, unlisted_zero: bool, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """The cells listed in each row, and the observations in each column: with unlisted zeros, the others."""
    cols = cells.cols[cells.values != 0] if unlisted_zero else cells.cols
    return team.sum(tally(cells.rows, cells.shape[0])), team.sum(tally(cols, cells.shape[1]))


def _nothing_observed(cells: Cells, unlisted_zero: bool, weighted: bool) -> ValueError:
    found = ("zeros" if unlisted_zero else "gaps") + (" and weights of 0" if weighted else "")
    return ValueError(
        f"The data has no observations: in its {cells.shape[0]:,} x {cells.shape[1]:,} cells there is "
        f"nothing but {found}."
    )


def _check_choice(name: str, value: Any, *choices: Any) -> None:
    if np.ndim(value) or value not in choices:
        *others, last = (f'"{choice}"' if isinstance(choice, str) else str(choice) for choice in choices)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")


def _refuse_one_outcome(cells: Cells, loss: Loss, team: Team) -> None:
    """The intercept of such data runs off to infinity, so the program has no optimum."""
    if loss.name not in ("logistic", "poisson"):
        return
    low, high = extremes(cells.values, team)
    if low == high and (loss.name == "logistic" or low == 0):
        advice = ' If only the ones are listed, pass unlisted="zero".' if low > 0 else ""
        raise ValueError(
            f'Every observed value is {low:g}, which leaves loss="{loss.name}" nothing to tell apart.{advice}'
        )
