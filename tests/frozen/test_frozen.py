"""Files that earlier versions saved still open, and give the answers that they gave then."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

import bmfast as bm
from bmfast._storage import _schema
from frozen.answers import answer, differences
from frozen.cases import CASES, CHECKPOINTS
from frozen.freeze import steps_of

HERE = Path(__file__).parent
# Its new rows have values in a column that the fit never observed, which wrongly moved their other cells.
CORRECTED = {"completion_empty_kept": "new"}


def files(pattern):
    paths = sorted(HERE.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=[f"{path.parent.name}/{path.stem}" for path in paths])


def expected_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def wrong_answers(fit, path):
    case = CASES[path.stem]
    return [
        difference
        for question, expected in expected_of(path).items()
        if path.stem not in CORRECTED or CORRECTED[path.stem] not in question
        for difference in differences(
            answer(question, fit, case.names), expected, case.tolerances[question], question
        )
    ]


@files("*/*.bmfast")
def test_a_model_gives_the_answers_that_it_gave_and_can_be_saved_again(path, tmp_path):
    fit = bm.load(path)
    assert wrong_answers(fit, path) == []
    assert repr(fit).startswith(type(fit).__name__)
    fit.save(tmp_path / "again")
    assert wrong_answers(bm.load(tmp_path / "again"), path) == []


def test_every_kind_of_record_is_in_some_file():
    """The losses are in the files of version 1, under the same names."""
    paths = [*HERE.glob("*/*.bmfast"), *HERE.glob("*/*.checkpoint")]
    headers = "".join(zipfile.Path(path, "bmfast.json").read_text() for path in paths)
    assert [kind for kind in _schema.FIELDS if f'{{"{kind}": {{' not in headers] == []


@files("*/completion_array.bmfast")
def test_a_model_can_start_a_new_fit(path):
    earlier = bm.load(path)
    fit = CASES[path.stem].fit(lam=earlier.lam, init=earlier)
    assert fit.certified
    assert fit.objective == pytest.approx(earlier.objective, rel=2e-4)


@files("*/pca_*.bmfast")
def test_a_pca_says_which_ranks_its_bound_covers(path):
    assert bm.load(path).bound_rank == (2 if path.stem == "pca_separable_weights" else None)


def resumed(path, folder):
    data, options, _ = CHECKPOINTS[path.stem]
    rounds = []
    fit = bm.complete(data, checkpoint=shutil.copy(path, folder), callback=rounds.append, **options)
    assert fit.certified
    return fit, rounds, expected_of(path)


@files("*/during_the_search.checkpoint")
def test_a_search_goes_on_from_its_finished_steps(path, tmp_path):
    fit, rounds, expected = resumed(path, tmp_path)
    finished = {tuple(step) for step in expected["finished steps"]}
    assert len(finished) > 1
    assert finished < steps_of(fit)
    assert {each.lam for each in rounds} & {lam for lam, _, _ in finished} <= {fit.lam}


@files("*/after_the_search.checkpoint")
def test_a_finished_search_is_not_done_again(path, tmp_path):
    fit, rounds, expected = resumed(path, tmp_path)
    assert {each.lam for each in rounds} == {fit.lam} == {expected["lam"]}
    assert steps_of(fit) == {tuple(step) for step in expected["finished steps"]}
    assert fit.objective == pytest.approx(expected["objective"], rel=2e-4)
    assert fit.interval(0, 0) == pytest.approx(expected["interval"], abs=0.05)


@files("*/*with_lam_given.checkpoint")
def test_a_fit_goes_on_from_where_it_stopped(path, tmp_path):
    fit, rounds, expected = resumed(path, tmp_path)
    assert rounds[0].objective <= expected["objective when stopped"] * (1 + 1e-4)
    assert fit.objective == pytest.approx(expected["objective"], rel=2e-4)
