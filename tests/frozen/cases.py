"""The fits whose saved files are kept, and what a user can ask of each. Only the public API is used.

A question is a Python expression in `fit` and the case's own names. The data is made by exact arithmetic from
Python's own generator, so it has the same bits on every machine, which a checkpoint's fingerprint needs.
"""

import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bmfast as bm

# How closely an answer must agree, as a share of the largest number in it.
STORED = 0.0
ALGEBRA = 1e-10  # a few products of stored values
ROW_FIT = 1e-6  # the minimum of a small smooth problem
KINKED_ROW_FIT = 1e-3  # the same for a loss that is smoothed to be minimised
REFIT = 5e-2  # a new, rough solve


def uniform(shape, seed):
    """Multiples of 1/1024 between 0 and 1."""
    draw = random.Random(seed).random
    return np.array([int(1023 * draw()) + 1 for _ in range(np.prod(shape))]).reshape(shape) / 1024


def planted(rows, cols, seed=0):
    """Rank 2 plus noise, from about -3 to 3."""
    U, V = 2 * uniform((rows, 2), seed) - 1, 2 * uniform((cols, 2), 100) - 1
    return 2 * (U[:, None] * V).sum(axis=2) + (uniform((rows, cols), seed + 200) - 0.5) / 4


def gapped(values, seed=1):
    return np.where(uniform(values.shape, seed) < 0.2, np.nan, values)


FULL, NEW_FULL = planted(14, 6), planted(2, 6, seed=7)
MATRIX, NEW = gapped(FULL), np.where([[0, 1, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]], np.nan, NEW_FULL)
COLUMNS = ["north", "south", "east", "west", "up", "=down"]
UNITS = np.array([1, 1024, 1, 1 / 64, 8, 1])


def table(values):
    """Dates for rows, and columns of text, categories, dates and integers among those with gaps."""
    size = len(values)
    days = pd.DatetimeIndex(pd.date_range("2024-03-25", periods=size, unit="s"), freq=None, name="day")
    frame = pd.DataFrame(values, days, COLUMNS)
    frame.insert(1, "note", (["dry", None, "nan", "=wet"] * size)[:size])
    frame["kind"] = pd.Categorical((["b", "a", None] * size)[:size], ["c", "b", "a"], ordered=True)
    frame["read"] = days.tz_localize("Europe/Berlin")
    frame["visits"] = np.arange(size) % 3
    return frame


def lines(values, prefix="user"):
    rows, cols = np.nonzero(~np.isnan(values))
    users, films = [f"{prefix} {i:02}" for i in rows], np.array(COLUMNS)[cols].tolist()
    return pd.DataFrame(
        {"user": users, "film": films, "stars": values[rows, cols], "trust": 1.0 + (rows + cols) % 3}
    )


def asked(tolerance, questions):
    return dict.fromkeys([each.strip() for each in questions.split(";") if each.strip()], tolerance)


def attributes(tolerance, names):
    return {f"fit.{name}": tolerance for name in names.split()}


HISTORY = "[one._asdict() for one in fit.history]"
SOLUTION = {
    **asked(STORED, f"type(fit).__name__; type(fit.status).__name__; {HISTORY}"),
    **attributes(STORED, "U V singular_values lam objective lower_bound gap status message proof seconds"),
    **attributes(STORED, "rank certified bound_rank bound_covers multipliers infeasibility"),
    **asked(ALGEBRA, "fit.summary()"),
}
SEARCH = attributes(STORED, "path.lam path.rank path.error path.best")
NO_SEARCH = attributes(STORED, "path")
LABELLED = attributes(STORED, "row_labels col_labels shape observed")
COMPONENTS = {
    **LABELLED,
    **asked(ALGEBRA, "fit.components; fit.scores; fit.low_rank(); fit.inverse_transform(fit.scores[:2])"),
    **asked(ROW_FIT, "fit.transform(new); fit.low_rank(new)"),
}


@dataclass
class Case:
    fit: Callable
    questions: dict[str, float]
    names: dict = field(default_factory=dict)
    common: dict[str, float] = field(default_factory=SOLUTION.copy)

    @property
    def tolerances(self):
        return self.common | self.questions


def completion(data, new, *, rows=(0, 3, 13), cols=(1, 2, 5), more=None, row_fit=ROW_FIT, **options):
    searched = "lam" not in options
    questions = {
        **LABELLED,
        **(SEARCH if searched else NO_SEARCH),
        **attributes(STORED, "intercept row_offsets col_offsets col_scales held_out_error loss.name"),
        **asked(STORED, "repr(fit.loss)"),
        **asked(ALGEBRA, "fit.filled(); fit.predict(rows, cols); fit.recommend(rows, n=2)"),
        **asked(ALGEBRA, "fit.similar(cols, n=1)"),
        **asked(ALGEBRA, "fit.recommend(n=1, candidates=cols, min_count=11)"),
        **asked(row_fit, "fit.filled(new); fit.recommend(new=new, n=1)"),
    }
    if searched and options.get("loss") != "logistic":
        questions |= asked(ALGEBRA, "fit.interval(rows, cols, level=0.6)")
    names = {"new": new, "rows": list(rows), "cols": list(cols)}
    return Case(lambda **shared: bm.complete(data, **options, **shared), questions | (more or {}), names)


def smooth_completion():
    days = pd.date_range("2024-01-01", periods=48, name="day")
    frame = pd.DataFrame(gapped(np.cumsum(planted(48, 6) + 0.3, axis=0)), days, COLUMNS)
    frame.iloc[5::9] = np.nan
    more = asked(STORED, "fit.summary()['span']; fit.summary()['order']")
    return completion(
        frame[:42], frame[42:].dropna(how="all"), rows=days[[0, 5, 13]], cols=COLUMNS[:3], more=more
    )


def under(loss, code=lambda values: values, **options):
    return completion(
        gapped(code(FULL)), np.where(np.isnan(NEW), np.nan, code(NEW_FULL)), loss=loss, **options
    )


def weighted_pca(data, new, **options):
    questions = {
        **COMPONENTS,
        **(SEARCH if options.get("lam") == "auto" else NO_SEARCH),
        **attributes(STORED, "mean explained_variance explained_variance_ratio chi_squared standardized"),
        **asked(ROW_FIT, "fit.transform(new, sigma=0.5)"),
    }
    return Case(lambda: bm.weighted_pca(data, **options), questions, {"new": new})


def robust_pca(data, new, **options):
    questions = {
        **COMPONENTS,
        **attributes(STORED, "scale threshold outlier_share"),
        **asked(ALGEBRA, "fit.outliers()"),
        **asked(ROW_FIT, "fit.outliers(new)"),
    }
    options = options or {"lam": 2.0, "scale": 0.25}
    return Case(lambda: bm.robust_pca(data, **options), questions, {"new": new})


def imputation(data, new, part, **options):
    """`part` picks some of a table, to keep the answers small."""
    questions = {
        **asked(STORED, "type(fit).__name__; fit.status; fit.seconds"),
        **asked(ALGEBRA, "fit.summary(); fit.errors[:12]"),
        **asked(ROW_FIT, "fit.suspects"),
        **asked(ROW_FIT, f"fit.filled(){part}; fit.interval(0.8)[0]{part}; fit.filled(new){part}"),
    }
    return Case(lambda: bm.impute(data, **options), questions, {"new": new}, common={})


def panel(values):
    """Twelve years of each land, whose area never changes, with a code for a gap and one wild cell."""
    land, year = np.divmod(np.arange(len(values)), 12)
    frame = pd.DataFrame(values[:, :2] / 8 + np.sin(land + year / 4)[:, None], columns=["wheat", "rye"])
    frame.iloc[[3, 14], [0]] = [[1e6], [-999]]
    area = np.where(year % 5 == 1, np.nan, 10.5 + land**2)
    return frame.assign(land_id=100 + 3 * land, year=1990 + year, area=area)


def structured_imputation():
    new = panel(gapped(planted(24, 6, seed=7)))[10:15].assign(year=lambda table: table.year + 2)
    return imputation(panel(gapped(planted(96, 6))), new, "[:16]", missing=-999)


def with_features():
    """The stars follow from the features. The last user and the last film have features, but no stars."""
    age, year = 20 + 40 * uniform((31,), 9), 1980 + 32 * uniform((9,), 10)
    towns, genres = (["Ely", "Rye", "Ely"] * 11)[:31], ["war", "noir", "war|noir"] * 3
    stars = np.outer((age - 40) / 16, (year - 1996) / 8) + np.outer(np.equal(towns, "Ely"), [1, -1, 0] * 3)
    stars = gapped(stars + uniform(stars.shape, 11) / 4)
    age[4] = np.nan
    users = pd.DataFrame({"age": age, "town": towns}, [f"user {i:02}" for i in range(31)])
    films = pd.DataFrame({"genre": genres, "year": year}, [f"film {j}" for j in range(9)])
    frame = pd.DataFrame(stars, users.index, films.index).iloc[:30, :8]
    case = completion(
        frame,
        frame[:2].set_axis(["user 30", "guest"]),
        rows=["user 00", "user 04", "user 30"],
        cols=["film 8", "film 1", "film 2"],
        more={
            **attributes(STORED, "path.features"),
            **asked(ALGEBRA, "fit.predict('guest', cols, row_features=guests)"),
            **asked(ROW_FIT, "fit.filled(new, row_features=guests)"),
        },
        row_features=users,
        col_features=films,
    )
    case.names["guests"] = pd.DataFrame({"age": [33.0], "town": ["Rye"]}, ["guest"])
    return case


def with_learned_features(data):
    """Only a few rows are asked about, to keep the answers small."""
    questions = {
        **SEARCH,
        **attributes(STORED, "path.features"),
        **asked(ALGEBRA, "fit.filled()[:3]; fit.interval([0, 1], [2, 3])"),
        **asked(ROW_FIT, "fit.filled(new)"),
    }
    left_out = ("fit.U", "fit.V", HISTORY)
    common = {question: each for question, each in SOLUTION.items() if question not in left_out}
    return Case(lambda: bm.complete(data), questions, {"new": data[:2, ::-1]}, common)


def telling_pattern(rows, cols):
    """Which of the first columns a row has observed tells its values in the others."""
    taste = np.sign(uniform((rows, 1), 12) - 0.4999)
    kind = np.where(np.arange(cols) < cols // 2, np.resize([1, -1], cols), 0)
    values = taste * (kind == 0) * (4 * uniform((cols,), 13) - 2) + 3 * uniform((rows, cols), 14)
    return np.where(uniform((rows, cols), 15) < 0.125 + kind**2 / 8 + taste * kind / 4, values, np.nan)


def interactions(fit):
    questions = {
        **LABELLED,
        **attributes(STORED, "held_out_ranking confidence"),
        **asked(ROW_FIT, "fit.recommend(['user 00', 'user 07'], n=2, include_seen=True); fit.similar(n=1)"),
        **asked(ROW_FIT, "fit.recommend(new=['item 1', 'item 4'], n=2)"),
    }
    users, items = np.nonzero(PLAYS > 0.5)
    events = [f"user {i:02}" for i in users], [f"item {j}" for j in items], np.ceil(4 * PLAYS[users, items])
    return Case(lambda: fit(events), questions)


def unit_trace():
    free = bm.PSDProblem(denoising(GRAM))
    return bm.solve(bm.ConstrainedProblem(free, bm.operators.Sensing(np.eye(6)[None]), [1.0]))


def cut_of_a_file():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.csv")
        path.write_text("ann,bob,1\nbob,cy,2\ncy,ann,1.5\ncy,di,-1\ndi,ann,3\n")
        return bm.maxcut(path)


def places(labels):
    points = 4 * uniform((7, 2), 3)
    i, j = np.triu_indices(7, 1)
    distances = np.sqrt(((points[i] - points[j]) ** 2).sum(axis=1)) + uniform(i.shape, 4) / 64
    return labels[np.column_stack([i, j])], distances, {labels[k]: points[k] for k in range(3)}


def anchored():
    pairs, distances, anchors = places(np.array(list("abcdefg")))
    return bm.localize(pairs, distances, dim=2, anchors=anchors, certify=True)


def denoising(values):
    return bm.Objective(bm.operators.Identity(values.shape), values)


TOMOGRAPHY = {
    **attributes(STORED, "measured shots negative_log_likelihood chi_squared degrees_of_freedom qubits"),
    **attributes(ALGEBRA, "purity reduced_chi_squared density_matrix()"),
    **asked(ALGEBRA, "fit.fidelity([0.6, 0.8j])"),
}
LOCALIZATION = attributes(STORED, "positions labels anchored loose pairs distances residuals rms_residual")
MAXCUT = attributes(STORED, "cut cut_value vertices edges upper_bound")
SDP = attributes(STORED, "trace_bound blocks labels") | attributes(ALGEBRA, "block() block(-1)")
GRAM = (FULL[:, :, None] * FULL[:, None]).sum(axis=0)
SPIKED = np.where(uniform(FULL.shape, 5) < 0.06, 20, FULL)
MISTYPED = np.where(np.arange(FULL.size).reshape(FULL.shape) == 8, 1e6, MATRIX)
EXACT = np.outer(uniform((32, 1), 6), 1 + np.arange(12)) + 50 * (uniform((32, 12), 7) < 0.05)
DAYS = {"rows": table(MATRIX).index[[0, 3, 13]], "cols": ["south", "east", "=down"]}
USERS = {"rows": ["user 00", "user 03", "user 13"], "cols": DAYS["cols"]}
EMPTIED = np.where((np.arange(14) == 3)[:, None] | (np.arange(6) == 2), np.nan, MATRIX)
PLAYS = planted(40, 10)
SIGMA = 0.5 + uniform(FULL.shape, 6)

CASES = {
    "completion_array": completion(
        MATRIX, NEW, more=asked(ROW_FIT, "fit.filled(new[0]); fit.predict([0, 1], [1, 3], new=new)")
    ),
    "completion_dates_and_text": completion(
        table(MATRIX),
        table(NEW),
        **DAYS,
        more=asked(ROW_FIT, "fit.filled({'south': -1.0, 'east': 0.5})"),
        lam=0.5,
    ),
    "completion_standardized": completion(
        table(MATRIX * UNITS), table(NEW * UNITS), **DAYS, standardize=True, clip=(-900, None)
    ),
    "completion_long_weighted": completion(
        lines(MATRIX),
        lines(NEW, "guest"),
        **USERS,
        more=asked(ALGEBRA, "fit.predict(['nobody', 'user 01'], ['up', 'nothing']); fit.recommend('nobody')"),
        columns=("user", "film", "stars"),
        weights="trust",
        duplicates="last",
        count_weighting=0.25,
    ),
    "completion_numbered_triples": completion(
        (10 * np.nonzero(~np.isnan(MATRIX))[0], np.nonzero(~np.isnan(MATRIX))[1], MATRIX[~np.isnan(MATRIX)]),
        ([7, 7, 7, 7], [0, 1, 1, 4], [1.0, -1.0, 0.0, 0.5]),
        rows=(0, 30, 130),
        more=asked(REFIT, "fit.interval(rows, cols, level=0.6)"),
        lam=1.0,
        offsets=False,
        duplicates="mean",
        seed=3,
    ),
    "completion_empty_kept": completion(EMPTIED, NEW, lam=0.5, empty="keep", clip=True),
    "completion_rank_zero": completion(MATRIX, NEW, lam=100.0),
    "completion_rank_limit": completion(MATRIX, NEW, lam=0.1, max_rank=1),
    "completion_unlisted_zeros": completion(
        sparse.csr_array(np.maximum(FULL, 0)), sparse.csr_array(np.maximum(NEW_FULL, 0)), unlisted="zero"
    ),
    "completion_unlisted_bits": completion(
        sparse.csr_array(1.0 * (FULL > 0.3)),
        sparse.csr_array(1.0 * (NEW_FULL > 0.3)),
        unlisted="zero",
        loss="logistic",
        lam=0.5,
    ),
    "completion_on_two_processes": completion(MATRIX, NEW),
    "completion_logistic": under("logistic", np.sign),
    "completion_poisson": under("poisson", lambda values: np.floor(np.maximum(4 + 3 * values, 0))),
    "completion_huber": under(bm.losses.Huber(0.5), lam=0.5),
    "completion_log_cosh": under(bm.losses.LogCosh(0.5), lam=0.8),
    "completion_laplace": under(bm.losses.Laplace(2.0), lam=0.8, row_fit=KINKED_ROW_FIT),
    "completion_bernoulli": under(bm.losses.Bernoulli(0.05), lambda values: 1.0 * (values > 0), lam=3.0),
    "completion_cauchy": under(bm.losses.Cauchy(4.0), lam=0.1),
    "completion_subbotin": under(bm.losses.Subbotin(3.0, 0.5), lam=1.0),
    "completion_weibull": under(bm.losses.Weibull(3.0, 6.0), lam=0.3),
    "completion_chernoff": under(bm.losses.Chernoff(2.0), lam=0.5),
    "completion_series": smooth_completion(),
    "completion_features": with_features(),
    "completion_reweighted": with_learned_features(gapped(planted(100, 30)) + 2 * uniform((100, 30), 16)),
    "completion_pattern": with_learned_features(telling_pattern(400, 40)),
    "interactions": interactions(lambda events: bm.interactions(events)),
    "interactions_without_events": interactions(
        lambda events: bm.interactions(events, lam=1.0, rank=3).without_observations()
    ),
    "imputation_table": imputation(table(gapped(planted(40, 6))), table(NEW), "[:8]"),
    "imputation_panel": structured_imputation(),
    "imputation_wide": imputation(gapped(planted(9, 450)), gapped(planted(2, 450, seed=7)), "[:, :12]"),
    "pca_separable_weights": weighted_pca(FULL, NEW, sigma=SIGMA[:, :1] * SIGMA[:1], rank=2),
    "pca_rank_limit": weighted_pca(MATRIX, NEW, sigma=SIGMA, rank=1),
    "pca_table": weighted_pca(table(MATRIX * UNITS), table(NEW * UNITS), lam="auto", standardize=True),
    "pca_psd": weighted_pca(GRAM, GRAM[:2], lam=1.0, psd=True),
    "pca_held_gaps": weighted_pca(MISTYPED, NEW, rank=4, missing=-999),
    "pca_fences": weighted_pca(MISTYPED, NEW, rank=2, missing=-999),
    "rpca_polished": robust_pca(EXACT[:-2], EXACT[-2:], standardize=True),
    "rpca_table": robust_pca(table(gapped(SPIKED)), table(NEW)),
    "rpca_frames": robust_pca(SPIKED.reshape(14, 2, 3), NEW_FULL.reshape(2, 2, 3)),
    "tomography_counts": Case(
        lambda: bm.tomography({"X": {"0": 60, "1": 40}, "Y": {"0": 85, "1": 15}, "Z": {"0": 30, "1": 70}}),
        TOMOGRAPHY,
    ),
    "tomography_expectations": Case(
        lambda: bm.tomography(expectations={"X": 0.3, "Y": 0.9, "Z": -0.4}), TOMOGRAPHY
    ),
    "localization_anchored": Case(anchored, LOCALIZATION),
    "localization_free": Case(lambda: bm.localize(*places(np.arange(7))[:2], dim=2), LOCALIZATION),
    "maxcut_array": Case(lambda: bm.maxcut(np.triu(uniform((7, 7), 8), 1)), MAXCUT),
    "maxcut_named": Case(cut_of_a_file, MAXCUT),
    "sdp_blocks": Case(
        lambda: bm.sdp(
            sparse.block_diag([GRAM[:3, :3] - 9 * np.eye(3), np.diag([1.0, -2.0])]),
            [np.eye(5), np.diag([1.0, 1, 1, 0, 0])],
            [2.0, 1.5],
            inequalities=[False, True],
            blocks=[3, -2],
        ),
        SDP,
    ),
    "sdp_labelled": Case(lambda: bm.sdp(pd.DataFrame(-GRAM, COLUMNS, COLUMNS), [np.eye(6)], [1.0]), SDP),
    "sdp_unbounded_trace": Case(lambda: bm.sdp(np.diag([1.0, 0.0]), [np.diag([1.0, 0.0])], [1.0]), SDP),
    "solution_nuclear": Case(lambda: bm.solve(bm.NuclearProblem(denoising(FULL), 1.0)), {}),
    "solution_constrained": Case(unit_trace, {}),
    "solution_psd": Case(lambda: bm.solve(bm.PSDProblem(denoising(GRAM), 1.0)), {}),
}

_LARGER = gapped(planted(40, 10))
_WILD = np.where(np.arange(_LARGER.size).reshape(_LARGER.shape) == 17, 4096, _LARGER)
# The data and options of a fit, and when to stop it.
CHECKPOINTS = {
    "during_the_search": (_LARGER, {}, "fifth lam"),
    "after_the_search": (_LARGER, {}, "never"),
    "wild_cell_with_lam_given": (_WILD, {"lam": 0.25}, "third round"),
    "empty_rows_with_lam_given": (
        np.pad(_LARGER, ((60, 0), (0, 0)), constant_values=np.nan),
        {"lam": 0.25},
        "third round",
    ),
    "with_lam_given": (
        _LARGER,
        {"lam": 0.25, "loss": bm.losses.Huber(0.5), "standardize": True, "seed": 2, "max_rank": 9},
        "third round",
    ),
}
