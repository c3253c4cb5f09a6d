"""A page of sections, each with words, a picture and a table."""

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The geometry of low-rank optimisation, recomputed</title>
<style>
body { font: 17px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em; }
img { max-width: 100%; }
table { border-collapse: collapse; font-size: 15px; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid #ddd; padding: 0.2em 0.8em; text-align: right; }
</style>
<h1>The geometry of low-rank optimisation, recomputed</h1>
<p>Claims, theorems and figures are numbered as in Li, Zhu and Tang, <cite>The Non-convex Geometry of Low-rank
Matrix Optimization</cite>. bmfast computed every result below in the run that wrote this page.</p>
"""


@dataclass
class Section:
    name: str
    title: str
    text: str  # HTML
    figure: Figure
    table: pd.DataFrame | None = None

    @cached_property
    def picture(self) -> bytes:
        """A PNG with a palette, which is a third of the size."""
        full, small = io.BytesIO(), io.BytesIO()
        self.figure.savefig(full, format="png", dpi=90)
        palette = Image.open(full).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        palette.save(small, "png", optimize=True)
        return small.getvalue()


def panels(count: int, width: float = 4.6, height: float = 3.7) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def render(sections: list[Section]) -> str:
    parts = [_HEAD]
    for section in sections:
        source = f"data:image/png;base64,{base64.b64encode(section.picture).decode()}"
        parts.append(f'<h2 id="{section.name}">{section.title}</h2>\n<p>{section.text}</p>')
        parts.append(f'<img alt="{section.title}" src="{source}">')
        if section.table is not None:
            parts.append(section.table.to_html(index=False, border=0, float_format="{:.4g}".format))
    return "\n".join([*parts, "</html>\n"])
