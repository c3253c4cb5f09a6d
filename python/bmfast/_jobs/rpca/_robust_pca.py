"""The public call: read the data, check it, fit it, and wrap the answer."""

import math
from typing import Any, Literal, Unpack

import numpy as np

from ..._checks import number_or_auto
from ..._data._samples import read_samples
from ..._engine import Settings, SolveOptions, extended, open_session, warn_unless_certified
from ._fit import fit
from ._result import RobustPCA

# On planted tables of 3 to 64 columns, with and without outliers, the best lam was 0.45 to 0.55 of
# sqrt(rows) + sqrt(columns). From twice that width, the usual sqrt(rows) does as well.
_NARROW_SHARE, _NARROW = 0.5, (48, 96)


def robust_pca(
    data: Any,
    *,
    lam: float | Literal["auto"] = "auto",
    scale: float | Literal["auto"] = "auto",
    **options: Unpack[SolveOptions],
) -> RobustPCA:
    """Split a matrix into a low-rank part and sparse outliers, and prove the split optimal.

    It minimises ``sum(scale * log cosh((X - data) / scale)) + lam * |X|_*`` over the observed cells. As the
    scale falls to 0, that is principal component pursuit.

    Parameters
    ----------
    data : array or DataFrame
        Rows are samples, and NaN is a gap. Each frame of a stack (frames, height, width) is one row. A
        DataFrame's columns that are not numeric pass through.
    lam : float or "auto"
        The weight of the nuclear norm. "auto" is sqrt(max(shape)), times the square root of the share of
        cells that are observed. For a narrow table it is down to half of that.
    scale : float or "auto"
        Residuals below it count as noise. "auto" shrinks it towards 2% of the data's spread, but not below
        the noise.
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
    >>> fit.rank, fit.certified, bool(np.linalg.norm(fit.low_rank() - truth) < 0.01 * np.linalg.norm(truth))
    (2, True, True)
    """
    settings = Settings.of(options)
    given_lam, given_scale = (
        number_or_auto(lam, "lam", zero=False),
        number_or_auto(scale, "scale", zero=False),
    )
    samples = read_samples(data)
    samples.warn_of_suspects()
    observed, shape = samples.observed, samples.values.shape
    with open_session(settings) as session:
        lam = given_lam or math.sqrt(observed / min(shape)) * _narrowness(*sorted(shape))
        solution, scale = fit(samples.values, samples.weights, lam, given_scale, session)
    warn_unless_certified(solution, session)
    samples.warn_of_empty()
    return extended(
        RobustPCA, solution, scale=scale, observed=observed, layout=samples.layout, data=samples.with_gaps()
    )


def _narrowness(short: int, long: int) -> float:
    """The share of the usual lam to use. All of it would take a narrow table's signal for outliers."""
    return float(np.interp(short, _NARROW, (_NARROW_SHARE * (1 + math.sqrt(short / long)), 1.0)))
