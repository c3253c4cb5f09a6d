"""Points of known position, and warnings of what the measurements cannot fix."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes, qr

from ..._checks import Array
from ..._warnings import warn
from ._graph import Graph


@dataclass(frozen=True)
class Anchors:
    points: Array
    places: Array

    def linked(self, graph: Graph) -> Graph:
        """The graph with each anchor's distances to dim + 1 far-flung ones, which fix all the others."""
        count, dim = self.places.shape
        if count < 2:
            return graph
        offsets = self.places - self.places.mean(axis=0)
        corner = int(np.argmax(np.linalg.norm(offsets, axis=1)))
        pivots = qr((offsets - offsets[corner]).T, mode="r", pivoting=True)[1]
        links = {
            (min(hub, k), max(hub, k)) for hub in [corner, *pivots[:dim]] for k in range(count) if k != hub
        }
        ends = np.array(sorted(links))
        lengths = np.linalg.norm(self.places[ends[:, 0]] - self.places[ends[:, 1]], axis=1)
        return Graph(
            graph.size,
            np.vstack([graph.pairs, self.points[ends]]),
            np.concatenate([graph.distances, lengths]),
            np.concatenate([graph.weights, np.full(len(ends), graph.weights.mean())]),
        )

    def applied(self, graph: Graph, positions: Array) -> Array:
        """The positions, with the anchors' component turned, mirrored and moved onto them."""
        found, centre = positions[self.points], self.places.mean(axis=0)
        turn = orthogonal_procrustes(found - found.mean(axis=0), self.places - centre)[0]
        joined = graph.groups == graph.groups[self.points[0]]
        moved = np.where(joined[:, None], (positions - found.mean(axis=0)) @ turn + centre, positions)
        moved[self.points] = self.places
        return moved


def loose_points(graph: Graph, anchors: Anchors, labels: Array) -> Array:
    """The points with too few neighbours to be fixed. Warns of them, and of groups that are free to move."""
    dim, neighbours = anchors.places.shape[1], np.diff(graph.lengths.indptr)
    groups = [points for points in graph.members if len(points) > 1]
    if len(anchors.points):
        for points in groups:
            places = anchors.places[graph.groups[anchors.points] == graph.groups[points[0]]]
            if len(places) <= dim or np.linalg.matrix_rank(places - places[0]) < dim:
                split = f"The graph is disconnected, in {len(groups):,} groups. " if len(groups) > 1 else ""
                warn(
                    f"{split}The points joined to {_some(labels[points[:1]])} may be rotated or mirrored. "
                    f"They have {len(places)} anchors, and need {dim + 1} that span all {dim} dimensions."
                )
                break
    elif len(groups) > 1:
        warn(
            f"The graph is disconnected: no distance joins its {len(groups):,} groups, which contain "
            f"{_some(labels[[points[0] for points in groups]])}. Each group is centred at 0 separately."
        )
    loose = neighbours < min(dim + 1, np.count_nonzero(neighbours) - 1)
    loose[anchors.points] = False
    if loose.any():
        unplaced = " Those with none have no position (NaN)." if (loose & (neighbours == 0)).any() else ""
        warn(
            f"Too few distances are given to fix the position of {_some(labels[loose])}. In {dim} "
            f"dimensions a point needs distances to {dim + 1} others.{unplaced}"
        )
    return loose


def _some(labels: Array) -> str:
    return ", ".join(map(repr, labels[:5].tolist())) + (
        f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    )
