"""scikit-learn transformers. They need the extra: pip install 'bmfast[sklearn]'."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("bmfast.sklearn needs scikit-learn: pip install 'bmfast[sklearn]'") from error

from ._imputer import LowRankImputer
from ._pca import RobustPCA, WeightedPCA
from ._table_imputer import TableImputer

__all__ = ["LowRankImputer", "RobustPCA", "TableImputer", "WeightedPCA"]
