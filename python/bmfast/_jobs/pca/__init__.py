"""PCA with a weight on each cell."""

from ._result import WeightedPCA
from ._weighted_pca import weighted_pca

__all__ = ["WeightedPCA", "weighted_pca"]
