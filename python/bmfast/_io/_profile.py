"""What each column of a table holds, judged by the table's sample."""

import functools
from dataclasses import dataclass

from ._cells import Kind, kind_of, value_of


@dataclass(frozen=True)
class Profile:
    """One column's sampled cells, and how many there are of each kind."""

    cells: tuple[str, ...]
    numbers: int
    words: int

    @classmethod
    def of(cls, cells: tuple[str, ...], missing: tuple[str, ...]) -> "Profile":
        kinds = [kind_of(cell, missing) for cell in cells]
        return cls(cells, kinds.count(Kind.NUMBER), kinds.count(Kind.WORD))

    @property
    def text(self) -> bool:
        """Whether words outnumber numbers. If they do not, they are strays."""
        return self.words > self.numbers

    @property
    def gaps(self) -> int:
        """Empty cells. Among words, NA is a word too."""
        return self.cells.count("") if self.text else len(self.cells) - self.numbers - self.words

    @property
    def empty(self) -> bool:
        return self.numbers + self.words == 0

    @property
    def distinct(self) -> bool:
        return len(set(self.cells)) == len(self.cells)

    @functools.cached_property
    def whole(self) -> bool:
        """Whether there are numbers, and all are whole."""
        return self.numbers > 0 and not any(value_of(cell) % 1 > 0 for cell in set(self.cells))

    @property
    def could_label(self) -> bool:
        """Whether these could be a long table's labels, allowing for a few left out by mistake."""
        return (self.text or self.whole) and self.gaps <= 0.05 * len(self.cells)
