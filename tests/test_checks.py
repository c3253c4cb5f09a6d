"""The errors for users' arguments."""

import numpy as np
import pytest

import bmfast as bm

CELLS = np.arange(500)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: bm.operators.Entries((500, 500), CELLS, CELLS), "shape"),
        (lambda: bm.complete(np.eye(3), tol=CELLS), "tol"),
        (lambda: bm.complete(np.eye(3), max_rank=list(CELLS)), "max_rank"),
    ],
)
def test_an_array_in_the_wrong_place_is_not_printed_whole(call, name):
    with pytest.raises((TypeError, ValueError), match=name) as raised:
        call()
    assert len(str(raised.value)) < 200
