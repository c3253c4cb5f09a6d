"""The fit: find the keys, hold out cells, weigh the models, and refit those that have weight."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._engine import Session
from ._bounds import bounds_of, exclusive_sets
from ._candidate import CLOSE, Candidate, converge, shrunk
from ._coding import Coding
from ._ensemble import Ensemble
from ._errors import Errors
from ._folds import Folds, informative, sample_of
from ._keys import find_keys
from ._layout import NO_KEYS, Layout
from ._search import Search, announce
from ._structure import Structure
from ._structure_search import beside_interpolation, refitted, search_structure, weighed
from ._survey import Survey

# From a sample's fit, a few steps on all the rows remove most of what the sampling cost.
_STEPS_AFTER_SAMPLING = 2
_MOST_INDICATORS = 16  # of a category that is part of the structure


def fit(frame: Any, survey: Survey, ordered: bool | str, clip: Any, session: Session) -> Ensemble:
    columns, values, seed = survey.columns, survey.values, session.settings.seed
    if len(columns.places) == 0:
        errors, (bounds, _) = Errors(*np.empty((5, 0), dtype=np.intp)), bounds_of(columns, values, clip)
        return Ensemble(columns, (), np.empty(0), np.empty(0), errors, bounds[0], bounds[1])
    found = find_keys(frame, survey.roles, columns, values, ordered) if survey.timeline is None else None
    keys, layout = found or (NO_KEYS, NO_KEYS.read(frame, columns))
    values = layout.with_constants(values)
    sample, sample_layout = sample_of(values, layout, seed)
    (low, high), natural = bounds_of(columns, sample, clip)
    exclusive, plain = exclusive_sets(columns, sample), Coding.of(columns, sample, len(values))
    if survey.timeline is not None:
        plain = plain.bridged(sample, *survey.timeline)

    folds = Folds.of(sample, sample_layout, plain, columns.is_filled, seed)
    search = Search(columns, plain, sample, folds, session)
    candidates, means, variances = search.run()
    trust = search.trust(means)
    moments = shrunk(means, variances, folds.means, trust[folds.coordinates])
    structure = None
    if (draft := _draft(survey, sample, plain, candidates, layout)) and not session.limit():
        structure, said = search_structure(*draft, sample, sample_layout, folds, session)
        structure, moments = weighed(structure, folds, said, moments, plain.scales)
    if structure is not None:
        structure, moments = beside_interpolation(structure, folds, sample_layout, moments, plain.scales)
    errors = Errors.of(columns, plain, folds, *moments)

    is_sampled = len(sample) < len(values if layout.links_rows else informative(values))
    del search, sample, folds
    if structure is not None:
        structure = refitted(structure, values, layout, is_sampled, session)
        is_series = structure.times is not None or layout.times is not None
        if is_series and not isinstance(clip, bool | np.bool_):  # a trend may go as far again
            low, high = np.clip([low - (high - low), high + (high - low)], *natural)
    else:
        keys = keys.of_constants()
    values = informative(values)
    candidates = [_refitted(each, values, is_sampled, session) for each in candidates]
    return Ensemble(
        replace(columns, keys=keys.places),
        tuple(candidates),
        trust,
        plain.centres,
        errors,
        low,
        high,
        natural,
        exclusive,
        keys,
        structure,
    )


def _draft(
    survey: Survey, sample: Array, plain: Coding, candidates: list[Candidate], layout: Layout
) -> tuple[Structure, Array] | None:
    """A structure with no models yet, and the coordinates that it is to cover."""
    shares = np.zeros((2, plain.width))
    if survey.timeline is not None:
        coordinates, times = survey.timeline
        shares[:, coordinates] = np.isnan(sample[:, coordinates]).all(axis=0)  # no other model fills these
        return Structure(plain.pooled(sample, coordinates), (), shares, times), coordinates
    if not layout.links_rows:
        return None
    columns, coding = survey.columns, max(candidates, key=lambda each: each.weight).coding
    sources = [source for each in layout.groupings for source in each.sources]
    is_own = ~np.isin(columns.places, sources) & (np.bincount(plain.sources) <= _MOST_INDICATORS)
    if not (is_own & columns.is_filled).any():
        return None
    return Structure(coding, (), shares, None), np.flatnonzero(is_own[plain.sources])


def _refitted(candidate: Candidate, values: Array, is_sampled: bool, session: Session) -> Candidate:
    if session.limit():
        return candidate
    announce(session, f"refitting the {candidate.name}")
    table, steps = candidate.coding.encode(values), _STEPS_AFTER_SAMPLING if is_sampled else None
    return replace(candidate, model=converge(candidate.model, table, CLOSE, session.should_stop, steps=steps))
