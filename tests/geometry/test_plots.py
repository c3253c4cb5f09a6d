import numpy as np
import pytest

import bmfast as bm
from bmfast import geometry
from geometry.cases import cells, claim_1, off_diagonal_point


def test_the_landscape_marks_each_point_by_kind():
    marks = {
        line.get_label(): line.get_xydata() for line in geometry.plot_landscape(claim_1(3)).axes[0].lines
    }
    assert {kind: len(points) for kind, points in marks.items()} == {
        "optimal": 2,
        "strict saddle": 5,
        "local minimum": 2,
    }
    assert marks["local minimum"][1] == pytest.approx(off_diagonal_point(3))


def test_a_slice_takes_directions_and_axes():
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    figure = geometry.plot_slice(
        claim_1(1), off_diagonal_point(1), directions=([1, 1], [2, -2]), limit=0.5, ax=ax
    )
    assert figure is ax.figure and ax.get_xlim() == (-0.5, 0.5)
    assert "-2.67" in ax.get_xlabel() and "curvature 4)" in ax.get_ylabel()
    with pytest.raises(ValueError, match="two directions"):
        geometry.plot_slice(claim_1(1), [1, 1], directions=([1, 1], [0, 0]))


def test_the_spectrum_of_a_large_problem_is_its_low_end():
    values = np.r_[9.0, 7, 5, 3, np.zeros(446)]
    figure = geometry.plot_spectrum(
        bm.PSDProblem(cells(np.diag(values))), np.sqrt(5) * np.eye(450)[2], count=3
    )
    negative, rest = (line.get_ydata() for line in figure.axes[0].lines[1:])
    assert [*negative, *rest] == pytest.approx([-8, -4, 4], rel=1e-3)


def test_the_history_is_the_solves(tmp_path):
    fit = bm.solve(bm.NuclearProblem(cells(np.random.default_rng(0).standard_normal((30, 20))), 2.0))
    figure = geometry.plot_history(fit)
    assert [line.get_ydata()[-1] for line in figure.axes[0].lines] == [fit.objective, fit.lower_bound]
    assert figure.axes[2].lines[0].get_ydata()[-1] == fit.rank
    figure.savefig(tmp_path / "history.png")
