"""The result of `localize`."""

from dataclasses import dataclass
from typing import Any

from ..._checks import Array
from ..._engine import Solution
from ..._plot._localization import draw


@dataclass(kw_only=True, eq=False, repr=False)
class Localization(Solution):
    """Positions, and the lifted program that led to them.

    `U`, `rank`, `objective`, `lower_bound`, `gap`, `status` and `certified` all belong to the lifted
    program, whose centred points U may use any number of dimensions. Nothing is proven about `positions`.

    Attributes
    ----------
    positions : ndarray of shape (points, dim)
        NaN for a point with no distance. Without anchors they are centred, along their principal axes.
    labels : ndarray
        The label of the point in each row of `positions`.
    anchored, loose : ndarray of bool
        Which points are anchors, and which have too few distances to be fixed.
    pairs, distances : ndarray
        The measurements that were used, with each pair as two rows of `positions`.
    residuals : ndarray
        For each measurement, the distance between the fitted positions minus the measured distance.
    rms_residual : float
        Their weighted root mean square.
    """

    positions: Array
    labels: Array
    anchored: Array
    loose: Array
    pairs: Array
    distances: Array
    residuals: Array
    rms_residual: float

    def plot(self) -> Any:
        return draw(self)

    def summary(self) -> dict[str, Any]:
        common = super().summary()
        lifted = ("rank", "objective", "lower_bound", "gap", "certified", "bound_covers", "status")
        return {
            "points": len(self.positions),
            "dim": self.positions.shape[1],
            "distances": len(self.distances),
            "rms_residual": self.rms_residual,
            **{f"lift_{name}": common[name] for name in lifted},
            "seconds": self.seconds,
        }
