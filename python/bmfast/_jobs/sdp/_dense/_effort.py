"""What the dense methods would take, from a program's structure alone."""

from functools import cached_property

import numpy as np

from ...._program import Program
from ._schur import FLOP, plans

_USUAL_STEPS, _PRODUCTS = 16, 25  # an interior-point step's work on a block is that many times its side cubed
_BLOCK_COPIES, _SCHUR_COPIES = 40, 4
# Rough seconds of such a step on one core: for the calls of a group of blocks, for a block and for a cell.
_GROUP_SECONDS, _BLOCK_SECONDS, _CELL_SECONDS = 3e-4, 5e-6, 1e-7
# Of a splitting step: its work on a block, the share of those seconds that it takes, and those of an entry.
_SPLITTING_PRODUCTS, _SPLITTING_SHARE, _ENTRY_SECONDS = 10, 0.3, 5e-9


def least_seconds(count: int) -> float:
    """Of the interior-point method, for any program with this many constraints."""
    return _USUAL_STEPS * FLOP * count**3 / 3


class Effort:
    """Times are on one usual core. Those that do not name splitting are for a whole interior-point solve."""

    def __init__(self, program: Program) -> None:
        assert program.constraints and program.constraints.blocks and program.constraints.matrices
        self._blocks, count = program.constraints.blocks, len(program.constraints.rhs)
        (counts, sides), cells = np.array(self._blocks.layout.shapes, float).T, self._blocks.layout.length
        self.cells, self.splitting_memory = cells, 8.0 * _BLOCK_COPIES * (cells + count)  # bytes
        self.memory = 8.0 * (_BLOCK_COPIES * cells + _SCHUR_COPIES * count**2)
        calls = _GROUP_SECONDS * (len(sides) + 1) + _BLOCK_SECONDS * counts[sides > 1].sum()
        passes, product = calls + _CELL_SECONDS * cells, FLOP * float(counts @ sides**3)
        entries = _ENTRY_SECONDS * program.constraints.matrices.A.nnz
        quick = passes - _BLOCK_SECONDS * counts[sides == 2].sum()  # those have a closed form
        self.splitting_step = float(_SPLITTING_PRODUCTS * product + _SPLITTING_SHARE * quick + entries)
        self._dense_forming = count * (4 * product + FLOP * count * cells)
        # Without the forming of the Schur complement, which takes a pass over the data to estimate.
        self.least_seconds = float(least_seconds(count) + _USUAL_STEPS * (_PRODUCTS * product + passes))

    @cached_property
    def seconds(self) -> float:
        if self._dense_forming < _GROUP_SECONDS:  # a closer estimate would take longer than it could save
            return self.least_seconds + _USUAL_STEPS * self._dense_forming
        forming = sum(plan.seconds for plan in plans(self._blocks.A, self._blocks.layout.shapes))
        return self.least_seconds + _USUAL_STEPS * forming
