"""A fit's progress in a file, from which any number of processes can go on."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data._cells import Cells
from ..._fitting._hold_out import cell_keys, mixed
from ..._fitting._lam_search import Path, Step
from ..._fitting._model import Model
from ..._native._pieces import chunks
from ..._storage import _archive
from ..._storage._atomic import check_writable
from ..._storage._schema import stored
from ._features import Features, digest
from ._hold_out import HeldOut
from ._prepare import Data


@stored("progress")
@dataclass(frozen=True, eq=False)
class Progress:
    """The latest model, and the features chosen so far.

    During the search, `steps` are its finished steps and `best` is the best one's model. Then `lam` is set.
    With an order, they then serve the search for its span, until `span` is set too.
    """

    model: Model
    steps: tuple[Step, ...] = ()
    lam: float | None = None
    path: Path | None = None
    held_out: HeldOut | None = None
    features: Features | None = None
    best: Model | None = None
    span: float | None = None

    def mapped(self, change: Callable[[Model], Model]) -> "Progress":
        return replace(self, model=change(self.model), best=self.best and change(self.best))


@stored("checkpoint")
@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What the file holds."""

    data: str
    options: dict[str, str]
    progress: Progress


class Keeper:
    """Reads and writes the checkpoint of one call. Only process 0 touches the file."""

    resumed: Progress | None = None

    def __init__(self, path: str | os.PathLike[str], data: Data) -> None:
        self.path, self.part, self.fingerprint = path, data.part, _fingerprint(data.cells)

    def resume(self, data: Data) -> tuple[Data, Progress | None]:
        """The data as the saved fit took it, and its progress with this process's part of the model."""
        team = self.part.team
        found = team.broadcast(self._read() if team.index == 0 else None)
        if found is None:
            return data, None
        if found.data != self.fingerprint:  # the saved fit may have taken every cell, row and column
            data = data.as_given()
            self.part, self.fingerprint = data.part, _fingerprint(data.cells)
        if found.data != self.fingerprint:
            raise self._refusal("is a checkpoint from other data")
        if data.options.standardize is None and data.recipe.loss.has_units:
            data = data.standardized(found.options.get("standardize") == "True")
        if data.options.chooses_weighting and found.options.get("count_weighting") == "0.0":
            data = data.weighted(0.0)
        if data.options.ordered == "auto" and "ordered" not in found.options:
            data = replace(data, order=None)
        options = _defining_options(data)
        for name in options | found.options:
            earlier, value = found.options.get(name, "None"), options.get(name, "None")
            if earlier != value:
                raise self._refusal(f"is a checkpoint with {name} set to {earlier}, not {value}")
        self.resumed = found.progress.mapped(self.part.own_model)
        return data, self.resumed

    def save(self, data: Data, progress: Progress) -> None:
        whole = progress.mapped(self.part.whole_model)
        if self.part.team.index == 0:
            _archive.save(Checkpoint(self.fingerprint, _defining_options(data), whole), self.path)

    def _read(self) -> Checkpoint | None:
        check_writable(self.path)
        if not os.path.isfile(self.path):
            return None
        if (found := _loaded(self.path)) is None:
            raise self._refusal("is not a checkpoint of this job, or is damaged")
        return found

    def _refusal(self, fault: str) -> ValueError:
        return ValueError(
            f"{os.fspath(self.path)} {fault}. "
            "To start again, name another file, or delete this one if it is an old checkpoint."
        )


def _defining_options(data: Data) -> dict[str, str]:
    """Those that the answer depends on, as text."""
    lam, settings, features = data.options.lam, data.options.settings, data.features
    options: dict[str, Any] = vars(data.recipe) | {
        "unlisted_zero": data.cells.unlisted_zero,
        "standardize": data.is_standardized,
        "lam": "auto" if lam is None else lam,
        "seed": settings.seed,
        "max_rank": settings.max_rank,
        "ordered": data.order and f"{('rows', 'columns')[data.order.side]} at {digest(data.order.placed)}",
    }
    for name, table, labels in zip(
        ("row_features", "col_features"), features.tables, features.labels, strict=True
    ):
        options[name] = table and digest(table.of(labels))
    if data.validation is not None:
        held = data.units.applied(data.validation)
        options["validation"] = digest(held.rows, held.cols, held.values)
    return {name: repr(value) for name, value in options.items() if value is not None}


def _loaded(path: str | os.PathLike[str]) -> Checkpoint | None:
    try:
        found = _archive.load(path)
    except _archive.TooNew:
        raise
    except ValueError:
        return None
    return found if isinstance(found, Checkpoint) else None


def _fingerprint(cells: Cells) -> str:
    """A sum of the cells' hashes, which neither their order nor their split between processes changes."""
    row_keys, col_keys = cell_keys(cells.shape, 0)
    total = np.zeros(1, np.uint64)
    for chunk in chunks(len(cells)):
        words = mixed(row_keys[cells.rows[chunk]] + col_keys[cells.cols[chunk]])
        for numbers in (cells.values, cells.weights):
            if numbers is not None:
                words = mixed(words + numbers[chunk].astype(np.float64).view(np.uint64))
        total += words.sum()
    return f"{cells.shape[0]} x {cells.shape[1]}, {int(cells.summed(total)[0]):016x}"
