"""What the interior-point method would take, from a program's structure alone."""

from functools import cached_property

import numpy as np

from ...._program import Program
from ._schur import FLOP, plans

_USUAL_STEPS, _PRODUCTS = 16, 25  # a step's work on a block is that many times its side cubed
_BLOCK_COPIES, _SCHUR_COPIES = 40, 4
# Rough seconds of a step on one core: for the calls of a group of blocks, for a block and for a cell.
_GROUP_SECONDS, _BLOCK_SECONDS, _CELL_SECONDS = 3e-4, 5e-6, 1e-7


def least_seconds(count: int) -> float:
    """For any program with this many constraints."""
    return _USUAL_STEPS * FLOP * count**3 / 3


class Effort:
    def __init__(self, program: Program) -> None:
        assert program.constraints and program.constraints.blocks
        self._blocks, count = program.constraints.blocks, len(program.constraints.rhs)
        (counts, sides), cells = np.array(self._blocks.layout.shapes, float).T, self._blocks.layout.length
        self.memory = 8.0 * (_BLOCK_COPIES * cells + _SCHUR_COPIES * count**2)  # bytes
        calls = _GROUP_SECONDS * (len(sides) + 1) + _BLOCK_SECONDS * counts[sides > 1].sum()
        step = FLOP * _PRODUCTS * counts @ sides**3 + _CELL_SECONDS * cells + calls
        # Without the forming of the Schur complement, which takes a pass over the data to estimate.
        self.least_seconds = float(least_seconds(count) + _USUAL_STEPS * step)

    @cached_property
    def seconds(self) -> float:
        """On one usual core."""
        forming = sum(plan.seconds for plan in plans(self._blocks.A, self._blocks.layout.shapes))
        return self.least_seconds + _USUAL_STEPS * forming
