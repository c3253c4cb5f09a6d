"""Matrix completion: fill the gaps of a table with the proven best low-rank model."""

from ._complete import complete
from ._completion import Completion

__all__ = ["Completion", "complete"]
