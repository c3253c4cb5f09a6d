"""Every job's result draws itself, and so does one that was saved and loaded."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import bmfast as bm

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(30, 2)) @ RNG.normal(size=(2, 10)) + 0.05 * RNG.normal(size=(30, 10))
POINTS = RNG.normal(size=(8, 2))
JOBS = {
    "Spectrum": lambda: bm.solve(bm.NuclearProblem(bm.Objective(bm.operators.Identity(DATA.shape), DATA), 1)),
    "Distance from the optimum": lambda: bm.complete(DATA, lam=1),
    "Scores": lambda: bm.weighted_pca(DATA, rank=2),
    "Outliers": lambda: bm.robust_pca(DATA),
    "Real part": lambda: bm.tomography(
        {"X": {"0": 90, "1": 10}, "Y": {"0": 5, "1": 5}, "Z": {"0": 4, "1": 6}}
    ),
    "Positions": lambda: bm.localize(cdist(POINTS, POINTS), dim=2),
    "Objective and bound": lambda: bm.maxcut(1 - np.eye(5)),
}


def drawn(figure):
    return [
        (panel.get_title(), [line.get_xydata().tobytes() for line in panel.lines]) for panel in figure.axes
    ]


@pytest.mark.parametrize("title", JOBS)
def test_a_loaded_result_draws_the_same(title, tmp_path):
    fit = JOBS[title]()
    fit.save(tmp_path / "fit.bmfast")
    figure = fit.plot()
    assert title in dict(drawn(figure))
    assert drawn(bm.load(tmp_path / "fit.bmfast").plot()) == drawn(figure)


def test_a_program_is_drawn_in_the_sign_in_which_it_was_stated():
    least = bm.sdp(np.diag([3.0, 5.0]), [np.eye(2)], [1]).plot().axes[1]
    assert {line.get_label(): line.get_ydata()[-1] for line in least.lines} == pytest.approx(
        {"objective": 3, "lower bound": 3}, rel=1e-3
    )
    most = bm.maxcut(1 - np.eye(4)).plot().axes[1]
    assert {line.get_label(): line.get_ydata()[-1] for line in most.lines} == pytest.approx(
        {"objective": 4, "upper bound": 4, "cut": 4}, rel=1e-3
    )


def test_a_notebook_gets_a_picture():
    assert JOBS["Spectrum"]().plot()._repr_png_().startswith(b"\x89PNG")
