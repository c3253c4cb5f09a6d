"""The public call: check the options, survey the table, and fit."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from ..._checks import Array
from ..._data._columns import plain
from ..._data._gap_codes import checked_missing, with_gaps
from ..._data._labels import describe, show
from ..._data._times import checked_order
from ..._engine import ConvergenceWarning, Settings, open_session
from ..._warnings import warn
from ._columns import TableColumns, as_frame
from ._fit import fit
from ._result import Imputation, listed
from ._survey import EXCLUDED, IDENTIFIER, TEXT, Survey, survey

_START_TOL = 1e-2  # the gap to which the low-rank start is certified; a closer start gave no better fills


def impute(
    table: Any,
    *,
    categorical: Iterable[Any] = (),
    exclude: Iterable[Any] = (),
    missing: Any = None,
    ordered: bool | Literal["auto", "columns"] = "auto",
    clip: Literal["auto"] | bool | Mapping[Any, tuple[float | None, float | None]] = "auto",
    seed: int = 0,
    threads: int | None = None,
    max_time: float | None = None,
    progress: bool = False,
) -> Imputation:
    """Fill the gaps of a table of numbers, yes/no columns and categories, and say how uncertain they are.

    From a low-rank fit, it learns the rows' covariance and mixtures of Gaussians, and what follows from
    the rows' order and groups. Held-out cells weigh these models. That is a likelihood fit, which has no
    certificate.

    Parameters
    ----------
    table : DataFrame, array or masked array
        One row for each case. Dates and recurring identifiers inform the fills. They pass through unchanged,
        like other identifiers and free text.
    categorical : list of column labels, optional
        Columns to treat as categories whatever their dtype, such as numeric codes.
    exclude : list of column labels, optional
        Columns to pass through, unused and unfilled.
    missing : value or list of values, optional
        Values that stand for a gap, such as -999. ``()`` says that none does.
    ordered : {"auto", True, "columns", False}
        "auto" uses the order of the rows or the columns if their labels, or a column, are times. True takes
        the rows as they stand, and "columns" the columns.
    clip : "auto", bool or dict
        True keeps fills within each column's observed range, and so does "auto", except that a series may
        leave it by its width. Intervals and draws, and with False fills too, have only natural bounds, such
        as 0. A dict gives some columns their own ``(low, high)``, where None leaves an end open.
    seed : int
        It decides the held-out cells and the mixtures' starts.
    threads : int, optional
    max_time : float, optional
        Seconds, after which the fit ends with the candidates that it has.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> import bmfast as bm
    >>> import pandas as pd
    >>> pets = pd.DataFrame({"kind": ["cat", "dog"] * 20, "kg": pd.array([4, 30] * 20, dtype="Int64")})
    >>> pets.loc[0, "kind"] = pets.loc[1, "kg"] = None
    >>> bm.impute(pets).filled().head(2)
      kind  kg
    0  cat   4
    1  dog  30
    """
    settings = Settings(tol=_START_TOL, seed=seed, threads=threads, max_time=max_time, progress=progress)
    missing, ordered = checked_missing(missing), checked_order(ordered)
    frame, dtype = as_frame(table)
    ordered = False if dtype is not None and ordered == "auto" else ordered  # an array has no order
    if frame.size == 0:
        raise ValueError(f"The table is empty: it has {len(frame):,} rows and {frame.shape[1]:,} columns.")
    with open_session(settings) as session:
        categories, excluded = _places(frame, categorical, "categorical"), _places(frame, exclude, "exclude")
        frame = with_gaps(frame.copy(), missing, also=categories, but=excluded)
        found = survey(frame, categories, excluded, ordered, has_codes=missing is None)
        gap_counts = _gap_counts(frame, found)
        _report_gaps_left(found.columns, gap_counts)
        ensemble = fit(frame, found, ordered, clip, session)
        status = str(session.limit() or "finished")
    if status == "interrupted":
        warn("The fit was interrupted, and uses the candidates that it had.", ConvergenceWarning)
    saved = ensemble.columns.saved
    return Imputation(
        status=status,
        seconds=session.seconds,
        table=frame if len(saved) == frame.shape[1] else frame.iloc[:, saved],
        array_dtype=dtype,
        ensemble=ensemble,
        threads=threads,
        missing=missing,
        wild=found.wild,
        gap_counts=gap_counts,
        _given=frame,
    )


def _gap_counts(frame: Any, found: Survey) -> Array:
    columns, counts = found.columns, np.zeros(frame.shape[1], dtype=np.int64)
    counts[columns.places] = np.isnan(found.values).sum(axis=0)
    np.subtract.at(counts, columns.places[found.wild.cols], 1)
    counts[columns.passed] = [plain(frame.iloc[:, place]).isna().sum() for place in columns.passed]
    return counts


def _report_gaps_left(columns: TableColumns, gap_counts: Array) -> None:
    """Warn of gaps in columns that pass through unasked. If no column at all is used, refuse the table."""
    unfilled = np.setdiff1d(np.flatnonzero(gap_counts), columns.places[columns.is_filled])
    left = {
        columns.names[place]: columns.kinds[place] for place in unfilled if columns.kinds[place] != EXCLUDED
    }
    advice = " To fill a column of labels, name it in categorical=." * bool(
        {TEXT, IDENTIFIER} & {*left.values()}
    )
    if left and len(columns.places) == 0:
        raise ValueError(f"The table has no column to learn from. It has gaps in {listed(left)}.{advice}")
    if left:
        warn(f"Gaps are left in columns that pass through: {listed(left)}.{advice}")


def _places(frame: Any, labels: Iterable[Any], option: str) -> set[int]:
    places: set[int] = set()
    for label in [labels] if isinstance(labels, str | int) else labels:
        if label not in frame.columns:
            raise ValueError(
                f"{option}= names {show(label)}, but the table has {describe('column', frame.columns)}."
            )
        places.update(np.atleast_1d(np.arange(frame.shape[1])[frame.columns.get_loc(label)]).tolist())
    return places
