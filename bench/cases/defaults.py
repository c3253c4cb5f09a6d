"""Completion with all defaults

`bm.complete` chooses lam and the features, refits and certifies, on four fifths of each real data set and
nine tenths of skewed 2M. The error is on the rest, with real predictions clipped to the observed range. The
targets for MovieTweetings, PM10 and fertility are the errors of the first release. The pattern's constants
were tuned on MovieLens, and its scale was chosen on MovieLens, MovieTweetings and Last.fm. Yeast was only a
check.

cmfrec (float32; its defaults of rank 40, biases and ten iterations) and LIBMF (float32; 16 dimensions, a
learning rate of 0.1 and 20 epochs) each try 7 penalties on a tenth that they hold out, and refit with the
best. myFM (float64) is its Bayesian regressor at rank 10 for 200 iterations, with who rated what on both
sides. The solve with lam given is the one under "Completion to the optimum". bmfast's sweeps are in float32.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import bmfast as bm

from ..harness import Timing, Trial
from ._defaults import outcome
from ._r import run_r
from ._ratings import Ratings, movielens, of_lines, skewed

JOB = "Completion"
ORDER = 10
PEERS = ["cmfrec", "myfm", "setuptools<81"]  # myFM imports pkg_resources
THREADS = ("one",)
_LAMBDAS = np.geomspace(5, 40, 7)
_LIBMF_PENALTIES = np.geomspace(0.005, 0.08, 7)


def _fit_cmfrec(trial: Trial, train: Ratings, lam: float) -> Any:
    model = trial.peer("cmfrec").CMF(lambda_=lam, precompute_for_predictions=False, nthreads=trial.threads)
    model.fit(train.matrix())
    # It leaves the factors of rows and columns that it never saw at their random start.
    for factor, bias, seen in (
        (model.A_, model.user_bias_, train.rows),
        (model.B_, model.item_bias_, train.cols),
    ):
        unseen = np.bincount(seen, minlength=len(bias)) == 0
        factor[unseen], bias[unseen] = 0, 0
    return model


def _predict(model: Any, test: Ratings) -> Any:
    offsets = model.glob_mean_ + model.user_bias_[test.rows] + model.item_bias_[test.cols]
    return offsets + test.products(model.A_, model.B_)


def _tune_cmfrec(trial: Trial, train: Ratings) -> Any:
    inner, held = train.split(share=0.1, seed=1)
    best = min(_LAMBDAS, key=lambda lam: held.rmse(_predict(_fit_cmfrec(trial, inner, lam), held)))
    return _fit_cmfrec(trial, train, best)


def _myfm(trial: Trial, train: Ratings, test: Ratings) -> Timing:
    """Its value is the predictions, which are not timed."""
    myfm, pattern = trial.peer("myfm"), (train.matrix() != 0).astype(float).tocsr()
    sides = []
    for seen in (pattern, pattern.T.tocsr()):
        scaled = scipy.sparse.diags(np.maximum(seen.getnnz(axis=1), 1) ** -0.5) @ seen
        sides.append(scipy.sparse.hstack([scipy.sparse.identity(seen.shape[0]), scaled], format="csr"))

    def blocks(cells: Ratings) -> list[Any]:
        return [myfm.RelationBlock(cells.rows, sides[0]), myfm.RelationBlock(cells.cols, sides[1])]

    model, groups = myfm.MyFMRegressor(rank=10), [*train.shape, *train.shape[::-1]]
    options = {"n_iter": trial.size(200, tiny=10), "group_shapes": groups}
    timing = trial.time(lambda: model.fit(None, train.values, blocks(train), **options), repeats=1)
    return Timing(timing.seconds, value=model.predict(None, blocks(test)))


def _libmf(trial: Trial, train: Ratings, test: Ratings) -> Timing:
    """Its value is the error."""

    def fit(sets: list[Ratings], penalty: float) -> Any:
        return run_r(trial, "recosystem", sets, trial.threads, 16, penalty, penalty, 0.1, 20)[0]

    penalties = trial.size(_LIBMF_PENALTIES, tiny=_LIBMF_PENALTIES[:1])
    seconds, errors = np.array([fit(list(train.split(0.1, seed=1)), each) for each in penalties]).T
    last, error = fit([train, test], penalties[errors.argmin()])
    return Timing(seconds.sum() + last, value=error)


def _ours(
    trial: Trial,
    work: str,
    sets: tuple[Ratings, Ratings],
    bounds: Any,
    target: float | None,
    repeats: int = 1,
    *,
    has_peer: bool = True,
) -> tuple[Timing, float]:
    (train, test), matrix = sets, sets[0].matrix()
    timing = trial.time(lambda: bm.complete(matrix), repeats=repeats, budget=15)
    fit = timing.value
    error = test.rmse(
        fit.predict(test.rows, test.cols).clip(*bounds or (train.values.min(), train.values.max()))
    )
    note = f"{timing.seconds:.2g} s, {outcome(fit)}"
    trial.figure(
        work,
        "RMSE",
        error,
        at_most=trial.size(target, tiny=None),
        holds=fit.certified,
        note=note,
        headline=has_peer,
    )
    return timing, error


def _ratings(trial: Trial) -> None:
    work = trial.size("MovieLens", tiny="Small")
    train, test = sets = (skewed(60, 30, 3000) if trial.tiny else movielens(trial)).split()
    bounds = train.values.min(), train.values.max()
    ours, error = _ours(trial, work, sets, bounds, 0.818, repeats=5)

    def compare(peer: str, theirs: Timing, predictions: Any, target: float) -> None:
        their_error = test.rmse(predictions.clip(*bounds))
        trial.figure(work, f"RMSE of {peer}", their_error)
        holds = ours.value.certified and error <= their_error
        trial.compare(
            work, ours, peer, theirs, target=target, holds=holds, note=f"its RMSE is {their_error:.4f}"
        )

    with trial.part(f"{work}, against cmfrec"):
        theirs = trial.time(lambda: _tune_cmfrec(trial, train), budget=15)
        compare("cmfrec", theirs, _predict(theirs.value, test), 3)
    with trial.part(f"{work}, against myFM"):
        theirs = _myfm(trial, train, test)
        compare("myFM", theirs, theirs.value, 10)


def _skewed(trial: Trial) -> None:
    work, ratings = "Skewed 2M", skewed(*trial.size((20_000, 5_000, 2_000_000), tiny=(60, 30, 3000)))
    matrix, sets = ratings.matrix(), ratings.split(0.1)
    ours, error = _ours(trial, work, sets, (-np.inf, np.inf), 0.55, repeats=3)
    given = trial.time(lambda: bm.complete(matrix, lam=45, offsets=False, count_weighting=0))
    ratio, note = ours.seconds / given.seconds, f"{ours.seconds:.2g} s against {given.seconds:.2g} s"
    trial.figure(work, "time, over that with lam given", ratio, at_most=6, note=note)
    with trial.part(f"{work}, against LIBMF"):
        theirs = _libmf(trial, *sets)
        trial.figure(work, "RMSE of LIBMF", theirs.value)
        holds = ours.value.certified and error < theirs.value
        trial.compare(
            work, ours, "LIBMF", theirs, target=1, holds=holds, note=f"its RMSE is {theirs.value:.4f}"
        )


def _tweetings(trial: Trial) -> tuple[Ratings, Ratings]:
    table = pd.read_csv(trial.data("movietweetings/ratings.dat.gz"), sep=":", header=None)
    return of_lines(table[[0, 2, 4]]).split()


def _plays(trial: Trial) -> tuple[Ratings, Ratings]:
    table = pd.read_csv(trial.data("lastfm-plays/user_artists.dat.gz"), sep="\t")
    return of_lines(table.assign(weight=np.log(table.weight))).split()


def _wide(trial: Trial, path: str) -> tuple[Ratings, Ratings]:
    table = pd.read_csv(trial.data(path)).select_dtypes("number")
    values = table.dropna(how="all").dropna(how="all", axis=1).to_numpy()
    held, seen = np.random.default_rng(0).random(values.shape) < 0.2, ~np.isnan(values)
    rows, cols = np.indices(values.shape)
    train, test = (Ratings(rows[k], cols[k], values[k], values.shape) for k in (seen & ~held, seen & held))
    return train, test


def run(trial: Trial) -> None:
    with trial.part("MovieLens"):
        _ratings(trial)
    others: dict[str, tuple[Any, float | None]] = {
        "MovieTweetings": (_tweetings, 1.5340),
        "PM10": (partial(_wide, path="pm10-germany/pm10.csv.gz"), 5.543),
        "Fertility": (partial(_wide, path="worldbank-fertility/fertility.csv"), 0.0420),
        "Yeast": (partial(_wide, path="yeast-cell-cycle/expression.csv"), None),
        "Last.fm, log plays": (_plays, None),
    }
    for work, (read, target) in trial.size(others, tiny={}).items():
        with trial.part(work):
            _ours(trial, work, read(trial), None, target, has_peer=False)
    _skewed(trial)
