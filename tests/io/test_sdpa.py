import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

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


def random_program(rng):
    """The header's lines, the block sizes, and the symmetric blocks of each matrix."""
    blocks, count = rng.choice([-5, -2, 1, 2, 3, 5], rng.integers(1, 4)), rng.integers(1, 4)
    halves = [[rng.integers(-4, 5, (abs(size),) * 2) / 4 for size in blocks] for _ in range(count + 1)]
    matrices = [
        [B + B.T if size > 0 else np.diag(np.diag(B)) for size, B in zip(blocks, parts, strict=True)]
        for parts in halves
    ]
    return [str(count), str(len(blocks)), " ".join(map(str, blocks)), "1 " * count], blocks, matrices


def as_sparse(header, matrices):
    return header + [
        f"{k} {block} {i + 1} {j + 1} {B[i, j]}"
        for k, parts in enumerate(matrices)
        for block, B in enumerate(parts, 1)
        for i, j in np.argwhere(np.triu(B))
    ]


def as_dense(header, blocks, matrices):
    def braced(B):
        return str(B.tolist()).replace("], ", "],\n").replace("[", "{").replace("]", "}")

    return header + [
        "{\n"
        + "\n".join(braced(B if size > 0 else np.diag(B)) for size, B in zip(blocks, parts, strict=True))
        + "\n}"
        for parts in matrices
    ]


@pytest.mark.parametrize("seed", range(25))
def test_the_dense_form_gives_the_same_program(seed):
    header, blocks, matrices = random_program(np.random.default_rng(seed))
    whole = np.array([block_diag(*parts) for parts in matrices])
    for lines in as_sparse(header, matrices), as_dense(header, blocks, matrices):
        program = parse("\n".join(lines))
        np.testing.assert_array_equal(program.cost.toarray(), -whole[0])
        np.testing.assert_array_equal(program.constraints.toarray(), whole[1:].reshape(len(whole) - 1, -1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{{0,2},{2,0}}\n{{1,0},{0}}", "dense SDPA file.* 8 numbers, but it has 7"),
        ("{{0,2},{3,0}}\n{{1,0},{0,1}}", "matrix 0 is not symmetric"),
        ("{{0,2},{2,0}}\n{{1,0},{0,x}}", "line 6: .*dense SDPA"),
    ],
)
def test_a_fault_in_a_dense_file_names_the_form(body, message):
    with pytest.raises(ValueError, match=message):
        parse("1\n1\n2\n{1}\n" + body)


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_entry_is_refused_at_its_own_line(seed):
    rng = np.random.default_rng(seed)
    header, _, matrices = random_program(rng)
    lines = [*as_sparse(header, matrices), "0 1 1 1 1"]
    fields = lines[-1].split()
    fields[rng.integers(5)] = rng.choice(
        ["", "1 1", "x", "1e", "--1", "nan", "1e999", "1*2", "0x1", "é", "1\x1c1"]
    )
    lines[-1:] = []
    lines.insert(place := rng.integers(4, len(lines) + 1), " ".join(fields))
    lines[4:4] = ["", "* a note"]
    with pytest.raises(ValueError, match=f"p.dat-s, line {place + 3}: expected five"):
        parse("\n".join(lines))


@pytest.mark.parametrize(
    ("section", "kind"), [("*INTEGER", "integer"), ("* integer*", "integer"), ("*RANK1", "rank 1")]
)
def test_a_section_that_changes_the_program_is_refused(section, kind):
    with pytest.raises(ValueError, match=f"line 8: this section asks for .*{kind}"):
        parse("\n".join([*LINES, section, "*1"]))
    assert parse("\n".join(["* integer", *LINES, "* integer data"])).blocks == [2, -1]
