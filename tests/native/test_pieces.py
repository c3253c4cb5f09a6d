import subprocess
import sys
import threading

import numpy as np
import pytest

from bmfast._native import _pieces, thread_count, using_threads
from bmfast._native._pieces import (
    copied,
    extremes,
    in_pieces,
    magnitude,
    medians,
    picked,
    places_among,
    sorted_cells,
)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(_pieces, "PIECE", 16)


@pytest.mark.parametrize("threads", [1, 3, 64])
@pytest.mark.parametrize("count", [0, 1, 16, 17, 5000])
def test_each_operation_is_numpys(threads, count):
    rng = np.random.default_rng(0)
    values, mask, table = rng.normal(size=count), rng.random(count) < 0.4, rng.random((3, count))
    positions = rng.permutation(count).astype(np.int32)
    with using_threads(threads):
        np.testing.assert_array_equal(picked(values, mask), values[mask])
        np.testing.assert_array_equal(picked(values, positions), values[positions])
        np.testing.assert_array_equal(places_among(mask, np.int32), np.where(mask, mask.cumsum() - 1, -1))
        np.testing.assert_array_equal(copied(table.T, np.float32), table.T.astype(np.float32))
        assert extremes(values) == (values.min(initial=np.inf), values.max(initial=-np.inf))
        assert magnitude(values) == np.abs(values).max(initial=0)
        assert np.isnan(magnitude(np.append(values, np.nan)))
        assert np.array_equal(
            sorted_cells(positions % 7, positions % 3, (7, 3))[2], np.lexsort((positions % 3, positions % 7))
        )


@pytest.mark.parametrize("threads", [1, 3, 64])
@pytest.mark.parametrize("count", [0, 1, 30, 50_000])
def test_medians_are_numpys_lower_ones(threads, count):
    rng = np.random.default_rng(0)
    groups, values = 2 * rng.geometric(0.2, count).clip(max=20), rng.normal(size=count).round(2)
    each = [values[groups == group] for group in range(43)]
    with using_threads(threads):
        found, counts = medians(groups, values, 43)
    assert counts.tolist() == [len(own) for own in each]
    assert found.tolist() == [np.quantile(own, 0.5, method="lower") if len(own) else 0 for own in each]


def test_workers_keep_the_callers_settings_and_pass_on_errors():
    def work(piece):
        if piece.start == 1600:
            raise KeyError(piece.start)
        return threading.get_ident(), (thread_count(), np.geterr()["divide"])

    with using_threads(2), np.errstate(divide="ignore"):
        threads, settings = zip(*in_pieces(work, 1600), strict=True)
        assert (len(set(threads)), set(settings)) == (2, {(1, "ignore")})
        with pytest.raises(KeyError, match="1600"):
            in_pieces(work, 1601)
        assert thread_count() == 2


AFTER_THE_MAIN_THREAD = """
import threading
from bmfast._native import _pieces, using_threads

def count():
    threading.main_thread().join()
    with using_threads(2):
        print(sum(_pieces.in_pieces(lambda piece: piece.stop - piece.start, 10**6)))

threading.Thread(target=count).start()
"""


def test_a_users_thread_may_outlive_the_main_one():
    run = subprocess.run([sys.executable, "-c", AFTER_THE_MAIN_THREAD], capture_output=True, text=True)
    assert run.stdout.split() == ["1000000"], run.stderr
