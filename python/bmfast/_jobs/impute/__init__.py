"""Fill an ordinary table from a learned covariance."""

from ._impute import impute
from ._result import Imputation, listed, without_rows

__all__ = ["Imputation", "impute", "listed", "without_rows"]
