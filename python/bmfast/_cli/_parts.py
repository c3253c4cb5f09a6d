"""One long table in several files, which processes may share out among them."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import _io
from .._jobs.complete import Completion, complete
from .._team import ALONE, Team
from ._features import labels_of, with_features
from ._summary import Summary


def fit_parts(
    files: Sequence[str],
    mpi: bool,
    check_paths: Callable[[], None],
    reading: _io.ReadOptions,
    columns: Sequence[str],
    weights: str | None,
    options: dict[str, Any],
) -> tuple[Completion, Summary] | None:
    """The fit and the start of its summary, on process 0. The others print and write nothing."""
    team = _world() if mpi else ALONE
    with team.ending_together():
        if team.index == 0:
            check_paths()
        whole = _read(files, reading, columns, weights, team)
        options = with_features(options, labels_of((whole.rows, whole.cols)), reading)
        if options["validation"]:
            held = _read([options["validation"]], reading, columns, None, team)
            options["validation"] = held.rows, held.cols, held.values
    if team.index > 0:
        warnings.simplefilter("ignore")
    fit = complete((whole.rows, whole.cols, whole.values), weights=whole.weights, comm=team.comm, **options)
    summary, text = Summary(), f"{len(files):,} parts, on {team.size} process{'es' * (team.size > 1)}"
    summary.add("file", text, file=text, processes=team.size)
    summary.add("read as", whole.form, read_as=whole.form)
    return (fit, summary) if team.index == 0 else None


def _world() -> Team:
    try:
        return Team.world()
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise ImportError(f"--mpi needs an MPI library, and: pip install 'bmfast[mpi]' ({error})") from None


def _read(
    files: Sequence[str], reading: _io.ReadOptions, columns: Sequence[str], weights: str | None, team: Team
) -> _io.Long:
    """This process's lines, labelled as if all the files were one."""
    if len({os.path.realpath(file) for file in files}) < len(files):
        raise ValueError("A file is named twice. Name each part once.")
    own = np.array_split(np.array(files, dtype=object), team.size)[team.index]
    read = {file: table for file in own if (table := _long(file, reading, columns, weights))}
    tables, forms = list(read.values()), _gathered([(file, table.form) for file, table in read.items()], team)
    if not forms:
        raise ValueError("None of the files has a row of data.")
    for file, form in forms:
        if form != forms[0][1]:
            raise ValueError(
                f"The parts differ: {forms[0][0]} is a {forms[0][1]}, but {file} is a {form}. "
                "Give them all the same header, or none."
            )
    rows = _joined([table.rows for table in tables], team)
    cols = _joined([table.cols for table in tables], team)
    values = np.concatenate([np.empty(0), *(table.values for table in tables)])
    weighting = [table.weights for table in tables if table.weights is not None]
    return _io.Long(
        rows, cols, values, np.concatenate([np.empty(0), *weighting]) if weights else None, forms[0][1]
    )


def _long(
    file: str, reading: _io.ReadOptions, columns: Sequence[str], weights: str | None
) -> _io.Long | None:
    try:
        source = _io.read(file, reading)
    except _io.NoRows:
        return None
    if not isinstance(source, _io.Table):
        raise ValueError(f"{source.name} is a matrix, but each part must be a long table.")
    could_be_wide = not columns and source.dialect.header and len(source.columns) > 3
    if could_be_wide and _io.guess_layout(source) == "wide":
        raise ValueError(
            f"{source.name} looks wide, but each part must be a long table. If it is, pass --columns."
        )
    return _io.as_long(source, columns, weights)


def _gathered(items: list[Any], team: Team) -> list[Any]:
    return [item for each in team.gathered(items) for item in each]


def _joined(parts: list[pd.Series], team: Team) -> pd.Series:
    """This process's labels, with every process's as the categories."""
    name = _gathered([part.name for part in parts], team)[0]
    own = list({label for part in parts for label in part.cat.categories})
    everyones = set(_gathered(own, team))
    categories = _io.in_order(set(_io.spelt_once(everyones)))
    places = (categories.get_indexer(_io.spelt_once(part.cat.categories, everyones)) for part in parts)
    codes = [own.astype(np.int32)[part.cat.codes] for own, part in zip(places, parts, strict=True)]
    labels = pd.Categorical.from_codes(np.concatenate([np.empty(0, np.int32), *codes]), categories)
    return pd.Series(labels, name=name)
