"""What every result can do: summarise, show, draw and save itself."""

import html
import os
from abc import ABC, abstractmethod
from typing import Any


class Result(ABC):
    message: str

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, by name."""

    @abstractmethod
    def plot(self) -> Any:
        """Draw the result, and return the matplotlib figure. A notebook shows it; ``savefig`` writes it."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to one file, whole or not at all. `bmfast.load` reads it."""
        from .._storage._archive import save

        save(self, path)

    def _lines(self) -> list[tuple[str, str]]:
        return [
            (name.replace("_", " "), f"{value:.6g}" if isinstance(value, float) else str(value))
            for name, value in self.summary().items()
        ]

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(name) for name, _ in lines)
        return "\n".join([type(self).__name__, *(f"  {name:<{width}}  {text}" for name, text in lines)])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(text)}</td></tr>"
            for name, text in self._lines()
        )
        return (
            f"<table><caption>{type(self).__name__}</caption>{rows}</table><p>{html.escape(self.message)}</p>"
        )
