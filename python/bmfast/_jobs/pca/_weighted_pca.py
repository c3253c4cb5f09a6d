"""The public call: read the data, check it, fit it, and wrap the answer."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import Array, number_or_auto, whole_number
from ..._data._samples import Layout, Samples, read_samples
from ..._data._scales import Columns, mismatch
from ..._engine import Settings, Solution, SolveOptions, open_session, warn_unless_certified
from ..._warnings import warn
from ._auto import choose_lam
from ._fit import fit
from ._gaps import FarthestGap, fit_with_gaps
from ._result import WeightedPCA, result_of
from ._solver import RowSolves, explodes
from ._table import Table

_ASYMMETRY = 1e-5  # of the largest value; a symmetric matrix that was printed to six digits passes
_FILL_RANKS = 8  # the fit that fills the gaps may have twice the rank, and this many more


def weighted_pca(
    data: Any,
    *,
    weights: Any = None,
    sigma: Any = None,
    rank: int | None = None,
    lam: float | Literal["auto"] | None = None,
    standardize: bool | None = None,
    psd: bool = False,
    starts: int | None = None,
    missing: Any = None,
    **options: Unpack[SolveOptions],
) -> WeightedPCA:
    """PCA of data with a weight or an error bar on each cell, and with gaps.

    It minimises ``sum(weights * (mean + X - data)**2) / 2 + lam * |X|_*`` over each column's mean and a
    matrix X of at most the given rank. With equal weights and no `lam`, that is ordinary PCA.

    Parameters
    ----------
    data : array or DataFrame
        Rows are samples, and NaN is a gap. A DataFrame's identifiers, times and text pass through.
    weights : array, DataFrame or float, optional
        1 / sigma^2 for each cell, row (shape (n, 1)) or column (shape (1, m)). 0 or NaN makes a gap. A
        DataFrame is aligned by label.
    sigma : optional
        Error bars, in place of `weights`. NaN or infinity makes a gap.
    rank : int, optional
        The largest number of components. Without `lam`, there is no penalty, and gaps are held near plausible
        values. If this limits the fit, the answer is proven only when there is no penalty and each weight is
        a row weight times a column weight.
    lam : float or "auto", optional
        The weight of the nuclear norm. Without `rank`, the solver finds the rank, and the answer is proven.
        "auto" picks it by the error on held-out cells. 0 fits the data exactly as given: it leaves the gaps
        free, and sets no wild cell aside.
    standardize : bool, optional
        Whether to measure each column in its own standard deviation: in the penalty and, unless weights or
        error bars are given, in the residuals too. By default this is done if there is a penalty and the
        columns seem to have different units. Results keep the data's units.
    psd : bool
        The data is a symmetric matrix, such as a covariance: X is then PSD, and there is no mean.
    starts : int, optional
        How many starting points to try when `rank` limits the fit. By default 1 for nearly separable weights,
        3 if those agree, and otherwise 16.
    missing : number or sequence, optional
        Values that stand for a gap, such as -999. One that looks so is refused until this says what it is:
        ``()`` says that none does.
    **options
        ``tol, max_rank, solver, init, seed, threads, max_time, progress, callback``, as in `bmfast.solve`.

    Returns
    -------
    WeightedPCA

    Examples
    --------
    >>> import bmfast as bm
    >>> data = [[0.0, 0.0], [3.0, 4.0], [6.0, 8.0], [9.0, 500.0]]
    >>> fit = bm.weighted_pca(data, sigma=[[1, 1], [1, 1], [1, 1], [1, 1e6]], rank=1)
    >>> fit.components.round(3), fit.low_rank()[3].round(3)
    (array([[0.6, 0.8]]), array([ 9., 12.]))
    """
    settings = Settings.of(options)
    given_lam = number_or_auto(0.0 if lam is None else lam, "lam")
    if rank is None and given_lam == 0:
        raise ValueError(
            'Give a rank= (as in ordinary PCA), a lam= above 0, or both. lam="auto" needs no tuning.'
        )
    starts = None if starts is None else whole_number(starts, "starts", 1)
    is_weighted = weights is not None or sigma is not None
    _check_options(given_lam, rank or settings.max_rank, standardize, is_weighted, psd, starts)
    samples = read_samples(data, weights, sigma, missing=missing)
    rank = _rank_limit(rank, settings.max_rank, samples.values.shape)
    samples = samples.screened(set_aside=lam != 0 and not psd, only_usual=psd)
    samples = _in_row_order(samples) if psd else samples
    values, layout = samples.values, samples.layout
    cells = np.ones_like(values) if samples.weights is None else samples.weights
    if psd:
        values, cells = _symmetric(values, cells, layout)
    may_standardize = not psd and (given_lam != 0 or (standardize and not is_weighted))
    spreads = _spreads(values, cells, layout, standardize) if may_standardize else None
    if spreads is not None and not is_weighted:
        cells = cells / spreads**2
    scales = None if given_lam == 0 else spreads  # of the penalty
    scaled = (values, cells) if scales is None else (values / scales, cells * scales**2)
    table = Table(*scaled, psd=psd)
    holds_gaps = lam is None and not psd and table.has_gaps
    settings = replace(
        settings,
        max_rank=rank and (_FILL_RANKS + 2 * rank if holds_gaps else rank),
        solver=settings.solver or (None if psd else RowSolves()),
    )
    with open_session(settings) as session:
        path, rule, init = None, None, settings.init
        if scales is not None and isinstance(init, Solution):
            init = init.U, init.V / scales[:, None]
        if given_lam is None:
            path, warm = choose_lam(scaled[0], scaled[1], psd, session)
            given_lam, init = float(path.lam[path.best]), warm if init is None else init
            if session.limit():
                warn("The search was cut short, so lam may be too large. Any certificate is for that lam.")
        if rank and holds_gaps:
            solution, rule = fit_with_gaps(table, rank, starts, init, session)
        else:
            solution = fit(table, given_lam, rank, starts, init, session)
        result = result_of(solution, table, scales, samples, path, rule, spreads)
    warn_unless_certified(solution, session)
    Samples(values, cells, layout).warn_of_empty()
    if rule is None:
        _warn_of_explosion(result, values, table, layout)
    return result


def _check_options(
    lam: float | None,
    rank: int | None,
    standardize: bool | None,
    is_weighted: bool,
    psd: bool,
    starts: int | None,
) -> None:
    if psd and standardize:
        raise ValueError(
            "standardize=True cannot be combined with psd=True. Pass the correlation matrix instead."
        )
    if standardize and is_weighted and lam == 0:
        warn("standardize=True has no effect here: the weights set the units, and there is no penalty.")
    if starts is not None and rank is None:
        warn(
            "starts= has no effect without a rank=: the program is convex, so every start reaches the same "
            "optimum."
        )


def _rank_limit(rank: int | None, max_rank: int | None, shape: tuple[int, ...]) -> int | None:
    if rank is not None and whole_number(rank, "rank", 1) > min(shape):
        raise ValueError(f"rank={rank} is more than a {shape[0]:,} x {shape[1]:,} matrix can have.")
    limits = [int(limit) for limit in (rank, max_rank) if limit is not None]
    return min(whole_number(min(limits), "max_rank", 1), *shape) if limits else None


def _spreads(values: Array, weights: Array, layout: Layout, standardize: bool | None) -> Array | None:
    """What to divide each column by, if the columns are to be standardised."""
    if standardize is not None and not standardize:
        return None
    cells = layout.cells(values, weights > 0)
    if not (standardize or mismatch(cells, free_means=True)):
        return None
    spreads = Columns.of(cells, weights[weights > 0]).spreads
    return np.where(spreads > 0, spreads, np.median(spreads[spreads > 0])) if spreads.any() else None


def _in_row_order(samples: Samples) -> Samples:
    """Where rows and columns share their labels, a cell's mirror image is found by label."""
    rows, cols = samples.layout.rows, samples.layout.cols
    if rows.by_position or rows.index.equals(cols.index) or set(rows.index) != set(cols.index):
        return samples
    return samples.with_columns(cols.find(rows.index))


def _symmetric(values: Array, weights: Array, layout: Layout) -> tuple[Array, Array]:
    """The same objective, with each cell's weight shared with its mirror image: one triangle suffices."""
    if len(values) != values.shape[1]:
        raise ValueError(f"psd=True needs a square matrix, not {len(values):,} x {values.shape[1]:,}.")
    differs = (
        (weights > 0) & (weights.T > 0) & (np.abs(values - values.T) > _ASYMMETRY * np.abs(values).max())
    )
    layout.refuse(
        values,
        differs,
        "value",
        "The cell across the diagonal has another value, but psd=True needs a symmetric matrix.",
    )
    total, sums = weights + weights.T, weights * values
    return np.divide(sums + sums.T, total, out=np.zeros_like(total), where=total > 0), total / 2


def _warn_of_explosion(result: WeightedPCA, values: Array, table: Table, layout: Layout) -> None:
    if not (result.rank and table.has_gaps):
        return
    gap = FarthestGap.of(result.inverse_transform(result.scores), values, table)
    if gap.strays or explodes(result.problem.program, result.factor):
        advice = "a larger lam=" if result.lam else 'lam="auto" or no lam'
        warn(
            f"The fit explodes in the gaps: it is {gap.value:.4g} at row {layout.rows.show(gap.row)}, "
            f"column {layout.cols.show(gap.col)}, where the data runs from {gap.low:.4g} to {gap.high:.4g}. "
            f"That distorts the components too. Pass {advice}, or a lower rank=."
        )
