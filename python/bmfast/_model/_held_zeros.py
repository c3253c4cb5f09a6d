"""Hold cells out from among unlisted zeros, in time proportional to the listed cells.

A tenth of all the cells would be far more than are listed. So a smaller share of the zeros is held out than
of the listed cells, and weights make up for the difference on both sides of the split.
"""

import math
from dataclasses import replace

import numpy as np

from .._data._cells import Cells
from ._hold_out import HoldOut, hashed_split, share_of
from ._part import Part

_ZEROS_A_CELL = 10  # for each listed cell that is held out, which about doubles the cells to fit


class FewZeros(HoldOut):
    is_uniform = False

    def split(self, cells: Cells, part: Part, seed: int) -> tuple[Cells, Cells] | None:
        listed = part.team.sum(len(cells))
        share = share_of(listed)
        zero_share = share * min(1.0, _ZEROS_A_CELL * listed / math.prod(part.shape))
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        kept, held = hashed_split(replace(cells, weights=weights), part, seed, share)
        assert kept.weights is not None and held.weights is not None
        if not part.team.max(int(kept.weights.any())):
            return None
        rows, cols = _drawn_zeros(cells, part, seed, zero_share)
        kept = replace(kept, weights=kept.weights * (1 - zero_share) / (1 - share)).with_gaps(rows, cols)
        weights = np.append(held.weights, np.full(len(rows), share / zero_share))
        held = replace(held.with_gaps(rows, cols), weights=weights, unlisted_zero=False)
        return kept, held.subset(weights > 0)


def _drawn_zeros(cells: Cells, part: Part, seed: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The part's own among a share of the unlisted cells. Every process makes the same draws."""
    size = math.prod(part.shape)
    draws = np.random.default_rng(seed).integers(size, size=round(-size * math.log1p(-share)))
    rows, cols = part.turn(*np.divmod(draws, part.shape[1]))
    own = (part.first <= rows) & (rows < part.stop)
    places = np.setdiff1d(
        np.ravel_multi_index((rows[own] - part.first, cols[own]), cells.shape),
        np.ravel_multi_index((cells.rows, cells.cols), cells.shape),
    )
    rows, cols = np.divmod(places, cells.shape[1])
    return rows.astype(np.int32), cols.astype(np.int32)
