"""Predict the lines that have features and no observation, by a ridge regression of the others on theirs.

The program's own coefficients will not do. Their strength was chosen for lines that have cells, where it may
be 0, and they leave out what the pattern explains.
"""

import numpy as np

from ..._checks import Array

_RIDGES = np.geomspace(1e-6, 1e2, 17)  # of the features' largest squared singular value


def cold_loadings(features: Array, lines: Array, counts: Array, importance: Array) -> Array:
    """What the features, which end in a constant, multiply to predict a line.

    Each line counts by its cells. The ridge has the least error when each line is left out in turn, where
    `importance` is how much each of a line's numbers moves its predictions.
    """
    features, lines, shares = features[counts > 0, :-1], lines[counts > 0], counts[counts > 0] / counts.sum()
    centre, level, roots = shares @ features, shares @ lines, np.sqrt(shares)[:, None]
    left, values, right = np.linalg.svd(roots * (features - centre), full_matrices=False)
    targets = roots * (lines - level)
    reached, squares = left.T @ targets, left**2

    def error(ridge: float) -> float:
        kept = values**2 / (values**2 + ridge)
        misses = (targets - left @ (kept[:, None] * reached)) ** 2 @ importance
        return float(np.sum(misses / np.maximum(1 - shares - squares @ kept, 1e-12) ** 2))

    ridge = min(_RIDGES * (values[0] ** 2 or 1.0), key=error)
    slopes = right.T @ ((values / (values**2 + ridge))[:, None] * reached)
    return np.vstack([slopes, level - centre @ slopes])
