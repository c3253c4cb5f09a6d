"""The rank policy and the accuracy policy, without a solve."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bmfast._engine._loop import ACCURACY, AccuracyPolicy
from bmfast._engine._rank import RankPolicy
from bmfast.solvers._base import Outcome, Stall


def add(policy, rank, found, spares=None, needs_more_rank=False):
    return policy.columns_to_add(rank, found, with_spares=spares, needs_more_rank=needs_more_rank)


def reached(accuracy, **flags):
    return Outcome(np.empty((0, 0)), accuracy, 1, **flags)


@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 300), st.booleans())
def test_the_rank_never_passes_its_limit(rank, room, found, singly):
    policy = RankPolicy(rank + room, grows_singly=singly)
    count = add(policy, rank, found)
    assert count <= min(found, room, 1 if singly else room)
    assert (count > 0) == (found > 0 and room > 0)
    assert policy.blocked == (found > 0 and room == 0)


def test_searches_are_wide_while_they_find_much_and_then_narrow():
    policy = RankPolicy(1000, grows_singly=False)
    add(policy, 64, found=60)
    assert policy.block(128) == 128
    add(policy, 128, found=3)
    assert policy.block(128) == 32


def test_spares_are_added_once_at_each_rank_unless_a_direction_is_found():
    policy, spares = RankPolicy(100, grows_singly=False), lambda rank, found, block: found + 5
    assert add(policy, 10, 0, spares) == 0
    assert add(policy, 10, 0, spares, needs_more_rank=True) == 5
    assert add(policy, 10, 0, spares, needs_more_rank=True) == 0
    assert add(policy, 10, 2, spares) == 7


@pytest.mark.parametrize(("gap", "tightening"), [(1.0, 0.03), (6e-4, 0.1), (1e-4, 0.5), (0.0, 0.5)])
def test_at_a_fixed_rank_the_accuracy_follows_the_gap(gap, tightening):
    policy = AccuracyPolicy(1e-4, grows_singly=False)
    policy.after_round(reached(1e-2), gap, growing=False, with_spares=False)
    assert policy.accuracy == pytest.approx(1e-2 * tightening)


def test_a_round_that_was_cut_short_keeps_its_accuracy():
    policy = AccuracyPolicy(1e-4, grows_singly=False)
    before = policy.accuracy
    policy.after_round(reached(10 * before), 1.0, growing=False, with_spares=False)
    assert policy.accuracy == before


def test_growth_and_new_stages_never_ask_for_much_more_than_tol():
    policy = AccuracyPolicy(1e-4, grows_singly=False)
    policy.after_round(reached(1e-2), 1e-12, growing=True, with_spares=True)
    assert 1e-6 < policy.accuracy < 1e-4
    policy.after_round(reached(1e-12), 1.0, growing=False, with_spares=True)
    policy.after_new_stage()
    assert 1e-6 < policy.accuracy < 1e-4


def test_each_single_new_column_starts_roughly_and_a_failed_proof_lowers_the_aim():
    policy = AccuracyPolicy(1e-4, grows_singly=True)
    policy.after_round(reached(1e-9, closed=True), 1.0, growing=False, with_spares=False)
    assert policy.accuracy < 1e-9 and policy.aim < 1e-4
    policy.after_round(reached(1e-9), 1.0, growing=True, with_spares=False)
    assert policy.accuracy == ACCURACY.stall


def test_a_stall_needs_both_the_value_and_the_accuracy_to_stand_still():
    falling, sharpening, still = Stall(3), Stall(3), Stall(3)
    for k in range(5):
        falling.record(-k, 1.0, 0.5)
        sharpening.record(1.0, 0.5**k, 0.5)
        still.record(-k / 10, 1.0, 0.5)
    assert still and not falling and not sharpening
