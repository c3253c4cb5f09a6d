"""Matrix completion: fill the gaps of a table with the proven best low-rank model."""

from ..._model._completion import Completion
from ._complete import complete

__all__ = ["Completion", "complete"]
