"""`implicit`'s AlternatingLeastSquares, with its arguments and its conventions."""

import contextlib
import math
import numbers
import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._checks import LARGEST, Array, non_negative, real_matrix, whole_number
from .._data._cells import Cells
from .._data._labels import Labels
from .._fitting._rows import RowsAmongZeros
from .._jobs.complete._ranking import NOTHING, Ranker
from .._native import using_threads
from .._program import Pair, Program, Side
from .._program._squared_zeros import SquaredZeros
from .._storage._atomic import atomic_write
from ..solvers import Alternating
from ..solvers._base import Goal

__all__ = ["AlternatingLeastSquares"]

_NO_SCORE = -np.finfo(np.float32).max  # implicit's, for an item that was filtered out
_SWEEPS_PER_REPORT = 3  # momentum is lost at each stop, so one sweep alone would gain too little
_ACCURACY = 1e-6  # a fit ends early here, which float32 still reaches
_LEAST_NORM = 1e-10  # implicit's, so that a norm can be divided by
_SETTINGS = "factors regularization alpha use_native use_cg iterations calculate_training_loss num_threads"


class AlternatingLeastSquares:
    """Matrix factorisation for implicit feedback (Hu, Koren and Volinsky, 2008), as in implicit 0.7.

    A stored entry c is the confidence ``alpha * |c|`` that the cell is 1, or 0 if c is negative. Every other
    cell is a 0 with confidence 1. The rank is fixed and nothing is certified; for that, and to have the
    settings chosen, see `bmfast.interactions`.

    Parameters
    ----------
    factors, regularization, alpha, dtype, calculate_training_loss, num_threads, random_state
        As in implicit.
    iterations : int
        The number of sweeps.
    use_native, use_cg, use_gpu : bool
        They have no effect.

    Attributes
    ----------
    user_factors, item_factors : ndarray or None
        A fit starts from them if they are set.
    fit_callback : callable or None
        The `callback` of a fit that is given none.

    Examples
    --------
    >>> from scipy.sparse import csr_matrix
    >>> plays = csr_matrix([[5, 5, 0], [5, 5, 0], [5, 0, 0], [0, 0, 5]])
    >>> model = AlternatingLeastSquares(factors=2, random_state=0)
    >>> model.fit(plays, show_progress=False)
    >>> model.recommend(2, plays[2], N=1)[0]
    array([1], dtype=int32)
    """

    def __init__(
        self,
        factors: int = 100,
        regularization: float = 0.01,
        alpha: float = 1.0,
        dtype: Any = np.float32,
        use_native: bool = True,
        use_cg: bool = True,
        use_gpu: bool = False,
        iterations: int = 15,
        calculate_training_loss: bool = False,
        num_threads: int = 0,
        random_state: Any = None,
    ) -> None:
        self.factors, self.regularization, self.alpha = factors, regularization, alpha
        self.dtype, self.use_native, self.use_cg = np.dtype(dtype), use_native, use_cg
        self.iterations, self.calculate_training_loss = iterations, calculate_training_loss
        self.num_threads, self.random_state = num_threads, random_state
        self.fit_callback: Callable[..., Any] | None = None
        self._users, self._items = _Factors("user"), _Factors("item")

    @property
    def user_factors(self) -> Any:
        return self._users.lend()

    @user_factors.setter
    def user_factors(self, array: Any) -> None:
        self._users = _Factors("user", array)

    @property
    def item_factors(self) -> Any:
        return self._items.lend()

    @item_factors.setter
    def item_factors(self, array: Any) -> None:
        self._items = _Factors("item", array)

    @property
    def user_norms(self) -> Array:
        """The length of each user's factors."""
        return self._users.norms()

    @property
    def item_norms(self) -> Array:
        """The length of each item's factors."""
        return self._items.norms()

    @property
    def XtX(self) -> Array:
        """The Gram matrix of the users' factors."""
        return self._users.gram()

    @property
    def YtY(self) -> Array:
        """The Gram matrix of the items' factors."""
        return self._items.gram()

    def fit(
        self, user_items: Any, show_progress: bool = True, callback: Callable[..., Any] | None = None
    ) -> None:
        """Fit the factors. `callback(iteration, seconds, loss)` is called after each iteration."""
        from tqdm.auto import tqdm

        cells, iterations = self._cells(_csr(user_items)), whole_number(self.iterations, "iterations")
        f = SquaredZeros(cells.entries(), cells.values, cells.weights)
        sides = Pair(*map(Side, cells.shape))
        program = Program(f, sides, non_negative(self.regularization, "regularization"))
        seed = self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        bar = tqdm(total=iterations, disable=not show_progress)
        callback = callback or self.fit_callback
        reports = bool(callback or (self.calculate_training_loss and show_progress))

        def swept(factor: Array, sweeps: int) -> Array:
            def count() -> bool:
                bar.update(int(not reports))
                return False

            if sweeps and factor.size:
                goal = Goal(_ACCURACY, 0.0, -math.inf, sweeps, count, rng)
                factor = Alternating().improve(program, factor, goal).factor
            self._keep(sides.halves(factor), cells)
            return factor

        with using_threads(self.num_threads or None), np.errstate(all="ignore"), bar:
            factor = swept(self._start(program, rng), 0 if reports else iterations)
            for iteration in range(iterations if reports else 0):
                begun = time.perf_counter()
                factor, loss = swept(factor, _SWEEPS_PER_REPORT), None
                if self.calculate_training_loss:
                    loss = 2 * program.at(factor).value / (f.weights.sum() + math.prod(f.shape) - len(cells))
                    bar.set_postfix(loss=loss, refresh=False)
                bar.update()
                if callback:
                    callback(iteration, time.perf_counter() - begun, loss)
            bar.update(iterations - bar.n)

    def recommend(
        self,
        userid: Any,
        user_items: Any,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        recalculate_user: bool = False,
        items: Any = None,
    ) -> tuple[Array, Array]:
        """The N best items and their scores, for one user or for each of an array of users."""
        liked = None
        if filter_already_liked_items:
            matrix = _csr(user_items, userid)
            starts = matrix.indptr.astype(np.int64)
            liked = starts[:-1], starts[1:], np.ascontiguousarray(matrix.indices, np.int32)
        users = self.recalculate_user(userid, user_items) if recalculate_user else self._users.rows(userid)
        return self._best(self._items, self._items.prepared().ranker, users, N, filter_items, items, liked)

    def rank_items(
        self, userid: Any, user_items: Any, selected_items: Any, recalculate_user: bool = False
    ) -> tuple[Array, Array]:
        """The ten best of the selected items, and their scores."""
        return self.recommend(userid, user_items, 10, False, None, recalculate_user, selected_items)

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> tuple[Array, Array]:
        """The N items of highest cosine, the item itself included, and those cosines."""
        own = self.recalculate_item(itemid, item_users) if recalculate_item else self._items.rows(itemid)
        return self._best(self._items, self._items.prepared().by_cosine, _unit(own), N, filter_items, items)

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> tuple[Array, Array]:
        """The N users of highest cosine, the user itself included, and those cosines."""
        own = _unit(self._users.rows(userid))
        return self._best(self._users, self._users.prepared().by_cosine, own, N, filter_users, users)

    def recalculate_user(self, userid: Any, user_items: Any) -> Array:
        """The exact factors of these users, given the items'. The model does not change."""
        return self._solved(userid, user_items, self._items)

    def recalculate_item(self, itemid: Any, item_users: Any) -> Array:
        """The exact factors of these items, given the users'. The model does not change."""
        return self._solved(itemid, item_users, self._users)

    def partial_fit_users(self, userids: Any, user_items: Any) -> None:
        """Recalculate these users and store them, adding rows if they are new."""
        self.user_factors = self._users.updated(userids, self.recalculate_user(userids, user_items))

    def partial_fit_items(self, itemids: Any, item_users: Any) -> None:
        """Recalculate these items and store them, adding rows if they are new."""
        self.item_factors = self._items.updated(itemids, self.recalculate_item(itemids, item_users))

    def save(self, fileobj_or_path: Any) -> None:
        """Write a .npz file that either package can load."""
        saved = {name: getattr(self, name) for name in (*_SETTINGS.split(), "user_factors", "item_factors")}
        saved = {name: value for name, value in saved.items() if value is not None}
        saved["dtype"] = self.dtype.name
        if isinstance(self.random_state, numbers.Integral):  # a generator would need a pickle
            saved["random_state"] = self.random_state
        if not isinstance(fileobj_or_path, str | os.PathLike):
            return np.savez(fileobj_or_path, **saved)
        with atomic_write(_npz(fileobj_or_path)) as file:
            return np.savez(file, **saved)

    @classmethod
    def load(cls, fileobj_or_path: Any) -> "AlternatingLeastSquares":
        """Read a file that either package saved."""
        is_path = isinstance(fileobj_or_path, str | os.PathLike)
        with np.load(_npz(fileobj_or_path) if is_path else fileobj_or_path, allow_pickle=False) as saved:
            model = cls(
                **{name: saved[name].item() for name in (*_SETTINGS.split(), "dtype") if name in saved}
            )
            # implicit pickles a generator, which is never read.
            with contextlib.suppress(KeyError, ValueError):
                model.random_state = saved["random_state"].item()
            model.user_factors, model.item_factors = saved.get("user_factors"), saved.get("item_factors")
        return model

    def _cells(self, matrix: Any) -> Cells:
        """From a matrix in compressed rows."""
        confidences = self.alpha * matrix.data.astype(np.float64)
        labels = Labels("row", matrix.shape[0]), Labels("column", matrix.shape[1])
        rows = np.arange(matrix.shape[0], dtype=np.int32).repeat(matrix.indptr[1:] - matrix.indptr[:-1])
        cells = Cells(rows, matrix.indices, 1.0 * (confidences > 0), *labels, np.abs(confidences))
        cells.refuse(~(np.abs(confidences) <= LARGEST), "confidence", "It must be finite.", confidences)
        return cells

    def _start(self, program: Program, rng: np.random.Generator) -> Array:
        """The present factors, with random columns wherever there are none."""
        assert isinstance(program.variable, Pair)
        rank = min(whole_number(self.factors, "factors", 1), *program.f.shape)
        start = program.random_start(rank, rng)
        for half, side in zip(program.variable.halves(start), (self._users, self._items), strict=True):
            if side.array is not None:
                given = real_matrix(side.prepared().array, f"{side.name}_factors", len(half), self.factors)
                live = given[:, :rank].any(axis=0)
                half[:, live] = given[:, :rank][:, live]
        return start

    def _keep(self, halves: tuple[Array, Array], cells: Cells) -> None:
        """The solver drops terms that vanish, so zeros make up the width."""
        kept = [np.zeros((len(half), self.factors), self.dtype) for half in halves]
        for array, half, counts in zip(kept, halves, cells.counts(), strict=True):
            array[:, : half.shape[1]] = half
            array[counts == 0] = 0
        self.user_factors, self.item_factors = kept

    def _solved(self, ids: Any, matrix: Any, others: "_Factors") -> Array:
        cells, prepared = self._cells(_csr(matrix, ids)), others.prepared()
        if cells.shape[1] > len(prepared.array):
            others.checked(cells.cols)
        found = prepared.solver(self.regularization).fit(cells, np.ones(cells.shape[0])).astype(self.dtype)
        return found if np.ndim(ids) else found[0]

    def _best(
        self,
        side: "_Factors",
        ranker: Ranker,
        queries: Array,
        N: int,
        barred: Any,
        only: Any,
        liked: Any = None,
    ) -> tuple[Array, Array]:
        allowed, N = None, whole_number(N, "N")
        if only is not None or barred is not None:
            allowed = np.full(len(ranker.items), only is None)
            if only is not None:
                allowed[side.checked(only)] = True
                N = min(N, int(allowed.sum()))
            if barred is not None:
                allowed[side.checked(barred)] = False
        ids, scores = ranker.best(np.atleast_2d(queries), N, liked, allowed, threads=self.num_threads)
        scores = np.maximum(scores, _NO_SCORE).astype(np.result_type(side.array, np.float32))
        if short := N - ids.shape[1]:
            ids = np.pad(ids, ((0, 0), (0, short)), constant_values=NOTHING)
            scores = np.pad(scores, ((0, 0), (0, short)), constant_values=_NO_SCORE)
        return (ids, scores) if queries.ndim == 2 else (ids[0], scores[0])


class _Factors:
    """One side's array, and what has been prepared from it. Whoever borrows the array may change it."""

    def __init__(self, name: str, array: Any = None) -> None:
        self.name, self.array = name, array
        self._prepared: _Prepared | None = None
        self._was_lent = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _Factors, (self.name, self.array)

    def lend(self) -> Any:
        self._was_lent = True
        return self.array

    def prepared(self) -> "_Prepared":
        if self._prepared is None or (
            self._was_lent and not np.array_equal(self._prepared.array, self.array)
        ):
            self._prepared = _Prepared(np.array(self.rows(slice(None)), np.float64, order="C"))
            if not np.isfinite(self._prepared.array).all():
                self._prepared = None
                raise ValueError(f"{self.name}_factors must be finite.")
        self._was_lent = False
        return self._prepared

    def rows(self, ids: Any) -> Any:
        if self.array is None:
            raise ValueError(f"The model has no {self.name}_factors yet. Call fit first.")
        return self.array[ids]

    def norms(self) -> Array:
        return np.maximum(np.linalg.norm(self.rows(slice(None)), axis=1), _LEAST_NORM)

    def gram(self) -> Array:
        return self.rows(slice(None)).T @ self.array

    def checked(self, ids: Any) -> Array:
        """Ids, from ids or from a mask over them all."""
        ids = np.asarray(ids)
        ids = np.arange(len(self.array))[ids] if ids.dtype == bool else ids.astype(np.intp)
        if ids.size and not 0 <= ids.min() <= ids.max() < len(self.array):
            raise IndexError(f"Some {self.name} ids are not in the model, which has {len(self.array):,}.")
        return ids

    def updated(self, ids: Any, rows: Array) -> Array:
        more = max(np.max(ids, initial=-1) + 1 - len(self.rows(slice(None))), 0)
        array = np.pad(self.array, ((0, more), (0, 0))) if more else self.array
        array[ids] = rows
        return array


class _Prepared:
    def __init__(self, array: Array) -> None:
        self.array = array
        self._solvers: dict[float, RowsAmongZeros] = {}

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.array)

    @cached_property
    def by_cosine(self) -> Ranker:
        return Ranker(_unit(self.array))

    def solver(self, regularization: float) -> RowsAmongZeros:
        if regularization not in self._solvers:
            penalties = np.full(self.array.shape[1], non_negative(regularization, "regularization"))
            self._solvers = {regularization: RowsAmongZeros(self.array, penalties)}
        return self._solvers[regularization]


def _csr(matrix: Any, ids: Any = None) -> Any:
    """In compressed rows, sorted and without repeats. With `ids`, it must have one row for each."""
    if not sparse.issparse(matrix):
        raise ValueError(f"The interactions must be a SciPy sparse matrix, not {type(matrix).__name__}.")
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr()
    if ids is not None and matrix.shape[0] != np.size(ids):
        raise ValueError(
            f"The matrix must have 1 row for every id: {np.size(ids):,}, not {matrix.shape[0]:,}."
        )
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _npz(path: Any) -> str:
    return str(os.fspath(path)).removesuffix(".npz") + ".npz"
