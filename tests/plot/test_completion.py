import sys

import numpy as np
import pytest

import bmfast as bm
from bmfast import _figures

DATA = np.random.default_rng(0).normal(size=(30, 2)) @ np.random.default_rng(1).normal(size=(2, 10))


def test_the_panels_show_the_path_the_spectrum_and_the_gap():
    fit = bm.complete(DATA)
    path, *others = fit.plot().axes
    spectrum, gap = (panel.lines[0].get_ydata() for panel in others)
    assert {error for line in path.lines for error in line.get_ydata()} == set(fit.path.error)
    np.testing.assert_array_equal(spectrum, fit.singular_values)
    assert gap[-1] == pytest.approx(fit.gap, abs=1e-12)


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:(matplotlib|pyparsing)")  # old versions
@pytest.mark.parametrize(("name", "start"), [("fit.PNG", b"\x89PNG"), ("fit.svg", b"<?xml")])
def test_a_fit_of_rank_zero_is_saved_in_the_format_of_the_suffix(tmp_path, name, start):
    _figures.save(bm.complete(DATA, lam=1e6).plot(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_labels_are_not_read_as_mathematics(tmp_path):
    figure, _ = _figures.new_figure(1, r"from $5 to \nonsense_$")
    _figures.save(figure, tmp_path / "title.png")
    assert (tmp_path / "title.png").exists()


def test_what_would_fail_is_refused_beforehand(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"names no picture format.*\.png"):
        _figures.check(tmp_path / "fit.txt")
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r"bmfast\[plot\]"):
        _figures.check(tmp_path / "fit.png")
