"""The public call: survey the columns, weigh the candidates, and refit those that have weight."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._data._labels import Labels, describe, show
from ..._data._suspects import warn_of_gap_code
from ..._engine import ConvergenceWarning, Session, Settings, open_session
from ..._warnings import warn
from ._candidate import CLOSE, converge
from ._coding import Coding, cells_of, is_skewed
from ._columns import TableColumns, survey
from ._ensemble import Ensemble, shrunk
from ._errors import Errors
from ._folds import informative, sample_rows
from ._kinds import EXCLUDED, IDENTIFIER, TEXT
from ._result import Imputation, listed
from ._search import Search, announce
from ._tables import as_frame

_STEPS_AFTER_SAMPLING = 2
_START_TOL = 1e-2  # the gap to which the low-rank start is certified; a closer start gave no better fills


def impute(
    table: Any,
    *,
    categorical: Iterable[Any] = (),
    exclude: Iterable[Any] = (),
    clip: bool | Mapping[Any, tuple[float | None, float | None]] = True,
    seed: int = 0,
    threads: int | None = None,
    max_time: float | None = None,
    progress: bool = False,
) -> Imputation:
    """Fill the gaps of a table of numbers, yes/no columns and categories, and say how uncertain they are.

    From a low-rank fit, it learns the rows' covariance and mixtures of Gaussians, and held-out cells weigh
    them. That is a likelihood fit, which has no certificate.

    Parameters
    ----------
    table : DataFrame, array or masked array
        One row for each case. Identifiers, free text and dates pass through.
    categorical : list of column labels, optional
        Columns to treat as categories whatever their dtype, such as numeric codes.
    exclude : list of column labels, optional
        Columns to pass through, unused and unfilled.
    clip : bool or dict
        True keeps fills, intervals and draws within each column's observed range. With False, only skewed
        columns with no negative value are bounded, at 0. A dict gives some columns their own
        ``(low, high)``, where None leaves an end open.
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
    frame, dtype = as_frame(table)
    if frame.size == 0:
        raise ValueError(f"The table is empty: it has {len(frame):,} rows and {frame.shape[1]:,} columns.")
    with open_session(settings) as session:
        frame = frame.copy()
        named = _places(frame, categorical, "categorical"), _places(frame, exclude, "exclude")
        columns, values = survey(frame, *named)
        _report_gaps_left(frame, columns)
        ensemble = _fit(columns, values, clip, session)
        status = str(session.limit() or "finished")
    if status == "interrupted":
        warn("The fit was interrupted, and uses the candidates that it had.", ConvergenceWarning)
    return Imputation(
        status=status,
        seconds=session.seconds,
        table=frame,
        array_dtype=dtype,
        ensemble=ensemble,
        threads=threads,
    )


def _report_gaps_left(frame: Any, columns: TableColumns) -> None:
    """Warn of gaps in columns that pass through unasked. If no column at all is used, refuse the table."""
    unasked = [place for place in columns.passed if columns.kinds[place] != EXCLUDED]
    left = {
        frame.columns[place]: columns.kinds[place] for place in unasked if frame.iloc[:, place].isna().any()
    }
    advice = " To fill a column of labels, name it in categorical=." * bool(
        {TEXT, IDENTIFIER} & {*left.values()}
    )
    if left and len(columns.places) == 0:
        raise ValueError(f"The table has no column to learn from. It has gaps in {listed(left)}.{advice}")
    if left:
        warn(f"Gaps are left in columns that pass through: {listed(left)}.{advice}")


def _fit(columns: TableColumns, values: Array, clip: Any, session: Session) -> Ensemble:
    values = informative(values)
    sample = sample_rows(values, session.settings.seed)
    bounds = _bounds(columns, sample, clip)
    if len(columns.places) == 0:
        return Ensemble(
            columns, (), np.empty(0), np.empty(0), Errors(*np.empty((5, 0), dtype=np.intp)), *bounds
        )
    numbers = replace(
        cells_of(sample[:, : columns.numbers]), col_labels=Labels.of_index("column", columns.used_names)
    )
    warn_of_gap_code(numbers, zero_is_a_count=True)
    del numbers
    search = Search(columns, Coding.of(columns, sample, len(values)), sample, session)
    candidates, means, variances = search.run()
    trust, centres = search.trust(means), search.plain.centres
    means, variances = shrunk(means, variances, search.folds.means, trust[search.folds.coordinates])
    errors = Errors.of(columns, search.plain, search.folds, means, variances)
    # From a sample's fit, a few steps on all the rows remove most of what the sampling cost.
    steps = _STEPS_AFTER_SAMPLING if len(sample) < len(values) else None
    del search, sample
    for k, candidate in enumerate(candidates):
        if not session.limit():
            announce(session, f"refitting the {candidate.name}")
            model = converge(
                candidate.model, candidate.coding.encode(values), CLOSE, session.should_stop, steps=steps
            )
            candidates[k] = replace(candidate, model=model)
    return Ensemble(columns, tuple(candidates), trust, centres, errors, *bounds)


def _places(frame: Any, labels: Iterable[Any], option: str) -> set[int]:
    places: set[int] = set()
    for label in [labels] if isinstance(labels, str | int) else labels:
        if label not in frame.columns:
            raise ValueError(
                f"{option}= names {show(label)}, but the table has {describe('column', frame.columns)}."
            )
        places.update(np.atleast_1d(np.arange(frame.shape[1])[frame.columns.get_loc(label)]).tolist())
    return places


def _bounds(columns: TableColumns, sample: Array, clip: Any) -> tuple[Array, Array]:
    """The least and the greatest fill of each number."""
    low, high = columns.low.copy(), columns.high.copy()
    free = ~columns.binary
    free[[k for k in columns.levels if k < columns.numbers]] = False
    if not isinstance(clip, Mapping):
        if not isinstance(clip, bool | np.bool_):
            raise ValueError(f'clip must be True, False or a dict like {{"age": (0, 120)}}, not {clip!r}.')
        if not clip:
            floors = np.where(is_skewed(sample[:, : columns.numbers]) & (low >= 0), 0.0, -np.inf)
            free &= ~columns.constant
            low[free], high[free] = floors[free], np.inf
        return low, high
    for label, ends in clip.items():
        own = columns.used_names[: columns.numbers].isin([label]) & free
        if not own.any():
            raise ValueError(
                f"clip= names {show(label)}, which is not one of the table's columns of numbers."
            )
        if np.shape(ends) != (2,):
            raise ValueError(f"clip= must give {show(label)} a pair (low, high), not {ends!r}.")
        least, most = (
            -np.inf if ends[0] is None else float(ends[0]),
            np.inf if ends[1] is None else float(ends[1]),
        )
        if columns.whole[own].any():
            least, most = np.ceil(least), np.floor(most)
        if not least <= most:
            raise ValueError(f"clip= leaves column {show(label)} no value between {ends[0]} and {ends[1]}.")
        low[own], high[own] = least, most
    return low, high
