"""The ratings that the completion cases share."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse

from ..harness import Trial

# The rarest rows and columns are never drawn, or are all held out.
warnings.filterwarnings("ignore", "Nothing is observed")


@dataclass(frozen=True)
class Ratings:
    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.values)

    def matrix(self) -> scipy.sparse.coo_matrix:
        return scipy.sparse.coo_matrix((self.values, (self.rows, self.cols)), self.shape)

    def split(self, share: float = 0.2, seed: int = 0) -> tuple["Ratings", "Ratings"]:
        """The cells to train on, and the share that is held out."""
        held = np.random.default_rng(seed).random(len(self)) < share
        train, test = (Ratings(self.rows[k], self.cols[k], self.values[k], self.shape) for k in (~held, held))
        return train, test

    def products(self, U: np.ndarray, V: np.ndarray) -> np.ndarray:
        """U V' at the cells."""
        chunks = (slice(k, k + 4096) for k in range(0, len(self), 4096))
        return np.concatenate([np.einsum("ij,ij->i", U[self.rows[k]], V[self.cols[k]]) for k in chunks])

    def rmse(self, predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(predictions - self.values, dtype=float))))


def movielens(trial: Trial) -> Ratings:
    return of_lines(pd.read_csv(trial.data("movielens-small/ratings.csv.gz")))


def of_lines(table: pd.DataFrame) -> Ratings:
    """From a table's first three columns."""
    rows, cols = (pd.factorize(table.iloc[:, k])[0].astype(np.int32) for k in (0, 1))
    return Ratings(rows, cols, table.iloc[:, 2].to_numpy(float), (int(rows.max()) + 1, int(cols.max()) + 1))


def skewed(n: int, m: int, draws: int) -> Ratings:
    """Log-normal popularity, a rank-10 signal and noise of 0.5. A cell drawn twice is kept once."""
    rng = np.random.default_rng(0)
    row_share, col_share = rng.lognormal(sigma=1, size=n), rng.lognormal(sigma=1.2, size=m)
    keys = np.repeat(np.arange(m), rng.multinomial(draws, col_share / col_share.sum()))
    rng.shuffle(keys)
    keys += np.repeat(np.arange(n) * m, rng.multinomial(draws, row_share / row_share.sum()))
    keys.sort()
    keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    noise = rng.normal(scale=0.5, size=len(keys))
    ratings = Ratings((keys // m).astype(np.int32), (keys % m).astype(np.int32), noise, (n, m))
    noise += ratings.products(
        rng.standard_normal((n, 10)) * 0.5 * 0.8 ** np.arange(10), rng.standard_normal((m, 10))
    )
    return ratings


def shuffled(trial: Trial, n: int, m: int, draws: int) -> scipy.sparse.coo_array:
    """Skewed ratings, with their cells in random order."""
    ratings = skewed(*trial.size((n, m, draws), tiny=(60, 30, 3000)))
    k = np.random.default_rng(0).permutation(len(ratings))
    return scipy.sparse.coo_array((ratings.values[k], (ratings.rows[k], ratings.cols[k])), ratings.shape)
