"""What a case file imports."""

from ._peers import Missing, isolated_python, rscript
from ._trial import Timing, Trial

__all__ = ["Missing", "Timing", "Trial", "isolated_python", "rscript"]
