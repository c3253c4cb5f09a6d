"""The nuclear norm has the data's units, so one lam cannot suit columns in thousands and in fractions."""

import numpy as np

from ..._checks import Array

_OVER_QUARTILE = 30  # the columns of spectra, or of a random low-rank matrix, stay well within this
_ROUNDING = 1e-13


def column_scales(values: Array, weights: Array, standardize: bool | None) -> Array | None:
    """Each column's weighted standard deviation. Unless asked for, None where the columns are much alike."""
    if standardize is not None and not standardize:
        return None
    mass = np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
    mean = np.einsum("ij,ij->j", weights, values) / mass
    spreads = np.sqrt(np.einsum("ij,ij->j", weights, (values - mean) ** 2) / mass)
    varying = spreads > _ROUNDING * np.abs(mean)
    if not varying.any():
        return None
    if not standardize and spreads.max() <= _OVER_QUARTILE * np.quantile(
        spreads[varying], 0.25, method="lower"
    ):
        return None
    return np.where(varying, spreads, np.median(spreads[varying]))
