"""Share a fit between processes: check that they ask for the same, and deal out the cells."""

import numpy as np

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import Labels, number
from ..._native._pieces import as_indices, tally
from ..._team import Team
from ._options import Options
from ._part import Part


def share_out(cells: Cells, options: Options, team: Team) -> tuple[Cells, Part]:
    """The cells that this process is to fit, among every process's labels, and the part that they lie in.

    They arrive in the order of the processes, and then in each one's own order.
    """
    _check_shareable(options, team)
    rows, row_labels = _renumbered(cells.rows, cells.row_labels, team)
    cols, col_labels = _renumbered(cells.cols, cells.col_labels, team)
    shape = row_labels.size, col_labels.size
    transposed = shape[0] < shape[1]
    long = cols if transposed else rows

    # A row costs about as much as one more observation in it.
    work = np.cumsum(team.sum(tally(long, max(shape))) + 1)
    owners = ((work - 1) * team.size // work.max(initial=1)).astype(np.min_scalar_type(team.size))
    first, stop = np.searchsorted(owners, [team.index, team.index + 1])
    destinations = owners[long]
    order, sent = np.argsort(destinations, kind="stable"), tally(destinations, team.size)

    def dealt(array: Array) -> Array:
        return team.dealt(array[order], sent)

    weights = None
    if team.max(int(cells.weights is not None)):
        weights = cells.weights_or_ones().astype(np.float64, copy=False)
    # Every process must send the same types.
    rows, cols, values = as_indices(rows), as_indices(cols), cells.values.astype(np.float64, copy=False)
    own = Cells(rows, cols, values, row_labels, col_labels, weights, unlisted_zero=cells.unlisted_zero)
    return own.map(dealt).shared_with(team), Part(shape, int(first), int(stop), team, transposed)


def _renumbered(positions: Array, own: Labels, team: Team) -> tuple[Array, Labels]:
    """The positions among all the processes' labels. Unless all have the same, those are sorted."""
    import pandas as pd

    sides = [side for side in team.gathered(own) if side.size] or [own]
    if any(side.by_position for side in sides):
        if not all(side.by_position and side.size == sides[0].size for side in sides):
            raise ValueError(
                "An array or a sparse matrix is addressed by position, so every process must pass one of the "
                "whole matrix's shape. Or pass (rows, cols, values) on each."
            )
        return positions, sides[0]
    if not own.index.is_unique:
        raise ValueError(f"Several {own.side}s have one label, so they cannot be matched across processes.")
    if all(side.index.equals(sides[0].index) for side in sides):
        return positions, sides[0]
    listed = sides[0].index.append([side.index for side in sides[1:]])
    whole = number(own.side, pd.Index(listed.to_flat_index().to_numpy(), name=listed.name))[1]
    return whole.match(own.index).astype(np.int32)[positions], whole


def _check_shareable(options: Options, team: Team) -> None:
    """Refuse what cannot be shared, and options that would send the processes different ways."""
    loss, settings = options.recipe.loss, options.settings
    refused = {
        "lam=0": options.lam == 0,
        f'unlisted="zero" under the {loss.name} loss': options.unlisted_zero and not loss.quadratic,
        f"the {loss.name} loss": not loss.kernel_spec(),
        "ordered=, since one process would need a whole series": options.ordered not in ("auto", False),
        "solver=": settings.solver is not None,
        "an init= that is not an earlier fit": options.first_factors is not None,
    }
    if name := next((name for name, asked in refused.items() if asked), None):
        raise ValueError(f"A fit that is shared between processes cannot take {name}.")
    own = (
        (options.recipe, options.lam, options.unlisted_zero, options.duplicates, options.standardize),
        (
            settings.tol,
            settings.seed,
            settings.max_rank,
            repr(options.clip),
            options.missing,
            options.ordered,
            options.chooses_weighting,
        ),
        [each is None for each in (settings.init, options.checkpoint, options.validation)],
    )
    if any(other != own for other in team.gathered(own)):
        raise ValueError("The processes were given different options. Only their data may differ.")
