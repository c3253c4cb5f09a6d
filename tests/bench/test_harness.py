import pytest
from bench.harness import Timing, Trial
from bench.harness._manual import write_manual
from bench.harness._page import write_page
from bench.harness._tables import met, tables, won


@pytest.fixture
def trial():
    return Trial(tiny=False, threads=1)


@pytest.mark.parametrize(
    ("ours", "theirs", "holds", "expected"),
    [
        (Timing(1), Timing(10), True, True),
        (Timing(1), Timing(9.9), True, False),
        (Timing(1), Timing(10), False, False),
        (Timing(1), Timing(10, more_than=True), True, True),
        (Timing(1), Timing(5, more_than=True), True, False),
        (Timing(1, more_than=True), Timing(10), True, False),
    ],
)
def test_a_target_is_met_only_when_the_times_show_it(trial, ours, theirs, holds, expected):
    trial.compare("Work", ours, "peer", theirs, target=10, holds=holds)
    assert met(trial.records[0]) is expected


@pytest.mark.parametrize(
    ("ours", "theirs", "holds", "mark"),
    [
        (Timing(1), Timing(2), True, None),
        (Timing(1), Timing(2, more_than=True), True, None),
        (Timing(2), Timing(1), True, "slower"),
        (Timing(1), Timing(2), False, "worse result"),
        (Timing(1, more_than=True), Timing(2), True, "not reached"),
        (Timing(2), Timing(1, more_than=True), True, "not shown faster"),
    ],
)
def test_a_comparison_without_a_target_is_won_or_marked_as_lost(trial, ours, theirs, holds, mark):
    trial.compare("Work", ours, "peer", theirs, holds=holds)
    assert won(trial.records[0]) is (mark is None)
    assert (f"**{mark}**" in tables(trial.records)[0]) is (mark is not None)


def test_a_figure_that_is_not_a_number_misses(trial):
    for value in (40, 41, float("nan")):
        trial.figure("Work", "bytes", value, at_most=40)
    assert [met(record) for record in trial.records] == [True, False, False]


def test_a_timing_is_the_median(trial):
    seconds = iter([9, 1, 2])
    assert trial.repeat(lambda: Timing(next(seconds)), repeats=3) == Timing(2, repeats=3)


def test_an_absent_peer_is_reported(trial):
    with trial.part("Work"):
        trial.peer("no_such_peer")
    assert tables(trial.records) == ["Not measured: Work (no_such_peer is not installed)."]


def result_of(trial):
    result = {"title": "A case", "job": "A job", "method": "How.", "date": "2026-01-01", "hardware": "a CPU"}
    return result | {"versions": {"peer": "1.0"}, "records": trial.records}


def test_the_manual_shows_the_best_peer_and_the_worst_work(trial, tmp_path):
    for k in range(1, 10):
        trial.compare(f"Work {k}", Timing(2.5), "fast peer", Timing(k), target=30)
        trial.compare(f"Work {k}", Timing(2.5), "slow peer", Timing(100))
    write_manual({"case": result_of(trial)}, tmp_path / "page.md")
    page = (tmp_path / "page.md").read_text()
    assert "| Work 1 | 2.5 s (1) | fast peer, 1 s (1) | 0.4 (**slower**) |" in page
    assert "Work 9" in page and "wins 7 of 9" in page
    assert "slow peer" not in page and "missed" not in page


def test_the_page_shows_losses_and_plots(trial, tmp_path):
    pytest.importorskip("matplotlib")
    trial.compare("Work", Timing(2, repeats=5), "peer", Timing(0.5), target=3)
    trial.compare("Wrong", Timing(1), "peer", Timing(4), holds=False)
    trial.figure("Failed", "error", 0.4, holds=False)
    with trial.part("Absent"):
        trial.peer("no_such_peer")
    trial.curve("Work", "bmfast", [1, 2, 3], [1e-2, 1e-6, 0])
    write_page({"case": result_of(trial)}, tmp_path / "page.md")
    page = (tmp_path / "page.md").read_text()
    assert "| Work | 1 | 2 s (5) | peer | 500 ms (1) | 0.25 (**slower**) | 3: **missed** |" in page
    assert "| [A case](#a-case) | 0 | 2 | 0.25 to 4 | 0 of 2 | 1 |" in page
    assert "Measured on 2026-01-01, on a CPU." in page
    assert "(page/case-work.png)" in page
    assert (tmp_path / "page" / "case-work.png").exists()
