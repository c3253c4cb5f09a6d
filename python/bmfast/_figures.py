"""What every job's plot shares. matplotlib is imported only when a figure is asked for."""

import functools
import io
import os
from pathlib import Path
from typing import Any

from ._storage._atomic import atomic_write, check_writable

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps")
_PANEL_INCHES = (4.4, 3.6)


def new_figure(panels: int, title: str) -> tuple[Any, list[Any]]:
    """A figure and its row of axes."""
    width, height = _PANEL_INCHES
    figure = blank_figure(width * panels, height, title)
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def blank_figure(width: float, height: float, title: str) -> Any:
    """A figure of this size in inches. It is not pyplot's, so it needs no display and no closing."""
    figure = _figure_class()(figsize=(width, height), layout="constrained")
    figure.suptitle(literal(title))
    figure._repr_png_ = functools.partial(_png, figure)
    return figure


def literal(label: object) -> str:
    """A user's label as text that matplotlib will not read as mathematics."""
    return str(label).replace("$", r"\$")


def check(path: str | os.PathLike[str]) -> None:
    """Raise what drawing and saving to `path` would, so that no long fit is spent first."""
    _figure_class()
    _format(path)
    check_writable(path)


def save(figure: Any, path: str | os.PathLike[str]) -> None:
    """Write a figure whole or not at all, in the format that the suffix names."""
    kind = _format(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=150)


def _png(figure: Any) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def _format(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        suffixes = ", ".join(f".{known}" for known in _FORMATS)
        raise ValueError(f"{os.fspath(path)} names no picture format. End it with one of {suffixes}.")
    return kind


def _figure_class() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it with: pip install 'bmfast[plot]'") from error
    return Figure
