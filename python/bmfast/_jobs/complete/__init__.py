"""Matrix completion: fill the gaps of a table with the proven best low-rank model."""

from bmfast._jobs.complete._complete import complete
from bmfast._jobs.complete._completion import Completion

__all__ = ["Completion", "complete"]
