"""Each way of saving a table gives the same cells as the clean file, or an error that names the line."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bmfast._io import as_long, as_wide, guess_layout, read

LONG = "who,what,stars\n007,NA,4.5\n7,NA,3\n007,Up,1\n7,Heat,2.5\nJosé,Up,-5\nJosé,Heat,2\n"
LONG_CELLS = [
    ("007", "NA", 4.5),
    ("7", "NA", 3),
    ("007", "Up", 1),
    ("7", "Heat", 2.5),
    ("José", "Up", -5),
    ("José", "Heat", 2),
]
WIDE = "country,1990,1991,1992\nNA,1.5,NA,3\n007,NA,5,-6.25\nPeru,7,8.5,NA\nChad,2,1,4\n"
WIDE_VALUES = [[1.5, np.nan, 3], [np.nan, 5, -6.25], [7, 8.5, np.nan], [2, 1, 4]]


def padded(text, *titles):
    width = text.split("\n")[0].count(",")
    return "".join(title + "," * (width - title.count(",")) + "\n" for title in titles) + text


def after_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[:number], line, *lines[number:]])


FORMS = {
    "clean": lambda text: text,
    "units": lambda text: after_line(text, 1, ",-" * text.split("\n")[0].count(",")),
    "dashes for units": lambda text: after_line(text, 1, "-" + "," * text.split("\n")[0].count(",")),
    "units in words": lambda text: after_line(text, 1, ",kg" * text.split("\n")[0].count(",")),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": lambda text: "  " + text.replace(",", "    ").replace("\n", " \n  "),
    "double colons": lambda text: text.replace(",", "::"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces round cells": lambda text: text.replace(",", " , "),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no last line end": lambda text: text.rstrip(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "title": lambda text: "My table, as of May\n\n" + text,
    "padded titles": lambda text: padded(text, "Report", "Exported,2024", ""),
    "comments": lambda text: "# one\n# two, three\n" + after_line(text, 3, "# aside"),
    "code fence": lambda text: f"```csv\n{text}```\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "blank lines": lambda text: "\n" + after_line(text, 2, "  ") + "\n\n",
    "bare separators": lambda text: after_line(text, 2, ",,") + ",,,\n",
    "closing separators": lambda text: text.replace("\n", ",\n"),
    "closing separators in the data": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty first column": lambda text: "".join("," + line for line in text.splitlines(True)),
    "totals": lambda text: text + padded(text, "Total,,99").split("\n")[0] + "\n",
    "typographic minus": lambda text: text.replace("-", "\N{MINUS SIGN}"),
    "decomposed accents": lambda text: text.replace("é", "e\u0301", 1),
}


def cells(table):
    long = as_long(table)
    return list(zip(long.rows, long.cols, long.values, strict=True))


said = pytest.mark.filterwarnings("ignore:.*(as a title|row of totals)")


@said
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_long_table(opened, form):
    table = opened(FORMS[form](LONG))
    assert guess_layout(table) == "long"
    assert cells(table) == LONG_CELLS


@said
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_long_table_with_no_header(opened, form):
    if not form.startswith(
        ("padded titles", "closing separators in", "units", "dashes")
    ):  # these rely on the header
        assert cells(opened(FORMS[form](LONG.split("\n", 1)[1]))) == LONG_CELLS


@said
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_wide_table(opened, form):
    table = opened(FORMS[form](WIDE))
    assert guess_layout(table) == "wide"
    frame = as_wide(table).frame
    assert list(frame.index) == ["NA", "007", "Peru", "Chad"]
    assert list(frame.columns) == ["1990", "1991", "1992"]
    np.testing.assert_array_equal(frame, WIDE_VALUES)


@pytest.mark.parametrize("gap", ["", "NaN", "n/a", "#N/A", "null", "None", "?", "-", "..", "\\N", " "])
def test_spellings_of_missing(opened, gap):
    np.testing.assert_array_equal(as_wide(opened(WIDE.replace(",NA", f",{gap}"))).frame, WIDE_VALUES)


@pytest.mark.parametrize(
    ("code", "written"), [("99", "99.0"), ("-999", "-999"), ("skipped", "skipped"), ("inf", "Inf")]
)
def test_own_code_for_missing(opened, code, written):
    table = opened(WIDE.replace(",NA", f",{written}"), missing=(code,))
    np.testing.assert_array_equal(as_wide(table).frame, WIDE_VALUES)


def test_a_missing_code_is_still_a_label(opened):
    assert as_long(opened("99,1,99\n99,2,3\n", missing=("99",))).rows.tolist() == ["99", "99"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("8.5", "eight", r"line 4, column 1991: 'eight' is not a number.*--missing 'eight'"),
        ("8.5", "#DIV/0!", "line 4, column 1991"),
        ("8.5", "8-9", r"'8-9' is not a number\. Correct it\. Columns that"),
        ("8.5", "1_0", "line 4, column 1991"),
        ("8.5", "10²", "line 4, column 1991"),
        ("8.5", "inf", "line 4, column 1991: the value is infinite"),
        ("8.5", '"$1,008.5"', "line 4, column 1991: .* symbols"),
        ("8.5", '"1,008"', "line 4, column 1991: .* thousands"),
        ("8.5", "8,5", "line 4 has 5 fields, but most lines have 4"),
        (",8.5", "", "line 4 has 3 fields, but most lines have 4"),
        ("8.5", '"8.5', "line 4: .* quote"),
        ("8.5", "8\0", "line 4: .* NUL"),
        ("Peru,7,8.5", '"Pe\nru",7,8.5,1\n\nMali,1,x', "line 7, column 1991"),
    ],
)
def test_faults_name_their_line(opened, old, new, message):
    with pytest.raises(ValueError, match=message):
        as_wide(opened(WIDE.replace(old, new)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "no rows"),
        ("user,item,rating\na,x,4,5\na,y,3,5\nb,x,1,0\n", "line 1 has 3 fields"),
        ("1,2\n1,3,4\n2,3,5\n2,1,5\n", "line 1 has 2 fields"),
        ("1,2,oops\n1,3,4\n2,3,5\n", "line 1, column 3: 'oops'"),
        ("user,item,rating\na,x,4\n,y,3\n", "line 3, column user: the label is empty"),
        ("user,item,rating\n1,x,4\n2,y,3\nNA,x,1\n3,x,2\n", "line 4, user: the label is 'NA'"),
        ("a\tx\t1,234\nb\ty\t2,500\n", "line 1.*--decimal comma"),
        ("a;x;987\nb;y;1.234\n", "line 2.*--decimal point"),
        ("a;x;1,5\nb;y;2.500\n", "thousands"),
    ],
)
def test_unreadable_long_tables(opened, text, message):
    with pytest.raises(ValueError, match=message):
        as_long(opened(text))


def test_other_encodings_are_named_and_not_guessed(opened):
    with pytest.raises(ValueError, match=r"line 6: this is not utf-8 text.*--encoding"):
        opened(LONG.encode("cp1252"))
    for encoding in ("cp1252", "utf-16"):
        assert cells(opened(LONG.encode(encoding), encoding=encoding)) == LONG_CELLS


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LONG.encode()))))
    assert cells(read("-")) == LONG_CELLS


def test_a_cut_gzip_file(opened):
    with pytest.raises(ValueError, match="not a whole gzip file"):
        opened(gzip.compress(LONG.encode())[:-12])


def test_rows_outside_the_sample_are_read_in_full(opened):
    lines = [f"u{k % 50},i{k},{k}" for k in range(5000)]
    lines[3001] = f"{'é' * 100},{'x' * 20},0.12345678901234568"
    assert cells(opened("\n".join(lines)))[3001] == ("é" * 100, "x" * 20, 0.12345678901234568)
    lines[3002] = "a,b,oops"
    with pytest.raises(ValueError, match="line 3003"):
        as_long(opened("\n".join(lines)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1," * 1_000_001, "line 1 is too long: it has 1,000,002 fields"),
        ("a,x,1\n" + "b" * 200_000 + ",y,2\n", "line 2 is too long: it has a cell of over 128 kB"),
        ('a,x,1\n"' + "b," * 100_000 + '",y,2\n', "line 2: a cell here never ends"),
    ],
    ids=["fields", "cell", "quoted cell"],
)
def test_a_very_long_line_is_refused(opened, text, message):
    with pytest.raises(ValueError, match=message):
        opened(text)


@pytest.mark.parametrize("separator", [",", ", ", " ", "  ", "::", "\t"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_long_files_of_cells_of_every_length(opened, separator, quote):
    lengths = np.random.default_rng(0).integers(0, [6, 28], (12_000, 2))
    rows = [("u" + "7" * a, "é" * b + "x", a + b / 4) for a, b in lengths.tolist()]
    rows[7777] = ("u" * 30, "x", 1.0)
    lines = [separator.join(map(str, row)) for row in rows]
    lines[-1] = quote + lines[-1].replace(separator, quote + separator, 1)
    assert cells(opened("\n".join(lines))) == rows


def test_labels_stay_as_typed_in_a_long_file(opened):
    rows = [(("007", "7", "7e0")[k % 3], ("1.10", "1.1")[k % 2], k % 5) for k in range(30_000)]
    assert cells(opened("\n".join(["user,item,rating", *(",".join(map(str, row)) for row in rows)]))) == rows


def test_edge_lists(opened):
    snap = opened("# Directed graph\n# FromNodeId\tToNodeId\n0\t1\n0\t2\n1\t2\n")
    assert [list(labels) for labels in snap.select([0, 1]).labels] == [["0", "0", "1"], ["1", "2", "2"]]
    assert len(opened("source,target\nann,bob\n")) == 1
    assert len(opened("ann,bob\nbob,eve\n")) == 2


def test_lookalike_labels_stay_apart_with_a_warning(opened):
    with pytest.warns(UserWarning, match="lines 4 and 6: 'Up' and 'up'"):
        assert as_long(opened(LONG.replace("José,Up", "José,up"))).cols.nunique() == 4
    for text in (
        "O'Neil,x,1\nO\N{RIGHT SINGLE QUOTATION MARK}Neil,y,2\n",
        "7,x,1\n\N{FULLWIDTH DIGIT SEVEN},y,2\n",
    ):
        with pytest.warns(UserWarning, match="lines 1 and 2"):
            as_long(opened(text))


LABELS = st.text('ab07,;"\n\t |#', min_size=1, max_size=12).map(lambda text: f"x{text}y")
shared_folder = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


@shared_folder
@given(
    st.lists(st.tuples(LABELS, LABELS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1),
    st.sampled_from(",;\t"),
)
@pytest.mark.filterwarnings("ignore:.*two labels")
def test_whatever_the_csv_module_writes_comes_back(opened, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("user", "item", "rating"), *rows])
    assert cells(opened(text.getvalue())) == rows


@shared_folder
@given(st.text('a1,;" \n\t.#-', max_size=40))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_text_is_read_or_refused_by_name(opened, text):
    try:
        table = opened(text)
        count = len(as_long(table).values if guess_layout(table) == "long" else as_wide(table).frame)
    except ValueError as error:
        assert "data.csv" in str(error)
    else:
        assert count == len(table)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ","), ("\t", ",")])
def test_many_distinct_numbers_are_read_exactly_and_a_stray_one_is_placed(opened, separator, mark):
    values = np.random.default_rng(0).normal(size=5000)
    cells = [str(value).replace(".", mark) for value in values.tolist()]
    values[[7, 4001]], cells[7], cells[4001] = np.nan, "NULL", ""
    values[3001], cells[3001] = 1e35, "1" + "0" * 35

    def long():
        lines = (separator.join([str(k // 50), str(k % 50), cell]) for k, cell in enumerate(cells))
        return as_long(opened("\n".join(lines)))

    np.testing.assert_array_equal(long().values, values)
    for stray in ["oops", "12 kg", "1_000", "1,5" if mark == "." else "1.5"]:
        cells[4500] = f'"{stray}"'
        with pytest.raises(ValueError, match="line 4501, column 3"):
            long()


@pytest.mark.parametrize("count", [12, 3000])
@pytest.mark.parametrize(("group", "mark"), [",.", ".,", " ,", "\xa0,", "'."])
def test_grouped_thousands(opened, count, group, mark):
    values = np.random.default_rng(0).normal(size=(count, 2)) * [1e6, 2e3]
    values = np.column_stack([values[:, 0].round(2), values[:, 1].round()])
    spelling = str.maketrans({",": group, ".": mark})
    lines = [f"r{k}\t{a:,.2f}\t{b:,.0f}".translate(spelling) for k, (a, b) in enumerate(values)]
    np.testing.assert_array_equal(as_wide(opened("\n".join(["who\ta\tb", *lines]))).frame, values)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_option_settles_a_lone_mark(opened, decimal, value):
    assert as_wide(opened("who\ta\tb\nx\t1,234\t5\ny\t7\t6\n", decimal=decimal)).frame.iloc[0, 0] == value


def long_file(count, odd_line):
    """Plain numbers, but for one line that the sample of the rows misses."""
    lines = [f"{k % 500},{k // 500},{k % 5}.5" for k in range(count)]
    lines[1001] = odd_line
    return "user,item,rating\n" + "\n".join(lines) + "\n"


@pytest.mark.parametrize("count", [5000, 70_000])
@pytest.mark.parametrize(
    ("labels", "text", "value"),
    [
        (["007", "2.0"], "0.1234567890123456789", 0.1234567890123456789),
        (["1234567890123456789", "NA"], "n/a", np.nan),
        (["1234567é", "+2"], "9007199254740993.5e-3", 9007199254740993.5e-3),
    ],
)
def test_a_rare_cell_of_a_large_table_is_read_exactly(opened, count, labels, text, value):
    table = opened(long_file(count, ",".join([*labels, text])))
    assert text not in table.sample
    records = table.select([0, 1], [2])
    assert [column[1001] for column in records.labels] == labels
    assert [column[1007] for column in records.labels] == ["7", "2"]
    np.testing.assert_array_equal(records.numbers[1000:1003, 0], [0.5, value, 2.5])


@pytest.mark.parametrize("text", ["1_0", "inf", "four", "0x10", '"1,5"'])
def test_a_rare_fault_in_a_large_table_has_its_line(opened, text):
    with pytest.raises(ValueError, match="line 1003, column rating"):
        opened(long_file(5000, f"1,2,{text}")).select([0, 1], [2])


def test_floats_of_a_large_table_come_back_to_the_last_bit(opened):
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 2)) * 10.0 ** random.integers(-30, 30, size=(3000, 2))
    table = opened("a,b\n" + "".join(f"{a!r},{b!r}\n" for a, b in values.tolist()))
    np.testing.assert_array_equal(table.frame()[0], values)
