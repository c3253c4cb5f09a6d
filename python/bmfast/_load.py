"""Read back any job's saved result."""

import os
from typing import Any

from ._engine import Result
from ._storage import _archive


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its ``save`` method wrote.

    Loading runs no code from the file, and the memory that it takes is in proportion to the file's size.

    Parameters
    ----------
    path : str or path-like
        The saved file.

    Returns
    -------
    Solution or Imputation
        A result of the same class as the saved one. A solution lacks only ``problem`` and ``factor``.

    Raises
    ------
    ValueError
        If the file is truncated, is not a bmfast model, or comes from a newer version.

    Examples
    --------
    >>> import tempfile
    >>> import bmfast as bm
    >>> fit = bm.complete([[1.0, 2.0], [2.0, None]], lam=0.1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.bmfast")
    ...     loaded = bm.load(f"{folder}/model.bmfast")
    >>> bool(loaded.predict(1, 1) == fit.predict(1, 1))
    True
    """
    result = _archive.load(path)
    if not isinstance(result, Result):
        raise ValueError(
            f"{os.fspath(path)} holds no result. If it is a checkpoint, run its fit again and save that."
        )
    return result
