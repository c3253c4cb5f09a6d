"""What a user may say about a file, where the file does not say it itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. None leaves the choice to the reader."""

    missing: tuple[str, ...] = ()
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    names: tuple[str, ...] = ()  # column names that the caller expects: a row with one is a header
