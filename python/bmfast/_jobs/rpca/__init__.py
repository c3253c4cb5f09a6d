"""PCA that gross outliers do not move."""

from ._result import RobustPCA
from ._robust_pca import robust_pca

__all__ = ["RobustPCA", "robust_pca"]
