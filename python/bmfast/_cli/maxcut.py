"""bmfast maxcut"""

import dataclasses
from typing import Any

import click
import pandas as pd

from .. import _io
from .._io._graph import read_graph
from .._jobs.maxcut import maxcut
from . import _options
from ._outputs import Outputs
from ._summary import Summary


@click.command("maxcut")
@click.argument("file")
@_options.outputs("each vertex and its side, 1 or -1")
@_options.count(
    "--roundings", "How many random hyperplanes to try when rounding to a cut.", default=64, show_default=True
)
@_options.names("--columns", "An edge list's columns to use.", metavar="FROM,TO[,WEIGHT]")
@_options.reading
@_options.solving
def command(
    file: str,
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    roundings: int,
    columns: tuple[str, ...],
) -> None:
    """Split the vertices of the graph in FILE so that the edges between the two sides weigh most.

    FILE is an edge list (two vertices and perhaps a weight on each line), a Gset or DIMACS file, or an
    adjacency matrix as Matrix Market, .npy or .npz. Weights may be negative. Use - for standard input.
    """
    outputs.check(file)
    graph = read_graph(file, reading, columns)
    fit = dataclasses.replace(
        maxcut(graph.adjacency, roundings=roundings, **solving), vertices=graph.vertices
    )
    summary, size, edges = Summary.of_file(file, graph.form), len(fit.cut), fit.edges
    summary.add("graph", f"{size:,} vertices, {edges:,} edges", vertices=size, edges=edges)
    summary.add("cut", f"{fit.cut_value:.10g}", cut_value=fit.cut_value)
    summary.add("upper bound", f"{fit.upper_bound:.8g} (no cut is larger)", upper_bound=fit.upper_bound)
    summary.add(
        "relaxation", f"rank {fit.rank}; the next three lines are about it, not the cut", rank=fit.rank
    )
    summary.add_certificate(fit)
    sides = pd.DataFrame({"vertex": fit.vertices, "side": fit.cut})
    outputs.finish(fit, summary, lambda path: _io.write_table(path, sides))
