"""Passes over the observations whose temporaries stay small, however many observations there are."""

from collections.abc import Iterator

_NUMBERS = 1 << 20


def chunks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices over `count` items of `width` numbers each, about a million numbers at a time."""
    step = max(1, _NUMBERS // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
