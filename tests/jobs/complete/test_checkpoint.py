"""A fit that is stopped, or killed, goes on from its checkpoint to the same optimum."""

import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest

import bmfast as bm


@pytest.fixture
def file(tmp_path):
    return tmp_path / "progress"


def rounds_of(data, stop_after=None, **options):
    rounds = []
    fit = bm.complete(data, callback=lambda step: rounds.append(step) or len(rounds) == stop_after, **options)
    return fit, rounds


@pytest.mark.parametrize("lam", [0.5, "auto"])
def test_a_stop_at_any_round_is_resumed(matrix, file, lam):
    expected, rounds = rounds_of(matrix, lam=lam)
    for stop in range(1, len(rounds), 1 + len(rounds) // 6):
        file.unlink(missing_ok=True)
        assert not rounds_of(matrix, stop, lam=lam, checkpoint=file)[0].certified
        fit = bm.complete(matrix, lam=lam, checkpoint=file)
        assert (fit.certified, fit.lam) == (True, expected.lam)
        assert fit.objective == pytest.approx(expected.objective, rel=2e-4)


def test_finished_work_is_not_done_again(long, frame, file):
    expected, rounds = rounds_of(long, layout="long")
    rounds_of(long, len(rounds) // 2, layout="long", checkpoint=file)
    assert rounds_of(long, layout="long", checkpoint=file)[1][0].lam < expected.path.lam[1]
    fit, last = rounds_of(frame, checkpoint=file)
    assert {step.lam for step in last} == {expected.lam}
    assert len(last) <= 2
    np.testing.assert_allclose(fit.interval("r00", "c00"), expected.interval("r00", "c00"), atol=0.05)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kill_9_at_random_moments(matrix, file):
    expected = bm.complete(matrix, checkpoint=file.with_name("timing"))

    def killed(delay):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
        bm.complete(matrix, checkpoint=file)

    for share in np.random.default_rng(0).uniform(0.1, 0.6, 5):
        child = multiprocessing.get_context("fork").Process(target=killed, args=(share * expected.seconds,))
        child.start()
        child.join(60)
        assert child.exitcode in (0, -signal.SIGKILL)
    fit = bm.complete(matrix, checkpoint=file)
    assert (fit.certified, fit.lam) == (True, expected.lam)
    assert fit.objective == pytest.approx(expected.objective, rel=2e-4)


def test_another_fits_checkpoint_is_refused_and_kept(matrix, file):
    bm.complete(matrix, lam=1.0, checkpoint=file).save(file.with_name("model"))
    content = file.read_bytes()
    nudged, swapped = matrix.copy(), matrix[[1, 0, *range(2, 60)]]
    nudged[0, 0] += 1e-9
    for data, options, message in [
        (nudged, {}, "other data"),
        (swapped, {}, "other data"),
        (matrix, {"weights": np.full((1, 12), 2.0)}, "other data"),
        (matrix, {"lam": 2.0}, r"lam set to 1\.0, not 2\.0"),
        (matrix, {"offsets": False}, "offsets set to True, not False"),
        (matrix, {"checkpoint": file.with_name("model")}, "not a checkpoint"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.complete(data, **{"lam": 1.0, "checkpoint": file, **options})
    assert file.read_bytes() == content
    assert bm.complete(matrix, lam=1, tol=1e-7, checkpoint=file).gap <= 1e-7
    with pytest.raises(OSError, match="folder does not exist"):
        bm.complete(matrix, checkpoint=file.parent / "absent" / "progress")
    with pytest.raises(ValueError, match="is a checkpoint"):
        bm.load(file)


def test_a_checkpoint_from_a_later_version_is_not_called_damaged(tmp_path, monkeypatch):
    data, path = [[1.0, 2.0], [2.0, None]], tmp_path / "progress.bmfast"
    with monkeypatch.context() as later:
        later.setattr("bmfast._storage._archive.VERSION", 99)
        bm.complete(data, lam=0.1, checkpoint=path)
    with pytest.raises(ValueError, match="Upgrade bmfast"):
        bm.complete(data, lam=0.1, checkpoint=path)
