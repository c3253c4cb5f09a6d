"""Values that stand for a gap, such as -999: those that a user names, and those that look the part."""

import numbers
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array
from .._objects import native, plain
from .._warnings import warn
from ._cells import Cells
from ._columns import read_number
from ._labels import Labels
from ._roles import NUMBERS, Role, places_of, roles_of

_SAMPLE = 20_000  # cells; a value that fills one cell in 2,000 is then seen some ten times
_FEWEST_REPEATS = 4
_COLUMNS_JUDGED = 20  # of those that hold a code most often
# Runs of nines, eights or sevens; round negative numbers; and the limits of the usual integer types.
_CODE = re.compile(r"-?(9+|9+[678]|9+\.9+|88+|77+|3276[78]|214748364[78])|-[1-9]0*|65535")
_HUGE = 1e20  # from here on, any value is a code, such as NetCDF's 9.97e36
_MOST_STARS = 10  # distinct ratings, as with half stars
_LARGE_CODE = 99  # a smaller one may lie far from a single column by chance
_NEIGHBOURS = 10  # a continuous amount lies further from 0 than from its tenth neighbour one time in 2^10
_FAR_SPIKE = 5.0  # times the range of a column's other values
_RARE = 0.2  # zeros in a greater share of a column are mostly real, like the wage of those with no job
_SPIKE = 0.25  # no measurement has this share of its cells at one value, as a week has at 40 hours


class _Finding(NamedTuple):
    """A code, what shows it to be one, and whether that holds of some columns only."""

    code: float
    evidence: str
    in_some_columns: bool


def checked_missing(missing: Any) -> tuple[Any, ...] | None:
    """The option `missing` as a tuple of numbers and words, or None if it was not given."""
    if missing is None:
        return None
    is_several = isinstance(missing, Iterable) and not isinstance(missing, str | dict)
    codes = tuple(missing) if is_several else (missing,)
    if not all(isinstance(code, numbers.Real | str) and not isinstance(code, bool) for code in codes):
        raise TypeError(
            f"missing= takes the values that stand for a gap, such as -999 or [98, 99], not {missing!r}. "
            "Pass missing=() to say that none does."
        )
    return tuple(code.item() if isinstance(code, np.generic) else code for code in codes)


def with_gaps(
    data: Any, missing: tuple[Any, ...] | None, *, also: Iterable[int] = (), but: Iterable[int] = ()
) -> Any:
    """Cells, an array of floats or a DataFrame, with gaps for these values. The original is not changed.

    A DataFrame's labels, identifiers and times stay as they are, unless their places are in `also`. So do the
    columns at the places `but`.
    """
    if not missing:
        return data
    codes = [number for code in missing if (number := read_number(code)) is not None]
    if isinstance(data, Cells):
        return replace(data, values=with_gaps(data.values, missing))
    if isinstance(data, np.ndarray):
        return np.where(_is_code(data, codes), np.nan, data)
    frame = data.copy(deep=False)
    for place in {*places_of(roles_of(data), *NUMBERS, Role.CATEGORY).tolist(), *also} - {*but}:
        column = plain(data.iloc[:, place])
        if column.dtype.kind in "iuf":
            is_code = _is_code(column.to_numpy(dtype=np.float64, na_value=np.nan), codes)
        else:
            levels = column.dropna().unique().tolist() if column.dtype.kind != "b" else []
            coded = [level for level in levels if level in missing or read_number(level) in codes]
            is_code = column.isin(coded).to_numpy()
        if is_code.any():
            column = (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(is_code)
            if column.dtype.name == "category":
                column = column.cat.remove_categories(coded)
            frame.isetitem(place, column)
    return frame


def with_table_gaps(data: Any, missing: tuple[Any, ...] | None, is_wide: bool) -> Any:
    """`with_gaps` for a wide table before it is read: a code may be a word, or its only kind of gap."""
    if not (missing and is_wide):
        return data
    data = native(data)
    return with_gaps(data, missing) if hasattr(data, "iloc") and data.ndim == 2 else data


def refuse_gap_codes(
    data: Cells | Array,
    labels: tuple[Labels, Labels] | None = None,
    *,
    only_usual: bool = False,
    is_mixed: bool = False,
) -> None:
    """Refuse cells, or a matrix with NaN for its gaps, in which a repeated value stands apart like a code.

    With `only_usual`, zeros and far spikes are data, as among counts or the outliers of robust PCA.
    A table that `is_mixed` holds many quantities, so it is not taken for ratings or intensities.
    """
    if (found := _find_code(data, labels, only_usual, is_mixed)) is None:
        return
    elsewhere = " If it is real in other columns, make only these cells NaN." * found.in_some_columns
    raise ValueError(
        f"{found.evidence} If it stands for a gap, pass missing={found.code:.10g}.{elsewhere} "
        "If it is data, pass missing=()."
    )


def refuse_new_gap_codes(
    data: Cells | Array, labels: tuple[Labels, Labels] | None = None, lacks_zero: Array | None = None
) -> None:
    """The same for new rows of a fit that named no code.

    In a few rows, zeros stand apart by chance. They are judged only in columns where the fit `lacks_zero`.
    """
    cells = _sampled_cells(data, labels)
    found = _find_code(cells, None, only_usual=True)
    if found is None and lacks_zero is not None:
        found = _judged_zero(cells.subset(lacks_zero[cells.cols] & np.isfinite(cells.values)), is_mixed=True)
    if found:
        raise ValueError(
            f"The new rows seem to have a code for a gap. {found.evidence} Make those cells NaN, or fit "
            f"again with missing={found.code:.10g}. If it is data, fit again with missing=()."
        )


def warn_of_gap_code(matrix: Array) -> None:
    """The same as a warning, for the drop-ins, whose originals have no way to name a code."""
    if found := _find_code(matrix, None, only_usual=False):
        warn(f"{found.evidence} It is fitted as data. If it stands for a gap, make those cells NaN.")


def sample_of(cells: Cells, size: int) -> Cells:
    if len(cells) <= size:
        return cells
    return cells.subset(np.random.default_rng(0).integers(len(cells), size=size))


def _is_code(values: Array, codes: list[float]) -> Array:
    """A code such as -999.9 may have been rounded to float32 on its way."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*codes, *np.array(codes, dtype=np.float32).tolist()])


def _sampled_cells(data: Cells | Array, labels: tuple[Labels, Labels] | None) -> Cells:
    if isinstance(data, Cells):
        return sample_of(data, _SAMPLE)
    few = data.size <= _SAMPLE
    picked = np.arange(data.size) if few else np.random.default_rng(0).integers(data.size, size=_SAMPLE)
    rows, cols = np.divmod(picked, max(data.shape[1], 1))
    labels = labels or (Labels("row", len(data)), Labels("column", data.shape[1]))
    return Cells(rows, cols, data[rows, cols], *labels)


def _find_code(
    data: Cells | Array, labels: tuple[Labels, Labels] | None, only_usual: bool, is_mixed: bool = False
) -> _Finding | None:
    cells = _sampled_cells(data, labels)
    cells = cells.subset(np.isfinite(cells.values))
    distinct, counts = np.unique(cells.values, return_counts=True)
    repeated = distinct[counts >= _FEWEST_REPEATS]
    is_round = (np.abs(repeated) >= _HUGE) | (repeated % 1 == 0) | (np.abs(repeated) % 10 > 9.8)
    codes = [
        code
        for code in repeated[is_round].tolist()
        if abs(code) >= _HUGE or _CODE.fullmatch(f"{code:.7g}") or _CODE.fullmatch(f"{code:.10g}")
    ]
    findings: list[_Finding] = []
    for code in sorted(codes, key=abs, reverse=True):
        if found := _judged(cells, code):
            findings.append(found)
            cells = cells.subset(cells.values != code)
    if not (findings or only_usual or cells.unlisted_zero):
        could_have_spike = len(distinct) > _NEIGHBOURS and repeated.any()
        return _judged_zero(cells, is_mixed) or (_far_spike(cells) if could_have_spike else None)
    if len(findings) < 2:
        return next(iter(findings), None)
    more = " and ".join(f"{found.code:.10g}" for found in findings[1:])
    return findings[0]._replace(evidence=f"{findings[0].evidence} The same goes for {more}, so name each.")


def _judged(cells: Cells, code: float) -> _Finding | None:
    """Judge all the cells together, and then single columns, whose units may differ."""
    is_code = cells.values == code
    # Surveys use neighbouring codes, such as 98 and 99, for different reasons.
    neighbours = code - np.sign(code) * np.arange(1 + int(min(3, abs(code) / 4)))
    is_other = ~np.isin(cells.values, neighbours)
    inmost = float(neighbours[np.isin(neighbours, cells.values)][-1])
    if 0 < code < 999:  # a column of nothing but 87 and 88 holds years
        is_code &= np.isin(cells.cols, cells.cols[is_other])
        if is_code.sum() < _FEWEST_REPEATS:
            return None
    others, place = cells.values[is_other], "the cells"
    if in_one_column := not _stands_apart(inmost, others, int(is_code.sum())):
        if 0 < code < _LARGE_CODE:  # in one column of many, such a value stands apart by chance
            return None
        for col, count in _most_often(cells.cols[is_code]):
            others = cells.values[is_other & (cells.cols == col)]
            if _stands_apart(code, others, count, alone=True):
                break
        else:
            return None
        is_code, place = is_code[cells.cols == col], f"column {cells.col_labels.show(col)}"
    if code % 1 or abs(code) >= _HUGE:
        code = float(f"{code:.7g}")  # as it was typed, before any rounding to float32
    return _Finding(code, _evidence(code, float(is_code.mean()), place, others), in_one_column)


def _judged_zero(cells: Cells, is_mixed: bool) -> _Finding | None:
    """Zero is a code among ratings or intensities, or in measurements that come nowhere near it."""
    is_zero = cells.values == 0
    is_diagonal = (cells.rows == cells.cols)[is_zero].all()  # as in a table of distances
    if is_diagonal or np.count_nonzero(is_zero) < _FEWEST_REPEATS:
        return None
    zeros, others = cells.cols[is_zero], cells.values[~is_zero]
    if np.ptp(zeros) > 0 and (
        _lack_zero(others, len(zeros)) if is_mixed else _stands_apart(0.0, others, len(zeros))
    ):
        return _Finding(0.0, _evidence(0.0, float(is_zero.mean()), "the cells", others), False)
    evidence: list[str] = []
    for col, count in _most_often(zeros):
        if _lack_zero(others := cells.values[~is_zero & (cells.cols == col)], count):
            share, place = count / (count + len(others)), f"column {cells.col_labels.show(col)}"
            evidence.append(
                f"The same goes for {place}." if evidence else _evidence(0.0, share, place, others)
            )
    return _Finding(0.0, " ".join(evidence), True) if evidence else None


def _far_spike(cells: Cells) -> _Finding | None:
    """Any value but 0 is a code if it recurs far more than the rest of its column, and lies far from them."""
    lows, highs = ends = _extremes(cells)
    is_end = (cells.values == lows[cells.cols]) | (cells.values == highs[cells.cols])
    low, high = _extremes(cells.subset(~is_end))
    for codes, gaps in zip(ends, (low - lows, highs - high), strict=True):
        is_far = (gaps > _FAR_SPIKE * (high - low)) & (codes != 0)
        for col, count in _most_often(cells.cols[is_far[cells.cols] & (cells.values == codes[cells.cols])]):
            code, others = codes[col], cells.values[(cells.cols == col) & (cells.values != codes[col])]
            repeats = np.unique(others, return_counts=True)[1]
            # Where every value recurs, as a country's area does in a panel, the largest does too.
            if len(repeats) > _NEIGHBOURS and _FEWEST_REPEATS * np.median(repeats) <= count < len(others):
                share, place = count / (count + len(others)), f"column {cells.col_labels.show(col)}"
                return _Finding(float(code), _evidence(code, share, place, others), True)
    return None


def _extremes(cells: Cells) -> Array:
    """Each column's least and greatest value, or NaN: two rows."""
    ends = np.full((2, cells.shape[1]), np.nan)
    np.fmin.at(ends[0], cells.cols, cells.values)
    np.fmax.at(ends[1], cells.cols, cells.values)
    return ends


def _lack_zero(values: Array, zeros: int) -> bool:
    """Whether these are measurements that lie too far above 0 for so many zeros to be among them."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _NEIGHBOURS or counts.max() >= _SPIKE * len(values):
        return False
    low, spread, share = distinct[0], np.ptp(distinct), zeros / (zeros + len(values))
    return bool((share <= _RARE and low > spread / 5) or (share < 1 / 2 and low > 2 * spread))


def _most_often(cols: Array) -> list[tuple[int, int]]:
    """The columns that recur most often among these, with their counts."""
    counts = np.bincount(cols)
    often = np.argsort(-counts, kind="stable")[:_COLUMNS_JUDGED].tolist()
    return [(col, int(counts[col])) for col in often if counts[col] >= _FEWEST_REPEATS]


def _evidence(code: float, share: float, place: str, others: Array) -> str:
    return (
        f"The value {code:.10g} fills {100 * share:.2g}% of {place} and stands apart from the others, which "
        f"run from {others.min():.4g} to {others.max():.4g}."
    )


def _stands_apart(code: float, others: Array, repeats: int, *, alone: bool = False) -> bool:
    """Whether the code lies well outside the other values. `alone` is for one column, which has fewer."""
    if not len(others):
        return False
    low, high = float(others.min()), float(others.max())
    gap = max(low - code, code - high)
    if gap <= 0 or low == high:
        return False
    # -1 beside 0 and 1 is the next step of a scale. -99 among amounts is a code, however large they are.
    is_far = code != 0 and gap > max((high - low) / 2, abs(code) / 10, 1)
    is_large = abs(code) >= _LARGE_CODE
    if (is_far or (code <= -7 and low >= 0)) and (is_large or not alone):
        return True
    distinct = np.unique(others)
    if code > 0 or low < 0 or len(distinct) < 4:
        return False
    if len(distinct) <= _MOST_STARS:
        # Ratings lean to the top of their scale and counts to the bottom, and a real 0 is as rare as a 1.
        are_ratings = np.median(others) > high / 2 and high <= _MOST_STARS
        return bool(are_ratings and not alone and repeats > 2 * np.count_nonzero(others == low))
    # Intensities lie well above 0 either as logarithms or, though they span decades, as large raw numbers.
    is_high = gap > (high - low) / 5 or (gap > 1 and (code < 0 or not alone))
    return gap > distinct[_NEIGHBOURS] - low and is_high
