"""Totals and further header lines are told by what they hold, whatever they are called."""

import numpy as np
import pytest

from bmfast._io import as_cases, as_long, as_wide

HEADER = "name,a,b,c"


def rows_of(values):
    return [f"place {k},{a},{b},{c}" for k, (a, b, c) in enumerate(values.tolist())]


def text_of(*lines):
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("count", [8, 3000])
@pytest.mark.parametrize(("label", "leads"), [("All", False), ("", False), ("Insgesamt", True)])
def test_a_row_that_the_others_add_up_to_is_left_out(opened, count, label, leads):
    values = np.random.default_rng(0).integers(1, 50, (count, 3))
    rows, totals = rows_of(values), ",".join([label, *map(str, values.sum(axis=0))])
    with pytest.warns(UserWarning, match="row of totals"):
        table = opened(text_of(HEADER, *([totals, *rows] if leads else [*rows, totals])))
    np.testing.assert_array_equal(as_wide(table).frame, values)
    assert len(opened(text_of(HEADER, *rows[:4], totals, *rows[4:]))) == count + 1


@pytest.mark.parametrize("values", [np.outer([1, 2, 3], [2, 3, 5]), np.eye(3, dtype=int)[[0, 1, 2, 0, 1, 2]]])
def test_a_sum_that_could_be_chance_is_data(opened, values):
    assert len(opened(text_of(HEADER, *rows_of(values)))) == len(values)


def test_files_that_were_joined_have_one_header(opened):
    table = opened(
        text_of("user,item", "ann,Up", "bob,Up", "user,item", "user,items", "user,item", "cy,Heat")
    )
    assert table.lines.tolist() == [2, 3, 5, 7]


def test_short_questions_above_worded_answers_are_no_case(opened):
    answers = np.random.default_rng(0).choice(["Agree", "Disagree", "Not sure"], (40, 3))
    table = opened(text_of("Q1,Q2,Q3", "Taste,Price,The look", *map(",".join, answers)), expects_header=True)
    np.testing.assert_array_equal(as_cases(table), answers)


def test_two_header_lines_give_every_column_a_name(opened):
    rows = rows_of(np.arange(30).reshape(10, 3) % 7)
    table = opened(text_of("Respondent,Rate these,,", ",Taste,Price,Look", *rows))
    assert table.columns == ["Respondent", "Taste", "Price", "Look"]


def test_a_line_of_words_amid_the_table_is_named_as_a_line(opened):
    rows = rows_of(np.arange(90).reshape(30, 3) % 7)
    with pytest.raises(ValueError, match=r"line 22.*If the line is not data"):
        as_wide(opened(text_of(HEADER, *rows[:20], "who,x,y,z", *rows[20:])))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("digraph {\n1 -> 2\n2 -> 3\n}\n", "DOT"),
        ("1 a\n2 b\n3 c\n#\n1 2\n2 3\n", "TGF"),
        ("NAME: x\nTYPE: TSP\nNODE_COORD_SECTION\n1 0 0\n2 1 0\nEOF\n", "TSPLIB"),
    ],
)
def test_graphs_that_would_pass_for_edge_lists_are_refused(opened, text, name):
    with pytest.raises(ValueError, match=name):
        opened(text)


@pytest.mark.parametrize("order", ["n,who,what,y", "y,who,what"])
def test_line_numbers_and_amounts_label_no_long_table(opened, order):
    lines = [{"n": k + 1, "who": 3 * (k % 8), "what": f"g{k // 8}", "y": k / 7} for k in range(40)]
    text = text_of(order, *(",".join(str(line[name]) for name in order.split(",")) for line in lines))
    assert as_long(opened(text)).form.endswith("rows from who, columns from what, values from y")
