"""The events of any file, in a form that `bm.interactions` takes."""

from collections.abc import Sequence

import scipy.sparse

from .. import _io
from ._observations import Observations, observations


def events(
    path: str, reading: _io.ReadOptions, columns: Sequence[str] = (), names: Sequence[str] = ()
) -> Observations:
    """`data` is a DataFrame of two or three columns, a tuple of three, or a sparse matrix."""
    source = _io.read(path, reading)
    if isinstance(source, _io.Table):
        frame, form = _io.as_events(source, columns, names)
        return Observations(source, frame, frame.shape, form)
    if not scipy.sparse.issparse(source.values):
        raise ValueError(f"{source.name} is a dense array. Give a table of events, or a sparse matrix.")
    return observations(source, reading, columns=columns)
