"""Choosing the rank: how many directions of descent to look for, and how many columns to add."""

from collections.abc import Callable

from .._program import Program

# Directions to seek: few near the end, and otherwise enough to double or treble the rank. Blocks are whole
# multiples of the least, which the kernels work on at once.
_LEAST_BLOCK, _FIRST_BLOCK, _GROWING_BLOCK = 8, 16, 32
_LATE_SHARE = 1 / 4  # of the rank, which is sought near the end
_FULL_SHARE = 1 / 4  # of a block: a search that finds this many directions has probably missed more


def grows_singly(program: Program) -> bool:
    """Without a penalty, spare columns fit noise and slow every solver, so they are added one by one."""
    held = program.variable.fixed_trace or program.enforced or program.facts.has_dual
    return program.lam == 0 and not held


class RankPolicy:
    def __init__(self, limit: int, *, grows_singly: bool) -> None:
        self.limit, self.grows_singly = limit, grows_singly
        self.blocked = False  # the limit keeps out a direction of descent
        self.last_search_was_full = True
        self.rank_at_last_padding = 0

    def block(self, rank: int) -> int:
        """How many directions the next search should look for."""
        if rank >= self.limit:  # none can be added, and a few show whether the limit binds
            return _LEAST_BLOCK
        if self.grows_singly or not self.last_search_was_full:
            return max(_LEAST_BLOCK, _whole_blocks(int(_LATE_SHARE * rank)))
        return _FIRST_BLOCK if rank < _LEAST_BLOCK else max(_GROWING_BLOCK, _whole_blocks(rank))

    def columns_to_add(
        self,
        rank: int,
        found: int,
        *,
        with_spares: Callable[[int, int, int], int] | None,
        needs_more_rank: bool,
    ) -> int:
        """After a search that found some directions of descent.

        `with_spares(rank, found, block)` is the solver's own count, if it keeps spare columns.
        `needs_more_rank` says that it has run out of them while the gap is still open.
        """
        block, room = self.block(rank), self.limit - rank
        self.blocked, self.last_search_was_full = room <= 0 and found > 0, found >= _FULL_SHARE * block
        if with_spares and (found or (needs_more_rank and rank > self.rank_at_last_padding)):
            self.rank_at_last_padding = rank
            return min(with_spares(rank, found, block), room)
        return min(found, 1 if self.grows_singly else 2 * block, room)


def _whole_blocks(count: int) -> int:
    return count // _LEAST_BLOCK * _LEAST_BLOCK
