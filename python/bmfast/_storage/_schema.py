"""What a saved file may hold: each kind of record, and its fields. docs/saved-models.md says how to add one.

These names are the format, so they never change. A public class goes by its public name. Any other kind is a
plain word, which some class claims with `@stored`, so that class can be moved or renamed freely. A field is
the class's attribute and constructor argument of the same name, or of another if written "name=attribute".
"""

import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

_SOLUTION = (
    "U V singular_values lam objective lower_bound bound_rank gap status message proof history seconds"
    " multipliers infeasibility"
)
_COMPONENTS = f"{_SOLUTION} observed layout"

PUBLIC = {
    "Solution": _SOLUTION,
    "Completion": f"{_SOLUTION} intercept row_offsets col_offsets col_scales path predictor row_rule held_out"
    " held_out_ranking choices",
    "WeightedPCA": f"{_COMPONENTS} mean explained_variance explained_variance_ratio chi_squared path"
    " standardized design typical_weights gap_rule suspects=wild fences spreads",
    "RobustPCA": f"{_COMPONENTS} scale data design centers units polished",
    "Tomography": f"{_SOLUTION} measured shots negative_log_likelihood chi_squared degrees_of_freedom",
    "Localization": f"{_SOLUTION} positions labels anchored loose pairs distances residuals rms_residual",
    "MaxCut": f"{_SOLUTION} cut cut_value vertices edges",
    "SDPSolution": f"{_SOLUTION} trace_bound blocks labels method maximised upper_bound",
    "Imputation": "status seconds table array_dtype ensemble threads missing wild gap_counts",
    "Round": "seconds iterations lam rank objective lower_bound gap",
    "Status": "value",
    **{f"losses.{name}": "" for name in ("Squared", "Logistic", "Poisson")},
    **{f"losses.{name}": "scale" for name in ("LogCosh", "Huber", "Laplace", "Cauchy", "Chernoff")},
    "losses.Bernoulli": "margin",
    "losses.Subbotin": "power scale",
    "losses.Weibull": "shape scale",
}
PARTS = {
    # The user's data, and the form that it came in.
    "labels": "side size values name",
    "cells": "rows cols values weights origins row_labels col_labels unlisted_zero confidence",
    "confidence": "strength typical_amount plain_amount",
    "form": "long_columns weights_column wide one_row",
    "wide table": "columns places kept",
    "layout": "row_labels=rows col_labels=cols form frame_shape=frame missing",
    "units": "loss negative centres scales low high weight_scales filled_negative",
    "feature coding": "names levels centres scales basis date_formats",
    "feature table": "labels matrix coding",
    "suspects": "rows cols values expected",
    # A completion.
    "features": "labels tables strengths pattern components row_loadings cold_loadings",
    "strengths": "rows cols pattern",
    "pattern": "side basis count_scale centre",
    "model": "U V intercept row_offsets col_offsets",
    "predictor": "cells form model units row_counts col_counts popularity keep_empty has_cells features"
    " suspects order",
    "order": "side times clock span",
    "row penalty": "basis lam ridge mean_count typical_weights extremes reach",
    "program": "loss offsets count_weighting",
    "options": "program=recipe duplicates seed max_rank chose_units missing",
    # A weighted PCA.
    "fences": "centres spreads reaches",
    "gap rule": "mean design lam precisions typical limits most_cells firmness",
    # An imputation.
    "ensemble": "columns candidates trust centres errors low high natural exclusive keys structure",
    "table columns": "names kinds places levels level_counts low high whole dates fences keys",
    "column coding": "sources roots centres scales numbers",
    "column errors": "counts errors baselines scores score_counts",
    "candidate": "coding model weight spread",
    "gaussian mixture": "shares means covariances target ridge",
    "factor model": "means loadings noise ridge",
    "row keys": "groupings clock step is_panel has_periods",
    "grouping": "sources levels fixed constants",
    "clock": "places keys times name",
    "row structure": "coding blocks shares times weight trust",
    "structure block": "coordinates effects models weights spread",
    "group effects": "means variances counts ratios loadings",
    "autoregression": "centre moments count ridge walks",
    # The search for lam, and a fit in progress.
    "held-out cells": "rows cols observed predicted in_long_gap surroundings",
    "search": "lam rank error best features",
    "search step": "lam rank error strengths rounds noise cramped=needs_more_rank count_weighting span",
    "progress": "model steps lam path held_out features best span",
    "checkpoint": "fingerprint=data options progress",
}
# For each kind, the attribute that holds each field.
FIELDS = {
    kind: {field.partition("=")[0]: field.rpartition("=")[2] for field in fields.split()}
    for kind, fields in (PUBLIC | PARTS).items()
}
_CLAIMED: dict[type, str] = {}


class Unknown(Exception):
    """A file names a kind or a field that this version lacks."""


def stored(kind: str) -> Callable[[T], T]:
    """Decorate the class that holds one of the PARTS."""

    def claim(cls: T) -> T:
        _CLAIMED[cls] = kind
        return cls

    return claim


def kind_of(cls: type) -> str | None:
    """The kind that a class is saved as, if any. Unlike `classes`, it imports no other job."""
    for kind in (cls.__name__, f"losses.{cls.__name__}"):
        if kind in PUBLIC and pkgutil.resolve_name(f"bmfast:{kind}") is cls:
            return kind
    return _CLAIMED.get(cls)


def classes() -> dict[str, Any]:
    """The class of each kind. A file can choose among these and no others."""
    # Importing the public classes imports their parts too.
    public = {kind: pkgutil.resolve_name(f"bmfast:{kind}") for kind in PUBLIC}
    return public | {kind: cls for cls, kind in _CLAIMED.items()}
