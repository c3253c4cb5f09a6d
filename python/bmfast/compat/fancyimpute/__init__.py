"""Drop-ins for fancyimpute's low-rank imputers: change the import, and keep the rest.

They take the same arguments and solve the same problems, but go on to the optimum. docs/coming-from.md lists
each difference.
"""

from ._biscaler import BiScaler
from ._exact import NuclearNormMinimization
from ._svd import IterativeSVD, SoftImpute

__all__ = ["BiScaler", "IterativeSVD", "NuclearNormMinimization", "SoftImpute"]
