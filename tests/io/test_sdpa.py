import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmfast._io._sdpa import read_sdpa

LINES = ["1", "2", "2 -1", "4", "0 1 1 2 1.5", "1 1 1 1 1", "1 2 1 1 1"]


def parse(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.dat-s").write_bytes(text.encode())
        return read_sdpa(Path(folder, "p.dat-s"))


@given(st.lists(st.sampled_from([-3, -1, 1, 2, 4]), min_size=1, max_size=3), st.integers(0, 3), st.randoms())
def test_every_spelling_gives_the_same_program(blocks, count, random):
    def spelt(value):
        return random.choice([f"{value}", f"{value:+.3f}", f"{value:.4E}".replace("E", "D")])

    n, entries = sum(map(abs, blocks)), []
    F, rhs = np.zeros((count + 1, n, n)), [random.randint(-9, 9) / 4 for _ in range(count)]
    for block, size in enumerate(blocks):
        start = sum(map(abs, blocks[:block]))
        for k, i, j in np.ndindex(count + 1, abs(size), abs(size)):
            if i == j or (i < j and size > 0):
                F[k, start + i, start + j] = F[k, start + j, start + i] = value = random.randint(-9, 9) / 8
                ends = random.sample([i + 1, j + 1], 2)
                entries.append(
                    random.choice([" ", "\t", ", "]).join(map(str, [k, block + 1, *ends, spelt(value)]))
                )
    random.shuffle(entries)
    sizes = random.choice(["{}", "({}) = BlocStructure", "{{{}}}=sizes"]).format(", ".join(map(str, blocks)))
    costs = "{" + random.choice([",", " ", ",\n"]).join(map(spelt, rhs)) + "}"
    lines = [
        '\ufeff"A title, 3 blocks',
        "* more",
        f" {count} =mdim",
        f"{len(blocks)}=nblocks",
        sizes,
        "",
        costs,
        *entries,
    ]
    program = parse(random.choice(["\n", "\r\n"]).join(lines))
    assert program.blocks == blocks and program.rhs.tolist() == rhs
    np.testing.assert_array_equal(program.cost.toarray(), -F[0])
    np.testing.assert_array_equal(program.constraints.toarray(), F[1:].reshape(count, n * n))


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        (1, "many", "number of constraints"),
        (1, "800 19176", "number of constraints"),
        (1, "99999999999", "too short"),
        (2, "0", "number of blocks"),
        (3, "2 0", "other than 0"),
        (3, "2 99999999999999", "limit"),
        (3, "2 1 1", "there are more"),
        (4, "nan", "found 'nan'"),
        (5, "0 1 1 2 1,5", "five numbers"),
        (5, "0 1 1 2", "five numbers"),
        (5, "0 1 1 2 1e999", "finite"),
        (5, "0 1 1.5 2 1", "whole"),
        (5, "2 1 1 2 1", "matrix must be"),
        (5, "0 3 1 2 1", "block must be"),
        (5, "0 1 0 2 1", "outside its block"),
        (7, "0 1 2 1 1", "line 5 too"),
    ],
)
def test_a_fault_names_its_line(line, text, message):
    with pytest.raises(ValueError, match=f"p.dat-s, line {line}: .*{message}"):
        parse("\n".join([*LINES[: line - 1], text, *LINES[line:]]))


def test_a_diagonal_block_has_no_other_entries():
    with pytest.raises(ValueError, match="line 5: this block is diagonal"):
        parse("1\n1\n-2\n1\n0 1 1 2 1")


@settings(max_examples=200)
@given(st.integers(0, 50), st.integers(0, 50), st.text('0123456789 \n-.e{,*"x', max_size=6))
def test_a_damaged_file_is_read_or_named(start, length, insert):
    text = "\n".join(LINES)
    try:
        program = parse(text[:start] + insert + text[start + length :])
    except (ValueError, MemoryError) as error:
        program = error
    assert "p.dat-s" in str(program) or program.constraints.shape == (
        len(program.rhs),
        program.cost.shape[0] ** 2,
    )
