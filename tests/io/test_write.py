import numpy as np
import openpyxl
import pandas as pd
import pytest

from bmfast._io import as_wide, check_table_path, read, write_matrix, write_table

TEXT = 'name,1990,note,1991\n"Korea, Rep.",1.50,,\n=1+1,NA,@x,-2e3\n007,3,-,4\n'


def filled(wide):
    return wide.frame.fillna(0.25).to_numpy()


def test_a_wide_table_keeps_its_text_order_and_observed_values(opened, tmp_path):
    wide = as_wide(opened(TEXT))
    wide.write(tmp_path / "out.csv", filled(wide))
    expected = "name,1990,note,1991\n\"Korea, Rep.\",1.50,,0.25\n'=1+1,0.25,'@x,-2e3\n007,3,-,4\n"
    assert (tmp_path / "out.csv").read_text() == expected


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("\ufeffk;a;b\nx;1,5;\ny;;-2\n", "out.csv", "\ufeffk;a;b\nx;1,5;0,25\ny;0,25;-2\n"),
        ("k\ta\tb\nx\t1,5\t\ny\t\t2\n", "out.csv", "k,a,b\nx,1.5,0.25\ny,0.25,2\n"),
        ("k,a,b\nx,1.5,\ny,,2\n", "out.tsv", "k\ta\tb\nx\t1.5\t0.25\ny\t0.25\t2\n"),
        ("1.5 nan\nnan 2\n", "out.txt", "1.5 0.25\n0.25 2\n"),
        ("a b\nx 1.5 NA\ny NA 2\n", "out.txt", "a b\nx 1.5 0.25\ny 0.25 2\n"),
    ],
)
def test_the_dialect_is_kept_where_the_suffix_allows(opened, tmp_path, text, name, expected):
    wide = as_wide(opened(text))
    wide.write(tmp_path / name, filled(wide))
    assert (tmp_path / name).read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("name", ["out.csv", "out.TSV.gz", "out.parquet", "out.xlsx"])
def test_tables_come_back(opened, tmp_path, name):
    wide = as_wide(opened(TEXT))
    wide.write(tmp_path / name, filled(wide))
    pd.testing.assert_frame_equal(as_wide(read(tmp_path / name)).frame, wide.frame.fillna(0.25))


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.mtx", "out.mtx.gz"])
def test_matrices_come_back(tmp_path, name):
    values = np.random.default_rng(0).normal(size=(3, 4))
    write_matrix(tmp_path / name, values)
    np.testing.assert_array_equal(read(tmp_path / name).values, values)


def test_no_label_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=1", "+A1", "-1+2", "@SUM(1)", "-5"]})
    write_table(tmp_path / "out.csv", frame)
    assert (tmp_path / "out.csv").read_text().split() == ["'=a", "'=1", "'+A1", "'-1+2", "'@SUM(1)", "-5"]
    write_table(tmp_path / "out.xlsx", frame)
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=a", *frame["=a"]]]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [("out.xls", (), "End it with"), ("out.xlsx", (5, 20_000), "too large"), ("out.csv", (2, 2, 2), "stack")],
)
def test_impossible_outputs_are_refused_up_front(tmp_path, name, shape, message):
    with pytest.raises(ValueError, match=message):
        check_table_path(tmp_path / name, shape)
