"""The public call: read the data, check it, fit it, and wrap the answer."""

import math
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import number_or_auto
from ..._data._samples import read_samples
from ..._engine import Settings, SolveOptions, open_session, warn_unless_certified
from ._columns import Columns
from ._fit import Request, fit
from ._result import RobustPCA, result_of

# On planted tables of 3 to 64 columns, with and without outliers, the best lam was 0.45 to 0.55 of
# sqrt(rows) + sqrt(columns). From twice that width, the usual sqrt(rows) does as well.
_NARROW_SHARE, _NARROW = 0.5, (48, 96)


def robust_pca(
    data: Any,
    *,
    lam: float | Literal["auto"] = "auto",
    scale: float | Literal["auto"] = "auto",
    standardize: bool | None = None,
    missing: Any = None,
    **options: Unpack[SolveOptions],
) -> RobustPCA:
    """Split a matrix into a low-rank part and sparse outliers, and prove the split optimal.

    It minimises ``sum(scale * log cosh((X - data) / scale)) + lam * |X|_*`` over the observed cells. As the
    scale falls to 0, that is principal component pursuit.

    Parameters
    ----------
    data : array or DataFrame
        Rows are samples, and NaN is a gap. Each frame of a stack (frames, height, width) is one row. A
        DataFrame's identifiers, times and text pass through.
    lam : float or "auto"
        The weight of the nuclear norm. "auto" is sqrt(max(shape)), times the square root of the share of
        cells that are observed. For a narrow table it is down to half of that.
    scale : float or "auto"
        Residuals below it count as noise. "auto" shrinks it towards 2% of the data's spread, but not below
        the noise, and polishes the fit of data that has next to no noise. With a number, the program is
        solved on the data as given.
    standardize : bool, optional
        Whether to centre each column and divide it by its spread. By default it does so if the columns seem
        to have different units, unless `scale` is given. Results keep the data's units.
    missing : number or sequence, optional
        Values that stand for a gap, as in `weighted_pca`.
    **options
        ``tol, max_rank, solver, init, seed, threads, max_time, progress, callback``, as in `bmfast.solve`.

    Returns
    -------
    RobustPCA

    Examples
    --------
    >>> import numpy as np
    >>> import bmfast as bm
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 200))
    >>> fit = bm.robust_pca(np.where(rng.random(truth.shape) < 0.05, 50, truth))
    >>> fit.rank, fit.certified, bool(np.linalg.norm(fit.low_rank() - truth) < 1e-6 * np.linalg.norm(truth))
    (2, True, True)
    """
    settings = Settings.of(options)
    given_lam, given_scale = (
        number_or_auto(lam, "lam", zero=False),
        number_or_auto(scale, "scale", zero=False),
    )
    samples = read_samples(data, missing=missing).screened(set_aside=False, only_usual=True)
    observed, shape = samples.observed, samples.values.shape
    with open_session(settings) as session:
        as_given = given_scale is not None and not standardize
        columns = (
            Columns() if as_given else Columns.of(samples, standardize, np.random.default_rng(settings.seed))
        )
        request = Request(
            lam=given_lam or math.sqrt(observed / min(shape)) * _narrowness(*sorted(shape)),
            lam_may_rise=given_lam is None,
            scale=given_scale,
            column_spread=columns.spread,
            init=columns.start(settings.init),
        )
        split = fit(columns.applied(samples.values), samples.weights, request, session)
        result = result_of(split, columns, samples)
    warn_unless_certified(split.solution, session)
    samples.warn_of_empty()
    return result


def _narrowness(short: int, long: int) -> float:
    """The share of the usual lam to use. All of it would take a narrow table's signal for outliers."""
    return float(np.interp(short, _NARROW, (_NARROW_SHARE * (1 + math.sqrt(short / long)), 1.0)))
