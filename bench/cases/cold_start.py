"""Films that nobody has rated

A tenth of MovieLens's films are hidden, with all their ratings. Both solvers get every film's genres and
year, and are scored on the hidden ratings, with predictions clipped to the range of the ratings. bmfast runs
with its defaults. cmfrec (float32) gets indicators of the genres and the standardised year, and its figure is
the best of 12 settings of its penalty and its weight on the features, chosen on the hidden ratings
themselves.
"""

import itertools

import numpy as np
import pandas as pd

import bmfast as bm

from ..harness import Trial
from ._ratings import Ratings, skewed

ORDER = 13
PEERS = ["cmfrec"]
THREADS = ("one",)
_SETTINGS = list(itertools.product((1.5, 5.0, 15.0), (0.1, 0.3, 1.0, 10.0)))


def _data(trial: Trial) -> tuple[Ratings, pd.DataFrame]:
    if trial.tiny:
        return skewed(60, 30, 3000), pd.DataFrame({"genres": ["a|b", "b", "c"] * 10, "year": range(30)})
    table = pd.read_csv(trial.data("movielens-small/ratings.csv.gz"))
    (rows, users), (cols, ids) = pd.factorize(table.userId), pd.factorize(table.movieId, sort=True)
    films = pd.read_csv(trial.data("movielens-small/movies.csv"), index_col=0).loc[ids]
    year = films.title.str.extract(r"\((\d{4})\)\s*$")[0].astype(float)
    about = pd.DataFrame({"genres": films.genres, "year": year}).reset_index(drop=True)
    return Ratings(rows, cols, table.rating.to_numpy(), (len(users), len(ids))), about


def run(trial: Trial) -> None:
    (ratings, about), work = _data(trial), "MovieLens, hidden films"
    hidden = (np.random.default_rng(0).random(ratings.shape[1]) < 0.1)[ratings.cols]
    train, test = (
        Ratings(ratings.rows[k], ratings.cols[k], ratings.values[k], ratings.shape) for k in (~hidden, hidden)
    )
    bounds = train.values.min(), train.values.max()

    plain, fit = (bm.complete(train.matrix(), clip=True, col_features=each) for each in (None, about))
    trial.figure(work, "RMSE of bmfast without features", test.rmse(plain.predict(test.rows, test.cols)))
    best = None
    with trial.part(f"{work}, against cmfrec"):
        year = ((about.year - about.year.mean()) / about.year.std()).fillna(0)
        coded = np.column_stack([about.genres.str.get_dummies(), year])
        errors = {}
        for lam, weight in trial.size(_SETTINGS, tiny=_SETTINGS[:1]):
            model = trial.peer("cmfrec").CMF(lambda_=lam, w_item=weight, nthreads=trial.threads)
            model.fit(train.matrix(), I=coded)
            both = model.predict(test.rows, test.cols), model.predict_new(test.rows, I=coded[test.cols])
            errors[lam, weight] = min(test.rmse(each.clip(*bounds)) for each in both)
        (lam, weight), best = min(errors.items(), key=lambda item: item[1])
        trial.figure(work, "RMSE of cmfrec", best, note=f"lambda {lam:g}, w_item {weight:g}")
    error, note = (
        test.rmse(fit.predict(test.rows, test.cols)),
        f"{fit.status}, features: {fit.summary()['features']}",
    )
    trial.figure(work, "RMSE of bmfast", error, at_most=best, holds=fit.certified, note=note)
